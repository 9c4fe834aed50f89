//! Decides a run's next step, and what a step's success or failure means.
//!
//! Invariant: a step or loop item that is recorded as finished is never offered again.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tripline_workflow::{OnError, Step, StepKind};
use utoipa::ToSchema;

use crate::{Cursor, ErrorSource, Json, MAX_REASON_BYTES, Run, RunError, Status, clip, is_default};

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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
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

#[derive(Debug)]
pub enum NextStep<'a> {
    Step(&'a Step),
    Finish(Status, Option<RunError>),
}

impl Run {
    pub fn next<'a>(&self, steps: &'a [Step]) -> NextStep<'a> {
        for (position, step) in steps.iter().enumerate() {
            // As a rule its record has the same position, which spares a long run a search for each.
            let in_place = self.steps.get(position).filter(|record| record.name == step.name);
            let Some(record) = in_place.or_else(|| self.step(&step.name)) else {
                return NextStep::Step(step);
            };
            match (record.status, &record.cursor) {
                (StepStatus::Failed, Some(_)) => {
                    let cause = record.error.as_deref().unwrap_or_default();
                    let message = format!("step `{}`: {cause}", step.name);
                    let error = RunError::new(ErrorSource::Step, &message);
                    return NextStep::Finish(Status::Failed, Some(error));
                }
                (_, Some(_)) => return NextStep::Step(step),
                (StepStatus::Succeeded, None) if matches!(step.action, StepKind::End { .. }) => {
                    return NextStep::Finish(Status::Ended, None);
                }
                (_, None) => {}
            }
        }
        NextStep::Finish(Status::Succeeded, None)
    }

    pub fn step(&self, name: &str) -> Option<&StepRecord> {
        self.steps.iter().rev().find(|record| record.name == name)
    }

    /// The step whose work goes on in another service, and the state that names that work.
    pub fn pending_step(&self) -> Option<(&str, &Json)> {
        let record = self.steps.last()?;
        Some((&record.name, record.cursor.as_ref()?.pending.as_ref()?))
    }

    /// The last step that ran, once the run has ended well.
    pub fn final_step(&self) -> Option<&StepRecord> {
        let last = self.steps.iter().rev().find(|record| record.status != StepStatus::Skipped);
        last.filter(|_| matches!(self.status, Status::Succeeded | Status::Ended))
    }

    pub fn output(&self) -> Option<&Json> {
        self.final_step()?.output.as_ref()
    }

    /// Makes the step's record the last, and gives it one if it has none. A retry on the live
    /// version may have put other steps before an unfinished one.
    pub fn enter_step(&mut self, step: &Step) {
        let record = match self.steps.iter().rposition(|record| record.name == step.name) {
            Some(position) => self.steps.remove(position),
            None => {
                let mut record = StepRecord::begin(&step.name);
                record.cursor().generation = self.generation(step);
                record
            }
        };
        self.steps.push(record);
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
    pub fn change_steps(&mut self, from: &[Step], to: &[Step]) {
        self.steps.retain(|record| {
            let [was_loop, is_loop] = [from, to].map(|steps| {
                steps.iter().find(|it| it.name == record.name).map(|it| it.for_each.is_some())
            });
            let is_kept = record.cursor.is_none() || (is_loop.is_some() && is_loop == was_loop);
            if !is_kept {
                let name = record.name.clone();
                self.forgotten.push(Forgotten { name, was_loop: was_loop == Some(true) });
            }
            is_kept
        });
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

    /// Records the output of the step, or of its current loop item, as JSON text.
    pub fn succeed(&mut self, step: &Step, output: String) {
        self.error = None;
        self.status = StepStatus::Running;
        if step.for_each.is_some() {
            return self.cursor().finish_item(&output);
        }
        // A `wait` step is exempt. Its items were limited in size when they were accepted, and have
        // already left the mailbox, so failing here would lose them.
        if output.len() > MAX_OUTPUT_BYTES && !matches!(step.action, StepKind::Wait(_)) {
            return self.fail_step(step, "its output is over the limit of 1 MB");
        }
        self.status = StepStatus::Succeeded;
        self.cursor = None;
        self.set_output(output);
    }

    fn set_output(&mut self, output: String) {
        self.output_bytes = if output.len() > MAX_OUTPUT_BYTES { output.len() } else { 0 };
        self.output = Some(Json::Inline(output.into()));
    }

    /// Ends a loop whose items are all done. `output` is its parts, joined, and `is_read` says
    /// whether a step reads it.
    pub fn finish_loop(&mut self, step: &Step, mut output: String, is_read: bool) {
        if !self.cursor().keeps_outputs() {
            let why = "every item is done, but their outputs are over the limit of 16 MB together";
            if is_read {
                return self.fail_step(step, &format!("{why}, and a step reads them"));
            }
            output = json!({"count": self.cursor().item, "not_kept": why}).to_string();
        }
        self.error = self.cursor.take().and_then(|cursor| cursor.passed_over);
        self.status = if self.error.is_some() { StepStatus::Failed } else { StepStatus::Succeeded };
        self.set_output(output);
    }

    /// Fails the whole step, with no retry.
    pub fn fail_step(&mut self, step: &Step, message: &str) {
        let message = clip(message, MAX_REASON_BYTES);
        self.status = StepStatus::Failed;
        if step.on_error == OnError::Continue {
            self.output = Some(Json::of(&json!({ "error": message })));
            self.cursor = None;
        }
        self.error = Some(message);
    }

    pub(crate) fn reopen(&mut self) {
        let Some(cursor) = &mut self.cursor else { return };
        (cursor.failures, cursor.untaken) = (0, 0);
        cursor.until = None;
        cursor.forget_waiting();
        self.status = StepStatus::Running;
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use tripline_workflow::Workflow;

    use super::*;
    use crate::Fault;
    use crate::tests::at;

    pub(crate) fn step(settings: &str) -> Step {
        let file = format!(
            "{{name: w, triggers: {{t: {{manual: {{}}}}}}, \
             steps: [{{name: s, http: {{url: 'https://example.com'}}, {settings}}}]}}"
        );
        Workflow::parse(&file, &tripline_connectors::catalogue()).unwrap().steps.remove(0)
    }

    #[test]
    fn a_loop_goes_on_past_a_failed_item_when_told_to() {
        let step = step("for_each: '[1, 2, 3]', on_error: continue");
        let mut record = StepRecord::begin("s");
        record.succeed(&step, "1".into());
        record.fail(&step, Fault::Permanent, "no", at(0), 0);
        record.succeed(&step, "3".into());
        assert_eq!(record.cursor().item, 3);
        let output = record.cursor().parts[0].clone();
        assert_eq!(output, Json::of(&json!([1, {"error": "no"}, 3])));
        record.finish_loop(&step, output.inline().unwrap().to_string(), true);
        assert_eq!((record.status, record.error.as_deref()), (StepStatus::Failed, Some("no")));
    }

    #[test]
    fn outputs_past_the_limit_fail_a_loop_only_at_its_end_and_if_they_are_read() {
        let (step, mut record) = (step("for_each: event.list"), StepRecord::begin("s"));
        for _ in 0..20 {
            record.succeed(&step, "1".repeat(MAX_OUTPUT_BYTES));
        }
        assert_eq!((record.status, record.cursor().parts.len()), (StepStatus::Running, 0));
        record.finish_loop(&step, "[]".into(), true);
        assert_eq!((record.status, record.cursor().item), (StepStatus::Failed, 20));

        record.reopen();
        record.finish_loop(&step, "[]".into(), false);
        assert_eq!((record.status, &record.error), (StepStatus::Succeeded, &None));
        assert!(record.output.unwrap().inline().unwrap().starts_with(r#"{"count":20,"#));
    }

    #[test]
    fn a_step_that_starts_over_gets_new_keys() {
        let (plain, looping) = ([step("")], [step("for_each: event.list")]);
        let mut run = Run::new(crate::tests::run_id("r"), None);
        let mut key_after = |from: &[Step], to: &[Step]| {
            run.change_steps(from, to);
            run.enter_step(&to[0]);
            run.steps[0].cursor().key("s")
        };
        let first = key_after(&[], &looping);
        assert_eq!(key_after(&looping, &looping), first);
        let second = key_after(&looping, &plain);
        let third = key_after(&plain, &looping);
        assert!(first != second && second != third && third != first);
        assert_eq!(key_after(&looping, &plain), second);
    }
}
