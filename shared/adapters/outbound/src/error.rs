//! Why a request got no answer.
//!
//! Invariant: a message names a host at most. A URL's path, query or password may be a secret.

use std::time::Duration;

use url::{Position, Url};

use crate::BlockedAddress;

/// A request that got no final answer. An answer with any status is not an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the URL is not valid: {0}; it should look like https://example.com/path")]
    InvalidUrl(String),
    #[error(transparent)]
    Refused(#[from] BlockedAddress),
    #[error("the redirect from {host} was not followed: {cause}")]
    Redirect { host: String, cause: String },
    /// Sending the request again would do its work twice.
    #[error("the request was taken, as a 303 said, but its result could not be read: {0}")]
    ResultUnread(String),
    #[error("{host} did not answer within {timeout:?}")]
    Timeout { host: String, timeout: Duration },
    #[error("the request to {host} failed: {cause}")]
    Network { host: String, cause: String },
    /// No connection could be made, so nothing was done.
    #[error("the request to {host} failed: {cause}")]
    Unreachable { host: String, cause: String },
}

impl Error {
    /// Whether the same request may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Timeout { .. } | Self::Network { .. } | Self::Unreachable { .. } => true,
            Self::InvalidUrl(_)
            | Self::Refused(_)
            | Self::Redirect { .. }
            | Self::ResultUnread(_) => false,
        }
    }

    pub(crate) fn network(host: impl Into<String>, cause: impl ToString) -> Self {
        Self::Network { host: host.into(), cause: cause.to_string() }
    }

    pub(crate) fn from_transport(url: &Url, error: &hyper::Error) -> Self {
        Self::network(host_of(url), root_cause(error))
    }

    /// It is tripline that is busy, but the call is as surely not taken as if the host were down.
    pub(crate) fn no_socket(host: &str) -> Self {
        let cause = "all the connections that tripline may open to it are in use".into();
        Self::Unreachable { host: host.into(), cause }
    }
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |cause| (*cause).source());
    causes.last().unwrap_or(error).to_string()
}

/// The host, with its port if that is not the default.
pub(crate) fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
