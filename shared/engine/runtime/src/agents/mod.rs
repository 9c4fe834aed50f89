//! The server's side of agents: their keys, their triggers and their tasks.

mod events;
mod keys;
mod sent_files;
mod sync;
mod tasks;
mod watches;

use std::sync::Arc;

use tripline_records::Records;

use crate::intake::Intake;
use crate::lifecycle::Lifecycle;
use crate::log::TriggerLog;

pub use keys::{KEY_PREFIX, is_agent_key, is_agent_name};
pub(crate) use tasks::TaskProgress;

/// Hands steps to agents, and follows them.
#[derive(Clone)]
pub struct Tasks {
    pub(crate) records: Arc<Records>,
}

/// Answers agents' calls.
#[derive(Clone)]
pub struct AgentGateway {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) intake: Intake,
    pub(crate) tasks: Tasks,
}
