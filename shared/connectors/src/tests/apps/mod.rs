//! Each app against its mock, through the ports.

mod connections;
mod github;
mod gmail;
mod hooks;
mod receiver;
mod salesforce;
mod sheets;
mod slack;
mod zendesk;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};
use tripline_outbound::Guard;
use tripline_ports::{
    Ask, Connection, ConnectionApp, Connectors, Contents, Failure, Health, Listing, Polled,
    Severity, Subscribed, Subscriber, Subscription,
};

fn apps() -> Connectors {
    crate::connectors(Guard::allowing(&["127.0.0.1".into()]).unwrap())
}

fn app(name: &str) -> Arc<dyn ConnectionApp> {
    apps().apps.into_iter().find(|app| app.name() == name).unwrap()
}

fn subscriber(name: &str) -> Arc<dyn Subscriber> {
    apps().subscribers.into_iter().find(|subscriber| subscriber.kind() == name).unwrap()
}

fn object(value: Value) -> Map<String, Value> {
    value.as_object().unwrap().clone()
}

fn at(minutes: i64) -> Timestamp {
    "2026-01-01T09:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes)
}

fn subscription(
    name: &str,
    fields: Map<String, Value>,
    event: &str,
    filter: Value,
) -> Subscription {
    Subscription {
        id: "abcdefghij0123456789".into(),
        connection: Some(app(name).accept(fields).unwrap()),
        event: event.into(),
        filter: object(filter),
        url: "https://tripline.example/hooks/abcdefghij0123456789".into(),
        former_url: None,
        timeout: Duration::from_secs(10),
        secret: "the hook's secret".into(),
        remote: None,
        now: at(0),
    }
}

fn subscriber_of(subscription: &Subscription) -> Arc<dyn Subscriber> {
    subscriber(&subscription.connection.as_ref().unwrap().app)
}

/// Records the answer, as the engine does.
async fn subscribe(subscription: &mut Subscription) -> Result<Subscribed, Failure> {
    let subscribed = subscriber_of(subscription).subscribe(subscription).await?;
    subscription.remote = Some(subscribed.remote.clone());
    subscription.secret = subscribed.secret.clone().unwrap_or(subscription.secret.clone());
    Ok(subscribed)
}

async fn unsubscribe(subscription: &Subscription) -> Result<(), Failure> {
    subscriber_of(subscription).unsubscribe(subscription).await
}

async fn check(subscription: &Subscription) -> Result<Health, Failure> {
    subscriber_of(subscription).check(subscription).await
}

async fn working(subscription: &Subscription) -> (Subscribed, Vec<String>) {
    match check(subscription).await.unwrap() {
        Health::Working { subscribed, done, .. } => (subscribed, done),
        Health::Lapsed(reason) | Health::Elsewhere(reason) => panic!("it lapsed: {reason}"),
    }
}

async fn lapse(subscription: &Subscription) -> String {
    let Health::Lapsed(reason) = check(subscription).await.unwrap() else { panic!("it works") };
    reason
}

/// Why it could not be checked.
async fn unchecked(subscription: &Subscription) -> String {
    failure(check(subscription).await).message
}

#[track_caller]
fn failure<T>(result: Result<T, Failure>) -> Failure {
    result.err().expect("it succeeded")
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Failure>, part: &str) {
    let failure = failure(result);
    assert!(failure.message.contains(part), "{failure}");
    assert_eq!((failure.severity, failure.signed_out), (Severity::Permanent, false), "{failure}");
}

/// Reads a source, and remembers what it has seen as the engine does.
struct Poll {
    ask: Ask,
    seen: HashSet<String>,
    /// Of the last page.
    memo: Option<Value>,
    problem: Option<String>,
}

impl Poll {
    fn new(Subscription { connection, event, filter, .. }: Subscription) -> Self {
        let ask = Ask {
            input: json!({"event": event, "filter": filter}),
            connection,
            since: None,
            now: at(0),
            is_baseline: false,
            remember: Duration::from_secs(30 * 86_400),
            resume: None,
            memo: None,
            in_full: false,
            timeout: Duration::from_secs(120),
        };
        Self { ask, seen: HashSet::new(), memo: None, problem: None }
    }

    async fn page(
        &mut self,
        resume: Option<Value>,
    ) -> Result<(Vec<Polled>, Option<Value>), Failure> {
        let Connection { app, .. } = self.ask.connection.as_ref().unwrap();
        let source = apps().sources.into_iter().find(|source| source.kind() == app).unwrap();
        let Listing { contents, next, memo } =
            source.read(&Ask { resume, ..self.ask.clone() }).await?;
        let items;
        (items, self.problem) = match contents {
            Contents::Items(items) => (items, None),
            Contents::Partial { items, problem } => (items, Some(problem)),
            _ => panic!("not items"),
        };
        self.memo = memo;
        Ok((items, next))
    }

    async fn list(&mut self, mut resume: Option<Value>) -> Result<Vec<Polled>, Failure> {
        let mut all = Vec::new();
        loop {
            let (items, next) = self.page(resume).await?;
            all.extend(items);
            if next.is_none() {
                return Ok(all);
            }
            resume = next;
        }
    }

    /// What `pointer` finds in each event that is new.
    async fn news(&mut self, pointer: &str) -> Vec<String> {
        let items = self.list(None).await.unwrap();
        self.ask.memo = self.memo.take().or(self.ask.memo.take());
        let is_new = |item: &&Polled| self.seen.insert(json!([item.id, item.modified]).to_string());
        let found = |item| event(item).pointer(pointer).unwrap().as_str().unwrap().to_owned();
        items.iter().filter(is_new).map(found).collect()
    }
}

fn event(item: &Polled) -> Value {
    serde_json::from_str(&item.json).unwrap()
}

const NOTHING: [&str; 0] = [];
