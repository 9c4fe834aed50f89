//! What several connectors share.

pub mod app;
pub mod dates;
pub mod fields;
pub mod oauth;

pub use tripline_mask as mask;
use tripline_outbound::{Client, Guard};
use tripline_ports::{Failure, Severity};

/// The failure of a call that reached nobody, or got no answer.
pub fn unanswered(error: tripline_outbound::Error) -> Failure {
    let severity = if error.is_transient() { Severity::Transient } else { Severity::Permanent };
    Failure::new(severity, error.to_string())
}

/// A failure that trying again will not cure.
pub fn permanent(message: impl Into<String>) -> Failure {
    Failure::new(Severity::Permanent, message)
}

/// How a connector reaches an address that a user gave.
pub struct Network {
    /// For a connector that opens sockets of its own.
    pub guard: Guard,
    /// HTTP behind the same guard. The connectors share its pool of connections.
    pub client: Client,
}
