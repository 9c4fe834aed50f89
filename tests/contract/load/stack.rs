//! Many processes on one store in memory, which counts what they ask of it.
//!
//! Each call yields first, so the processes' reads and writes interleave as they would on AWS.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::yield_now;
use tripline_engine::wire::PublishOptions;
use tripline_engine::{Engine, Handled, HookRequest, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_outbound::Guard;
use tripline_ports::{
    Change, Clock, Entropy, Error, Found, Hit, Index, Key, Outgoing, Queue, Range, Record, Route,
    Store, WriteError,
};

const BATCH: usize = 10;

#[derive(Debug, Default)]
pub struct Usage {
    /// Calls of the store, and messages.
    pub operations: usize,
    pub bytes_written: usize,
    /// By partition. A read that finds nothing counts for a byte.
    pub bytes_read: BTreeMap<String, usize>,
    /// The writes that named each record, whether to change it or check it, and failed ones too.
    pub writes: BTreeMap<Key, usize>,
}

impl Usage {
    pub fn read_from(&self, prefix: &str) -> usize {
        self.bytes_read.iter().filter(|(it, _)| it.starts_with(prefix)).map(|(_, n)| n).sum()
    }

    pub fn most_writes(&self, prefix: &str) -> usize {
        let writes = self.writes.iter().filter(|(key, _)| key.partition.starts_with(prefix));
        writes.map(|(_, count)| *count).max().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct World {
    pub table: MemoryStore,
    /// A write that puts a record in a partition that starts with this waits until it is unset.
    pub stall: Mutex<Option<&'static str>>,
    usage: Mutex<Usage>,
    now: Mutex<Timestamp>,
    queued: Mutex<Vec<(Timestamp, Outgoing)>>,
    chance: Mutex<fastrand::Rng>,
}

impl World {
    async fn count_read(&self, partition: &str, bytes: usize) {
        *self.usage.lock().bytes_read.entry(partition.to_owned()).or_default() += bytes.max(1);
        yield_now().await;
    }

    async fn call(&self) {
        self.usage.lock().operations += 1;
        yield_now().await;
    }
}

fn size(found: &Found) -> usize {
    found.key.partition.len() + found.key.sort.len() + found.body.len()
}

#[async_trait]
impl Store for World {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        Ok(self.get_many(std::slice::from_ref(key)).await?.remove(0))
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        self.call().await;
        let all = self.table.get_many(keys).await?;
        for (key, found) in keys.iter().zip(&all) {
            self.count_read(&key.partition, found.as_ref().map_or(0, size)).await;
        }
        Ok(all)
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        self.call().await;
        let found = self.table.query(range).await?;
        self.count_read(&range.partition, found.iter().map(size).sum()).await;
        Ok(found)
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        self.call().await;
        let hits = self.table.query_index(index, range).await?;
        self.count_read(&range.partition, hits.iter().map(|hit| hit.sort.len()).sum()).await;
        Ok(hits)
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        self.call().await;
        for change in &changes {
            *self.usage.lock().writes.entry(change.key().clone()).or_default() += 1;
            let Change::Put(record @ Record { key, .. }, _) = change else { continue };
            self.usage.lock().bytes_written += record.bytes();
            while self.stall.lock().is_some_and(|prefix| key.partition.starts_with(prefix)) {
                yield_now().await;
            }
        }
        self.table.write(changes).await
    }
}

#[async_trait]
impl Queue for World {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        self.usage.lock().operations += messages.len();
        let due = |message: &Outgoing| match message.route {
            Route::Unordered { delay, .. } => self.now() + delay,
            Route::Ordered { .. } => self.now(),
        };
        self.queued.lock().extend(messages.into_iter().map(|message| (due(&message), message)));
        Ok(())
    }
}

#[async_trait]
impl Clock for World {
    fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    /// Sleeps that overlap pass together.
    async fn sleep(&self, duration: Duration) {
        let end = self.now() + duration;
        yield_now().await;
        let mut now = self.now.lock();
        *now = end.max(*now);
    }
}

impl Entropy for World {
    fn draw(&self) -> u64 {
        self.chance.lock().u64(..)
    }
}

pub struct Stack {
    pub world: Arc<World>,
    pub engines: Vec<Engine>,
}

impl Stack {
    pub fn new(processes: usize) -> Self {
        let now = Mutex::new("2027-01-04T07:00:00.5Z".parse().unwrap());
        let chance = Mutex::new(fastrand::Rng::with_seed(7));
        let world = Arc::new(World { now, chance, ..World::default() });
        let (blobs, secrets) = (Arc::<MemoryBlobs>::default(), Arc::<MemorySecrets>::default());
        let engine = |_| {
            let ports = Ports {
                store: world.clone(),
                queue: world.clone(),
                blobs: blobs.clone(),
                secrets: secrets.clone(),
                clock: world.clone(),
                entropy: world.clone(),
                connectors: tripline_connectors::connectors(Guard::development()),
                bus: None,
                background: None,
            };
            let settings = Settings {
                public_url: "http://127.0.0.1".into(),
                owner_key: Some("key".into()),
                catalogue: tripline_connectors::catalogue(),
                sole_process: false,
            };
            Engine::new(ports, settings)
        };
        Self { engines: (0..processes).map(engine).collect(), world }
    }

    pub fn api(&self) -> &Engine {
        &self.engines[0]
    }

    pub fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.world.usage.lock())
    }

    /// The bodies of the records whose partitions start with `prefix`.
    pub fn stored(&self, prefix: &str) -> Vec<Value> {
        let records = self.world.table.records().into_iter();
        let wanted = records.filter(|record| record.key.partition.starts_with(prefix));
        wanted.map(|record| record.body.parse().unwrap()).collect()
    }

    pub fn runs_that_are(&self, status: &str) -> usize {
        self.stored("event#").iter().filter(|entry| entry["status"] == status).count()
    }

    pub async fn publish(&self, name: &str, file: &str) {
        let (admin, file) = (&self.api().admin, format!("name: {name}\n{file}"));
        let owner = admin.access.authenticate("key").await.unwrap();
        let options = PublishOptions::default();
        Box::pin(admin.workflows.publish(&owner, name, Some(&file), &options)).await.unwrap();
    }

    /// Sends to a webhook of the workflow `w`, a moment after the last time.
    pub async fn send(&self, trigger: &str, body: Value) {
        self.world.sleep(Duration::from_micros(10)).await;
        self.send_through(self.api(), trigger, body).await.unwrap();
    }

    pub async fn send_through(
        &self,
        engine: &Engine,
        trigger: &str,
        body: Value,
    ) -> Result<(), tripline_engine::Error> {
        let request = HookRequest {
            workflow: "w",
            trigger,
            method: &axum::http::Method::POST,
            headers: &[(axum::http::header::CONTENT_TYPE, "application/json".parse().unwrap())]
                .into_iter()
                .collect(),
            query: "",
            body: body.to_string().into(),
        };
        Box::pin(engine.runtime.webhooks.receive(request)).await.map(drop)
    }

    /// Gives each process a batch of what is due, all at once. Returns false if nothing was.
    /// No message may fail, and no sweep makes up for anything.
    pub async fn round(&self) -> bool {
        let (now, mut groups) = (self.world.now(), Vec::new());
        let is_ready = |(due, message): &mut (Timestamp, Outgoing)| match &message.route {
            Route::Ordered { group, .. } if groups.contains(group) => false,
            Route::Ordered { group, .. } => {
                groups.push(group.clone());
                true
            }
            Route::Unordered { .. } => *due <= now,
        };
        let room = BATCH * self.engines.len();
        let ready: Vec<_> = self.world.queued.lock().extract_if(.., is_ready).take(room).collect();
        let invoke = async |(batch, engine): (&[(Timestamp, Outgoing)], &Engine)| {
            let handle = async |(_, message): &(Timestamp, Outgoing)| {
                let handled = Box::pin(engine.runtime.worker.handle(&message.body, None)).await;
                if let Handled::Later(wait) = handled.unwrap() {
                    self.world.queued.lock().push((self.world.now() + wait, message.clone()));
                }
            };
            join_all(batch.iter().map(handle)).await;
            engine.runtime.stats.flush().await.unwrap();
        };
        join_all(ready.chunks(BATCH).zip(&self.engines).map(invoke)).await;
        !ready.is_empty()
    }

    pub async fn settle(&self) {
        while self.round().await {}
    }

    pub async fn pass(&self, time: Duration) {
        self.world.sleep(time).await;
        self.settle().await;
    }
}
