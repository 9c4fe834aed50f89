//! A step's record, and what its success or failure makes of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tripline_workflow::{OnError, Step, StepKind, Workflow};
use utoipa::ToSchema;

use crate::place::change_each;
use crate::{Cursor, Json, MAX_REASON_BYTES, Place, Run, Status, clip, is_default};

pub const MAX_OUTPUT_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Running,
    Waiting,
    Succeeded,
    Failed,
    Skipped,
    Cancelled,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
    /// The group or `parallel` that holds the step, or `on_failure`.
    pub within: Option<String>,
    pub status: StepStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: u32,
    pub output: Option<Json>,
    /// The size of an output that is over [`MAX_OUTPUT_BYTES`], so that a view can leave it unread.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_bytes: usize,
    pub error: Option<String>,
    /// Present until the step is behind the run, so a step that failed the run keeps it.
    pub cursor: Option<Cursor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forgotten {
    name: String,
    was_loop: bool,
}

impl Run {
    /// Of a step outside any loop.
    pub fn step(&self, name: &str) -> Option<&StepRecord> {
        self.steps.iter().rev().find(|record| record.name == name)
    }

    /// The same, or else that of the step in the first open item that has finished it.
    pub fn any_step(&self, name: &str) -> Option<&StepRecord> {
        let is_it = |record: &&StepRecord| record.name == name && record.output.is_some();
        self.step(name).or_else(|| self.all_records().into_iter().find(is_it))
    }

    /// The steps whose work goes on elsewhere.
    pub fn pending_steps(&self) -> impl Iterator<Item = &StepRecord> {
        let unfinished = self.steps.iter().any(|record| record.cursor.is_some());
        let records = if unfinished { self.all_records() } else { Vec::new() };
        records.into_iter().filter(|it| it.cursor.as_ref().is_some_and(|it| it.pending.is_some()))
    }

    pub fn has_pending_work(&self) -> bool {
        self.pending_steps().next().is_some()
    }

    /// Notes that all such work has been stopped.
    pub fn forget_pending_work(&mut self) {
        change_each(&mut self.steps, &mut |record| {
            record.cursor.iter_mut().for_each(Cursor::abandon)
        });
    }

    pub(crate) fn last_step(&self) -> Option<&StepRecord> {
        self.steps.iter().rev().find(|record| record.status != StepStatus::Skipped)
    }

    /// The step whose output is the run's, once that has ended well.
    pub fn final_step(&self) -> Option<&StepRecord> {
        let last = self.output_of.as_ref().map_or_else(|| self.last_step(), |it| self.any_step(it));
        last.filter(|_| matches!(self.status, Status::Succeeded | Status::Ended))
    }

    pub fn output(&self) -> Option<&Json> {
        self.final_step()?.output.as_ref()
    }

    /// The record at a place, which is given one if it has none.
    pub fn enter(&mut self, place: &Place) -> Option<&mut StepRecord> {
        let (step, generation) = (place.step, self.generation(place.step));
        let records = self.records_in_mut(&place.loops)?;
        match records.iter().rposition(|record| record.name == step.name) {
            // A retry on the live version may have put other steps before an unfinished one.
            Some(position) if place.within.is_none() && step.inner().is_none() => {
                records[position..].rotate_left(1);
            }
            Some(_) => {}
            None => {
                let cursor = Some(Cursor { generation, ..Cursor::default() });
                records.push(StepRecord { cursor, ..StepRecord::begin(&step.name) });
            }
        }
        let record = self.record_mut(place)?;
        record.within = place.within.map(str::to_owned);
        record.cursor().is_entered = true;
        if place.is_loop() || step.inner().is_some() {
            (record.status, record.error) = (StepStatus::Running, None);
        }
        Some(record)
    }

    /// Shows on each loop, group and `parallel` that what is inside it waits, and on a loop why.
    pub(crate) fn show_waiting(&mut self) {
        change_each(&mut self.steps, &mut |record| {
            let Some(cursor) = &record.cursor else { return };
            if record.status == StepStatus::Running {
                record.status = StepStatus::Waiting;
            }
            let inner = cursor.open.iter().flat_map(|item| &item.steps);
            let is_stuck =
                |it: &&StepRecord| it.status == StepStatus::Waiting || it.stops_the_run();
            let error = inner.filter(is_stuck).find_map(|it| it.error.clone());
            record.error = error.or(record.error.take());
        });
    }

    /// Ends each step's wait for its next try.
    pub fn end_back_offs(&mut self) {
        change_each(&mut self.steps, &mut |record| {
            record.cursor.iter_mut().for_each(|cursor| cursor.calls_at = None);
        });
    }

    /// A loop that starts over has a new list, and so needs new keys. A step with no loop keeps one
    /// idempotency key, which must differ from that of the first item of any loop that it replaces.
    fn generation(&self, step: &Step) -> u32 {
        let mut earlier = self.forgotten.iter().filter(|it| it.name == step.name);
        match step.for_each {
            Some(_) => earlier.count() as u32,
            None if earlier.next().is_some_and(|first| first.was_loop) => u32::MAX,
            None => 0,
        }
    }

    /// Moves the run from one version's steps to another's. An unfinished step is forgotten if it
    /// is gone, or has gained or lost `for_each`.
    pub fn change_steps(&mut self, from: &Workflow, to: &Workflow) {
        let mut is_kept = |record: &StepRecord| {
            let [was_loop, is_loop] =
                [from, to].map(|file| file.step(&record.name).map(|it| it.for_each.is_some()));
            let is_kept = record.cursor.is_none() || (is_loop.is_some() && is_loop == was_loop);
            let forgotten =
                || Forgotten { name: record.name.clone(), was_loop: was_loop == Some(true) };
            self.forgotten.extend((!is_kept).then(forgotten));
            is_kept
        };
        self.steps.retain(&mut is_kept);
        change_each(&mut self.steps, &mut |record| {
            for item in record.cursor.iter_mut().flat_map(|cursor| &mut cursor.open) {
                item.steps.retain(|inner| inner.name == record.name || is_kept(inner));
            }
        });
    }
}

impl Cursor {
    /// Notes that its pending work has been stopped, so that another attempt needs a new name for it.
    pub fn abandon(&mut self) {
        self.failed_executions += u32::from(self.pending.take().is_some());
    }
}

impl StepRecord {
    pub fn begin(name: &str) -> Self {
        Self { name: name.to_owned(), cursor: Some(Cursor::default()), ..Self::default() }
    }

    pub fn skip(&mut self) {
        self.status = StepStatus::Skipped;
        self.cursor = None;
    }

    pub fn cursor(&mut self) -> &mut Cursor {
        self.cursor.get_or_insert_default()
    }

    /// Whether its `if` has been passed.
    pub fn has_begun(&self) -> bool {
        self.attempts > 0 || self.cursor.as_ref().is_some_and(|cursor| cursor.list.is_some())
    }

    /// Whether it has failed, and no `on_error` lets the run go on.
    pub fn stops_the_run(&self) -> bool {
        self.status == StepStatus::Failed && self.cursor.is_some()
    }

    /// Records the output of an action, as JSON text.
    pub fn succeed(&mut self, step: &Step, output: String) {
        // A loop has a limit of its own, and a group only passes on what was within the limit. A
        // `wait` is exempt too. Its items were limited in size when they were accepted, and have
        // already left the mailbox, so failing here would lose them.
        let is_limited = step.for_each.is_none() && step.inner().is_none();
        if output.len() > MAX_OUTPUT_BYTES
            && is_limited
            && !matches!(step.action, StepKind::Wait(_))
        {
            return self.fail_step(step, "its output is over the limit of 1 MB");
        }
        (self.status, self.error, self.cursor) = (StepStatus::Succeeded, None, None);
        self.set_output(output);
    }

    pub(crate) fn set_output(&mut self, output: String) {
        self.output_bytes = if output.len() > MAX_OUTPUT_BYTES { output.len() } else { 0 };
        self.output = Some(Json::Inline(output.into()));
    }

    /// Fails the step, with no retry. The cursor's `answer`, if there is one, must be inline.
    pub fn fail_step(&mut self, step: &Step, message: &str) {
        let message = clip(message, MAX_REASON_BYTES);
        self.status = StepStatus::Failed;
        if step.on_error == OnError::Continue {
            let answer = self.cursor.take().and_then(|cursor| cursor.answer);
            let answer = answer.and_then(|it| serde_json::from_str::<Value>(it.inline()?).ok());
            let answer = answer.unwrap_or_default();
            let output =
                json!({"error": message, "status": answer["status"], "body": answer["body"]});
            self.output = Some(Json::of(&output));
        }
        self.error = Some(message);
    }

    pub(crate) fn reopen(&mut self) {
        let Some(cursor) = &mut self.cursor else { return };
        (cursor.failures, cursor.untaken) = (0, 0);
        (cursor.until, cursor.calls_at, cursor.answer) = (None, None, None);
        cursor.forget_waiting();
        self.status = StepStatus::Running;
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    fn workflow(settings: &str) -> Workflow {
        let file = format!(
            "{{name: w, triggers: {{t: {{manual: {{}}}}}}, \
             steps: [{{name: s, http: {{url: 'https://example.com'}}, {settings}}}]}}"
        );
        Workflow::parse(&file, &tripline_connectors::catalogue()).unwrap()
    }

    pub(crate) fn step(settings: &str) -> Step {
        workflow(settings).steps.remove(0)
    }

    #[test]
    fn a_step_that_starts_over_gets_new_keys() {
        let (plain, looping) = (workflow(""), workflow("for_each: event.list"));
        let mut run = Run::new(crate::tests::run_id("r"), None);
        let id = run.id.clone();
        let mut key_after = |from: &Workflow, to: &Workflow| {
            run.change_steps(from, to);
            let place = Place { step: &to.steps[0], loops: Vec::new(), within: None };
            run.enter(&place);
            run.idempotency_key(&if place.is_loop() { place.item(0) } else { place })
        };
        let first = key_after(&looping, &looping);
        assert_eq!(first, format!("{id}-{}-0", &crate::digest(&["s"])[..10]));
        assert_eq!(key_after(&looping, &looping), first);
        let second = key_after(&looping, &plain);
        let third = key_after(&plain, &looping);
        assert!(first != second && second != third && third != first);
        assert_eq!(key_after(&looping, &plain), second);
    }
}
