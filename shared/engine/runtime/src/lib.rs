//! The engine's middle layer: all that happens to an event with no person present, from intake
//! through admission to the end of its run.
//!
//! It reads records, asks `tripline_rules` what should happen, and commits that under conditions.
//! It takes tasks, time and chance only from its ports, and may not know of administration.

mod admit;
pub mod agents;
pub mod announce;
pub mod arrival;
mod attachments;
pub mod call;
pub mod connect;
pub mod gates;
pub mod intake;
pub mod lifecycle;
pub mod links;
pub mod log;
pub mod mailbox;
mod memory;
pub mod notify;
mod poll;
pub mod run;
pub mod schedule;
mod shutdown;
pub mod stats;
pub mod subscriptions;
pub mod timers;
pub mod webhooks;
mod wiring;
pub mod worker;
pub mod workflows;

pub use admit::Direct;
pub use shutdown::Shutdown;
pub use wiring::Runtime;
