//! The steps that leave the engine: through a connector, or to the run's agent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tripline_ports::{ActionCall, Progress, Severity};
use tripline_protocol::Work as Task;
use tripline_records::{Result, call_timeout};
use tripline_rules::{Fault, Remote, StepStatus, after, clip};
use tripline_workflow::{Call, Scope, Step, StepKind, format_duration};

use super::steps::{Attempt, NoOutput, Stop, Work};
use crate::agents::TaskProgress;
use crate::call::blank_call;
use crate::connect::CallError;

/// What must be left of a lease after a call, to commit its result.
const COMMIT_MARGIN: Duration = Duration::from_secs(10);
const MAX_CAUSE_BYTES: usize = 400;

/// The agent knows its tasks by the names of their actions.
fn task(call: &Call, mut input: Value) -> Result<Task> {
    if call.capabilities.attachments.is_some() {
        input["folder"] = input["to"].take();
    }
    Ok(serde_json::from_value(json!({ call.kind(): input }))?)
}

impl Work<'_> {
    pub(super) async fn call(
        &mut self,
        step: &Step,
        call: &Call,
        scope: &Scope,
        body: &str,
    ) -> Attempt {
        // Reading a secret can outlast the lease, so that comes before the lease is checked.
        let secrets = match self.runner.caller.secrets_named(call.secrets()).await {
            Err(CallError::Broken(error)) => return Err(error.into()),
            secrets => secrets,
        };
        let outbound = self.begin_call(step, call).await?;
        if call.capabilities.on_agent || call.capabilities.attachments.is_some() {
            // Boxed, so that a plain run's task stays small.
            return Box::pin(self.call_with_files_or_agent(step, call, scope, body, outbound))
                .await;
        }
        let secrets = secrets?;
        let outbound = ActionCall { input: call.render(scope, &secrets, body)?, ..outbound };
        let called =
            self.runner.caller.call(call.kind(), call.connection(), &secrets, outbound).await;
        self.after_call(step, called).await
    }

    /// Counts the attempt, unless the run has to be committed before it may call.
    async fn begin_call(&mut self, step: &Step, call: &Call) -> Result<ActionCall, NoOutput> {
        let (runner, now, timeout) =
            (self.runner, self.runner.records.now(), call_timeout(step, call));
        if runner.shutdown.has_begun() || !self.deadline.allows(timeout, now) {
            return Err(NoOutput::Stopped(Stop::Park { until: now, waiting_for: None }));
        }
        let lease = self.keyed.run()?.lease.as_ref();
        if !self.may_call
            || lease.is_none_or(|lease| lease.until < after(now, timeout + COMMIT_MARGIN))
        {
            return Err(NoOutput::Stopped(Stop::Renew));
        }
        self.may_call = false;

        let lost = std::mem::take(&mut self.lost_leases);
        let record = self.record()?;
        record.status = StepStatus::Running;
        if record.cursor().pending.is_none() {
            record.attempts += 1 + lost;
            record.cursor().until = step.timeout.map(|timeout| after(now, timeout));
        }
        let cursor = record.cursor();
        let (key, failed_executions) = (cursor.key(&step.name), cursor.failed_executions);
        let pending = runner.records.load_value(cursor.pending.as_ref()).await?;
        let (origin, run) = (&self.keyed.entry.origin, self.keyed.run()?.id.to_string());
        let blank = blank_call(format!("{run}-{key}"), origin.hops, now, timeout);
        let (run, trigger) = (Some(run), Some(origin.trigger.clone()));
        let pending = Some(pending).filter(|state| !state.is_null());
        Ok(ActionCall { run, trigger, failed_executions, pending, ..blank })
    }

    async fn after_call(&mut self, step: &Step, called: Result<Progress, CallError>) -> Attempt {
        let execution = || format!("the execution that step `{}` started", step.name);
        let pending = self.record()?.cursor().pending.clone();
        match called {
            Ok(Progress::Done(output)) => Ok(output.to_string()),
            Ok(Progress::Pending { state }) => {
                let remote = Remote::Service { chance: self.runner.records.draw() };
                self.follow(step, &state, remote, execution()).await
            }
            // A look that fails says nothing about the execution, so it is no attempt.
            Err(CallError::Failed(failure))
                if pending.is_some() && failure.severity == Severity::Transient =>
            {
                let state = self.runner.records.load_value(pending.as_ref()).await?;
                let remote = Remote::Service { chance: self.runner.records.draw() };
                let cause = clip(&failure.message, MAX_CAUSE_BYTES);
                let waiting_for = format!("{}; the last look at it failed: {cause}", execution());
                self.follow(step, &state, remote, waiting_for).await
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn call_with_files_or_agent(
        &mut self,
        step: &Step,
        call: &Call,
        scope: &Scope,
        body: &str,
        outbound: ActionCall,
    ) -> Attempt {
        let (runner, kind, run) = (self.runner, call.kind(), self.keyed.run()?);
        if let Some(state) = &outbound.pending {
            let progress = runner.tasks.follow(run, state).await?;
            return self.after_task(step, progress).await;
        }
        let secrets = BTreeMap::new();
        let mut input = call.render(scope, &secrets, body)?;
        if call.capabilities.attachments.is_some() {
            let (workflow, key) = (&self.keyed.entry.origin.workflow_id, &outbound.idempotency_key);
            input = runner.attachments.with_attachments(workflow, &input, body, key).await?;
        }
        if call.capabilities.runs_on_agent(input["to"].as_str()) {
            let progress =
                runner.tasks.post(run, &outbound, &task(call, input)?, step.timeout).await?;
            return self.after_task(step, progress).await;
        }
        let called =
            runner.caller.call(kind, None, &secrets, ActionCall { input, ..outbound }).await;
        self.after_call(step, called).await
    }

    async fn after_task(&mut self, step: &Step, progress: TaskProgress) -> Attempt {
        match progress {
            TaskProgress::Done(output) => Ok(output.to_string()),
            TaskProgress::Failed(failure) => Err(CallError::Failed(failure).into()),
            TaskProgress::Pending(state) => {
                let agent = self.keyed.run()?.agent.as_deref().unwrap_or_default();
                let waiting_for = format!("the agent `{agent}` to finish step `{}`", step.name);
                self.follow(step, &state, Remote::Agent, waiting_for).await
            }
            TaskProgress::Untaken(pool) => {
                let record = self.record()?;
                record.attempts = record.attempts.saturating_sub(1);
                record.status = StepStatus::Waiting;
                (record.cursor().pending, record.cursor().until) = (None, None);
                Err(NoOutput::Stopped(Stop::AwaitAgent { pool }))
            }
        }
    }

    async fn follow(
        &mut self,
        step: &Step,
        state: &Value,
        remote: Remote,
        waiting_for: String,
    ) -> Attempt {
        let now = self.runner.records.now();
        let record = self.record()?;
        let until = record.cursor().follow(state, remote, now);
        if until <= now {
            self.abandon_pending().await?;
            let timeout = format_duration(step.timeout.unwrap_or_default());
            return Err(NoOutput::Failed(Fault::Execution, format!("timed out after {timeout}")));
        }
        record.status = StepStatus::Waiting;
        Err(NoOutput::Stopped(Stop::Park { until, waiting_for: Some(waiting_for) }))
    }

    /// Stops work elsewhere that the run will no longer wait for.
    pub(super) async fn abandon_pending(&mut self) -> Result<()> {
        let run = self.keyed.run()?;
        let Some((name, state)) = run.pending_step() else { return Ok(()) };
        let action =
            self.file.workflow.steps.iter().find(|it| it.name == name).map(|it| &it.action);
        let kind = action.map_or("", StepKind::kind);
        // Of an action that may run on an agent, only the agent leaves work pending.
        if matches!(action, Some(StepKind::Call(call)) if call.capabilities.on_agent) {
            Box::pin(self.runner.tasks.stop(run)).await?;
        } else if let Some(action) = self.runner.connectors.action(kind)
            && let Err(failure) =
                action.abandon(&self.runner.records.load_value(Some(state)).await?).await
        {
            tracing::warn!(step = name, %failure, "an execution could not be stopped");
        }
        let cursor = self.record()?.cursor();
        cursor.pending = None;
        cursor.failed_executions += 1;
        Ok(())
    }
}
