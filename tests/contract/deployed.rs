//! The engine as one of many processes: with deadlines, a queue for checks, and time that passes
//! only when it is told to.

mod lanes;
mod notifications;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_engine::wire::{Paging, PublishOptions, RunFilter, RunView, Status};
use tripline_engine::{Engine, Handled, HookRequest, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_outbound::Guard;
use tripline_ports::{
    Action, ActionCall, Change, Clock, Connectors, Error, Failure, Found, Hit, Index, Key, Lane,
    Outgoing, Progress, Queue, Range, Route, Severity, Store, SystemEntropy, WriteError,
};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct World {
    elapsed: Mutex<Duration>,
    /// Each message, and when it can be received.
    queued: Mutex<Vec<(Timestamp, Outgoing)>>,
    /// When each call was made, and its input.
    calls: Mutex<Vec<(Timestamp, Value)>>,
    stopped: Mutex<usize>,
    store: MemoryStore,
    /// How long reading one record takes.
    read_time: Mutex<Duration>,
    writes: Mutex<usize>,
    index_entries_read: Mutex<usize>,
}

#[async_trait]
impl Clock for World {
    fn now(&self) -> Timestamp {
        "2027-01-04T07:00:00Z".parse::<Timestamp>().unwrap() + *self.elapsed.lock()
    }

    async fn sleep(&self, duration: Duration) {
        *self.elapsed.lock() += duration;
    }
}

#[async_trait]
impl Queue for World {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        for message in messages {
            let delay = match message.route {
                Route::Unordered { delay, .. } => delay,
                Route::Ordered { .. } => Duration::ZERO,
            };
            self.queued.lock().push((self.now() + delay, message));
        }
        Ok(())
    }
}

#[async_trait]
impl Store for World {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        let time = *self.read_time.lock();
        self.sleep(time).await;
        self.store.get(key).await
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        self.store.get_many(keys).await
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        self.store.query(range).await
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        let hits = self.store.query_index(index, range).await?;
        *self.index_entries_read.lock() += hits.len();
        Ok(hits)
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        self.store.write(changes).await.inspect(|()| *self.writes.lock() += 1)
    }
}

/// Answers the calls of one kind of step. `answer` is told how many calls came before.
struct Service {
    world: Arc<World>,
    kind: &'static str,
    answer: fn(usize) -> Result<Progress, Failure>,
}

#[async_trait]
impl Action for Service {
    fn kind(&self) -> &'static str {
        self.kind
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        self.world.sleep(Duration::from_secs(1)).await;
        let mut calls = self.world.calls.lock();
        calls.push((call.now, call.input));
        (self.answer)(calls.len() - 1)
    }

    async fn abandon(&self, _: &Value) -> Result<(), Failure> {
        *self.world.stopped.lock() += 1;
        Ok(())
    }
}

struct Stack {
    world: Arc<World>,
    engine: Engine,
}

impl Stack {
    fn new(kind: &'static str, answer: fn(usize) -> Result<Progress, Failure>) -> Self {
        let world = Arc::new(World::default());
        let ports = Ports {
            store: world.clone(),
            queue: world.clone(),
            blobs: Arc::new(MemoryBlobs::default()),
            secrets: Arc::new(MemorySecrets::default()),
            clock: world.clone(),
            entropy: Arc::new(SystemEntropy),
            connectors: Connectors {
                actions: vec![Arc::new(Service { world: world.clone(), kind, answer })],
                ..tripline_connectors::connectors(Guard::development())
            },
            bus: None,
            background: None,
        };
        let (public_url, owner_key) = ("http://127.0.0.1".to_owned(), Some("key".to_owned()));
        let settings = Settings {
            public_url,
            owner_key,
            catalogue: tripline_connectors::catalogue(),
            sole_process: false,
        };
        Self { world, engine: Engine::new(ports, settings) }
    }

    fn with_http() -> Self {
        Self::new("http", |_| Ok(Progress::Done(json!({"body": {}}))))
    }

    async fn publish(&self, keys: &str) {
        let (owner, options) = (
            self.engine.admin.access.authenticate("key").await.unwrap(),
            PublishOptions::default(),
        );
        let file = format!("{{name: w, {keys}}}");
        Box::pin(self.engine.admin.workflows.publish(&owner, "w", Some(&file), &options))
            .await
            .unwrap();
    }

    async fn send(&self, trigger: &str, event: Value) {
        let mut headers = axum::http::HeaderMap::new();
        headers.insert("content-type", "application/json".parse().unwrap());
        let (method, body) = (&axum::http::Method::POST, event.to_string().into());
        let request =
            HookRequest { workflow: "w", trigger, method, headers: &headers, query: "", body };
        Box::pin(self.engine.runtime.webhooks.receive(request)).await.unwrap();
    }

    async fn handle(&self, message: &Outgoing, time: Duration) -> Handled {
        Box::pin(self.engine.runtime.worker.handle(&message.body, Some(self.world.now() + time)))
            .await
            .unwrap()
    }

    /// Ticks, and handles all but the checks. Nothing that it handles may be given back.
    async fn run_for(&self, minutes: u32) {
        for _ in 0..minutes {
            let end = self.world.now() + MINUTE;
            self.engine.runtime.sweeper.tick().await.unwrap();
            while let Some((at, message)) = self.next_before(end) {
                self.sleep_until(at).await;
                assert_eq!(self.handle(&message, 6 * MINUTE).await, Handled::Done);
            }
            self.sleep_until(end).await;
        }
    }

    fn next_before(&self, end: Timestamp) -> Option<(Timestamp, Outgoing)> {
        let mut queued = self.world.queued.lock();
        queued.sort_by_key(|(at, _)| *at);
        let is_next = |(at, it): &(Timestamp, Outgoing)| *at < end && !is_check(it);
        queued.iter().position(is_next).map(|position| queued.remove(position))
    }

    async fn sleep_until(&self, at: Timestamp) {
        self.world.sleep(at.duration_since(self.world.now()).try_into().unwrap_or_default()).await;
    }

    fn take(&self, is_wanted: impl Fn(&Outgoing) -> bool) -> Vec<Outgoing> {
        let mut queued = self.world.queued.lock();
        queued.extract_if(.., |(_, it)| is_wanted(it)).map(|(_, it)| it).collect()
    }

    /// Newest first.
    async fn runs(&self) -> Vec<RunView> {
        self.engine
            .admin
            .history
            .runs(&RunFilter::default(), &Paging::default())
            .await
            .unwrap()
            .items
    }
}

fn is_check(message: &Outgoing) -> bool {
    message.route.lane() == Lane::Checks
}

const HOOK: &str = "webhook: {provider: none, respond: accepted}";

#[tokio::test]
async fn failed_looks_neither_count_as_attempts_nor_stop_the_execution() {
    let stack = Stack::new("step_functions", |earlier| match earlier {
        0 | 20 => Ok(Progress::Pending { state: json!("started") }),
        ..50 => Err(Failure::new(Severity::Transient, "ThrottlingException")),
        _ => Ok(Progress::Done(json!("finished"))),
    });
    let machine = "{state_machine: 'arn:aws:states:us-east-1:123456789012:stateMachine:m'}";
    let step = format!("{{name: s, step_functions: {machine}, retry: {{attempts: 1}}}}");
    stack.publish(&format!("triggers: {{in: {{{HOOK}}}}}, steps: [{step}]")).await;
    stack.send("in", json!({})).await;
    stack.run_for(2).await;
    assert!(stack.runs().await[0].waiting_for.as_ref().unwrap().contains("ThrottlingException"));

    stack.run_for(180).await;
    let run = &stack.runs().await[0];
    assert_eq!((run.status, run.steps[0].attempts), (Status::Succeeded, 1));
    assert_eq!((&run.output, *stack.world.stopped.lock()), (&json!("finished"), 0));
    let calls = stack.world.calls.lock();
    assert!(calls[50].0 > calls[49].0 + 4 * MINUTE);
}

#[tokio::test]
async fn a_long_ordered_batch_goes_on_where_it_was_given_back() {
    let stack = Stack::with_http();
    let enrich = "enrich: {extra: {url: 'http://127.0.0.1/{{ event.n }}', timeout: 5m}}";
    stack
        .publish(&format!(
            "triggers: {{in: {{{HOOK}}}}}, checkpoints: {{go: {{{HOOK}, items: '$[*]', {enrich}}}}}, \
             steps: [{{name: s, wait: {{for: go}}}}]"
        ))
        .await;
    stack.send("in", json!({})).await;
    stack.run_for(1).await;
    stack.send("go", (0..100).map(|n| json!({"n": n})).collect()).await;
    let batch = &stack.take(|it| matches!(it.route, Route::Ordered { .. }))[0];
    // Each delivery has 35 seconds in which to begin items.
    let time = Duration::from_secs(350);
    for _ in 0..2 {
        assert_eq!(stack.handle(batch, time).await, Handled::Later(Duration::ZERO));
    }
    assert_eq!(stack.world.calls.lock().len(), 72);
    // Reading the decided items again would now take all of that time.
    *stack.world.read_time.lock() = Duration::from_secs(1);
    assert_eq!(stack.handle(batch, time).await, Handled::Later(Duration::ZERO));
    assert!(stack.world.calls.lock().len() > 72);
    *stack.world.read_time.lock() = Duration::ZERO;
    assert_eq!(stack.handle(batch, time).await, Handled::Done);

    stack.run_for(1).await;
    let items: Value = (0..100).map(|n| json!({"n": n, "extra": {}})).collect();
    assert_eq!(stack.runs().await[0].output["items"], items);
    assert_eq!(stack.world.calls.lock().len(), 100);
}

#[tokio::test]
async fn events_that_were_queued_before_a_limit_was_published_keep_to_it() {
    for earlier in ["", "overlap: {limit: 10},", "overlap: {key: event.n},"] {
        let stack = Stack::with_http();
        let file = format!("triggers: {{in: {{{HOOK}}}}}, steps: [{{name: s, sleep: 1d}}]");
        stack.publish(&format!("{earlier} {file}")).await;
        for n in 0..3 {
            stack.send("in", json!({"n": n})).await;
        }
        stack.publish(&format!("overlap: queue, {file}")).await;
        stack.run_for(1).await;
        let statuses: Vec<_> = stack.runs().await.iter().map(|run| run.status.as_str()).collect();
        assert_eq!(
            statuses.iter().filter(|it| **it == "queued").count(),
            2,
            "{earlier} {statuses:?}"
        );
    }
}

#[tokio::test]
async fn an_item_of_a_pause_is_not_dead_though_its_message_is() {
    let stack = Stack::with_http();
    stack.publish(&format!("triggers: {{in: {{{HOOK}}}}}, steps: [{{name: s, log: hi}}]")).await;
    for obstacle in [Value::Null, json!({"outcome": "paused", "reason": "It came in a pause."})] {
        stack.take(|_| true);
        stack.send("in", json!({})).await;
        let mut body: Value = stack.take(|_| true)[0].body.parse().unwrap();
        let batch = &mut body["message"]["parcel"];
        (batch["origin"]["file"], batch["items"][0]["obstacle"]) = ("missing".into(), obstacle);
        let worker = &stack.engine.runtime.worker;
        Box::pin(worker.handle_dead_letter(&body.to_string(), None)).await.unwrap();
        stack.world.sleep(MINUTE).await;
    }
    let bodies = stack.world.store.records().into_iter().map(|it| it.body.parse::<Value>());
    let outcome = |body: Value| Some(body["event"]["outcome"].as_str()?.to_owned());
    let mut outcomes: Vec<_> = bodies.flatten().filter_map(outcome).collect();
    outcomes.sort();
    assert_eq!(outcomes, ["dead", "paused"]);
}
