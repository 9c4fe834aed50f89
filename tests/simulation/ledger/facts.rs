//! What senders, operators and the systems around the engine have done.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::scenario::{Id, Modified};

/// An event's payload.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    /// Different for everything that is sent, copies and a polled item's revisions included.
    pub serial: u64,
    /// The same for copies and revisions.
    pub id: String,
    pub alias: String,
    pub key: String,
    pub state: String,
    pub updated_at: Timestamp,
    /// What `when` reads. Without it, `when` is a trigger error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<bool>,
    pub padding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Timestamp>,
}

impl Item {
    pub fn id(&self, field: Id) -> &str {
        if field == Id::Own { &self.id } else { &self.alias }
    }

    pub fn is_unmodified(&self, other: &Self, field: Option<Modified>) -> bool {
        match field {
            None => true,
            Some(Modified::State) => self.state == other.state,
            Some(Modified::Time) => self.updated_at == other.updated_at,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Delivered,
    ByHand,
    /// It was put where a poll can find it, under a time that may be in the past.
    Polled {
        dated: Timestamp,
    },
}

pub struct Sent {
    pub workflow: String,
    pub trigger: &'static str,
    pub item: Item,
    pub way: Way,
    pub at: Timestamp,
    pub acknowledged_at: Option<Timestamp>,
}

impl Sent {
    pub fn is_polled(&self) -> bool {
        matches!(self.way, Way::Polled { .. })
    }

    /// The earliest time that it carries.
    pub fn dated(&self) -> Timestamp {
        let Way::Polled { dated } = self.way else { return self.at };
        dated.min(self.item.updated_at)
    }
}

pub struct StepCall {
    pub process: u32,
    /// Whatever its process read to make it was still true at this time, or later.
    pub informed_at: Timestamp,
    pub run: String,
    pub step: String,
    /// The loop's element, or 0.
    pub item: u64,
    pub idempotency_key: String,
    pub body: String,
    pub secret: Option<String>,
    pub from: Timestamp,
    pub until: Timestamp,
    /// It only asks after work that an earlier call started.
    pub is_look: bool,
    pub succeeds: bool,
    /// Its answer is too large to be a step's output.
    pub is_oversized: bool,
}

/// A step's or an `enrich` request, as the connection's receiver sees it.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionCall {
    pub process: u32,
    pub from: Timestamp,
    pub until: Timestamp,
    /// At most, between any two processes.
    pub clocks_differ_by: Duration,
}

/// One page that a poll was given.
#[derive(Debug)]
pub struct Read {
    pub workflow: String,
    pub at: Timestamp,
    pub listed: Vec<u64>,
    /// The revisions in whose place a stale read listed an older one.
    pub hidden: Vec<u64>,
}

/// A value that an operator gave the secret.
pub struct Rotation {
    pub value: String,
    pub asked_at: Timestamp,
    /// When the request ended, well or not.
    pub ended_at: Option<Timestamp>,
    pub is_acknowledged: bool,
}

/// Work that a step started elsewhere.
pub struct Execution {
    pub run: String,
    pub step: String,
    pub ends_at: Timestamp,
    pub succeeds: bool,
    pub is_stopped: bool,
}
