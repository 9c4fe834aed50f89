//! Learns how long a queued event takes to be decided, so that one look is as a rule enough.

use std::time::Duration;

use parking_lot::Mutex;

const AT_FIRST: Duration = Duration::from_millis(40);
const SHORTEST: Duration = Duration::from_millis(5);
/// A longer wait is a backlog or a cold start, which the next sender may well not meet.
const LONGEST: Duration = Duration::from_millis(150);

pub(crate) struct UsualWait(Mutex<Duration>);

impl Default for UsualWait {
    fn default() -> Self {
        Self(Mutex::new(AT_FIRST))
    }
}

impl UsualWait {
    pub(super) fn get(&self) -> Duration {
        *self.0.lock()
    }

    /// The two steps balance where about one first look in five is too early.
    pub(super) fn note(&self, was_enough: bool) {
        let mut wait = self.0.lock();
        *wait = wait.mul_f64(if was_enough { 0.98 } else { 1.08 }).clamp(SHORTEST, LONGEST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_settles_near_the_time_that_decisions_take() {
        for takes in [10, 100].map(Duration::from_millis) {
            let usual = UsualWait::default();
            (0..200).for_each(|_| usual.note(usual.get() >= takes));
            assert!(usual.get().abs_diff(takes) <= takes / 10, "{:?}", usual.get());
        }
    }
}
