//! The people of a stack: their keys and sessions, and what they may use.

mod limits;
mod members;
mod readers;
mod record;
mod sign_in;

use std::sync::Arc;

use tripline_records::{Cache, Records};
use tripline_rules::Team;
use tripline_runtime::connect::Connections;
use tripline_runtime::workflows::WorkflowChanges;

pub use sign_in::{SESSION_LIFE, new_key};

/// Says who is calling, and what they may use.
#[derive(Clone)]
pub struct Access {
    pub(crate) records: Arc<Records>,
    pub(crate) connections: Connections,
    pub(crate) changes: WorkflowChanges,
    pub(crate) team: Arc<Cache<Arc<Team>>>,
}

/// Changes members and keys.
#[derive(Clone)]
pub struct Members {
    pub(crate) records: Arc<Records>,
    pub(crate) changes: WorkflowChanges,
    pub(crate) access: Access,
}
