//! The `workflow` action: starts a run of another workflow, and follows it to its end.
//!
//! Invariant: a run that is waited for is named in its parent's record before it is sent. So a
//! cancel finds it, or else it finds as it begins that it is not wanted.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tripline_records::{Error, KeyedEntry, OWN_WORK, Result};
use tripline_rules::{
    ErrorSource, Fault, Item, Json, Outcome as EventOutcome, Parent, Remote, RunId, StartedBy,
    Status, StepStatus, after,
};
use tripline_workflow::ChildRun;

use super::Runner;
use super::attempt::{Attempt, NoOutput, Outcome};
use super::blocked::Cause;
use crate::arrival::Target;
use crate::intake::{Incoming, MAX_HOPS};

/// How long a cancel waits for a run that has been sent to be recorded.
const PATIENCE: Duration = Duration::from_secs(3);

/// The step's pending work.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    ToStart,
    ToRetry,
    Started,
}

impl Stage {
    fn stored(self) -> Value {
        json!(self)
    }
}

/// What a person would be refused for is the step's failure.
fn refusal(error: Error) -> NoOutput {
    match error {
        Error::Invalid(why)
        | Error::Conflict(why)
        | Error::TooLarge(why)
        | Error::NotFound(why)
        | Error::Forbidden(why) => NoOutput::permanent(why),
        other => other.into(),
    }
}

impl Attempt<'_> {
    pub(super) async fn run_child(&mut self, child: &ChildRun) -> Outcome {
        self.check_time(OWN_WORK)?;
        let (records, cursor) = (&self.runner.records, self.record.cursor());
        let stage = records.load_value(cursor.pending.as_ref()).await?;
        let found = match &cursor.child {
            Some(id) => records.txn().entry(&id.0).await?,
            None => None,
        };
        match (Option::<Stage>::deserialize(stage).map_err(Error::from)?, found) {
            (None, found) => return self.begin_child(child, found).await,
            (Some(Stage::ToStart), None) => {
                let (target, item) = self.child_event(child).await?;
                // Its workflow or trigger may have been replaced since.
                let id = Some(RunId(item.id.0.clone()));
                if std::mem::replace(&mut self.record.cursor().child, id.clone()) != id {
                    return Err(NoOutput::Commit);
                }
                self.send(&target, item).await?;
            }
            (Some(Stage::ToRetry), Some(found)) => self.retry_child(&found.run()?.id).await?,
            (_, Some(found)) => {
                if let Some(outcome) = self.result_of(child, found).await? {
                    return outcome;
                }
            }
            (_, None) => {}
        }
        let id = self.record.cursor().child.as_ref().map(ToString::to_string).unwrap_or_default();
        let (remote, state) = (Remote::Service { chance: records.draw() }, Stage::Started.stored());
        self.follow(&state, (remote, Cause::Child), format!("{id} of `{}`", child.workflow)).await
    }

    /// `earlier` is what an earlier attempt started.
    async fn begin_child(&mut self, child: &ChildRun, earlier: Option<KeyedEntry>) -> Outcome {
        self.pass_gates(None, OWN_WORK).await?;
        self.record.attempts += 1;
        self.record.status = StepStatus::Running;
        let (target, item) = self.child_event(child).await?;
        let (mut id, mut stage) = (RunId(item.id.0.clone()), Stage::ToStart);
        if !child.is_awaited {
            self.effects.has_acted = true;
            return self.send(&target, item).await.map(|()| json!({"run": id}).to_string());
        }
        if let Some(run) =
            earlier.and_then(|it| it.entry.run).filter(|run| !run.stopped_at_its_trigger())
        {
            (id, stage) = (run.id, Stage::ToRetry);
        }
        let (now, cursor) = (self.runner.records.now(), self.record.cursor());
        cursor.until = self.place.step.timeout.map(|timeout| after(now, timeout));
        (cursor.child, cursor.pending) = (Some(id), Some(Json::of(&stage.stored())));
        Err(NoOutput::Commit)
    }

    /// The event that starts the run. It is the same for every try of one attempt.
    async fn child_event(&mut self, child: &ChildRun) -> Result<(Target, Item), NoOutput> {
        let name = format!("{}-{}", self.idempotency_key, self.record.cursor().failed_executions);
        let (records, own) = (&*self.runner.records, self.origin());
        if own.hops >= MAX_HOPS {
            let why = format!(
                "workflows have started one another {MAX_HOPS} times, which is the limit of hops"
            );
            return Err(NoOutput::permanent(why));
        }
        let record = records.workflow_if(&child.workflow, |it| it.live.is_some()).await?;
        let Some((record, live)) = record.as_ref().and_then(|it| Some((it, it.live.as_ref()?)))
        else {
            return Err(NoOutput::permanent(format!(
                "no workflow `{}` is published",
                child.workflow
            )));
        };
        let (file, user) = (records.file(&live.file).await?, self.user().await?);
        let allowed = records.fresh_team().await?.check_start(&user, &file.workflow);
        allowed.map_err(|why| {
            NoOutput::permanent(format!("cannot start `{}`: {why}", child.workflow))
        })?;

        let inputs = match child.inputs.as_ref().map(|it| it.render(&self.scope)).transpose()? {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(inputs)) => inputs,
            Some(_) => return Err(NoOutput::permanent("`inputs` must give a map")),
        };
        let body = match &child.event {
            Some(event) => event.render(&self.scope)?.to_string().into(),
            None => self.body.clone(),
        };
        let (trigger, _) =
            file.workflow.pick_trigger(child.trigger.as_deref()).map_err(NoOutput::permanent)?;
        let mut target = Target::live(records, record, live, trigger).await?;
        target.start_by_hand(&user, inputs, &body).map_err(refusal)?;
        let origin = &mut target.origin;
        origin.started_by = StartedBy { kind: "workflow".to_owned(), name: own.workflow.clone() };
        origin.parent =
            Some(Parent { run: self.run()?.id.clone(), waits: child.is_awaited }.into());
        origin.hops = own.hops + 1;
        let incoming = Incoming { name: &name, id: Some(&name), body, ..Incoming::default() };
        let item = target.arrival(records).await?.only_item(&incoming)?;
        Ok((target, item))
    }

    /// Whom the run runs as.
    async fn user(&self) -> Result<String, NoOutput> {
        let origin = self.origin();
        if let Some(user) = &origin.user {
            return Ok(user.clone());
        }
        let record =
            self.runner.records.workflow_if(&origin.workflow, |it| it.id == origin.workflow_id);
        let user =
            record.await?.and_then(|it| Some(it.listeners.get(&origin.trigger)?.run_as.clone()));
        user.ok_or_else(|| {
            NoOutput::permanent("the run's trigger has been removed, so it runs as nobody")
        })
    }

    async fn send(&self, target: &Target, item: Item) -> Result<(), NoOutput> {
        let arrival = target.arrival(&self.runner.records).await?;
        Ok(self.runner.intake.dispatch(&arrival, vec![item]).await?)
    }

    /// Has the run go on from where it stopped, unless somebody has seen to that.
    async fn retry_child(&self, id: &RunId) -> Result<(), NoOutput> {
        let Runner { records, lifecycle, .. } = self.runner;
        let retried = records.retrying(|| async {
            let mut txn = records.txn();
            let Some(mut keyed) = txn.whole_entry(&id.0).await? else { return Ok(true) };
            let run = keyed.run()?;
            if !run.status.can_be_retried() || !run.is_settled() {
                return Ok(!run.status.can_be_retried());
            }
            lifecycle.retry(&mut txn, &mut keyed, self.run()?.is_forced).await?;
            records.put_entry(&mut txn, &mut keyed).await?;
            txn.commit().await.map(|()| true)
        });
        match retried.await {
            Ok(true) => Ok(()),
            Ok(false) => Err(NoOutput::Failed(Fault::Execution, format!("{id} has yet to stop"))),
            Err(Error::Conflict(why)) => {
                Err(NoOutput::permanent(format!("retry {id} first: {why}")))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// `None` while the run is unfinished.
    async fn result_of(&self, child: &ChildRun, found: KeyedEntry) -> Result<Option<Outcome>> {
        let failed = |why: String| Some(Err(NoOutput::Failed(Fault::Execution, why)));
        let Some(mut run) = found.entry.run else {
            let event = found
                .entry
                .event
                .filter(|it| it.outcome != EventOutcome::Error || it.retry_at.is_none());
            return Ok(event.and_then(|event| {
                let (name, outcome) = (&child.workflow, event.outcome.as_str());
                failed(format!(
                    "`{name}` started no run; its event is `{outcome}`. {}",
                    event.reason
                ))
            }));
        };
        if matches!(run.status, Status::Succeeded | Status::Ended) {
            self.runner.records.read_step_pages(&mut run).await?;
            let output = self.runner.records.load_optional(run.output()).await?;
            return Ok(Some(Ok(output.as_deref().unwrap_or("null").to_owned())));
        }
        Ok(run.error.filter(|_| run.status.is_final()).and_then(|error| {
            let ending = if run.status == Status::Failed {
                "failed".into()
            } else {
                format!("was {}", run.status.as_str())
            };
            // A chain of workflows would otherwise push the cause out of the message.
            let cause =
                error.message.rsplit_once(CAUSE).map_or(&*error.message, |(_, cause)| cause);
            failed(format!("{} of `{}` {ending}{CAUSE}{cause}", run.id, child.workflow))
        }))
    }
}

const CAUSE: &str = ", because: ";

impl Runner {
    pub(super) async fn cancel_child(&self, parent: &RunId, child: &RunId) -> Result<()> {
        let look = || async { self.records.txn().entry(&child.0).await };
        self.records.watch_entry(&child.0, (Duration::ZERO, PATIENCE), look).await;
        self.records
            .retrying(|| async {
                let mut txn = self.records.txn();
                let is_unfinished =
                    |it: &KeyedEntry| it.run().is_ok_and(|run| !run.status.is_final());
                let Some(mut keyed) = txn.entry(&child.0).await?.filter(is_unfinished) else {
                    return Ok(());
                };
                self.lifecycle
                    .cancel(&mut txn, &mut keyed, ErrorSource::Step, &unwanted(parent))
                    .await?;
                self.records.put_entry(&mut txn, &mut keyed).await?;
                txn.commit().await
            })
            .await
    }

    /// Cancels a run that is about to begin, if its parent stopped waiting before it was recorded.
    pub(super) async fn cancel_if_unwanted(&self, keyed: &mut KeyedEntry) -> Result<()> {
        let (run, parent) = (keyed.run()?, keyed.entry.origin.parent.as_ref());
        let Some(parent) = parent.filter(|it| it.waits && run.fence == 1 && !run.status.is_final())
        else {
            return Ok(());
        };
        let waiting = self.records.txn().entry(&parent.run.0).await?.and_then(|it| it.entry.run);
        let is_wanted = waiting.filter(|it| !it.status.is_final()).is_some_and(|it| {
            it.pending_steps()
                .flat_map(|it| &it.cursor)
                .any(|it| it.child.as_ref() == Some(&run.id))
        });
        if !is_wanted {
            let reason = unwanted(&parent.run);
            keyed.entry.cancel_run(ErrorSource::Step, &reason, self.records.now());
        }
        Ok(())
    }
}

fn unwanted(parent: &RunId) -> String {
    format!("{parent}, which started it, no longer waits for it.")
}
