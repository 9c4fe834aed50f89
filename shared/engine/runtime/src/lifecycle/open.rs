//! Lets a new or retried run in, through its overlap lock and the monthly limit.

use tripline_records::{File, KeyedEntry, Result, Txn};
use tripline_rules::{Admission, ErrorSource, Run, Version};
use tripline_workflow::Policy;

use super::Lifecycle;
use super::live::LockEntry;
use super::locks::{place_in_queue, put_lock, read_lock, take_slot};
use super::others::count_in;
use crate::mailbox::await_cancel;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    New,
    /// The run has been counted already, and is refused where a new one would be dropped.
    Retry,
}

/// Why there is to be no run. Nothing has been written.
pub enum Refusal {
    Overlap(String),
    Plan(String),
}

impl Lifecycle {
    /// Starts, queues or drops the entry's run, unless it is refused. The caller puts the entry.
    pub async fn open(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        file: &File,
        lock: Option<LockEntry>,
        opening: Opening,
    ) -> Result<Option<Refusal>> {
        let is_retry = opening == Opening::Retry;
        // A retry is a person's answer to whatever came before it.
        let since = if is_retry { txn.now } else { keyed.entry.received_at() };
        if keyed.run()?.cancel_on.is_some() && Box::pin(self.heed_cancel(txn, keyed, since)).await?
        {
            return Ok(None);
        }
        let (mut entered, mut overflow) = (None, None);
        if let Some(LockEntry { id, overlap, owner, is_current }) = lock {
            let mut lock = read_lock(txn, &id).await?;
            lock.owner = owner;
            if is_current || !lock.is_busy() {
                lock.configure(&overlap);
            }
            let can_lose = overlap.policy != Policy::Queue
                || overlap.max_queued.is_some()
                || overlap.max_wait.is_some();
            let is_held = can_lose && self.is_held(keyed, file).await?;
            let overlap = lock.under_hold(overlap, is_held);
            match lock.admit(&keyed.run()?.id, keyed.entry.arrival_order(), &overlap, txn.now) {
                Admission::Skip { reason } => return Ok(Some(Refusal::Overlap(reason))),
                Admission::Overflow { reason } => overflow = Some((ErrorSource::Overlap, reason)),
                admission => entered = Some((id, lock, admission)),
            }
        }
        if overflow.is_none() && file.workflow.agent.is_some() && !self.is_held(keyed, file).await?
        {
            overflow = Box::pin(self.pool.overflow(txn, keyed, file))
                .await?
                .map(|why| (ErrorSource::Agent, why));
        }
        if let Some((source, reason)) = overflow {
            if is_retry {
                return Ok(Some(Refusal::Overlap(reason)));
            }
            return Box::pin(self.discard(txn, keyed, source, &reason)).await.map(|()| None);
        }

        let is_live = keyed.entry.origin.version != Version::Draft;
        if !is_retry {
            if is_live && let Some(reason) = self.charge(txn).await? {
                return Ok(Some(Refusal::Plan(reason)));
            }
            self.stats.note_run(txn, &keyed.entry.origin);
        }
        match entered {
            Some((id, lock, admission)) => {
                if let Admission::Start(hold) = admission {
                    take_slot(keyed, &id, hold)?;
                    self.start(txn, keyed, file).await?;
                } else if let Admission::Queue { place, give_up_at, displaced } = admission {
                    if let Some(displaced) = displaced {
                        Box::pin(self.displace(txn, &id, displaced, &keyed.run()?.id)).await?;
                    }
                    keyed.entry.queue_run(lock.obstacle(), give_up_at);
                    place_in_queue(txn, keyed, &id, place)?;
                }
                put_lock(txn, &id, lock)?;
            }
            None => self.start(txn, keyed, file).await?,
        }
        if let run @ Run { cancel_on: Some(mailbox), .. } = keyed.run()? {
            Box::pin(await_cancel(txn, &run.id, mailbox, since)).await?;
        }
        if is_live && self.is_counted(keyed, file, opening).await? {
            count_in(txn, keyed)?;
        }
        Ok(None)
    }

    /// Whether its own version reads `run.others`, or the live one does.
    async fn is_counted(&self, keyed: &KeyedEntry, file: &File, opening: Opening) -> Result<bool> {
        if file.workflow.steps_read(&["run", "others"]) {
            return Ok(true);
        }
        if self.is_taken_for_live(keyed, opening)? {
            return Ok(false);
        }
        let record = self.records.cached_workflow(&keyed.entry.origin.workflow).await?;
        Ok(record.is_some_and(|it| it.counts_runs))
    }
}
