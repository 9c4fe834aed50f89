//! Says when a sweep sends an overdue record's wake-up again: each time that its lateness passes a
//! mark. The marks are 5 seconds, then 1, 2, 4 … 32 minutes, then each hour.

use std::time::Duration;

use jiff::Timestamp;
use tripline_rules::until;

/// The first mark. Until then a wake-up is taken to be on its way.
pub(super) const OVERDUE: Duration = Duration::from_secs(5);

/// The highest mark that something so late has reached.
pub(super) fn last_mark(late: Duration) -> Option<Duration> {
    let minutes = match late.as_secs() / 60 {
        0 => return (late >= OVERDUE).then_some(OVERDUE),
        minutes @ ..60 => 1 << minutes.ilog2(),
        minutes => minutes - minutes % 60,
    };
    Some(Duration::from_secs(minutes * 60))
}

/// Whether it has passed a mark since the sweep at `last`. One that it had only just reached then
/// counts, as the ranges that sweeps read leave out their ends.
pub(super) fn is_sent_again(due: Timestamp, last: Timestamp, now: Timestamp) -> bool {
    last_mark(until(now, due)).is_some_and(|mark| until(last, due) <= mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_up_is_sent_again_less_and_less_often() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let sweeps = (0..200).filter(|n| is_sent_again(at(-10), at(n * 60 - 60), at(n * 60)));
        assert_eq!(Vec::from_iter(sweeps), [0, 1, 2, 4, 8, 16, 32, 60, 120, 180]);
        assert!(!is_sent_again(at(-4), at(-60), at(0)));
        assert!(is_sent_again(at(-5000), Timestamp::MIN, at(0)));
    }
}
