//! Which certificates are accepted, in real handshakes with a loopback server.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, UnixTime};
use rustls::time_provider::TimeProvider;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};
use tripline_test_servers::certificates::Certificate;

use crate::{ca_certificates, tls_config, tls_config_for_any_host};

/// `want` is "accepted", or a part of the refusal.
#[track_caller]
fn check(client: ClientConfig, host: &'static str, server: &Certificate, want: &str) {
    let key = PrivateKeyDer::from_pem_slice(server.key.as_bytes()).unwrap();
    let server = ServerConfig::builder_with_provider(client.crypto_provider().clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(ca_certificates(&server.pem).unwrap(), key);
    let mut server = ServerConnection::new(Arc::new(server.unwrap())).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    std::thread::spawn(move || server.complete_io(&mut listener.accept().unwrap().0));
    let mut client = ClientConnection::new(Arc::new(client), host.try_into().unwrap()).unwrap();
    let said =
        client.complete_io(&mut socket).map_or_else(|no| no.to_string(), |_| "accepted".into());
    assert!(said.contains(want), "{want:?} is not in {said:?}");
}

fn trusting(ca: &Certificate) -> ClientConfig {
    tls_config(Some(&ca.pem)).unwrap()
}

#[derive(Debug)]
struct NextWeek;

impl TimeProvider for NextWeek {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs() + 604_800)))
    }
}

#[test]
fn a_self_signed_certificate_is_accepted_when_it_is_the_ca() {
    let [own, other] = [(); 2].map(|()| Certificate::self_signed("bridge", Some("IP:127.0.0.1")));
    check(trusting(&own), "127.0.0.1", &own, "accepted");
    check(trusting(&own), "localhost", &own, "not valid for name");
    check(trusting(&other), "127.0.0.1", &own, "invalid peer certificate");
    check(tls_config(None).unwrap(), "127.0.0.1", &own, "invalid peer certificate");

    let mut later = trusting(&own);
    later.time_provider = Arc::new(NextWeek);
    check(later, "127.0.0.1", &own, "expired");

    let nameless = Certificate::self_signed("localhost", None);
    check(trusting(&nameless), "localhost", &nameless, "accepted");
}

#[test]
fn any_host_still_needs_the_authority() {
    let [authority, other] = ["one", "two"].map(|name| Certificate::self_signed(name, None));
    let server = authority.sign_for_localhost();
    check(trusting(&authority), "localhost", &server, "accepted");
    check(trusting(&authority), "127.0.0.1", &server, "not valid for name");
    check(tls_config_for_any_host(&authority.pem).unwrap(), "127.0.0.1", &server, "accepted");
    check(tls_config_for_any_host(&other.pem).unwrap(), "127.0.0.1", &server, "UnknownIssuer");
}
