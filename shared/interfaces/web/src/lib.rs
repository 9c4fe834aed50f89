//! The engine over HTTP: [`hooks`] for senders of events and [`api`] for people and their tools.
//!
//! The two routers can be merged or served alone. They hold no rule of the product: a handler reads
//! the request, makes one engine call and writes the answer. Every error is an RFC 9457 problem.

mod api;
mod body;
mod extract;
mod hooks;
mod links;
mod openapi;
mod options;
mod problem;

pub use api::{api, openapi};
pub use body::MAX_BODY_BYTES;
pub use hooks::hooks;
pub use problem::Problem;
