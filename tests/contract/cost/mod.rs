//! What an event costs on AWS. To see the table: `cargo test --test contract cost -- --nocapture`.

mod deployment;
mod meter;

use std::time::Duration;

use serde_json::json;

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
    let Usage { counts, webhooks, batches, gb_seconds } = usage;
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

/// Thirty events of 1 KB: ten at a time and 100 a second, or one every 5 seconds.
async fn webhooks(what: &str, settings: &str, batch_size: u32) -> f64 {
    let hook = "webhook: {provider: none, respond: accepted}, id: event.id";
    let file = format!("triggers: {{in: {{{hook}, {settings}}}}}\n{STEP}");
    let mut stack = Deployment::new(&file, batch_size as usize).await;
    let gap = Duration::from_millis(if batch_size == 1 { 5000 } else { 100 });
    for id in 0..40 {
        if id == 10 {
            // The first ones filled the caches of what never changes.
            stack.take_usage();
        }
        let note = "x".repeat(970);
        stack
            .webhook(
                json!({"id": format!("order-{id:06}"), "total": 125, "note": note}).to_string(),
            )
            .await;
        if (id + 1) % batch_size == 0 {
            stack.run_for(gap).await;
        }
    }
    let usage = stack.take_usage();
    assert_eq!(usage.counts.outbound_calls, if settings.contains("bucket") { 3.0 } else { 30.0 });
    report(what, usage, 30)
}

/// Ten minutes of a trigger that acts once a minute.
async fn timed(what: &str, source: &str) -> f64 {
    let mut stack = Deployment::new(&format!("triggers: {{in: {{{source}}}}}\n{STEP}"), 1).await;
    stack.run_for(MINUTE * 3 / 2).await;
    stack.take_usage();
    stack.run_for(MINUTE * 10).await;
    let usage = stack.take_usage();
    assert_eq!(usage.counts.outbound_calls, 10.0);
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

#[tokio::test]
async fn cost_of_a_plain_event_is_at_most_twelve_dollars_a_million() {
    println!(
        "| | DynamoDB calls | read units | write units | SQS calls | invocations | a million |"
    );
    let plain = Box::pin(webhooks("a plain event, in batches of 10", "", 10)).await;
    Box::pin(webhooks("a plain event, alone", "", 1)).await;
    Box::pin(webhooks("an ordered event, in batches of 10", "overlap: queue", 10)).await;
    Box::pin(webhooks("a collected event, in buckets of 10", "bucket: {size: 10, wait: 1h}", 10))
        .await;
    Box::pin(timed("a schedule's fire", "schedule: {cron: '* * * * *', timezone: UTC}")).await;
    Box::pin(timed("an empty poll of 50 items", "poll: {every: 1m, http: '$OUTSIDE'}")).await;
    Box::pin(idle_minute()).await;
    assert!(plain <= 12.0, "${plain:.2}");
}
