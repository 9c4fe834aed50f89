//! The functions of a stack, on the real DynamoDB and SQS adapters, fed as Lambda would feed them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_aws::{DynamoStore, SqsQueues};
use tripline_engine::wire::PublishOptions;
use tripline_engine::{Engine, Handled, HookRequest, Ports, Settings};
use tripline_outbound::Guard;
use tripline_ports::{Clock, Lane, SystemEntropy};
use tripline_tests::memory::{MemoryBlobs, MemorySecrets};
use tripline_tests::stack::loopback_config;

use super::meter::{self, Counts, Meter, Sent};
use crate::aws::{TABLE, dynamodb, listen};
use crate::template::properties;

/// How long a call takes is assumed, not measured: no real AWS is at hand.
const AWS_CALL: f64 = 0.010;
const OUTSIDE_CALL: f64 = 0.050;
const INVOCATION: f64 = 0.002;

/// Time passes only when it is told to. A sleep is over at once, and is billed.
struct SteppedClock(Mutex<Timestamp>);

#[async_trait]
impl Clock for SteppedClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    async fn sleep(&self, duration: Duration) {
        *self.0.lock() += duration;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub counts: Counts,
    pub webhooks: f64,
    pub batches: f64,
    pub gb_seconds: f64,
}

pub struct Deployment {
    ingest: Box<Engine>,
    executor: Box<Engine>,
    clock: Arc<SteppedClock>,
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
        let clock = Arc::new(SteppedClock(Mutex::new("2027-01-04T07:00:00.5Z".parse().unwrap())));
        let engine = || {
            let add = |queues: SqsQueues, lane| queues.with(lane, format!("{url}/{lane:?}"));
            let queues = Lane::ALL.into_iter().fold(SqsQueues::only(&config, url.clone()), add);
            let ports = Ports {
                store: Arc::new(DynamoStore::new(&config, TABLE)),
                queue: Arc::new(queues),
                blobs: Arc::new(MemoryBlobs::default()),
                secrets: Arc::new(MemorySecrets::default()),
                clock: clock.clone(),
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
        let (ingest, executor) = (Box::new(engine()), Box::new(engine()));
        let file =
            format!("name: orders\n{}", workflow.replace("$OUTSIDE", &format!("{url}/outside")));
        let owner = executor.admin.access.authenticate("key").await.unwrap();
        let options = PublishOptions::default();
        Box::pin(executor.admin.workflows.publish(&owner, "orders", Some(&file), &options))
            .await
            .unwrap();
        let usage = Usage::default();
        Self { ingest, executor, clock, meter, queued: Vec::new(), usage, batch_size }
    }

    /// What has been used since the last call.
    pub fn take_usage(&mut self) -> Usage {
        let counts = std::mem::take(&mut self.meter.lock().counts);
        Usage { counts, ..std::mem::take(&mut self.usage) }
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
        ] {
            headers.insert(name, value.parse().unwrap());
        }
        let (method, body) = (&axum::http::Method::POST, body.into());
        let request = HookRequest {
            workflow: "orders",
            trigger: "in",
            method,
            headers: &headers,
            query: "",
            body,
        };
        let seconds = self
            .timed(async {
                drop(Box::pin(self.ingest.runtime.webhooks.receive(request)).await.unwrap())
            })
            .await;
        self.usage.webhooks += 1.0;
        self.usage.gb_seconds += (INVOCATION + seconds) * gigabytes("IngestFunction");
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
            self.queued.extend(sent.into_iter().map(|sent| (now + sent.delay, sent)));
            self.queued.sort_by_key(|(due, _)| *due);
            let Some((due, first)) = self.queued.first().filter(|(due, _)| *due <= end) else {
                break;
            };
            let (now, queue) = (now.max(*due), first.lane);
            *self.clock.0.lock() = now;
            let is_ready = |(due, it): &mut (Timestamp, Sent)| *due <= now && it.lane == queue;
            let size = if queue == Lane::Checks { 1 } else { self.batch_size };
            let batch =
                self.queued.extract_if(.., is_ready).take(size).map(|(_, sent)| sent).collect();
            Box::pin(self.invoke(batch, queue)).await;
        }
        let mut now = self.clock.0.lock();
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
