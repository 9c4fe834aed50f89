//! Places due times in their index, and sends a wake-up for those that are near.
//!
//! A record's place in the index also names its tenant, so a sweep can address its wake-up without
//! reading it.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Hit, Key, Lane, Outgoing, Route};
use tripline_rules::{digest, parse_stamp, stamp, until};

use crate::{Document, Message, Records, Result, keys};

pub const DUE_SHARDS: usize = 4;
/// A writer sends its own wake-up for anything nearer, since a sweep may have passed that time.
/// The difference allows for the index's lag and for clocks that differ.
const SEND_AHEAD: Duration = Duration::from_secs(190);

/// On whose share of a lane a record's wake-ups travel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tenant {
    Workflow(String),
    /// A run that waits for its turn to call this receiver.
    Receiver(String),
    /// The records of one kind that name nobody share one tenant.
    Shared,
}

pub struct WakeUp {
    pub key: Key,
    pub due: Timestamp,
    pub tenant: Tenant,
}

impl WakeUp {
    /// Absent if the record has no due time.
    pub fn of(key: &Key, record: &impl Document) -> Option<Self> {
        Some(Self { key: key.clone(), due: record.due()?, tenant: record.tenant() })
    }

    /// Reads an entry of the due index. Those of release 0.1.0 name no tenant.
    pub fn from_index(hit: Hit) -> Option<Self> {
        let tenant = match hit.sort.split_once('#').and_then(|(_, rest)| rest.split_at_checked(1)) {
            Some(("w", name)) => Tenant::Workflow(name.to_owned()),
            Some(("r", id)) => Tenant::Receiver(id.to_owned()),
            _ => Tenant::Shared,
        };
        Some(Self { key: hit.key, due: parse_stamp(&hit.sort)?, tenant })
    }

    /// Its place in the due index. A time that has passed is listed as `now`, because sweeps go by
    /// how long a wake-up has been on its way.
    pub(crate) fn place(&self, now: Timestamp) -> Key {
        let hash = digest(&[&self.key.partition, &self.key.sort]);
        let shard = usize::from(hash.as_bytes()[0]) % DUE_SHARDS;
        let sort = stamp(self.due.max(now)) + &hash[..16];
        let sort = match &self.tenant {
            Tenant::Workflow(name) => format!("{sort}#w{name}"),
            Tenant::Receiver(id) => format!("{sort}#r{id}"),
            Tenant::Shared => sort,
        };
        Key::new(due_partition(shard), sort)
    }

    pub fn lane(&self) -> Lane {
        match (keys::parts(&self.key).0, &self.tenant) {
            (_, Tenant::Receiver(_)) | (keys::NOTICE, _) => Lane::Calls,
            (keys::TIMER, _) if self.key.sort.ends_with("#poll") => Lane::Checks,
            (keys::TIMER | keys::LOCK | keys::BUCKET | keys::AGENT | keys::GATE, _) => Lane::Time,
            _ => Lane::Work,
        }
    }

    /// Its message, on any unordered lane.
    pub fn on(self, lane: Lane, now: Timestamp) -> Result<Outgoing> {
        let Self { key, due, tenant } = self;
        let tenant = match (keys::parts(&key).0, tenant) {
            // They all go to one webhook. No workflow's name begins with a hyphen.
            (kind @ keys::NOTICE, _) | (kind, Tenant::Shared) => format!("-{kind}"),
            (_, Tenant::Workflow(name) | Tenant::Receiver(name)) => name,
        };
        let route = Route::Unordered { lane, delay: until(due, now) };
        Message::Wake { key, due, lane }.by(route, tenant)
    }
}

pub fn due_partition(shard: usize) -> String {
    format!("due#{shard}")
}

impl Records {
    pub async fn send_wake_ups(&self, wake_ups: Vec<WakeUp>) -> Result<()> {
        let now = self.now();
        let mut messages = Vec::new();
        for wake_up in wake_ups.into_iter().filter(|it| until(it.due, now) <= SEND_AHEAD) {
            let lane = wake_up.lane();
            messages.push(wake_up.on(lane, now)?);
        }
        if !messages.is_empty() {
            self.queue.send(messages).await?;
        }
        Ok(())
    }
}
