//! The functions of a stack, on the real DynamoDB and SQS adapters, fed as Lambda would feed them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tripline_aws::{DynamoStore, SqsQueues};
use tripline_engine::wire::{NewAgent, PublishOptions};
use tripline_engine::{Engine, Handled, HookRequest, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets};
use tripline_outbound::Guard;
use tripline_ports::{Clock, Lane, SystemEntropy};
use tripline_tests::stack::loopback_config;

use super::clock::{SendersClock, SteppedClock};
use super::meter::{self, Counts, Meter, Sent};
use crate::aws::{TABLE, dynamodb, listen};
use crate::template::properties;

/// How long a call takes is assumed, not measured: no real AWS is at hand.
const AWS_CALL: f64 = 0.010;
const OUTSIDE_CALL: f64 = 0.050;
const INVOCATION: f64 = 0.002;
/// From a message being due until a function has it.
const QUEUE_HOP: Duration = Duration::from_millis(23);
/// From an event being queued until it is decided: alone, and while a batch gathers.
const DECIDED_ALONE: Duration = Duration::from_millis(60);
const DECIDED_IN_A_BATCH: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub counts: Counts,
    pub webhooks: f64,
    pub batches: f64,
    pub gb_seconds: f64,
    /// The seconds that functions have slept through before a due time.
    pub naps: f64,
}

pub struct Deployment {
    ingest: Arc<Engine>,
    executor: Box<Engine>,
    clock: Arc<SteppedClock>,
    senders_clock: Arc<SendersClock>,
    /// Those that wait for a decision.
    senders: JoinSet<()>,
    token: String,
    meter: Arc<Mutex<Meter>>,
    queued: Vec<(Timestamp, Sent)>,
    usage: Usage,
    batch_size: usize,
}

fn gigabytes(function: &str) -> f64 {
    properties(function)["MemorySize"].as_f64().unwrap() / 1024.0
}

impl Deployment {
    /// With `workflow` published, in which `$OUTSIDE` stands for a receiver or a source.
    pub async fn new(workflow: &str, batch_size: usize) -> Self {
        let (meter, (listener, url)) = (Arc::<Mutex<Meter>>::default(), listen().await);
        let routes = meter::routes(meter.clone(), dynamodb().await);
        tokio::spawn(axum::serve(listener, routes).into_future());
        let config = loopback_config(&url).await;
        let (now, is_setting_up) =
            ("2027-01-04T07:00:00.5Z".parse::<Timestamp>().unwrap().into(), true.into());
        let clock = Arc::new(SteppedClock { now, is_setting_up, ..SteppedClock::default() });
        let senders_clock = Arc::new(SendersClock {
            shared: clock.clone(),
            decided_after: if batch_size == 1 { DECIDED_ALONE } else { DECIDED_IN_A_BATCH },
            waited: Mutex::default(),
            is_held: Notify::new(),
            let_go: Notify::new(),
        });
        let blobs = Arc::new(MemoryBlobs::default());
        let engine = |clock: Arc<dyn Clock>| {
            let add = |queues: SqsQueues, lane| queues.with(lane, format!("{url}/{lane:?}"));
            let queues = Lane::ALL.into_iter().fold(SqsQueues::only(&config, url.clone()), add);
            let ports = Ports {
                store: Arc::new(DynamoStore::new(&config, TABLE)),
                queue: Arc::new(queues),
                blobs: blobs.clone(),
                secrets: Arc::new(MemorySecrets::default()),
                clock,
                entropy: Arc::new(SystemEntropy),
                connectors: tripline_connectors::connectors(Guard::development()),
                bus: None,
                background: None,
            };
            let (public_url, owner_key) = (url.clone(), Some("key".to_owned()));
            Engine::new(
                ports,
                Settings {
                    public_url,
                    owner_key,
                    catalogue: tripline_connectors::catalogue(),
                    sole_process: false,
                },
            )
        };
        let (ingest, executor) =
            (Arc::new(engine(senders_clock.clone())), Box::new(engine(clock.clone())));
        let file =
            format!("name: orders\n{}", workflow.replace("$OUTSIDE", &format!("{url}/outside")));
        let owner = executor.admin.access.authenticate("key").await.unwrap();
        let options = PublishOptions::default();
        let published =
            Box::pin(executor.admin.workflows.publish(&owner, "orders", Some(&file), &options))
                .await
                .unwrap();
        let token =
            json!(published)["hooks"]["in"]["token"].as_str().unwrap_or_default().to_owned();
        *clock.is_setting_up.lock() = false;
        let (usage, queued, senders) = (Usage::default(), Vec::new(), JoinSet::new());
        Self {
            ingest,
            executor,
            clock,
            senders_clock,
            senders,
            token,
            meter,
            queued,
            usage,
            batch_size,
        }
    }

    /// What has been used since the last call.
    pub fn take_usage(&mut self) -> Usage {
        let counts = std::mem::take(&mut self.meter.lock().counts);
        let naps = std::mem::take(&mut *self.clock.slept.lock()).as_secs_f64();
        Usage { counts, naps, ..std::mem::take(&mut self.usage) }
    }

    /// How long `work` would have taken, had each of its calls waited for the last.
    async fn timed(&self, work: impl Future<Output = ()>) -> f64 {
        let spent = || {
            let Counts { dynamodb_calls, sqs_calls, fifo_calls, outbound_calls, .. } =
                self.meter.lock().counts;
            (dynamodb_calls + sqs_calls + fifo_calls) * AWS_CALL + outbound_calls * OUTSIDE_CALL
        };
        let (before, began) = (spent(), self.clock.now());
        work.await;
        spent() - before + self.clock.now().duration_since(began).as_secs_f64()
    }

    pub async fn webhook(&mut self, body: String) {
        let mut headers = axum::http::HeaderMap::new();
        for (name, value) in [
            ("content-type", "application/json"),
            ("content-length", "1024"),
            ("host", "a1b2c3d4e5.execute-api.us-east-1.amazonaws.com"),
            ("user-agent", "Shop-Webhooks/2.0"),
            ("x-amzn-trace-id", "Root=1-67890abc-0123456789abcdef01234567"),
            ("x-forwarded-for", "203.0.113.7"),
            ("x-forwarded-port", "443"),
            ("x-forwarded-proto", "https"),
            ("x-tripline-token", &self.token),
        ] {
            headers.insert(name, value.parse().unwrap());
        }
        let (ingest, clock) = (self.ingest.clone(), self.senders_clock.clone());
        *clock.waited.lock() = Duration::ZERO;
        self.senders.spawn(async move {
            let (method, headers, body) = (&axum::http::Method::POST, &headers, body.into());
            let (workflow, trigger, query) = ("orders", "in", "");
            let request = HookRequest { workflow, trigger, method, headers, query, body };
            let answer = Box::pin(ingest.runtime.webhooks.receive(request)).await.unwrap();
            assert!(!format!("{:?}", answer.content).contains("accepted"));
        });
        let seconds =
            self.timed(clock.is_held.notified()).await + clock.waited.lock().as_secs_f64();
        self.usage.webhooks += 1.0;
        self.usage.gb_seconds += (INVOCATION + seconds) * gigabytes("IngestFunction");
    }

    /// Has the executor decide the events that were sent, and their senders see that.
    pub async fn decide(&mut self) {
        self.run_for(self.senders_clock.decided_after).await;
        self.senders_clock.let_go.notify_waiters();
        let senders = std::mem::take(&mut self.senders);
        let seconds = self.timed(async { drop(senders.join_all().await) }).await;
        self.usage.gb_seconds += seconds * gigabytes("IngestFunction");
    }

    pub async fn add_agent(&self) -> String {
        let new = NewAgent { name: "desk".into(), groups: Vec::new() };
        self.executor.admin.roster.add(new).await.unwrap().key
    }

    /// One call of an idle agent, and the rest that it is told to take.
    pub async fn idle_call(&mut self, key: &str) -> Duration {
        let presence = json!({"session": "s", "system": "linux", "problems": [], "is_idle": true});
        let presence = serde_json::from_value(presence).unwrap();
        let mut rest_ms = None;
        let calling = Box::pin(self.executor.runtime.agents.sync(key, presence));
        let seconds = self.timed(async { rest_ms = calling.await.unwrap().rest_ms }).await;
        self.usage.webhooks += 1.0;
        self.usage.gb_seconds += (INVOCATION + seconds) * gigabytes("ApiFunction");
        let rest = Duration::from_millis(rest_ms.unwrap_or(1000));
        self.run_for(rest).await;
        rest
    }

    pub async fn tick(&mut self) {
        let seconds = self.timed(async { self.ingest.runtime.sweeper.tick().await.unwrap() }).await;
        self.usage.batches += 1.0;
        self.usage.gb_seconds += (INVOCATION + seconds) * gigabytes("TickFunction");
    }

    /// Handles each message as it comes due, until `span` has passed.
    pub async fn run_for(&mut self, span: Duration) {
        let end = self.clock.now() + span;
        loop {
            let now = self.clock.now();
            let sent = std::mem::take(&mut self.meter.lock().sent);
            self.queued.extend(sent.into_iter().map(|sent| (now + sent.delay + QUEUE_HOP, sent)));
            self.queued.sort_by_key(|(due, _)| *due);
            let Some((due, first)) = self.queued.first().filter(|(due, _)| *due <= end) else {
                break;
            };
            let (now, queue) = (now.max(*due), first.lane);
            *self.clock.now.lock() = now;
            let is_ready = |(due, it): &mut (Timestamp, Sent)| *due <= now && it.lane == queue;
            let size = if queue == Lane::Checks { 1 } else { self.batch_size };
            let batch =
                self.queued.extract_if(.., is_ready).take(size).map(|(_, sent)| sent).collect();
            Box::pin(self.invoke(batch, queue)).await;
        }
        let mut now = self.clock.now.lock();
        *now = end.max(*now);
    }

    async fn invoke(&mut self, batch: Vec<Sent>, lane: Lane) {
        let (is_fifo, is_check) = (lane == Lane::Ordered, lane == Lane::Checks);
        let mut times = Vec::new();
        for sent in &batch {
            let handled = async {
                assert_eq!(
                    Box::pin(self.executor.runtime.worker.handle(&sent.body, None)).await.unwrap(),
                    Handled::Done
                );
            };
            times.push(self.timed(handled).await);
        }
        // One group's messages wait for each other. The rest of a batch goes side by side.
        let working =
            if is_fifo { times.iter().sum() } else { times.into_iter().fold(0.0, f64::max) };
        let flushing =
            self.timed(async { self.executor.runtime.stats.flush().await.unwrap() }).await;
        let memory = gigabytes(if is_check { "PollFunction" } else { "ExecutorFunction" });
        self.usage.batches += 1.0;
        self.usage.gb_seconds += (INVOCATION + working + flushing) * memory;
        // Lambda receives the batch, and then deletes it.
        self.meter.lock().count_sqs(is_fifo, 2.0);
    }
}
