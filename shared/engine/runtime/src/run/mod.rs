//! Works on runs: under a lease, one step at a time, recording each outbound call's result.

mod attempts;
mod brief;
mod calling;
mod drive;
mod gating;
mod looping;
mod scope;
mod steps;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::Records;

use crate::Shutdown;
use crate::agents::Tasks;
use crate::attachments::Attachments;
use crate::call::Caller;
use crate::gates::Gates;
use crate::lifecycle::{AgentPool, Lifecycle};
use crate::mailbox::Mailboxes;
use crate::memory::Memory;

#[derive(Clone)]
pub struct Runner {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) shutdown: Shutdown,
    pub(crate) caller: Caller,
    pub(crate) gates: Gates,
    pub(crate) attachments: Attachments,
    pub(crate) mailboxes: Mailboxes,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) pool: AgentPool,
    pub(crate) tasks: Tasks,
    pub(crate) memory: Arc<Memory>,
}
