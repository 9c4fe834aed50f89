//! Bounds the large payloads that are in memory at once. Small ones pass without being counted.
//!
//! There is a budget for each stage of work, and workflows share each one fairly. Events and runs
//! know their size, and wait for room before they begin, holding no lease. Answers and pages are
//! counted as they arrive, and stop being read while there is no room.
//!
//! Invariant: work that holds room for an answer or a page waits in no other budget, so waiting
//! cannot deadlock.

mod budget;
mod ledger;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tripline_records::Handled;
use tripline_rules::{Entry, Json};
use tripline_workflow::Workflow;

use budget::Budget;
pub(crate) use budget::{Account, Permit};

const MB: usize = 1 << 20;

const SOONEST_RETURN: Duration = Duration::from_secs(1);
const WIDEST_SPREAD: Duration = Duration::from_secs(60);

/// The answer to a message for which there is no room, and no place among those that wait.
pub(crate) const RETRY_SOON: Handled = Handled::Later(SOONEST_RETURN);

/// The same for work that is `late` already. A long backlog comes back rarely, and not all at once.
pub(crate) fn retry_later(late: Duration, chance: u64) -> Handled {
    let spread = (late / 2).min(WIDEST_SPREAD);
    Handled::Later(SOONEST_RETURN + spread * (chance % 1000) as u32 / 1000)
}

/// The budgets of one process. They are sized for 1 GB, which is also what a Lambda function has.
pub(crate) struct Memory {
    /// Held while items are decided.
    pub events: Budget,
    /// Held while a run's steps are performed.
    pub runs: Budget,
    /// Held from an answer's first byte until what came of it is committed.
    pub answers: Arc<Budget>,
    /// Held from a page's first byte until its items are staged, and while they are queued.
    pub pages: Arc<Budget>,
}

impl Default for Memory {
    fn default() -> Self {
        // Events and runs are held through calls that may hang, so two workflows can overdraw.
        Self {
            events: Budget::new(24 * MB, 2),
            runs: Budget::new(48 * MB, 2),
            answers: Budget::new(64 * MB, 1).into(),
            pages: Budget::new(128 * MB, 1).into(),
        }
    }
}

/// What a run keeps in memory through its calls: its events, its inputs, a loop's list, and the
/// outputs that steps read, as text and parsed.
pub(crate) fn run_weight(entry: &Entry, workflow: &Workflow) -> usize {
    let weight = |json: Option<&Json>| json.map_or(0, Json::weight);
    let Some(run) = &entry.run else { return entry.weight() };
    let steps = run.all_records().into_iter().map(|step| match &step.cursor {
        Some(cursor) => weight(cursor.list.as_ref()),
        None if workflow.steps_read(&["steps", &step.name]) => 2 * weight(step.output.as_ref()),
        None => 0,
    });
    entry.weight() + weight(run.inputs.as_ref()) + steps.sum::<usize>()
}
