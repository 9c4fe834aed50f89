//! Has a run that failed, or was cancelled or dropped, go on from where it stopped.

use tripline_records::{Error, KeyedEntry, Result, Txn, keys};
use tripline_rules::{Entry, Lock};

use super::{Lifecycle, Opening, Refusal};

impl Lifecycle {
    /// The run must be settled, and have been read whole. The caller puts the entry.
    pub async fn retry(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        force: bool,
    ) -> Result<()> {
        if !force && keyed.run()?.has_handled_failure() {
            return Err(Error::conflict(
                "its `on_failure` steps have run, and may have undone its work; use `force` to go ahead anyway",
            ));
        }
        let file = self.records.file(&keyed.entry.origin.file).await?;
        let lock = self.lock_for(keyed, None, &file, Opening::Retry).await?;
        if let Some(lock) = lock.as_ref().filter(|_| !force) {
            self.refuse_superseded(&lock.id, &keyed.entry).await?;
        }
        keyed.run_mut()?.reopen();
        keyed.run_mut()?.is_forced = force;
        match self.open(txn, keyed, &file, lock, Opening::Retry).await? {
            Some(Refusal::Overlap(why) | Refusal::Plan(why)) => {
                Err(Error::conflict(format!("the run cannot be retried now. {why}")))
            }
            None => Ok(()),
        }
    }

    pub async fn refuse_superseded(&self, lock_id: &str, entry: &Entry) -> Result<()> {
        let lock = self.records.peek::<Lock>(&keys::lock(lock_id)).await?.unwrap_or_default();
        if lock.supersedes(&entry.arrival_order()) {
            return Err(Error::conflict(
                "newer work with the same overlap key has superseded it; use `force` to go ahead anyway",
            ));
        }
        Ok(())
    }
}
