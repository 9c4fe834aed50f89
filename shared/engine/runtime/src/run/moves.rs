//! The moves that take no time: entering a step, the built-in actions, and closing a group.

use serde_json::{Value, json};
use tripline_ports::Answered;
use tripline_records::Result;
use tripline_rules::{AfterFailure, Json, Place, StepRecord, StepStatus, clip};
use tripline_workflow::{OnError, Scope, Step, StepKind};

use super::attempt::{Effects, NoOutput, Outcome};
use super::blocked::{Block, Cause};
use super::calling::execution_of;
use super::work::Work;

/// Of the answer that fails a step. A longer one is cut, and so is text.
const MAX_BODY_BYTES: usize = 64 * 1024;

fn answer_of(Answered { status, content }: &Answered) -> Json {
    let text = clip(&content.body, MAX_BODY_BYTES);
    let body = serde_json::from_str(&text)
        .unwrap_or_else(|_| Value::from(Some(text).filter(|it| !it.is_empty())));
    Json::of(&json!({"status": status, "body": body}))
}

fn next_try(step: &Step) -> String {
    format!("another attempt at step `{}`", step.name)
}

impl<'e> Work<'e> {
    pub(super) async fn enter(&mut self, place: Place<'e>) -> Result<()> {
        let has_begun = self.enter_record(&place)?.has_begun();
        if place.is_item() {
            return Ok(());
        }
        match self.begins(&place, has_begun).await {
            Ok(true) if place.step.inner().is_some() && !place.is_loop() => {
                self.record(&place)?.attempts = 1
            }
            Ok(true) => {}
            Ok(false) => self.record(&place)?.skip(),
            Err(NoOutput::Broken(error)) => return Err(error),
            Err(NoOutput::Failed(_, why)) => self.record(&place)?.fail_step(place.step, &why),
            Err(_) => self.must_commit = true,
        }
        Ok(())
    }

    /// False if the step is skipped.
    async fn begins(&mut self, place: &Place<'e>, has_begun: bool) -> Result<bool, NoOutput> {
        let step = place.step;
        if !step.on.is_empty() && !step.on.contains(&self.keyed.entry.origin.trigger) {
            return Ok(false);
        }
        self.refresh_run().await?;
        if let Some(condition) = step.condition.as_ref().filter(|_| !has_begun)
            && !condition.eval_bool(&self.scope_at(place).await?.0)?
        {
            return Ok(false);
        }
        if let Some(for_each) = &step.for_each {
            Box::pin(self.read_list(place, for_each)).await?;
        }
        Ok(true)
    }

    /// Does a built-in action. Gives the place back if its action needs an attempt that can begin now.
    pub(super) async fn act(&mut self, place: Place<'e>) -> Result<Option<Place<'e>>> {
        let (step, now) = (place.step, self.now());
        let cursor = self.record(&place)?.cursor();
        let takes_time =
            matches!(step.action, StepKind::Call(_) | StepKind::Script(_) | StepKind::Workflow(_));
        if takes_time && cursor.result.is_none() {
            let Some(until) = cursor.calls_at.filter(|at| now < *at) else {
                return Ok(Some(place));
            };
            let (cause, waiting_for) = match cursor.pending {
                Some(_) => (Cause::Execution, execution_of(step)),
                None => (Cause::BackOff(None), next_try(step)),
            };
            self.blocked.add(place, Block { cause, until, waiting_for }, now);
            return Ok(None);
        }
        let (scope, _) = self.scope_at(&place).await?;
        let mut record = self.record(&place)?.clone();
        let outcome = match record.cursor().result.take() {
            Some(result) => Ok(self.runner.records.load(&result).await?.to_string()),
            None => self.built_in(step, &mut record, &scope).await,
        };
        self.conclude(place, record, &scope, outcome, Effects::default()).map(|()| None)
    }

    async fn built_in(&mut self, step: &Step, record: &mut StepRecord, scope: &Scope) -> Outcome {
        match &step.action {
            StepKind::Sleep(sleep) => return self.sleep(sleep, record, scope),
            StepKind::Wait(wait) => return Box::pin(self.wait(wait, record, scope)).await,
            _ => record.attempts += 1,
        }
        let output = match &step.action {
            StepKind::Log(text) => text.render_text(scope)?.into(),
            StepKind::Fail(text) => return Err(NoOutput::permanent(text.render_text(scope)?)),
            StepKind::Set(value) | StepKind::End { output: Some(value) } => value.render(scope)?,
            _ => Value::Null,
        };
        Ok(output.to_string())
    }

    /// Stores what has come of an action. `record` is the step's, as the action has left it.
    pub(super) fn conclude(
        &mut self,
        place: Place<'e>,
        mut record: StepRecord,
        scope: &Scope,
        outcome: Outcome,
        Effects { trace, down, .. }: Effects,
    ) -> Result<()> {
        let (step, now) = (place.step, self.now());
        let mut block = None;
        match outcome {
            Ok(result) => keep_output(step, &mut record, scope, result),
            Err(NoOutput::Broken(error)) => return Err(error),
            Err(NoOutput::Commit) => self.must_commit = true,
            Err(NoOutput::Leave) => self.is_leaving = true,
            Err(NoOutput::Blocked(blocked)) => block = Some(*blocked),
            Err(NoOutput::Failed(fault, message)) => {
                let answered = trace.exchange.as_ref().and_then(|it| it.response.as_ref());
                record.cursor().answer = answered.map(answer_of);
                let item = place.indexes().next_back();
                self.failed.add(&mut self.keyed, (&step.name, item), trace, &message, now)?;
                let chance = self.runner.records.draw();
                if let AfterFailure::RetryAt(until) =
                    record.fail(step, fault, &message, now, chance)
                {
                    let why = down.as_ref().map(|receiver| format!(", as {receiver} was down"));
                    let waiting_for = next_try(step) + &why.unwrap_or_default();
                    block = Some(Block { cause: Cause::BackOff(down), until, waiting_for });
                }
            }
        }
        self.keyed.run_mut()?.put_record(&place, record);
        if let Some(block) = block {
            // Only the queue of calls can give the run a turn.
            self.is_leaving |= matches!(block.cause, Cause::Slot(_)) && self.turn.is_none();
            self.blocked.add(place, block, now);
        }
        Ok(())
    }

    /// Ends a loop, a group or a `parallel`.
    pub(super) async fn close(&mut self, place: Place<'e>) -> Result<()> {
        let (step, run) = (place.step, self.run()?);
        if let Some(failed) = run.failed_within(&place) {
            let (message, cause) = (run.error_of(&failed), run.cause_of(failed));
            if step.on_error == OnError::Continue {
                let answer = Json::of(&self.answer_at(&cause).await?);
                self.record(&place)?.cursor().answer = Some(answer);
                self.keyed.run_mut()?.pass_over(&place);
            }
            return self.record(&place).map(|record| record.fail_step(step, &message));
        }
        if place.is_loop() {
            return self.finish_loop(&place).await;
        }
        let Some(result) = self.result_of_group(&place).await? else { return Ok(()) };
        let (scope, _) = self.scope_at(&place).await?;
        self.record(&place).map(|record| keep_output(step, record, &scope, result))
    }

    /// The `status` and `body` that failed a step, or null.
    pub(super) async fn answer_at(&self, place: &Place<'e>) -> Result<Value> {
        let cursor = self.run()?.record(place).and_then(|record| record.cursor.as_ref());
        self.runner.records.load_value(cursor.and_then(|it| it.answer.as_ref())).await
    }

    /// A group gives its last step's output, and a `parallel` that of each branch by its name.
    /// `None` if the run has to be committed first.
    async fn result_of_group(&mut self, place: &Place<'e>) -> Result<Option<String>> {
        let (run, inner) = (self.run()?, place.step.inner().unwrap_or_default());
        let records = inner.iter().filter_map(|step| run.record(&place.inner(step)));
        let output = |record: &StepRecord| record.output.clone().unwrap_or_default();
        let is_parallel = matches!(place.step.action, StepKind::Parallel(_));
        let outputs: Vec<_> = match is_parallel {
            true => records.map(output).collect(),
            false => vec![
                records
                    .rev()
                    .find(|it| it.status != StepStatus::Skipped)
                    .map(output)
                    .unwrap_or_default(),
            ],
        };
        let Some(texts) = self.load_large(&outputs).await? else { return Ok(None) };
        if !is_parallel {
            return Ok(Some(texts.concat()));
        }
        // A step's name has nothing in it to escape.
        let fields =
            inner.iter().zip(texts).map(|(step, text)| format!(r#""{}":{text}"#, step.name));
        Ok(Some(format!("{{{}}}", Vec::from_iter(fields).join(","))))
    }
}

/// Records an action's `result`, or what the step's `output` makes of it.
fn keep_output(step: &Step, record: &mut StepRecord, scope: &Scope, result: String) {
    let Some(output) = &step.output else { return record.succeed(step, result) };
    let (result, mut scope) = (std::sync::Arc::<str>::from(result), scope.clone());
    scope.set_json("result", result.clone());
    match output.eval(&scope) {
        Ok(kept) => record.succeed(step, kept.to_string()),
        Err(error) => {
            record.fail_step(step, &format!("its action is done, but its `output` failed: {error}"))
        }
    }
    if let Some(cursor) = &mut record.cursor {
        (cursor.result, cursor.pending) = (Some(Json::Inline(result)), None);
    }
}
