//! Keeps a gate's calls within its rate and concurrency.
//!
//! Invariant: a call takes a pass before it is made, and a reserved pass counts as taken.
//! A pass counts for as long as its call could last, had that begun at the last moment allowed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Rate;

use crate::{RateWindow, after, until};

/// Each call under way is in the gate's record.
pub const MAX_CONCURRENCY: u32 = 1000;
pub(super) const MAX_RESERVED: u32 = 100;
/// How long a run that has been let go has to come and take its pass.
const RESERVED_FOR: Duration = Duration::from_secs(30);
/// A call that cannot join the waitlist asks for a pass more often than this.
const WANTED_FOR: Duration = Duration::from_secs(1);
/// The most time that a pass ever gives its call to begin, and the usual time under no rate.
const LONGEST_START: Duration = Duration::from_secs(5);
/// How long past its call's timeout a pass stays taken, should its holder die.
const OVERRUN: Duration = Duration::from_secs(5);

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub rate: Option<Rate>,
    pub concurrency: Option<u32>,
    /// The rate at which a hold is being released.
    #[serde(skip)]
    pace: Option<Rate>,
}

impl Limits {
    pub fn new(rate: Option<Rate>, concurrency: Option<u32>) -> Self {
        Self { rate, concurrency, pace: None }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn with_rate(self, pace: Option<Rate>) -> Self {
        Self { pace, ..self }
    }

    /// How late after its pass a call may reach the receiver without passing the rate there.
    fn leeway(rate: Rate) -> Duration {
        (rate.per / 10).min(Duration::from_secs(1))
    }

    fn rates(&self) -> [Option<Rate>; 2] {
        let widened = |rate: Rate| Rate { per: rate.per + Self::leeway(rate), ..rate };
        [self.rate.map(widened), self.pace.map(widened)]
    }

    pub(super) fn longest_span(&self) -> Duration {
        self.rates().into_iter().flatten().map(|rate| rate.per).max().unwrap_or_default()
    }
}

/// One call's share of a gate's limits.
#[derive(Clone, Debug)]
pub struct Pass {
    /// No other pass has it, not even one of the same run, whose holder may have lost its lease.
    pub(super) id: String,
    pub limits: Limits,
    taken_at: Timestamp,
    begins_by: Timestamp,
    pub(super) ends_by: Timestamp,
}

impl Pass {
    /// For a call that will take `timeout` at most.
    pub fn new(id: String, limits: Limits, timeout: Duration, now: Timestamp) -> Self {
        let begins_by = after(now, limits.rate.map_or(LONGEST_START, Limits::leeway));
        Self { id, limits, taken_at: now, begins_by, ends_by: after(begins_by, timeout + OVERRUN) }
    }

    /// Gives its call more time to begin, in the place of one that was of no use by `late_at`.
    pub fn replacing(mut self, late: &Self, late_at: Timestamp) -> Self {
        let needed = (until(late_at, late.taken_at) * 2).min(LONGEST_START);
        let more = until(after(self.taken_at, needed), self.begins_by);
        (self.begins_by, self.ends_by) = (after(self.begins_by, more), after(self.ends_by, more));
        self
    }

    pub fn allows_start(&self, now: Timestamp) -> bool {
        now <= self.begins_by
    }

    /// When it counts as a start. The rate's span is longer by the leeway already.
    fn counts_at(&self) -> Timestamp {
        let leeway = self.limits.rate.map(Limits::leeway).unwrap_or_default();
        after(self.taken_at, until(self.begins_by, self.taken_at).saturating_sub(leeway))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Passes {
    /// By run, when each will have lapsed.
    reserved: BTreeMap<String, Timestamp>,
    /// The same by the ids of passes.
    in_use: BTreeMap<String, Timestamp>,
    /// Under the rate, and under the pace.
    starts: [RateWindow; 2],
    wanted_until: Option<Timestamp>,
}

fn lapses(passes: &BTreeMap<String, Timestamp>, now: Timestamp) -> Vec<Timestamp> {
    passes.values().copied().filter(|until| now < *until).collect()
}

impl Passes {
    pub fn is_reserved(&self, holder: &str, now: Timestamp) -> bool {
        self.reserved.get(holder).is_some_and(|until| now < *until)
    }

    /// When one more pass can be had, unless one is given back sooner.
    pub fn room_at(&self, limits: &Limits, now: Timestamp) -> Timestamp {
        self.room_beside(0, limits, now)
    }

    /// The same for a run, which leaves a pass for a call that cannot join the waitlist.
    pub fn room_for_run_at(&self, limits: &Limits, now: Timestamp) -> Timestamp {
        let room_at = self.room_at(limits, now);
        let wanted = self.wanted_until.filter(|until| now < *until);
        let wanted = wanted.filter(|_| !limits.is_none());
        wanted.map_or(room_at, |until| self.room_beside(1, limits, now).min(until).max(room_at))
    }

    fn room_beside(&self, others: usize, limits: &Limits, now: Timestamp) -> Timestamp {
        let reserved = lapses(&self.reserved, now);
        let ahead = (reserved.len() + others) as u32;
        let by_rate = |(rate, starts): (Option<Rate>, &RateWindow)| {
            rate.map(|rate| starts.next_start(rate, ahead, now))
        };
        let by_rates = limits.rates().into_iter().zip(&self.starts).filter_map(by_rate);
        let taken = [reserved, lapses(&self.in_use, now)].concat();
        let is_full = limits.concurrency.is_some_and(|most| taken.len() + others >= most as usize);
        let first_lapse = || taken.iter().copied().min().unwrap_or(Timestamp::MAX);
        by_rates.chain(is_full.then(first_lapse)).fold(now, Timestamp::max)
    }

    /// Returns false if there is no room.
    pub fn reserve(&mut self, holder: &str, limits: &Limits, now: Timestamp) -> bool {
        let has_room = self.is_reserved(holder, now) || self.room_for_run_at(limits, now) <= now;
        if has_room {
            self.reserved.insert(holder.to_owned(), after(now, RESERVED_FOR));
        }
        has_room
    }

    /// Turns a start under the pace back into a reservation.
    pub fn reserve_again(&mut self, holder: &str, taken_at: Timestamp, now: Timestamp) {
        if self.reserved.insert(holder.to_owned(), after(now, RESERVED_FOR)).is_none() {
            self.starts[1].withdraw(taken_at);
        }
    }

    pub fn end_reservation(&mut self, holder: &str) {
        self.reserved.remove(holder);
    }

    pub fn take(&mut self, pass: &Pass, limits: &Limits, now: Timestamp) {
        let ([rate, pace], [under_rate, under_pace]) = (limits.rates(), &mut self.starts);
        rate.inspect(|rate| under_rate.note_as_of(*rate, pass.counts_at(), now));
        pace.inspect(|pace| under_pace.note(*pace, now));
        if limits.concurrency.is_some() {
            self.in_use.insert(pass.id.clone(), pass.ends_by);
        }
    }

    pub fn give_all_back(&mut self) {
        self.in_use.clear();
    }

    pub fn give_back(&mut self, pass: &Pass) {
        self.in_use.remove(&pass.id);
    }

    /// Gives back a pass that was not used, and so is no start either.
    pub fn withdraw(&mut self, pass: &Pass) {
        self.give_back(pass);
        if pass.limits.rate.is_some() {
            self.starts[0].withdraw(pass.counts_at());
        }
    }

    /// Keeps the next pass for a call that cannot join the waitlist, or stops doing so.
    pub fn want(&mut self, is_wanted: bool, now: Timestamp) {
        self.wanted_until = is_wanted.then(|| after(now, WANTED_FOR));
    }

    pub fn forget_lapsed(&mut self, now: Timestamp) {
        self.reserved.retain(|_, until| now < *until);
        self.in_use.retain(|_, until| now < *until);
    }
}
