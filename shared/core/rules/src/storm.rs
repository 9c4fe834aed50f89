//! Decides which of a workflow's failed runs people hear of at once, and which as a count.
//!
//! A failure that is told at once opens a window, in which the rest are counted. Each window is
//! longer than the last, until the workflow has been quiet for a while.
//!
//! Invariant: every failure is told exactly once, by itself or in a count.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Notice, NoticeKind, RunId, Status, after};

/// The last is repeated.
const WINDOW_MINUTES: [u64; 5] = [1, 5, 30, 120, 360];
/// A storm is over after this long with no failure. An hourly schedule that keeps failing is one storm.
const QUIET: Duration = Duration::from_secs(90 * 60);
/// A run that saw a window open may commit its failure after the window has closed, but not this late.
const LAST_LOOK: Duration = Duration::from_secs(15 * 60);

/// Failed runs of one workflow that people have yet to hear of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Untold {
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// This and the next two are of the last.
    pub run: RunId,
    pub trigger: String,
    pub error: String,
    /// The most of any, so that a loop through the notification webhook still ends.
    pub hops: u32,
}

impl Untold {
    fn and(self, other: Self) -> Self {
        let (count, first_at) = (self.count + other.count, self.first_at.min(other.first_at));
        let hops = self.hops.max(other.hops);
        let last = if other.last_at >= self.last_at { other } else { self };
        Self { count, first_at, hops, ..last }
    }

    pub fn notice(self, workflow: &str, now: Timestamp) -> Notice {
        let Self { count, first_at, last_at, run, trigger, error, hops } = self;
        let message = match count {
            1 => format!("1 more run of {workflow} failed, at {last_at:.0}: {error}"),
            _ => format!(
                "{count} more runs of {workflow} failed since {first_at:.0}. The last: {error}"
            ),
        };
        let occasion = ["count", &run.to_string(), &last_at.to_string()];
        let notice = Notice::new(NoticeKind::RunFailed, &occasion, message, now);
        let (run, status) = (Some(run), Some(Status::Failed));
        Notice { run, status, hops, count: Some(count), ..notice }.about(workflow, &trigger)
    }
}

/// The recent failures of one workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storm {
    pub workflow: String,
    /// How many windows it has had.
    windows: usize,
    /// The end of its window. That stays open, also past this time, until a review closes it.
    window_ends_at: Option<Timestamp>,
    last_failed_at: Timestamp,
    untold: Option<Untold>,
    pub review_at: Timestamp,
}

impl Storm {
    /// What follows a failure that is told at once, as no window was open.
    pub fn after_telling(earlier: Option<Self>, workflow: &str, now: Timestamp) -> Self {
        let mut storm = Self {
            workflow: workflow.to_owned(),
            windows: earlier.as_ref().filter(|it| now < it.quiet_at()).map_or(0, |it| it.windows),
            window_ends_at: None,
            last_failed_at: now,
            untold: earlier.and_then(|earlier| earlier.untold),
            review_at: now,
        };
        storm.open_window(now);
        storm
    }

    /// Present while a window is open: no review closes it before this time.
    pub fn counts_until(&self) -> Option<Timestamp> {
        self.window_ends_at.map(|end| end.min(self.quiet_at()))
    }

    pub fn count(&mut self, failures: Untold) {
        self.last_failed_at = self.last_failed_at.max(failures.last_at);
        self.untold = Some(match self.untold.take() {
            Some(earlier) => earlier.and(failures),
            None => failures,
        });
    }

    /// Call it once all failures up to `now` are counted. It gives the storm, unless that is over,
    /// and what to tell.
    pub fn review(mut self, now: Timestamp) -> (Option<Self>, Option<Untold>) {
        if let Some(until) = self.counts_until().filter(|until| now < *until) {
            return (Some(Self { review_at: until, ..self }), None);
        }
        let (untold, is_quiet) = (self.untold.take(), self.quiet_at() <= now);
        let was_open = self.window_ends_at.take().is_some();
        if is_quiet && !was_open {
            return (None, untold);
        }
        if untold.is_some() && !is_quiet {
            self.open_window(now);
        } else {
            self.review_at = self.quiet_at().max(after(now, LAST_LOOK));
        }
        (Some(self), untold)
    }

    fn open_window(&mut self, now: Timestamp) {
        let minutes = WINDOW_MINUTES[self.windows.min(WINDOW_MINUTES.len() - 1)];
        let end = after(now, Duration::from_secs(minutes * 60));
        self.windows += 1;
        self.window_ends_at = Some(end);
        self.review_at = end.min(self.quiet_at());
    }

    fn quiet_at(&self) -> Timestamp {
        after(self.last_failed_at, QUIET)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{at, run_id};

    fn failure(now: Timestamp) -> Untold {
        let (run, trigger, error) = (run_id("r"), "t".into(), "no".into());
        Untold { count: 1, first_at: now, last_at: now, run, trigger, error, hops: 0 }
    }

    /// Runs fail in these minutes. `want` has the minute of each notification, and how many
    /// failures it stands for.
    #[track_caller]
    fn check(failures: impl IntoIterator<Item = i64>, want: &[(i64, u64)]) {
        let failures = Vec::from_iter(failures);
        let (mut storm, mut uncounted, mut told) = (None::<Storm>, Vec::new(), Vec::new());
        for minute in 0..failures[failures.len() - 1] + 120 {
            let now = at(minute * 60);
            for _ in failures.iter().filter(|it| **it == minute) {
                if storm.as_ref().and_then(Storm::counts_until).is_some() {
                    uncounted.push(failure(now));
                } else {
                    storm = Some(Storm::after_telling(storm, "w", now));
                    told.push((minute, 1));
                }
            }
            if let Some(mut due) = storm.take_if(|storm| storm.review_at <= now) {
                uncounted.drain(..).for_each(|failure| due.count(failure));
                let untold;
                (storm, untold) = due.review(now);
                told.extend(untold.map(|untold| (minute, untold.count)));
            }
        }
        assert_eq!(told, want);
        assert_eq!(told.iter().map(|(_, count)| count).sum::<u64>(), failures.len() as u64);
        assert!(storm.is_none(), "{storm:?}");
    }

    #[test]
    fn the_first_failure_is_told_at_once_and_the_rest_in_ever_fewer_counts() {
        check([0], &[(0, 1)]);
        check([0; 20_000], &[(0, 1), (1, 19_999)]);
        check([0, 20], &[(0, 1), (20, 1)]);
        check(0..=40, &[(0, 1), (1, 1), (6, 5), (36, 30), (130, 4)]);
        let day = [(156, 120), (516, 360), (876, 360), (1236, 360), (1530, 204)];
        check(0..=1440, &[&[(0, 1), (1, 1), (6, 5), (36, 30)], &day[..]].concat());
        let hourly = [(0, 1), (60, 1), (120, 1), (180, 1), (300, 2), (660, 6), (810, 1)];
        check((0..=720).step_by(60), &hourly);
        check([0, 0, 200, 200], &[(0, 1), (1, 1), (200, 1), (201, 1)]);
    }

    #[test]
    fn a_failure_that_is_committed_after_its_window_has_closed_is_still_told() {
        let (storm, _) = Storm::after_telling(None, "w", at(0)).review(at(86_400));
        let mut storm = storm.unwrap();
        assert_eq!((storm.counts_until(), storm.review_at), (None, at(86_400 + 900)));
        storm.count(failure(at(86_399)));
        assert_eq!(storm.review(at(86_400 + 900)).1.unwrap().count, 1);
    }
}
