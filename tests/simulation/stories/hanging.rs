//! On AWS, a flood of events for a receiver that hangs delays no other workflow and no schedule.

use std::ops::Range;
use std::time::Duration;

use futures::future::join;
use jiff::Timestamp;
use serde_json::json;

use super::sink::{Body, HANGING, HEALTHY};
use super::{Stack, events, scaled, webhook};
use crate::scenario::{Capacity, TRIGGER, secs};

const BOUND: Duration = secs(5);
/// In seconds since the story began. The whole flood is sent in the first two seconds of the start.
const BEFORE: Range<u64> = 10..20;
const START: Range<u64> = 20..80;
const STEADY: Range<u64> = 80..260;

async fn script(stack: Stack, rate: u32) {
    let world = stack.world();
    let schedule = json!({TRIGGER: {"schedule": {"cron": "* * * * * *", "timezone": "UTC"}}});
    let flows = [
        ("flooded", webhook(), HANGING),
        ("healthy", webhook(), HEALTHY),
        ("timed", schedule, HEALTHY),
    ];
    for (name, triggers, url) in flows {
        let steps = json!([{"name": "call", "http": url}]);
        stack.publish(json!({"name": name, "triggers": triggers, "steps": steps})).await;
    }
    let (start, count) = (world.scenario.start, rate * (STEADY.end - BEFORE.start) as u32);
    world.executor.sleep_until(start + secs(BEFORE.start)).await;
    let flood = async {
        world.executor.sleep_until(start + secs(START.start)).await;
        stack.send("flooded", events(), secs(2) / events(), |_| json!({})).await;
    };
    let steady = stack.send("healthy", count, secs(1) / rate, |_| json!({"sent_at": world.now()}));
    join(flood, steady).await;
    let has_fired_since =
        |time| stack.sink.calls.lock().iter().any(|it| it.body.scheduled_at > Some(time));
    let sent = || stack.sink.calls.lock().iter().filter(|it| it.body.sent_at.is_some()).count();
    stack
        .wait_until(|| sent() >= count as usize && has_fired_since(start + secs(STEADY.end + 5)))
        .await;
}

/// How long after it was due, during `phase`, each call came. The shortest is first.
fn delays(stack: &Stack, phase: &Range<u64>, due: fn(&Body) -> Option<Timestamp>) -> Vec<Duration> {
    let start = stack.world().scenario.start;
    let phase = start + secs(phase.start)..start + secs(phase.end);
    let calls = stack.sink.calls.lock();
    let in_phase =
        calls.iter().filter_map(|it| Some((it.at, due(&it.body).filter(|at| phase.contains(at))?)));
    let mut delays =
        Vec::from_iter(in_phase.map(|(at, due)| at.duration_since(due).unsigned_abs()));
    delays.sort();
    delays
}

fn check(what: &str, processes: usize, capacity: Capacity, rate: u32) {
    let (stack, rate) = (Stack::new(processes, capacity), scaled(rate).max(2));
    stack.play(|stack| script(stack, rate));
    let hung = stack.sink.calls.lock().iter().filter(|it| it.receiver == HANGING).count();
    let mut report =
        format!("{what}: {} events for a receiver that hangs, which got {hung} calls", events());
    let mut is_within = hung > 0;
    for (name, phase) in [("before", BEFORE), ("first minute", START), ("steady state", STEADY)] {
        let (sent, seconds) = (delays(&stack, &phase, |it| it.sent_at), phase.end - phase.start);
        let fired = delays(&stack, &phase, |it| it.scheduled_at);
        let counts = (sent.len() as u64, fired.len() as u64);
        assert_eq!(counts, (seconds * u64::from(rate), seconds), "{report}\n{name}");
        let (p50, p99) = (sent[sent.len() / 2], sent[sent.len() * 99 / 100]);
        let (slowest, latest) = (sent[sent.len() - 1], fired[fired.len() - 1]);
        report += &format!(
            "\n  {name}: at {rate} a second p50 {p50:.2?}, p99 {p99:.2?}, slowest {slowest:.2?}; \
             latest schedule {latest:.2?}"
        );
        is_within &= p99 <= BOUND && latest < BOUND;
    }
    println!("{report}");
    assert!(is_within, "a delay is over {BOUND:?}");
}

#[test]
fn with_the_templates_defaults() {
    check("AWS, the template's defaults", 10, Capacity::default(), 200);
}

#[test]
fn with_the_usual_quota() {
    check("AWS, the usual quota", 60, Capacity { has_usual_quota: true, slots: None }, 200);
}
