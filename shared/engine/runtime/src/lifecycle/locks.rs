//! Applies an overlap lock's decisions to the runs that it concerns.
//!
//! Invariant: every change to a queue also writes its lock, so a transaction that has read the
//! lock can trust what it sees of the queue.

use tripline_ports::{Key, Range};
use tripline_records::{Error, Handled, KeyedEntry, Result, RunPointer, Txn, keys};
use tripline_rules::{Admission, ErrorSource, Lock, RunId, Slot, Status, after};
use tripline_workflow::Overlap;

use super::Lifecycle;
use super::pool::jump_agent_queue;

/// Keeps a transaction within DynamoDB's limits. The lock stays due if more could start.
const MAX_STARTS_AT_ONCE: usize = 8;
pub const WAITED_TOO_LONG: &str = "It was queued for longer than `max_wait`.";

pub(crate) async fn read_lock(txn: &mut Txn<'_>, id: &str) -> Result<Lock> {
    let key = keys::lock(id);
    txn.lock_key(&key).await;
    Ok(txn.get(&key).await?.unwrap_or_default())
}

pub(super) fn put_lock(txn: &mut Txn<'_>, id: &str, mut lock: Lock) -> Result<()> {
    lock.reschedule(txn.now);
    txn.put(&keys::lock(id), &lock)
}

/// An entry that was read before the lock was may not show its run yet.
async fn run_in_lock(txn: &mut Txn<'_>, run: &RunId) -> Result<KeyedEntry> {
    txn.entry(&run.0).await?.filter(|keyed| keyed.entry.run.is_some()).ok_or(Error::Contended)
}

fn leave_queue(txn: &mut Txn<'_>, lock: &mut Lock, slot: Slot) {
    if let Some(place) = slot.place {
        txn.delete(Key::new(keys::queue(&slot.lock), place));
        lock.leave();
    }
}

fn place_in_queue(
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

impl Lifecycle {
    /// A run that goes on to wait for an agent keeps its slot meanwhile.
    async fn activate(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        (id, lock): (&str, &mut Lock),
    ) -> Result<()> {
        let run = keyed.run_mut()?;
        run.slot = lock.start(&run.id, txn.now).then(|| Slot { lock: id.to_owned(), place: None });
        self.start(txn, keyed).await
    }

    pub(super) async fn enter_lock(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        (id, lock): (&str, &mut Lock),
        overlap: &Overlap,
        admission: Admission,
    ) -> Result<()> {
        lock.note_arrival(overlap, keyed.entry.arrival_order());
        let newcomer = keyed.run()?.id.clone();
        match admission {
            Admission::Start => return self.activate(txn, keyed, (id, lock)).await,
            Admission::Replace => {
                let replaced = self.dequeue(txn, (id, lock)).await?;
                self.drop_dequeued(
                    txn,
                    replaced,
                    &format!("{newcomer} took its place in the queue."),
                )
                .await?;
            }
            Admission::Cancel(victim) => {
                lock.mark_stopping(&victim);
                let mut victim = run_in_lock(txn, &victim).await?;
                if !victim.run()?.status.is_final() {
                    let reason = format!("{newcomer} superseded it, and `overlap` is `cancel`.");
                    victim.entry.cancel_run(ErrorSource::Overlap, &reason, txn.now);
                    self.records.put_entry(txn, &mut victim).await?;
                }
            }
            Admission::Queue | Admission::Skip { .. } | Admission::Overflow { .. } => {}
        }
        keyed.entry.queue_run(lock.obstacle(), overlap.max_wait.map(|wait| after(txn.now, wait)));
        place_in_queue(txn, keyed, id, lock.join())
    }

    /// Takes the run at the front out of a queue that the lock says is not empty.
    async fn dequeue(
        &self,
        txn: &mut Txn<'_>,
        (id, lock): (&str, &mut Lock),
    ) -> Result<KeyedEntry> {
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
            let slot = keyed.run_mut()?.slot.take().filter(|slot| slot.place == Some(key.sort));
            leave_queue(txn, lock, slot.ok_or(Error::Contended)?);
            return Ok(keyed);
        }
    }

    async fn drop_dequeued(
        &self,
        txn: &mut Txn<'_>,
        mut keyed: KeyedEntry,
        reason: &str,
    ) -> Result<()> {
        keyed.entry.drop_run(ErrorSource::Overlap, reason, txn.now);
        self.wrap_up(txn, &mut keyed).await?;
        self.records.put_entry(txn, &mut keyed).await
    }

    /// Frees a finished run's slot or place, and starts what was waiting for it.
    ///
    /// With `inherit`, the first run to start is leased to the caller and returned, which saves a
    /// message and a commit for each run of a long queue.
    pub(super) async fn release_slot(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        inherit: bool,
    ) -> Result<Option<KeyedEntry>> {
        let run = keyed.run_mut()?;
        let Some(slot) = run.slot.take() else { return Ok(None) };
        let id = slot.lock.clone();
        let mut lock = read_lock(txn, &id).await?;
        lock.release(&run.id);
        leave_queue(txn, &mut lock, slot);
        self.promote(txn, &id, lock, inherit).await
    }

    async fn promote(
        &self,
        txn: &mut Txn<'_>,
        id: &str,
        mut lock: Lock,
        inherit: bool,
    ) -> Result<Option<KeyedEntry>> {
        if lock.queued > 0 {
            self.follow_live(&mut lock).await?;
        }
        let mut successor = None;
        for _ in 0..MAX_STARTS_AT_ONCE {
            if lock.queued == 0 || !lock.can_start(txn.now) {
                break;
            }
            let mut next = self.dequeue(txn, (id, &mut lock)).await?;
            if next.run()?.wake_at.is_some_and(|give_up_at| give_up_at <= txn.now) {
                self.drop_dequeued(txn, next, WAITED_TOO_LONG).await?;
                continue;
            }
            self.activate(txn, &mut next, (id, &mut lock)).await?;
            let is_successor =
                inherit && successor.is_none() && next.run()?.status == Status::Running;
            if is_successor {
                let file = self.records.file(&next.entry.origin.file).await?;
                next.run_mut()?.take_lease(self.lease(&file, false));
            }
            self.records.put_entry(txn, &mut next).await?;
            successor = successor.or(is_successor.then_some(next));
        }
        put_lock(txn, id, lock)?;
        Ok(successor)
    }

    /// Starts the queued runs that the rate held back, or that one transaction had no room for.
    pub(crate) async fn wake_lock(&self, id: &str) -> Result<Handled> {
        self.records
            .retrying(|| async {
                let mut txn = self.records.txn();
                let lock = read_lock(&mut txn, id).await?;
                if lock.due.is_some_and(|due| due <= txn.now) {
                    self.promote(&mut txn, id, lock, false).await?;
                }
                txn.commit().await
            })
            .await?;
        Ok(Handled::Done)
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
