//! The branches that cannot go on for now, and when each is to look again.

use std::time::Duration;

use jiff::Timestamp;
use tripline_rules::{Closure, Place, Subject, after};

/// No wake-up reaches a run that is leased. So while one branch has a call under way, the others
/// look for themselves, this often.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Block {
    pub cause: Cause,
    /// When it looks again by itself.
    pub until: Timestamp,
    pub waiting_for: String,
}

pub(super) enum Cause {
    Sleep,
    /// For its next try. The receiver is given if the last one found it to be down.
    BackOff(Option<Subject>),
    Execution,
    Task,
    Child,
    /// `posted` is how many signals it has seen. The mailbox has yet to hear of a wait that `is_new`.
    Signal {
        mailbox: String,
        posted: u64,
        is_new: bool,
    },
    /// `tenant` is the receiver for whose turn the run is then woken.
    Gate {
        gate: Subject,
        closure: Closure,
        tenant: String,
    },
    /// For a turn at this receiver, on the queue of calls.
    Slot(String),
    /// For an agent of this pool. `lost` is the hold that it had on one that has gone.
    Agent {
        pool: String,
        lost: Option<String>,
    },
}

impl Cause {
    /// The gate or receiver at which it waits for room.
    fn queue(&self) -> Option<&str> {
        match self {
            Self::Gate { gate, .. } => Some(&gate.id),
            Self::Slot(receiver) => Some(receiver),
            _ => None,
        }
    }

    fn look_every(&self) -> Option<Duration> {
        match self {
            Self::Sleep | Self::BackOff(_) | Self::Execution => None,
            Self::Gate { closure: Closure::Limited, .. } | Self::Slot(_) => {
                Some(LOOK_FOR_ROOM_EVERY)
            }
            _ => Some(LOOK_EVERY),
        }
    }
}

struct Branch<'e> {
    place: Place<'e>,
    block: Block,
    look_at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Blocked<'e>(Vec<Branch<'e>>);

impl<'e> Blocked<'e> {
    pub fn add(&mut self, place: Place<'e>, block: Block, now: Timestamp) {
        let look_at = block.cause.look_every().map(|pause| after(now, pause));
        self.0.push(Branch { place, block, look_at });
    }

    pub fn has(&self, place: &Place) -> bool {
        self.0.iter().any(|branch| branch.place == *place)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Block> + Clone {
        self.0.iter().map(|branch| &branch.block)
    }

    pub fn causes_mut(&mut self) -> impl Iterator<Item = &mut Cause> {
        self.0.iter_mut().map(|branch| &mut branch.block.cause)
    }

    pub fn next_look(&self) -> Option<Timestamp> {
        let next = |it: &Branch| match it.block.cause {
            Cause::Slot(_) => it.look_at,
            _ => Some(it.look_at.map_or(it.block.until, |at| at.min(it.block.until))),
        };
        self.0.iter().filter_map(next).min()
    }

    /// Frees those whose time has come, now that `calls` have ended. Returns whether there were any.
    ///
    /// Of those that wait for room in one place, one tries at a time, and two for each call that has
    /// ended. So they neither crowd a gate that is shut nor leave an open one unused.
    pub fn free(&mut self, calls: usize, now: Timestamp) -> bool {
        let (before, mut tried) = (self.0.len(), Vec::<String>::new());
        self.0.retain_mut(|Branch { block, look_at, .. }| {
            let may_look = look_at.is_some_and(|at| at <= now);
            let Some(queue) = block.cause.queue() else { return !may_look && now < block.until };
            let is_overdue = matches!(block.cause, Cause::Gate { .. }) && block.until <= now;
            let room = 2 * calls + usize::from(may_look);
            if is_overdue || tried.iter().filter(|it| *it == queue).count() < room {
                tried.push(queue.to_owned());
                return false;
            }
            if may_look {
                *look_at = block.cause.look_every().map(|pause| after(now, pause));
            }
            true
        });
        self.0.len() < before
    }
}
