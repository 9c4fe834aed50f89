//! Keeps a replayed event listed at the time when it was received.
//!
//! A replay moves an entry to the present in every index, which is right for the run that it may
//! start. A marker keeps the event's old place, and lists of events go by that.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Index, Key};
use tripline_records::{Document, KeyedEntry, LIST_SHARDS, ListKey, Result};
use tripline_rules::{Entry, RETENTION, after, stamp};

use super::History;

const LIST: &str = "replayed";
const KEY_PREFIX: &str = "replayed#";

#[derive(Serialize, Deserialize)]
struct Marker {
    workflow: String,
    trigger: String,
    order: String,
    replayed_at: Timestamp,
}

impl Document for Marker {
    /// Twice the retention, since the event is kept until its run has expired too. An event that
    /// outlives its marker is listed where its entry is.
    fn expires(&self) -> Option<Timestamp> {
        Some(after(self.replayed_at, 2 * RETENTION))
    }

    fn places(&self) -> Vec<(Index, Key)> {
        let Self { workflow, trigger, order, .. } = self;
        let shard = order.bytes().next_back().unwrap_or_default() % LIST_SHARDS;
        let place = |workflow, sort| Key::new(format!("{}#{shard}", list_name(workflow)), sort);
        let sort = format!("{order}#{workflow}#{trigger}");
        let by_trigger = ListKey::trigger_prefix(trigger) + &sort;
        vec![(Index::Time, place(None, sort)), (Index::Workflow, place(Some(workflow), by_trigger))]
    }
}

/// The name of the markers' partitions in the time index or, given a workflow, the workflow index.
pub(super) fn list_name(workflow: Option<&str>) -> String {
    workflow.map_or_else(|| LIST.to_owned(), |workflow| format!("{workflow}#{LIST}"))
}

fn marker_key(entry: &Key) -> Key {
    Key::new(format!("{KEY_PREFIX}{}", entry.partition), &entry.sort)
}

/// Turns a marker's key into its entry's, and leaves any other as it is.
pub(super) fn follow_marker(key: &mut Key) {
    if let Some(partition) = key.partition.strip_prefix(KEY_PREFIX) {
        key.partition = partition.to_owned();
    }
}

/// The entry's order of arrival as it was before any replay.
pub(super) fn received_order(entry: &Entry) -> String {
    let mut order = entry.arrival_order();
    if let Some(event) = &entry.event {
        let received = stamp(event.received_at);
        order.replace_range(..received.len(), &received);
    }
    order
}

impl History {
    /// Call it before the replay is queued. A marker with no replay changes no list.
    pub(crate) async fn mark_replayed(&self, keyed: &KeyedEntry) -> Result<()> {
        let origin = &keyed.entry.origin;
        let marker = Marker {
            workflow: origin.workflow.clone(),
            trigger: origin.trigger.clone(),
            order: received_order(&keyed.entry),
            replayed_at: self.records.now(),
        };
        self.records.overwrite(&marker_key(&keyed.key), &marker).await
    }

    /// Whether the event belongs at this order in a list of events.
    pub(super) async fn lists_event_at(&self, keyed: &KeyedEntry, order: &str) -> Result<bool> {
        if order == received_order(&keyed.entry) {
            return Ok(true);
        }
        Ok(order == keyed.entry.arrival_order()
            && self.records.peek::<Marker>(&marker_key(&keyed.key)).await?.is_none())
    }
}
