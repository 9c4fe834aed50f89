//! Keeps the engine's processes running, and replaces each that crashes.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use parking_lot::Mutex;
use tripline_engine::{Engine, Error, Ports, Settings};
use tripline_ports::{Action, Connectors};

use super::World;
use super::executions::Executions;
use super::polled::Reader;
use super::process::Process;
use super::service::App;
use crate::promises::Promise;
use crate::scenario::secs;

pub struct Host {
    pub world: Arc<World>,
    /// Every process that there has been, in order.
    nodes: Mutex<Vec<Node>>,
    /// Answers requests in the place of the seeds' service.
    receiver: Option<Arc<dyn Action>>,
}

#[derive(Clone)]
pub struct Node {
    engine: Arc<Engine>,
    process: Arc<Process>,
}

impl Node {
    pub fn is_running(&self) -> bool {
        self.process.is_running()
    }

    /// Gives nothing if the process crashes first.
    pub fn run<T, F, W>(&self, work: W) -> impl Future<Output = Option<T>> + Send + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
        W: FnOnce(Arc<Engine>, Arc<Process>) -> F,
    {
        let (sender, receiver) = oneshot::channel();
        let work = work(self.engine.clone(), self.process.clone());
        self.process.spawn(async move { drop(sender.send(work.await)) });
        async { receiver.await.ok() }
    }
}

impl Host {
    pub const OWNER_KEY: &str = "owner";

    pub fn new(world: Arc<World>) -> Arc<Self> {
        Self::calling(world, None)
    }

    pub fn calling(world: Arc<World>, receiver: Option<Arc<dyn Action>>) -> Arc<Self> {
        let host = Arc::new(Self { world, nodes: Mutex::default(), receiver });
        host.world.queues.consumer.get_or_init(|| Arc::downgrade(&host));
        host
    }

    fn start(&self, id: usize) -> Node {
        let process = Arc::new(Process::new(self.world.clone(), id as u32));
        let sole_process = self.world.scenario.processes == 1;
        let reader = |kind| Arc::new(Reader { process: process.clone(), kind });
        let http = self.receiver.clone().unwrap_or_else(|| process.clone());
        let ports = Ports {
            store: process.clone(),
            queue: process.clone(),
            blobs: process.clone(),
            secrets: process.clone(),
            clock: process.clone(),
            entropy: process.clone(),
            connectors: Connectors {
                actions: vec![http, Arc::new(Executions(process.clone()))],
                sources: vec![reader("http"), reader("feed")],
                apps: vec![Arc::new(App)],
                ..Connectors::default()
            },
            bus: None,
            background: sole_process.then(|| process.clone() as _),
        };
        let settings = Settings {
            public_url: "https://tripline.test".to_owned(),
            owner_key: Some(Self::OWNER_KEY.to_owned()),
            catalogue: tripline_connectors::catalogue(),
            sole_process,
        };
        let engine = Arc::new(Engine::new(ports, settings));
        if sole_process {
            let (engine, world) = (engine.clone(), self.world.clone());
            process.spawn(async move {
                world.judge(engine.runtime.sweeper.tick().await).unwrap_or_default()
            });
        }
        Node { engine, process }
    }

    /// Any process that is up, as soon as one is.
    pub async fn node(&self) -> Node {
        let world = &self.world;
        loop {
            let back_at = {
                let mut nodes = self.nodes.lock();
                let has_place =
                    |node: &&Node| node.process.replaced_at().is_none_or(|at| world.now() < at);
                while nodes.iter().filter(has_place).count() < world.scenario.processes {
                    let node = self.start(nodes.len());
                    nodes.push(node);
                }
                let up = nodes.iter().filter(|node| node.process.replaced_at().is_none());
                let up: Vec<_> = up.collect();
                if let Some(node) = world.draw(|rng| rng.choice(up)) {
                    return node.clone();
                }
                nodes.iter().filter(has_place).filter_map(|node| node.process.replaced_at()).min()
            };
            world.executor.sleep_until(back_at.expect("a process that is down")).await;
        }
    }

    /// Makes a request of some process. Gives nothing if it is refused, fails or gets no answer.
    pub async fn ask<T, F>(&self, request: impl FnOnce(Arc<Engine>) -> F + Send) -> Option<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let answer = self.node().await.run(|engine, _| request(engine)).await?;
        self.world.judge(answer)
    }

    pub fn outage(&self, length: Duration) {
        let nodes = self.nodes.lock();
        let up = nodes.iter().filter(|node| node.process.replaced_at().is_none());
        up.for_each(|node| node.process.crash(length));
    }

    pub fn tick(self: &Arc<Self>) {
        let host = self.clone();
        self.world.executor.spawn(async move {
            host.ask(|engine| async move { engine.runtime.sweeper.tick().await }).await;
        });
    }

    /// Lets a minute pass, with its tick, which may be missed or doubled.
    pub async fn minute(self: &Arc<Self>) {
        let world = &self.world;
        let is_bad = world.strikes(world.faults.bad_tick);
        for _ in 0..if is_bad { 2 * u8::from(world.chance(0.5)) } else { 1 } {
            self.tick();
        }
        let part = world.up_to(secs(60));
        world.executor.sleep(part).await;
        if world.chance(0.5) {
            world.table.delete_expired(world.now());
        }
        world.executor.sleep(secs(60) - part).await;
    }
}

impl World {
    /// No fault excuses damaged data, a request that a port can never take, or a refused file.
    pub(super) fn judge<T>(&self, answer: Result<T, Error>) -> Option<T> {
        if let Err(
            error @ (Error::Damaged(_)
            | Error::File(_)
            | Error::Port(tripline_ports::Error::Refused(_))),
        ) = &answer
        {
            let message = format!("the engine answered {error:?}");
            self.oracle.lock().report(Promise::Progress, self.now(), message);
        }
        answer.ok()
    }
}
