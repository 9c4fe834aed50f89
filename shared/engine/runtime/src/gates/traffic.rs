//! The calls that this process has under way, and when each receiver last answered it.
//!
//! Invariant: a receiver, and a workflow, takes another slot only while it has fewer than are free.
//! So one that hangs gets half at most, and there is always room for the next.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_rules::after;

use super::Gates;

/// For calls that are made where their runs are admitted. The rest go by the queue of calls.
const SLOTS: usize = 256;
/// A quick receiver frees a slot within this time, which is cheaper than that queue.
const PATIENCE: Duration = Duration::from_millis(50);
/// After one run has waited in vain, others do not try for this long.
const CROWDED_FOR: Duration = Duration::from_secs(1);
/// A failure this close to an answer is the event's or a stray one, and no sign of an outage.
const AROUND: Duration = Duration::from_millis(250);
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
    crowded_until: Option<Timestamp>,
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
        let is_crowded = || traffic.0.lock().of(workflow).crowded_until.is_some_and(|it| now < it);
        let slot = take();
        if slot.is_some() || is_crowded() {
            return slot;
        }
        let slot = self.records.watch(PATIENCE, || async { Ok(take()) }).await;
        if slot.is_none() {
            traffic.0.lock().of(workflow).crowded_until = Some(after(now, CROWDED_FOR));
        }
        slot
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
}
