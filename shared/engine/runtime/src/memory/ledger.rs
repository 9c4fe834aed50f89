//! Decides who gets room in one budget.
//!
//! A workflow gets more only while it would hold no more than is left free. So one takes half at
//! most, and however many there are, they leave some for the next. Within a workflow the oldest
//! work goes first.
//!
//! Work that is larger than a share, or that has begun and cannot finish in what is left, would
//! wait for ever. So the oldest such work may overdraw: it takes what it needs, outside the budget.

use std::collections::BTreeMap;
use std::task::Waker;

/// Fewer than the messages that a host handles at once, so that small ones still get through.
pub(super) const MAX_WAITING: usize = 128;

#[derive(Default)]
struct Holder {
    held: usize,
    wanted: usize,
    is_overdrawn: bool,
    wakers: Vec<Waker>,
}

impl Holder {
    fn is_waiting(&self) -> bool {
        self.held < self.wanted
    }

    fn counted(&self) -> usize {
        if self.is_overdrawn { 0 } else { self.held }
    }

    fn grant(&mut self) {
        self.held = self.wanted;
        self.wakers.drain(..).for_each(Waker::wake);
    }
}

/// One workflow's holders, by number. An older one has a lower number.
type Holders = BTreeMap<u64, Holder>;

fn counted(holders: &Holders) -> usize {
    holders.values().map(Holder::counted).sum()
}

fn has_overdrawn(holders: &Holders) -> bool {
    holders.values().any(|holder| holder.is_overdrawn)
}

pub(super) struct Ledger {
    capacity: usize,
    /// How many holders may be overdrawn at once, each of another workflow.
    overdrafts: usize,
    workflows: BTreeMap<String, Holders>,
    last_number: u64,
}

impl Ledger {
    pub fn new(capacity: usize, overdrafts: usize) -> Self {
        Self { capacity, overdrafts, workflows: BTreeMap::new(), last_number: 0 }
    }

    /// Adds a holder that holds nothing yet, and gives its number.
    pub fn open(&mut self, workflow: &str) -> u64 {
        self.last_number += 1;
        let holders = self.workflows.entry(workflow.to_owned()).or_default();
        holders.insert(self.last_number, Holder::default());
        self.last_number
    }

    pub fn close(&mut self, workflow: &str, number: u64) {
        let Some(holders) = self.workflows.get_mut(workflow) else { return };
        holders.remove(&number);
        if holders.is_empty() {
            self.workflows.remove(workflow);
        }
        self.share_out();
    }

    /// Whether the holder has `bytes` in all. If not, `waker` is woken once it has.
    pub fn ask(&mut self, workflow: &str, number: u64, bytes: usize, waker: &Waker) -> bool {
        if let Some(holder) = self.holder(workflow, number).filter(|it| it.wanted < bytes) {
            holder.wanted = bytes;
            self.share_out();
        }
        let Some(holder) = self.holder(workflow, number).filter(|it| it.held < bytes) else {
            return true;
        };
        if !holder.wakers.iter().any(|known| known.will_wake(waker)) {
            holder.wakers.push(waker.clone());
        }
        false
    }

    /// Leaves the holder `bytes` at most. Its overdraft ends if those fit in its workflow's share.
    pub fn shrink(&mut self, workflow: &str, number: u64, bytes: usize) {
        let (own, free) = (self.workflows.get(workflow).map_or(0, counted), self.free());
        let Some(holder) = self.holder(workflow, number) else { return };
        holder.held = holder.held.min(bytes);
        holder.wanted = holder.held;
        holder.is_overdrawn &= holder.held > 0 && !fits(own, holder.held, free);
        self.share_out();
    }

    /// The places to wait are shared by the same rule as the bytes.
    pub fn has_too_many_waiting(&self, workflow: &str) -> bool {
        let waiting = |holders: &Holders| holders.values().filter(|it| it.is_waiting()).count();
        let free = MAX_WAITING.saturating_sub(self.workflows.values().map(waiting).sum());
        self.workflows.get(workflow).map_or(0, waiting) > free
    }

    fn holder(&mut self, workflow: &str, number: u64) -> Option<&mut Holder> {
        self.workflows.get_mut(workflow)?.get_mut(&number)
    }

    fn free(&self) -> usize {
        self.capacity.saturating_sub(self.workflows.values().map(counted).sum())
    }

    fn share_out(&mut self) {
        self.grant_what_fits();
        while let Some(holder) = self.next_to_overdraw() {
            holder.is_overdrawn = true;
            self.grant_what_fits();
        }
    }

    fn grant_what_fits(&mut self) {
        let mut free = self.free();
        for holders in self.workflows.values_mut() {
            let (mut own, mut is_blocked) = (counted(holders), false);
            for holder in holders.values_mut().filter(|holder| holder.is_waiting()) {
                let more = holder.wanted - holder.held;
                if holder.is_overdrawn {
                    holder.grant();
                } else if !is_blocked && fits(own, more, free) {
                    holder.grant();
                    (own, free) = (own + more, free - more);
                } else {
                    is_blocked = true;
                }
            }
        }
    }

    /// Work that has not begun overdraws only if its workflow holds nothing, as it otherwise gets
    /// its turn when that ends.
    fn next_to_overdraw(&mut self) -> Option<&mut Holder> {
        if self.workflows.values().filter(|it| has_overdrawn(it)).count() >= self.overdrafts {
            return None;
        }
        let candidates = self.workflows.values_mut().filter(|holders| !has_overdrawn(holders));
        let firsts = candidates.filter_map(|holders| {
            let holds_nothing = counted(holders) == 0;
            holders.iter_mut().find(|(_, it)| it.is_waiting() && (it.held > 0 || holds_nothing))
        });
        firsts.min_by_key(|(number, _)| **number).map(|(_, holder)| holder)
    }
}

/// Whether a workflow that holds `own` may take `more` of what is `free`.
fn fits(own: usize, more: usize, free: usize) -> bool {
    free.checked_sub(more).is_some_and(|left| own + more <= left)
}
