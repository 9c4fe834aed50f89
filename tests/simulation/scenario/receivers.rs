//! What a workflow's requests call, and how they bear with its failures.

use fastrand::Rng;

use super::pick;

/// Nothing is ever dialled: the simulation answers in the connectors' place.
pub const SERVICE: &str = "https://service.test/";
pub const HEALTHY_SERVICE: &str = "http://127.0.0.1:1/";
pub const BASE_URL: &str = "http://127.0.0.1:2/";
pub const CONNECTION: &str = "erp";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Receiver {
    Origin,
    Connection,
    /// It answers every call at once, and only the healthy workflow calls it.
    Healthy,
}

/// The connection's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Calls, and the seconds that they may take.
    pub rate: Option<(usize, u64)>,
    pub concurrency: Option<usize>,
}

/// The times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retry {
    pub attempts: Option<u32>,
    /// Its `for`.
    pub patience: Option<u64>,
    pub max_delay: Option<u64>,
}

impl Limits {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self {
            rate: rng.bool().then(|| pick(rng, &[(1, 2), (3, 2), (2, 10), (5, 10)])),
            concurrency: rng.bool().then(|| rng.usize(1..4)),
        }
    }
}

impl Retry {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self {
            attempts: rng.bool().then_some(3),
            patience: pick(rng, &[None, None, Some(10), Some(60)]),
            max_delay: pick(rng, &[None, Some(4), Some(15)]),
        }
    }
}
