//! Once a hold has answered no step begins a call, and nothing is skipped or dropped during it.

use super::overlap::new_refusal;
use super::{Check, Verdict};
use crate::ledger::{Commit, Ledger, StepCall};
use crate::scenario::{CONNECTION, Step, secs};
use crate::world::MAX_SKEW;

pub struct Holds;

impl Check for Holds {
    fn called(&mut self, ledger: &Ledger, call: &StepCall) -> Verdict {
        let Some(entry) = ledger.runs.get(&call.run).filter(|_| !call.is_look) else {
            return Ok(());
        };
        let (flow, StepCall { run, step, .. }) = (ledger.flow(entry), call);
        for (name, held) in ledger.holds.certain(flow) {
            let applies = name != CONNECTION || flow.step(step) != Some(Step::Execution);
            ensure!(!(applies && held.contains(&call.from)), "{run} called while {name} was held");
        }
        Ok(())
    }

    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        for change in &commit.entries {
            let (entry, Some(why)) = (&change.after, new_refusal(change)) else { continue };
            let flow = ledger.flow(entry);
            let rules = flow.editions.iter().flat_map(|edition| edition.overlap);
            // A rate refuses what it would have refused with no hold.
            let is_by_rate =
                why.contains("`rate`") || rules.clone().any(|it| it.most_active().is_none());
            for (name, held) in ledger.holds.certain(flow) {
                let is_during = held.start <= commit.informed_at && commit.at < held.end;
                let was_due = |wait| entry.created_at + secs(wait) < held.start + MAX_SKEW * 4;
                let is_excused = match why.contains("`max_wait`") {
                    true => rules.clone().any(|rule| rule.max_wait.is_some_and(was_due)),
                    false => is_by_rate || why.contains("claimed"),
                };
                ensure!(!is_during || is_excused, "while {name} was held: \"{why}\"");
            }
        }
        Ok(())
    }
}
