//! Ends a run and frees what it held, and deletes what an old one left.

use tripline_ports::Key;
use tripline_records::{KeyedEntry, Result, Txn, entry_folder, keys};
use tripline_rules::{DueWork, Entry, ErrorSource, Run, RunError, RunId, Status};

use super::others::set_present;
use super::parent::tell_parent;
use super::{Lifecycle, WAITED_TOO_LONG};
use crate::gates::leave_waitlists;
use crate::mailbox::{LISTED_AT_ONCE, stop_awaiting_cancel, stop_waiting};

/// How the queued run that takes a freed slot comes to be worked on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handover {
    /// It is leased to the caller, which saves a message and a commit for each run of a long queue.
    ToCaller,
    ByWakeUp,
}

impl Lifecycle {
    /// Ends a run that the caller holds the lease of. One that was cancelled meanwhile stays so.
    /// Returns the run that was handed over to the caller.
    pub(crate) async fn finish(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        (status, error): (Status, Option<RunError>),
        handover: Handover,
    ) -> Result<Option<KeyedEntry>> {
        let run = keyed.run_mut()?;
        if !run.status.is_final() {
            run.finish(status, error, txn.now);
        }
        run.lease = None;
        self.settle(txn, keyed, handover).await
    }

    pub async fn cancel(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        source: ErrorSource,
        reason: &str,
    ) -> Result<()> {
        let run = keyed.run()?;
        // Work that is under way has to stop before its slot can pass on.
        let is_at_rest = run.lease.is_none() && !run.has_pending_work();
        let fits_one_commit = run.mailboxes.len() <= LISTED_AT_ONCE;
        keyed.entry.cancel_run(source, reason, txn.now);
        if is_at_rest && fits_one_commit {
            self.settle(txn, keyed, Handover::ByWakeUp).await?;
        }
        Ok(())
    }

    /// Drops a run that has been queued for longer than `max_wait`.
    pub(super) async fn give_up(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        let (source, reason) = match keyed.run()?.agent_claim {
            Some(_) => (ErrorSource::Agent, "It waited for an agent for longer than `max_wait`."),
            None => (ErrorSource::Overlap, WAITED_TOO_LONG),
        };
        keyed.entry.drop_run(source, reason, txn.now);
        self.settle(txn, keyed, Handover::ByWakeUp).await.map(drop)
    }

    /// Drops a run that holds no slot, place or agent.
    pub(crate) async fn discard(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        source: ErrorSource,
        reason: &str,
    ) -> Result<()> {
        keyed.entry.drop_run(source, reason, txn.now);
        self.wrap_up(txn, keyed).await
    }

    /// Gives an event whose trigger could not be evaluated a run that has failed.
    pub(crate) async fn fail_at_trigger(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        reason: &str,
    ) -> Result<()> {
        let mut run = Run::new(RunId(keyed.event()?.id.0.clone()), None);
        run.finish(Status::Failed, Some(RunError::new(ErrorSource::Trigger, reason)), txn.now);
        keyed.entry.run = Some(run);
        self.wrap_up(txn, keyed).await
    }

    /// Frees everything in the commit that the run's final status is in, so no lock outlives it.
    async fn settle(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        handover: Handover,
    ) -> Result<Option<KeyedEntry>> {
        self.pool.release(txn, keyed).await?;
        let successor = self.release_slot(txn, keyed, handover).await?;
        self.wrap_up(txn, keyed).await?;
        Ok(successor)
    }

    /// Settles a finished run that has no part in a lock.
    async fn wrap_up(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        if std::mem::take(&mut keyed.run_mut()?.present) {
            set_present(txn, &keyed.entry, None)?;
        }
        stop_waiting(txn, keyed.run_mut()?, |_| true);
        stop_awaiting_cancel(txn, keyed.run()?);
        leave_waitlists(txn, keyed)?;
        tell_parent(txn, keyed)?;
        self.stats.note_finish(txn, &keyed.entry);
        self.notifier.of_run(txn, &keyed.entry).await
    }

    /// Ends the retention of an entry that the store's expiry alone could not clear away.
    pub(crate) async fn clean_up(&self, key: &Key) -> Result<()> {
        let mut txn = self.records.txn();
        let Some(entry) = txn.get::<Entry>(key).await? else { return Ok(()) };
        let (Some((DueWork::CleanUp, due)), Some(id)) = (entry.due_work(), entry.id()) else {
            return Ok(());
        };
        if due > txn.now {
            return Ok(());
        }
        // It has left the lists, and can no longer be retried or replayed.
        self.records.blobs.delete_under(&entry_folder(id)).await?;
        if let Some(run) = entry.run.as_ref().filter(|run| run.bucket.is_some()) {
            self.records.delete_partition(&keys::collected(&run.id)).await?;
        }
        if let Some(event) = &entry.event {
            txn.delete_duplicates(event);
        }
        if let Some(run) = entry.run.as_ref().filter(|_| entry.owns_blobs) {
            self.records.delete_partition(&keys::attempts(&run.id)).await?;
        }
        match entry.claim.filter(|claim| claim.until > txn.now) {
            Some(claim) => {
                txn.put(key, &Entry { claim: Some(claim), ..Entry::new(entry.origin) })?
            }
            None => txn.delete(key.clone()),
        }
        txn.commit().await
    }
}
