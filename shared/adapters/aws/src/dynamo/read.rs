//! Reads, which go on past DynamoDB's pages and batches until the answer is whole.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::types::KeysAndAttributes;
use futures::{StreamExt, TryStreamExt, stream};
use tripline_ports::{Error, Found, Index, Key, Order, Range};

use super::DynamoStore;
use super::item::{self, Item};
use crate::backoff::Backoff;
use crate::sdk::port_error;

const READING: &str = "could not read the store";
const KEYS_PER_BATCH: usize = 100;
const BATCHES_AT_ONCE: usize = 4;

impl DynamoStore {
    pub(super) async fn get_item(&self, key: &Key) -> Result<Option<Item>, Error> {
        let request = self.client.get_item().table_name(&self.table).consistent_read(true);
        let answer = request.set_key(Some(item::from_key(key))).send().await;
        Ok(answer.map_err(|error| port_error(READING, &error))?.item)
    }

    pub(super) async fn get_distinct(&self, keys: &[Key]) -> Result<HashMap<Key, Found>, Error> {
        // DynamoDB refuses a batch that repeats a key.
        let distinct = Vec::from_iter(BTreeSet::from_iter(keys));
        let batches: Vec<Vec<Item>> = distinct
            .chunks(KEYS_PER_BATCH)
            .map(|keys| keys.iter().copied().map(item::from_key).collect())
            .collect();
        let items: Vec<Item> = stream::iter(batches)
            .map(|keys| self.get_batch(keys))
            .buffer_unordered(BATCHES_AT_ONCE)
            .try_concat()
            .await?;
        let found = items.into_iter().map(item::found);
        found.map(|found| found.map(|found| (found.key.clone(), found))).collect()
    }

    async fn get_batch(&self, mut keys: Vec<Item>) -> Result<Vec<Item>, Error> {
        let mut items = Vec::new();
        let mut backoff = Backoff::new();
        loop {
            let wanted = KeysAndAttributes::builder().set_keys(Some(keys)).consistent_read(true);
            let wanted = wanted.build().map_err(|error| Error::unavailable(READING, error))?;
            let request = self.client.batch_get_item().request_items(&self.table, wanted);
            let answer = request.send().await.map_err(|error| port_error(READING, &error))?;
            items.extend(answer.responses.unwrap_or_default().into_values().flatten());
            let unprocessed = answer.unprocessed_keys.unwrap_or_default();
            keys = unprocessed.into_values().flat_map(|left| left.keys).collect();
            if keys.is_empty() {
                return Ok(items);
            }
            if !backoff.again().await {
                return Err(Error::unavailable(READING, "DynamoDB kept leaving keys unread"));
            }
        }
    }

    pub(super) async fn query_items(
        &self,
        index: Option<Index>,
        range: &Range,
    ) -> Result<Vec<Item>, Error> {
        // No key is empty, and DynamoDB refuses both an empty bound and crossed ones.
        let above = range.above.as_deref().filter(|above| !above.is_empty());
        let below = range.below.as_deref();
        if below.is_some_and(|below| below <= above.unwrap_or_default()) {
            return Ok(Vec::new());
        }
        let (partition_name, sort_name) = item::key_names(index);
        let mut request = self
            .client
            .query()
            .table_name(&self.table)
            .set_index_name(index.map(|index| index.name().to_owned()))
            .consistent_read(index.is_none())
            .scan_index_forward(range.order == Order::Ascending)
            .key_condition_expression(key_condition(above, below))
            .expression_attribute_names("#partition", partition_name)
            .expression_attribute_values(":partition", item::text(&range.partition));
        for (placeholder, bound) in [(":above", above), (":below", below)] {
            let Some(bound) = bound else { continue };
            request = request
                .expression_attribute_names("#sort", &sort_name)
                .expression_attribute_values(placeholder, item::text(bound));
        }
        // BETWEEN includes its ends, and the near end is usually a cursor that exists.
        let spare = usize::from(above.is_some() && below.is_some());

        let mut items = Vec::new();
        while items.len() < range.limit {
            let wanted = (range.limit - items.len()).saturating_add(spare);
            let page = request.clone().limit(wanted.try_into().unwrap_or(i32::MAX)).send().await;
            let page = page.map_err(|error| port_error(READING, &error))?;
            for entry in page.items.unwrap_or_default() {
                let sort = Some(item::read_text(&entry, &sort_name)?);
                if sort != above && sort != below {
                    items.push(entry);
                }
            }
            let Some(last) = page.last_evaluated_key else { break };
            request = request.set_exclusive_start_key(Some(last));
        }
        items.truncate(range.limit);
        Ok(items)
    }
}

fn key_condition(above: Option<&str>, below: Option<&str>) -> &'static str {
    match (above, below) {
        (None, None) => "#partition = :partition",
        (Some(_), None) => "#partition = :partition AND #sort > :above",
        (None, Some(_)) => "#partition = :partition AND #sort < :below",
        (Some(_), Some(_)) => "#partition = :partition AND #sort BETWEEN :above AND :below",
    }
}
