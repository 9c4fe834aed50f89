//! Puts a delivery's items on the queues, in a number of messages that does not grow with them.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use tripline_ports::{Lane, MAX_MESSAGE_BYTES, Outgoing, Route};
use tripline_records::{EventBatch, Message, Result};
use tripline_rules::screening::Keys;
use tripline_rules::{Item, Json};

use super::Intake;
use crate::arrival::Arrival;

/// One call to SQS takes this many messages. More unordered items travel as one batch.
const SENT_SINGLY: usize = 10;
/// Leaves room for an adapter's escapes, which can double a body.
const MAX_BATCH_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// The FIFO group that a key shares with others. A workflow has 64, as admission is quick.
fn shared_group(arrival: &Arrival, key: &str) -> String {
    let share =
        key.bytes().fold(0usize, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{}-{}", arrival.origin.workflow_id, share % 64)
}

/// A stored batch is in a folder that has its workflow's name, so that it can be given a share of
/// memory before it is read. Those that earlier releases stored all count as one workflow's.
pub(crate) fn workflow_of_stored(batch: &Json) -> &str {
    let Json::Blob { blob, .. } = batch else { return "" };
    blob.rsplit('/').nth(1).unwrap_or_default()
}

impl Intake {
    /// Returns once every item is durably queued.
    pub async fn dispatch(&self, arrival: &Arrival<'_>, items: Vec<Item>) -> Result<()> {
        let (mut unordered, mut is_by_key) = (Vec::new(), false);
        let mut groups = BTreeMap::<String, Vec<Item>>::new();
        for item in items {
            let key = arrival.keys(&item).ordering_key(&arrival.file.workflow, &arrival.origin);
            let Some(key) = key else {
                unordered.push(item);
                continue;
            };
            if groups.is_empty() {
                is_by_key = self.has_a_group_for_each_key(arrival).await?;
            }
            let group = if is_by_key { key } else { shared_group(arrival, &key) };
            groups.entry(group).or_default().push(item);
        }
        let mut loads: Vec<_> =
            groups.into_iter().map(|(group, items)| (Some(group), items)).collect();
        if unordered.len() > SENT_SINGLY {
            loads.push((None, unordered));
        } else {
            loads.extend(unordered.into_iter().map(|item| (None, vec![item])));
        }
        let batch = |(group, items): (Option<String>, _)| {
            let (origin, request) = (arrival.origin.clone(), arrival.request.clone());
            let batch = EventBatch { origin, request, ordered: group.is_some(), items };
            (group, batch)
        };
        self.send_batches(loads.into_iter().map(batch).collect()).await
    }

    /// Whether the queue may hold an event that has to be decided before this one.
    pub(crate) async fn has_queued_rivals(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
    ) -> Result<bool> {
        let (workflow, origin) = (&arrival.file.workflow, &arrival.origin);
        let keys = Keys::may_order(workflow, &origin.trigger).then(|| arrival.keys(item));
        let Some(key) = keys.and_then(|keys| keys.ordering_key(workflow, origin)) else {
            return Ok(false);
        };
        let is_by_key = self.has_a_group_for_each_key(arrival).await?;
        let group = if is_by_key { key } else { shared_group(arrival, &key) };
        Ok(!self.records.queue.is_drained(&group).await?)
    }

    /// With `enrich` admission calls out, and a slow answer must hold up no other key. It stays
    /// so once `enrich` is taken out, or new events would pass those that still wait.
    async fn has_a_group_for_each_key(&self, arrival: &Arrival<'_>) -> Result<bool> {
        if arrival.file.workflow.enriches() {
            return Ok(true);
        }
        let record = self.records.cached_workflow(&arrival.origin.workflow).await?;
        Ok(record.is_some_and(|record| record.has_enriched))
    }

    pub(crate) async fn send_batches(
        &self,
        batches: Vec<(Option<String>, EventBatch)>,
    ) -> Result<()> {
        let packing: Vec<_> =
            batches.into_iter().map(|(group, batch)| self.pack(group, batch)).collect();
        let messages = try_join_all(packing).await?;
        if !messages.is_empty() {
            self.records.queue.send(messages).await?;
        }
        Ok(())
    }

    async fn pack(&self, group: Option<String>, batch: EventBatch) -> Result<Outgoing> {
        let route = match group {
            Some(group) => Route::Ordered { group, dedupe: EventBatch::name_of(&batch.items) },
            None => Route::at_once(Lane::Work),
        };
        let tenant = batch.origin.workflow.clone();
        let message = Message::EventBatch(Box::new(batch)).by(route, tenant)?;
        if message.body.len() <= MAX_BATCH_BYTES {
            return Ok(message);
        }
        let folder = format!("parcels/{}", message.tenant);
        let stored = self.records.in_transit(&folder, message.body.into(), 0).await?;
        Message::StoredBatch(stored).by(message.route, message.tenant)
    }
}
