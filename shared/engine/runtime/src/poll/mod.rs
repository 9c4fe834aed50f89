//! Checks polled sources: reads every page, stages what is new, then queues it oldest first.

mod check;
mod emit;
mod items;
mod listed;
mod page;
mod paging;
mod read;
mod seen;
mod sift;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::Records;

use crate::Shutdown;
use crate::attachments::Attachments;
use crate::call::Caller;
use crate::connect::Connections;
use crate::intake::Intake;
use crate::log::TriggerLog;
use crate::memory::Memory;
use crate::notify::Notifier;

#[derive(Clone)]
pub struct Poller {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) shutdown: Shutdown,
    pub(crate) log: TriggerLog,
    pub(crate) notifier: Notifier,
    pub(crate) connections: Connections,
    pub(crate) caller: Caller,
    pub(crate) attachments: Attachments,
    pub(crate) intake: Intake,
    pub(crate) memory: Arc<Memory>,
}
