//! Promise 4: a step runs at least once, under one idempotency key, and never once it is recorded
//! as finished. A loop goes through one list, and a step fails only if its work did. A failed run
//! has tried its handler, and a child is started once.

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

/// Whether the record says so of the item at this position. Several may be under way.
fn is_finished(entry: &Entry, step: &str, position: u64) -> bool {
    let record = entry.steps.iter().find(|record| record.name == step);
    let open = record.and_then(|it| it.cursor["open"].as_array()).map_or(&[][..], Vec::as_slice);
    match open.iter().find(|item| item["index"] == position) {
        Some(item) => item["steps"][0]["cursor"].is_null(),
        None => position < finished(entry, step).saturating_add(open.len() as u64),
    }
}

/// A run that is retried after its handler forgets that, which may then run again.
fn call_name(entry: &Entry, ledger: &Ledger, step: &str) -> String {
    match ledger.flow(entry).handler().filter(|name| name == step) {
        Some(_) => format!("{step}, after {} retries", entry.handled_failures),
        None => step.to_owned(),
    }
}

impl Calls {
    /// Whether they are all that the step had to make, and each has succeeded.
    fn complete(&self, step: Step, ledger: &Ledger) -> Verdict {
        let called: Vec<_> = self.items.iter().map(|(item, _)| *item).collect();
        let is_whole = match step {
            Step::Call { .. } | Step::Execution => called == [0],
            Step::Loop(count) => BTreeSet::from_iter(called.clone()).into_iter().eq(0..count),
            Step::LoopOverVar => ledger.lists.contains(&called),
            Step::Child | Step::Sleep(_) | Step::Wait { .. } => called.is_empty(),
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
            ensure!(ledger.children_of(run).count() <= 1, "{run} has started its child twice");
            let handler = ledger.flow(after).handler();
            if let Some(name) = handler.filter(|_| after.error["source"] == "step") {
                let has_run = after.error["message"].to_string().contains("was stopped")
                    || after.steps.iter().any(|it| it.name == name && it.attempts > 0)
                    || after.steps.iter().any(|it| it.name == name && has_given_up_waiting(it));
                ensure!(after.status != "failed" || has_run, "{run} failed without its handler");
            }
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
                    let has_child = ledger.children_of(run).any(|it| it.status == "succeeded");
                    ensure!(*step != Step::Child || has_child, "{}", says("no child did".into()));
                } else if record.status == "failed" && !matches!(step, Step::Wait { .. }) {
                    let error = &record.error;
                    let is_dead = error.contains("its event is `dead`");
                    let has_cause = calls.has_oversized_answer
                        || (is_dead && *step == Step::Child && !ledger.last_tried.is_empty())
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
        let entry =
            ledger.runs.get(run).ok_or_else(|| format!("{run} calls, but has no record"))?;
        let (flow, name) = (ledger.flow(entry), call_name(entry, ledger, step));
        let is_handler = flow.handler().as_ref() == Some(step);
        ensure!(is_handler != entry.failure.is_null(), "{run} called `{step}`: {}", entry.failure);
        let calls = self.calls.entry((run.clone(), name.clone())).or_default();
        calls.succeeded.extend(call.succeeds.then_some(item));
        calls.has_oversized_answer |= call.is_oversized;
        let position = calls.items.iter().position(|(known, _)| known == item);
        let position = position.unwrap_or_else(|| {
            calls.items.push((*item, key.clone()));
            calls.items.len() - 1
        });
        let index = match flow.step(step) {
            Some(Step::Loop(_)) => *item,
            _ => position as u64,
        };
        let unfinished = (0..=index).filter(|it| !is_finished(entry, step, *it)).count();
        let has_room = unfinished <= flow.concurrency;
        ensure!(has_room, "{run} called `{step}` for {item} before there was room");
        ensure!(!entry.is_over(), "{run} called `{step}` after it was over");
        let work = (run.clone(), name, *item);
        let first = self.works.entry(key.clone()).or_insert_with(|| work.clone());
        ensure!(*first == work, "{first:?} and {work:?} share an idempotency key");
        let is_unfinished = !is_finished(entry, step, index);
        ensure!(is_unfinished, "{run} called `{step}` for {item} again after finishing it");
        let (_, first) = &calls.items[position];
        ensure!(first == key, "{run} called `{step}` with both {first} and {key}");
        Ok(())
    }
}
