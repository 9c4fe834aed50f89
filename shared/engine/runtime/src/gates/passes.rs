//! Has every call through a connection with limits hold a pass: a step's, a poll's or any other.

use std::time::Duration;

use jiff::Timestamp;
use tripline_records::Result;
use tripline_rules::{Gate, Limits, Pass, Subject, until};

use super::Gates;

const BETWEEN_TRIES: Duration = Duration::from_millis(250);

impl Gates {
    pub(super) fn new_pass(&self, limits: Limits, timeout: Duration, now: Timestamp) -> Pass {
        Pass::new(self.records.nonce()[..10].to_owned(), limits, timeout, now)
    }

    /// Takes a pass for a call that has `time` in all, in the place of one that came too `late`, if
    /// any. Waits until `give_up_at` at most, and then says when there may be room.
    pub(super) async fn take_pass(
        &self,
        (name, limits): (&str, Limits),
        late: Option<Pass>,
        time: Duration,
        give_up_at: Timestamp,
    ) -> Result<Result<Pass, Timestamp>> {
        let began_at = self.records.now();
        let mut is_withdrawn = false;
        loop {
            let take = |gate: &mut Gate, now| {
                gate.limits = limits;
                let mut pass = self.new_pass(limits, time, now);
                if let Some(late) = &late {
                    pass = pass.replacing(late, began_at);
                    if !is_withdrawn {
                        gate.withdraw(late);
                    }
                }
                gate.take_aside(&pass, now).map(|()| pass)
            };
            let taken = self.edit(&Subject::connection(name), take).await?;
            let now = self.records.now();
            match taken {
                Err(room_at) if now < give_up_at => {
                    is_withdrawn = true;
                    self.records.clock.sleep(until(room_at, now).min(BETWEEN_TRIES)).await;
                }
                taken => return Ok(taken),
            }
        }
    }

    /// If this fails, the pass lapses.
    pub(crate) async fn give_back(&self, name: &str, pass: Option<Pass>) {
        let Some(pass) = pass.filter(|pass| pass.limits.concurrency.is_some()) else { return };
        let give_back = |gate: &mut Gate, _| gate.give_back(&pass);
        if let Err(error) = self.edit(&Subject::connection(name), give_back).await {
            tracing::warn!(%error, "a connection's pass could not be given back");
        }
    }
}
