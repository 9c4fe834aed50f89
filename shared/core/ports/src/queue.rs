//! The queues, shaped like SQS: every message arrives at least once.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::Error;

/// SQS's longest delay. Adapters shorten a longer one to it.
pub const MAX_DELAY: Duration = Duration::from_secs(900);
/// Adapters refuse a larger body.
pub const MAX_MESSAGE_BYTES: usize = 240 * 1024;

/// Each lane is a queue with consumers of its own, so a full one holds up no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// Events that compete for nothing, and the steps of runs.
    #[default]
    Work,
    /// Events that must be decided in order.
    Ordered,
    /// Checks of polled sources.
    Checks,
    /// Sweeps, and the timers that call nobody.
    Time,
    /// Calls to receivers that are slow or crowded, and notifications.
    Calls,
}

impl Lane {
    pub const ALL: [Self; 5] = [Self::Work, Self::Ordered, Self::Checks, Self::Time, Self::Calls];

    /// How many more slots a tenant that has `held` may take, when `free` are left. It gets one
    /// only while it holds fewer than are free, so it takes half at most and leaves room for others.
    pub fn allowance(held: usize, free: usize) -> usize {
        free.saturating_sub(held).div_ceil(2)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// On any lane but the ordered one. SQS counts [whole seconds](delay_in_seconds).
    Unordered { lane: Lane, delay: Duration },
    /// On the ordered lane: one group's messages are handled in order, by one consumer at a time.
    /// A repeated `dedupe` id may be dropped. Both are up to 128 visible ASCII characters.
    Ordered { group: String, dedupe: String },
}

/// A delay for a queue that counts whole seconds. It is rounded up, since a function that waited out
/// the rest would be billed for it. Less than a second is left to the engine to wait out, so that a
/// `rate` of many runs a second keeps its pace.
pub fn delay_in_seconds(delay: Duration) -> u64 {
    match delay.min(MAX_DELAY) {
        short if short.as_secs() == 0 => 0,
        delay => delay.as_secs() + u64::from(delay.subsec_nanos() > 0),
    }
}

impl Route {
    pub fn at_once(lane: Lane) -> Self {
        Self::Unordered { lane, delay: Duration::ZERO }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Unordered { lane, .. } => *lane,
            Self::Ordered { .. } => Lane::Ordered,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub route: Route,
    /// Whose message it is: as a rule, a workflow's name. A lane is shared fairly among tenants.
    pub tenant: String,
    /// JSON text. An adapter may respell it, with escapes, as other JSON of the same meaning.
    pub body: String,
}

impl Outgoing {
    /// Refuses what SQS would refuse. Every adapter calls it first.
    pub fn check(&self) -> Result<(), Error> {
        let reason = match self.route {
            Route::Unordered { lane: Lane::Ordered, .. } => {
                "an ordered message needs a group".to_owned()
            }
            _ if self.body.len() > MAX_MESSAGE_BYTES => {
                format!("a message may hold {MAX_MESSAGE_BYTES} bytes at most")
            }
            _ => return Ok(()),
        };
        Err(Error::Refused(reason))
    }
}

#[async_trait]
pub trait Queue: Send + Sync {
    /// Returns once every message is durable. After an error, any of them may have been sent.
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error>;

    /// True only if every message that was sent to this group has been deleted. SQS cannot tell.
    async fn is_drained(&self, _group: &str) -> Result<bool, Error> {
        Ok(false)
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    /// Names this receipt of the message to `delete` and `release`.
    pub handle: String,
    pub body: String,
    /// Its group, on the ordered lane.
    pub group: Option<String>,
    /// 1 on the first receipt.
    pub receives: u32,
}

/// Gathers each group's messages, in order. A message with no group is alone.
pub fn into_groups<T>(
    messages: impl IntoIterator<Item = T>,
    group_of: impl Fn(&T) -> &Option<String>,
) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    for message in messages {
        let id = group_of(&message);
        match groups.iter_mut().find(|group| id.is_some() && group_of(&group[0]) == id) {
            Some(group) => group.push(message),
            None => groups.push(vec![message]),
        }
    }
    groups
}

/// Where a host settles the messages that it has received. The engine never sees it.
#[async_trait]
pub trait Inbox: Send + Sync {
    async fn delete(&self, lane: Lane, handle: &str) -> Result<(), Error>;

    /// Gives a message back, to come again no sooner than `after`. It keeps its place in its group.
    async fn release(&self, lane: Lane, handle: &str, after: Duration) -> Result<(), Error>;
}
