//! Many runs and events that have something in common.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tripline_engine::wire::{
    ActivityFilter, Backfill, EventFilter, Paging, TriggerFilter, WhyQuery,
};
use tripline_ports::{Change, Clock, Condition, Key, Record, Store};
use tripline_rules::ClaimId;

use super::stack::{Stack, Usage};
use super::{HOOK, assert_flat};

async fn with_checkpoint(processes: usize) -> Stack {
    let stack = Stack::new(processes);
    let file = format!(
        "triggers: {{in: {{{HOOK}}}}}\ncheckpoints: {{paid: {{{HOOK}, key: event.key}}}}\n\
         steps: [{{name: payment, wait: {{for: paid, key: event.key}}}}]"
    );
    stack.publish("w", &file).await;
    stack
}

/// Half of the runs wait already, and the rest are entering, when the events come.
async fn checkpoint(runs: usize, keys: usize, events: usize) -> Usage {
    let stack = with_checkpoint(8).await;
    stack.take_usage();
    for n in 0..runs {
        stack.send("in", json!({"key": n % keys})).await;
        if n == runs / 2 {
            stack.settle().await;
        }
    }
    stack.round().await;
    for n in 0..events {
        stack.send("paid", json!({"key": n % keys})).await;
    }
    stack.settle().await;
    assert_eq!((stack.runs_that_are("succeeded"), stack.stored("waiter#").len()), (runs, 0));
    stack.take_usage()
}

#[tokio::test]
async fn runs_on_one_checkpoint_key_cost_at_most_twice_what_distinct_keys_do() {
    let distinct = checkpoint(250, 250, 250).await;
    let (few, many) = (checkpoint(250, 1, 1).await, checkpoint(1000, 1, 1).await);
    assert_flat("operations a run", [few.operations / 250, many.operations / 1000]);
    assert_flat("bytes a run", [few.bytes_written / 250, many.bytes_written / 1000]);
    assert_flat("writes of the header", [&few, &many].map(|it| it.most_writes("mailbox#")));
    println!("distinct keys: {}, {}", distinct.operations / 250, distinct.bytes_written / 250);
    assert!(few.operations <= 2 * distinct.operations);
    assert!(few.bytes_written <= 2 * distinct.bytes_written);
    let storm = checkpoint(1000, 1, 50).await;
    assert!(storm.operations <= 2 * many.operations, "{}", storm.operations);
}

#[tokio::test]
async fn a_run_that_is_listed_just_after_its_signal_has_woken_the_others_resumes() {
    let stack = with_checkpoint(1).await;
    stack.send("in", json!({"key": 1})).await;
    stack.settle().await;
    stack.send("in", json!({"key": 1})).await;
    stack.take_usage();
    *stack.world.stall.lock() = Some("waiter#");
    let pay = async {
        while stack.take_usage().most_writes("waiter#") == 0 {
            tokio::task::yield_now().await;
        }
        stack.send("paid", json!({"key": 1})).await;
        stack.settle().await;
        assert_eq!(stack.runs_that_are("succeeded"), 1);
        *stack.world.stall.lock() = None;
    };
    tokio::join!(stack.settle(), pay);
    assert_eq!(stack.runs_that_are("succeeded"), 2);
}

#[tokio::test]
async fn a_flood_of_duplicates_leaves_the_runs_record_alone_and_is_counted() {
    let (mut writes, mut operations) = ([0; 2], [0; 2]);
    for (at, copies) in [300, 1200].into_iter().enumerate() {
        let stack = Stack::new(4);
        let file =
            format!("triggers: {{in: {{{HOOK}, id: event.id}}}}\nsteps: [{{name: s, sleep: 1m}}]");
        stack.publish("w", &file).await;
        for _ in 0..=copies {
            stack.send("in", json!({"id": "A-17"})).await;
        }
        stack.settle().await;
        let usage = stack.take_usage();
        (writes[at], operations[at]) = (usage.most_writes("event#"), usage.operations / copies);
        stack.pass(Duration::from_secs(61)).await;
        let (history, all) = (&stack.api().admin.history, EventFilter::default());
        let events = history.events(&all, &Paging::default()).await.unwrap().items;
        assert_eq!(Vec::from_iter(events.iter().map(|it| it.duplicates as usize)), [copies]);
        assert_eq!(stack.runs_that_are("succeeded"), 1);

        stack.pass(Duration::from_secs(31 * 86_400)).await;
        stack.api().runtime.sweeper.tick().await.unwrap();
        stack.settle().await;
        assert_eq!(stack.stored("duplicates#"), [Value::Null; 0]);
    }
    assert_flat("writes of the run's record", writes);
    assert_flat("operations a duplicate", operations);
}

/// What each run that has counted the others found, by its event's number.
fn others(stack: &Stack) -> Vec<(usize, usize)> {
    let found = |entry: &Value| {
        let text = entry["steps"][1]["output"].as_str()?.trim_matches('"');
        let (n, others) = text.split_once(' ')?;
        Some((n.parse().unwrap(), others.parse().unwrap()))
    };
    stack.stored("event#").iter().filter_map(found).collect()
}

#[tokio::test]
async fn run_others_is_exact_and_reads_no_more_beside_more_runs() {
    let mut read = [0; 2];
    for (at, runs) in [400, 1600].into_iter().enumerate() {
        let stack = Stack::new(3);
        let file = format!(
            "triggers: {{in: {{{HOOK}}}}}\ncheckpoints: {{go: {{{HOOK}, key: event.n}}}}\n\
             steps: [{{name: gate, wait: {{for: go, key: event.n}}}}, \
             {{name: count, log: '{{{{ event.n }}}} {{{{ run.others }}}}'}}]"
        );
        stack.publish("w", &file).await;
        for n in 0..runs {
            stack.send("in", json!({"n": n})).await;
        }
        stack.settle().await;
        // They end in no order, so that each count has to take in changes all over.
        let mut order = Vec::from_iter(0..runs);
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        let (mut unfinished, mut wanted) = (BTreeSet::from_iter(0..runs), Vec::new());
        for (turn, n) in order.into_iter().take(150).enumerate() {
            if turn == 50 {
                stack.take_usage();
            }
            stack.send("go", json!({"n": n})).await;
            stack.settle().await;
            unfinished.remove(&n);
            wanted.push((n, unfinished.range(..n).count()));
        }
        read[at] = stack.take_usage().read_from("present#") / 100;
        assert_eq!(BTreeSet::from_iter(others(&stack)), BTreeSet::from_iter(wanted));
    }
    println!("bytes that a run reads for `run.others`: {read:?}");
    assert!(read[1] < 2 * read[0] && read[1] < 60_000, "{read:?}");
}

async fn with_schedules(count: usize) -> Stack {
    let stack = Stack::new(4);
    let trigger = |n| format!("t{n}: {{schedule: {{cron: '* * * * *', timezone: UTC}}}}");
    let triggers = Vec::from_iter((0..count).map(trigger)).join(", ");
    stack.publish("w", &format!("triggers: {{{triggers}}}\nsteps: [{{name: s, log: x}}]")).await;
    stack.take_usage();
    stack.pass(Duration::from_secs(59)).await;
    stack
}

const FIRE: &str = "2027-01-04T07:01:00Z";

#[tokio::test]
async fn fires_of_one_instant_are_spread_and_still_found_by_their_time() {
    for count in [100, 400] {
        let stack = with_schedules(count).await;
        let usage = stack.take_usage();
        let partitions = usage.writes.keys().map(|key| &key.partition);
        let partitions = Vec::from_iter(partitions.filter(|it| it.starts_with("event#")));
        let fullest = partitions.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap();
        println!("{fullest} of {count} fires share a partition");
        assert!(partitions.len() == count && fullest <= count / 10, "{fullest}");
        let read = usage.bytes_read.iter().filter(|(it, _)| it.starts_with("event#"));
        assert!(read.map(|(_, bytes)| *bytes).max().unwrap_or(0) <= usage.read_from("event#") / 8);

        let filter = EventFilter { source_id: Some(FIRE.into()), ..EventFilter::default() };
        let paging = Paging { limit: Some(1000), cursor: None };
        let found = stack.api().admin.history.events(&filter, &paging).await.unwrap();
        assert_eq!(found.items.len(), count);
    }
}

#[tokio::test]
async fn a_fire_that_the_release_recorded_is_recognised() {
    let stack = with_schedules(8).await;
    let (table, admin) = (&stack.world.table, &stack.api().admin);
    let timers = table.records().into_iter().filter(|it| it.key.partition.starts_with("timer#"));
    let unfired: Vec<_> = timers.collect();
    // Release 0.1.0 put each where the hash of its time alone says.
    let part = ClaimId::source_part(FIRE);
    for record in table.records() {
        let Some(spread) = record.key.partition.strip_prefix("event#") else { continue };
        let key = Key::new(format!("event#{part}"), &record.key.sort);
        let moved = Record { key, body: record.body.replace(spread, &part), ..record.clone() };
        table.write(vec![Change::Delete(record.key, Condition::Any)]).await.unwrap();
        table.write(vec![Change::Put(moved, Condition::Any)]).await.unwrap();
    }
    let range = Backfill { from: FIRE.parse().unwrap(), to: stack.world.now(), dry_run: false };
    for trigger in ["t0", "t1", "t2"] {
        let counts = Box::pin(admin.manual.backfill("w", trigger, &range)).await.unwrap();
        assert_eq!((counts.already_run, counts.queued), (1, 0));
    }
    let query = WhyQuery { id: FIRE.into(), ..WhyQuery::default() };
    assert_eq!(
        Box::pin(admin.insight.why(&query, &Paging::default())).await.unwrap().items.len(),
        8
    );

    // As if the release had backfilled the time while the timers were behind.
    for timer in unfired {
        let body = timer.body.replace("07:02:00", "07:01:00");
        assert_ne!(body, timer.body);
        table.write(vec![Change::Put(Record { body, ..timer }, Condition::Any)]).await.unwrap();
    }
    stack.pass(Duration::from_secs(60)).await;
    let fires = stack.stored("event#");
    let of_that_time = fires.iter().filter(|entry| entry["event"]["source_id"] == FIRE);
    assert_eq!((of_that_time.count(), fires.len()), (8, 16));
    assert!(fires.iter().any(|entry| entry["event"]["duplicates"] == 1));
}

#[tokio::test]
async fn many_processes_count_one_trigger_with_no_hot_record() {
    let stack = Stack::new(40);
    stack
        .publish("w", &format!("triggers: {{in: {{{HOOK}}}}}\nsteps: [{{name: s, log: x}}]"))
        .await;
    let mut writes = 0;
    for _ in 0..4 {
        for _ in 0..400 {
            stack.send("in", json!({})).await;
        }
        stack.take_usage();
        stack.settle().await;
        writes = stack.take_usage().most_writes("stats#");
    }
    println!("40 processes at once tried one record of statistics {writes} times");
    assert!((1..=15).contains(&writes), "{writes}");
    let admin = &stack.api().admin;
    let listed = admin.triggers.list(&TriggerFilter::default(), &Paging::default()).await.unwrap();
    let activity = admin.insight.activity(&ActivityFilter::default()).await.unwrap();
    assert_eq!((listed.items[0].runs, activity.totals["started"]), (1600, 1600));
}
