//! An engine in memory, with the loop that hands it its messages and moves its time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::FutureExt;
use futures::executor::LocalPool;
use futures::task::LocalSpawnExt;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tripline_engine::wire::NewAgent;
use tripline_engine::{Engine, Error, Handled, Ports, Rehearsal, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_ports::{
    self as ports, Change, Clock, Found, Hit, Index, Key, Range, Store, WriteError,
};
use tripline_protocol::{Presence, TaskVerdict};
use tripline_rules::parse_stamp;
use tripline_workflow::{Catalogue, Request, Workflow};

use super::file::Case;
use super::mocks::Mocks;
use super::time::VirtualTime;
use crate::commands::ValidFile;

pub const PUBLIC_URL: &str = "https://tripline.test";
/// 2027-01-04T09:00:00Z, a Monday.
const USUAL_START: Timestamp = Timestamp::constant(1_799_053_200, 0);
/// Work that goes round for ever would otherwise hang the command.
const MOST_ROUNDS: usize = 2_000_000;
/// A sweep this long before a due time sends its wake-up.
const SWEEP_AHEAD: Duration = Duration::from_secs(60);

static CATALOGUE: LazyLock<Arc<Catalogue>> = LazyLock::new(tripline_connectors::catalogue);

pub struct Stage {
    pool: LocalPool,
    pub engine: Arc<Engine>,
    store: Arc<MemoryStore>,
    pub time: Arc<VirtualTime>,
    pub mocks: Arc<Mocks>,
    agent_keys: Vec<String>,
    tasks_taken: BTreeSet<String>,
    /// The places in the due index that a sweep has been made for.
    swept: BTreeSet<Key>,
    /// The first failure of the engine itself.
    broken: Rc<RefCell<Option<Error>>>,
    rounds: usize,
}

impl Stage {
    pub fn set_up(case: &Case, files: &[ValidFile]) -> Result<Self> {
        let workflows = || files.iter().map(|file| &file.workflow);
        let steps = workflows().flat_map(Workflow::all_steps);
        let steps =
            steps.filter_map(|it| Some((it.name.clone(), it.call()?.kind() == Request::KIND)));
        let enriching =
            workflows().flat_map(Workflow::listeners).flat_map(|(_, it)| it.enrich.keys());
        let callers = BTreeMap::from_iter(steps.chain(enriching.map(|name| (name.clone(), true))));
        let time = Arc::new(VirtualTime::starting(case.at.unwrap_or(USUAL_START)));
        let (mocks, store) = (
            Arc::new(Mocks::new(time.clone(), &case.mocks, &callers)?),
            Arc::new(MemoryStore::default()),
        );
        let ports = Ports {
            store: Arc::new(Lasting(store.clone())),
            queue: time.clone(),
            blobs: Arc::new(MemoryBlobs::default()),
            secrets: Arc::new(MemorySecrets::default()),
            clock: time.clone(),
            entropy: time.clone(),
            connectors: mocks.connectors(&CATALOGUE),
            bus: None,
            background: None,
        };
        let settings = Settings {
            public_url: PUBLIC_URL.into(),
            owner_key: None,
            sole_process: true,
            catalogue: CATALOGUE.clone(),
        };
        let engine = Arc::new(Engine::new(ports, settings));
        let (pool, agent_keys, tasks_taken, swept, broken, rounds) = Default::default();
        let mut stage = Self {
            pool,
            engine,
            store,
            time,
            mocks,
            agent_keys,
            tasks_taken,
            swept,
            broken,
            rounds,
        };

        let (engine, mut connections) = (stage.engine.clone(), case.connections.clone());
        let admin = &engine.admin;
        for (name, value) in &case.vars {
            stage.wait(admin.configuration.set_var(name, value.clone()))?;
        }
        for name in workflows().flat_map(|it| &it.secrets) {
            stage.wait(admin.configuration.set_secret(name, &format!("secret-{name}")))?;
        }
        for (name, apps) in BTreeMap::from_iter(workflows().flat_map(|it| &it.connections)) {
            let mut fields = connections.remove(name).unwrap_or_default();
            fields.insert("app".into(), json!(apps.first()));
            stage.wait(admin.connection_admin.set(name, fields))?;
        }
        if let Some(name) = connections.keys().next() {
            bail!("`connections` names `{name}`, which the workflow does not use");
        }
        for name in BTreeSet::from_iter(workflows().filter_map(|it| it.agent.as_ref())) {
            let added =
                stage.wait(admin.roster.add(NewAgent::deserialize(json!({"name": name}))?))?;
            stage.agent_keys.push(added.key);
        }
        for file in files {
            stage.wait(admin.rehearsal.install(&file.source, case.length.is_some()))?;
        }
        Ok(stage)
    }

    /// Has the engine do something, while all else goes on.
    pub fn wait<T>(&mut self, work: impl Future<Output = Result<T, Error>>) -> Result<T> {
        let mut work = Box::pin(work);
        loop {
            if let Some(result) = (&mut work).now_or_never() {
                return Ok(result?);
            }
            self.settle()?;
            if let Some(result) = (&mut work).now_or_never() {
                return Ok(result?);
            }
            self.time.move_to(self.time.next_alarm().context("the engine has come to a halt")?);
            self.call_as_agents()?;
        }
    }

    fn spawn(&self, work: impl Future<Output = Result<(), Error>> + 'static) -> Result<()> {
        let broken = self.broken.clone();
        Ok(self.pool.spawner().spawn_local(async move {
            if let Err(error) = work.await {
                broken.borrow_mut().get_or_insert(error);
            }
        })?)
    }

    /// Does all that can be done without time passing.
    fn settle(&mut self) -> Result<()> {
        loop {
            self.rounds += 1;
            ensure!(self.rounds < MOST_ROUNDS, "the case does not come to an end");
            for delivery in self.time.ring() {
                let (engine, time) = (self.engine.clone(), self.time.clone());
                self.spawn(async move {
                    match engine.runtime.worker.handle(&delivery.body, None).await? {
                        Handled::Done => time.delete(delivery),
                        Handled::Later(delay) => time.deliver_again(delivery, delay),
                    }
                    Ok(())
                })?;
            }
            self.pool.run_until_stalled();
            self.call_as_agents()?;
            self.pool.run_until_stalled();
            if let Some(error) = self.broken.take() {
                bail!("the engine failed: {error}");
            }
            if self.time.next_alarm().is_none_or(|at| self.time.now() < at) {
                return Ok(());
            }
        }
    }

    /// Has each agent call, and do its task from the mocks.
    fn call_as_agents(&mut self) -> Result<()> {
        for key in self.agent_keys.clone() {
            let presence = Presence { session: "test".into(), ..Presence::default() };
            let Some(orders) = self.engine.runtime.agents.sync(&key, presence).now_or_never()
            else {
                continue;
            };
            let Some(task) = orders?.task else { continue };
            let step = self.engine.admin.rehearsal.step_on_agent(&task.run).now_or_never();
            let Some(step) =
                step.transpose()?.flatten().filter(|_| self.tasks_taken.insert(task.id.clone()))
            else {
                continue;
            };
            let (engine, mocks) = (self.engine.clone(), self.mocks.clone());
            self.spawn(async move {
                let (agents, mut text) = (&engine.runtime.agents, Vec::new());
                for part in 0..task.parts {
                    text.extend(agents.task_input(&key, &task.id, part).await?);
                }
                let work: Map<String, Value> = serde_json::from_slice(&text)?;
                let (kind, input) = work.into_iter().next().unwrap_or_default();
                let answer = mocks
                    .answer((&kind, &step), input, Duration::from_millis(task.timeout_ms))
                    .await;
                let verdict =
                    answer.map_or_else(|it| TaskVerdict::Failed(it.message), TaskVerdict::Done);
                agents.report_task(&key, &task.id, verdict).await
            })?;
        }
        Ok(())
    }

    /// Moves to the next thing that happens, unless that is after `end`.
    fn step(&mut self, end: Timestamp) -> Result<bool> {
        let due = BTreeSet::from_iter(self.store.places(Index::Due));
        self.swept.retain(|place| due.contains(place));
        let sweep_at = |place: &Key| parse_stamp(&place.sort)?.checked_sub(SWEEP_AHEAD).ok();
        let next_sweep = due.difference(&self.swept).filter_map(sweep_at).min();
        let Some(next) =
            next_sweep.into_iter().chain(self.time.next_alarm()).min().filter(|at| *at <= end)
        else {
            return Ok(false);
        };
        self.time.move_to(next);
        self.call_as_agents()?;
        if next_sweep == Some(next) {
            let (engine, now) = (self.engine.clone(), self.time.now());
            self.swept.extend(
                due.into_iter().filter(|place| sweep_at(place).is_some_and(|at| at <= now)),
            );
            self.spawn(async move { engine.runtime.sweeper.tick().await })?;
        }
        self.settle().map(|()| true)
    }

    pub fn run_until(&mut self, end: Timestamp) -> Result<()> {
        self.settle()?;
        while self.step(end)? {}
        self.time.move_to(end);
        self.call_as_agents()
    }

    /// Goes on while a run is unfinished, a bucket open, or an event to be tried again.
    pub fn run_to_rest(&mut self, end: Timestamp) -> Result<()> {
        self.settle()?;
        let engine = self.engine.clone();
        while self.wait(engine.admin.rehearsal.has_work())? {
            ensure!(self.step(end)?, "a run does not come to an end; give the case a `for`");
        }
        Ok(())
    }
}

/// Keeps events and runs past their 30 days, since a case may be longer and is judged at its end.
struct Lasting(Arc<MemoryStore>);

#[async_trait]
impl Store for Lasting {
    async fn get(&self, key: &Key) -> Result<Option<Found>, ports::Error> {
        self.0.get(key).await
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, ports::Error> {
        self.0.get_many(keys).await
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, ports::Error> {
        self.0.query(range).await
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, ports::Error> {
        self.0.query_index(index, range).await
    }

    async fn write(&self, mut changes: Vec<Change>) -> Result<(), WriteError> {
        for change in &mut changes {
            if let Change::Put(record, _) = change {
                Rehearsal::keep_for_good(record);
            }
        }
        self.0.write(changes).await
    }
}
