//! Finds and shows runs and events.

mod attempts;
mod large;
mod lists;
mod merge;
mod replayed;
mod scan;
mod scope;
mod text;
mod views;

use std::sync::Arc;

use tripline_records::Records;
use tripline_runtime::gates::Gates;
use tripline_runtime::workflows::Tombstones;

pub use large::{MAX_ANSWER_BYTES, answer_bytes};
pub(crate) use large::{MAX_EVENT_BYTES, bytes_of};
pub(crate) use lists::fill;
pub(crate) use scan::Search;
pub(crate) use views::{listed_event, listed_run};

#[derive(Clone)]
pub struct History {
    pub(crate) records: Arc<Records>,
    pub(crate) gates: Gates,
    pub(crate) tombstones: Tombstones,
}
