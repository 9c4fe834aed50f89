//! What became of an event, or would, in a form that can be compared.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tripline_rules::{Outcome, Status};

use crate::wire::{BucketFate, Fate, Recorded};

/// A simulated bucket. An event is identified by its index among the simulated events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SimBucket {
    pub first: usize,
    items: usize,
    /// A hash of its events.
    members: u64,
    pub is_dropped: bool,
}

#[derive(Clone, Debug)]
pub(super) struct SimOutcome {
    pub outcome: &'static str,
    pub reason: String,
    pub bucket: Option<SimBucket>,
}

impl SimBucket {
    pub(super) fn of(events: &[usize], is_dropped: bool) -> Self {
        let members = BuildHasherDefault::<DefaultHasher>::default().hash_one(events);
        Self { first: events[0], items: events.len(), members, is_dropped }
    }
}

impl SimOutcome {
    pub(super) fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome: outcome.as_str(), reason: reason.into(), bucket: None }
    }

    /// What the records say of each event.
    pub(super) fn as_recorded(records: &[&Recorded]) -> Vec<Self> {
        let mut outcomes: Vec<_> =
            records.iter().map(|it| Self::new(it.outcome, &it.reason)).collect();
        let mut buckets = BTreeMap::<_, Vec<usize>>::new();
        for (n, record) in records.iter().enumerate() {
            let bucket = record.trace.bucket.as_ref().or(record.run.as_ref());
            if record.outcome == Outcome::Collected {
                buckets.entry((&record.trigger, bucket)).or_default().push(n);
            }
        }
        for events in buckets.values() {
            let run = records[events[0]].trace.run;
            let bucket =
                SimBucket::of(events, run.is_some_and(|run| run.status == Status::Dropped));
            events.iter().for_each(|n| outcomes[*n].bucket = Some(bucket));
        }
        outcomes
    }

    /// Reasons may differ in their wording alone, so they do not count.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.outcome, self.bucket) == (other.outcome, other.bucket)
    }

    /// Whether the event at index `n` counts as a started or queued run. A bucket's run is counted
    /// for its first event.
    pub(super) fn makes_a_run(&self, n: usize) -> bool {
        [Outcome::Started.as_str(), Outcome::Queued.as_str()].contains(&self.outcome)
            || self.bucket.is_some_and(|bucket| bucket.first == n && !bucket.is_dropped)
    }

    pub(super) fn shown(&self, records: &[&Recorded]) -> Fate {
        let bucket = |SimBucket { first, items, is_dropped, .. }| BucketFate {
            first: records[first].id.clone(),
            items,
            dropped: is_dropped,
        };
        let (outcome, reason) = (self.outcome.to_owned(), self.reason.clone());
        Fate { outcome, reason, bucket: self.bucket.map(bucket) }
    }
}
