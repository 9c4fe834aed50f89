//! Takes a step's call through its gates, and tells its receiver's gate how the call ended.
//!
//! Invariant: a call to a healthy receiver with no limits writes nothing here.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join, select};
use jiff::Timestamp;
use tripline_records::{Error, Result};
use tripline_rules::{Applicant, CallReport, Closure, Gate, Limits, Pass, Subject, Verdict};

use super::Gates;

/// A call that takes longer holds up the messages that came with it.
const SLOW: Duration = Duration::from_secs(2);

pub(crate) enum Entrance {
    Open(Permission),
    Closed(Closure),
}

#[derive(Default)]
pub(crate) struct Permission {
    pub is_probe: bool,
    /// Present if the gate has limits.
    pub pass: Option<Pass>,
    /// When the first of its gates was asked.
    pub asked_at: Timestamp,
    /// When its call was noted in the gate, if it was.
    pub taken_at: Option<Timestamp>,
}

impl Gates {
    /// `timeout` is that of the call. A run that was woken may have been let go by a change that
    /// the cache does not show yet.
    pub(crate) async fn enter(
        &self,
        (subject, limits): (&Subject, Limits),
        applicant: &Applicant<'_>,
        timeout: Duration,
    ) -> Result<Entrance> {
        let is_current = |gate: &Gate| {
            gate.limits == limits
                && !gate.is_left_over(self.records.sole_process())
                && !gate.owes_pace(applicant)
        };
        let verdict = match self.cached(&subject.id).await? {
            Some(gate) if is_current(&gate) => gate.verdict(applicant, self.records.now()),
            None if limits.is_none() => Verdict::Go,
            _ => Verdict::Take,
        };
        match verdict {
            Verdict::Go => return Ok(Entrance::Open(Permission::default())),
            Verdict::Wait(closure) if !applicant.was_woken => return Ok(Entrance::Closed(closure)),
            _ => {}
        }
        let take = |gate: &mut Gate, now| {
            gate.limits = limits;
            if gate.owes_pace(applicant) {
                gate.resume_pace(now);
            }
            match gate.verdict(applicant, now) {
                Verdict::Wait(closure) => Entrance::Closed(closure),
                Verdict::Go => Entrance::Open(Permission::default()),
                Verdict::Take => {
                    let pass = self.new_pass(limits, timeout, now);
                    let is_probe = gate.take(applicant.run, &pass, now);
                    if is_probe {
                        gate.note_probe(applicant.order);
                    }
                    let pass = (!limits.is_none()).then_some(pass);
                    Entrance::Open(Permission {
                        is_probe,
                        pass,
                        asked_at: now,
                        taken_at: Some(now),
                    })
                }
            }
        };
        match Box::pin(self.edit(subject, take)).await {
            Err(Error::Contended) => Ok(Entrance::Closed(Closure::Limited)),
            entrance => entrance,
        }
    }

    /// Returns whether the receiver is down for the run. The call has been made, so its result must
    /// not be lost with this note.
    pub(crate) async fn report(&self, receiver: &Subject, report: &CallReport<'_>) -> bool {
        let noted = self.note(receiver, report).await;
        noted
            .inspect_err(|error| tracing::warn!(%error, "a receiver's health could not be noted"))
            .unwrap_or(false)
    }

    async fn note(&self, receiver: &Subject, report: &CallReport<'_>) -> Result<bool> {
        let now = self.records.now();
        if report.failure.is_none() {
            self.traffic.note_answer(&receiver.id, now);
        } else if !report.is_probe
            && self.traffic.has_answered_around(&receiver.id, report.began_at)
        {
            return Ok(false);
        }
        let cached = self.cached(&receiver.id).await?;
        let is_healthy = cached.as_ref().is_none_or(|gate| gate.breaker.is_healthy());
        if report.failure.is_none() && is_healthy && !report.is_probe {
            return Ok(false);
        }
        let note = |gate: &mut Gate, now| {
            gate.note(report, now);
            gate.breaker.stops(report.run)
        };
        Box::pin(self.edit(receiver, note)).await
    }

    pub(crate) async fn is_slow(&self, receiver: &Subject) -> Result<bool> {
        Ok(self.cached(&receiver.id).await?.is_some_and(|gate| gate.is_slow(self.records.now())))
    }

    /// Waits for a call, and marks its receiver as slow as soon as it proves to be.
    pub(crate) async fn timing<T>(&self, receiver: &Subject, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        if let Either::Left((result, _)) = select(&mut call, self.records.clock.sleep(SLOW)).await {
            return result;
        }
        let (result, marked) = join(call, self.edit(receiver, Gate::note_slow)).await;
        if let Err(error) = marked {
            tracing::warn!(%error, "a receiver could not be marked as slow");
        }
        result
    }
}
