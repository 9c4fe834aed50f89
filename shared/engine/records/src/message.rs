//! What travels on the queues.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tripline_ports::{FIRST_FORMAT, FORMAT, Key, Lane, Outgoing, Route};
use tripline_rules::{Item, Json, Origin, after, digest};

use crate::Result;

/// What the host should do with a message that the engine has handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handled {
    Done,
    /// Deliver it again after this long. On the ordered queue its group waits with it.
    Later(Duration),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    #[serde(rename = "parcel")]
    EventBatch(Box<EventBatch>),
    /// A batch too large for a message.
    #[serde(rename = "freight")]
    StoredBatch(Json),
    /// A record's due time has come, or is about to.
    Wake {
        key: Key,
        due: Timestamp,
        /// The lane that it was sent on.
        #[serde(default)]
        lane: Lane,
    },
    /// An event from a bus. The rule that sends it wraps it in this shape.
    BusEvent {
        subscription: String,
        event: Box<RawValue>,
    },
    /// An app's delivery that waits for its subscription to be checked.
    Undecided(Box<Undecided>),
    Sweep {
        shard: usize,
        sent_at: Timestamp,
    },
}

/// Items of one delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventBatch {
    pub origin: Origin,
    pub request: Option<Arc<str>>,
    /// They compete for a lock, bucket or mailbox, and are admitted one after another.
    pub ordered: bool,
    pub items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<M> {
    format: u32,
    message: M,
}

impl Message {
    pub fn by(&self, route: Route, tenant: String) -> Result<Outgoing> {
        let body = serde_json::to_string(&Envelope { format: FIRST_FORMAT, message: self })?;
        Ok(Outgoing { route, tenant, body })
    }

    pub fn decode(body: &str) -> Result<Self> {
        match serde_json::from_str(body)? {
            Envelope { format: ..=FORMAT, message } => Ok(message),
            Envelope { format, .. } => Err(tripline_ports::Error::newer_format(format).into()),
        }
    }
}

/// When the host will be stopped, if it ever is.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(pub Option<Timestamp>);

impl Deadline {
    /// Time to record what was done and to answer the host.
    const MARGIN: Duration = Duration::from_secs(15);

    pub fn allows(self, work: Duration, now: Timestamp) -> bool {
        self.0.is_none_or(|deadline| after(now, work + Self::MARGIN) <= deadline)
    }
}

impl EventBatch {
    /// It covers every item, as a poll may send an item again among others.
    pub fn name_of(items: &[Item]) -> String {
        let names = items.iter().flat_map(|item| [item.id.0.as_str(), item.receipt.as_str()]);
        digest(&names.collect::<Vec<_>>())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Undecided {
    pub subscription: String,
    pub received_at: Timestamp,
    pub delivery: String,
    pub id: Option<String>,
    pub types: Vec<String>,
    pub body: Json,
}
