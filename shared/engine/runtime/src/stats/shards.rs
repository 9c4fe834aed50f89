//! Keeps a trigger's counts in as many records as its writers need.
//!
//! A trigger starts with four. The first writer that loses a race for one adds a fifth, which tells
//! readers and other writers that there are many more. So a quiet trigger is cheap to read, and a
//! busy one has no hot record.

use std::ops::Range;

use futures::future::try_join_all;
use tripline_ports::Key;
use tripline_records::{Error, Result, keys};

use super::{Statistics, Stats};

const FEW: usize = 4;
const MANY: usize = 32;
const FIFTH: &str = "#more";

/// It lies beside the first, so that reading a workflow's counts takes no query to find it.
fn fifth(workflow_id: &str, trigger: &str) -> Key {
    keys::stats(workflow_id, &format!("{trigger}{FIFTH}"), 0)
}

fn partition(workflow_id: &str, shard: usize) -> String {
    keys::stats(workflow_id, "-", shard).partition
}

fn sum(shards: impl IntoIterator<Item = Stats>) -> Stats {
    let mut sum = Stats::default();
    shards.into_iter().for_each(|shard| sum.add(shard));
    sum
}

impl Statistics {
    /// A process that has the store to itself loses no race, and uses one record.
    fn few(&self) -> usize {
        if self.records.settings.sole_process { 1 } else { FEW }
    }

    pub(super) async fn add_to(
        &self,
        workflow_id: &str,
        trigger: &str,
        stats: &Stats,
    ) -> Result<()> {
        let (fifth, name) = (fifth(workflow_id, trigger), format!("{workflow_id}#{trigger}"));
        let mut conflicts = 0;
        loop {
            let mut is_spread = self.tallies.spread.get(&name).is_some();
            if conflicts > 0 && !is_spread && self.records.peek::<Stats>(&fifth).await?.is_some() {
                self.tallies.spread.keep(&name, ());
                is_spread = true;
            }
            let shards = if is_spread { MANY } else { self.few() };
            let key = match conflicts > 0 && !is_spread {
                true => fifth.clone(),
                false => keys::stats(workflow_id, trigger, self.records.draw() as usize % shards),
            };
            let mut txn = self.records.txn();
            let stored = txn.get(&key).await?;
            txn.put(&key, &sum(stored.into_iter().chain([stats.clone()])))?;
            match txn.commit().await {
                Err(Error::Contended) => self.records.after_conflict(&mut conflicts).await?,
                written => return written,
            }
        }
    }

    pub async fn of_triggers(&self, workflow_id: &str, triggers: &[&str]) -> Result<Vec<Stats>> {
        let mut keys = Vec::new();
        for trigger in triggers {
            keys.push(fifth(workflow_id, trigger));
            keys.extend((0..self.few()).map(|shard| keys::stats(workflow_id, trigger, shard)));
        }
        let found = self.records.peek_many::<Stats>(&keys).await?;
        let mut sums = Vec::with_capacity(triggers.len());
        for (trigger, first) in triggers.iter().zip(found.chunks(1 + self.few())) {
            let more = (self.few()..MANY).filter(|_| first[0].is_some());
            let keys = Vec::from_iter(more.map(|shard| keys::stats(workflow_id, trigger, shard)));
            let more = self.records.peek_many::<Stats>(&keys).await?;
            sums.push(sum(first.iter().cloned().chain(more).flatten()));
        }
        Ok(sums)
    }

    /// Of all of a workflow's triggers together, removed ones included.
    pub async fn of_workflow(&self, workflow_id: &str) -> Result<Stats> {
        let mut found = self.read_shards(workflow_id, 0..self.few()).await?;
        if found.iter().any(|(key, _)| key.sort.ends_with(FIFTH)) {
            found.extend(self.read_shards(workflow_id, self.few()..MANY).await?);
        }
        Ok(sum(found.into_iter().map(|(_, stats)| stats)))
    }

    async fn read_shards(&self, id: &str, shards: Range<usize>) -> Result<Vec<(Key, Stats)>> {
        let partitions = Vec::from_iter(shards.map(|shard| partition(id, shard)));
        let reading =
            Vec::from_iter(partitions.iter().map(|it| self.records.peek_all(it, usize::MAX)));
        Ok(try_join_all(reading).await?.concat())
    }

    pub(crate) async fn delete(&self, workflow_id: &str) -> Result<()> {
        for shard in 0..MANY {
            self.records.delete_partition(&partition(workflow_id, shard)).await?;
        }
        Ok(())
    }
}
