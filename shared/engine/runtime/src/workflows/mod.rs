//! Keeps workflows' records in step with their subscriptions, timers and users.

mod change;
mod run_as;
mod tombstone;

use std::sync::Arc;

use tripline_records::Records;

use crate::log::TriggerLog;
use crate::notify::Notifier;
use crate::stats::Statistics;
use crate::subscriptions::Subscriptions;
use crate::timers::Timers;

pub use change::no_such_trigger;
pub use run_as::why_stopped;

/// Commits changes to workflows' records.
#[derive(Clone)]
pub struct WorkflowChanges {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) notifier: Notifier,
    pub(crate) timers: Timers,
    pub(crate) subscriptions: Subscriptions,
}

/// Clears up after deleted workflows.
#[derive(Clone)]
pub struct Tombstones {
    pub(crate) records: Arc<Records>,
    pub(crate) stats: Statistics,
}
