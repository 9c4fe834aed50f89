//! Gets a step's call its turn: past holds, outages and limits, and within its share of this process.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::Value;
use tripline_mask::Mask;
use tripline_ports::{ActionCall, Progress, Severity};
use tripline_rules::{
    Applicant, CallReport, Closure, FailedCall, Gate, Holds, Limits, StepStatus, Subject,
    SubjectKind,
};
use tripline_workflow::{Call, Request, Scope, format_duration};
use url::Url;

use super::attempt::{Attempt, NoOutput};
use super::blocked::{Block, Cause};
use crate::call::SecretValues;
use crate::connect::CallError;
use crate::gates::{Clearance, Entrance, Permission};

/// Its connection, its request's origin, or else what the step names as its target.
pub(super) fn receiver_of(
    call: &Call,
    input: &Value,
    scope: &Scope,
    secrets: &SecretValues,
) -> Subject {
    if let Some(name) = call.connection() {
        return Subject::connection(name);
    }
    let url = input["url"].as_str().filter(|_| call.kind() == Request::KIND);
    let Some(url) = url.and_then(|url| Url::parse(url).ok()) else {
        let target = call.target().and_then(|target| target.render_text(scope).ok());
        let name = format!("{} {}", call.kind(), target.unwrap_or_default());
        return Subject::new(SubjectKind::Target, name.trim_end());
    };
    let mut subject = Subject::new(SubjectKind::Origin, &url.origin().ascii_serialization());
    if !secrets.is_empty() {
        subject.name = Mask::new(secrets.values()).text(subject.name);
    }
    subject
}

impl Attempt<'_> {
    /// Has the run go on from the queue of calls.
    pub(super) fn hand_over(&self, receiver: &Subject) -> NoOutput {
        let (cause, until) = (Cause::Slot(receiver.id.clone()), self.runner.records.now());
        NoOutput::Blocked(Box::new(Block { cause, until, waiting_for: String::new() }))
    }

    /// Passes the workflow's gate and, if the call has a receiver, that one's.
    pub(super) async fn pass_gates(
        &mut self,
        receiver: Option<&Subject>,
        timeout: Duration,
    ) -> Result<Permission, NoOutput> {
        if let Some(since) = self.record.cursor().waiting_since() {
            // A hold starts the step's `retry.for` afresh.
            let holds = self.runner.gates.holds_of(&self.keyed.entry.origin, self.file).await?;
            if !Holds::time_held(&holds, since, self.runner.records.now()).is_zero() {
                self.record.cursor().forget_waiting();
            }
        }
        let (runner, entry, run) = (self.runner, &self.keyed.entry, self.keyed.run()?);
        let workflow = Subject::workflow(&entry.origin.workflow_id, &entry.origin.workflow);
        let applicant = Applicant {
            run: &run.id,
            order: &entry.arrival_order(),
            keeps_order: run.overlap_key.is_some() && run.slot.is_none(),
            is_hurried: run.is_hurried,
            was_woken: self.turn.is_some() && !self.has_yielded_turn,
        };
        let (mut permission, asked_at) = (Permission::default(), runner.records.now());
        for subject in [Some(&workflow), receiver].into_iter().flatten() {
            let limits = match subject.kind {
                SubjectKind::Connection => runner.caller.connections.limits(&subject.name).await?,
                _ => Limits::default(),
            };
            let tenant = &receiver.unwrap_or(&workflow).id;
            if let Some(turn) = self.turn.as_ref().filter(|_| subject.id == *tenant) {
                turn.is_awaited.store(false, Relaxed);
            }
            match runner.gates.enter((subject, limits), &applicant, timeout).await? {
                Entrance::Open(given) => permission = given,
                Entrance::Closed(closure) => {
                    if let (Closure::Limited, Some(at)) = (closure, permission.taken_at) {
                        let keep = |gate: &mut Gate, now| gate.keep_turn(applicant.run, at, now);
                        Box::pin(runner.gates.edit(&workflow, keep)).await?;
                    }
                    return Box::pin(self.wait_at(subject.clone(), closure, tenant.clone())).await;
                }
            }
        }
        self.record.cursor().queued_since = None;
        self.effects.has_passed_gates = true;
        Ok(Permission { asked_at, ..permission })
    }

    async fn wait_at<T>(
        &mut self,
        gate: Subject,
        closure: Closure,
        tenant: String,
    ) -> Result<T, NoOutput> {
        let stored = self.runner.gates.cached(&gate.id).await?;
        let outage = stored.and_then(|it| Some(it.breaker.down()?.since));
        let (now, step, record) = (self.runner.records.now(), self.place.step, &mut self.record);
        let until = record.wait_at_gate(step, closure, outage, now);
        if until <= now {
            let patience = format_duration(step.retry.unwrap_or_default().patience);
            let last = record.error.as_ref().map_or(String::new(), |error| format!(": {error}"));
            let message = format!("{gate} was down for {patience}{last}");
            return Err(NoOutput::permanent(message));
        }
        record.status = StepStatus::Waiting;
        self.runner.gates.note_wait(&self.keyed.entry.origin.workflow_id);
        let waiting_for = closure.waiting_for(&gate);
        Err(NoOutput::Blocked(Box::new(Block {
            cause: Cause::Gate { gate, closure, tenant },
            until,
            waiting_for,
        })))
    }

    /// Makes the call, and tells its receiver's gate how it went.
    pub(super) async fn call_receiver(
        &mut self,
        call: &Call,
        (receiver, Permission { is_probe, pass, asked_at, .. }): (&Subject, Permission),
        secrets: &SecretValues,
        outbound: ActionCall,
    ) -> Result<Progress, CallError> {
        let (runner, step, began_at) = (self.runner, self.place.step, self.runner.records.now());
        let gates = [self.keyed.entry.origin.workflow_id.as_str(), &receiver.id];
        let clearance = Clearance { pass, unheld: Some((gates, asked_at)) };
        let calling = runner.caller.call_holding(call, secrets, outbound, clearance);
        // Only a host with deadlines keeps a batch of messages until the slowest has ended.
        let called = match self.deadline.0 {
            Some(_) => Box::pin(runner.gates.timing(receiver, calling)).await,
            None => calling.await,
        };
        let failure = match &called {
            Err(CallError::Broken(_) | CallError::NotBegun) => return called,
            Err(CallError::Failed(failure)) if failure.severity == Severity::Transient => {
                Some(FailedCall {
                    cause: &failure.message,
                    is_unavailable: failure.is_unavailable && step.waits_out_outages(),
                    retry_after: failure.retry_after,
                    max_delay: step.retry.and_then(|retry| retry.max_delay),
                })
            }
            _ => None,
        };
        let report = CallReport { run: &self.keyed.run()?.id, began_at, is_probe, failure };
        self.effects.down = runner.gates.report(receiver, &report).await.then(|| receiver.clone());
        called
    }
}
