//! A run's record.
//!
//! Invariant: a run that is not settled has a lease, a wake-up time or a place in a queue, so
//! something will always come back to it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::OneOrMany;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use crate::place::change_each;
use crate::progress::Forgotten;
use crate::{
    AgentClaim, Json, MAX_REASON_BYTES, RunId, StepRecord, StepStatus, Waiting, clip, is_default,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Succeeded,
    Ended,
    Failed,
    Cancelled,
    Dropped,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    pub fn can_be_retried(self) -> bool {
        matches!(self, Self::Failed | Self::Cancelled | Self::Dropped)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorSource {
    Trigger,
    Step,
    Overlap,
    Agent,
    Plan,
    Operator,
    Checkpoint,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    pub source: ErrorSource,
    pub message: String,
}

impl RunError {
    pub fn new(source: ErrorSource, message: &str) -> Self {
        Self { source, message: clip(message, MAX_REASON_BYTES) }
    }
}

/// What a run's `on_failure` steps deal with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub error: RunError,
    /// Their `error`.
    pub variable: Json,
    /// How many records of steps the run had before theirs.
    pub earlier_steps: usize,
}

/// The right to work on a run. Each write of it allows each branch one outbound call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub until: Timestamp,
    /// The process that holds it.
    pub holder: String,
    /// No due time is needed. If the holder dies, its undeleted message comes back or, with one
    /// process, the next finds the run among those that are running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timed_by_message: bool,
}

/// A run's slot in an overlap lock, or its place in that lock's queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub lock: String,
    /// Its place in the queue; absent once it is active.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: Option<String>,
}

/// Says that a run's events are a bucket's items.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BucketRef {
    pub items: u32,
    /// The total size of the items' payloads.
    #[serde(default)]
    pub bytes: usize,
    pub last_received_at: Timestamp,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(rename = "run_id")]
    pub id: RunId,
    pub status: Status,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub error: Option<RunError>,
    pub inputs: Option<Json>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepRecord>,
    /// Names the blobs that hold the steps before those in `steps`, so that a long run does not
    /// write them again with each step. A run that ends under a lease takes them back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_pages: Vec<String>,
    /// How many of the first `steps` have been read back from those blobs.
    #[serde(skip)]
    pub paged_steps: usize,
    /// The step that has the run's output, if that is not the last that ran.
    pub output_of: Option<String>,
    /// Present from when its `on_failure` steps begin.
    pub failure: Option<Failure>,
    /// How many times it has been retried after those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handled_failures: u32,
    /// Its last retry had `force`, which also holds for the runs that it then retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_forced: bool,
    pub bucket: Option<BucketRef>,
    pub waiting_for: Option<String>,
    pub wake_at: Option<Timestamp>,
    pub lease: Option<Lease>,
    /// Rises with each new holder, so that an old one's write is refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fence: u32,
    /// How many holders of its lease have died since the run last recorded anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_leases: u32,
    /// How many of its attempts have failed. Those that are kept are records of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_attempts: u32,
    /// The unfinished steps that a retry on another version made it forget, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forgotten: Vec<Forgotten>,
    /// The hash of its overlap key, kept for a retry.
    pub overlap_key: Option<String>,
    pub slot: Option<Slot>,
    /// The agent that it holds, or held last.
    pub agent: Option<String>,
    pub agent_claim: Option<AgentClaim>,
    /// It has let go of that agent for a sleep or a wait, and is to have it back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_lent_agent: bool,
    /// The receiver that it is to call next, once the queue of calls gives it a turn.
    pub calls_next: Option<String>,
    /// Its places on gates' waitlists.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        with = "serde_with::As::<OneOrMany<serde_with::Same>>"
    )]
    pub waiting: Vec<Waiting>,
    /// Something that it may wait for has happened while it was leased, so it must look again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_nudged: bool,
    /// A person has asked for it to try now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_hurried: bool,
    /// When it would have left its queue had nothing been held, once `wake_at` is later than that.
    pub give_up_at: Option<Timestamp>,
    /// The mailboxes that list it as waiting.
    #[serde(
        rename = "mailbox",
        default,
        skip_serializing_if = "Vec::is_empty",
        with = "serde_with::As::<OneOrMany<serde_with::Same>>"
    )]
    pub mailboxes: Vec<String>,
    /// The mailbox whose signals cancel it. That lists it while it is unfinished.
    pub cancel_on: Option<String>,
    /// Marks of the checkpoint events that it has taken, so that none resumes it twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taken: Vec<String>,
    /// Whether it is listed for other runs' `run.others`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub present: bool,
}

impl Run {
    pub fn new(id: RunId, inputs: Option<Json>) -> Self {
        Self {
            id,
            status: Status::Queued,
            started_at: None,
            finished_at: None,
            error: None,
            inputs,
            steps: Vec::new(),
            step_pages: Vec::new(),
            paged_steps: 0,
            output_of: None,
            failure: None,
            handled_failures: 0,
            is_forced: false,
            bucket: None,
            waiting_for: None,
            wake_at: None,
            lease: None,
            fence: 0,
            lost_leases: 0,
            failed_attempts: 0,
            forgotten: Vec::new(),
            overlap_key: None,
            slot: None,
            agent: None,
            agent_claim: None,
            has_lent_agent: false,
            calls_next: None,
            waiting: Vec::new(),
            is_nudged: false,
            is_hurried: false,
            give_up_at: None,
            mailboxes: Vec::new(),
            cancel_on: None,
            taken: Vec::new(),
            present: false,
        }
    }

    /// Finished, with nobody working on it and nothing left to free.
    pub fn is_settled(&self) -> bool {
        self.status.is_final()
            && self.lease.is_none()
            && self.slot.is_none()
            && self.agent_claim.is_none()
            && self.mailboxes.is_empty()
            && self.waiting.is_empty()
            && !self.present
            && !self.has_pending_work()
    }

    /// Whether it waits to make a call: again, or when a gate lets it.
    pub fn waits_to_call(&self) -> bool {
        let backs_off = |record: &&StepRecord| {
            let has_failed = record.status == StepStatus::Waiting && record.error.is_some();
            has_failed
                && record
                    .cursor
                    .as_ref()
                    .is_some_and(|it| it.pending.is_none() && it.until.is_none())
        };
        self.status == Status::Waiting
            && (self.calls_next.is_some() || self.all_records().iter().any(backs_off))
    }

    /// Its place in the queue of a lock or of an agent. Places sort in the order of starting.
    pub fn place(&self) -> Option<&str> {
        match &self.agent_claim {
            Some(AgentClaim::Queued { place, .. }) => Some(place),
            _ => self.slot.as_ref()?.place.as_deref(),
        }
    }

    pub(crate) fn due(&self) -> Option<Timestamp> {
        match &self.lease {
            // A cancelled run may still be leased. A start does not find it among those that are
            // running, so it is due until its holder has wound it up.
            _ if self.status.is_final() => self.finished_at,
            Some(lease) => (!lease.timed_by_message).then_some(lease.until),
            None => self.wake_at,
        }
    }

    pub fn take_lease(&mut self, lease: Lease) {
        self.lost_leases += u32::from(self.lease.is_some());
        self.lease = Some(lease);
        self.fence += 1;
        (self.wake_at, self.is_nudged) = (None, false);
        if !self.status.is_final() {
            self.status = Status::Running;
            self.waiting_for = None;
        }
    }

    /// Leaves the run until `wake_at`. With no `waiting_for`, it stays running and is only handed
    /// to another worker.
    pub fn park(&mut self, wake_at: Timestamp, waiting_for: Option<String>) {
        self.status = if waiting_for.is_some() { Status::Waiting } else { Status::Running };
        if waiting_for.is_some() {
            self.show_waiting();
        }
        self.waiting_for = waiting_for;
        self.wake_at = Some(wake_at);
        self.lease = None;
    }

    /// Has each of its waiting branches look again. Returns whether the record has changed.
    pub fn nudge(&mut self, now: Timestamp) -> bool {
        match self.status {
            Status::Running if self.lease.is_some() => {
                !std::mem::replace(&mut self.is_nudged, true)
            }
            Status::Waiting if self.wake_at.is_none_or(|at| now < at) => {
                self.wake_at = Some(now);
                true
            }
            _ => false,
        }
    }

    /// Whether a step of `on_failure` has run, and so may have undone its work.
    pub fn has_handled_failure(&self) -> bool {
        let first = self.failure.as_ref().map_or(usize::MAX, |it| it.earlier_steps);
        self.steps.iter().skip(first).any(|record| record.status != StepStatus::Skipped)
    }

    pub fn finish(&mut self, status: Status, error: Option<RunError>, now: Timestamp) {
        self.status = status;
        self.error = error;
        self.finished_at = Some(now);
        self.waiting_for = None;
        self.wake_at = None;
    }

    /// Readies a stopped run to go on from where it stopped. Its steps must have been read whole.
    pub fn reopen(&mut self) {
        self.status = Status::Queued;
        self.error = None;
        self.finished_at = None;
        self.lost_leases = 0;
        // A first lease is then that of a run that has never been retried.
        self.fence += 1;
        if let Some(failure) = self.failure.take() {
            self.steps.truncate(failure.earlier_steps);
            (self.step_pages, self.paged_steps) = (Vec::new(), 0);
            self.handled_failures += 1;
        }
        change_each(&mut self.steps, &mut StepRecord::reopen);
    }

    pub fn stopped_at_its_trigger(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.source == ErrorSource::Trigger)
    }
}
