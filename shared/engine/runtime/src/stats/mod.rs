//! Counts each trigger's events and runs, and notices when it falls silent.

mod counts;
mod hours;
mod shards;
mod silence;

use std::sync::Arc;

use tripline_records::Records;

use self::counts::Tallies;
use crate::log::TriggerLog;
use crate::notify::Notifier;

pub use counts::{LastEvent, Stats};
pub use hours::{HOURS, Hours, hour_of};

#[derive(Clone)]
pub struct Statistics {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) notifier: Notifier,
    pub(crate) tallies: Arc<Tallies>,
}
