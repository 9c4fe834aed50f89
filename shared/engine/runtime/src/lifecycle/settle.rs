//! Frees what a finished run held, and deletes what an old one left.

use tripline_ports::Key;
use tripline_records::{Handled, KeyedEntry, Result, Txn, entry_folder, keys};
use tripline_rules::{Attention, Entry};

use super::Lifecycle;
use crate::mailbox::stop_waiting;

impl Lifecycle {
    /// Frees everything in the commit that the run's final status is in, so no lock outlives it.
    /// Returns the run that inherited its slot, if `inherit` asked for one.
    pub async fn settle(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        inherit: bool,
    ) -> Result<Option<KeyedEntry>> {
        self.pool.release(txn, keyed).await?;
        let successor = self.release_slot(txn, keyed, inherit).await?;
        self.wrap_up(txn, keyed).await?;
        Ok(successor)
    }

    /// Settles a finished run that has no part in a lock.
    pub(crate) async fn wrap_up(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        if std::mem::take(&mut keyed.run_mut()?.present) {
            let entry = &keyed.entry;
            txn.delete(Key::new(keys::present(&entry.origin.workflow_id), entry.arrival_order()));
        }
        stop_waiting(txn, keyed.run_mut()?);
        self.stats.note_finish(txn, &keyed.entry);
        self.notifier.of_run(txn, &keyed.entry).await
    }

    /// Ends the retention of an entry that the store's expiry alone could not clear away.
    pub(crate) async fn clean_up(&self, key: &Key) -> Result<Handled> {
        self.records
            .retrying(|| async {
                let mut txn = self.records.txn();
                let Some(entry) = txn.get::<Entry>(key).await? else { return Ok(()) };
                let (Some((Attention::CleanUp, due)), Some(id)) = (entry.attention(), entry.id())
                else {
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
                match entry.claim.filter(|claim| claim.until > txn.now) {
                    Some(claim) => {
                        txn.put(key, &Entry { claim: Some(claim), ..Entry::new(entry.origin) })?
                    }
                    None => txn.delete(key.clone()),
                }
                txn.commit().await
            })
            .await?;
        Ok(Handled::Done)
    }
}
