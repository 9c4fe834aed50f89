//! Lets a new or retried run in, through its overlap lock and the monthly limit.

use tripline_ports::Key;
use tripline_records::{File, KeyedEntry, Result, RunPointer, Txn, keys};
use tripline_rules::{Admission, ErrorSource, Version};

use super::Lifecycle;
use super::live::LockEntry;
use super::locks::{put_lock, read_lock};

/// Why there is to be no run. Nothing has been written.
pub enum Refusal {
    Overlap(String),
    Plan(String),
}

impl Lifecycle {
    /// Starts, queues or drops the entry's run, unless it is refused. The caller files the entry.
    pub async fn open(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        file: &File,
        lock: Option<LockEntry>,
        is_retry: bool,
    ) -> Result<Option<Refusal>> {
        let origin = keyed.entry.origin.clone();
        let mut gate = None;
        if let Some(LockEntry { id, overlap, owner, is_current }) = lock {
            let mut lock = read_lock(txn, &id).await?;
            lock.owner = owner;
            if is_current || !lock.is_busy() {
                lock.configure(&overlap);
            }
            match lock.decide(&overlap, txn.now) {
                Admission::Skip { reason } => return Ok(Some(Refusal::Overlap(reason))),
                Admission::Overflow { reason } if is_retry => {
                    return Ok(Some(Refusal::Overlap(reason)));
                }
                Admission::Overflow { reason } => {
                    keyed.entry.drop_run(ErrorSource::Overlap, &reason, txn.now);
                    return self.wrap_up(txn, keyed).await.map(|()| None);
                }
                admission => gate = Some((id, lock, overlap, admission)),
            }
        }

        if let Some(reason) = self.pool.overflow(txn, keyed, file).await? {
            if is_retry {
                return Ok(Some(Refusal::Overlap(reason)));
            }
            keyed.entry.drop_run(ErrorSource::Agent, &reason, txn.now);
            return self.wrap_up(txn, keyed).await.map(|()| None);
        }

        let is_live = origin.version != Version::Draft;
        if !is_retry {
            if is_live && let Some(reason) = self.charge(txn).await? {
                return Ok(Some(Refusal::Plan(reason)));
            }
            self.stats.note_run(txn, &origin);
        }
        match gate {
            Some((id, mut lock, overlap, admission)) => {
                self.enter_lock(txn, keyed, (&id, &mut lock), &overlap, admission).await?;
                put_lock(txn, &id, lock)?;
            }
            None => self.start(txn, keyed).await?,
        }
        if is_live && file.workflow.steps_read(&["run", "others"]) {
            let key = Key::new(keys::present(&origin.workflow_id), keyed.entry.arrival_order());
            let run = keyed.run_mut()?;
            run.present = true;
            txn.put(&key, &RunPointer { run: run.id.clone() })?;
        }
        Ok(None)
    }
}
