//! Advances a leased run in memory, until something has to be committed.
//!
//! Invariant: at most one outbound call is made between two commits, and it ends before the lease.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;
use tripline_ports::{Failure, Severity};
use tripline_records::{Deadline, Error, File, KeyedEntry, Result};
use tripline_rules::screening::MailboxId;
use tripline_rules::{
    AfterFailure, Closure, Fault, NextStep, RunError, Status, StepRecord, StepStatus, Subject,
    after,
};
use tripline_workflow::{
    EvalError, OnError, Scope, SourceKind, Step, StepKind, Wait, format_duration,
};

use super::Runner;
use super::attempts::{Trace, Uncommitted};
use super::scope::Context;
use crate::connect::CallError;
use crate::mailbox::{Look, SignalWindow};

/// Why the run has to be committed.
pub(super) enum Stop {
    /// It goes on, under a renewed lease.
    Renew,
    Park {
        until: Timestamp,
        waiting_for: Option<String>,
    },
    AwaitSignal {
        mailbox: String,
        posted: u64,
        until: Timestamp,
        waiting_for: String,
    },
    /// It waits to be let through, and looks again by itself at `until`.
    AwaitGate {
        gate: Subject,
        closure: Closure,
        until: Timestamp,
    },
    /// Its agent has gone, and it needs one of this pool.
    AwaitAgent {
        pool: String,
    },
    Finish(Status, Option<RunError>),
}

/// One go at a step, or at one item of its loop. Its output is JSON text.
pub(super) type Attempt = Result<String, NoOutput>;

pub(super) enum NoOutput {
    Failed(Fault, String),
    Stopped(Stop),
    /// The store or another port failed, which never counts as an attempt.
    Broken(Error),
}

impl From<Error> for NoOutput {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl From<EvalError> for NoOutput {
    fn from(error: EvalError) -> Self {
        Self::Failed(Fault::Permanent, error.to_string())
    }
}

impl From<CallError> for NoOutput {
    fn from(error: CallError) -> Self {
        let failed = |Failure { severity, message, retry_after, .. }| {
            let fault = match severity {
                Severity::Transient => Fault::Transient { retry_after },
                Severity::Execution => Fault::Execution,
                Severity::Permanent => Fault::Permanent,
            };
            Self::Failed(fault, message)
        };
        error.failure().map_or_else(Self::Broken, failed)
    }
}

pub(super) struct Work<'e> {
    pub runner: &'e Runner,
    pub file: &'e File,
    pub keyed: KeyedEntry,
    pub deadline: Deadline,
    /// No call has been made since the lease was last written.
    pub may_call: bool,
    /// Each of these may have made the next call already, so each counts as an attempt at it.
    pub lost_leases: u32,
    /// The receiver for which the queue of calls has given the run a slot.
    pub turn: Option<String>,
    /// It may have been woken by a gate, which has yet to hear from it.
    pub is_awaited: bool,
    /// The receiver of the last call, if that found it to be down.
    pub down: Option<Subject>,
    pub trace: Trace,
    pub failed: Uncommitted,
    context: Option<Context>,
    /// The step that the context was last brought up to date for, and its loop's items.
    current: Option<(&'e str, Option<Vec<Box<RawValue>>>)>,
}

impl<'e> Work<'e> {
    pub(super) fn new(
        runner: &'e Runner,
        file: &'e File,
        mut keyed: KeyedEntry,
        deadline: Deadline,
    ) -> Result<Self> {
        let lost_leases = keyed.run()?.lost_leases;
        let turn = keyed.run_mut()?.calls_next.take();
        Ok(Self {
            is_awaited: turn.is_some(),
            turn,
            down: None,
            runner,
            file,
            keyed,
            deadline,
            may_call: true,
            lost_leases,
            trace: Trace::default(),
            failed: Uncommitted::default(),
            context: None,
            current: None,
        })
    }

    pub(super) async fn advance(&mut self) -> Result<Stop> {
        loop {
            let run = self.keyed.run()?;
            let next = if run.status.is_final() {
                NextStep::Finish(run.status, run.error.clone())
            } else {
                run.next(&self.file.workflow.steps)
            };
            match next {
                NextStep::Finish(status, error) => {
                    self.abandon_pending().await?;
                    return Ok(Stop::Finish(status, error));
                }
                NextStep::Step(step) => {
                    if let Some(stop) = self.perform(step).await? {
                        return Ok(stop);
                    }
                }
            }
        }
    }

    pub(super) fn give_up(&mut self, error: RunError) -> Result<Stop> {
        let step = self.keyed.run_mut()?.steps.last_mut();
        if let Some(cursor) = step.and_then(|step| step.cursor.as_mut()) {
            cursor.pending = None;
        }
        Ok(Stop::Finish(Status::Failed, Some(error)))
    }

    /// The step being worked on, which is always the run's last.
    pub(super) fn record(&mut self) -> Result<&mut StepRecord> {
        let last = self.keyed.run_mut()?.steps.last_mut();
        last.ok_or_else(|| Error::Damaged("a run has no record of its step".to_owned()))
    }

    /// Makes one attempt at the step, or at its next item.
    async fn perform(&mut self, step: &'e Step) -> Result<Option<Stop>> {
        let (mut scope, mut body) = match self.enter(step).await {
            Ok(Some(entered)) => entered,
            Ok(None) => return self.record().map(StepRecord::skip).map(|()| None),
            Err(NoOutput::Failed(_, why)) => {
                self.record()?.fail_step(step, &why);
                return Ok(None);
            }
            Err(other) => return self.conclude(step, Err(other)),
        };
        let position = self.record()?.cursor().item;
        if let Some((_, Some(items))) = &self.current {
            let Some(item) = items.get(position) else {
                return Box::pin(self.finish_loop(step)).await.map(|()| None);
            };
            body = item.get().into();
            scope.set_json("item", body.clone());
        }

        let attempt = self.attempt(step, &scope, &body).await;
        if let Some(stop) = self.conclude(step, attempt)? {
            return Ok(Some(stop));
        }
        self.gather().await
    }

    async fn attempt(&mut self, step: &Step, scope: &Scope, body: &str) -> Attempt {
        match &step.action {
            StepKind::Log(text) => Ok(Value::String(text.render_text(scope)?).to_string()),
            StepKind::End { output: Some(output) } => Ok(output.render(scope)?.to_string()),
            StepKind::End { output: None } => Ok("null".to_owned()),
            StepKind::Sleep(duration) => self.sleep(*duration),
            StepKind::Wait(wait) => Box::pin(self.wait(wait, scope)).await,
            StepKind::Call(call) => self.call(step, call, scope, body).await,
        }
    }

    /// Gives the step a record, and returns its scope and default body unless it is skipped.
    async fn enter(&mut self, step: &'e Step) -> Result<Option<(Scope, Arc<str>)>, NoOutput> {
        self.keyed.run_mut()?.enter_step(step);
        let has_begun = self.record()?.has_begun();
        if !step.on.is_empty() && !step.on.contains(&self.keyed.entry.origin.trigger) {
            return Ok(None);
        }

        let context = match &mut self.context {
            Some(context) => context,
            None => self.context.insert(self.runner.context(self.file, &self.keyed).await?),
        };
        let is_new = self.current.as_ref().is_none_or(|(name, _)| *name != step.name);
        if is_new {
            self.runner.refresh(context, self.file, &self.keyed).await?;
            let condition = step.condition.as_ref().filter(|_| !has_begun);
            if !condition.map_or(Ok(true), |condition| condition.eval_bool(&context.scope))? {
                return Ok(None);
            }
        }
        let (scope, body) = (context.scope.clone(), context.body.clone());
        if is_new {
            self.current = Some((&step.name, self.items(step, &scope).await?));
        }
        Ok(Some((scope, body)))
    }

    fn conclude(&mut self, step: &Step, attempt: Attempt) -> Result<Option<Stop>> {
        let (now, chance) = (self.runner.records.now(), self.runner.records.draw());
        let trace = std::mem::take(&mut self.trace);
        if let Err(NoOutput::Failed(_, message)) = &attempt {
            let item = Some(self.record()?.cursor().item).filter(|_| step.for_each.is_some());
            self.failed.add(&mut self.keyed, (&step.name, item), trace, message, now)?;
        }
        let record = self.record()?;
        if matches!(step.action, StepKind::Log(_) | StepKind::End { .. }) {
            record.attempts += 1;
        }
        match attempt {
            Ok(output) => record.succeed(step, output),
            Err(NoOutput::Broken(error)) => return Err(error),
            Err(NoOutput::Stopped(stop)) => return Ok(Some(stop)),
            Err(NoOutput::Failed(fault, message)) => {
                if let AfterFailure::RetryAt(until) =
                    record.fail(step, fault, &message, now, chance)
                {
                    let mut waiting_for = format!("another attempt at step `{}`", step.name);
                    if let Some(receiver) = &self.down {
                        waiting_for += &format!(", as {receiver} was down");
                    }
                    let waiting_for = Some(waiting_for);
                    return Ok(Some(Stop::Park { until, waiting_for }));
                }
            }
        }
        self.down = None;
        Ok(None)
    }

    /// When the step's sleep or wait ends. The first call starts it.
    fn ends_at(&mut self, duration: Duration) -> Result<Timestamp> {
        let now = self.runner.records.now();
        let record = self.record()?;
        record.attempts += u32::from(record.cursor().until.is_none());
        record.status = StepStatus::Waiting;
        Ok(*record.cursor().until.get_or_insert(after(now, duration)))
    }

    fn sleep(&mut self, duration: Duration) -> Attempt {
        let until = self.ends_at(duration)?;
        if until <= self.runner.records.now() {
            return Ok("null".to_owned());
        }
        let waiting_for = Some(format!("its sleep to end, at {until:.0}"));
        Err(NoOutput::Stopped(Stop::Park { until, waiting_for }))
    }

    async fn wait(&mut self, wait: &Wait, scope: &Scope) -> Attempt {
        let until = self.ends_at(wait.timeout)?;
        let key = wait.key.as_ref().map(|key| key.eval_key(scope)).transpose()?.unwrap_or_default();
        let (entry, run) = (&self.keyed.entry, self.keyed.run()?);
        let own_event_at = entry.event.as_ref().map(|event| event.received_at);
        let since = own_event_at.or(run.bucket.map(|bucket| bucket.last_received_at));
        let mailbox = MailboxId::of(&entry.origin, &wait.checkpoint, &key);
        let has_timed_out = until <= self.runner.records.now();
        let lag = match &self.file.trigger(&entry.origin.trigger)?.source {
            // Without a key, nothing ties an earlier event to this run.
            SourceKind::Poll(poll) if !entry.origin.by_hand() && wait.key.is_some() => poll.every,
            _ => Duration::ZERO,
        };
        let span = SignalWindow { since: since.unwrap_or(entry.origin.created_at), lag, until };
        match self.runner.mailboxes.look(&mailbox, (&entry.origin, run), span).await? {
            Look::Found(found) => {
                let items = self.runner.mailboxes.take(found, self.keyed.run_mut()?).await?;
                Ok(format!(r#"{{"items":{items},"timed_out":false}}"#))
            }
            Look::Empty { posted } if !has_timed_out => {
                let waiting_for = format!("checkpoint `{}`, until {until:.0}", wait.checkpoint);
                Err(NoOutput::Stopped(Stop::AwaitSignal {
                    mailbox: mailbox.id,
                    posted,
                    until,
                    waiting_for,
                }))
            }
            Look::Empty { .. } if wait.on_timeout == OnError::Continue => {
                Ok(r#"{"items":[],"timed_out":true}"#.to_owned())
            }
            Look::Empty { .. } => {
                let (checkpoint, timeout) = (&wait.checkpoint, format_duration(wait.timeout));
                let message = format!("timed out: nothing came to `{checkpoint}` within {timeout}");
                Err(NoOutput::Failed(Fault::Permanent, message))
            }
        }
    }
}
