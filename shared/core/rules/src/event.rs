//! An accepted item, and the record of what became of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use tripline_workflow::Retry;
use utoipa::ToSchema;

use crate::{
    ClaimId, EventId, Json, MAX_REASON_BYTES, Origin, Receipt, RunId, after, clip, is_default,
};

/// The waits between tries at starting an event. They are short, because later events with the same
/// key wait behind it.
const RETRY_SECONDS: [u64; 4] = [1, 3, 9, 27];
/// The longest wait for an `enrich` receiver that is unavailable. On AWS each try of an ordered
/// event uses some of its message's 1,000 receives.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// People are told of an event that has waited this long for an `enrich` receiver.
const LONG_WAIT: Duration = Duration::from_secs(30);
/// How many duplicates' receipts are kept, so that a redelivered one is not counted again.
const REPEATS_KEPT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Started,
    Queued,
    Failed,
    Collected,
    Resumed,
    Filtered,
    Skipped,
    Paused,
    TooLarge,
    Dropped,
    LimitReached,
    Error,
    Dead,
    NoListener,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What is already known, when an item is accepted, to keep it from starting a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Obstacle {
    pub outcome: Outcome,
    pub reason: String,
}

/// One item on its way through the queue.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: EventId,
    pub receipt: Receipt,
    /// For a replay, the receipt whose decision it overturns.
    pub replaces: Option<Receipt>,
    pub source_id: Option<String>,
    /// Absent when every delivery is new.
    pub claim: Option<ClaimId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: u32,
    pub payload: Arc<str>,
    pub size: usize,
    pub obstacle: Option<Obstacle>,
}

impl Item {
    /// The time that it stands for, if it is a schedule's.
    pub fn fire_time(&self, origin: &Origin) -> Option<Timestamp> {
        origin.fire_time(self.source_id.as_deref()?)
    }

    /// Where else than under its own claim its time may have been recorded, if it is a schedule's.
    pub fn twin_claim(&self, origin: &Origin) -> Option<ClaimId> {
        self.fire_time(origin).and(self.claim.as_ref())?.twin(self.source_id.as_deref()?)
    }
}

/// Its payload and request, unless they are blobs, are stored as its entry's texts.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub id: EventId,
    pub outcome: Outcome,
    pub reason: String,
    pub received_at: Timestamp,
    pub source_id: Option<String>,
    /// As it arrived until it is used; then as `enrich` and `select` left it.
    #[serde(default, skip_serializing_if = "Json::is_inline")]
    pub payload: Json,
    pub size: usize,
    #[serde(skip_serializing_if = "is_no_blob")]
    pub request: Option<Json>,
    /// The run of its bucket, or the first run that it resumed.
    pub run: Option<RunId>,
    /// Not all of them once it [is flooded](Self::is_flooded).
    #[serde(default, skip_serializing_if = "is_default")]
    pub duplicates: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    repeats: Vec<Receipt>,
    pub receipt: Receipt,
    pub claim: Option<ClaimId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub position: u32,
    /// Failed tries at starting it, under this receipt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tries: u32,
    /// How many of those found an `enrich` receiver unavailable.
    #[serde(default, skip_serializing_if = "is_default")]
    untaken: u32,
    pub retry_at: Option<Timestamp>,
    /// When the lease of whoever is making the retry ends.
    pub trying_until: Option<Timestamp>,
}

fn is_no_blob(json: &Option<Json>) -> bool {
    json.as_ref().is_none_or(Json::is_inline)
}

/// What an existing record means for an item with its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemState {
    /// It is to be decided: a replay, or a retry whose time has come.
    Open,
    /// It was decided under this very receipt.
    Decided,
    /// Another replay got there first.
    Overtaken,
}

impl Event {
    /// A record for `item` whose outcome is yet to be set. `earlier` is the record it replaces.
    pub fn new(item: &Item, request: Option<Json>, at: Timestamp, earlier: Option<Self>) -> Self {
        let fresh = Self {
            id: item.id.clone(),
            outcome: Outcome::Error,
            reason: String::new(),
            received_at: at,
            source_id: item.source_id.clone(),
            payload: Json::Inline(item.payload.clone()),
            size: item.size,
            request,
            run: None,
            duplicates: 0,
            repeats: Vec::new(),
            receipt: item.receipt.clone(),
            claim: item.claim.clone(),
            position: item.position,
            tries: 0,
            untaken: 0,
            retry_at: None,
            trying_until: None,
        };
        let Some(earlier) = earlier else { return fresh };
        let is_retry = earlier.receipt == item.receipt;
        let (tries, untaken) = if is_retry { (earlier.tries, earlier.untaken) } else { (0, 0) };
        Self {
            tries,
            untaken,
            received_at: earlier.received_at,
            duplicates: earlier.duplicates,
            repeats: earlier.repeats,
            ..fresh
        }
    }

    /// The item again, under the same receipt.
    pub fn item(&self, payload: Arc<str>) -> Item {
        Item {
            id: self.id.clone(),
            receipt: self.receipt.clone(),
            replaces: None,
            source_id: self.source_id.clone(),
            claim: self.claim.clone(),
            position: self.position,
            payload,
            size: self.size,
            obstacle: None,
        }
    }

    /// `is_retrying` says that the caller holds the lease on the event's retry. For any other
    /// caller the event counts as decided.
    pub fn state_of(&self, item: &Item, is_retrying: bool, now: Timestamp) -> ItemState {
        if self.receipt == item.receipt {
            let retry_is_due = is_retrying && self.retry_at.is_some_and(|at| at <= now);
            if retry_is_due { ItemState::Open } else { ItemState::Decided }
        } else if item.replaces.as_ref() == Some(&self.receipt) {
            ItemState::Open
        } else {
            ItemState::Overtaken
        }
    }

    pub fn conclude(&mut self, outcome: Outcome, reason: &str) {
        self.outcome = outcome;
        self.reason = clip(reason, MAX_REASON_BYTES);
    }

    /// Notes a failed try at starting it: `error` while tries remain, then `dead`.
    pub fn record_failure(&mut self, cause: &str, now: Timestamp) {
        let wait = RETRY_SECONDS.get((self.tries - self.untaken) as usize);
        self.try_again(wait.map(|seconds| Duration::from_secs(*seconds)), cause, now);
    }

    /// Notes a try that an `enrich` receiver did not take. Like a step, the event waits for it.
    /// That counts from its arrival, so the events of one key do not each wait as long in turn.
    pub fn record_outage(
        &mut self,
        cause: &str,
        retry_after: Option<Duration>,
        arrived_at: Timestamp,
        now: Timestamp,
    ) {
        if after(arrived_at, Retry::default().patience) <= now {
            return self.record_failure(cause, now);
        }
        let wait = outage_wait(self.untaken, retry_after);
        self.untaken += 1;
        self.try_again(Some(wait), cause, now);
    }

    /// Whether a try has failed for another reason than an unavailable receiver.
    pub fn has_failed(&self) -> bool {
        self.tries > self.untaken
    }

    /// Whether an unavailable receiver has kept it waiting for long, or will have by its next try.
    pub fn waits_long(&self, arrived_at: Timestamp) -> bool {
        self.untaken > 0 && self.retry_at.is_some_and(|at| after(arrived_at, LONG_WAIT) < at)
    }

    fn try_again(&mut self, wait: Option<Duration>, cause: &str, now: Timestamp) {
        self.tries += 1;
        self.retry_at = wait.map(|wait| after(now, wait));
        match wait {
            Some(_) => self.conclude(Outcome::Error, &format!("It will be tried again: {cause}.")),
            None => self.conclude(Outcome::Dead, &format!("{} tries failed: {cause}.", self.tries)),
        }
    }

    /// Counts a duplicate. Returns false if this receipt was counted before.
    pub fn count_duplicate(&mut self, receipt: &Receipt) -> bool {
        count_once(&mut self.duplicates, &mut self.repeats, receipt)
    }

    pub fn has_counted(&self, receipt: &Receipt) -> bool {
        self.repeats.contains(receipt)
    }

    /// Whether it has had so many duplicates that further ones are counted outside its record.
    pub fn is_flooded(&self) -> bool {
        self.duplicates as usize >= REPEATS_KEPT
    }
}

/// A share of a flooded event's duplicates.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Duplicates {
    pub count: u32,
    repeats: Vec<Receipt>,
}

impl Duplicates {
    /// Returns false if this receipt was counted before.
    pub fn add(&mut self, receipt: &Receipt) -> bool {
        count_once(&mut self.count, &mut self.repeats, receipt)
    }
}

fn count_once(count: &mut u32, repeats: &mut Vec<Receipt>, receipt: &Receipt) -> bool {
    if repeats.contains(receipt) {
        return false;
    }
    if repeats.len() == REPEATS_KEPT {
        repeats.remove(0);
    }
    repeats.push(receipt.clone());
    *count = count.saturating_add(1);
    true
}

/// Past a minute it grows slowly, so that an event which keeps losing its turn at a connection's
/// `rate` does not starve.
fn outage_wait(untaken: u32, retry_after: Option<Duration>) -> Duration {
    let backoff = 2u64.saturating_pow(untaken).min(30 + 5 * u64::from(untaken));
    Duration::from_secs(backoff).max(retry_after.unwrap_or_default()).min(LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_waited_out_for_as_long_as_the_receiver_asks() {
        for (untaken, retry_after, want) in [
            (0, None, 1),
            (0, Some(120), 120),
            (8, Some(5), 70),
            (400, None, 900),
            (0, Some(9999), 900),
        ] {
            let wait = outage_wait(untaken, retry_after.map(Duration::from_secs));
            assert_eq!(wait.as_secs(), want, "{untaken} {retry_after:?}");
        }
    }
}
