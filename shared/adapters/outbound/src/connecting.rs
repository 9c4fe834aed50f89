//! Tells a connection that was never made from one that failed later. Only the first is sure to
//! have carried no request.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use rustls::AlertDescription::{BadCertificate, CertificateRequired};
use tokio::time::{Instant, timeout_at};
use tower::BoxError;

/// Connecting gives up just before its request does, so that the error says which of them hung.
const SHARE_OF_TIMEOUT: f32 = 0.9;

tokio::task_local! {
    /// When the request in hand began, and its timeout. A pool's own timeout is the same for all.
    static REQUEST: (Instant, Duration);
}

/// Runs a request whose connections are made through [`in_time`].
pub(crate) fn with_timeout<F: Future>(
    timeout: Duration,
    request: F,
) -> impl Future<Output = F::Output> {
    REQUEST.scope((Instant::now(), timeout), request)
}

/// Limits the making of a connection by the timeout of the request that asked for it.
pub(crate) fn in_time<T, F>(connecting: F) -> impl Future<Output = Result<T, BoxError>>
where
    F: Future<Output = Result<T, BoxError>>,
{
    let request = REQUEST.try_with(|request| *request);
    async move {
        let Ok((began, timeout)) = request else { return connecting.await };
        let connected = timeout_at(began + timeout.mul_f32(SHARE_OF_TIMEOUT), connecting).await;
        connected.unwrap_or_else(|_| Err(format!("no connection within {timeout:?}").into()))
    }
}

/// Whether an HTTP client that is built on hyper failed in DNS, in dialling or in the TLS
/// handshake. A bad certificate does not count: the server is there, and waiting will not mend it.
pub fn could_not_connect(error: &(dyn StdError + 'static)) -> bool {
    let causes = || std::iter::successors(Some(error), |error| cause_of(*error));
    let mut of_hyper = causes().filter_map(<dyn StdError>::downcast_ref);
    of_hyper.any(hyper_util::client::legacy::Error::is_connect)
        && !causes().filter_map(<dyn StdError>::downcast_ref).any(is_about_certificate)
}

/// The `source` of an I/O error passes over the error that it wraps.
fn cause_of<'e>(error: &'e (dyn StdError + 'static)) -> Option<&'e (dyn StdError + 'static)> {
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn is_about_certificate(error: &rustls::Error) -> bool {
    use rustls::Error::{AlertReceived, InvalidCertificate, NoCertificatesPresented};
    matches!(
        error,
        InvalidCertificate(_)
            | NoCertificatesPresented
            | AlertReceived(BadCertificate | CertificateRequired)
    )
}
