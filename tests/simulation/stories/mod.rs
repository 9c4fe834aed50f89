//! Scripted stories of a bad day. No port fails in them, and each measures what its receivers see.
//!
//! `TRIPLINE_EVENTS` gives their size, which `tests/faults` sets to 100,000.

mod hanging;
mod sink;
mod weekend;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::{HeaderMap, Method};
use serde_json::Value;
use sink::Sink;
use tripline_engine::wire::PublishOptions;
use tripline_engine::{Actor, HookRequest};

use crate::scenario::{Capacity, Scenario, TRIGGER, secs};
use crate::world::{Host, World};

const FULL_SIZE: u32 = 100_000;

fn events() -> u32 {
    let parse = |text: String| text.parse().expect("TRIPLINE_EVENTS must be a number");
    std::env::var("TRIPLINE_EVENTS").map_or(300, parse)
}

/// The story's share of what it has at full size.
fn scaled(full: u32) -> u32 {
    (u64::from(full) * u64::from(events()) / u64::from(FULL_SIZE)) as u32
}

#[derive(Clone)]
struct Stack {
    host: Arc<Host>,
    sink: Arc<Sink>,
}

impl Stack {
    fn new(processes: usize, capacity: Capacity) -> Self {
        let world = Arc::new(World::scripted(Scenario::scripted(processes, capacity)));
        let sink = Arc::new(Sink::new(world.clone()));
        Self { host: Host::calling(world, Some(sink.clone())), sink }
    }

    fn world(&self) -> &World {
        &self.host.world
    }

    /// Plays the script, with a tick each minute.
    fn play<F: Future<Output = ()> + Send + 'static>(&self, script: impl FnOnce(Self) -> F) {
        let (world, host) = (self.world(), self.host.clone());
        world.executor.spawn(async move {
            loop {
                host.tick();
                host.world.executor.sleep(secs(60)).await;
            }
        });
        let has_ended =
            world.executor.run(script(self.clone()), 20_000 * events().max(1000) as usize);
        assert!(has_ended, "it goes round in circles");
        assert_eq!(world.oracle.lock().violations.first().map(ToString::to_string), None);
    }

    async fn publish(&self, file: Value) {
        let publishing = self.host.ask(|engine| async move {
            let (actor, options) = (Actor::host_owner(), PublishOptions::default());
            let (name, text) = (file["name"].as_str().expect("a name"), file.to_string());
            let published = engine.admin.workflows.publish(&actor, name, Some(&text), &options);
            Ok(published.await.map(drop).map_err(|error| error.to_string()))
        });
        assert_eq!(publishing.await, Some(Ok(())));
    }

    /// Sends one event after each `gap`, waiting for no answer in between, and then for all.
    async fn send(
        &self,
        workflow: &'static str,
        count: u32,
        gap: Duration,
        body: impl Fn(u32) -> Value,
    ) {
        let mut answers = Vec::new();
        for number in 0..count {
            let body = body(number).to_string().into();
            answers.push(self.host.node().await.run(|engine, _| async move {
                let (trigger, method, headers) = (TRIGGER, &Method::POST, &mut HeaderMap::new());
                headers.insert("content-type", "application/json".parse().unwrap());
                let request = HookRequest { workflow, trigger, method, headers, query: "", body };
                engine.runtime.webhooks.receive(request).await.is_ok()
            }));
            self.world().executor.sleep(gap).await;
        }
        assert!(join_all(answers).await.into_iter().all(|answer| answer == Some(true)));
    }

    /// Gives up after an hour, and leaves it to the story's checks to say what is missing.
    async fn wait_until(&self, is_so: impl Fn() -> bool) {
        for _ in (0..360).take_while(|_| !is_so()) {
            self.world().executor.sleep(secs(10)).await;
        }
    }
}

fn webhook() -> Value {
    serde_json::json!({TRIGGER: {"webhook": {"provider": "none", "respond": "accepted"}}})
}
