//! Works on runs: under a lease, in all of their branches, recording each outbound call's result.

mod attempt;
mod attempts;
mod blocked;
mod brief;
mod calling;
mod child;
mod drive;
mod ending;
mod flights;
mod gating;
mod looping;
mod moves;
mod parking;
mod scope;
mod waiting;
mod work;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::Records;

use crate::Shutdown;
use crate::agents::Tasks;
use crate::attachments::Attachments;
use crate::call::Caller;
use crate::gates::Gates;
use crate::intake::Intake;
use crate::lifecycle::{AgentPool, Lifecycle};
use crate::links::Links;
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
    pub(crate) intake: Intake,
    pub(crate) links: Links,
    pub(crate) tasks: Tasks,
    pub(crate) memory: Arc<Memory>,
}
