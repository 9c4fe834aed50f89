//! The steps that leave the engine: through a connector, or to the run's agent.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value, json};
use tripline_ports::{ActionCall, Progress, Severity};
use tripline_protocol::Work as Task;
use tripline_records::{Result, call_timeout, keys};
use tripline_rules::{AgentClaim, AgentRecord, Fault, Remote, StepStatus, Subject, after, clip};
use tripline_workflow::{Call, Step, format_duration};

use super::attempt::{Attempt, NoOutput, Outcome};
use super::blocked::{Block, Cause};
use super::gating::receiver_of;
use crate::agents::TaskProgress;
use crate::call::{SecretValues, blank_call};
use crate::connect::CallError;

const MAX_CAUSE_BYTES: usize = 400;
/// A run that waits for its agent finds out this often whether that is still there.
const LOOK_FOR_AGENT: Duration = Duration::from_secs(300);

/// The agent knows its tasks by the names of their actions.
fn task(call: &Call, mut input: Value) -> Result<Task> {
    if call.capabilities.attachments.is_some() {
        input["folder"] = input["to"].take();
    }
    Ok(serde_json::from_value(json!({ call.kind(): input }))?)
}

pub(super) fn execution_of(step: &Step) -> String {
    format!("the execution that step `{}` started", step.name)
}

impl Attempt<'_> {
    pub(super) async fn call(&mut self, call: &Call) -> Outcome {
        let timeout = call_timeout(self.place.step, call);
        self.check_time(timeout)?;
        if self.record.cursor().pending.is_some() {
            let outbound = self.begin_call(timeout).await?;
            // Boxed, so that a plain run's task stays small.
            return Box::pin(self.look_at_pending(call, outbound)).await;
        }
        let prepared = async {
            let secrets = self.secrets(call).await?;
            Ok((self.input(call, &secrets).await?, secrets))
        };
        let (input, secrets) = match prepared.await {
            Err(failed @ NoOutput::Failed(..)) => {
                return self.begin_call(timeout).await.and(Err(failed));
            }
            prepared => prepared?,
        };
        if call.capabilities.runs_on_agent(input["to"].as_str()) {
            return Box::pin(self.post_task(call, input, &secrets)).await;
        }

        let (receiver, turn) =
            (receiver_of(call, &input, &self.scope, &secrets), self.turn.clone());
        let own = turn
            .as_ref()
            .filter(|it| it.receiver == receiver.id && !it.is_in_use.swap(true, Relaxed));
        self.has_yielded_turn =
            own.is_none() && turn.as_ref().is_some_and(|it| it.receiver == receiver.id);
        let outcome = self.call_in_slot((call, input), &receiver, &secrets, own.is_some()).await;
        own.inspect(|turn| turn.is_in_use.store(false, Relaxed));
        outcome
    }

    async fn call_in_slot(
        &mut self,
        (call, input): (&Call, Value),
        receiver: &Subject,
        secrets: &SecretValues,
        has_slot: bool,
    ) -> Outcome {
        let (gates, timeout) = (&self.runner.gates, call_timeout(self.place.step, call));
        let workflow = self.origin().workflow_id.clone();
        let _slot = if has_slot {
            None
        } else if self.turn.is_none()
            && self.deadline.0.is_some()
            && gates.is_slow(receiver).await?
        {
            return Err(self.hand_over(receiver));
        } else {
            Some(
                gates
                    .slot(&receiver.id, &workflow)
                    .await
                    .ok_or_else(|| self.hand_over(receiver))?,
            )
        };
        let permission = self.pass_gates(Some(receiver), timeout).await?;
        let outbound = match self.begin_call(timeout).await {
            Ok(outbound) => ActionCall { input, ..outbound },
            Err(stopped) => {
                Box::pin(gates.give_back(&receiver.name, permission.pass)).await;
                return Err(stopped);
            }
        };
        match self.call_receiver(call, (receiver, permission), secrets, outbound).await {
            Err(CallError::NotBegun) => {
                // It has to pass its gates again.
                self.record.withdraw_attempt();
                Err(self.hand_over(receiver))
            }
            called => self.after_call(called).await,
        }
    }

    async fn secrets(&self, call: &Call) -> Result<SecretValues, NoOutput> {
        let mut secrets = self.runner.caller.secrets_named(call.secrets()).await?;
        for link in call.links() {
            Box::pin(self.runner.links.add_address(&mut secrets, &self.keyed, link)).await?;
        }
        Ok(secrets)
    }

    async fn input(&self, call: &Call, secrets: &SecretValues) -> Result<Value, NoOutput> {
        let input = call.render(&self.scope, secrets, &self.body)?;
        if call.capabilities.attachments.is_none() {
            return Ok(input);
        }
        let (workflow, key) = (&self.origin().workflow_id, &self.idempotency_key);
        Ok(Box::pin(self.runner.attachments.with_attachments(workflow, &input, &self.body, key))
            .await?)
    }

    /// Counts the attempt. Reading a secret or passing a gate can outlast the lease, so that is
    /// checked again.
    async fn begin_call(&mut self, timeout: Duration) -> Result<ActionCall, NoOutput> {
        self.check_time(timeout)?;
        self.effects.has_acted = true;
        let (records, step, record) = (&self.runner.records, self.place.step, &mut self.record);
        let now = records.now();
        record.status = StepStatus::Running;
        if record.cursor().pending.is_none() {
            record.attempts += 1 + self.lost_leases;
            record.cursor().until = step.timeout.map(|timeout| after(now, timeout));
        }
        let cursor = record.cursor();
        cursor.calls_at = None;
        let failed_executions = cursor.failed_executions;
        // For work that is pending elsewhere, that was at an earlier call.
        let began_at =
            cursor.until.zip(step.timeout).and_then(|(end, it)| end.checked_sub(it).ok());
        let pending = records.load_value(cursor.pending.as_ref()).await?;
        self.effects.trace.began_at = began_at.or(Some(now));
        let blank = blank_call(self.idempotency_key.clone(), self.origin().hops, now, timeout);
        let (run, trigger) =
            (Some(self.run()?.id.to_string()), Some(self.origin().trigger.clone()));
        let pending = Some(pending).filter(|state| !state.is_null());
        Ok(ActionCall {
            run,
            trigger,
            step: step.name.clone(),
            failed_executions,
            pending,
            ..blank
        })
    }

    async fn after_call(&mut self, mut called: Result<Progress, CallError>) -> Outcome {
        if let Err(CallError::Failed(failure)) = &mut called {
            self.effects.trace.exchange = failure.exchange.take();
        }
        let (records, step) = (&self.runner.records, self.place.step);
        let service = || (Remote::Service { chance: records.draw() }, Cause::Execution);
        let pending = self.record.cursor().pending.clone();
        match called {
            Ok(Progress::Done(output)) => Ok(output.to_string()),
            Ok(Progress::Pending { state }) => {
                Box::pin(self.follow(&state, service(), execution_of(step))).await
            }
            // A look that fails says nothing about the execution, so it is no attempt.
            Err(CallError::Failed(failure))
                if pending.is_some() && failure.severity == Severity::Transient =>
            {
                let state = records.load_value(pending.as_ref()).await?;
                let cause = clip(&failure.message, MAX_CAUSE_BYTES);
                let waiting_for =
                    format!("{}; the last look at it failed: {cause}", execution_of(step));
                Box::pin(self.follow(&state, service(), waiting_for)).await
            }
            Err(CallError::Failed(failure)) if failure.is_unavailable => {
                let (retry_after, is_down) = (failure.retry_after, self.effects.down.is_some());
                Err(NoOutput::Failed(Fault::Unavailable { retry_after, is_down }, failure.message))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Asks how the work that the step started elsewhere is going. No gate stops that.
    async fn look_at_pending(&mut self, call: &Call, outbound: ActionCall) -> Outcome {
        let runner = self.runner;
        if let Some(state) = outbound.pending.as_ref().filter(|_| call.capabilities.on_agent) {
            let progress = runner.tasks.follow(self.run()?, state).await?;
            return self.after_task(progress).await;
        }
        let secrets = self.secrets(call).await?;
        let outbound =
            ActionCall { input: call.render(&self.scope, &secrets, &self.body)?, ..outbound };
        self.after_call(runner.caller.call(call, &secrets, outbound).await).await
    }

    async fn post_task(&mut self, call: &Call, input: Value, secrets: &SecretValues) -> Outcome {
        if let Some(pool) = &self.file.workflow.agent
            && !matches!(self.run()?.agent_claim, Some(AgentClaim::Holding { .. }))
        {
            let pool = self.pool_to_return_to(pool).await?;
            return Err(self.await_agent(pool, None));
        }
        let (step, timeout) = (self.place.step, call_timeout(self.place.step, call));
        self.pass_gates(None, timeout).await?;
        let (outbound, task) = (self.begin_call(timeout).await?, task(call, input)?);
        let progress =
            self.runner.tasks.post(self.run()?, &outbound, (&task, secrets), step.timeout).await?;
        self.after_task(progress).await
    }

    /// The agent that the run had before. Another will do only if that is away and has done nothing for it.
    async fn pool_to_return_to(&self, pool: &str) -> Result<String, NoOutput> {
        let run = self.run()?;
        let Some(name) = run.agent.as_ref().filter(|_| run.has_lent_agent) else {
            return Ok(pool.into());
        };
        let (records, is_tied) = (&self.runner.records, self.is_tied_to_agent);
        match records.peek::<AgentRecord>(&keys::agent(name)).await? {
            Some(agent) if is_tied || agent.is_present(records.now()) => Ok(agent.name),
            None if is_tied => Err(NoOutput::permanent(format!(
                "the agent `{name}`, which did the run's earlier tasks, has been removed"
            ))),
            _ => Ok(pool.into()),
        }
    }

    fn await_agent(&mut self, pool: String, lost: Option<String>) -> NoOutput {
        self.record.status = StepStatus::Waiting;
        let (until, waiting_for) =
            (after(self.runner.records.now(), LOOK_FOR_AGENT), format!("an agent of `{pool}`"));
        NoOutput::Blocked(Box::new(Block {
            cause: Cause::Agent { pool, lost },
            until,
            waiting_for,
        }))
    }

    async fn after_task(&mut self, progress: TaskProgress) -> Outcome {
        match progress {
            TaskProgress::Done(output) => Ok(output.to_string()),
            TaskProgress::Failed(failure) => Err(CallError::Failed(failure).into()),
            TaskProgress::Pending(state) => {
                let agent = self.run()?.agent.as_deref().unwrap_or_default();
                let waiting_for =
                    format!("the agent `{agent}` to finish step `{}`", self.place.step.name);
                self.follow(&state, (Remote::Agent, Cause::Task), waiting_for).await
            }
            TaskProgress::Untaken(pool) => {
                self.record.withdraw_attempt();
                let run = self.run()?;
                let lost = match &run.agent_claim {
                    Some(AgentClaim::Holding { hold, .. }) => Some(hold.clone()),
                    _ => None,
                };
                let pool =
                    if run.has_lent_agent { self.pool_to_return_to(&pool).await? } else { pool };
                Err(self.await_agent(pool, lost))
            }
        }
    }

    /// Waits for work that goes on elsewhere, or stops it if the step's `timeout` has passed.
    pub(super) async fn follow(
        &mut self,
        state: &Value,
        (remote, cause): (Remote, Cause),
        waiting_for: String,
    ) -> Outcome {
        let (now, step) = (self.runner.records.now(), self.place.step);
        let cursor = self.record.cursor();
        let until = cursor.follow(state, remote, now);
        if until <= now {
            self.runner.abandon(self.keyed.run()?, step, cursor).await?;
            cursor.abandon();
            let timeout = format_duration(step.timeout.unwrap_or_default());
            return Err(NoOutput::Failed(Fault::Execution, format!("timed out after {timeout}")));
        }
        // A service has a quota for looks, and tells nobody when it is done.
        cursor.calls_at = matches!(cause, Cause::Execution).then_some(until);
        self.record.status = StepStatus::Waiting;
        Err(NoOutput::Blocked(Box::new(Block { cause, until, waiting_for })))
    }
}
