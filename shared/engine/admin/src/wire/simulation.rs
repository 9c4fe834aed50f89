//! Exported events, and what a changed workflow would make of them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::{ErrorSource, Outcome, Status, Version};

/// An event as it is exported: one line of the file.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Recorded {
    pub id: String,
    pub workflow: String,
    pub trigger: String,
    pub source_id: Option<String>,
    pub received_at: Timestamp,
    pub payload: Value,
    /// In bytes, as it arrived.
    pub size: Option<usize>,
    pub request: Option<Value>,
    pub outcome: Outcome,
    #[serde(default)]
    pub reason: String,
    pub run: Option<String>,
    #[serde(default)]
    pub duplicates: u32,
    #[serde(default)]
    pub trace: Trace,
}

/// What a simulation needs to know of how an event was decided.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Trace {
    /// The event's fields that are too large for a page, and so are null. Each has a route of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
    pub workflow_id: String,
    pub version: Option<Version>,
    /// When it was accepted, or last replayed.
    pub accepted_at: Option<Timestamp>,
    /// Events with the same claim are duplicates.
    pub claim: Option<String>,
    /// Present for a run by hand: the inputs that were supplied.
    pub by_hand: Option<Map<String, Value>>,
    /// Names the bucket that it is in.
    pub bucket: Option<String>,
    pub run: Option<RunTrace>,
    /// Present if the payload is as `select` left it: the paths that were kept.
    pub selected: Option<Vec<String>>,
    /// The `enrich` answers that were added to the payload.
    pub enriched: Vec<String>,
    /// The event was the whole body of its delivery.
    pub is_whole_body: bool,
    pub settings: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunTrace {
    pub status: Status,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub stopped_by: Option<ErrorSource>,
}

/// Tells whether a trigger's stages are set as they were. All but `types` are hashes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Fingerprint {
    pub types: Vec<String>,
    pub id: String,
    pub when: String,
    /// `remember`, `key`, `bucket` and `overlap`.
    pub flow: String,
    /// Absent from an older export, as is `key`.
    pub items: Option<String>,
    /// A checkpoint's `key` alone.
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SimulationWindow {
    pub trigger: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The newest this many events: from 1 to 10,000, and 1,000 by default.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Simulation {
    pub workflow: String,
    /// How many events were simulated.
    pub events: usize,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// Older events were left out.
    pub truncated: bool,
    pub changed: usize,
    pub unknown: usize,
    /// Events by outcome, as recorded.
    pub before: BTreeMap<String, usize>,
    pub after: BTreeMap<String, usize>,
    pub runs: SimulatedRuns,
    /// Oldest first, and at most 1,000.
    pub changes: Vec<OutcomeChange>,
    /// Events whose outcome cannot be worked out, and is left as recorded. At most 1,000.
    pub unknowns: Vec<UnknownOutcome>,
    /// What the simulation had to assume.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SimulatedRuns {
    /// The runs that started, or still wait to.
    pub before: usize,
    pub after: usize,
    /// The simulated runs that had to wait in a queue.
    pub waited: usize,
    /// The simulated runs that `overlap: cancel` stopped.
    pub cancelled: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OutcomeChange {
    pub event: String,
    pub trigger: String,
    pub source_id: Option<String>,
    pub received_at: Timestamp,
    /// The version that decided it.
    pub version: Option<Version>,
    pub before: Fate,
    pub after: Fate,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Fate {
    /// An event's outcome, `duplicate`, or `accepted` for one that reaches a checkpoint.
    pub outcome: String,
    pub reason: String,
    pub bucket: Option<BucketFate>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BucketFate {
    /// Its first event.
    pub first: String,
    pub items: usize,
    /// Its run never started.
    pub dropped: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UnknownOutcome {
    pub event: String,
    pub trigger: String,
    pub source_id: Option<String>,
    pub reason: String,
}

/// Exported events, to pass through their triggers here.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendRequest {
    /// At most 100.
    pub events: Vec<Recorded>,
}

impl SendRequest {
    pub const MAX_EVENTS: usize = 100;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SendCounts {
    /// Those queued. Any that is a duplicate under its trigger's `id` still starts nothing.
    pub accepted: usize,
    /// Those that were here already.
    pub known: usize,
}
