//! Claims on the ids of events.
//!
//! Invariant: an id's claim lives in one record, and every event that takes or heeds it commits on
//! the condition that the record has not changed. That condition is the dedupe.

use std::time::Duration;

use tripline_rules::{Claim, Entry, EventId, Item, Origin, after};

use crate::{KeyedEntry, Records, Result, Txn, keys};

pub struct ClaimHolder {
    pub event: EventId,
    /// Absent once `remember` has outlasted the event's record.
    pub keyed: Option<KeyedEntry>,
}

impl Txn<'_> {
    /// Gives an event its id, now that it has been used. A claim that lasts longer stays.
    pub async fn claim(&mut self, keyed: &mut KeyedEntry, remember: Duration) -> Result<()> {
        let event = keyed.event()?;
        let Some(key) = event.claim.as_ref().map(keys::claim) else { return Ok(()) };
        let until = after(keyed.entry.origin.created_at, remember);
        let claim = Claim { event: event.id.clone(), until };
        let extend = |entry: &mut Entry| {
            entry.claim = entry.claim.take().filter(|held| until < held.until).or(Some(claim));
        };
        if key == keyed.key {
            extend(&mut keyed.entry);
            return Ok(());
        }
        let mut first =
            self.get(&key).await?.unwrap_or_else(|| Entry::new(keyed.entry.origin.clone()));
        extend(&mut first);
        self.put(&key, &first)
    }
}

impl Records {
    /// The other event that has the item's id, if there is one.
    pub async fn claim_holder(
        &self,
        txn: &mut Txn<'_>,
        item: &Item,
        origin: &Origin,
    ) -> Result<Option<ClaimHolder>> {
        // What is turned away before the `id` stage is recorded each time that it comes.
        let Some(id) = item.claim.as_ref().filter(|_| item.obstacle.is_none()) else {
            return Ok(None);
        };
        let holds = |claim: &Claim| origin.created_at < claim.until && claim.event != item.id;
        let held_in = |first: Option<Entry>| first?.claim.filter(holds);
        let mut claim = held_in(txn.get(&keys::claim(id)).await?);
        // Not depended on, as that would take a write's worth of the partition that all twins share.
        if let Some(twin) = item.twin_claim(origin).filter(|_| claim.is_none()) {
            claim = held_in(self.peek(&keys::claim(&twin)).await?);
        }
        let Some(claim) = claim else { return Ok(None) };
        let keyed = txn.entry(&claim.event.0).await?;
        Ok(Some(ClaimHolder { event: claim.event, keyed }))
    }
}
