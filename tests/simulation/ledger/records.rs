//! The engine's records, as far as the checks read them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tripline_ports::Key;

pub fn kind(key: &Key) -> &str {
    key.partition.split('#').next().unwrap_or_default()
}

/// The record of an event, a run, or both.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub workflow: String,
    pub trigger: String,
    pub version: Value,
    /// The hash of its workflow file.
    pub file: String,
    pub created_at: Timestamp,
    pub supplied: Option<Value>,
    pub event: Option<Event>,
    pub run_id: Option<String>,
    pub status: String,
    pub started_at: Option<Timestamp>,
    pub waiting_for: String,
    pub wake_at: Option<Timestamp>,
    pub error: Value,
    pub steps: Vec<StepRecord>,
    pub step_pages: Vec<String>,
    pub bucket: Value,
    pub lease: Value,
    pub fence: u64,
    pub slot: Value,
    pub mailbox: Value,
    pub failure: Value,
    pub handled_failures: u64,
    pub parent: Value,
    pub is_brief: bool,
    #[serde(skip)]
    pub written_at: Timestamp,
}

#[derive(Debug, Deserialize)]
pub struct Event {
    pub id: String,
    pub outcome: String,
    pub reason: String,
    pub received_at: Timestamp,
    #[serde(default)]
    pub payload: Value,
    pub run: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StepRecord {
    pub name: String,
    pub status: String,
    pub attempts: u64,
    pub output: Value,
    pub error: String,
    pub cursor: Value,
}

impl Entry {
    pub fn is_draft(&self) -> bool {
        self.version == "draft"
    }

    pub fn is_going(&self) -> bool {
        matches!(self.status.as_str(), "running" | "waiting")
    }

    pub fn is_queued(&self) -> bool {
        self.status == "queued"
    }

    /// Its run has finished, and holds nothing.
    pub fn is_over(&self) -> bool {
        !self.is_going() && !self.is_queued() && self.lease.is_null() && self.slot.is_null()
    }

    /// The run that its event started or was collected for, unless that only reports an error.
    pub fn real_run(&self) -> Option<&String> {
        let collected = self.event.as_ref().filter(|event| event.outcome == "collected");
        let own = self.run_id.as_ref().filter(|_| self.error["source"] != "trigger");
        own.or(collected.and_then(|event| event.run.as_ref()))
    }
}

pub struct Transition {
    /// The last record with this event or run.
    pub before: Option<Arc<Entry>>,
    pub after: Arc<Entry>,
}

#[derive(Default)]
pub struct Commit {
    pub at: Timestamp,
    /// Whatever its process read to make it was still true at this time, or later.
    pub informed_at: Timestamp,
    pub entries: Vec<Transition>,
    /// The other records that it wrote. A counter's body is null.
    pub(super) written: Vec<(Key, Value)>,
}

impl Commit {
    pub fn written<'c>(&'c self, of_kind: &'c str) -> impl Iterator<Item = &'c (Key, Value)> {
        self.written.iter().filter(move |(key, _)| kind(key) == of_kind)
    }
}
