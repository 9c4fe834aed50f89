//! Remembers enough of past starts to keep to a rate.
//!
//! Invariant: a start is never remembered as earlier than it was, so no span of the rate's length
//! holds more starts than it allows. The window's size does not grow with the rate's count.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Rate;

/// Up to this many starts are remembered one by one.
const EXACT: usize = 100;
/// Past that, the rate's span is cut into this many slices, and the starts of one slice count as
/// made with its last. That holds a later start back by a slice at most.
const SLICES: u64 = 60;

/// The starts of the last span, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateWindow(Vec<Starts>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
struct Starts {
    millis: i64,
    count: u32,
}

/// Release 0.1.0 knows only `One`. It cannot read a window that has `Many`, so during a deploy it
/// leaves that work to be tried again, and does not miscount.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    One(i64),
    Many(i64, u32),
}

impl From<Stored> for Starts {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::One(millis) => Self { millis, count: 1 },
            Stored::Many(millis, count) => Self { millis, count },
        }
    }
}

impl From<Starts> for Stored {
    fn from(Starts { millis, count }: Starts) -> Self {
        if count == 1 { Self::One(millis) } else { Self::Many(millis, count) }
    }
}

impl RateWindow {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes a start, and forgets those that the rate no longer counts.
    pub fn note(&mut self, rate: Rate, now: Timestamp) {
        self.note_as_of(rate, now, now);
    }

    /// The same for a start that is to count as made at a later `time`.
    pub fn note_as_of(&mut self, rate: Rate, time: Timestamp, now: Timestamp) {
        let (millis, span) = (millis_of(time), span(rate));
        self.0.retain(|starts| starts.millis.saturating_add(span) >= millis_of(now));
        // Hosts' clocks differ, so a start is never recorded as earlier than the one before it.
        let millis = self.0.last().map_or(millis, |last| millis.max(last.millis));
        self.0.push(Starts { millis, count: 1 });
        if self.0.len() > EXACT && rate.count as usize > EXACT {
            let slice = span.unsigned_abs().div_ceil(SLICES).max(1) as i64;
            self.0.dedup_by(|later, earlier| {
                let is_one_slice = later.millis / slice == earlier.millis / slice;
                if is_one_slice {
                    *earlier = Starts { count: earlier.count + later.count, ..*later };
                }
                is_one_slice
            });
        }
    }

    /// Takes back a start that was noted as of `time` but not made, if it is surely still counted.
    pub fn withdraw(&mut self, time: Timestamp) {
        let millis = millis_of(time);
        if self.0.first().is_some_and(|oldest| oldest.millis <= millis)
            && let Some(starts) = self.0.iter_mut().find(|starts| millis <= starts.millis)
        {
            starts.count -= 1;
            self.0.retain(|starts| starts.count > 0);
        }
    }

    /// When a start is next allowed, which is `now` at the earliest. `reserved` starts that have
    /// not been noted go first, each as soon as it may.
    pub fn next_start(&self, rate: Rate, reserved: u32, now: Timestamp) -> Timestamp {
        let count = rate.count.max(1);
        let (whole_spans, mut counted) = (reserved / count, reserved % count);
        let fills_span = |starts: &&Starts| {
            counted = counted.saturating_add(starts.count);
            counted >= count
        };
        let from_millis = |millis| Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX);
        let first =
            self.0.iter().rev().find(fills_span).map_or(now, |oldest| {
                from_millis(oldest.millis.saturating_add(span(rate))).max(now)
            });
        crate::after(first, rate.per.saturating_mul(whole_spans))
    }
}

/// Rounded up, so that the next start is never a fraction of a millisecond early.
fn millis_of(time: Timestamp) -> i64 {
    (time.as_microsecond() + 999) / 1000
}

fn span(rate: Rate) -> i64 {
    rate.per.as_millis().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::tests::at;
    use crate::{after, until};

    /// Starts `total` as soon as each may, one being ready every `gap`. Checks each against the
    /// whole history, and returns the longest needless wait and the most bytes stored.
    #[track_caller]
    fn check(rate: &str, total: usize, gap: Duration) -> (Duration, usize) {
        let rate: Rate = rate.parse().unwrap();
        let (mut window, mut starts) = (RateWindow::default(), Vec::new());
        let (mut now, mut late, mut bytes) = (at(0), Duration::ZERO, 0);
        for n in 0..total {
            let oldest = n.checked_sub(rate.count as usize).map(|n| starts[n]);
            let allowed = oldest.map_or(now, |oldest| after(oldest, rate.per).max(now));
            let start = window.next_start(rate, 0, now);
            assert!(start >= allowed, "start {n} passes the rate");
            late = late.max(until(start, allowed));
            window.note(rate, start);
            starts.push(start);
            let stored = serde_json::to_string(&window).unwrap();
            bytes = bytes.max(stored.len());
            window = serde_json::from_str(&stored).unwrap();
            now = after(start, gap);
        }
        (late, bytes)
    }

    #[test]
    fn a_small_rate_is_exact() {
        for gap in [0, 7, 450] {
            assert_eq!(check("3/1s", 20, Duration::from_millis(gap)).0, Duration::ZERO);
            assert_eq!(check("100/1m", 350, Duration::from_millis(gap)).0, Duration::ZERO);
        }
    }

    #[test]
    fn a_large_rate_is_kept_in_a_small_window_and_a_slice_late_at_most() {
        for (rate, total, gap) in
            [("101/1d", 500, 60), ("2500/1d", 6000, 0), ("10000/1d", 21_000, 8)]
        {
            let (late, bytes) = check(rate, total, Duration::from_secs(gap));
            assert!(late <= Duration::from_mins(24) && bytes < 2000, "{rate}: {late:?}, {bytes}");
        }
    }

    #[test]
    fn reserved_starts_go_first() {
        let (rate, mut window) = ("3/60s".parse().unwrap(), RateWindow::default());
        window.note(rate, at(0));
        window.note(rate, at(10));
        let next = [0, 1, 2, 3, 4, 6].map(|reserved| window.next_start(rate, reserved, at(20)));
        assert_eq!(next, [20, 60, 70, 80, 120, 140].map(at));
    }

    #[test]
    fn the_released_list_of_starts_counts_whole_and_shrinks_at_the_next_start() {
        let rate = "10000/1d".parse().unwrap();
        let starts: Vec<_> = (0..9999).map(|second| at(second).as_millisecond()).collect();
        let mut window: RateWindow = serde_json::from_value(starts.into()).unwrap();
        assert_eq!(window.next_start(rate, 0, at(10_000)), at(10_000));
        assert_eq!(window.next_start(rate, 1, at(10_000)), at(86_400));
        window.note(rate, at(10_000));
        assert!(serde_json::to_string(&window).unwrap().len() < 200);
        assert!((at(86_400)..at(87_840)).contains(&window.next_start(rate, 0, at(10_001))));
    }
}
