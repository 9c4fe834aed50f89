//! The runs that wait at a gate, oldest first. Each is a record of its own, which it writes without
//! the gate's, so a flood of them makes no hot record.

use std::time::Duration;

use futures::future::try_join_all;
use tripline_ports::{Key, Order, Range};
use tripline_records::{Deadline, KeyedEntry, Result, RunPointer, Txn, keys};
use tripline_rules::{Gate, ProbeRange, RunId, Subject, Waiting, Wanted};

use super::Gates;

const SHARDS: u8 = 4;
const WOKEN_AT_ONCE: usize = 50;
const COUNTED_AT_ONCE: usize = 5000;

type Waiter = (Key, RunPointer);

fn partitions(gate: &str, is_backing_off: bool) -> impl Iterator<Item = String> {
    (0..SHARDS).map(move |shard| keys::waitlist(gate, shard + SHARDS * u8::from(is_backing_off)))
}

fn place(waiting: &Waiting, order: String) -> Key {
    let shard = order.bytes().last().unwrap_or_default() % SHARDS;
    let partition = partitions(&waiting.gate, waiting.is_backing_off).nth(shard.into());
    Key::new(partition.unwrap_or_default(), order)
}

/// Takes the run off its waitlists. If it was on one, it has had no turn.
pub(crate) fn leave_waitlists(txn: &mut Txn<'_>, keyed: &mut KeyedEntry) -> Result<()> {
    for waiting in std::mem::take(&mut keyed.run_mut()?.waiting) {
        keyed.run_mut()?.calls_next = None;
        txn.delete(place(&waiting, keyed.entry.arrival_order()));
    }
    Ok(())
}

impl Gates {
    pub(crate) async fn join(
        &self,
        txn: &mut Txn<'_>,
        keyed: &mut KeyedEntry,
        subject: &Subject,
        is_backing_off: bool,
    ) -> Result<()> {
        let (waiting, order) =
            (Waiting { gate: subject.id.clone(), is_backing_off }, keyed.entry.arrival_order());
        let run = keyed.run_mut()?;
        txn.overwrite(&place(&waiting, order), &RunPointer { run: run.id.clone() })?;
        run.waiting.push(waiting);
        let cached = self.cached(&subject.id).await?;
        if !is_backing_off && cached.is_none_or(|gate| gate.needs_to_know_of_join(txn.now)) {
            let mut gate = self.read(txn, subject).await?;
            if gate.needs_to_know_of_join(txn.now) {
                gate.note_join(txn.now);
                return self.put(txn, gate).await;
            }
            txn.forget(&keys::gate(&subject.id));
            self.cache.forget(&subject.id);
        }
        Ok(())
    }

    /// Lets go of the runs whose turn has come. One that a crash leaves unwoken is still listed, and
    /// the gate is due again.
    pub(crate) async fn wake(&self, id: &str, deadline: Deadline) -> Result<()> {
        let let_go = self.records.retrying(|| self.decide_round(id)).await;
        self.cache.forget(id);
        let let_go = let_go?;
        self.wake_all(&Waiting { gate: id.to_owned(), is_backing_off: false }, &let_go, deadline)
            .await
    }

    /// Lets the next run have the turn that this one may have been woken for.
    pub(crate) async fn forgo(&self, id: &str, run: &RunId) -> Result<()> {
        match self.records.peek::<Gate>(&keys::gate(id)).await? {
            Some(gate) => self.edit(&gate.subject, |gate, _| gate.forgo(run)).await,
            None => Ok(()),
        }
    }

    /// Ends the waits that the receiver's earlier answers gave single runs. They are few, as only a
    /// run whose own call has failed has one.
    pub async fn end_back_offs(&self, id: &str) -> Result<()> {
        let here = Waiting { gate: id.to_owned(), is_backing_off: true };
        for partition in partitions(id, true) {
            let waiters = self.records.peek_all(&partition, COUNTED_AT_ONCE).await?;
            self.wake_all(&here, &waiters, Deadline(None)).await?;
        }
        Ok(())
    }

    async fn wake_all(&self, here: &Waiting, waiters: &[Waiter], deadline: Deadline) -> Result<()> {
        for chunk in waiters.chunks(WOKEN_AT_ONCE) {
            if !deadline.allows(Duration::ZERO, self.records.now()) {
                break;
            }
            let mut waking = Vec::new();
            for waiter in chunk {
                waking.push(self.records.retrying(|| self.wake_waiter(here, waiter)));
            }
            try_join_all(waking).await?;
        }
        Ok(())
    }

    async fn decide_round(&self, id: &str) -> Result<Vec<Waiter>> {
        let (mut txn, key) = (self.records.txn(), keys::gate(id));
        txn.lock_key(&key).await;
        let now = txn.now;
        let is_due = |gate: &Gate| gate.due.is_some_and(|due| due <= now);
        let Some(mut gate) = txn.get(&key).await?.filter(is_due) else { return Ok(Vec::new()) };
        let mut waiters = match gate.wanted() {
            Wanted::Oldest(count) => self.waiters(id, count, Order::Ascending, None).await?,
            Wanted::After(order, count) => {
                let above = Some(order).filter(|order| !order.is_empty());
                self.waiters(id, count, Order::Ascending, above).await?
            }
            Wanted::Probe(ranges) => self.first_of(id, ranges).await?,
        };
        let listed: Vec<(&str, &RunId)> =
            waiters.iter().map(|(key, it)| (key.sort.as_str(), &it.run)).collect();
        let count = gate.let_go(&listed, now);
        waiters.truncate(count);
        self.put(&mut txn, gate).await?;
        txn.commit().await.map(|()| waiters)
    }

    async fn first_of(&self, id: &str, ranges: Vec<ProbeRange>) -> Result<Vec<Waiter>> {
        for ProbeRange { after, is_newest_first } in ranges {
            let order = if is_newest_first { Order::Descending } else { Order::Ascending };
            let found = self.waiters(id, 1, order, after).await?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    async fn waiters(
        &self,
        id: &str,
        count: usize,
        order: Order,
        above: Option<String>,
    ) -> Result<Vec<Waiter>> {
        let range = |partition| Range::first(partition, count).order(order).above(above.clone());
        let (ranges, mut reading) = (Vec::from_iter(partitions(id, false).map(range)), Vec::new());
        for range in &ranges {
            reading.push(self.records.peek_range::<RunPointer>(range));
        }
        let pages = try_join_all(reading).await?;
        let mut waiters: Vec<_> = pages.into_iter().flat_map(|(page, _)| page).collect();
        waiters.sort_by(|(one, _), (other, _)| one.sort.cmp(&other.sort));
        if order == Order::Descending {
            waiters.reverse();
        }
        waiters.truncate(count);
        Ok(waiters)
    }

    async fn wake_waiter(&self, here: &Waiting, (key, waiter): &Waiter) -> Result<()> {
        let mut txn = self.records.txn();
        if let Some(mut keyed) = txn.entry(&waiter.run.0).await?
            && let Some(run) = keyed.entry.run.as_mut()
            && run.waiting.contains(here)
        {
            run.wake_at = Some(txn.now).filter(|_| !run.status.is_final());
            if here.is_backing_off {
                run.end_back_offs();
            }
            // The turn is at this gate, whichever its other branches wait at.
            let is_alone = run.waiting.len() == 1 || here.is_backing_off;
            let turn = if is_alone { run.calls_next.take() } else { Some(here.gate.clone()) };
            leave_waitlists(&mut txn, &mut keyed)?;
            keyed.run_mut()?.calls_next = turn;
            self.records.put_entry(&mut txn, &mut keyed).await?;
        }
        txn.delete(key.clone());
        txn.commit().await
    }

    /// How many runs wait at a gate.
    pub async fn count_waiters(&self, id: &str) -> Result<usize> {
        let mut counting = Vec::new();
        for partition in partitions(id, false).chain(partitions(id, true)) {
            counting.push(self.count(Range::first(partition, COUNTED_AT_ONCE)));
        }
        Ok(try_join_all(counting).await?.into_iter().sum())
    }

    async fn count(&self, mut range: Range) -> Result<usize> {
        let mut count = 0;
        loop {
            let mut page = self.records.store.query(&range).await?;
            count += page.len();
            if page.len() < range.limit {
                return Ok(count);
            }
            range.above = page.pop().map(|found| found.key.sort);
        }
    }
}
