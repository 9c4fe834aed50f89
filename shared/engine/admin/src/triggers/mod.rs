//! Shows and switches triggers.

mod list;
mod switch;
mod view;

use std::sync::Arc;

use tripline_records::{Cache, Records};
use tripline_runtime::connect::Connections;
use tripline_runtime::log::TriggerLog;
use tripline_runtime::stats::Statistics;
use tripline_runtime::subscriptions::{SubscriptionMonitor, Subscriptions};
use tripline_runtime::timers::Timers;
use tripline_runtime::workflows::WorkflowChanges;

use crate::history::History;
use crate::team::Access;

pub(crate) use switch::{check_listening, listener};

#[derive(Clone)]
pub struct Triggers {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) timers: Timers,
    pub(crate) stats: Statistics,
    pub(crate) connections: Connections,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) monitor: SubscriptionMonitor,
    pub(crate) changes: WorkflowChanges,
    pub(crate) access: Access,
    pub(crate) history: History,
    pub(crate) queued: Arc<Cache<Arc<list::QueuedRuns>>>,
}
