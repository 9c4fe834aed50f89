//! How every SDK client is configured, and how its errors are read.

use std::error::Error as StdError;
use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader};
// Each service's crate re-exports these same types.
pub use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use tripline_ports::{Error, Severity};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(8);
/// Ends inside API Gateway's 30 seconds, so that a sender gets our own answer.
pub const OPERATION_TIMEOUT: Duration = Duration::from_secs(20);

/// Parts of the codes that a service has in place of a 429.
const THROTTLING_CODES: [&str; 4] = ["LimitExceeded", "Throttl", "ThroughputExceeded", "TooMany"];

/// Other codes that come with a 4xx status although the same request may succeed later.
const TRANSIENT_CODES: [&str; 5] = [
    "ConcurrentModification",
    "ExpiredToken",
    "RequestTimeout",
    "ResourceConflict",
    "TransactionConflict",
];

/// The SDK's usual sources of region and credentials, with tripline's TLS stack and timeouts.
pub fn config_loader() -> ConfigLoader {
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .operation_attempt_timeout(ATTEMPT_TIMEOUT)
        .operation_timeout(OPERATION_TIMEOUT)
        .build();
    aws_config::defaults(BehaviorVersion::v2026_12_14()).http_client(http).timeout_config(timeouts)
}

/// The error of any of the SDK's operations.
pub trait OperationError: ProvideErrorMetadata + StdError + 'static {}

impl<E: ProvideErrorMetadata + StdError + 'static> OperationError for E {}

/// What a failed call says about its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SdkFault {
    /// Nothing happened, because the service wants fewer calls.
    Throttled,
    /// Nothing happened for another reason, and a later try may succeed.
    Busy,
    /// It may or may not have happened.
    Unknown,
    /// Nothing happened, and nothing will until the request or the account changes.
    Rejected,
}

impl SdkFault {
    pub fn of<E: ProvideErrorMetadata>(error: &SdkError<E>) -> Self {
        match error {
            SdkError::ServiceError(answer) => {
                Self::of_answer(answer.raw().status().as_u16(), answer.err().code())
            }
            SdkError::ConstructionFailure(_) => Self::Rejected,
            _ => Self::Unknown,
        }
    }

    /// For an entry that failed inside an answer that succeeded.
    pub(crate) fn of_entry(code: &str) -> Self {
        Self::of_answer(if code.starts_with("Internal") { 500 } else { 400 }, Some(code))
    }

    pub fn severity(self) -> Severity {
        if self == Self::Rejected { Severity::Permanent } else { Severity::Transient }
    }

    fn of_answer(status: u16, code: Option<&str>) -> Self {
        let is_among = |parts: &[&str]| parts.iter().any(|it| code.is_some_and(|c| c.contains(it)));
        match status {
            500.. => Self::Unknown,
            _ if status == 429 || is_among(&THROTTLING_CODES) => Self::Throttled,
            _ if status == 408 || is_among(&TRANSIENT_CODES) => Self::Busy,
            _ => Self::Rejected,
        }
    }
}

/// The service's code and message, or the chain of causes. The SDK's own long form is avoided,
/// because it prints the whole response.
pub fn describe<E: OperationError>(error: &SdkError<E>) -> String {
    match (error.code(), error.message()) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (Some(code), None) => code.to_owned(),
        (None, _) => std::iter::successors(Some(error as &dyn StdError), |&cause| cause.source())
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(": "),
    }
}

/// A denied or missing resource is `Unavailable` too: an operator can mend it, and work must wait
/// for that rather than be given up.
pub(crate) fn port_error<E: OperationError>(doing: &'static str, error: &SdkError<E>) -> Error {
    match error.code() {
        Some("ValidationException" | "InvalidMessageContents" | "KeyTooLongError") => {
            Error::Refused(format!("{doing}: {}", describe(error)))
        }
        _ => Error::unavailable(doing, describe(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_sorted_by_what_they_say_of_the_effect() {
        for (status, code, want) in [
            (400, Some("ThrottlingException"), SdkFault::Throttled),
            (400, Some("RequestThrottled"), SdkFault::Throttled),
            (400, Some("ProvisionedThroughputExceededException"), SdkFault::Throttled),
            (400, Some("RequestLimitExceeded"), SdkFault::Throttled),
            (400, Some("TransactionConflictException"), SdkFault::Busy),
            (429, None, SdkFault::Throttled),
            (500, Some("InternalServerError"), SdkFault::Unknown),
            (503, None, SdkFault::Unknown),
            (400, Some("ValidationException"), SdkFault::Rejected),
            (403, Some("AccessDeniedException"), SdkFault::Rejected),
            (404, Some("ResourceNotFoundException"), SdkFault::Rejected),
        ] {
            assert_eq!(SdkFault::of_answer(status, code), want, "{status} {code:?}");
        }
    }
}
