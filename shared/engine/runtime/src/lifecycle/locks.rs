//! Applies an overlap lock's decisions to the runs that it concerns.
//!
//! Invariant: every change to a queue also writes its lock, so a transaction that has read the
//! lock, and has caught up with it, can trust what it sees of the queue.

use tripline_ports::{Key, Range};
use tripline_records::{Error, KeyedEntry, Result, RunPointer, Txn, keys};
use tripline_rules::{Displaced, ErrorSource, Lock, RunId, Slot, Status, Takes};

use super::pool::jump_agent_queue;
use super::{Handover, Lifecycle};

/// Keeps a transaction within DynamoDB's limits. The lock stays due if more could start.
const MAX_STARTS_AT_ONCE: usize = 8;
pub const WAITED_TOO_LONG: &str = "It was queued for longer than `max_wait`.";

pub(crate) async fn read_lock(txn: &mut Txn<'_>, id: &str) -> Result<Lock> {
    let key = keys::lock(id);
    txn.lock_key_ahead(&key).await;
    Ok(txn.get(&key).await?.unwrap_or_default())
}

pub(super) fn put_lock(txn: &mut Txn<'_>, id: &str, mut lock: Lock) -> Result<()> {
    lock.reschedule(txn.now);
    txn.put(&keys::lock(id), &lock)
}

/// An entry that was read before the lock was may not show its run yet.
async fn run_in_lock(txn: &mut Txn<'_>, run: &RunId) -> Result<KeyedEntry> {
    txn.catch_up().await;
    txn.entry(&run.0).await?.filter(|keyed| keyed.entry.run.is_some()).ok_or(Error::Contended)
}

pub(super) fn place_in_queue(
    txn: &mut Txn<'_>,
    keyed: &mut KeyedEntry,
    lock_id: &str,
    place: String,
) -> Result<()> {
    let run = keyed.run_mut()?;
    txn.put(&Key::new(keys::queue(lock_id), &place), &RunPointer { run: run.id.clone() })?;
    run.slot = Some(Slot { lock: lock_id.to_owned(), place: Some(place) });
    Ok(())
}

/// A run that goes on to wait for an agent keeps its slot meanwhile.
pub(super) fn take_slot(keyed: &mut KeyedEntry, lock_id: &str, hold: Takes) -> Result<()> {
    let slot = (hold == Takes::Slot).then(|| Slot { lock: lock_id.to_owned(), place: None });
    keyed.run_mut().map(|run| run.slot = slot)
}

impl Lifecycle {
    pub(super) async fn displace(
        &self,
        txn: &mut Txn<'_>,
        lock_id: &str,
        displaced: Displaced,
        newcomer: &RunId,
    ) -> Result<()> {
        let Displaced::Active(victim) = displaced else {
            let mut replaced = self.dequeue(txn, lock_id).await?;
            let reason = format!("{newcomer} took its place in the queue.");
            self.discard(txn, &mut replaced, ErrorSource::Overlap, &reason).await?;
            return self.records.put_entry(txn, &mut replaced).await;
        };
        let mut victim = run_in_lock(txn, &victim).await?;
        if !victim.run()?.status.is_final() {
            let reason = format!("{newcomer} superseded it, and `overlap` is `cancel`.");
            victim.entry.cancel_run(ErrorSource::Overlap, &reason, txn.now);
            self.records.put_entry(txn, &mut victim).await?;
        }
        Ok(())
    }

    /// Takes the run at the front out of a queue that the lock says is not empty.
    async fn dequeue(&self, txn: &mut Txn<'_>, id: &str) -> Result<KeyedEntry> {
        txn.catch_up().await;
        let mut range = Range::first(keys::queue(id), 1);
        loop {
            // Anything unexpected here means that the lock has changed since it was read.
            let (mut front, _) = self.records.peek_range::<RunPointer>(&range).await?;
            let (key, pointer) = front.pop().ok_or(Error::Contended)?;
            if txn.deletes(&key) {
                range.above = Some(key.sort);
                continue;
            }
            let mut keyed = run_in_lock(txn, &pointer.run).await?;
            let slot = keyed.run_mut()?.slot.take();
            slot.filter(|slot| slot.place.as_ref() == Some(&key.sort)).ok_or(Error::Contended)?;
            txn.delete(key);
            return Ok(keyed);
        }
    }

    /// Frees a finished run's slot or place, and starts what was waiting for it.
    pub(super) async fn release_slot(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        handover: Handover,
    ) -> Result<Option<KeyedEntry>> {
        let run = keyed.run_mut()?;
        let Some(slot) = run.slot.take() else { return Ok(None) };
        let id = slot.lock.clone();
        let mut lock = read_lock(txn, &id).await?;
        lock.release(&run.id);
        if let Some(place) = slot.place {
            txn.delete(Key::new(keys::queue(&id), place));
            lock.leave();
        }
        Box::pin(self.promote(txn, &id, lock, handover)).await
    }

    async fn promote(
        &self,
        txn: &mut Txn<'_>,
        id: &str,
        mut lock: Lock,
        handover: Handover,
    ) -> Result<Option<KeyedEntry>> {
        if lock.queued > 0 {
            self.follow_live(&mut lock).await?;
        }
        let mut successor = None;
        for _ in 0..MAX_STARTS_AT_ONCE {
            if !lock.can_promote(txn.now) {
                break;
            }
            let mut next = self.dequeue(txn, id).await?;
            let give_up_at = self.gives_up_at(&next, txn.now).await?;
            let Some(hold) = lock.promote(&next.run()?.id, give_up_at, txn.now) else {
                self.discard(txn, &mut next, ErrorSource::Overlap, WAITED_TOO_LONG).await?;
                self.records.put_entry(txn, &mut next).await?;
                continue;
            };
            let file = self.records.file(&next.entry.origin.file).await?;
            take_slot(&mut next, id, hold)?;
            self.start(txn, &mut next, &file).await?;
            let is_successor = handover == Handover::ToCaller
                && successor.is_none()
                && next.run()?.status == Status::Running;
            if is_successor {
                next.run_mut()?.take_lease(self.lease(&file));
            }
            self.records.put_entry(txn, &mut next).await?;
            successor = successor.or(is_successor.then_some(next));
        }
        put_lock(txn, id, lock)?;
        Ok(successor)
    }

    /// Starts the queued runs that the rate held back, or that one transaction had no room for.
    pub(crate) async fn wake_lock(&self, id: &str) -> Result<()> {
        let mut txn = self.records.txn();
        let lock = read_lock(&mut txn, id).await?;
        if lock.due.is_some_and(|due| due <= txn.now) {
            self.promote(&mut txn, id, lock, Handover::ByWakeUp).await?;
        }
        txn.commit().await
    }

    pub async fn move_to_front(&self, txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
        if keyed.run()?.status == Status::Queued && jump_agent_queue(txn, keyed)? {
            return Ok(());
        }
        let run = keyed.run()?;
        let Some(Slot { lock: id, place: Some(place) }) =
            run.slot.clone().filter(|_| run.status == Status::Queued)
        else {
            let status = run.status.as_str();
            return Err(Error::conflict(format!(
                "only a queued run can be moved, and this one is {status}"
            )));
        };
        let mut lock = read_lock(txn, &id).await?;
        txn.delete(Key::new(keys::queue(&id), place));
        place_in_queue(txn, keyed, &id, lock.jump())?;
        put_lock(txn, &id, lock)
    }
}
