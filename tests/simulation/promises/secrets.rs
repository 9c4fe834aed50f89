//! A call carries the secret's latest value, a secret that is set is never missed, and no record
//! holds one.

use tripline_ports::Change;

use super::{Check, Verdict};
use crate::ledger::{Commit, Ledger, Rotation, StepCall, Transition};
use crate::scenario::{SECRET, Step};

/// Begins each value of the secret.
pub const SECRET_PREFIX: &str = "hunter2-rotation-";

pub struct Secrets;

pub fn are_kept_out(changes: &[Change]) -> Verdict {
    for change in changes {
        let Change::Put(record, _) = change else { continue };
        let mut parts = record.texts.iter().map(|(_, text)| &**text).chain([&*record.body]);
        ensure!(
            !parts.any(|part| part.contains(SECRET_PREFIX)),
            "{:?} holds the secret",
            record.key
        );
    }
    Ok(())
}

impl Check for Secrets {
    fn committed(&mut self, _: &Ledger, commit: &Commit) -> Verdict {
        for Transition { after, .. } in &commit.entries {
            for step in &after.steps {
                let is_missed = step.error.contains(&format!("`{SECRET}`"));
                ensure!(!is_missed, "{:?} failed an attempt: {}", after.run_id, step.error);
            }
        }
        Ok(())
    }

    fn called(&mut self, ledger: &Ledger, call: &StepCall) -> Verdict {
        let Some(flow) = ledger.runs.get(&call.run).map(|run| ledger.flow(run)) else {
            return Ok(());
        };
        if !flow.uses_secret || flow.step(&call.step) == Some(Step::Execution) {
            return Ok(());
        }
        let (run, secret) = (&call.run, &call.secret);
        let used = ledger.rotations.iter().find(|it| Some(&it.value) == secret.as_ref());
        let used = used.ok_or_else(|| format!("{run} called with the secret {secret:?}"))?;
        // Of two rotations that overlap, either may be the one that stays.
        let replaces_it = |later: &&Rotation| {
            later.is_acknowledged
                && used.ended_at.is_some_and(|at| at < later.asked_at)
                && later.ended_at.is_some_and(|at| at < call.informed_at)
        };
        let later = ledger.rotations.iter().find(replaces_it).map(|later| &later.value);
        ensure!(later.is_none(), "{run} called with {secret:?}, long after {later:?} was set");
        Ok(())
    }
}
