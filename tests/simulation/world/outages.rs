//! The times when a receiver is in trouble, and the single events that it never takes.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use tripline_ports::{Failure, transient, unavailable};

use super::{SERVICE_FAILED, World};
use crate::scenario::{Receiver, Scenario, pick, secs};

/// Is in the message of each call that was not taken.
pub const NOT_TAKEN: &str = "it took no call";

#[derive(Debug)]
pub struct Outage {
    receiver: Receiver,
    time: Range<Timestamp>,
    trouble: Trouble,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Refuses,
    /// It answers 429, with `Retry-After`.
    Busy,
    Fails,
    Hangs,
    /// It answers just before the timeout.
    Slow,
}

impl Outage {
    pub fn of_each(scenario: &Scenario, rng: &mut Rng) -> Vec<Self> {
        use Trouble::{Busy, Fails, Hangs, Refuses, Slow};
        let storm = scenario.calm_at.duration_since(scenario.start).as_secs() as u64;
        let mut outages = Vec::new();
        for receiver in [Receiver::Origin, Receiver::Connection] {
            if scenario.is_crowded() {
                let trouble = pick(rng, &[Hangs, Hangs, Slow, Refuses]);
                outages.push(Self { receiver, time: scenario.start..scenario.calm_at, trouble });
            }
            for _ in 0..pick(rng, &[0, 0, 1, 2]) {
                let from = scenario.start + secs(rng.u64(..storm / 2));
                let time = from..from + secs(pick(rng, &[8, 40, storm]));
                let trouble = pick(rng, &[Refuses, Refuses, Busy, Fails, Hangs, Slow]);
                outages.push(Self { receiver, time, trouble });
            }
        }
        outages
    }
}

impl World {
    /// What befalls a call that begins now, under this idempotency key.
    pub(super) fn trouble(&self, receiver: Receiver, key: &str) -> Option<Trouble> {
        let (faults, now) = (&self.faults, self.now());
        let mut outages = faults.outages.iter().filter(|it| it.receiver == receiver);
        let outage = outages.find(|it| it.time.contains(&now)).map(|it| it.trouble);
        let is_bad_event = key.bytes().map(usize::from).sum::<usize>() % 8 == 0;
        let of_event = faults.bad_events.filter(|_| is_bad_event);
        outage.or(of_event).filter(|_| now < self.scenario.calm_at)
    }

    pub(super) fn failure_of(&self, trouble: Trouble) -> Option<Failure> {
        let not_taken = || unavailable(format!("{SERVICE_FAILED}: {NOT_TAKEN}"));
        match trouble {
            Trouble::Refuses => Some(not_taken()),
            Trouble::Busy => {
                Some(Failure { retry_after: Some(self.up_to(secs(40))), ..not_taken() })
            }
            Trouble::Fails | Trouble::Hangs => Some(transient(SERVICE_FAILED)),
            Trouble::Slow => None,
        }
    }

    /// How long a call takes.
    pub(super) fn length_of(&self, trouble: Option<Trouble>, timeout: Duration) -> Duration {
        match trouble {
            Some(Trouble::Hangs) => timeout,
            Some(Trouble::Slow) => timeout - self.up_to(timeout / 4).min(timeout),
            None if self.chance(0.3) => self.up_to(timeout.min(secs(5))),
            _ => self.up_to(timeout.min(Duration::from_millis(100))),
        }
    }
}
