//! What several connectors share.

pub mod app;
pub mod dates;
pub mod exchange;
pub mod fields;
pub mod oauth;

use std::time::Duration;

pub use tripline_mask as mask;
use tripline_outbound::{Client, Error, Guard};
use tripline_ports::{Failure, permanent, transient, unavailable};

/// How long the test of a connection may take.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(15);

/// The failure of a call that reached nobody, or got no answer.
pub fn unanswered(error: Error) -> Failure {
    match error {
        Error::Unreachable { .. } => unavailable(error.to_string()),
        _ if error.is_transient() => transient(error.to_string()),
        _ => permanent(error.to_string()),
    }
}

/// How a connector reaches an address that a user gave.
pub struct Network {
    /// For a connector that opens sockets of its own.
    pub guard: Guard,
    /// HTTP behind the same guard. The connectors share its pool of connections.
    pub client: Client,
}
