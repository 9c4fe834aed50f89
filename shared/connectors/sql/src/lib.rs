//! The `sql` source, and the `postgres`, `mysql` and `sqlserver` connections that it reads.
//!
//! Invariant: nothing is ever written to a user's database.

mod address;
mod app;
mod cell;
mod clock;
mod dialect;
mod driver;
mod input;
mod page;
mod plan;
mod source;
mod window;

pub use app::SqlApp;
pub use source::SqlSource;

#[cfg(test)]
mod tests;
