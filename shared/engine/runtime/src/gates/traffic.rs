//! The calls that this process has under way, and when each receiver last answered it.
//!
//! Invariant: a receiver, and a workflow, takes another slot only while it has fewer than are free.
//! So one that hangs gets half at most, and there is always room for the next.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tripline_rules::after;

use super::Gates;

/// For calls that are made where their runs are admitted. The rest go by the queue of calls.
const SLOTS: usize = 256;
/// A quick receiver frees a slot within this time, which is cheaper than that queue.
const PATIENCE: Duration = Duration::from_millis(50);
/// After a run has found no slot or a closed gate, its workflow is crowded for this long. Its other
/// runs then wait for no slot.
const CROWDED_FOR: Duration = Duration::from_secs(1);
/// A failure this close to an answer is the event's or a stray one, and no sign of an outage.
const AROUND: Duration = Duration::from_millis(250);
/// How many runs of a crowded workflow are admitted or taken up at once. Most will only wait again,
/// and more of them would just lengthen the commits that other workflows wait for.
const UNHURRIED_AT_ONCE: usize = 16;
const REMEMBERED: usize = 2000;

#[derive(Default)]
pub(crate) struct Traffic(Mutex<Users>);

#[derive(Default)]
struct Users {
    slots_taken: usize,
    /// By the ids of their gates.
    each: BTreeMap<String, User>,
}

#[derive(Default)]
struct User {
    slots: usize,
    answered_at: Option<Timestamp>,
    /// Until then, a workflow's runs are taken to be unable to call.
    crowded_until: Option<Timestamp>,
    turns: Option<Arc<Semaphore>>,
}

impl User {
    fn is_crowded(&self, now: Timestamp) -> bool {
        self.crowded_until.is_some_and(|until| now < until)
    }
}

/// Is freed when it is dropped.
pub(crate) struct Slot<'a> {
    traffic: &'a Traffic,
    users: [&'a str; 2],
}

impl Users {
    fn of(&mut self, id: &str) -> &mut User {
        if !self.each.contains_key(id) {
            if self.each.len() >= REMEMBERED {
                self.each.retain(|_, user| user.slots > 0);
            }
            self.each.insert(id.to_owned(), User::default());
        }
        self.each.get_mut(id).expect("it was just added")
    }
}

impl Traffic {
    fn take<'a>(&'a self, users: [&'a str; 2]) -> Option<Slot<'a>> {
        let mut all = self.0.lock();
        let free = SLOTS - all.slots_taken;
        if users.iter().any(|id| all.of(id).slots >= free) {
            return None;
        }
        all.slots_taken += 1;
        users.iter().for_each(|id| all.of(id).slots += 1);
        Some(Slot { traffic: self, users })
    }

    fn note_crowding(&self, workflow: &str, now: Timestamp) {
        self.0.lock().of(workflow).crowded_until = Some(after(now, CROWDED_FOR));
    }

    fn turns(&self, workflow: &str, now: Timestamp) -> Option<Arc<Semaphore>> {
        let mut all = self.0.lock();
        let user = all.each.get_mut(workflow).filter(|user| user.is_crowded(now))?;
        Some(user.turns.get_or_insert_with(|| Arc::new(Semaphore::new(UNHURRIED_AT_ONCE))).clone())
    }

    pub(super) fn note_answer(&self, receiver: &str, now: Timestamp) {
        self.0.lock().of(receiver).answered_at = Some(now);
    }

    pub(super) fn has_answered_around(&self, receiver: &str, time: Timestamp) -> bool {
        self.0.lock().of(receiver).answered_at.is_some_and(|at| time < after(at, AROUND))
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut all = self.traffic.0.lock();
        all.slots_taken -= 1;
        self.users.iter().for_each(|id| all.of(id).slots -= 1);
    }
}

impl Gates {
    /// Absent if the receiver or the workflow has its share of slots in use.
    pub(crate) async fn slot<'a>(
        &'a self,
        receiver: &'a str,
        workflow: &'a str,
    ) -> Option<Slot<'a>> {
        let (traffic, now) = (&*self.traffic, self.records.now());
        let take = || traffic.take([receiver, workflow]);
        let mut slot = take();
        if slot.is_none() && !traffic.0.lock().of(workflow).is_crowded(now) {
            slot = self.records.watch(PATIENCE, || async { Ok(take()) }).await;
        }
        if slot.is_none() {
            traffic.note_crowding(workflow, now);
        }
        slot
    }

    /// A run of this workflow has to wait at a gate.
    pub(crate) fn note_wait(&self, workflow: &str) {
        self.traffic.note_crowding(workflow, self.records.now());
    }

    /// Whether a workflow's runs are taken to be unable to call at present.
    pub(crate) fn is_crowded(&self, workflow: &str) -> bool {
        self.traffic.turns(workflow, self.records.now()).is_some()
    }

    /// Paces a workflow whose runs cannot call at present. No call may be made during the turn.
    pub(crate) async fn turn(&self, workflow: &str) -> Option<OwnedSemaphorePermit> {
        self.traffic.turns(workflow, self.records.now())?.acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_receiver_that_hangs_leaves_half_of_what_was_free() {
        let traffic = Traffic::default();
        let fill = |users| std::iter::from_fn(|| traffic.take(users)).collect::<Vec<_>>();
        let (first, second) = (fill(["a", "one"]), fill(["b", "two"]));
        assert_eq!((first.len(), second.len()), (128, 64));
        assert!(traffic.take(["c", "one"]).is_none() && traffic.take(["a", "three"]).is_none());
        assert!(traffic.take(["c", "three"]).is_some());
        drop((first, second));
        assert_eq!(fill(["a", "one"]).len(), 128);
    }

    #[test]
    fn only_a_crowded_workflow_takes_turns() {
        let (traffic, now) = (Traffic::default(), Timestamp::UNIX_EPOCH);
        traffic.note_crowding("one", now);
        let turn = || traffic.turns("one", now)?.try_acquire_owned().ok();
        assert_eq!(std::iter::from_fn(turn).collect::<Vec<_>>().len(), UNHURRIED_AT_ONCE);
        assert!(traffic.turns("two", now).is_none());
        assert!(traffic.turns("one", after(now, CROWDED_FOR)).is_none());
    }
}
