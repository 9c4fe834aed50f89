//! Why an event did or did not start a run, and how many have come.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{EventView, Status, Version};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub event: EventView,
    /// The version that decided it.
    pub version: Version,
    /// What became of it, in plain words.
    pub summary: String,
    /// What to do next, if anything.
    pub advice: Option<String>,
    /// The command that goes with the advice.
    pub command: Option<String>,
    pub can_replay: bool,
    pub run_status: Option<Status>,
    /// The stages that its trigger has, in order.
    pub stages: Vec<Stage>,
}

/// In the order in which an event meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageName {
    Source,
    Types,
    Items,
    MaxPayload,
    Id,
    Modified,
    Remember,
    Enrich,
    When,
    Select,
    Inputs,
    Key,
    Bucket,
    Overlap,
    Run,
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageVerdict {
    Passed,
    Stopped,
    Waiting,
    /// A run by hand leaves it out.
    Skipped,
    NotReached,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub name: StageName,
    pub verdict: StageVerdict,
    pub summary: String,
    pub expression: Option<String>,
    pub reads: Vec<FieldRead>,
    /// What the expression gave, as JSON text. Null if it failed, or cannot be worked out again.
    pub result: Option<String>,
    /// What can no longer be known about this stage.
    pub caveat: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FieldRead {
    pub path: String,
    /// As JSON text, cut short if it is long.
    pub value: Option<String>,
    /// Why there is no value.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WhyQuery {
    /// A source id, an event's id, or text in a payload.
    pub id: String,
    pub workflow: Option<String>,
    pub trigger: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FoundBy {
    SourceId,
    EventId,
    Payload,
    Nothing,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Why {
    pub id: String,
    pub found_by: FoundBy,
    pub summary: String,
    /// Newest first.
    pub items: Vec<Explanation>,
    /// As `?cursor=`, gives more events or searches further back.
    pub next: Option<String>,
    /// What may have kept a delivery with the id from arriving.
    pub clues: Vec<Clue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClueKind {
    /// The workflow is paused or suspended now.
    Paused,
    /// The trigger is off or disabled now.
    Off,
    Problem,
    Refusal,
    /// The workflow was paused or resumed at that time.
    Pause,
    /// The trigger was switched, or got a new token, at that time.
    Switch,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Clue {
    pub kind: ClueKind,
    pub workflow: String,
    pub trigger: Option<String>,
    /// Null for what is so now.
    pub at: Option<Timestamp>,
    pub message: String,
    pub advice: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ActivityFilter {
    pub workflow: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// The last 24 hours, oldest first. The last is the present one.
    pub hours: Vec<ActivityHour>,
    pub totals: BTreeMap<String, u64>,
    /// Only the first 500 workflows by name were counted.
    pub truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActivityHour {
    pub start: Timestamp,
    /// The events received in it, by the outcome that they got when they were last decided.
    pub outcomes: BTreeMap<String, u64>,
}
