//! Counts an event's duplicates.
//!
//! The first few are counted in the event's own record. The rest are spread over counters of their
//! own, so that a flood neither holds up the event's run nor makes any one record hot.

use tripline_ports::Key;
use tripline_rules::{Duplicates, EntryId, Event, HASH_CHARACTERS, Receipt};

use crate::{Document, Records, Result, Txn, keys};

impl Document for Duplicates {}

fn counters(id: &EntryId) -> impl Iterator<Item = Key> {
    HASH_CHARACTERS.chars().map(|shard| keys::duplicates(id, shard))
}

impl Txn<'_> {
    pub fn delete_duplicates(&mut self, event: &Event) {
        if event.is_flooded() {
            counters(&event.id.0).for_each(|key| self.delete(key));
        }
    }
}

impl Records {
    /// Counts a duplicate of a flooded event. Returns false if its receipt was counted before.
    pub async fn count_in_flood(&self, event: &Event, receipt: &Receipt) -> Result<bool> {
        if event.has_counted(receipt) {
            return Ok(false);
        }
        let key = keys::duplicates(&event.id.0, receipt.as_str().chars().next().unwrap_or('0'));
        let attempt = || async {
            let mut txn = self.txn();
            txn.lock_key(&key).await;
            let mut counter: Duplicates = txn.get(&key).await?.unwrap_or_default();
            let is_new = counter.add(receipt);
            if is_new {
                txn.put(&key, &counter)?;
            }
            txn.commit().await.map(|()| is_new)
        };
        self.retrying(attempt).await
    }

    pub async fn duplicates_of(&self, event: &Event) -> Result<u32> {
        let keys = Vec::from_iter(counters(&event.id.0).filter(|_| event.is_flooded()));
        let counters = self.peek_many::<Duplicates>(&keys).await?;
        Ok(counters.iter().flatten().map(|it| it.count).fold(event.duplicates, u32::saturating_add))
    }
}
