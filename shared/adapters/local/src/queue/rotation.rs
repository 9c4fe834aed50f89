//! Says whose rows of a lane are handed out next.
//!
//! Invariant: the tenants that have rows ready take turns, and each stays within its allowance of
//! the lane's slots. What this costs does not depend on how many rows wait.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;

use tripline_ports::{Error, Lane};

use super::share::Share;

#[derive(Default)]
pub(super) struct Rotation {
    /// The shares that have rows ready or in flight.
    shares: HashMap<Share, Rows>,
    /// Those with rows ready, the next one first.
    waiting: VecDeque<Share>,
    in_flight: HashSet<i64>,
}

#[derive(Default)]
struct Rows {
    /// The ids among which its ready rows are.
    ready: Option<RangeInclusive<i64>>,
    in_flight: usize,
}

impl Rotation {
    /// Notes a committed row. A share's rows are noted in the order of their ids.
    pub fn add(&mut self, share: Share, id: i64) {
        let rows = self.shares.entry(share).or_default();
        if rows.ready.is_none() {
            self.waiting.push_back(share);
        }
        rows.ready = Some(rows.ready.as_ref().map_or(id, |ready| *ready.start())..=id);
    }

    /// Gives the next share that is allowed any slot a turn of up to `max` rows, and says whether
    /// there was one. `read` takes at most so many of the first rows in a range, and at least one if
    /// there is any, and gives their ids.
    pub fn take_turn(
        &mut self,
        slots: usize,
        max: usize,
        read: impl FnOnce(RangeInclusive<i64>, usize) -> Result<Vec<i64>, Error>,
    ) -> Result<bool, Error> {
        let free = slots.saturating_sub(self.in_flight.len());
        let allowance = |share: &Share| Lane::allowance(self.shares[share].in_flight, free);
        let Some(position) = self.waiting.iter().position(|share| allowance(share) > 0) else {
            return Ok(false);
        };
        let share = self.waiting[position];
        let count = allowance(&share).min(max.div_ceil(self.waiting.len()));
        let rows = self.shares.entry(share).or_default();
        let Some(ready) = rows.ready.clone() else { return Ok(false) };
        let ids = read(ready.clone(), count)?;

        rows.in_flight += ids.len();
        rows.ready = ids.last().filter(|id| *id < ready.end()).map(|id| id + 1..=*ready.end());
        // Those that were passed over stay in front.
        self.waiting.remove(position);
        self.waiting.extend(rows.ready.is_some().then_some(share));
        self.in_flight.extend(ids);
        Ok(true)
    }

    /// Frees a row's slot. Returns false if it was not in flight.
    pub fn settle(&mut self, share: Share, id: i64) -> bool {
        let Some(rows) = self.shares.get_mut(&share).filter(|_| self.in_flight.remove(&id)) else {
            return false;
        };
        rows.in_flight -= 1;
        if rows.in_flight == 0 && rows.ready.is_none() {
            self.shares.remove(&share);
        }
        true
    }

    pub fn has_ready(&self) -> bool {
        !self.waiting.is_empty()
    }
}
