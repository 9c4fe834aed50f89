//! Drafts, publishes, pauses and deletes workflows.

mod needs;
mod publish;
mod versions;
mod views;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::Records;
use tripline_runtime::connect::Connections;
use tripline_runtime::log::TriggerLog;
use tripline_runtime::subscriptions::Subscriptions;
use tripline_runtime::timers::Timers;
use tripline_runtime::workflows::{Tombstones, WorkflowChanges};

use crate::audit::Audit;
use crate::configuration::Configuration;
use crate::receivers::Receivers;
use crate::team::Access;
use crate::triggers::Triggers;

pub(crate) use publish::parse;

#[derive(Clone)]
pub struct Workflows {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) timers: Timers,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) changes: WorkflowChanges,
    pub(crate) tombstones: Tombstones,
    pub(crate) audit: Audit,
    pub(crate) access: Access,
    pub(crate) needs: Needs,
    pub(crate) triggers: Triggers,
    pub(crate) receivers: Receivers,
}

/// Checks that the stack has what a file needs.
#[derive(Clone)]
pub struct Needs {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) connections: Connections,
    pub(crate) configuration: Configuration,
}
