//! One HTTP/1.1 connection, which closes when it is dropped.

use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::task::{AbortHandle, spawn_blocking};
use tokio_rustls::TlsConnector;
use tower::{ServiceExt, service_fn};
use url::Url;

use crate::connecting::is_about_certificate;
use crate::error::{host_of, root_cause};
use crate::{Error, Guard, tls_config};

/// What is read ahead of an answer that waits for room in memory. Also the limit on its headers.
const BUFFER_BYTES: usize = 128 * 1024;
const KEEPALIVE: Duration = Duration::from_secs(15);
/// A connection that takes longer to finish with its last request is not worth waiting for.
const WAIT_TO_REUSE: Duration = Duration::from_millis(100);

/// Made at first use, because reading the trusted roots slows start-up.
static TLS: OnceCell<TlsConnector> = OnceCell::const_new();

#[derive(Debug)]
pub(crate) struct Connection {
    pub sender: SendRequest<Full<Bytes>>,
    /// The task that owns the socket.
    driver: AbortHandle,
}

impl Connection {
    pub async fn open(guard: &Guard, url: &Url, file: OwnedSemaphorePermit) -> Result<Self, Error> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        let addresses = guard.resolve(host, port.unwrap_or_default()).await?;
        let unreachable = |cause| Error::Unreachable { host: host_of(url).into(), cause };
        let stream = dial(addresses).await.map_err(unreachable)?;
        if url.scheme() != "https" {
            return Self::over(stream, url, file).await;
        }
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let name = name.map_err(|error| Error::InvalidUrl(error.to_string()))?;
        let tls = TLS.get_or_try_init(|| spawn_blocking(tls_connector)).await;
        let tls = tls.map_err(|error| Error::network(host_of(url), error))?;
        match tls.connect(name, stream).await {
            Ok(stream) => Self::over(stream, url, file).await,
            Err(error) if is_about_certificate(&error) => Err(Error::network(host_of(url), error)),
            Err(error) => Err(unreachable(error.to_string())),
        }
    }

    async fn over<S>(stream: S, url: &Url, file: OwnedSemaphorePermit) -> Result<Self, Error>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let begun = Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream)).await;
        let (sender, driver) = begun.map_err(|error| Error::from_transport(url, &error))?;
        let driver = tokio::spawn(async move {
            // Its error also reaches the request that it concerns.
            let _ = driver.await;
            drop(file);
        });
        Ok(Self { sender, driver: driver.abort_handle() })
    }

    /// Whether it can take another request.
    pub async fn is_ready(&mut self) -> bool {
        matches!(tokio::time::timeout(WAIT_TO_REUSE, self.sender.ready()).await, Ok(Ok(())))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// Connects to one of `addresses`, trying IPv4 and IPv6 side by side.
async fn dial(addresses: Vec<SocketAddr>) -> Result<TcpStream, String> {
    let checked = service_fn(move |_| ready(Ok::<_, io::Error>(addresses.clone().into_iter())));
    let mut connector = HttpConnector::new_with_resolver(checked);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    // The connector wants a name to look up, and is told `addresses` whatever it is.
    let dialled = connector.oneshot(Uri::from_static("http://checked.invalid")).await;
    dialled.map(TokioIo::into_inner).map_err(|error| root_cause(&error))
}

fn tls_connector() -> TlsConnector {
    let mut config = tls_config(None).expect("only a connection's own `ca` can be refused");
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Arc::new(config).into()
}
