//! The settings that a publish or a rollback can change while work is under way.

use std::time::Duration;

use fastrand::Rng;

use super::{Flow, pick, secs};

const MONTH: u64 = 30 * 86_400;

#[derive(Clone, Copy, Debug)]
pub struct Edition {
    pub source: Source,
    pub id: Option<Id>,
    pub remember: Duration,
    pub when: bool,
    pub bucket: Option<Bucket>,
    pub overlap: Option<Overlap>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Webhook,
    Schedule {
        period: u64,
        missed: &'static str,
    },
    /// Every address lists the same items.
    Poll {
        every: u64,
        address: u8,
        modified: Option<Modified>,
    },
}

/// The field that `id` reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Id {
    Own,
    /// Deliveries with different ids of their own can share it.
    Alias,
}

/// The field that `modified` reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Modified {
    /// Its values come back.
    State,
    /// It only rises, but a stale read shows an older one.
    Time,
}

#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub size: Option<usize>,
    pub wait: u64,
    pub quiet: Option<u64>,
    pub keyed: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Overlap {
    pub policy: &'static str,
    pub keyed: bool,
    pub limit: Option<usize>,
    /// Starts, and the seconds that they may take.
    pub rate: Option<(usize, u64)>,
    pub max_wait: Option<u64>,
    pub max_queued: Option<usize>,
}

impl Source {
    pub(super) fn schedule(rng: &mut Rng) -> Self {
        let missed = pick(rng, &["latest", "all", "skip"]);
        Self::Schedule { period: pick(rng, &[20, 30]), missed }
    }

    pub(super) fn poll(rng: &mut Rng) -> Self {
        Self::Poll {
            every: pick(rng, &[8, 20, 40]),
            address: rng.u8(..2),
            modified: pick(
                rng,
                &[None, Some(Modified::State), Some(Modified::State), Some(Modified::Time)],
            ),
        }
    }

    pub fn polls(self) -> bool {
        matches!(self, Self::Poll { .. })
    }

    fn changed(self, flow: &Flow, rng: &mut Rng) -> Self {
        match (self, rng.u8(..3)) {
            (Self::Poll { address, modified, .. }, 0) => {
                Self::Poll { every: pick(rng, &[8, 20, 40]), address, modified }
            }
            (_, 1) => Self::Webhook,
            _ if flow.has_fields => Self::poll(rng),
            _ => Self::schedule(rng),
        }
    }
}

impl Bucket {
    fn new(flow: &Flow, rng: &mut Rng) -> Self {
        Self {
            size: rng.bool().then(|| rng.usize(2..6)),
            wait: pick(rng, &[3, 10, 45]),
            quiet: rng.bool().then_some(2),
            keyed: flow.has_key || (flow.has_fields && rng.u8(..4) == 0),
        }
    }
}

impl Overlap {
    pub(super) const IN_ORDER: Self = Self {
        policy: "queue",
        keyed: false,
        limit: Some(10),
        rate: None,
        max_wait: None,
        max_queued: None,
    };

    fn new(keyed: bool, rng: &mut Rng) -> Self {
        let policy = pick(rng, &["queue", "queue", "skip", "latest", "cancel"]);
        let rate = (rng.u8(..4) == 0).then(|| (rng.usize(1..4), pick(rng, &[5, 20, 20])));
        Self {
            policy,
            keyed,
            limit: (rate.is_none() || rng.bool()).then(|| pick(rng, &[1, 1, 2, 3, 10])),
            rate,
            max_wait: (policy == "queue" && rng.u8(..3) == 0).then(|| pick(rng, &[5, 40])),
            max_queued: (policy == "queue" && rng.u8(..3) == 0).then(|| rng.usize(1..5)),
        }
    }

    /// The limit that holds. `cancel` has one even if the file names only a rate.
    pub fn most_active(&self) -> Option<usize> {
        self.limit.or((self.policy == "cancel").then_some(1))
    }
}

impl Edition {
    pub(super) fn new(flow: &Flow, source: Source, rng: &mut Rng) -> Self {
        let id = pick(rng, &[None, None, Some(Id::Own), Some(Id::Own), Some(Id::Alias)]);
        let id = id.filter(|_| flow.has_fields);
        // An item that is forgotten is rightly new again, which would hide one that fires twice.
        let forgets = id.is_some() && !flow.revises;
        Self {
            source,
            id,
            remember: secs(if forgets { pick(rng, &[20, MONTH, MONTH + 86_400]) } else { MONTH }),
            when: flow.has_fields && rng.bool(),
            bucket: (rng.u8(..4) == 0).then(|| Bucket::new(flow, rng)),
            overlap: rng.bool().then(|| Overlap::new(flow.has_key && rng.bool(), rng)),
        }
    }

    pub(super) fn changed(mut self, flow: &Flow, changes: u8, rng: &mut Rng) -> Self {
        for _ in 0..changes {
            let other = Self::new(flow, self.source, rng);
            match rng.u8(..10) {
                0..=3 => self.overlap = self.overlap.map(|it| Overlap::new(it.keyed, rng)),
                4 => self.overlap = other.overlap,
                5 => (self.id, self.remember) = (other.id, other.remember),
                6 => self.bucket = rng.bool().then(|| Bucket::new(flow, rng)),
                7 => self.when = other.when,
                _ => self.source = self.source.changed(flow, rng),
            }
        }
        self
    }

    /// Whether a publish from one to the other leaves the source's times, or what it has seen, alone.
    pub fn listens_like(&self, other: &Self) -> bool {
        match (self.source, other.source) {
            (Source::Poll { address, modified, .. }, Source::Poll { every, .. }) => {
                Source::Poll { every, address, modified } == other.source && self.id == other.id
            }
            (ours, theirs) => ours == theirs,
        }
    }
}
