//! Runs and events, and the requests that start, retry and replay them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::{Outcome, RunError, StartedBy, Status, StepStatus, Version};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    pub id: String,
    pub workflow: String,
    pub version: Version,
    pub trigger: String,
    pub started_by: StartedBy,
    pub status: Status,
    /// What a queued or waiting run waits for.
    pub waiting_for: Option<String>,
    /// When a run that waits to try a step again will. While its receiver is down, this is that
    /// one's next test, which the waiting runs take turns at.
    pub next_try_at: Option<Timestamp>,
    /// The agent that it holds, or held.
    pub agent: Option<String>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The ids of its events, in arrival order. A list of runs shows the first 100 of each.
    pub events: Vec<String>,
    pub event_count: u32,
    pub inputs: Map<String, Value>,
    pub steps: Vec<StepView>,
    /// The last step's output.
    pub output: Value,
    /// The name of that step.
    pub output_of: Option<String>,
    pub error: Option<RunError>,
    /// The fields that are too large to be shown here, and so are empty. Each has a route of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub name: String,
    /// The group or `parallel` that holds it, or `on_failure`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    pub status: StepStatus,
    pub attempts: u32,
    pub output: Value,
    /// Why its latest attempt failed.
    pub error: Option<String>,
    /// The fields that are too large to be shown here, and so are empty. Each has a route of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EventView {
    pub id: String,
    pub workflow: String,
    pub trigger: String,
    /// The value of the trigger's `id`, as text.
    pub source_id: Option<String>,
    pub received_at: Timestamp,
    pub payload: Value,
    /// The item's size in bytes as it arrived, attachments aside.
    pub size: usize,
    /// A webhook's method, headers and query, without credentials.
    pub request: Option<Value>,
    pub outcome: Outcome,
    pub reason: String,
    pub run: Option<String>,
    /// How often it came again.
    pub duplicates: u32,
    /// The fields that are too large to be shown here, and so are empty. Each has a route of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Reading {
    /// Gives `{text, next}`, a piece of the value's JSON text. Begin with 0, and go on with `next`.
    pub offset: Option<usize>,
}

/// A value that is read by itself.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Stored {
    Whole(Box<RawValue>),
    Piece(Piece),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub text: String,
    pub next: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct RunFilter {
    pub workflow: Option<String>,
    pub trigger: Option<String>,
    pub status: Option<Status>,
    /// Created at or after this time.
    pub since: Option<Timestamp>,
    /// Created at or before this time.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    pub workflow: Option<String>,
    pub trigger: Option<String>,
    pub outcome: Option<Outcome>,
    /// Received or last replayed at or after this time.
    pub since: Option<Timestamp>,
    /// Received or last replayed at or before this time.
    pub until: Option<Timestamp>,
    pub source_id: Option<String>,
    /// Text to look for in payloads, in any letter case.
    pub q: Option<String>,
}

/// A run by hand or through the API.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    /// May be left out when the workflow has one trigger.
    pub trigger: Option<String>,
    /// A sample event; `{}` by default.
    pub event: Option<Value>,
    pub inputs: Map<String, Value>,
    /// Runs the draft instead of the live version.
    pub draft: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RetryOptions {
    /// Goes on with the live version instead of the one that the run began on.
    pub live: bool,
    /// Goes ahead although newer work has superseded it under `cancel` or `latest`.
    pub force: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct BulkOptions {
    /// At most this pace, such as `10/1s`.
    pub rate: Option<String>,
    /// Only counts.
    pub dry_run: bool,
    /// The `next` of the previous answer.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BulkCounts {
    /// Those that fit the filters.
    pub matched: u32,
    /// Those retried, replayed or cancelled; in a dry run, those that would be.
    pub accepted: u32,
    /// Those whose state does not allow it.
    pub skipped: u32,
    /// Set when one call could not reach them all: call again with it as `cursor`.
    pub next: Option<String>,
}
