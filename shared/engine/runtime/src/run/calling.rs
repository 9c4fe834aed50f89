//! The steps that leave the engine: through a connector, or to the run's agent.

use std::time::Duration;

use serde_json::{Value, json};
use tripline_ports::{ActionCall, Progress, Severity};
use tripline_protocol::Work as Task;
use tripline_records::{Result, call_timeout};
use tripline_rules::{Fault, Remote, StepStatus, after, clip};
use tripline_workflow::{Call, Scope, Step, StepKind, format_duration};

use super::gating::receiver_of;
use super::steps::{Attempt, NoOutput, Stop, Work};
use crate::agents::TaskProgress;
use crate::call::{SecretValues, blank_call};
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
        let timeout = call_timeout(step, call);
        self.check_may_call(timeout)?;
        if self.record()?.cursor().pending.is_some() {
            let outbound = self.begin_call(step, timeout).await?;
            // Boxed, so that a plain run's task stays small.
            return Box::pin(self.look_at_pending(step, call, scope, body, outbound)).await;
        }
        if let Some(pool) = &self.file.workflow.agent
            && self.keyed.run()?.agent_claim.is_none()
        {
            return Err(NoOutput::Stopped(Stop::AwaitAgent { pool: pool.clone() }));
        }
        let prepared = async {
            let secrets = self.runner.caller.secrets_named(call.secrets()).await?;
            Ok((self.input(step, call, scope, &secrets, body).await?, secrets))
        };
        let (input, secrets) = match prepared.await {
            Err(failed @ NoOutput::Failed(..)) => {
                return self.begin_call(step, timeout).await.and(Err(failed));
            }
            prepared => prepared?,
        };
        if call.capabilities.runs_on_agent(input["to"].as_str()) {
            return Box::pin(self.post_task(step, call, input)).await;
        }

        let (gates, receiver) = (&self.runner.gates, receiver_of(call, &input, scope, &secrets));
        let workflow = self.keyed.entry.origin.workflow_id.clone();
        let _slot = if self.turn.as_ref() == Some(&receiver.id) {
            None
        } else if self.deadline.0.is_some() && gates.is_slow(&receiver).await? {
            return Err(self.hand_over(&receiver));
        } else {
            Some(
                gates
                    .slot(&receiver.id, &workflow)
                    .await
                    .ok_or_else(|| self.hand_over(&receiver))?,
            )
        };
        let permission = self.pass_gates(step, Some(&receiver), timeout).await?;
        let outbound = match self.begin_call(step, timeout).await {
            Ok(outbound) => ActionCall { input, ..outbound },
            Err(stopped) => {
                Box::pin(gates.give_back(&receiver.name, permission.pass)).await;
                return Err(stopped);
            }
        };
        let called =
            self.call_receiver((step, call), (&receiver, permission), &secrets, outbound).await;
        match called {
            Err(CallError::NotBegun) => self.withdraw_attempt(&receiver),
            called => self.after_call(step, called).await,
        }
    }

    async fn input(
        &mut self,
        step: &Step,
        call: &Call,
        scope: &Scope,
        secrets: &SecretValues,
        body: &str,
    ) -> Result<Value, NoOutput> {
        let input = call.render(scope, secrets, body)?;
        if call.capabilities.attachments.is_none() {
            return Ok(input);
        }
        let (key, workflow) = (self.idempotency_key(step)?, &self.keyed.entry.origin.workflow_id);
        Ok(Box::pin(self.runner.attachments.with_attachments(workflow, &input, body, &key)).await?)
    }

    fn idempotency_key(&mut self, step: &Step) -> Result<String> {
        let key = self.record()?.cursor().key(&step.name);
        Ok(format!("{}-{key}", self.keyed.run()?.id))
    }

    /// Stops the run if it has to be committed before it may call.
    fn check_may_call(&self, timeout: Duration) -> Result<(), NoOutput> {
        let now = self.runner.records.now();
        if self.runner.shutdown.has_begun() || !self.deadline.allows(timeout, now) {
            return Err(NoOutput::Stopped(Stop::Park { until: now, waiting_for: None }));
        }
        let lease = self.keyed.run()?.lease.as_ref();
        if !self.may_call
            || lease.is_none_or(|lease| lease.until < after(now, timeout + COMMIT_MARGIN))
        {
            return Err(NoOutput::Stopped(Stop::Renew));
        }
        Ok(())
    }

    /// Counts the attempt. Reading a secret or passing a gate can outlast the lease, so that is
    /// checked again.
    async fn begin_call(&mut self, step: &Step, timeout: Duration) -> Result<ActionCall, NoOutput> {
        self.check_may_call(timeout)?;
        self.may_call = false;
        let (runner, now) = (self.runner, self.runner.records.now());
        let lost = std::mem::take(&mut self.lost_leases);
        let record = self.record()?;
        record.status = StepStatus::Running;
        if record.cursor().pending.is_none() {
            record.attempts += 1 + lost;
            record.cursor().until = step.timeout.map(|timeout| after(now, timeout));
        }
        let cursor = record.cursor();
        let failed_executions = cursor.failed_executions;
        // For work that is pending elsewhere, that was at an earlier call.
        let began_at =
            cursor.until.zip(step.timeout).and_then(|(end, it)| end.checked_sub(it).ok());
        let pending = runner.records.load_value(cursor.pending.as_ref()).await?;
        self.trace.began_at = began_at.or(Some(now));
        let key = self.idempotency_key(step)?;
        let (origin, run) = (&self.keyed.entry.origin, self.keyed.run()?.id.to_string());
        let blank = blank_call(key, origin.hops, now, timeout);
        let (run, trigger) = (Some(run), Some(origin.trigger.clone()));
        let pending = Some(pending).filter(|state| !state.is_null());
        Ok(ActionCall { run, trigger, failed_executions, pending, ..blank })
    }

    async fn after_call(
        &mut self,
        step: &Step,
        mut called: Result<Progress, CallError>,
    ) -> Attempt {
        if let Err(CallError::Failed(failure)) = &mut called {
            self.trace.exchange = failure.exchange.take();
        }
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
            Err(CallError::Failed(failure)) if failure.is_unavailable => {
                let (retry_after, is_down) = (failure.retry_after, self.down.is_some());
                Err(NoOutput::Failed(Fault::Unavailable { retry_after, is_down }, failure.message))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Asks how the work that the step started elsewhere is going. No gate stops that.
    async fn look_at_pending(
        &mut self,
        step: &Step,
        call: &Call,
        scope: &Scope,
        body: &str,
        outbound: ActionCall,
    ) -> Attempt {
        let runner = self.runner;
        if let Some(state) = outbound.pending.as_ref().filter(|_| call.capabilities.on_agent) {
            let progress = runner.tasks.follow(self.keyed.run()?, state).await?;
            return self.after_task(step, progress).await;
        }
        let secrets = runner.caller.secrets_named(call.secrets()).await?;
        let outbound = ActionCall { input: call.render(scope, &secrets, body)?, ..outbound };
        self.after_call(step, runner.caller.call(call, &secrets, outbound).await).await
    }

    async fn post_task(&mut self, step: &Step, call: &Call, input: Value) -> Attempt {
        let timeout = call_timeout(step, call);
        self.pass_gates(step, None, timeout).await?;
        let (outbound, task) = (self.begin_call(step, timeout).await?, task(call, input)?);
        let progress =
            self.runner.tasks.post(self.keyed.run()?, &outbound, &task, step.timeout).await?;
        self.after_task(step, progress).await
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
                record.withdraw_attempt();
                record.status = StepStatus::Waiting;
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

    pub(super) fn call_named(&self, step: &str) -> Option<&Call> {
        match &self.file.workflow.steps.iter().find(|it| it.name == step)?.action {
            StepKind::Call(call) => Some(call),
            _ => None,
        }
    }

    /// Stops work elsewhere that the run will no longer wait for.
    pub(super) async fn abandon_pending(&mut self) -> Result<()> {
        let run = self.keyed.run()?;
        let Some((name, state)) = run.pending_step() else { return Ok(()) };
        let call = self.call_named(name);
        // Of an action that may run on an agent, only the agent leaves work pending.
        if call.is_some_and(|call| call.capabilities.on_agent) {
            Box::pin(self.runner.tasks.stop(run)).await?;
        } else if let Some(action) = call.and_then(|it| self.runner.connectors.action(it.kind()))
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
