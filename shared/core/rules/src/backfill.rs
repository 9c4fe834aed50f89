//! Says whether a scheduled time that has no claim may have had a run whose claim has expired.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{RETENTION, after};

/// Past this many ranges, the two oldest are merged into one that covers both.
const MAX_RANGES: usize = 1000;

/// The ranges of one trigger's times that have been backfilled, in the order in which they were.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Backfills {
    ranges: Vec<Backfilled>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Backfilled {
    from: Timestamp,
    to: Timestamp,
    at: Timestamp,
}

/// What determines, over all of a trigger's versions, how far back its claims are complete.
#[derive(Clone, Copy, Debug)]
pub struct Coverage {
    pub first_published: Timestamp,
    /// The shortest `remember` that the trigger has had.
    pub remember: Duration,
}

impl Backfills {
    pub fn add(&mut self, times: RangeInclusive<Timestamp>, now: Timestamp) {
        if self.ranges.len() >= MAX_RANGES {
            let (oldest, next) = (self.ranges.remove(0), &mut self.ranges[0]);
            let (from, to) = (oldest.from.min(next.from), oldest.to.max(next.to));
            *next = Backfilled { from, to, at: oldest.at };
        }
        self.ranges.push(Backfilled { from: *times.start(), to: *times.end(), at: now });
    }

    pub fn may_have_run(&self, time: Timestamp, coverage: Coverage, now: Timestamp) -> bool {
        // A claim is stored for as long as its event, however short `remember` is.
        let is_forgotten = |ran_at| after(ran_at, coverage.remember.max(RETENTION)) <= now;
        // A schedule can fire for the second in which it is published.
        let could_fire = coverage.first_published < after(time, Duration::from_secs(1));
        could_fire && is_forgotten(time)
            || self.ranges.iter().any(|it| (it.from..=it.to).contains(&time) && is_forgotten(it.at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        crate::tests::at(number * 86_400)
    }

    #[test]
    fn only_a_time_that_could_have_run_long_ago_is_in_doubt() {
        let mut backfills = Backfills::default();
        backfills.add(day(-9)..=day(-5), day(10));
        for (time, remember_days, now, want) in [
            (1, 0, 30, false),
            (1, 0, 31, true),
            (1, 365, 365, false),
            (1, 365, 366, true),
            (-1, 0, 900, false),
            (-5, 0, 39, false),
            (-5, 0, 40, true),
            (-10, 0, 40, false),
        ] {
            let remember = Duration::from_secs(remember_days * 86_400);
            let coverage = Coverage { first_published: day(0), remember };
            assert_eq!(backfills.may_have_run(day(time), coverage, day(now)), want, "{time} {now}");
        }
    }

    #[test]
    fn no_range_is_lost_to_later_ones() {
        let mut backfills = Backfills::default();
        (1..=2000).for_each(|n| backfills.add(day(-n)..=day(-n), day(0)));
        let coverage = Coverage { first_published: day(0), remember: RETENTION };
        assert_eq!(backfills.ranges.len(), MAX_RANGES);
        assert!((1..=2000).all(|n| backfills.may_have_run(day(-n), coverage, day(30))));
    }
}
