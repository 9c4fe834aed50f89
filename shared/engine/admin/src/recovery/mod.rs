//! Cancels runs, and gives runs and events another go.

mod bulk;
#[cfg(test)]
mod fuzz;
mod replay;
mod runs;

use std::sync::Arc;

use tripline_records::Records;
use tripline_runtime::Direct;
use tripline_runtime::intake::Intake;
use tripline_runtime::lifecycle::Lifecycle;
use tripline_runtime::stats::Statistics;

use crate::history::History;
use crate::team::Access;

pub use bulk::Bulk;

#[derive(Clone)]
pub struct Recovery {
    pub(crate) records: Arc<Records>,
    pub(crate) stats: Statistics,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) intake: Intake,
    pub(crate) direct: Direct,
    pub(crate) access: Access,
    pub(crate) history: History,
}
