//! What the engine remembers between messages.
//!
//! Invariant: once a change has been answered, no process acts on what it replaced. Records that
//! can change are trusted for [`MAX_AGE`], and whoever changes one waits that long to answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_ports::Revision;
use tripline_rules::{Team, WorkflowRecord, after, until};

use crate::revisions::WholeRead;
use crate::{Error, File, Records, Result, StackSettings, keys};

pub const MAX_AGE: Duration = Duration::from_secs(1);
const CAPACITY: usize = 2000;

pub struct Cache<V> {
    inner: Mutex<Cached<V>>,
}

struct Cached<V> {
    values: BTreeMap<String, (Timestamp, V)>,
    /// Rises with each change, so that a read that began before one is not kept.
    generation: u64,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { inner: Mutex::new(Cached { values: BTreeMap::new(), generation: 0 }) }
    }
}

impl<V: Clone> Cache<V> {
    /// For values that never change.
    pub fn get(&self, key: &str) -> Option<V> {
        self.inner.lock().values.get(key).map(|(_, value)| value.clone())
    }

    pub fn keep(&self, key: &str, value: V) {
        self.inner.lock().insert(key, Timestamp::UNIX_EPOCH, value);
    }

    pub fn forget(&self, key: &str) {
        let mut contents = self.inner.lock();
        contents.values.remove(key);
        contents.generation += 1;
    }

    pub async fn recent(
        &self,
        records: &Records,
        key: &str,
        load: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let now = records.now();
        let generation = {
            let contents = self.inner.lock();
            if let Some((read_at, value)) = contents.values.get(key)
                && (records.settings.sole_process
                    || (*read_at..after(*read_at, MAX_AGE)).contains(&now))
            {
                return Ok(value.clone());
            }
            contents.generation
        };
        let value = load.await?;
        let mut contents = self.inner.lock();
        if contents.generation == generation {
            contents.insert(key, now, value.clone());
        }
        Ok(value)
    }
}

impl<V> Cached<V> {
    fn insert(&mut self, key: &str, read_at: Timestamp, value: V) {
        if self.values.len() >= CAPACITY {
            self.values.pop_first();
        }
        self.values.insert(key.to_owned(), (read_at, value));
    }
}

#[derive(Default)]
pub(crate) struct Caches {
    workflows: Cache<Option<Arc<WorkflowRecord>>>,
    pub whole_reads: Cache<WholeRead>,
    settings: Cache<Arc<StackSettings>>,
    /// By the file's hash.
    pub files: Cache<Arc<File>>,
    /// By their names in the secret store.
    pub secrets: Cache<String>,
}

impl Records {
    pub async fn cached_workflow(&self, name: &str) -> Result<Option<Arc<WorkflowRecord>>> {
        self.caches.workflows.recent(self, name, self.current_workflow(name)).await
    }

    /// The workflow, if it is as wanted. One that is not may have changed since it was cached, and
    /// is read again.
    pub async fn workflow_if(
        &self,
        name: &str,
        is_wanted: impl Fn(&WorkflowRecord) -> bool,
    ) -> Result<Option<Arc<WorkflowRecord>>> {
        if let Some(record) = self.cached_workflow(name).await?.filter(|it| is_wanted(it)) {
            return Ok(Some(record));
        }
        self.forget_workflow(name);
        Ok(self.cached_workflow(name).await?.filter(|it| is_wanted(it)))
    }

    pub async fn find_workflow(&self, name: &str) -> Result<Option<WorkflowRecord>> {
        Ok(self.read_workflow(name).await?.map(|(record, _)| record))
    }

    pub(crate) async fn read_workflow(
        &self,
        name: &str,
    ) -> Result<Option<(WorkflowRecord, Revision)>> {
        // No such name was ever stored, and the store might refuse it as a key.
        if !(1..=64).contains(&name.len()) {
            return Ok(None);
        }
        let found = self.store.get(&keys::workflow(name)).await?;
        Ok(self.open(found.as_ref())?.zip(found.map(|found| found.revision)))
    }

    pub async fn existing_workflow(&self, name: &str) -> Result<WorkflowRecord> {
        let found = self.find_workflow(name).await?;
        found.ok_or_else(|| Error::NotFound(format!("there is no workflow `{name}`")))
    }

    pub async fn stack_settings(&self) -> Result<Arc<StackSettings>> {
        let load = async { self.fresh_settings().await.map(Arc::new) };
        self.caches.settings.recent(self, "", load).await
    }

    /// Call it after any write of the record, even a failed one, which may have happened.
    pub fn forget_workflow(&self, name: &str) {
        self.caches.whole_reads.forget(name);
        self.caches.workflows.forget(name);
    }

    pub fn forget_stack_settings(&self) {
        self.caches.settings.forget("");
    }

    /// Returns once no other process can still trust what was replaced at `changed_at`.
    pub async fn outlast_caches(&self, changed_at: Timestamp) {
        if !self.settings.sole_process {
            self.clock.sleep(until(after(changed_at, MAX_AGE), self.now())).await;
        }
    }

    pub async fn fresh_team(&self) -> Result<Team> {
        Ok(self.peek(&keys::team()).await?.unwrap_or_default())
    }
}
