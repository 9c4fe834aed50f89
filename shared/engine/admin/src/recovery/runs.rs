//! Cancels, retries and reorders runs.

use tripline_records::{Error, KeyedEntry, Result, Txn, keys};
use tripline_rules::{Actor, Entry, ErrorSource, Gate, Json, Origin, OverlapRule, Version};
use tripline_runtime::arrival::arrival;
use tripline_runtime::workflows::why_stopped;

use super::Recovery;
use crate::history::listed_run;
use crate::wire::{RetryOptions, RunView};

/// What an operation is for: to be done and waited for, done, or only tried for size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Single,
    Bulk,
    DryRun,
}

impl Recovery {
    async fn save(&self, mut txn: Txn<'_>, mut keyed: KeyedEntry, mode: Mode) -> Result<()> {
        self.records.put_entry(&mut txn, &mut keyed).await?;
        if mode == Mode::DryRun { Ok(()) } else { txn.commit().await }
    }

    pub async fn cancel_run(&self, id: &str) -> Result<RunView> {
        self.cancel(id, Mode::Single).await?;
        self.history.run(id).await
    }

    pub(super) async fn cancel(&self, id: &str, mode: Mode) -> Result<()> {
        let attempt = || async {
            let mut txn = self.records.txn();
            let mut keyed = listed_run(&mut txn, id).await?;
            let status = keyed.run()?.status;
            if status.is_final() {
                let status = status.as_str();
                return Err(Error::conflict(format!("the run has already finished: {status}")));
            }
            self.lifecycle
                .cancel(&mut txn, &mut keyed, ErrorSource::Operator, "It was cancelled.")
                .await?;
            self.save(txn, keyed, mode).await
        };
        self.records.retrying(attempt).await
    }

    pub async fn prioritize_run(&self, id: &str) -> Result<RunView> {
        let attempt = || async {
            let mut txn = self.records.txn();
            let mut keyed = listed_run(&mut txn, id).await?;
            self.lifecycle.move_to_front(&mut txn, &mut keyed).await?;
            self.save(txn, keyed, Mode::Single).await
        };
        self.records.retrying(attempt).await?;
        self.history.run(id).await
    }

    pub async fn retry_run(
        &self,
        actor: &Actor,
        id: &str,
        options: RetryOptions,
    ) -> Result<RunView> {
        self.retry(actor, id, options, Mode::Single).await?;
        self.history.run(id).await
    }

    pub(super) async fn retry(
        &self,
        actor: &Actor,
        id: &str,
        options: RetryOptions,
        mode: Mode,
    ) -> Result<()> {
        self.records.retrying(|| async {
            let mut txn = self.records.txn();
            let mut keyed = listed_run(&mut txn, id).await?;
            let run = keyed.run()?;
            // In bulk it would undo the gradual return of a receiver.
            if run.waits_to_call() && mode == Mode::Single {
                return self.try_now(txn, keyed, options).await;
            }
            if !run.status.can_be_retried() {
                let status = run.status.as_str();
                return Err(Error::conflict(format!(
                    "only a failed, cancelled or dropped run can be retried, or one that waits to try again, and this one is {status}"
                )));
            }
            if !run.is_settled() {
                return Err(Error::conflict("the run's last call is still under way; try again shortly"));
            }
            if options.live || run.stopped_at_its_trigger() {
                self.check_use_of_live(actor, &keyed.entry.origin).await?;
            }
            // A run that failed at its trigger is retried by taking its event through that again.
            if run.stopped_at_its_trigger() {
                if !keyed.entry.can_be_decided_again() {
                    return Err(Error::conflict("its event has since been used by another run"));
                }
                let origin = self.live_origin(&keyed.entry).await?;
                return self.requeue(&keyed, origin, options.force, mode, None).await.map(drop);
            }
            if options.live {
                self.move_to_live(&mut keyed).await?;
            }
            self.lifecycle.retry(&mut txn, &mut keyed, options.force).await?;
            self.save(txn, keyed, mode).await
        })
        .await
    }

    /// Ends a run's wait for its next try. A hold and a connection's limits still apply.
    async fn try_now(
        &self,
        txn: Txn<'_>,
        mut keyed: KeyedEntry,
        options: RetryOptions,
    ) -> Result<()> {
        if options.live {
            return Err(Error::conflict(
                "a run that has not ended keeps its version; cancel it, then retry it with `live`",
            ));
        }
        let run = keyed.run_mut()?;
        for waiting in &run.waiting {
            let gate = self.records.peek::<Gate>(&keys::gate(&waiting.gate)).await?;
            if let Some(gate) = gate.filter(|gate| gate.holds.is_held()) {
                return Err(Error::conflict(format!("{} is held; release it", gate.subject)));
            }
        }
        run.end_back_offs();
        (run.wake_at, run.is_hurried) = (Some(txn.now), true);
        self.save(txn, keyed, Mode::Single).await
    }

    pub(super) async fn check_use_of_live(&self, actor: &Actor, origin: &Origin) -> Result<()> {
        let Some(live) = self.on_live_version(origin).await? else { return Ok(()) };
        self.access.check_use(actor, &self.records.file(&live.file).await?.workflow).await
    }

    /// `origin` as it would be if the live version had accepted it, if that has its trigger.
    pub(super) async fn on_live_version(&self, origin: &Origin) -> Result<Option<Origin>> {
        let record = self.records.find_workflow(&origin.workflow).await?;
        let record = record.filter(|record| record.id == origin.workflow_id);
        let live = record.as_ref().and_then(|record| record.listener(&origin.trigger));
        if let Some(cause) = live.and_then(|(listener, _)| listener.stopped.as_deref())
            && !origin.by_hand()
        {
            return Err(Error::conflict(format!("its trigger is stopped: {}", why_stopped(cause))));
        }
        Ok(live.filter(|(listener, _)| !listener.disabled).map(|(_, live)| Origin {
            version: Version::Number(live.version),
            file: live.file.clone(),
            ..origin.clone()
        }))
    }

    async fn live_origin(&self, entry: &Entry) -> Result<Origin> {
        self.on_live_version(&entry.origin).await?.ok_or_else(|| not_live(entry))
    }

    /// Steps that it has finished are recognised by name, and not run again.
    async fn move_to_live(&self, keyed: &mut KeyedEntry) -> Result<()> {
        let origin = self.live_origin(&keyed.entry).await?;
        let file = self.records.file(&origin.file).await?;
        if !file.workflow.triggers.contains_key(&origin.trigger) {
            return Err(not_live(&keyed.entry));
        }
        let earlier = self.records.file(&keyed.entry.origin.file).await?;
        let arrival = arrival(&self.records, &file, origin.clone(), None).await?;
        let inputs = arrival.inputs.map_err(Error::Conflict)?;
        let overlap_key = match OverlapRule::of(&file.workflow, &origin.trigger) {
            Some(OverlapRule { overlap, .. }) => {
                Some(self.lifecycle.overlap_key_under(overlap, &file, (keyed, None), &file).await?)
            }
            None => None,
        };

        let run = keyed.run_mut()?;
        run.overlap_key = overlap_key;
        run.inputs = (!inputs.is_empty()).then(|| Json::of(&inputs.into()));
        run.change_steps(&earlier.workflow, &file.workflow);
        keyed.entry.origin = origin;
        Ok(())
    }
}

fn not_live(entry: &Entry) -> Error {
    let Origin { workflow, trigger, .. } = &entry.origin;
    Error::conflict(format!(
        "the live version of `{workflow}` has no enabled trigger `{trigger}`, or the workflow has been deleted since"
    ))
}
