//! One go at an action that takes time: a call, a script, or the start of another run.
//!
//! It works on a copy of its step's record, so that several can be under way in one run.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tripline_ports::{Failure, ScriptCall, Severity};
use tripline_records::{Deadline, Error, File, KeyedEntry, OWN_WORK, Result};
use tripline_rules::{Fault, Origin, Place, Run, StepRecord, Subject, after};
use tripline_workflow::{EvalError, Scope, Script, StepKind};

use super::Runner;
use super::attempts::Trace;
use super::blocked::Block;
use crate::connect::CallError;

/// What must be left of a lease after a call, to commit its result.
const COMMIT_MARGIN: Duration = Duration::from_secs(10);

/// An action's output is JSON text.
pub(super) type Outcome = Result<String, NoOutput>;

pub(super) enum NoOutput {
    Failed(Fault, String),
    Blocked(Box<Block>),
    /// The run has to be committed first.
    Commit,
    /// This process has no time or no room for it.
    Leave,
    /// The store or another port failed, which never counts as an attempt.
    Broken(Error),
}

impl NoOutput {
    pub fn permanent(message: impl Into<String>) -> Self {
        Self::Failed(Fault::Permanent, message.into())
    }
}

impl From<Error> for NoOutput {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl From<EvalError> for NoOutput {
    fn from(error: EvalError) -> Self {
        Self::permanent(error.to_string())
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

/// What the queue of calls has given a run, which its attempts share.
pub(super) struct Turn {
    /// The receiver for which it has one slot.
    pub receiver: String,
    pub is_in_use: AtomicBool,
    /// It may have been woken by a gate, which has yet to hear from it.
    pub is_awaited: AtomicBool,
}

pub(super) struct Attempt<'e> {
    pub runner: &'e Runner,
    pub file: &'e File,
    pub deadline: Deadline,
    /// The run's entry when the attempt began, without its steps.
    pub keyed: Arc<KeyedEntry>,
    pub turn: Option<Arc<Turn>>,
    /// Another branch is using that. If all of them wrote to the gate, each pass would come too late.
    pub has_yielded_turn: bool,
    pub place: Place<'e>,
    pub record: StepRecord,
    pub idempotency_key: String,
    pub scope: Scope,
    /// What a call sends by default.
    pub body: Arc<str>,
    /// Each of these may have made the call already, so each counts as an attempt at it.
    pub lost_leases: u32,
    /// The run has had a task done on its agent, which may have left something there.
    pub is_tied_to_agent: bool,
    pub effects: Effects,
}

/// What an attempt has to tell its run, besides its outcome.
#[derive(Default)]
pub(super) struct Effects {
    /// It has done what must be committed before the next call.
    pub has_acted: bool,
    pub has_passed_gates: bool,
    /// Its receiver, if it found that to be down.
    pub down: Option<Subject>,
    pub trace: Trace,
}

impl Attempt<'_> {
    pub fn origin(&self) -> &Origin {
        &self.keyed.entry.origin
    }

    pub fn run(&self) -> Result<&Run> {
        self.keyed.run()
    }

    pub async fn make(&mut self) -> Outcome {
        let step = self.place.step;
        // Boxed, so that a plain run's task stays small.
        match &step.action {
            StepKind::Call(call) => self.call(call).await,
            StepKind::Script(script) => Box::pin(self.run_script(script)).await,
            StepKind::Workflow(child) => Box::pin(self.run_child(child)).await,
            other => Err(Error::Damaged(format!("`{}` makes no attempt", other.kind())).into()),
        }
    }

    /// Stops unless the process and the lease will both outlast work of this length.
    pub fn check_time(&self, length: Duration) -> Result<(), NoOutput> {
        let now = self.runner.records.now();
        if self.runner.shutdown.has_begun() || !self.deadline.allows(length, now) {
            return Err(NoOutput::Leave);
        }
        match &self.run()?.lease {
            Some(lease) if after(now, length + COMMIT_MARGIN) <= lease.until => Ok(()),
            _ => Err(NoOutput::Commit),
        }
    }

    async fn run_script(&mut self, script: &Script) -> Outcome {
        self.check_time(OWN_WORK)?;
        let Runner { records, connectors, .. } = self.runner;
        let lacking = || NoOutput::permanent("this build of tripline cannot run a `script`");
        let scripts = connectors.scripts.as_ref().ok_or_else(lacking)?;
        let mut call = ScriptCall {
            source: script.source.clone(),
            variables: Vec::new(),
            steps: None,
            chance: script.may_vary.then(|| (records.now(), records.draw())),
            workflow: self.origin().workflow_id.clone(),
        };
        for name in &script.variables {
            match *name {
                "steps" => call.steps = Some(self.scope.fields(name).to_vec()),
                _ => call.variables.push((name, self.scope.shared(name)?)),
            }
        }
        let returned = scripts.run(call).await.ok_or(NoOutput::Leave)?;
        self.record.attempts += 1;
        // After a crash it could give the next call another body under the same key.
        self.effects.has_acted = script.may_vary;
        returned.map_err(NoOutput::permanent)
    }
}
