//! The timers of schedules, polls and `expect`.

mod polls;
mod sync;

use std::sync::Arc;

use tripline_records::Records;

pub use polls::{CheckStatus, Checked};
pub use sync::{Purpose, Timer, schedule_of, timer_key};

#[derive(Clone)]
pub struct Timers {
    pub(crate) records: Arc<Records>,
}
