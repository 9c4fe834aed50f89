//! Agents, as their operators see them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    pub name: String,
    #[serde(default)]
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentGroups {
    pub groups: Vec<String>,
}

/// The key is shown once. It has no `Debug`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct AgentKey {
    pub name: String,
    pub key: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentView {
    pub name: String,
    pub groups: Vec<String>,
    pub state: AgentState,
    pub system: Option<String>,
    pub seen_at: Option<Timestamp>,
    /// The run that holds it.
    pub run: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Idle,
    Busy,
    /// It has stopped, or has not called for 20 seconds.
    Offline,
}
