//! The address guard, and the only HTTP client that may call a user's URL.
//!
//! Invariant: no connection is opened to an address that the [`Guard`] has not passed.

mod client;
mod connecting;
mod connection;
mod error;
mod guard;
mod message;
mod pool;
mod ranges;
mod redirect;
mod resolver;
mod socket;
mod tls;

pub use client::{Client, Request, Response};
pub use connecting::could_not_connect;
pub use error::Error;
pub use guard::{BlockedAddress, EntryError, Guard};
pub use socket::{Reservation, Socket};
pub use tls::{CaError, ca_certificates, tls_config, tls_config_for_any_host};

#[cfg(test)]
mod tests;
