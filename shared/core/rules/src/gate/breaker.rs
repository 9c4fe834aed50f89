//! Decides when a receiver is down, and when it is next tested.
//!
//! Invariant: what fails for one run alone stops no other run's calls.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{MAX_REASON_BYTES, RunId, after, clip, until};

/// All calls stop once a receiver has been unavailable for this many runs in a row.
const UNAVAILABLE_RUNS: usize = 3;
/// Or has failed otherwise for this many, and for [`FAILING_FOR`].
const FAILING_RUNS: usize = 5;
const FAILING_FOR: Duration = Duration::from_secs(3);
const MAX_EXCUSED: usize = 16;
const FIRST_PROBE: Duration = Duration::from_secs(2);
const SLOWEST_PROBE: Duration = Duration::from_secs(60);
/// Nobody is told of a shorter outage.
const WORTH_TELLING: Duration = Duration::from_secs(5);

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breaker {
    trouble: Option<Trouble>,
    /// Runs whose calls had failed when the receiver answered another. If they fail again, their
    /// events are the likelier cause.
    excused: Vec<RunId>,
    /// When the outage began that people have been told of, until they are told of its end.
    told: Option<Timestamp>,
    /// When that outage ended. They are told only once the calls have risen again.
    answered_at: Option<Timestamp>,
}

/// Failures with no answer between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub since: Timestamp,
    pub cause: String,
    /// The first few different runs that have failed.
    runs: Vec<RunId>,
    unavailable_runs: usize,
    /// When all calls stopped.
    stopped_at: Option<Timestamp>,
    pub probe_at: Timestamp,
    /// How many runs have been woken to test the receiver.
    pub(super) probes: u32,
}

pub struct CallReport<'a> {
    pub run: &'a RunId,
    pub began_at: Timestamp,
    pub is_probe: bool,
    /// Absent if the receiver answered, be it with an ordinary refusal.
    pub failure: Option<FailedCall<'a>>,
}

pub struct FailedCall<'a> {
    pub cause: &'a str,
    /// The call was not taken, and its run waits without using an attempt.
    pub is_unavailable: bool,
    pub retry_after: Option<Duration>,
    pub max_delay: Option<Duration>,
}

impl Breaker {
    /// The receiver's trouble, once that stops any call.
    pub fn down(&self) -> Option<&Trouble> {
        self.trouble.as_ref().filter(|it| it.stopped_at.is_some() || it.unavailable_runs > 0)
    }

    pub fn stops_all(&self) -> bool {
        self.trouble.as_ref().is_some_and(|it| it.stopped_at.is_some())
    }

    /// Whether this run may call only to test the receiver.
    pub fn stops(&self, run: &RunId) -> bool {
        self.down().is_some_and(|it| it.stopped_at.is_some() || it.runs.contains(run))
    }

    pub fn probe_at(&self) -> Option<Timestamp> {
        self.down().map(|trouble| trouble.probe_at)
    }

    pub fn is_healthy(&self) -> bool {
        self.trouble.is_none()
    }

    pub fn move_probe(&mut self, to: Timestamp) {
        if let Some(trouble) = &mut self.trouble {
            trouble.probe_at = to;
        }
    }

    pub(super) fn count_candidate(&mut self) {
        if let Some(trouble) = &mut self.trouble {
            trouble.probes += 1;
        }
    }

    pub(super) fn note(&mut self, report: &CallReport<'_>, now: Timestamp) {
        let Some(failure) = &report.failure else {
            // A call that was under way when the others stopped says nothing of what came after.
            let is_news = |it: &mut Trouble| {
                report.is_probe || it.stopped_at.is_none_or(|at| at < report.began_at)
            };
            if let Some(Trouble { runs, .. }) = self.trouble.take_if(is_news) {
                self.answered_at = self.told.map(|_| now);
                self.excused.extend(runs);
                self.excused.retain(|run| run != report.run);
                self.excused.drain(..self.excused.len().saturating_sub(MAX_EXCUSED));
            }
            return;
        };
        let counts = !self.excused.contains(report.run) && !self.stops_all();
        if !(counts || (report.is_probe && self.trouble.is_some())) {
            return;
        }
        let was_down = self.down().is_some();
        let trouble = self.trouble.get_or_insert_with(|| Trouble {
            since: report.began_at,
            cause: String::new(),
            runs: Vec::new(),
            unavailable_runs: 0,
            stopped_at: None,
            probe_at: now,
            probes: 0,
        });
        let lasted = until(now, trouble.since);
        let is_new = counts && !trouble.runs.contains(report.run);
        let is_listed = is_new && (trouble.runs.len() < FAILING_RUNS || failure.is_unavailable);
        if is_listed {
            trouble.runs.push(report.run.clone());
        }
        // A run can also fail in some other way first.
        if failure.is_unavailable && (is_listed || trouble.unavailable_runs == 0) {
            trouble.unavailable_runs += 1;
        }
        let stops = trouble.stopped_at.is_none()
            && (trouble.unavailable_runs >= UNAVAILABLE_RUNS
                || (trouble.runs.len() >= FAILING_RUNS && lasted >= FAILING_FOR));
        if stops {
            trouble.stopped_at = Some(now);
        }
        if is_listed || stops || report.is_probe {
            trouble.cause = clip(failure.cause, MAX_REASON_BYTES);
        }
        if report.is_probe || (!was_down && (stops || failure.is_unavailable)) {
            // Each wait is as long as the outage so far, and a test that hangs is part of it.
            let began_at = if report.is_probe { report.began_at } else { now };
            let wait = if report.is_probe { until(began_at, trouble.since) } else { FIRST_PROBE };
            let wait = wait.max(FIRST_PROBE).max(failure.retry_after.unwrap_or_default());
            let longest = failure.max_delay.map_or(SLOWEST_PROBE, |it| it.min(SLOWEST_PROBE));
            trouble.probe_at = after(began_at, wait.min(longest)).max(now);
        }
    }

    /// When people are to be told of its trouble, unless that ends first.
    pub(super) fn tell_at(&self) -> Option<Timestamp> {
        self.down().filter(|_| self.told.is_none()).map(|it| after(it.since, WORTH_TELLING))
    }

    /// The trouble that people are now to be told of.
    pub fn tell_of_outage(&mut self, now: Timestamp) -> Option<&Trouble> {
        self.tell_at().filter(|at| *at <= now)?;
        self.told = Some(self.down()?.since);
        self.down()
    }

    /// When the outage began whose end people are now to be told of, and how long it lasted.
    pub fn tell_of_end(&mut self) -> Option<(Timestamp, Duration)> {
        let since = self.told.take()?;
        Some((since, until(self.answered_at.take().unwrap_or(since), since)))
    }
}
