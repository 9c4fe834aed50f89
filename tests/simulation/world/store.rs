//! The store, with lagging indexes and needless conflicts. The oracle sees each commit.

use std::collections::VecDeque;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_ports::{
    Change, Condition, Error, Found, Hit, Index, Key, Range, Record, Store, WriteError,
};

use super::process::Process;
use crate::ledger::kind;
use tripline_memory::MemoryStore;

#[derive(Default)]
pub struct Table {
    records: MemoryStore,
    /// A copy that gets each write late, and answers for the indexes.
    indexes: MemoryStore,
    unindexed: Mutex<VecDeque<(Timestamp, Change)>>,
}

impl Table {
    pub fn records(&self) -> Vec<Record> {
        self.records.records()
    }

    pub fn delete_expired(&self, now: Timestamp) {
        self.records.purge(now);
        self.indexes.purge(now);
    }

    fn index_later(&self, changes: Vec<Change>, at: Timestamp) {
        let unconditional = |change| match change {
            Change::Put(record, _) => {
                Some(Change::Put(Record { body: String::new(), ..record }, Condition::Any))
            }
            Change::Delete(key, _) => Some(Change::Delete(key, Condition::Any)),
            Change::Check(..) | Change::Add { .. } => None,
        };
        let changes = changes.into_iter().filter_map(unconditional);
        self.unindexed.lock().extend(changes.map(|change| (at, change)));
    }

    async fn catch_up(&self, now: Timestamp) {
        loop {
            let next = self.unindexed.lock().pop_front_if(|(at, _)| *at <= now);
            let Some((_, change)) = next else { return };
            self.indexes.write(vec![change]).await.expect("an unconditional write");
        }
    }
}

fn takes_over(change: &Change, run: &str) -> bool {
    let Change::Put(Record { body, .. }, _) = change else { return false };
    body.contains(r#""lost_leases""#) && body.contains(run)
}

impl Process {
    async fn commit(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        let (world, table) = (&self.world, &self.world.table);
        // DynamoDB also refuses a write that meets a transaction. Files are never part of one.
        let may_collide = changes.iter().any(|change| kind(change.key()) != "file");
        if may_collide && world.strikes(world.faults.conflict) {
            return Err(WriteError::Conflict);
        }
        table.records.write(changes.clone()).await?;
        for change in &changes {
            let what = match change {
                Change::Put(record, _) => &record.body,
                Change::Delete(..) => "deleted",
                Change::Add { .. } => "counted",
                Change::Check(..) => continue,
            };
            let Key { partition, sort } = change.key();
            world.trace(format_args!("p{} writes {partition}/{sort} {what}", self.id));
        }
        if !world.scenario.is_scripted() {
            world.oracle.lock().committed(world.now(), self.informed_at(), &changes);
        }
        world.frozen.lock().retain(|(run, _)| !changes.iter().any(|it| takes_over(it, run)));
        let indexed_at = world.now() + world.up_to(world.faults.index_lag);
        table.index_later(changes, indexed_at.min(world.scenario.calm_at));
        Ok(())
    }
}

#[async_trait]
impl Store for Process {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        self.request(self.world.table.records.get(key)).await
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        self.request(self.world.table.records.get_many(keys)).await
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        self.request(self.world.table.records.query(range)).await
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        self.request(async {
            self.world.table.catch_up(self.world.now()).await;
            self.world.table.indexes.query_index(index, range).await
        })
        .await
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        self.request(self.commit(changes)).await
    }
}
