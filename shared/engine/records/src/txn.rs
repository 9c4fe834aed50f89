//! Read, decide, commit.
//!
//! Invariant: a transaction commits only if every record that it read is still as it was read.
//! Due times are written with the change, so the wake-ups sent after it are only the fast path.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tripline_ports::{
    Change, Condition, FIRST_FORMAT, Found, Index, Key, Range, Record, Revision, Texts,
};

use crate::key_locks::KeyLock;
use crate::revisions::note_of;
use crate::{Error, Records, Result, Tenant, WakeUp};

const MAX_CONFLICTS: u32 = 50;

/// A kind of record.
pub trait Document: Serialize + DeserializeOwned {
    /// The format in which it last changed so that an earlier release would misread it.
    const FORMAT: u32 = FIRST_FORMAT;

    fn decode(body: &str, _texts: &Texts) -> serde_json::Result<Self> {
        serde_json::from_str(body)
    }

    /// What it leaves out of its JSON, to be stored apart.
    fn texts(&self) -> Texts {
        Vec::new()
    }

    /// When it next needs attention.
    fn due(&self) -> Option<Timestamp> {
        None
    }

    /// False when the due time is only a safety net, which a sweep is soon enough for.
    fn wants_wake_up(&self) -> bool {
        true
    }

    /// Whose share of the queues its wake-ups use. A record that names nobody gets the workflow
    /// of another record in its commit, if there is one.
    fn tenant(&self) -> Tenant {
        Tenant::Shared
    }

    fn expires(&self) -> Option<Timestamp> {
        None
    }

    fn places(&self) -> Vec<(Index, Key)> {
        Vec::new()
    }
}

/// A record that is ready to be put.
#[derive(Clone)]
pub struct Prepared {
    record: Record,
    due: Option<Timestamp>,
    wants_wake_up: bool,
    tenant: Tenant,
}

impl Prepared {
    pub fn new<T: Document>(key: &Key, document: &T) -> Result<Self> {
        let record = Record {
            key: key.clone(),
            revision: Revision(0),
            expires: document.expires(),
            places: document.places(),
            body: serde_json::to_string(document)?,
            texts: document.texts(),
            format: T::FORMAT,
        };
        let (due, wants_wake_up) = (document.due(), document.wants_wake_up());
        Ok(Self { record, due, wants_wake_up, tenant: document.tenant() })
    }

    pub fn key(&self) -> &Key {
        &self.record.key
    }

    pub(super) fn at(self, revision: Revision) -> Record {
        Record { revision, ..self.record }
    }

    pub(super) fn bytes(&self) -> usize {
        self.record.bytes()
    }
}

struct Read {
    condition: Condition,
    found: Option<Found>,
    due: Option<Timestamp>,
}

#[allow(clippy::large_enum_variant, reason = "nearly all writes are puts")]
enum Write {
    Put(Prepared),
    Delete,
    Add { cap: u64 },
}

impl Write {
    fn workflow(&self) -> Option<Tenant> {
        match self {
            Self::Put(Prepared { tenant: tenant @ Tenant::Workflow(_), .. }) => {
                Some(tenant.clone())
            }
            _ => None,
        }
    }
}

type Effect = Box<dyn FnOnce(&Records) + Send + Sync>;

pub struct Txn<'e> {
    pub(crate) records: &'e Records,
    pub now: Timestamp,
    /// What every record that it puts will be at.
    pub revision: Revision,
    reads: BTreeMap<Key, Read>,
    writes: BTreeMap<Key, Write>,
    effects: Vec<Effect>,
    key_lock: Option<KeyLock<'e>>,
}

impl<'e> Txn<'e> {
    /// Reads a record, as this transaction has left it, and depends on it.
    pub async fn get<T: Document>(&mut self, key: &Key) -> Result<Option<T>> {
        match self.writes.get(key) {
            Some(Write::Put(Prepared { record, .. })) => {
                return Ok(Some(T::decode(&record.body, &record.texts)?));
            }
            Some(_) => return Ok(None),
            None => {}
        }
        if let Some(read) = self.reads.get(key) {
            return self.records.open(read.found.as_ref());
        }
        let found = match self.key_lock.as_mut().and_then(|lock| lock.read_ahead(key)) {
            Some(found) => Some(found),
            None => self.records.store.get(key).await?,
        };
        let condition = found.as_ref().map_or(Condition::Absent, |f| Condition::At(f.revision));
        let document: Option<T> = self.records.open(found.as_ref())?;
        let due = document.as_ref().and_then(T::due);
        self.reads.insert(key.clone(), Read { condition, found, due });
        Ok(document)
    }

    /// Depends on a record being at a revision that is known from before. It is then only put.
    pub fn assume(&mut self, key: &Key, revision: Revision) {
        let condition = Condition::At(revision);
        self.reads.insert(key.clone(), Read { condition, found: None, due: None });
    }

    /// Stops depending on a record that was read.
    pub fn forget(&mut self, key: &Key) {
        self.reads.remove(key);
    }

    /// A record as this transaction found it. Absent if it has not read it.
    pub fn as_read<T: Document>(&self, key: &Key) -> Option<T> {
        self.records.open(self.reads.get(key)?.found.as_ref()).ok()?
    }

    /// Whether it has read the record, and found it at this revision.
    pub fn found_at(&self, key: &Key, revision: Revision) -> bool {
        self.reads.get(key).is_some_and(|read| read.condition == Condition::At(revision))
    }

    pub fn has_read(&self, key: &Key) -> bool {
        self.reads.contains_key(key)
    }

    pub fn deletes(&self, key: &Key) -> bool {
        matches!(self.writes.get(key), Some(Write::Delete))
    }

    /// Writes a record. If it was not read, it must not exist.
    pub fn put<T: Document>(&mut self, key: &Key, document: &T) -> Result<()> {
        self.put_prepared(Prepared::new(key, document)?);
        Ok(())
    }

    /// Writes a record whatever it holds now. Something else must make that safe.
    pub fn overwrite<T: Document>(&mut self, key: &Key, document: &T) -> Result<()> {
        self.reads.insert(key.clone(), Read { condition: Condition::Any, found: None, due: None });
        self.put(key, document)
    }

    pub fn put_prepared(&mut self, prepared: Prepared) {
        self.writes.insert(prepared.key().clone(), Write::Put(prepared));
    }

    pub fn delete(&mut self, key: Key) {
        self.writes.insert(key, Write::Delete);
    }

    /// Adds one to a counter, which must not pass `cap`.
    pub fn count(&mut self, key: Key, cap: u64) {
        self.writes.insert(key, Write::Add { cap });
    }

    /// Updates memory or writes a log line, if and when the commit succeeds.
    pub fn on_commit(&mut self, effect: impl FnOnce(&Records) + Send + Sync + 'static) {
        self.effects.push(Box::new(effect));
    }

    /// Waits until no other task of this process is changing the record. A transaction holds one
    /// such lock at most, so none can deadlock.
    pub async fn lock_key(&mut self, key: &Key) {
        if self.key_lock.is_none() {
            self.key_lock = Some(self.records.key_locks.lock(key, false).await);
            self.now = self.records.now();
        }
    }

    /// The same, but with one process it need not wait for the disk: the record may then be read as
    /// a commit that is still under way will leave it. So a busy record's changes share commits.
    pub async fn lock_key_ahead(&mut self, key: &Key) {
        if self.key_lock.is_none() {
            let Records { key_locks, settings, .. } = self.records;
            self.key_lock = Some(key_locks.lock(key, settings.sole_process).await);
            self.now = self.records.now();
        }
    }

    /// Waits for the commits that it has read ahead of. Call it before reading, without depending on
    /// them, the records that change with the locked one.
    pub async fn catch_up(&self) {
        if let Some(lock) = &self.key_lock {
            lock.catch_up().await;
        }
    }

    /// Lets go of its lock, for a transaction that will not commit and has first to wait for another.
    pub async fn unlock(&mut self) {
        self.catch_up().await;
        self.key_lock = None;
    }

    pub async fn commit(self) -> Result<()> {
        let Self { records, now, revision, mut reads, writes, effects, key_lock } = self;
        let workflow = writes.values().find_map(Write::workflow).unwrap_or(Tenant::Shared);
        let mut wake_ups = Vec::new();
        let mut changes = Vec::with_capacity(writes.len());
        for (key, write) in writes {
            let read = reads.remove(&key).map(|read| (read.condition, read.due));
            let condition = |unread| read.map_or(unread, |(condition, _)| condition);
            changes.push(match write {
                Write::Put(Prepared { mut record, due, wants_wake_up, tenant }) => {
                    if let Some(due) = due {
                        let tenant =
                            if tenant == Tenant::Shared { workflow.clone() } else { tenant };
                        let wake_up = WakeUp { key, due, tenant };
                        record.places.push((Index::Due, wake_up.place(now)));
                        // An unchanged due time already has its wake-up, unless that is being handled.
                        let is_new = due <= now || read.and_then(|(_, due)| due) != Some(due);
                        wake_ups.extend((wants_wake_up && is_new).then_some(wake_up));
                    }
                    Change::Put(Record { revision, ..record }, condition(Condition::Absent))
                }
                Write::Delete => Change::Delete(key, condition(Condition::Any)),
                Write::Add { cap } => Change::Add { key, amount: 1, cap: Some(cap) },
            });
        }
        if !records.settings.sole_process {
            let notes = changes.iter().filter_map(|change| note_of(change).transpose());
            changes.extend(notes.collect::<Result<Vec<_>>>()?);
        }
        let watchers = records.watchers_of(&changes);
        // What was read ahead may never be committed, so even a decision to do nothing is checked.
        if !changes.is_empty() || key_lock.as_ref().is_some_and(KeyLock::has_read_ahead) {
            changes.extend(reads.into_iter().map(|(key, read)| Change::Check(key, read.condition)));
            match key_lock {
                Some(lock) => lock.write(&*records.store, changes).await?,
                None => records.store.write(changes).await?,
            }
        } else {
            drop(key_lock);
        }
        watchers.iter().for_each(|watchers| watchers.notify_waiters());
        effects.into_iter().for_each(|effect| effect(records));
        if let Err(error) = records.send_wake_ups(wake_ups).await {
            tracing::warn!(%error, "a wake-up was not sent; the next sweep will make up for it");
        }
        Ok(())
    }
}

impl Records {
    pub fn txn(&self) -> Txn<'_> {
        Txn {
            records: self,
            now: self.now(),
            revision: Revision(self.draw()),
            reads: BTreeMap::new(),
            writes: BTreeMap::new(),
            effects: Vec::new(),
            key_lock: None,
        }
    }

    /// Runs `attempt` again for as long as it loses races or asks to start over.
    pub async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut conflicts = 0;
        loop {
            match attempt().await {
                Err(Error::Contended | Error::StartOver) => {
                    self.after_conflict(&mut conflicts).await?
                }
                result => return result,
            }
        }
    }

    /// Commits what `edit` makes of one record, and returns that. `None` changes nothing.
    pub async fn update<T: Document>(
        &self,
        key: &Key,
        edit: impl Fn(Option<T>) -> Option<T>,
    ) -> Result<Option<T>> {
        self.retrying(|| async {
            let mut txn = self.txn();
            let Some(record) = edit(txn.get(key).await?) else { return Ok(None) };
            txn.put(key, &record)?;
            txn.commit().await.map(|()| Some(record))
        })
        .await
    }

    /// Commits `edit` of a record that exists, if it returns true.
    pub async fn edit<T: Document>(
        &self,
        key: &Key,
        edit: impl Fn(&mut T) -> bool,
    ) -> Result<Option<T>> {
        self.update(key, |mut record| record.take_if(|record| edit(record))).await
    }

    /// Writes one record, whatever it holds now. Something else must make that safe.
    pub async fn overwrite<T: Document>(&self, key: &Key, document: &T) -> Result<()> {
        let mut txn = self.txn();
        txn.overwrite(key, document)?;
        txn.commit().await
    }

    /// Deletes records in one commit, whatever they hold now.
    pub async fn delete(&self, keys: impl IntoIterator<Item = Key>) -> Result<()> {
        let mut txn = self.txn();
        keys.into_iter().for_each(|key| txn.delete(key));
        txn.commit().await
    }

    /// Counts a lost race and, from the third, backs off at random. Gives up after many.
    pub async fn after_conflict(&self, conflicts: &mut u32) -> Result<()> {
        *conflicts += 1;
        if *conflicts > MAX_CONFLICTS {
            return Err(Error::Contended);
        }
        if *conflicts > 2 {
            let millis = 1 + self.draw() % u64::from(*conflicts * 4);
            self.clock.sleep(Duration::from_millis(millis)).await;
        }
        Ok(())
    }

    /// Reads a record without depending on it.
    pub async fn peek<T: Document>(&self, key: &Key) -> Result<Option<T>> {
        self.open(self.store.get(key).await?.as_ref())
    }

    pub async fn peek_many<T: Document>(&self, keys: &[Key]) -> Result<Vec<Option<T>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.store.get_many(keys).await?;
        found.iter().map(|found| self.open(found.as_ref())).collect()
    }

    /// Reads part of a partition, and gives the sort key to go on from if there may be more.
    pub async fn peek_range<T: Document>(
        &self,
        range: &Range,
    ) -> Result<(Vec<(Key, T)>, Option<String>)> {
        let found = self.store.query(range).await?;
        let next = found.last().filter(|_| found.len() == range.limit).map(|f| f.key.sort.clone());
        let mut documents = Vec::with_capacity(found.len());
        for found in found {
            documents.extend(self.open(Some(&found))?.map(|document| (found.key, document)));
        }
        Ok((documents, next))
    }

    /// Every record of a partition.
    pub async fn all<T: Document>(&self, partition: &str) -> Result<Vec<T>> {
        Ok(self.peek_all(partition, usize::MAX).await?.into_iter().map(|(_, it)| it).collect())
    }

    /// Reads a partition from its start: all of it, or about `at_most` records.
    pub async fn peek_all<T: Document>(
        &self,
        partition: &str,
        at_most: usize,
    ) -> Result<Vec<(Key, T)>> {
        let mut range = Range::first(partition, at_most.min(500));
        let mut all = Vec::new();
        loop {
            let (page, next) = self.peek_range(&range).await?;
            all.extend(page);
            if next.is_none() || all.len() >= at_most {
                return Ok(all);
            }
            range.above = next;
        }
    }

    /// A store deletes expired records late, so they are hidden here.
    pub fn open<T: Document>(&self, found: Option<&Found>) -> Result<Option<T>> {
        let live = found.filter(|found| found.expires.is_none_or(|at| self.now() < at));
        Ok(live.map(|found| T::decode(&found.body, &found.texts)).transpose()?)
    }

    pub async fn delete_partition(&self, partition: &str) -> Result<()> {
        loop {
            let records = self.store.query(&Range::first(partition, 50)).await?;
            if records.is_empty() {
                return Ok(());
            }
            self.delete(records.into_iter().map(|record| record.key)).await?;
        }
    }
}
