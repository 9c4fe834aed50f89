//! Tells a connection that was never made from one that failed later. Only the first is sure to
//! have carried no request.

use std::error::Error as StdError;
use std::io;

use rustls::AlertDescription::{BadCertificate, CertificateRequired};

/// Whether an HTTP client that is built on hyper failed in DNS, in dialling or in the TLS
/// handshake. A bad certificate does not count: the server is there, and waiting will not mend it.
pub fn could_not_connect(error: &(dyn StdError + 'static)) -> bool {
    let mut of_hyper = causes(error).filter_map(<dyn StdError>::downcast_ref);
    of_hyper.any(hyper_util::client::legacy::Error::is_connect) && !is_about_certificate(error)
}

pub(crate) fn is_about_certificate(error: &(dyn StdError + 'static)) -> bool {
    causes(error).filter_map(<dyn StdError>::downcast_ref).any(refuses_certificate)
}

fn causes<'e>(
    error: &'e (dyn StdError + 'static),
) -> impl Iterator<Item = &'e (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| cause_of(*error))
}

/// The `source` of an I/O error passes over the error that it wraps.
fn cause_of<'e>(error: &'e (dyn StdError + 'static)) -> Option<&'e (dyn StdError + 'static)> {
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

fn refuses_certificate(error: &rustls::Error) -> bool {
    use rustls::Error::{AlertReceived, InvalidCertificate, NoCertificatesPresented};
    matches!(
        error,
        InvalidCertificate(_)
            | NoCertificatesPresented
            | AlertReceived(BadCertificate | CertificateRequired)
    )
}
