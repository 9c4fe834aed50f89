//! When a workflow or a connection has been held.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Rate;

use crate::{stamp, until};

/// Past this the two oldest count as one, which can only give a run longer to wait.
const MAX_PAST: usize = 16;

/// For the runs' clocks, a hold lasts until its release has let the waiting runs go.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holds {
    since: Option<Timestamp>,
    released_at: Option<Timestamp>,
    /// It is kept after the hold, for runs from before the release that call later.
    pace: Option<Rate>,
    past: Vec<(Timestamp, Timestamp)>,
}

impl Holds {
    pub fn is_held(&self) -> bool {
        self.held_since().is_some()
    }

    pub fn held_since(&self) -> Option<Timestamp> {
        self.since.filter(|_| self.released_at.is_none())
    }

    /// Whether it is held, or still being released.
    pub fn delays_runs(&self) -> bool {
        self.since.is_some()
    }

    pub fn pace(&self) -> Option<Rate> {
        self.pace.filter(|_| self.delays_runs())
    }

    /// Whether a run with this arrival order has to keep to a pace that has lapsed.
    pub(super) fn owes_pace(&self, order: &str) -> bool {
        let is_older = self.released_at.is_some_and(|at| *order < *stamp(at));
        self.pace.is_some() && !self.delays_runs() && is_older
    }

    pub(super) fn resume_pace(&mut self, now: Timestamp) {
        self.since = Some(now);
    }

    pub fn covers(&self, time: Timestamp) -> bool {
        self.since.is_some_and(|since| since <= time)
            || self.past.iter().any(|(from, to)| (*from..*to).contains(&time))
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn hold(&mut self, now: Timestamp) {
        (self.since, self.released_at, self.pace) = (self.since.or(Some(now)), None, None);
    }

    /// Returns false if there is nothing to release.
    pub(super) fn release(&mut self, pace: Option<Rate>, now: Timestamp) -> bool {
        if self.delays_runs() || self.pace.is_some() {
            (self.released_at, self.pace) = (self.released_at.or(Some(now)), pace);
        }
        self.delays_runs()
    }

    pub(super) fn end(&mut self, now: Timestamp) {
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
