//! Places due times in their index, and sends a wake-up for those that are near.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Key, Route};
use tripline_rules::{digest, stamp, until};

use crate::{Message, Records, Result, keys};

pub const DUE_SHARDS: usize = 4;
/// A writer sends its own wake-up for anything nearer, since a sweep may have passed that time.
/// The difference allows for the index's lag and for clocks that differ.
const SEND_AHEAD: Duration = Duration::from_secs(190);

pub(crate) fn due_place(key: &Key, due: Timestamp) -> Key {
    let hash = digest(&[&key.partition, &key.sort]);
    let shard = usize::from(hash.as_bytes()[0]) % DUE_SHARDS;
    Key::new(due_partition(shard), stamp(due) + &hash[..16])
}

pub fn due_partition(shard: usize) -> String {
    format!("due#{shard}")
}

/// Whether the record's wake-ups belong on the queue of checks.
pub fn is_poll_timer(key: &Key) -> bool {
    keys::parts(key).0 == keys::TIMER && key.sort.ends_with("#poll")
}

impl Records {
    pub async fn send_wake_ups(&self, due: Vec<(Key, Timestamp)>) -> Result<()> {
        let now = self.now();
        let mut messages = Vec::new();
        for (key, due) in due {
            let delay = until(due, now);
            if delay <= SEND_AHEAD {
                let route = if is_poll_timer(&key) {
                    Route::Check { delay }
                } else {
                    Route::Work { delay }
                };
                messages.push(Message::Wake { key, due }.by(route)?);
            }
        }
        if !messages.is_empty() {
            self.queue.send(messages).await?;
        }
        Ok(())
    }
}
