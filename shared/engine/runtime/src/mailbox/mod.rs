//! Where a checkpoint's events and the runs that wait for them meet.

mod post;
mod take;

use std::sync::Arc;

use tripline_records::Records;

use crate::stats::Statistics;

pub(crate) use post::{Mailbox, await_signal, stop_waiting};
pub(crate) use take::{Look, SignalWindow};

#[derive(Clone)]
pub struct Mailboxes {
    pub(crate) records: Arc<Records>,
    pub(crate) stats: Statistics,
}
