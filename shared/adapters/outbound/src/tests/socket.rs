//! Guarded sockets, against a loopback listener of the test's own.

use tokio::net::TcpListener;

use crate::{CaError, Error, Guard, tls_config};

#[tokio::test]
async fn a_socket_is_opened_only_where_the_guard_allows() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listed = Guard::allowing(&["127.0.0.1".into()]).unwrap();
    for host in ["127.0.0.1", "localhost"] {
        let refused = Guard::default().connect(host, address.port()).await;
        assert!(matches!(refused, Err(Error::Refused(_))), "{host}");
        assert_eq!(listed.resolve(host, address.port()).await, Ok(vec![address]));
        let stream = listed.connect(host, address.port()).await.unwrap();
        assert_eq!(listener.accept().await.unwrap().1, stream.tcp().local_addr().unwrap());
    }
    assert!(matches!(listed.resolve("[::1]", address.port()).await, Err(Error::Refused(_))));
}

#[test]
fn a_ca_that_holds_no_certificate_is_refused() {
    assert!(tls_config(None).is_ok());
    for ca in ["", "ca.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"] {
        assert_eq!(tls_config(Some(ca)).err(), Some(CaError), "{ca}");
    }
}
