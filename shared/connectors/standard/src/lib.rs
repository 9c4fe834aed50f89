//! The actions and sources that speak HTTP, one module each, and what connections have in common.
//!
//! Invariant: a user's address is only ever dialled through `tripline_outbound`.

pub mod dates;
pub mod feed;
pub mod fields;
pub mod http;
pub mod oauth;
#[cfg(test)]
mod tests;

pub use tripline_mask as mask;
use tripline_ports::{Failure, Severity};

/// The failure of a call that reached nobody, or got no answer.
pub fn unanswered(error: tripline_outbound::Error) -> Failure {
    let severity = if error.is_passing() { Severity::Passing } else { Severity::Permanent };
    Failure::new(severity, error.to_string())
}

/// A failure that trying again will not cure.
pub fn permanent(message: impl Into<String>) -> Failure {
    Failure::new(Severity::Permanent, message)
}
