//! Keeps a gate's calls within its rate and concurrency.
//!
//! Invariant: a call takes a pass before it is made, and a reserved pass counts as taken.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Rate;

use crate::{RateWindow, after};

/// Each call under way is in the gate's record.
pub const MAX_CONCURRENCY: u32 = 1000;
pub(super) const MAX_RESERVED: u32 = 100;
/// How long a run that has been let go has to come and take its pass.
const RESERVED_FOR: Duration = Duration::from_secs(30);
/// A call that cannot join the waitlist asks for a pass more often than this.
const WANTED_FOR: Duration = Duration::from_secs(1);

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
    pub fn leeway(rate: Rate) -> Duration {
        (rate.per / 10).min(Duration::from_secs(1))
    }

    fn rates(&self) -> [Option<Rate>; 2] {
        [self.rate.map(|rate| Rate { per: rate.per + Self::leeway(rate), ..rate }), self.pace]
    }

    pub(super) fn longest_span(&self) -> Duration {
        self.rates().into_iter().flatten().map(|rate| rate.per).max().unwrap_or_default()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Passes {
    /// By holder, when each will have lapsed.
    reserved: BTreeMap<String, Timestamp>,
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

    pub fn take(&mut self, holder: &str, limits: &Limits, ends_by: Timestamp, now: Timestamp) {
        self.reserved.remove(holder);
        for (rate, starts) in limits.rates().into_iter().zip(&mut self.starts) {
            rate.inspect(|rate| starts.note(*rate, now));
        }
        if limits.concurrency.is_some() {
            self.in_use.insert(holder.to_owned(), ends_by);
        }
    }

    pub fn give_back(&mut self, holder: &str) {
        self.in_use.remove(holder);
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
