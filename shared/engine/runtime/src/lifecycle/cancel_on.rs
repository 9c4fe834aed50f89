//! Cancels a run for an event at the checkpoint of its `cancel_on`.
//!
//! Invariant: the two cannot miss each other. A run looks for a signal in the commit that lists it,
//! and that commit depends on the header that each signal writes.

use jiff::Timestamp;
use tripline_records::{KeyedEntry, Result, Txn};
use tripline_rules::{ErrorSource, Run, RunId};

use super::Lifecycle;
use crate::mailbox::Untaken;

impl Lifecycle {
    /// Returns whether a signal since that time has cancelled the run. The caller puts the entry.
    pub(super) async fn heed_cancel(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        since: Timestamp,
    ) -> Result<bool> {
        let run = keyed.run()?;
        let Some(mailbox) = &run.cancel_on else { return Ok(false) };
        let found = self.mailboxes.look_for_cancel(txn, (mailbox, run), since).await?;
        let Some(found) = found else { return Ok(false) };
        self.cancel_for(txn, keyed, &found).await.map(|()| true)
    }

    async fn cancel_for(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        signal: &Untaken,
    ) -> Result<()> {
        self.mailboxes.mark_cancel(txn, signal, &keyed.run()?.id).await?;
        let file = self.records.file(&keyed.entry.origin.file).await?;
        let checkpoint = file.workflow.cancel_on.as_ref().map_or("cancel_on", |it| &it.checkpoint);
        let reason = format!("An event came to `{checkpoint}`, which cancels it.");
        self.cancel(txn, keyed, ErrorSource::Checkpoint, &reason).await
    }

    /// A signal's wake-up may come after the run's own. That is usual for a queued run, whose slot
    /// is freed by the same signal.
    pub(crate) async fn catch_up_on_cancel(&self, keyed: &mut KeyedEntry) -> Result<()> {
        let run = keyed.run_mut()?;
        let Some(since) = self.mailboxes.cancels_since(run).await? else { return Ok(()) };
        self.cancel_if_signalled(run.id.clone(), since).await?;
        let stored = self.records.txn().entry(&run.id.0).await?.and_then(|it| it.entry.run);
        if let Some(Run { status, error, finished_at: Some(at), .. }) = stored {
            run.finish(status, error, at);
        }
        Ok(())
    }

    pub(crate) async fn cancel_if_signalled(&self, run: RunId, since: Timestamp) -> Result<()> {
        let attempt = || async {
            let mut txn = self.records.txn();
            let Some(mut keyed) = txn.entry(&run.0).await? else { return Ok(()) };
            if keyed.run()?.status.is_final()
                || !self.heed_cancel(&mut txn, &mut keyed, since).await?
            {
                return Ok(());
            }
            self.records.put_entry(&mut txn, &mut keyed).await?;
            txn.commit().await
        };
        self.records.retrying(attempt).await
    }
}
