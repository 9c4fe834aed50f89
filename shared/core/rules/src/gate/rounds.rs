//! Decides which runs of a gate's waitlist are let go, and when the list is next looked at.

use std::time::Duration;

use jiff::Timestamp;
use tripline_workflow::Rate;

use super::{Gate, LARGEST_ROUND, passes};
use crate::{RunId, after, until};

/// The time between two rounds of a gradual return, and between two looks at an empty waitlist.
const ROUND: Duration = Duration::from_secs(1);
/// Time for the runs of one round to leave the list.
const WAKING: Duration = Duration::from_millis(50);
/// A run that joins the waitlist writes the gate only if none has for this long.
const JOINS_NOTED_EVERY: Duration = Duration::from_secs(5);
/// So one can still be joining, unseen, when the list looks empty. It is looked at again, more and
/// more rarely, until no process can still be at that.
const LONGEST_JOIN: Duration = Duration::from_secs(20 * 60);
/// The time that a run which was woken to test a receiver has for it, before another is woken.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// How long a receiver's failures are remembered once no run calls it.
const MEMORY: Duration = Duration::from_secs(86_400);

/// Which runs of its waitlist a gate wants to see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    Oldest(usize),
    /// The oldest of those that arrived after this.
    After(String, usize),
    /// One to test the receiver: the first that any of these ranges has.
    Probe(Vec<ProbeRange>),
}

/// The runs that arrived after `after`, from the newest or from the oldest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeRange {
    pub after: Option<String>,
    pub is_newest_first: bool,
}

impl Gate {
    pub fn needs_to_know_of_join(&self, now: Timestamp) -> bool {
        let is_noted = self.joined_at.is_some_and(|at| now < after(at, JOINS_NOTED_EVERY));
        !(self.holds.is_held() || (self.has_waiters && is_noted))
    }

    pub fn note_join(&mut self, now: Timestamp) {
        (self.has_waiters, self.joined_at) = (true, Some(now));
    }

    /// A test goes to the newest run if that has had none, and otherwise, as does every fourth, to
    /// the next old one. So bad events keep no good one waiting, and no run bears all the tests.
    pub fn wanted(&self) -> Wanted {
        if let Some(order) = self.unalerted_after() {
            return Wanted::After(order.to_owned(), LARGEST_ROUND as usize);
        }
        match self.breaker.down() {
            Some(_) => {
                let ranges =
                    [(&self.newest_probed, true), (&self.probed_to, false), (&None, false)];
                let ranges = ranges.into_iter().skip(usize::from(!self.is_turn_of_newest()));
                let range = |(after, is_newest_first): (&Option<_>, _)| ProbeRange {
                    after: after.clone(),
                    is_newest_first,
                };
                Wanted::Probe(ranges.map(range).collect())
            }
            None if self.limits_in_force().is_none() => {
                Wanted::Oldest(self.round.unwrap_or(LARGEST_ROUND) as usize)
            }
            None => {
                Wanted::Oldest(self.round.unwrap_or(u32::MAX).min(passes::MAX_RESERVED) as usize)
            }
        }
    }

    /// A held run has no time of its own, so it learns of an outage, and starts its `retry.for`,
    /// only if it is woken. That is done once for each release, while all calls are stopped.
    pub(super) fn unalerted_after(&self) -> Option<&str> {
        self.alerted_to.as_deref().filter(|_| self.breaker.stops_all())
    }

    /// A run has had its test only once it has taken it, as another may get there first.
    pub fn note_probe(&mut self, order: &str) {
        self.newest_probed = self.newest_probed.take().max(Some(order.to_owned()));
    }

    fn is_turn_of_newest(&self) -> bool {
        self.breaker.down().is_some_and(|trouble| trouble.probes % 4 != 3)
    }

    /// Takes the runs that are [wanted](Self::wanted), with their arrival orders, and returns how
    /// many of the first are let go.
    pub fn let_go(&mut self, waiters: &[(&str, &RunId)], now: Timestamp) -> usize {
        self.has_waiters = !waiters.is_empty();
        if self.holds.is_held() {
            return 0;
        }
        let (wanted, limits) = (self.wanted(), self.limits_in_force());
        if self.breaker.down().is_some() {
            // From here on the runs wait for the outage, and no longer for a release.
            self.holds.end(now);
        }
        if let Wanted::After(_, most) = wanted {
            let last = waiters.last().filter(|_| waiters.len() == most);
            self.alerted_to = last.map(|(order, _)| (*order).to_owned());
            self.next_round_at = Some(after(now, ROUND));
            self.note_join(now);
            return waiters.len();
        }
        if let Some(probe_at) = self.breaker.probe_at() {
            let Some((order, _)) = waiters.first().filter(|_| probe_at <= now) else { return 0 };
            let order = Some((*order).to_owned());
            if !(self.is_turn_of_newest() && order > self.newest_probed) {
                self.probed_to = order;
            }
            self.breaker.count_candidate();
            self.next_round_at = Some(after(now, PROBE_PATIENCE));
            return 1;
        }
        let mut has_room = |run: &RunId| self.passes.reserve(run.0.as_str(), &limits, now);
        let count = waiters.iter().take_while(|(_, run)| limits.is_none() || has_room(run)).count();
        let is_last = count == waiters.len() && wanted != Wanted::Oldest(count);
        if let (Some(_), Some((order, _))) = (self.round, waiters[..count].last()) {
            self.released_to = self.released_to.take().max(Some((*order).to_owned()));
        }
        let grown = |round: u32| (round + round.div_ceil(2)).min(LARGEST_ROUND);
        self.round = self.round.filter(|_| !is_last).map(grown);
        // A limit sets its own pace, except while the calls still have to rise.
        let is_paced = !limits.is_none() && self.round.is_none_or(|it| it == LARGEST_ROUND);
        let pause = if is_paced { WAKING } else { ROUND };
        self.has_waiters = !is_last;
        self.next_round_at =
            (!is_last && (!is_paced || count == waiters.len())).then(|| after(now, pause));
        if self.round.is_none() {
            (self.released_to, self.alerted_to) = (None, None);
        }
        // They stay listed until each is woken, which a later look makes sure of.
        if count > 0 {
            self.joined_at = Some(now);
        }
        // The runs of one overlap key come one at a time, so an empty list is not yet the end.
        let quiet_for = self.joined_at.map_or(Duration::MAX, |at| until(now, at));
        let is_over = |pace: Rate| quiet_for > 2 * pace.per.max(JOINS_NOTED_EVERY);
        if is_last && self.holds.pace().is_none_or(is_over) {
            self.holds.end(now);
        }
        count
    }

    /// Sets `due` and `expires` after a change.
    pub fn reschedule(&mut self, now: Timestamp) {
        let limits = self.limits_in_force();
        self.passes.forget_lapsed(now);
        self.waited_at_since = self.closure().map(|_| self.closed_since().unwrap_or(now));
        let open_at = match self.breaker.probe_at() {
            Some(_) if self.unalerted_after().is_some() => now,
            Some(probe_at) => probe_at,
            None => self.passes.room_for_run_at(&limits, now),
        };
        let quiet_for = self.joined_at.map_or(Duration::MAX, |at| until(now, at));
        let pause = if quiet_for < JOINS_NOTED_EVERY * 2 { ROUND } else { quiet_for };
        self.due = if self.holds.is_held() {
            None
        } else if self.has_waiters {
            Some(open_at.max(self.next_round_at.unwrap_or(now)).max(now))
        } else {
            let look_at =
                (quiet_for < LONGEST_JOIN || self.holds.delays_runs()).then(|| after(now, pause));
            look_at.map(|at| self.due.filter(|due| *due > now).map_or(at, |due| due.min(at)))
        };
        self.due = self.due.into_iter().chain(self.breaker.tell_at()).min();
        let keep = MEMORY.max(limits.longest_span());
        self.expires = (self.due.is_none() && self.holds.is_empty()).then(|| after(now, keep));
    }
}
