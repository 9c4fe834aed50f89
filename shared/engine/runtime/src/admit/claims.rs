//! Finds an item's place among the entries, and tells a duplicate from a new event.
//!
//! Invariant: an id's claim lives in one record, and every event that takes or heeds it commits on
//! the condition that the record has not changed. That condition is the dedupe.

use std::time::Duration;

use tripline_records::{KeyedEntry, Result, Txn, keys};
use tripline_rules::{Entry, Event, Item, ItemState, Json, Origin, Outcome, until};

use super::Admitter;
use super::decide::Admitted;

const ON_TIME: Duration = Duration::from_secs(5);

/// How an item's earlier entries are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    /// Nothing is read: the commit fails if any event has this claim id.
    AssumeNew,
    Read,
    /// Another try at an event whose outcome is `error`.
    Retry,
}

#[allow(clippy::large_enum_variant, reason = "one at a time, and returned at once")]
pub(super) enum Located {
    /// The item's outcome is to be recorded here.
    Open(KeyedEntry),
    Settled(Admitted),
}

impl Admitter {
    pub(super) async fn locate_entry(
        &self,
        txn: &mut Txn<'_>,
        origin: &Origin,
        item: &Item,
        request: Option<Json>,
        lookup: Lookup,
    ) -> Result<Located> {
        let (presume_new, is_retrying) = (lookup == Lookup::AssumeNew, lookup == Lookup::Retry);
        let mut keyed =
            KeyedEntry { key: keys::claim(&item.id.0.claim()), entry: Entry::new(origin.clone()) };
        if !presume_new {
            let first = txn.entry_at(&keyed.key).await?;
            let is_taken = first.is_some();
            let earlier = match first.filter(|first| first.entry.id() == Some(&item.id.0)) {
                Some(first) => Some(first),
                None => txn.entry_at(&keys::later_entry(&item.id.0)).await?,
            };
            match earlier {
                Some(mut earlier) => match earlier.event()?.state_of(item, is_retrying, txn.now) {
                    ItemState::Decided => {
                        if earlier.entry.is_brief {
                            earlier.entry.complete(Json::Inline(item.payload.clone()), request);
                            Box::pin(self.records.put_entry(txn, &mut earlier)).await?;
                        }
                        return Ok(Located::Settled(Admitted::Known(earlier)));
                    }
                    ItemState::Open if earlier.entry.can_be_decided_again() => keyed = earlier,
                    ItemState::Open | ItemState::Overtaken => {
                        return Ok(Located::Settled(Admitted::Overtaken));
                    }
                },
                None if is_taken => keyed.key = keys::later_entry(&item.id.0),
                None => {}
            }
        }
        let earlier = keyed.entry.event.take();
        let has_record = earlier.is_some();
        keyed.entry.origin = origin.clone();
        keyed.entry.event = Some(Event::new(item, request, origin.created_at, earlier));
        if presume_new {
            return Ok(Located::Open(keyed));
        }
        let Some(holder) = self.records.claim_holder(txn, item, origin).await? else {
            return Ok(Located::Open(keyed));
        };
        if has_record {
            let reason = format!("Its id has since been claimed by {}.", holder.event);
            keyed.entry.conclude_event(Outcome::Skipped, &reason);
            self.record_event(txn, &mut keyed).await?;
        } else if let Some(first) = holder.keyed.filter(|first| first.entry.is_listed(txn.now)) {
            Box::pin(self.count_duplicate(txn, first, item)).await?;
        }
        Ok(Located::Settled(Admitted::Nothing))
    }

    async fn count_duplicate(
        &self,
        txn: &mut Txn<'_>,
        mut first: KeyedEntry,
        item: &Item,
    ) -> Result<()> {
        let event = first.event_mut()?;
        if event.is_flooded() {
            self.floods.keep(item.id.0.claim().as_str(), ());
            if self.records.count_in_flood(event, &item.receipt).await? {
                self.stats.note_duplicate(txn, &first.entry);
            }
        } else if event.count_duplicate(&item.receipt) {
            self.records.put_entry(txn, &mut first).await?;
            self.stats.note_duplicate(txn, &first.entry);
        }
        Ok(())
    }

    /// Whether the item is probably new, so that a try which reads nothing is worth making.
    pub(super) fn looks_new(&self, origin: &Origin, item: &Item) -> bool {
        // Only a time that has been past for a while can have been backfilled.
        let is_late = |time| ON_TIME < until(origin.created_at, time);
        !item.fire_time(origin).is_some_and(is_late)
            && item.claim.as_ref().is_none_or(|claim| self.floods.get(claim.as_str()).is_none())
    }
}
