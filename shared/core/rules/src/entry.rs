//! The record that holds an event, its run and the claim on its id.
//!
//! They share one record so that a plain event costs two writes. Invariant: an entry never moves,
//! and never expires while anything in it is unfinished.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    EntryId, ErrorSource, Event, EventId, Json, Outcome, RETENTION, Run, RunError, RunId, Status,
    after, is_default, stamp,
};

/// A version number, or `draft`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    Draft,
    #[serde(untagged)]
    Number(u32),
}

impl utoipa::PartialSchema for Version {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, OneOfBuilder, Type};
        let draft = ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["draft"]));
        OneOfBuilder::new().item(u32::schema()).item(draft).into()
    }
}

impl ToSchema for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StartedBy {
    pub kind: String,
    pub name: String,
}

/// Where and when something was accepted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub workflow: String,
    pub trigger: String,
    pub version: Version,
    pub started_by: StartedBy,
    /// When it was accepted, or last replayed.
    pub created_at: Timestamp,
    /// Tells a workflow from an earlier one of the same name.
    pub workflow_id: String,
    /// The hash of the workflow file.
    pub file: String,
    /// Present for a run by hand: the inputs that were supplied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub supplied: Option<Json>,
    /// How many workflows the chain passed through before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hops: u32,
    /// Tells it from what release 0.1.0 accepted, in a workflow of that time that has checkpoints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unrounded: bool,
    /// Who started it by hand, or whom its parent runs as. It is kept only where a step needs it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<Box<Parent>>,
}

/// The run whose `workflow` step started this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub run: RunId,
    pub waits: bool,
}

impl Origin {
    pub fn by_hand(&self) -> bool {
        self.supplied.is_some()
    }

    /// The time that a source id names, if this is a schedule's fire or backfill.
    pub(crate) fn fire_time(&self, source_id: &str) -> Option<Timestamp> {
        (self.started_by.kind == "schedule" && !self.by_hand()).then(|| source_id.parse().ok())?
    }
}

/// The longest that a message can wait in a queue. A claim is stored this long after it ends,
/// because a duplicate is judged by when it was accepted, not by when it is handled.
const LONGEST_QUEUED: Duration = Duration::from_secs(14 * 86_400);

/// Says which event has an id, and for how long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub event: EventId,
    pub until: Timestamp,
}

/// The run's fields are at the top level, where they read as columns in DynamoDB.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(flatten)]
    pub run: Option<Run>,
    /// Absent for a bucket's run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Event>,
    /// Only on the first entry of a claim id. It may name a later event than the entry's own.
    #[serde(skip_serializing_if = "is_default")]
    pub claim: Option<Claim>,
    /// It has blobs or failed attempts, which have to be deleted with it.
    #[serde(skip_serializing_if = "is_default")]
    pub owns_blobs: bool,
    /// It is stored without its payload and request, which its queue message still holds, and is in
    /// no list. A short run is thus written whole only once, at its end.
    #[serde(skip_serializing_if = "is_default")]
    pub is_brief: bool,
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<serde_json::value::RawValue>::deserialize(deserializer)?;
        Self::decode(text.get()).map_err(serde::de::Error::custom)
    }
}

/// What an entry needs when its due time comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DueWork {
    Run,
    RetryEvent,
    CleanUp,
}

impl Entry {
    /// Roughly the memory that its run, or another try at its event, needs for payloads.
    pub fn weight(&self) -> usize {
        let own =
            |event: &Event| event.payload.weight() + event.request.as_ref().map_or(0, Json::weight);
        let collected = || Some(self.run.as_ref()?.bucket.as_ref()?.bytes);
        self.event.as_ref().map(own).or_else(collected).unwrap_or(0)
    }

    pub fn new(origin: Origin) -> Self {
        Self { origin, run: None, event: None, claim: None, owns_blobs: false, is_brief: false }
    }

    /// Reads each part on its own: a flattened `Option` would turn a damaged run into no run.
    pub fn decode(text: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Rest {
            run_id: Option<RunId>,
            event: Option<Event>,
            claim: Option<Claim>,
            #[serde(default)]
            owns_blobs: bool,
            #[serde(default)]
            is_brief: bool,
        }
        let Rest { run_id, event, claim, owns_blobs, is_brief } = serde_json::from_str(text)?;
        let run = run_id.map(|_| serde_json::from_str(text)).transpose()?;
        Ok(Self { origin: serde_json::from_str(text)?, run, event, claim, owns_blobs, is_brief })
    }

    /// Gives a brief entry what it was stored without.
    pub fn complete(&mut self, payload: Json, request: Option<Json>) {
        if let Some(event) = &mut self.event {
            (event.payload, event.request) = (payload, request);
        }
        self.is_brief = false;
    }

    /// Absent when only the claim is left.
    pub fn id(&self) -> Option<&EntryId> {
        self.event.as_ref().map(|event| &event.id.0).or(self.run.as_ref().map(|run| &run.id.0))
    }

    /// When its event came, or the last of its bucket.
    pub fn received_at(&self) -> Timestamp {
        let of_bucket = || Some(self.run.as_ref()?.bucket?.last_received_at);
        let own = self.event.as_ref().map(|event| event.received_at);
        own.or_else(of_bucket).unwrap_or(self.origin.created_at)
    }

    /// Text that sorts entries by arrival.
    pub fn arrival_order(&self) -> String {
        let position = self.event.as_ref().map_or(0, |event| event.position);
        let receipt = self.id().map_or("", EntryId::first_receipt);
        format!("{}{position:04x}{receipt}", stamp(self.origin.created_at))
    }

    /// When it leaves the lists. Absent while it is unfinished.
    pub fn retained_until(&self) -> Option<Timestamp> {
        if self.event.as_ref().is_some_and(|event| event.retry_at.is_some()) {
            return None;
        }
        let finished_at = match &self.run {
            Some(run) if !run.is_settled() => return None,
            Some(run) => run.finished_at,
            None => None,
        };
        let created_at = self.origin.created_at;
        Some(after(finished_at.map_or(created_at, |at| at.max(created_at)), RETENTION))
    }

    pub fn is_listed(&self, now: Timestamp) -> bool {
        self.id().is_some() && self.retained_until().is_none_or(|until| now < until)
    }

    pub fn due_work(&self) -> Option<(DueWork, Timestamp)> {
        let retry_at = |event: &Event| event.retry_at.map(|at| event.trying_until.unwrap_or(at));
        if let Some(at) = self.event.as_ref().and_then(retry_at) {
            return Some((DueWork::RetryEvent, at));
        }
        if let Some(run) = self.run.as_ref().filter(|run| !run.is_settled()) {
            return run.due().map(|at| (DueWork::Run, at));
        }
        let end = self.retained_until().filter(|_| self.id().is_some())?;
        let has_items = self.run.as_ref().is_some_and(|run| run.bucket.is_some());
        let claim_outlives = self.claim.as_ref().is_some_and(|claim| claim.until > end);
        let has_counters = self.event.as_ref().is_some_and(Event::is_flooded);
        (self.owns_blobs || has_items || has_counters || claim_outlives)
            .then_some((DueWork::CleanUp, end))
    }

    /// When the store may delete it. An entry that has more to clean up deletes itself instead.
    pub fn expires(&self) -> Option<Timestamp> {
        if self.id().is_none() {
            return self.claim.as_ref().map(|claim| after(claim.until, LONGEST_QUEUED));
        }
        self.retained_until().filter(|_| self.due_work().is_none())
    }

    /// The run that the event started, joined or resumed.
    pub fn run_of_event(&self) -> Option<&RunId> {
        self.event.as_ref()?.run.as_ref().or(self.run.as_ref().map(|run| &run.id))
    }

    /// Whether a replay or a retry may take the event through its trigger again. An event that has
    /// been used never may, so that it cannot start a second run.
    pub fn can_be_decided_again(&self) -> bool {
        self.event.as_ref().is_some_and(|event| event.run.is_none())
            && self.run.as_ref().is_none_or(Run::stopped_at_its_trigger)
    }

    /// A run that is retried after a trigger error may again get no further than its trigger. The
    /// run is then dropped, with its event's outcome as the error.
    pub fn explain_unused_retry(&mut self) {
        if let (Some(run), Some(event)) = (&mut self.run, &self.event)
            && run.stopped_at_its_trigger()
            && event.outcome != Outcome::Failed
        {
            let message =
                format!("On retry its event was {}. {}", event.outcome.as_str(), event.reason);
            run.status = Status::Dropped;
            run.error = Some(RunError::new(ErrorSource::Trigger, &message));
        }
    }

    pub fn conclude_event(&mut self, outcome: Outcome, reason: &str) {
        if let Some(event) = &mut self.event {
            event.conclude(outcome, reason);
        }
    }

    pub fn start_run(&mut self, now: Timestamp) {
        let Some(run) = &mut self.run else { return };
        run.status = Status::Running;
        run.started_at.get_or_insert(now);
        run.waiting_for = None;
        (run.wake_at, run.give_up_at) = (Some(now), None);
        self.conclude_event(Outcome::Started, "It started a run.");
    }

    pub fn queue_run(&mut self, waiting_for: String, give_up_at: Option<Timestamp>) {
        self.conclude_event(Outcome::Queued, &format!("Its run is waiting for {waiting_for}."));
        let Some(run) = &mut self.run else { return };
        run.status = Status::Queued;
        run.waiting_for = Some(waiting_for);
        (run.wake_at, run.give_up_at) = (give_up_at, None);
    }

    /// Ends a run that `source` will not let start. It can be retried.
    pub fn drop_run(&mut self, source: ErrorSource, reason: &str, now: Timestamp) {
        self.conclude_event(Outcome::Dropped, reason);
        if let Some(run) = &mut self.run {
            run.finish(Status::Dropped, Some(RunError::new(source, reason)), now);
        }
    }

    /// Marks the run cancelled. What it holds is freed once its work has stopped.
    pub fn cancel_run(&mut self, source: ErrorSource, reason: &str, now: Timestamp) {
        let Some(run) = &mut self.run else { return };
        let never_started = run.status == Status::Queued;
        let (status, error) = match &run.failure {
            // Only its handlers are left to stop, and somebody has yet to be told of the failure.
            Some(failure) => {
                let first = crate::clip(&failure.error.message, 300);
                let message = format!("{first}; then its `on_failure` was stopped. {reason}");
                (Status::Failed, RunError::new(failure.error.source, &message))
            }
            None => (Status::Cancelled, RunError::new(source, reason)),
        };
        run.finish(status, Some(error), now);
        if never_started {
            self.conclude_event(Outcome::Dropped, "Its run was cancelled while it was queued.");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::at;
    use crate::tests::run_id;

    #[test]
    fn a_claim_without_its_event_outlasts_the_copies_that_may_be_queued() {
        let origin = r#"{"workflow": "w", "trigger": "t", "version": 1, "workflow_id": "id",
            "started_by": {"kind": "webhook", "name": "t"}, "created_at": "2027-01-01T00:00:00Z",
            "file": "file"}"#;
        let claim = Some(Claim { event: EventId(run_id("r").0), until: at(60) });
        let entry = Entry { claim, ..Entry::decode(origin).unwrap() };
        assert_eq!(entry.expires(), Some(at(60 + 14 * 86_400)));
    }
}
