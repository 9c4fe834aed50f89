//! Decides what each queued item becomes, and records it.

mod batches;
mod buckets;
mod claims;
mod decide;
mod direct;
mod progress;
mod screen;

use std::sync::Arc;

use tripline_records::{Cache, Records};

use crate::call::Caller;
use crate::intake::Intake;
use crate::lifecycle::Lifecycle;
use crate::mailbox::Mailboxes;
use crate::memory::Memory;
use crate::notify::Notifier;
use crate::run::Runner;
use crate::stats::Statistics;

pub(crate) use decide::{AdmitMode, Admitted, SourceUpdate};
pub(crate) use direct::Places;

/// Decides one item.
#[derive(Clone)]
pub struct Admitter {
    pub(crate) records: Arc<Records>,
    pub(crate) notifier: Notifier,
    pub(crate) stats: Statistics,
    pub(crate) caller: Caller,
    pub(crate) memory: Arc<Memory>,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) buckets: Buckets,
    /// The claims that this process has seen floods of duplicates for.
    pub(crate) floods: Arc<Cache<()>>,
}

/// Collects items, and closes buckets.
#[derive(Clone)]
pub struct Buckets {
    pub(crate) records: Arc<Records>,
    pub(crate) lifecycle: Lifecycle,
}

/// Takes in the items of a request, and decides one at once where it can.
#[derive(Clone)]
pub struct Direct {
    pub(crate) lifecycle: Lifecycle,
    pub(crate) intake: Intake,
    pub(crate) runner: Arc<Runner>,
    pub(crate) admitter: Admitter,
    /// Absent on a host where nothing runs once a request is answered.
    pub(crate) places: Option<Arc<Places>>,
}

/// Takes the items of one queue message through admission.
#[derive(Clone)]
pub struct Batches {
    pub(crate) records: Arc<Records>,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) intake: Intake,
    pub(crate) runner: Runner,
    pub(crate) admitter: Admitter,
}
