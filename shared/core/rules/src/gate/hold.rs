//! When a workflow or a connection has been held.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Rate;

use crate::until;

/// Past this the two oldest count as one, which can only give a run longer to wait.
const MAX_PAST: usize = 16;

/// A hold that is released at a pace lasts, for the runs' clocks, until its last run has gone.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holds {
    since: Option<Timestamp>,
    pace: Option<Rate>,
    past: Vec<(Timestamp, Timestamp)>,
}

impl Holds {
    pub fn is_held(&self) -> bool {
        self.held_since().is_some()
    }

    pub fn held_since(&self) -> Option<Timestamp> {
        self.since.filter(|_| self.pace.is_none())
    }

    /// Whether it is held, or being released at a pace.
    pub fn delays_runs(&self) -> bool {
        self.since.is_some()
    }

    pub fn pace(&self) -> Option<Rate> {
        self.pace
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn hold(&mut self, now: Timestamp) {
        (self.since, self.pace) = (self.since.or(Some(now)), None);
    }

    /// Returns false if there is nothing to release.
    pub(super) fn release(&mut self, pace: Option<Rate>, now: Timestamp) -> bool {
        let was_held = self.delays_runs();
        self.pace = pace.filter(|_| was_held);
        if pace.is_none() {
            self.end_pace(now);
        }
        was_held
    }

    pub(super) fn end_pace(&mut self, now: Timestamp) {
        self.pace = None;
        self.past.extend(self.since.take().map(|since| (since, now)));
        if self.past.len() > MAX_PAST {
            self.past[0].0 = self.past.remove(0).0;
        }
    }

    /// For how much of the time from `from` to `now` any of these delayed runs.
    pub fn time_held<'a>(
        all: impl IntoIterator<Item = &'a Self>,
        from: Timestamp,
        now: Timestamp,
    ) -> Duration {
        let spans = |it: &'a Self| it.past.iter().copied().chain(it.since.map(|at| (at, now)));
        let mut spans: Vec<_> = all.into_iter().flat_map(spans).collect();
        spans.sort();
        let (mut total, mut counted_to) = (Duration::ZERO, from);
        for (start, end) in spans {
            total += until(end, start.max(counted_to));
            counted_to = counted_to.max(end);
        }
        total
    }
}
