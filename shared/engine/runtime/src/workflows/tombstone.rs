//! Deletes what a deleted workflow leaves behind.
//!
//! Invariant: the commit that deletes a workflow writes a tombstone, whose due time brings the rest
//! about. Files go last, once no run, event or queued message can name them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Index, Range, TRANSIT_DAYS};
use tripline_records::{Deadline, Document, EntryList, LIST_SHARDS, Result, Txn, keys};
use tripline_rules::{Backlog, Entry, HASH_CHARACTERS, WorkflowRecord, after};

use super::Tombstones;

/// Outlasts a check that was under way, which could write to the seen set again. It is also how
/// long whoever clears up is left alone.
const SETTLING: Duration = Duration::from_secs(15 * 60);
/// Outlasts any message that was queued before the deletion.
const FILES_KEPT: Duration = Duration::from_secs(TRANSIT_DAYS as u64 * 86_400);
const LOOKED_AT: usize = 100;
const REVIEW_EVERY: Duration = Duration::from_secs(86_400);
const TIME_FOR_A_PARTITION: Duration = Duration::from_secs(60);

/// Stands for every deleted workflow of one name, since those can share files.
#[derive(Default, Serialize, Deserialize)]
struct Tombstone {
    /// Of the latest.
    deleted_at: Timestamp,
    due: Timestamp,
    /// The draft's hash, by the id of each whose own records are yet to be deleted.
    uncleared: BTreeMap<String, String>,
    /// The blob of a file whose record is gone.
    blob: Option<String>,
}

impl Document for Tombstone {
    fn due(&self) -> Option<Timestamp> {
        Some(self.due)
    }
}

impl Tombstones {
    /// Call it in the commit that deletes the workflow's record.
    pub async fn put_tombstone(&self, txn: &mut Txn<'_>, record: &WorkflowRecord) -> Result<()> {
        let key = keys::deleted(&record.name);
        let mut tombstone: Tombstone = txn.get(&key).await?.unwrap_or_default();
        tombstone.uncleared.insert(record.id.clone(), record.draft.clone());
        (tombstone.deleted_at, tombstone.due) = (txn.now, after(txn.now, SETTLING));
        txn.put(&key, &tombstone)
    }

    /// Whether a run or an event is still listed under the name. It errs towards yes.
    async fn has_history(&self, name: &str) -> Result<bool> {
        let lists = [EntryList::Runs, EntryList::OtherEvents].map(|list| list.name(Some(name)));
        let shards =
            lists.iter().flat_map(|list| (0..LIST_SHARDS).map(move |n| format!("{list}#{n}")));
        let ranges: Vec<_> = shards.map(|shard| Range::first(shard, LOOKED_AT)).collect();
        let hits = self.records.query_all(Index::Workflow, &ranges).await?;
        let keys: Vec<_> = hits.into_iter().map(|hit| hit.key).collect();
        let is_listed = |entry: &Entry| entry.is_listed(self.records.now());
        Ok(keys.len() >= LOOKED_AT
            || self.records.peek_many(&keys).await?.iter().flatten().any(is_listed))
    }

    /// The names of deleted workflows whose history may still be listed.
    pub async fn deleted_workflows(&self) -> Result<Vec<String>> {
        let tombstones = self.records.peek_all::<Tombstone>(keys::DELETED, usize::MAX).await?;
        Ok(tombstones.into_iter().map(|(key, _)| key.sort).collect())
    }

    /// What there is no time for goes on when the tombstone is next due.
    pub(crate) async fn wake(&self, name: &str, deadline: Deadline) -> Result<()> {
        let (key, now) = (keys::deleted(name), self.records.now());
        let reserve = |it: &mut Tombstone| {
            let is_due = it.due <= now;
            it.due = after(now, SETTLING);
            is_due
        };
        let Some(tombstone) = self.records.edit(&key, reserve).await? else {
            return Ok(());
        };
        for (id, draft) in &tombstone.uncleared {
            if !self.clear_records(name, id, draft, deadline).await? {
                return Ok(());
            }
            self.records.edit(&key, |it: &mut Tombstone| it.uncleared.remove(id).is_some()).await?;
        }
        let files_due = after(tombstone.deleted_at, FILES_KEPT);
        let has_successor = self.records.find_workflow(name).await?.is_some();
        if !has_successor && (now < files_due || self.has_history(name).await?) {
            let postpone = |it: &mut Tombstone| {
                it.due = files_due.max(after(now, REVIEW_EVERY));
                it.uncleared.is_empty()
            };
            return self.records.edit(&key, postpone).await.map(drop);
        }
        let mut files = self.records.files_of(name).await?;
        while deadline.allows(Duration::ZERO, self.records.now()) {
            let (deleted_at, hash) = (tombstone.deleted_at, files.pop());
            if !self.records.retrying(|| self.clear_file(name, deleted_at, hash.as_deref())).await?
            {
                break;
            }
        }
        Ok(())
    }

    /// Deletes what is kept under a workflow's id. Returns whether all of it could go now.
    async fn clear_records(
        &self,
        name: &str,
        id: &str,
        draft: &str,
        deadline: Deadline,
    ) -> Result<bool> {
        let versions = self.records.all_versions(id).await?;
        let mut seen = BTreeSet::new();
        for (trigger, source) in versions.iter().flat_map(|version| &version.sources) {
            let Some(basis) = &source.basis else { continue };
            let shards = HASH_CHARACTERS.split_inclusive(|_: char| true);
            seen.extend(shards.map(|shard| keys::seen(id, trigger, basis, shard).partition));
        }
        self.records.retrying(|| self.records.list_file(name, draft)).await?;
        for version in &versions {
            self.records.retrying(|| self.records.list_file(name, &version.file)).await?;
        }
        self.stats.delete(id).await?;
        // The versions go last, as only they lead to the seen sets.
        let rest = [keys::timers(id), keys::polls(id), keys::backfills(id), keys::versions(id)];
        for partition in seen.into_iter().chain(rest) {
            if !deadline.allows(TIME_FOR_A_PARTITION, self.records.now()) {
                return Ok(false);
            }
            self.records.delete_partition(&partition).await?;
        }
        self.records.retrying(|| self.clear_backlogs(id)).await
    }

    /// Deletes the counts of runs that waited for an agent, unless some still wait.
    async fn clear_backlogs(&self, id: &str) -> Result<bool> {
        let partition = keys::backlog(id, "-").partition;
        for (key, _) in self.records.peek_all::<Backlog>(&partition, usize::MAX).await? {
            let mut txn = self.records.txn();
            if txn.get::<Backlog>(&key).await?.is_some_and(|backlog| backlog.waiting > 0) {
                return Ok(false);
            }
            txn.delete(key);
            txn.commit().await?;
        }
        Ok(true)
    }

    /// Deletes one file or, with none left, the tombstone. Returns whether to go on.
    async fn clear_file(
        &self,
        name: &str,
        deleted_at: Timestamp,
        hash: Option<&str>,
    ) -> Result<bool> {
        let (mut txn, key) = (self.records.txn(), keys::deleted(name));
        let tombstone = txn.get::<Tombstone>(&key).await?;
        let Some(tombstone) = tombstone.filter(|it| it.deleted_at == deleted_at) else {
            return Ok(false);
        };
        if let Some(blob) = &tombstone.blob {
            self.records.blobs.delete_under(blob).await?;
        }
        // A successor of the same name may use the same files, so they become its own.
        let successor = txn.get::<WorkflowRecord>(&keys::workflow(name)).await?;
        let hash = hash.filter(|_| successor.is_none());
        match hash {
            Some(hash) => {
                let blob = txn.delete_file(hash).await?;
                txn.put(&key, &Tombstone { blob, ..tombstone })?;
            }
            None => txn.delete(key),
        }
        txn.commit().await.map(|()| hash.is_some())
    }
}
