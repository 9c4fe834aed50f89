//! Notes how far an ordered batch has come when it is given back, so that its next delivery goes
//! on from there. Reading a long batch's decided items again could take all of that one's time.

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::Key;
use tripline_records::{Document, EventBatch, Result, keys};
use tripline_rules::{Event, Item, RETENTION, after};

use super::Batches;

const READ_AT_ONCE: usize = 50;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct BatchProgress {
    /// How many of the first items are decided.
    pub done: usize,
    /// How many of those failed a try.
    pub failed: usize,
    keep_until: Timestamp,
}

impl Document for BatchProgress {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

fn key(items: &[Item]) -> Key {
    keys::batch(&EventBatch::name_of(items))
}

impl Batches {
    pub(super) async fn progress_of(&self, items: &[Item]) -> Result<BatchProgress> {
        if items.len() < 2 {
            return Ok(BatchProgress::default());
        }
        Ok(self.records.peek(&key(items)).await?.unwrap_or_default())
    }

    /// Any count that was ever true stays true, so it does not matter whose write is last.
    pub(super) async fn save_progress(
        &self,
        items: &[Item],
        progress: BatchProgress,
    ) -> Result<()> {
        let mut txn = self.records.txn();
        let keep_until = after(txn.now, RETENTION);
        txn.overwrite(&key(items), &BatchProgress { keep_until, ..progress })?;
        txn.commit().await
    }

    /// The events that these items were recorded as. A duplicate has none.
    pub(super) async fn events_of(&self, items: &[Item]) -> Result<Vec<Option<Event>>> {
        let mut events = Vec::with_capacity(items.len());
        for chunk in items.chunks(READ_AT_ONCE) {
            let mut reading = Vec::new();
            for item in chunk {
                reading.push(self.event_of(item));
            }
            events.extend(try_join_all(reading).await?);
        }
        Ok(events)
    }

    async fn event_of(&self, item: &Item) -> Result<Option<Event>> {
        let event = self.records.txn().entry(&item.id.0).await?.and_then(|keyed| keyed.entry.event);
        Ok(event.filter(|event| event.receipt == item.receipt))
    }
}
