//! Decides whether and when a step that failed is tried again.

use std::time::Duration;

use jiff::Timestamp;
use tripline_workflow::{Step, format_duration};

use crate::{Closure, Cursor, MAX_REASON_BYTES, StepRecord, StepStatus, after, clip, until};

const ATTEMPTS: u32 = 8;
/// Tripling stops here, unless the step's own `delay` is longer.
const MAX_BACKOFF: Duration = Duration::from_secs(6 * 3600);
/// A call that uses no attempt has no other bound on how often it is made.
const SHORTEST_UNCOUNTED_WAIT: Duration = Duration::from_millis(250);
/// A run whose wait at a gate has no end looks at it again this often, as a safety net.
const LOOK_AGAIN: Duration = Duration::from_secs(3 * 86_400);
const QUICKEST_LOOK: Duration = Duration::from_secs(5);
const SLOWEST_LOOK: Duration = Duration::from_secs(60);

/// A failed attempt, as far as retrying is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Transient {
        retry_after: Option<Duration>,
    },
    /// The call was not taken. If the receiver `is_down`, its gate spaces the next tries.
    Unavailable {
        retry_after: Option<Duration>,
        is_down: bool,
    },
    Execution,
    Permanent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFailure {
    RetryAt(Timestamp),
    /// The step, or the item, has failed for good. [`crate::Run::plan`] says what follows.
    MoveOn,
}

/// The wait after the `failures`th failure: tripling, plus up to a quarter drawn from `chance`.
pub fn backoff(first: Duration, failures: u32, chance: u64) -> Duration {
    let wait = first.saturating_mul(3u32.saturating_pow(failures.saturating_sub(1)));
    let wait = wait.min(MAX_BACKOFF.max(first));
    wait + Duration::from_millis(chance % (wait.as_millis() as u64 / 4 + 1))
}

impl StepRecord {
    /// Records a failed attempt at the step, or at one item of its loop.
    pub fn fail(
        &mut self,
        step: &Step,
        fault: Fault,
        message: &str,
        now: Timestamp,
        chance: u64,
    ) -> AfterFailure {
        let mut message = clip(message, MAX_REASON_BYTES);
        let is_uncounted = matches!(fault, Fault::Unavailable { .. }) && step.waits_out_outages();
        self.attempts = self.attempts.saturating_sub(is_uncounted.into());
        let cursor = self.cursor();
        cursor.failures += u32::from(!is_uncounted);
        cursor.untaken += u32::from(is_uncounted);
        cursor.failed_executions += u32::from(fault == Fault::Execution);
        // If polling pending work fails transiently, the work may still be going, so it stays
        // pending.
        if matches!(fault, Fault::Execution | Fault::Permanent) {
            cursor.pending = None;
        }
        if cursor.pending.is_none() {
            cursor.until = None;
        }
        if let Some(at) = cursor.retry_at(step, fault, now, chance) {
            (cursor.calls_at, cursor.answer) = (Some(at), None);
            self.status = StepStatus::Waiting;
            self.error = Some(message);
            return AfterFailure::RetryAt(at);
        }
        if is_uncounted {
            let patience = format_duration(step.retry.unwrap_or_default().patience);
            message = format!("its receiver was unavailable for {patience}: {message}");
        }
        self.fail_step(step, &message);
        AfterFailure::MoveOn
    }

    /// Takes back an attempt that nobody received.
    pub fn withdraw_attempt(&mut self) {
        self.attempts = self.attempts.saturating_sub(1);
        let cursor = self.cursor();
        (cursor.pending, cursor.until) = (None, None);
    }

    /// When the run is to look at a closed gate again by itself. Once that is now, the step has
    /// waited for all of its `retry.for`. `outage` is when the receiver's began, if it has one.
    pub fn wait_at_gate(
        &mut self,
        step: &Step,
        closure: Closure,
        outage: Option<Timestamp>,
        now: Timestamp,
    ) -> Timestamp {
        let (cursor, patience) = (self.cursor(), step.retry.unwrap_or_default().patience);
        match closure {
            Closure::Down => {
                let waited_from = cursor.queued_since.take().zip(outage).map(|(a, b)| a.max(b));
                cursor.gives_up_at(step, waited_from.unwrap_or(now))
            }
            Closure::Held => after(now, LOOK_AGAIN),
            // An outage may begin meanwhile. In a long queue it looks for one more and more rarely.
            Closure::Returning | Closure::Limited => {
                let waited = until(now, *cursor.queued_since.get_or_insert(now));
                after(now, patience.max(waited.clamp(QUICKEST_LOOK, SLOWEST_LOOK)))
            }
        }
    }
}

impl Cursor {
    /// The earliest time from which its `retry.for` may count.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        self.down_since.or(self.queued_since)
    }

    pub fn forget_waiting(&mut self) {
        (self.down_since, self.queued_since) = (None, None);
    }

    fn gives_up_at(&mut self, step: &Step, since: Timestamp) -> Timestamp {
        after(*self.down_since.get_or_insert(since), step.retry.unwrap_or_default().patience)
    }

    fn retry_at(
        &mut self,
        step: &Step,
        fault: Fault,
        now: Timestamp,
        chance: u64,
    ) -> Option<Timestamp> {
        let retry = step.retry.unwrap_or_default();
        let asked = match fault {
            Fault::Transient { retry_after } | Fault::Unavailable { retry_after, .. } => {
                retry_after.unwrap_or_default().min(MAX_BACKOFF)
            }
            Fault::Execution if step.retry.is_some() => Duration::ZERO,
            Fault::Execution | Fault::Permanent => return None,
        };
        let after_wait = |first: Duration, failures| {
            let wait = backoff(first, failures, chance).max(asked);
            after(now, retry.max_delay.map_or(wait, |longest| wait.min(longest)))
        };
        match fault {
            Fault::Unavailable { is_down, .. } if step.waits_out_outages() => {
                let first = retry.delay.max(SHORTEST_UNCOUNTED_WAIT);
                // Many runs can be turned away again and again by a receiver that limits its rate,
                // and must not then sleep while it is idle.
                let most = if is_down {
                    1
                } else if asked.is_zero() {
                    6
                } else {
                    3
                };
                self.untaken = self.untaken.min(most);
                let (at, last_try) = (after_wait(first, self.untaken), self.gives_up_at(step, now));
                (now < last_try).then(|| at.min(last_try))
            }
            _ => (self.failures < retry.attempts.unwrap_or(ATTEMPTS))
                .then(|| after_wait(retry.delay, self.failures)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::tests::step;
    use crate::tests::at;

    const TRANSIENT: Fault = Fault::Transient { retry_after: None };

    /// The waits, in seconds, of a step that always fails in this way.
    #[track_caller]
    fn check(settings: &str, fault: Fault, want: &[u64]) {
        let (step, mut record) = (step(settings), StepRecord::begin("s"));
        let waits = std::iter::from_fn(|| match record.fail(&step, fault, "no", at(0), 0) {
            AfterFailure::RetryAt(time) => Some(until(time, at(0)).as_secs()),
            AfterFailure::MoveOn => None,
        });
        assert_eq!(waits.collect::<Vec<_>>(), want);
        assert_eq!(record.status, StepStatus::Failed);
    }

    #[test]
    fn retries_follow_the_kind_of_failure() {
        check("", TRANSIENT, &[1, 3, 9, 27, 81, 243, 729]);
        check("", Fault::Execution, &[]);
        check("retry: {attempts: 3, delay: 2s}", Fault::Execution, &[2, 6]);
        check("retry: {attempts: 3, delay: 2s}", Fault::Permanent, &[]);
        let asked = Fault::Transient { retry_after: Some(Duration::from_secs(5)) };
        check("retry: {attempts: 4}", asked, &[5, 5, 9]);
        check("retry: {attempts: 4, delay: 5h}", TRANSIENT, &[18_000, 21_600, 21_600]);
    }

    /// The seconds at which a step is tried, if its receiver never takes a call.
    fn tries(settings: &str, is_down: bool) -> Vec<u64> {
        let (step, mut record) = (step(settings), StepRecord::begin("s"));
        let fault = Fault::Unavailable { retry_after: None, is_down };
        let next = |now: &Timestamp| match record.fail(&step, fault, "no", *now, 0) {
            AfterFailure::RetryAt(time) => Some(time),
            AfterFailure::MoveOn => None,
        };
        std::iter::successors(Some(at(0)), next).map(|time| until(time, at(0)).as_secs()).collect()
    }

    #[test]
    fn a_call_that_was_not_taken_is_tried_for_as_long_as_the_step_says() {
        assert_eq!(tries("", false).last(), Some(&(3 * 86_400)));
        assert_eq!(tries("", false)[5..8], [121, 364, 607]);
        assert_eq!(tries("retry: {for: 20s}", false), [0, 1, 4, 13, 20]);
        assert_eq!(tries("retry: {for: 9s, max_delay: 4s}", false), [0, 1, 4, 8, 9]);
        assert_eq!(tries("retry: {for: 3s}", true), [0, 1, 2, 3]);
        assert_eq!(tries("retry: {for: 0s}", true), [0]);
        assert_eq!(tries("retry: {attempts: 3}", true), [0, 1, 4]);
        assert_eq!(tries("on_error: continue", true).len(), 8);
    }

    #[test]
    fn max_delay_caps_every_wait() {
        check("retry: {attempts: 5, max_delay: 5s}", TRANSIENT, &[1, 3, 5, 5]);
        let asked = Fault::Transient { retry_after: Some(Duration::from_secs(50)) };
        check("retry: {attempts: 2, max_delay: 5s}", asked, &[5]);
    }
}
