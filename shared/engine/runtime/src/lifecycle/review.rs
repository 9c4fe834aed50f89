//! Brings a workflow's unfinished runs in line with a publish: their locks take on its limits, and
//! they are counted for its `run.others`.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;
use tripline_ports::{Index, Key, Range};
use tripline_records::{Deadline, LIST_SHARDS, ListKey, Result, keys};
use tripline_rules::{Entry, Origin, OverlapRule, Slot, Status, WorkflowRecord};

use super::Lifecycle;
use super::locks::{put_lock, read_lock};
use super::others::{count_in, is_uncounted};

const REVIEWED_AT_ONCE: usize = 100;

impl Lifecycle {
    /// Returns false if time ran out.
    pub(crate) async fn review_runs(&self, name: &str, deadline: Deadline) -> Result<bool> {
        let began_at = self.records.now();
        let Some(record) = self.records.find_workflow(name).await? else { return Ok(true) };
        let Some(review) = record.review_runs.filter(|it| it.due <= began_at) else {
            return Ok(true);
        };
        self.records.forget_workflow(name);
        let states: &[Status] = match record.counts_runs {
            true => &[Status::Queued, Status::Running, Status::Waiting],
            false => &[Status::Queued],
        };
        let shards = |state: &Status| {
            Vec::from_iter((0..LIST_SHARDS).map(|it| format!("{}#{it}", state.as_str())))
        };
        for partition in Vec::from_iter(states.iter().flat_map(shards)) {
            let mut range = Range::first(partition, REVIEWED_AT_ONCE);
            loop {
                if !deadline.allows(Duration::ZERO, self.records.now()) {
                    return Ok(false);
                }
                let hits = self.records.store.query_index(Index::State, &range).await?;
                let next = hits.last().filter(|_| hits.len() == range.limit);
                range.above = next.map(|hit| hit.sort.clone());
                let own = hits.into_iter().filter(|hit| ListKey::parse(&hit.sort).workflow == name);
                self.review_page(&record, &own.map(|hit| hit.key).collect::<Vec<_>>()).await?;
                if range.above.is_none() {
                    break;
                }
            }
        }
        let mark = |record: &mut WorkflowRecord| {
            std::mem::replace(&mut record.review_runs, review.remainder(began_at)) == Some(review)
        };
        self.records.edit(&keys::workflow(name), mark).await.map(|_| true)
    }

    async fn review_page(&self, record: &WorkflowRecord, runs: &[Key]) -> Result<()> {
        let (mut locks, mut counting) = (BTreeMap::new(), Vec::new());
        for (key, entry) in runs.iter().zip(self.records.peek_many::<Entry>(runs).await?) {
            let Some(entry) = entry else { continue };
            if record.counts_runs && is_uncounted(&entry) {
                counting.push(self.records.retrying(|| self.count_late(key)));
            }
            if let Some(Slot { lock, place: Some(_) }) = entry.run.and_then(|run| run.slot) {
                locks.insert(lock, entry.origin);
            }
        }
        try_join_all(counting).await?;
        let mut reviewing = Vec::new();
        for (id, origin) in &locks {
            reviewing.push(self.records.retrying(|| self.review_lock(id, origin)));
        }
        try_join_all(reviewing).await.map(drop)
    }

    async fn count_late(&self, key: &Key) -> Result<()> {
        let mut txn = self.records.txn();
        if let Some(mut keyed) = txn.entry_at(key).await?.filter(|it| is_uncounted(&it.entry)) {
            count_in(&mut txn, &mut keyed)?;
            self.records.put_entry(&mut txn, &mut keyed).await?;
        }
        txn.commit().await
    }

    /// `origin` is that of a run in its queue. The write makes the lock due, if a run may start.
    async fn review_lock(&self, id: &str, origin: &Origin) -> Result<()> {
        let file = self.records.file(&origin.file).await?;
        let mut txn = self.records.txn();
        let mut lock = read_lock(&mut txn, id).await?;
        // A lock that names no owner has only been entered under its runs' own versions.
        let own = || OverlapRule::of(&file.workflow, &origin.trigger)?.owner(origin);
        lock.owner = lock.owner.take().or_else(own);
        if lock.queued > 0 && self.follow_live(&mut lock).await? {
            put_lock(&mut txn, id, lock)?;
        }
        txn.commit().await
    }
}
