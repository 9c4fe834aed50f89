//! Decides whether a call may be made now, and when the runs that wait for that may go on.
//!
//! Each receiver has a gate, and so has each workflow. A gate that is open has no record.
//!
//! Invariant: while a run may be on a gate's waitlist, the gate is held or has a due time.

mod breaker;
mod hold;
mod passes;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Rate;

use breaker::Breaker;
pub use breaker::{CallReport, FailedCall};
pub use hold::Holds;
use passes::Passes;
pub use passes::{Limits, MAX_CONCURRENCY};

use crate::{RunId, after, digest, until};

/// The time between two rounds of a gradual return, and between two looks at an empty waitlist.
const ROUND: Duration = Duration::from_secs(1);
/// Time for the runs of one round to leave the list.
const WAKING: Duration = Duration::from_millis(50);
/// The most runs that one round lets go. From then on new runs no longer queue behind the rest.
const LARGEST_ROUND: u32 = 1000;
/// A run that joins the waitlist writes the gate only if none has for this long.
const JOINS_NOTED_EVERY: Duration = Duration::from_secs(5);
/// So one can still be joining, unseen, when the list looks empty. It is looked at again, more and
/// more rarely, until no process can still be at that.
const LONGEST_JOIN: Duration = Duration::from_secs(20 * 60);
/// The time that a run which was woken to test a receiver has for it, before another is woken.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
const SLOW_FOR: Duration = Duration::from_secs(60);
/// How long a receiver's failures are remembered once no run calls it.
const MEMORY: Duration = Duration::from_secs(86_400);

/// Whose gate it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub id: String,
    pub kind: SubjectKind,
    /// It holds no secret.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    Workflow,
    Connection,
    /// The scheme, host and port of a request with no connection.
    Origin,
    /// What another step calls, such as a Lambda function.
    Target,
}

impl Subject {
    pub fn new(kind: SubjectKind, name: &str) -> Self {
        let id = digest(&[&format!("{kind:?}"), name])[..20].to_owned();
        Self { id, kind, name: crate::clip(name, 300) }
    }

    pub fn connection(name: &str) -> Self {
        Self::new(SubjectKind::Connection, name)
    }

    pub fn workflow(id: &str, name: &str) -> Self {
        Self { id: id.to_owned(), kind: SubjectKind::Workflow, name: name.to_owned() }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.kind {
            SubjectKind::Workflow => write!(out, "the workflow `{}`", self.name),
            SubjectKind::Connection => write!(out, "the connection `{}`", self.name),
            SubjectKind::Origin | SubjectKind::Target => out.write_str(&self.name),
        }
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub subject: Subject,
    pub holds: Holds,
    pub breaker: Breaker,
    /// Its connection's.
    pub limits: Limits,
    passes: Passes,
    /// During a gradual return, how many runs the next round lets go.
    round: Option<u32>,
    /// The latest arrival order of a run that this return has let go.
    released_to: Option<String>,
    next_round_at: Option<Timestamp>,
    /// The arrival orders of the old run, and of the new, that were last woken to test the receiver.
    probed_to: Option<String>,
    newest_probed: Option<String>,
    has_waiters: bool,
    waited_at_since: Option<Timestamp>,
    joined_at: Option<Timestamp>,
    slow_until: Option<Timestamp>,
    pub due: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

/// A run that wants to call.
pub struct Applicant<'a> {
    pub run: &'a RunId,
    pub order: &'a str,
    /// Nothing else keeps it behind older runs of its overlap key.
    pub keeps_order: bool,
    /// A person has asked for it to try now.
    pub is_hurried: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Go,
    /// It may go once that is written in the gate, by [`Gate::take`].
    Take,
    Wait(Closure),
}

/// Why a gate lets a run wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Closure {
    Held,
    Down,
    /// Older runs are still being let go.
    Returning,
    Limited,
}

/// Which runs of its waitlist a gate wants to see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    Oldest(usize),
    /// One to test the receiver: the first that any of these ranges has.
    Probe(Vec<ProbeRange>),
}

/// The runs that arrived after `after`, from the newest or from the oldest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeRange {
    pub after: Option<String>,
    pub is_newest_first: bool,
}

/// A run's place on a gate's waitlist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub gate: String,
    /// It only counts as waiting there: a time of its own has to come first.
    pub is_backing_off: bool,
}

impl Closure {
    pub fn waiting_for(self, subject: &Subject) -> String {
        match self {
            Self::Held => format!("the release of {subject}, which is held"),
            Self::Down => format!("{subject}, which is down"),
            Self::Returning => format!("its turn among the runs that waited for {subject}"),
            Self::Limited => format!("its turn under the limits of {subject}"),
        }
    }
}

impl Gate {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            holds: Holds::default(),
            breaker: Breaker::default(),
            limits: Limits::default(),
            passes: Passes::default(),
            round: None,
            released_to: None,
            next_round_at: None,
            probed_to: None,
            newest_probed: None,
            has_waiters: false,
            waited_at_since: None,
            joined_at: None,
            slow_until: None,
            due: None,
            expires: None,
        }
    }

    /// Its own limits, and the pace of a release.
    fn limits_in_force(&self) -> Limits {
        self.limits.with_rate(self.holds.pace())
    }

    pub fn verdict(&self, applicant: &Applicant<'_>, now: Timestamp) -> Verdict {
        if self.holds.is_held() {
            return Verdict::Wait(Closure::Held);
        }
        let must_probe = self.breaker.stops(applicant.run);
        if must_probe && !applicant.is_hurried && self.breaker.probe_at().is_some_and(|at| now < at)
        {
            return Verdict::Wait(Closure::Down);
        }
        let was_released = self.released_to.as_deref().is_some_and(|to| applicant.order <= to);
        // While the receiver is down for some runs, any other's call may end that.
        let is_down = self.breaker.down().is_some();
        let goes_first = is_down || applicant.is_hurried || was_released;
        let is_returning = |round| round < LARGEST_ROUND || applicant.keeps_order;
        if !goes_first && self.round.is_some_and(is_returning) {
            return Verdict::Wait(Closure::Returning);
        }
        let limits = self.limits_in_force();
        if limits.is_none() {
            return if must_probe { Verdict::Take } else { Verdict::Go };
        }
        let is_next = is_down || !self.has_waiters;
        if self.passes.is_reserved(applicant.run.0.as_str(), now)
            || (is_next && self.passes.room_at(&limits, now) <= now)
        {
            return Verdict::Take;
        }
        Verdict::Wait(Closure::Limited)
    }

    /// Notes a call that will have ended by `ends_by`. Returns whether it tests the receiver.
    pub fn take(&mut self, run: &RunId, ends_by: Timestamp, now: Timestamp) -> bool {
        self.passes.take(run.0.as_str(), &self.limits_in_force(), ends_by, now);
        let is_probe = self.breaker.stops(run);
        if is_probe {
            self.breaker.move_probe(ends_by);
            self.next_round_at = None;
        }
        is_probe
    }

    /// Notes a call that is no run's, and so cannot join the waitlist, if there is room for it.
    /// Otherwise the next room is kept for it, and it is told when that may come.
    pub fn take_aside(
        &mut self,
        holder: &str,
        ends_by: Timestamp,
        now: Timestamp,
    ) -> Result<(), Timestamp> {
        let room_at = self.passes.room_at(&self.limits, now);
        self.passes.want(room_at > now, now);
        if room_at > now {
            return Err(room_at);
        }
        self.passes.take(holder, &self.limits, ends_by, now);
        Ok(())
    }

    pub fn give_back(&mut self, holder: &str) {
        self.passes.give_back(holder);
    }

    /// Notes how a call ended.
    pub fn note(&mut self, report: &CallReport<'_>, now: Timestamp) {
        let was_stopped = self.breaker.stops_all();
        let was_down = self.breaker.down().is_some();
        self.breaker.note(report, now);
        if was_down && self.breaker.down().is_none() {
            self.begin_return(
                if was_stopped { 1 } else { self.round.unwrap_or(LARGEST_ROUND) },
                now,
            );
        }
    }

    pub fn release(&mut self, pace: Option<Rate>, now: Timestamp) {
        if self.holds.release(pace, now) {
            self.begin_return(if pace.is_some() { LARGEST_ROUND } else { 1 }, now);
        }
    }

    fn begin_return(&mut self, first_round: u32, now: Timestamp) {
        (self.round, self.released_to, self.next_round_at) = (Some(first_round), None, None);
        self.note_join(now);
    }

    pub fn needs_to_know_of_join(&self, now: Timestamp) -> bool {
        let is_noted = self.joined_at.is_some_and(|at| now < after(at, JOINS_NOTED_EVERY));
        !(self.holds.is_held() || (self.has_waiters && is_noted))
    }

    pub fn note_join(&mut self, now: Timestamp) {
        (self.has_waiters, self.joined_at) = (true, Some(now));
    }

    /// Whether a call has lately taken so long that its calls belong on the queue of calls.
    pub fn is_slow(&self, now: Timestamp) -> bool {
        self.slow_until.is_some_and(|until| now < until)
    }

    /// The mark is moved only once half of it has run out, which spares most writes.
    pub fn note_slow(&mut self, now: Timestamp) {
        if !self.is_slow(after(now, SLOW_FOR / 2)) {
            self.slow_until = Some(after(now, SLOW_FOR));
        }
    }

    /// Tests go in turn to the next old run and to the newest that has had none, so that bad events
    /// cannot keep a good one from them, and no run has its attempts used up by them.
    pub fn wanted(&self) -> Wanted {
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

    fn is_turn_of_newest(&self) -> bool {
        self.breaker.down().is_some_and(|trouble| trouble.probes % 2 == 1)
    }

    /// Takes the runs that are [wanted](Self::wanted), with their arrival orders, and returns how
    /// many of the first are let go.
    pub fn let_go(&mut self, waiters: &[(&str, &RunId)], now: Timestamp) -> usize {
        self.has_waiters = !waiters.is_empty();
        if self.holds.is_held() {
            return 0;
        }
        let (wanted, limits) = (self.wanted(), self.limits_in_force());
        if let Some(probe_at) = self.breaker.probe_at() {
            let Some((order, _)) = waiters.first().filter(|_| probe_at <= now) else { return 0 };
            let order = Some((*order).to_owned());
            if self.is_turn_of_newest() && order > self.newest_probed {
                self.newest_probed = order;
            } else {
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
            self.released_to = None;
        }
        // They stay listed until each is woken, which a later look makes sure of.
        if count > 0 {
            self.joined_at = Some(now);
        }
        // The runs of one overlap key come one at a time, so an empty list is not yet the end.
        let quiet_for = self.joined_at.map_or(Duration::MAX, |at| until(now, at));
        let is_over = |pace: Rate| quiet_for > 2 * pace.per.max(JOINS_NOTED_EVERY);
        if !self.has_waiters && self.holds.pace().is_some_and(is_over) {
            self.holds.end_pace(now);
        }
        count
    }

    /// Whether the receiver is back, and has borne the rise of its calls.
    pub fn has_returned(&self) -> bool {
        self.breaker.down().is_none() && self.round.is_none_or(|round| round == LARGEST_ROUND)
    }

    /// Why its runs wait, if any may.
    pub fn closure(&self) -> Option<Closure> {
        let is_returning = self.round.is_some() || self.holds.pace().is_some();
        let reasons = [
            (self.holds.is_held(), Closure::Held),
            (self.breaker.down().is_some(), Closure::Down),
            (is_returning, Closure::Returning),
            (self.has_waiters, Closure::Limited),
        ];
        reasons.into_iter().find_map(|(applies, closure)| applies.then_some(closure))
    }

    /// When a call will next test its receiver, if that is down.
    pub fn next_probe(&self, now: Timestamp) -> Option<Timestamp> {
        self.breaker.probe_at().filter(|_| !self.holds.is_held()).map(|at| at.max(now))
    }

    /// Whether it is on the list of receivers.
    pub fn is_in_trouble(&self) -> bool {
        self.subject.kind != SubjectKind::Workflow && self.closure().is_some()
    }

    /// Since when it has been as [`Self::closure`] says.
    pub fn closed_since(&self) -> Option<Timestamp> {
        self.holds.held_since().or(self.breaker.down().map(|it| it.since)).or(self.waited_at_since)
    }

    /// Sets `due` and `expires` after a change.
    pub fn reschedule(&mut self, now: Timestamp) {
        let limits = self.limits_in_force();
        self.passes.forget_lapsed(now);
        self.waited_at_since = self.closure().map(|_| self.closed_since().unwrap_or(now));
        let open_at =
            self.breaker.probe_at().unwrap_or_else(|| self.passes.room_for_run_at(&limits, now));
        let quiet_for = self.joined_at.map_or(Duration::MAX, |at| until(now, at));
        let pause = if quiet_for < JOINS_NOTED_EVERY * 2 { ROUND } else { quiet_for };
        self.due = if self.holds.is_held() {
            None
        } else if self.has_waiters {
            Some(open_at.max(self.next_round_at.unwrap_or(now)).max(now))
        } else {
            let look_at = (quiet_for < LONGEST_JOIN || self.holds.pace().is_some())
                .then(|| after(now, pause));
            look_at.map(|at| self.due.filter(|due| *due > now).map_or(at, |due| due.min(at)))
        };
        let keep = MEMORY.max(limits.longest_span());
        self.expires = (self.due.is_none() && self.holds.is_empty()).then(|| after(now, keep));
    }
}
