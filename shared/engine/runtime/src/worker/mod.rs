//! Handles queue messages, and finds the records that are due.

mod message;
mod overdue;
mod receives;
mod sweep;
mod wake;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tripline_records::Records;

use crate::admit::{Batches, Buckets};
use crate::announce::Announcer;
use crate::gates::Gates;
use crate::lifecycle::Lifecycle;
use crate::mailbox::Mailboxes;
use crate::memory::Memory;
use crate::poll::Poller;
use crate::run::Runner;
use crate::schedule::Scheduler;
use crate::stats::Statistics;
use crate::subscriptions::{Deliveries, SubscriptionMonitor};
use crate::workflows::{Tombstones, WorkflowChanges};

pub use receives::is_last_try;
pub use sweep::StatusView;

/// Handles queue messages.
#[derive(Clone)]
pub struct Worker {
    pub(crate) records: Arc<Records>,
    pub(crate) stats: Statistics,
    pub(crate) gates: Gates,
    pub(crate) announcer: Announcer,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) runner: Runner,
    pub(crate) buckets: Buckets,
    pub(crate) batches: Batches,
    pub(crate) scheduler: Scheduler,
    pub(crate) poller: Poller,
    pub(crate) deliveries: Deliveries,
    pub(crate) monitor: SubscriptionMonitor,
    pub(crate) changes: WorkflowChanges,
    pub(crate) tombstones: Tombstones,
    pub(crate) sweeper: Sweeper,
    pub(crate) memory: Arc<Memory>,
}

/// Sends a wake-up for each record that is due.
#[derive(Clone)]
pub struct Sweeper {
    pub(crate) records: Arc<Records>,
    pub(crate) has_ticked: Arc<AtomicBool>,
}
