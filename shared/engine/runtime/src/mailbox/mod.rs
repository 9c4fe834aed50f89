//! Where a checkpoint's events and the runs that wait for them meet.

mod post;
mod take;
mod wait;

use std::sync::Arc;

use tripline_records::Records;

use crate::stats::Statistics;

pub(crate) use post::Mailbox;
pub(crate) use take::{Look, SignalWindow, Untaken};
pub(crate) use wait::{
    LISTED_AT_ONCE, await_cancel, await_signal, stop_awaiting_cancel, stop_waiting,
};

#[derive(Clone)]
pub struct Mailboxes {
    pub(crate) records: Arc<Records>,
    pub(crate) stats: Statistics,
}
