//! The engine's top layer: what people change and ask, through the API.
//!
//! It calls the runtime, and the runtime never calls it. It may not know of HTTP.

mod audit;
mod configuration;
mod connections;
mod history;
mod insight;
mod manual;
mod paging;
mod receivers;
mod recovery;
mod rehearsal;
mod roster;
mod team;
mod triggers;
pub mod wire;
mod wiring;
mod workflows;

pub use audit::OpenAudit;
pub use history::{MAX_ANSWER_BYTES, answer_bytes};
pub use insight::simulate;
pub use recovery::Bulk;
pub use rehearsal::{Rehearsal, StagedEvent};
pub use team::{SESSION_LIFE, new_key};
pub use wiring::Admin;
