//! The last look before a call begins, since any wait on the way to it can outdate a gate's answer.
//!
//! Invariant: a call begins only while its pass allows, and a step's only within [`HOLD_GRACE`] of
//! asking whether it is held.

use std::time::Duration;

use futures::future::try_join;
use jiff::Timestamp;
use tripline_ports::{Failure, transient, unavailable};
use tripline_records::Result;
use tripline_rules::{Limits, Pass, after, until};

use super::Gates;

/// A hold waits this long before it answers, for the calls that were let through just before it.
pub const HOLD_GRACE: Duration = Duration::from_secs(1);

/// What a call has been granted so far.
#[derive(Default)]
pub(crate) struct Clearance<'a> {
    pub pass: Option<Pass>,
    /// Present for a step's call: the gates of its workflow and its receiver, and when they were
    /// asked.
    pub unheld: Option<([&'a str; 2], Timestamp)>,
}

impl Gates {
    /// Returns once a call through the connection may begin at once. It has `time` in all, and waits
    /// for a pass for half of that at most.
    pub(crate) async fn clear(
        &self,
        clearance: &mut Clearance<'_>,
        (name, limits): (&str, Limits),
        time: Duration,
    ) -> Result<Result<(), Failure>> {
        let (give_up_at, mut is_first) = (after(self.records.now(), time / 2), true);
        loop {
            if !self.is_unheld(clearance).await? {
                return Ok(Err(transient("it may be held")));
            }
            let now = self.records.now();
            if limits.is_none() || clearance.pass.as_ref().is_some_and(|it| it.allows_start(now)) {
                return Ok(Ok(()));
            }
            let taken = match std::mem::take(&mut is_first) || now < give_up_at {
                true => {
                    self.take_pass((name, limits), clearance.pass.take(), time, give_up_at).await?
                }
                false => Err(now),
            };
            match taken {
                Ok(pass) => clearance.pass = Some(pass),
                Err(room_at) => {
                    let message =
                        format!("the limits of the connection `{name}` left no room for it");
                    let retry_after = limits.rate.map(|rate| until(room_at, now).min(rate.per));
                    return Ok(Err(Failure { retry_after, ..unavailable(message) }));
                }
            }
        }
    }

    /// Whether no hold can have answered yet. It asks again only if the last answer is too old.
    pub(crate) async fn is_unheld(&self, clearance: &mut Clearance<'_>) -> Result<bool> {
        let Some(([workflow, receiver], asked_at)) = &mut clearance.unheld else { return Ok(true) };
        let now = self.records.now();
        if now < after(*asked_at, HOLD_GRACE) {
            return Ok(true);
        }
        *asked_at = now;
        // Boxed, so that a plain call's task stays small.
        let gates = Box::pin(try_join(self.cached(workflow), self.cached(receiver))).await?;
        let is_held = [gates.0, gates.1].iter().flatten().any(|gate| gate.holds.is_held());
        Ok(!is_held && self.records.now() < after(now, HOLD_GRACE))
    }
}
