//! Which failures are sure to have sent nothing, against loopback servers of the test's own.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection};
use tokio::net::TcpSocket;
use tripline_test_servers::certificates::Certificate;

use crate::{Client, Error, Guard, Request, ca_certificates, tls_config};

fn serve(answer: impl Fn(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    address
}

fn saying(text: String) -> SocketAddr {
    serve(move |mut stream| {
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(text.as_bytes()).unwrap();
    })
}

fn with_unknown_certificate() -> SocketAddr {
    let own = Certificate::self_signed("stranger", Some("IP:127.0.0.1"));
    let key = PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap();
    let provider = tls_config(None).unwrap().crypto_provider().clone();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(ca_certificates(&own.pem).unwrap(), key);
    let config = Arc::new(config.unwrap());
    serve(move |mut stream| {
        ServerConnection::new(config.clone()).unwrap().complete_io(&mut stream).unwrap_err();
    })
}

#[tokio::test]
async fn only_a_connection_that_was_never_made_is_unreachable() {
    // A port that is bound and not listened on refuses connections, and no other test can take it.
    let unheard = TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refuses = unheard.local_addr().unwrap();
    let never_accepts = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = never_accepts.local_addr().unwrap();
    let hangs_up = saying(String::new());
    let redirects = saying(format!("HTTP/1.1 307 Moved\r\nlocation: http://{refuses}/\r\n\r\n"));

    let client = Client::new(Guard::development());
    for (method, url, is_unreachable, says) in [
        (Method::POST, format!("http://{refuses}"), true, "refused"),
        (Method::POST, format!("https://{hangs_up}"), true, "handshake"),
        (Method::POST, format!("https://{silent}"), true, "no connection within 3s"),
        (Method::GET, format!("http://{redirects}"), true, "refused"),
        (Method::POST, format!("http://{redirects}"), false, "refused"),
        (Method::POST, format!("http://{hangs_up}"), false, "closed"),
        (Method::POST, format!("http://{silent}"), false, "did not answer"),
        (Method::POST, format!("https://{}", with_unknown_certificate()), false, "certificate"),
    ] {
        let request = Request::new(method, &url).unwrap();
        let error = client.send(Request { timeout: Duration::from_secs(3), ..request }).await;
        let error = error.unwrap_err();
        assert!(error.is_transient() && error.to_string().contains(says), "{url}: {error}");
        assert_eq!(matches!(error, Error::Unreachable { .. }), is_unreachable, "{url}: {error}");
    }
}
