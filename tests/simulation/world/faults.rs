//! How often each fault strikes. A seed turns each on or off, so rare faults are not drowned out.

use std::time::Duration;

use fastrand::Rng;

use super::outages::{Outage, Trouble};
use crate::scenario::{Scenario, pick, secs};

/// The most that a process's clock is ahead or behind.
pub const MAX_SKEW: Duration = secs(1);

/// The numbers are probabilities: for each port call, message, tick or page.
#[derive(Debug, Default)]
pub struct Faults {
    pub latency: Duration,
    pub slow_call: f64,
    pub crash: f64,
    pub stall: f64,
    pub frozen_holder: f64,
    pub port_error: f64,
    pub lost_reply: f64,
    pub conflict: f64,
    pub index_lag: Duration,
    pub skew: Duration,
    pub lost_wake_up: f64,
    pub doubled_message: f64,
    pub delayed_message: f64,
    pub short_deadline: f64,
    /// How many tries a message has before a last one, which records its events as `dead`.
    pub max_receives: u32,
    pub bad_tick: f64,
    /// Every process is down for long enough to miss schedule times.
    pub outage: bool,
    pub failing_call: f64,
    pub outages: Vec<Outage>,
    /// What befalls every call of one step or loop item in eight.
    pub bad_events: Option<Trouble>,
    pub failing_page: f64,
    pub hanging_page: f64,
    /// A page has no items, but names a next page.
    pub empty_page: f64,
    /// A page shows an item as it was before its latest change.
    pub stale_item: f64,
    pub failing_look: f64,
    /// How long the secret store may answer as it would have before a write.
    pub secret_lag: Duration,
    /// A read of a secret takes longer than a lease lasts.
    pub hanging_secret: f64,
}

impl Faults {
    /// Ports take a usual time, and nothing fails.
    pub fn none() -> Self {
        Self { latency: Duration::from_millis(5), max_receives: 100, ..Self::default() }
    }

    /// A crash delays any workflow, so beside a healthy one only receivers fail.
    pub fn new(scenario: &Scenario, rng: &mut Rng) -> Self {
        let of_receivers = Self {
            failing_call: pick(rng, &[0.0, 0.15, 0.6]),
            outages: Outage::of_each(scenario, rng),
            bad_events: pick(rng, &[None, None, Some(Trouble::Refuses), Some(Trouble::Hangs)]),
            ..Self::none()
        };
        if scenario.is_crowded() {
            return of_receivers;
        }
        Self {
            latency: Duration::from_millis(pick(rng, &[2, 30, 250])),
            slow_call: pick(rng, &[0.0, 0.02, 0.1]),
            crash: pick(rng, &[0.0, 0.001, 0.005]),
            stall: pick(rng, &[0.0, 0.001, 0.005]),
            frozen_holder: pick(rng, &[0.0, 0.05]),
            port_error: pick(rng, &[0.0, 0.01, 0.06]),
            lost_reply: pick(rng, &[0.0, 0.01, 0.06]),
            conflict: pick(rng, &[0.0, 0.02, 0.15]),
            // One process is on SQLite, whose indexes change with the record.
            index_lag: secs(pick(rng, &[0, 3, 90]) * u64::from(scenario.processes > 1)),
            skew: pick(rng, &[Duration::ZERO, MAX_SKEW]),
            lost_wake_up: pick(rng, &[0.0, 0.05, 0.4]),
            doubled_message: pick(rng, &[0.0, 0.05, 0.3]),
            delayed_message: pick(rng, &[0.0, 0.05, 0.3]),
            short_deadline: pick(rng, &[0.0, 0.2]),
            max_receives: pick(rng, &[1, 3, 100, 100]),
            bad_tick: pick(rng, &[0.0, 0.4]),
            outage: rng.u8(..4) == 0,
            failing_page: pick(rng, &[0.0, 0.15, 0.35]),
            hanging_page: pick(rng, &[0.0, 0.1]),
            empty_page: pick(rng, &[0.0, 0.3]),
            stale_item: pick(rng, &[0.0, 0.3]),
            failing_look: pick(rng, &[0.0, 0.2, 0.7]),
            secret_lag: secs(pick(rng, &[0, 3, 20])),
            hanging_secret: pick(rng, &[0.0, 0.2]),
            ..of_receivers
        }
    }
}
