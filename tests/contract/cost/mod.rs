//! What an event costs on AWS. To see the table: `cargo test --test contract cost -- --nocapture`.

mod clock;
mod deployment;
mod meter;

use std::time::Duration;

use serde_json::{Value, json};

use self::deployment::{Deployment, Usage};

/// List prices in us-east-1, in dollars a million, with no free tier.
const HTTP_API: f64 = 1.0;
const INVOCATION: f64 = 0.2;
const GB_SECOND: f64 = 16.6667;
const SQS: f64 = 0.4;
const SQS_FIFO: f64 = 0.5;
const READ_UNIT: f64 = 0.125;
const WRITE_UNIT: f64 = 0.625;
/// Dollars a GB: a month of the table with point-in-time recovery, and logs taken in and kept.
const STORED_GB: f64 = 0.25 + 0.2;
const LOGGED_GB: f64 = 0.5 + 0.03;

/// Assumed: Lambda's three lines, the access log's, the metrics', and the engine's for an event.
const INVOCATION_LOG: f64 = 350.0;
const ACCESS_LOG: f64 = 200.0;
const METRICS_LOG: f64 = 450.0;
const EVENT_LOG: f64 = 300.0;

const MINUTE: Duration = Duration::from_secs(60);
const STEP: &str = "steps: [{name: forward, http: {url: '$OUTSIDE'}}]";

/// Dollars for a million of what `usage` is `count` of.
fn price(usage: Usage, count: f64) -> f64 {
    let Usage { counts, webhooks, batches, gb_seconds, .. } = usage;
    let logged = webhooks * (INVOCATION_LOG + ACCESS_LOG)
        + batches * (INVOCATION_LOG + METRICS_LOG)
        + count * EVENT_LOG;
    let total = webhooks * HTTP_API
        + (webhooks + batches) * INVOCATION
        + gb_seconds * GB_SECOND
        + counts.sqs_calls * SQS
        + counts.fifo_calls * SQS_FIFO
        + counts.read_units * READ_UNIT
        + counts.write_units * WRITE_UNIT
        + (counts.stored_bytes * STORED_GB + logged * LOGGED_GB) * 1e6 / f64::from(1 << 30);
    total / count
}

fn report(what: &str, usage: Usage, count: u32) -> f64 {
    let (Usage { counts, .. }, count) = (usage, f64::from(count));
    let figures = [
        counts.dynamodb_calls,
        counts.read_units,
        counts.write_units,
        counts.sqs_calls + counts.fifo_calls,
        usage.webhooks + usage.batches,
    ];
    let cells = figures.map(|figure| format!("{:.1}", figure / count)).join(" | ");
    println!("| {what} | {cells} | ${:.2} |", price(usage, count));
    price(usage, count)
}

/// An order of `bytes` or a little more. Its words are random, so it packs less well than most.
fn order(id: u32, bytes: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(id.into());
    let mut words = |count| {
        let mut word = |_| String::from_iter((0..rng.usize(3..10)).map(|_| rng.lowercase()));
        Vec::from_iter((0..count).map(&mut word)).join(" ")
    };
    let line = |at: usize| {
        let price = format!("{}.{:02}", at * 37 % 300, at * 13 % 100);
        json!({"sku": words(1), "title": words(6), "quantity": at % 9, "price": price, "taxable": true})
    };
    let lines = Value::from_iter((0..bytes / 110).map(line));
    json!({"id": format!("order-{id:06}"), "lines": lines}).to_string()
}

/// Thirty events, at default settings: ten at a time and 100 a second, or one every 5 seconds.
async fn webhooks(what: &str, settings: &str, bytes: usize, batch_size: u32) -> f64 {
    let file = format!("triggers: {{in: {{webhook: {{}}, id: event.id, {settings}}}}}\n{STEP}");
    let mut stack = Deployment::new(&file, batch_size as usize).await;
    for id in 0..50 {
        if id == 20 {
            // The first ones filled the caches of what never changes.
            stack.take_usage();
        }
        let body = order(id, bytes);
        assert!(body.len().abs_diff(bytes) < bytes / 10, "{}", body.len());
        stack.webhook(body).await;
        if (id + 1) % batch_size == 0 {
            stack.decide().await;
        }
        if batch_size == 1 {
            stack.run_for(Duration::from_secs(5)).await;
        }
    }
    let usage = stack.take_usage();
    assert_eq!(usage.counts.outbound_calls, if settings.contains("bucket") { 3.0 } else { 30.0 });
    report(what, usage, 30)
}

/// Ten minutes of a trigger that acts once a minute.
async fn timed(what: &str, source: &str) -> f64 {
    let mut stack = Deployment::new(&format!("triggers: {{in: {{{source}}}}}\n{STEP}"), 1).await;
    stack.run_for(MINUTE * 5 / 2).await;
    stack.take_usage();
    stack.run_for(MINUTE * 10).await;
    let usage = stack.take_usage();
    assert_eq!((usage.counts.outbound_calls, usage.naps), (10.0, 0.0));
    report(what, usage, 10)
}

async fn idle_minute() {
    let mut stack =
        Deployment::new(&format!("triggers: {{in: {{manual: {{}}}}}}\n{STEP}"), 10).await;
    for _ in 0..2 {
        stack.take_usage();
        stack.tick().await;
        stack.run_for(MINUTE).await;
    }
    report("an idle minute", stack.take_usage(), 1);
}

/// Dollars a month.
async fn idle_agent() -> f64 {
    let mut stack =
        Deployment::new(&format!("triggers: {{in: {{manual: {{}}}}}}\n{STEP}"), 1).await;
    let (key, mut span) = (stack.add_agent().await, Duration::ZERO);
    stack.idle_call(&key).await;
    stack.take_usage();
    for _ in 0..10 {
        span += stack.idle_call(&key).await;
    }
    let calls_a_month = 10.0 * (MINUTE * 60 * 24 * 30).div_duration_f64(span);
    let month = report("an idle agent's call", stack.take_usage(), 10) * calls_a_month / 1e6;
    println!("An idle agent: ${month:.2} a month");
    month
}

/// Each bound is a little above the manual's figure, so that a change which costs more is noticed.
#[tokio::test]
async fn events_cost_what_the_manual_says() {
    let mut dearer = Vec::new();
    for (what, settings, bytes, batch_size, most) in [
        ("a plain event, alone", "", 1024, 1, 14.0),
        ("a plain event, in batches of 10", "", 1024, 10, 9.0),
        ("an event of 10 KB, alone", "", 10_240, 1, 17.5),
        ("an event of 10 KB, in batches of 10", "", 10_240, 10, 12.5),
        ("an ordered event, in batches of 10", "overlap: queue", 1024, 10, 29.0),
        ("a collected event, in buckets of 10", "bucket: {size: 10, wait: 1h}", 1024, 10, 17.5),
    ] {
        let cost = Box::pin(webhooks(what, settings, bytes, batch_size)).await;
        dearer.extend((cost > most).then_some(what));
    }
    assert_eq!(dearer, [""; 0]);
}

#[tokio::test]
async fn waiting_costs_what_the_manual_says() {
    let fire = timed("a schedule's fire", "schedule: {cron: '* * * * *', timezone: UTC}");
    assert!(Box::pin(fire).await <= 21.0);
    let mut polls = Vec::new();
    for items in [50, 1000] {
        let source = format!("poll: {{every: 1m, http: '$OUTSIDE/{items}'}}");
        polls.push(Box::pin(timed(&format!("an empty poll of {items} items"), &source)).await);
    }
    assert!(polls[0] <= 12.0 && polls[1] - polls[0] < 0.05, "{polls:?}");
    Box::pin(idle_minute()).await;
    assert!(Box::pin(idle_agent()).await < 0.5);
}
