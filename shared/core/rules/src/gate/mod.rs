//! Decides whether a call may be made now, and when the runs that wait for that may go on.
//!
//! Each receiver has a gate, and so has each workflow. A gate that is open has no record.
//!
//! Invariant: while a run may be on a gate's waitlist, the gate is held or has a due time.

mod breaker;
mod hold;
mod passes;
mod rounds;
mod subject;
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
pub use passes::{Limits, MAX_CONCURRENCY, Pass};

pub use rounds::{ProbeRange, Wanted};
pub use subject::{Subject, SubjectKind};

use crate::{RunId, after};

/// The most runs that one round lets go. From then on new runs no longer queue behind the rest.
const LARGEST_ROUND: u32 = 1000;
const SLOW_FOR: Duration = Duration::from_secs(60);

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
    /// The arrival order of the old run that was last woken to test the receiver.
    probed_to: Option<String>,
    /// That of the newest run that has tested it.
    newest_probed: Option<String>,
    /// During a release, that of the last run that was woken to learn of an outage; at first empty.
    alerted_to: Option<String>,
    has_waiters: bool,
    waited_at_since: Option<Timestamp>,
    joined_at: Option<Timestamp>,
    slow_until: Option<Timestamp>,
    /// The process that wrote it, if no other uses the store.
    pub sole_process: Option<String>,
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
    /// It comes from a waitlist or the queue of calls, and not at a time of its own.
    pub was_woken: bool,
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
            Self::Limited if subject.kind == SubjectKind::Workflow => {
                format!("its turn under the rate at which {subject} is released")
            }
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
            alerted_to: None,
            has_waiters: false,
            waited_at_since: None,
            joined_at: None,
            slow_until: None,
            sole_process: None,
            due: None,
            expires: None,
        }
    }

    /// Its own limits, and the pace of a release.
    fn limits_in_force(&self) -> Limits {
        self.limits.with_rate(self.holds.pace())
    }

    /// Whether an earlier process left it, whose calls have therefore ended.
    pub fn is_left_over(&self, sole_process: Option<&str>) -> bool {
        self.sole_process.as_deref().zip(sole_process).is_some_and(|(then, now)| then != now)
    }

    pub fn take_over(&mut self, sole_process: Option<&str>, now: Timestamp) {
        if self.is_left_over(sole_process) {
            self.passes.give_all_back();
            self.breaker.move_probe(now);
            self.sole_process = sole_process.map(str::to_owned);
        }
    }

    /// Whether the pace of the last release has to be [resumed](Self::resume_pace) for this run.
    pub fn owes_pace(&self, applicant: &Applicant<'_>) -> bool {
        self.holds.owes_pace(applicant.order) && self.breaker.down().is_none()
    }

    pub fn resume_pace(&mut self, now: Timestamp) {
        self.holds.resume_pace(now);
        self.joined_at = Some(now);
    }

    pub fn verdict(&self, applicant: &Applicant<'_>, now: Timestamp) -> Verdict {
        if self.holds.is_held() {
            return Verdict::Wait(Closure::Held);
        }
        let must_probe = self.breaker.stops(applicant.run);
        let is_early = self.breaker.probe_at().is_some_and(|at| now < at);
        // A run that keeps failing is due again just when the next test is, and would take them all.
        let is_out_of_turn = self.has_waiters && !applicant.was_woken;
        if must_probe && !applicant.is_hurried && (is_early || is_out_of_turn) {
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

    /// Notes a run's call. Returns whether it tests the receiver.
    pub fn take(&mut self, run: &RunId, pass: &Pass, now: Timestamp) -> bool {
        self.passes.end_reservation(run.0.as_str());
        self.passes.take(pass, &self.limits_in_force(), now);
        let is_probe = self.breaker.stops(run);
        if is_probe {
            self.breaker.move_probe(pass.ends_by);
            self.next_round_at = None;
        }
        is_probe
    }

    /// Passes on the turn of a run that was let go but cannot call.
    pub fn forgo(&mut self, run: &RunId) {
        self.passes.end_reservation(run.0.as_str());
        if self.breaker.down().is_some() && self.unalerted_after().is_none() {
            self.next_round_at = None;
        }
    }

    /// Keeps the turn that a run took under a release's rate, while it waits for another under its
    /// connection's limits. Otherwise it might never have both at once.
    pub fn keep_turn(&mut self, run: &RunId, taken_at: Timestamp, now: Timestamp) {
        self.passes.reserve_again(run.0.as_str(), taken_at, now);
    }

    /// Notes a call that is no run's, and so cannot join the waitlist, if there is room for it.
    /// Otherwise the next room is kept for it, and it is told when that may come.
    pub fn take_aside(&mut self, pass: &Pass, now: Timestamp) -> Result<(), Timestamp> {
        let room_at = self.passes.room_at(&self.limits, now);
        self.passes.want(room_at > now, now);
        if room_at > now {
            return Err(room_at);
        }
        self.passes.take(pass, &self.limits, now);
        Ok(())
    }

    pub fn give_back(&mut self, pass: &Pass) {
        self.passes.give_back(pass);
    }

    /// Takes back a pass whose call was not made.
    pub fn withdraw(&mut self, pass: &Pass) {
        self.passes.withdraw(pass);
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
            self.alerted_to = Some(String::new());
            self.begin_return(if pace.is_some() { LARGEST_ROUND } else { 1 }, now);
        }
    }

    fn begin_return(&mut self, first_round: u32, now: Timestamp) {
        (self.round, self.released_to, self.next_round_at) = (Some(first_round), None, None);
        self.note_join(now);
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

    /// When a call may next test its receiver, if that is down and some run can.
    pub fn next_probe(&self, now: Timestamp) -> Option<Timestamp> {
        let is_coming = |at: &Timestamp| !self.holds.is_held() && (self.has_waiters || now < *at);
        self.breaker.probe_at().filter(is_coming).map(|at| at.max(now))
    }

    /// Whether it is on the list of receivers.
    pub fn is_in_trouble(&self) -> bool {
        self.subject.kind != SubjectKind::Workflow && self.closure().is_some()
    }

    /// Since when it has been as [`Self::closure`] says.
    pub fn closed_since(&self) -> Option<Timestamp> {
        self.holds.held_since().or(self.breaker.down().map(|it| it.since)).or(self.waited_at_since)
    }
}
