//! Says why an event did or did not start a run, and what another file would make of it.
//!
//! Invariant: the record says what happened. Expressions are evaluated again only to show more,
//! by the functions that admission calls, and only on what the record still holds.

mod activity;
mod advice;
mod evidence;
mod explain;
mod export;
mod outcome;
mod predict;
mod send;
mod simulate;
mod stages;
mod timeline;
mod why;

use std::sync::Arc;

use tripline_records::Records;
use tripline_runtime::Direct;
use tripline_runtime::stats::Statistics;

use crate::history::History;
use crate::team::Access;
use crate::triggers::Triggers;

pub use simulate::simulate;

#[derive(Clone)]
pub struct Insight {
    pub(crate) records: Arc<Records>,
    pub(crate) stats: Statistics,
    pub(crate) direct: Direct,
    pub(crate) access: Access,
    pub(crate) history: History,
    pub(crate) triggers: Triggers,
}
