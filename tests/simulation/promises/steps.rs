//! Promise 4: a step runs at least once, under one idempotency key, and never once it is recorded
//! as finished. A loop goes through one list, and a step fails only if its work did.

use std::collections::{BTreeMap, BTreeSet};

use super::retries::has_given_up_waiting;
use super::{Check, Verdict};
use crate::ledger::{Commit, Entry, Ledger, StepCall, Transition};
use crate::scenario::{Step, step_name};
use crate::world::{EXECUTION_FAILED, SERVICE_FAILED};

#[derive(Default)]
pub struct Steps {
    /// By run and step.
    calls: BTreeMap<(String, String), Calls>,
    /// The run, the step and the loop's element that each idempotency key stands for.
    works: BTreeMap<String, (String, String, u64)>,
}

#[derive(Default)]
struct Calls {
    /// Each element that was called for, with its idempotency key, in the order of first calls.
    items: Vec<(u64, String)>,
    succeeded: BTreeSet<u64>,
    has_oversized_answer: bool,
}

/// How many of a step's items the record says are finished.
fn finished(entry: &Entry, step: &str) -> u64 {
    match entry.steps.iter().find(|record| record.name == step) {
        Some(record) if record.cursor.is_null() => u64::MAX,
        Some(record) => record.cursor["item"].as_u64().unwrap_or(0),
        None => 0,
    }
}

impl Calls {
    /// Whether they are all that the step had to make, and each has succeeded.
    fn complete(&self, step: Step, ledger: &Ledger) -> Verdict {
        let called: Vec<_> = self.items.iter().map(|(item, _)| *item).collect();
        let is_whole = match step {
            Step::Call { .. } | Step::Execution => called == [0],
            Step::Loop(count) => called.iter().copied().eq(0..count),
            Step::LoopOverVar => ledger.lists.contains(&called),
            Step::Sleep(_) | Step::Wait { .. } => called.is_empty(),
        };
        ensure!(is_whole, "it called for {called:?}");
        ensure!(self.succeeded.len() == called.len(), "only {:?} did", self.succeeded);
        Ok(())
    }
}

impl Check for Steps {
    fn committed(&mut self, ledger: &Ledger, commit: &Commit) -> Verdict {
        for Transition { before, after } in &commit.entries {
            let Some(run) = &after.run_id else { continue };
            let is_fenced = before.as_ref().is_some_and(|before| after.fence < before.fence);
            ensure!(!is_fenced, "{run} was written by a holder that had lost its lease");
            for (position, step) in ledger.flow(after).steps.iter().enumerate() {
                let name = step_name(position);
                let was = before.as_ref().map_or(0, |before| finished(before, &name));
                ensure!(was <= finished(after, &name), "{run} forgot that it finished `{name}`");

                let record = after.steps.iter().find(|record| record.name == name);
                let has_succeeded = record.is_some_and(|record| record.status == "succeeded");
                let may_fail = *step == Step::Call { on_error: true } && record.is_some();
                ensure!(
                    after.status != "succeeded" || has_succeeded || may_fail,
                    "{run} succeeded without `{name}`"
                );
                let Some(record) = record else { continue };
                let calls = self.calls.entry((run.clone(), name.clone())).or_default();
                if has_succeeded {
                    let says = |why| format!("{run} says that `{name}` succeeded, but {why}");
                    calls.complete(*step, ledger).map_err(says)?;
                } else if record.status == "failed" && !matches!(step, Step::Wait { .. }) {
                    let error = &record.error;
                    let has_cause = calls.has_oversized_answer
                        || has_given_up_waiting(record)
                        || [SERVICE_FAILED, EXECUTION_FAILED].iter().any(|it| error.contains(it));
                    ensure!(has_cause, "{run} failed `{name}`, although its work did not: {error}");
                }
            }
        }
        Ok(())
    }

    fn called(&mut self, ledger: &Ledger, call: &StepCall) -> Verdict {
        let StepCall { run, step, item, idempotency_key: key, .. } = call;
        let calls = self.calls.entry((run.clone(), step.clone())).or_default();
        calls.succeeded.extend(call.succeeds.then_some(item));
        calls.has_oversized_answer |= call.is_oversized;
        let position = calls.items.iter().position(|(known, _)| known == item);
        let position = position.unwrap_or_else(|| {
            calls.items.push((*item, key.clone()));
            calls.items.len() - 1
        });
        let entry =
            ledger.runs.get(run).ok_or_else(|| format!("{run} calls, but has no record"))?;
        ensure!(!entry.is_over(), "{run} called `{step}` after it was over");
        let work = (run.clone(), step.clone(), *item);
        let first = self.works.entry(key.clone()).or_insert_with(|| work.clone());
        ensure!(*first == work, "{first:?} and {work:?} share an idempotency key");
        let is_unfinished = finished(entry, step) <= position as u64;
        ensure!(is_unfinished, "{run} called `{step}` for {item} again after finishing it");
        let (_, first) = &calls.items[position];
        ensure!(first == key, "{run} called `{step}` with both {first} and {key}");
        Ok(())
    }
}
