//! Has every call through a connection with limits hold a pass: a step's, a poll's or any other.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Failure, transient};
use tripline_records::Result;
use tripline_rules::{Gate, Limits, Subject, after, until};

use super::Gates;

/// How long past its call's timeout a pass stays taken, should its holder die.
pub(super) const OVERRUN: Duration = Duration::from_secs(5);
const BETWEEN_TRIES: Duration = Duration::from_millis(250);
/// The least time that writing a pass is allowed to take.
const WRITING: Duration = Duration::from_millis(100);

pub(crate) struct Pass {
    pub(super) holder: String,
    pub(super) taken_at: Timestamp,
    pub(super) limits: Limits,
}

impl Gates {
    /// Gives a pass for a call that is about to be made and has `time` in all: the one that is
    /// `held`, if it is still good. Waits half of that time at most, and then fails.
    pub(crate) async fn pass(
        &self,
        (name, limits): (&str, Limits),
        held: Option<Pass>,
        time: Duration,
    ) -> Result<Result<Pass, Failure>> {
        let began_at = self.records.now();
        if let Some(pass) = held {
            let age = until(began_at, pass.taken_at);
            if limits.rate.is_none_or(|rate| age <= Limits::leeway(rate).max(WRITING)) {
                return Ok(Ok(pass));
            }
            self.give_back(name, Some(pass)).await;
        }
        let holder = self.records.nonce()[..10].to_owned();
        loop {
            let take = |gate: &mut Gate, now| {
                gate.limits = limits;
                gate.take_aside(&holder, after(began_at, time + OVERRUN), now).map(|()| now)
            };
            let room_at = match self.edit(&Subject::connection(name), take).await? {
                Ok(taken_at) => return Ok(Ok(Pass { holder, taken_at, limits })),
                Err(room_at) => room_at,
            };
            let now = self.records.now();
            if now >= after(began_at, time / 2) {
                let message = format!("the limits of the connection `{name}` left no room for it");
                let retry_after = limits.rate.map(|rate| until(room_at, now).min(rate.per));
                return Ok(Err(Failure { retry_after, ..transient(message) }));
            }
            self.records.clock.sleep(until(room_at, now).min(BETWEEN_TRIES)).await;
        }
    }

    /// If this fails, the pass lapses.
    pub(crate) async fn give_back(&self, name: &str, pass: Option<Pass>) {
        let Some(pass) = pass.filter(|pass| pass.limits.concurrency.is_some()) else { return };
        let give_back = |gate: &mut Gate, _| gate.give_back(&pass.holder);
        if let Err(error) = self.edit(&Subject::connection(name), give_back).await {
            tracing::warn!(%error, "a connection's pass could not be given back");
        }
    }
}
