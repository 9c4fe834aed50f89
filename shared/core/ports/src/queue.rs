//! The queues, shaped like SQS: every message arrives at least once.

use std::time::Duration;

use async_trait::async_trait;

use crate::Error;

/// SQS's longest delay. Adapters shorten a longer one to it.
pub const MAX_DELAY: Duration = Duration::from_secs(900);
/// Adapters refuse a larger body.
pub const MAX_MESSAGE_BYTES: usize = 240 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// The unordered queue. SQS counts whole seconds, so its adapter rounds the delay down and the
    /// engine waits out the rest.
    Work { delay: Duration },
    /// As `Work`, for polls' checks. Deployed they have a queue and a function of their own, so
    /// that slow sources starve nothing; elsewhere they may share the work lane.
    Check { delay: Duration },
    /// The FIFO queue: one group's messages are handled in order, by one consumer at a time.
    /// A repeated `dedupe` id may be dropped. Both are up to 128 visible ASCII characters.
    Ordered { group: String, dedupe: String },
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub route: Route,
    /// JSON text. An adapter may respell it, with escapes, as other JSON of the same meaning.
    pub body: String,
}

#[async_trait]
pub trait Queue: Send + Sync {
    /// Returns once every message is durable. After an error, any of them may have been sent.
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Work,
    Ordered,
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
