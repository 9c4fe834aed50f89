//! Promise 4, for a receiver that is down: a call that was not taken uses no attempt, a step waits
//! for all of its `retry.for`, not counting holds, and no wait is longer than `max_delay`.

use std::time::Duration;

use jiff::Timestamp;

use super::{Check, Verdict};
use crate::ledger::{Commit, Entry, Ledger, StepRecord, Transition};
use crate::scenario::{Step, secs};
use crate::world::{MAX_SKEW, NOT_TAKEN};

pub struct Retries;

pub fn has_given_up_waiting(step: &StepRecord) -> bool {
    ["was down for", "was unavailable for"].iter().any(|words| step.error.contains(words))
}

/// For how long the run has lived while its workflow was not certainly held.
fn time_unheld(ledger: &Ledger, entry: &Entry, commit: &Commit) -> Duration {
    let flow = ledger.flow(entry);
    let span = |from: Timestamp, to: Timestamp| {
        Duration::try_from(to.duration_since(from)).unwrap_or_default()
    };
    let holds = ledger.holds.certain(flow).filter(|(name, _)| *name == flow.name);
    let held =
        holds.map(|(_, it)| span(it.start.max(entry.created_at), it.end.min(commit.informed_at)));
    span(entry.created_at, commit.at).saturating_sub(held.max().unwrap_or_default())
}

impl Check for Retries {
    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        for Transition { before, after } in &commit.entries {
            let (Some(run), flow) = (&after.run_id, ledger.flow(after)) else { continue };
            if let (Some(longest), Some(wake_at)) = (flow.retry.max_delay, after.wake_at) {
                let is_capped = wake_at <= commit.at + secs(longest) + MAX_SKEW * 2;
                let backs_off = after.waiting_for.starts_with("another attempt");
                ensure!(is_capped || !backs_off, "{run} waits until {wake_at}");
            }
            let has_failed = |step: &&StepRecord| step.status == "failed";
            let earlier = || before.iter().flat_map(|it| &it.steps).filter(has_failed);
            for step in after.steps.iter().filter(has_failed) {
                let StepRecord { name, error, .. } = step;
                if earlier().any(|it| it.name == *name) {
                    continue;
                }
                if has_given_up_waiting(step) {
                    let waited = time_unheld(ledger, after, commit) + MAX_SKEW * 4;
                    let is_due = flow.retry.patience.is_some_and(|most| secs(most) <= waited);
                    ensure!(is_due, "{run} gave up within {waited:?}: {error}");
                } else if error.contains(NOT_TAKEN) {
                    let goes_on = flow.step(name) == Some(Step::Call { on_error: true });
                    ensure!(
                        goes_on || flow.retry.attempts.is_some(),
                        "{run} did not wait: {error}"
                    );
                }
            }
        }
        Ok(())
    }
}
