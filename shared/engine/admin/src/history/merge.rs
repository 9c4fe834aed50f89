//! Reads a list that is spread over index partitions as one, in order of arrival.

use futures::future::try_join_all;
use tripline_ports::{Hit, Index, Order, Range};
use tripline_records::{LIST_SHARDS, ListKey, Result};

use super::History;
use super::replayed::follow_marker;

/// A workflow with more triggers than this is found among all the others' entries instead.
const MAX_TRIGGERS: usize = 64;

/// The entries of one partition whose sort keys start with `prefix`, followed by their order of
/// arrival.
pub(super) struct Slice {
    index: Index,
    partition: String,
    prefix: String,
}

/// Exclusive bounds on the order of arrival, and the direction in which to read.
#[derive(Clone)]
pub(super) struct Bounds {
    pub above: Option<String>,
    pub below: Option<String>,
    pub order: Order,
}

/// Consecutive entries of a list, with none missing, from the start of some [`Bounds`].
#[derive(Default)]
pub(super) struct Chunk {
    pub hits: Vec<Hit>,
    /// The order of its last entry. Absent if it runs to the end.
    pub reached: Option<String>,
    /// How many index entries were read for it.
    pub cost: usize,
}

/// Sorts after every entry that starts with `prefix`.
pub(super) fn end_of(prefix: &str) -> String {
    format!("{prefix}~")
}

pub(super) fn order_of(hit: &Hit) -> &str {
    ListKey::parse(&hit.sort).order
}

pub(super) fn slices(index: Index, list_names: &[String], prefix: &str) -> Vec<Slice> {
    let shards = |name| (0..LIST_SHARDS).map(move |shard| format!("{name}#{shard}"));
    let slice = |partition| Slice { index, partition, prefix: prefix.to_owned() };
    list_names.iter().flat_map(shards).map(slice).collect()
}

impl Default for Bounds {
    /// Everything, newest first.
    fn default() -> Self {
        Self { above: None, below: None, order: Order::Descending }
    }
}

impl Bounds {
    /// Narrows the bounds to what comes after the entry with this order.
    pub(super) fn skip_past(&mut self, order: &str) {
        match self.order {
            Order::Ascending => self.above = self.above.take().max(Some(end_of(order))),
            Order::Descending => self.end_before(order.to_owned()),
        }
    }

    pub(super) fn end_before(&mut self, bound: String) {
        self.below = self.below.take().into_iter().chain([bound]).min();
    }

    pub(super) fn contains(&self, sort: &str) -> bool {
        self.above.as_deref().is_none_or(|above| above < sort)
            && self.below.as_deref().is_none_or(|below| sort < below)
    }

    pub(super) fn is_before(&self, one: &str, other: &str) -> bool {
        if self.order == Order::Ascending { one < other } else { one > other }
    }

    pub(super) fn sort(&self, hits: &mut [Hit]) {
        hits.sort_by(|a, b| a.sort.cmp(&b.sort));
        if self.order == Order::Descending {
            hits.reverse();
        }
    }

    fn range(&self, Slice { partition, prefix, .. }: &Slice, limit: usize) -> Range {
        let above = prefix.clone() + self.above.as_deref().unwrap_or_default();
        let below = prefix.clone() + self.below.as_deref().unwrap_or("~");
        let range = Range::first(partition, limit).order(self.order);
        range.above(Some(above).filter(|above| !above.is_empty())).below(Some(below))
    }
}

impl History {
    /// Reads up to `limit` entries of each slice, and merges them.
    pub(super) async fn read_chunk(
        &self,
        slices: &[Slice],
        bounds: &Bounds,
        limit: usize,
    ) -> Result<Chunk> {
        let reading: Vec<_> =
            slices.iter().map(|slice| self.read_slice(slice, bounds.range(slice, limit))).collect();
        let read = try_join_all(reading).await?;
        // A slice that reached `limit` may have more entries, so the merged list is complete only
        // up to the earliest point at which one of those stopped.
        let ends = read.iter().filter_map(|hits| hits.get(limit - 1)).map(order_of);
        let reached = ends.reduce(|a, b| if bounds.is_before(a, b) { a } else { b });
        let reached = reached.map(str::to_owned);
        let mut hits: Vec<_> = read.into_iter().flatten().collect();
        let cost = hits.len();
        hits.retain(|hit| reached.as_ref().is_none_or(|end| !bounds.is_before(end, order_of(hit))));
        bounds.sort(&mut hits);
        hits.dedup_by(|a, b| a.key == b.key && order_of(a) == order_of(b));
        Ok(Chunk { hits, reached, cost })
    }

    async fn read_slice(&self, slice: &Slice, range: Range) -> Result<Vec<Hit>> {
        let mut hits = self.records.store.query_index(slice.index, &range).await?;
        for hit in &mut hits {
            hit.sort.replace_range(..slice.prefix.len(), "");
            follow_marker(&mut hit.key);
        }
        Ok(hits)
    }

    /// The slices of every trigger that has entries in a workflow's lists, removed ones included.
    /// Absent if there are too many.
    pub(super) async fn trigger_slices(&self, list_names: &[String]) -> Result<Option<Vec<Slice>>> {
        let partitions = slices(Index::Workflow, list_names, "");
        let finding: Vec<_> = partitions.iter().map(|slice| self.split_by_trigger(slice)).collect();
        let found: Option<Vec<_>> = try_join_all(finding).await?.into_iter().collect();
        Ok(found.map(|slices| slices.into_iter().flatten().collect()))
    }

    async fn split_by_trigger(&self, whole: &Slice) -> Result<Option<Vec<Slice>>> {
        let mut found = Vec::<Slice>::new();
        while found.len() <= MAX_TRIGGERS {
            let above = found.last().map(|slice| end_of(&slice.prefix));
            let range = Range::first(&whole.partition, 1).above(above);
            let Some(hit) = self.records.store.query_index(whole.index, &range).await?.pop() else {
                return Ok(Some(found));
            };
            let prefix = ListKey::trigger_prefix(hit.sort.split('#').next().unwrap_or_default());
            found.push(Slice { index: whole.index, partition: whole.partition.clone(), prefix });
        }
        Ok(None)
    }
}
