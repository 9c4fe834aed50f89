//! Holding and releasing calls, and the limits that a connection puts on them.

use serde_json::{Value, json};

use crate::outages::{SEND, listed, publish};
use crate::rig::{HOUR, Rig, SECOND, Source, assert_has, column, text, time};

cases! {
    both: [
        a_held_workflow_accepts_everything_and_calls_nothing,
        a_hold_skips_and_drops_nothing,
        a_held_connection_stops_every_workflow_that_calls_it,
        a_release_keeps_to_its_rate_also_within_one_key,
        concurrency_is_shared_by_all_workflows,
        a_rate_is_shared_by_all_workflows,
        a_held_workflow_leaves_its_turns_to_others,
        a_slow_release_gets_its_turns_under_a_limit_and_keeps_none_from_others,
        retry_for_counts_for_runs_that_waited_for_a_release_or_a_limit,
        a_poll_takes_its_turn_under_the_limits,
        bad_limits_are_refused,
    ],
    local: [
        max_wait_counts_again_after_the_release,
        a_held_run_neither_keeps_its_agent_nor_gives_up_on_it,
        the_runs_of_a_hold_are_not_dropped_while_they_wait_for_one_another,
        a_crash_frees_the_places_of_its_calls,
        a_hold_outlasts_a_restart_and_retry_for,
    ],
}

const THROUGH: &str = "http: {connection: $NAME, url: /out}";

async fn connect(rig: &Rig, mut limits: Value) -> Value {
    (limits["app"], limits["base_url"]) = ("http".into(), rig.receiver.url().into());
    rig.connect(limits).await
}

/// A second workflow that calls through the first one's connection.
async fn neighbour(rig: &Rig) -> Rig {
    let other = rig.sibling().await;
    publish(rig, THROUGH, "").await;
    publish(&other, &rig.expand(THROUGH), "").await;
    other
}

async fn a_held_workflow_accepts_everything_and_calls_nothing(rig: &Rig) {
    publish(rig, SEND, "").await;
    assert_has(&rig.act("/workflows/$W/hold").await.ok(), json!({"held": true, "paused": false}));
    rig.send("in", (0..6).collect()).await;
    let runs = rig.runs_are("waiting", 6).await;
    assert!(text(&runs[0]["waiting_for"]).contains("held"), "{runs}");
    rig.act(&format!("/runs/{}/retry", text(&runs[0]["id"]))).await.problem(409, "is held");
    rig.delete("/workflows/$W").await.problem(409, "release it first");
    rig.receiver.calls("out", 0).await;

    assert_has(&rig.act("/workflows/$W/release").await.ok(), json!({"held": false}));
    rig.runs_are("succeeded", 6).await;
    assert_eq!(rig.receiver.bodies("out", 6).await[0], 0, "the oldest goes first, and alone");
}

async fn a_hold_skips_and_drops_nothing(first: &Rig) {
    let limits = "{max_queued: 1, max_wait: 8s}";
    for (place, overlap) in ["skip", "latest", "cancel", limits].into_iter().enumerate() {
        let rig = first.sibling().await;
        publish(&rig, &format!("http: $RECEIVER/{place}"), &format!("overlap: {overlap}")).await;
        rig.act("/workflows/$W/hold").await.ok();
        rig.send("in", (0..4).collect()).await;
        let statuses = ["queued", "queued", "queued", "waiting"].map(|it| json!({"status": it}));
        rig.list_becomes("/runs?workflow=$W", json!(statuses)).await;
        if overlap == limits {
            rig.pass(10 * SECOND).await;
        }
        rig.act("/workflows/$W/release").await.ok();
        rig.runs_are("succeeded", 4).await;
        assert_eq!(rig.receiver.bodies(&place.to_string(), 4).await, json!([0, 1, 2, 3]));
    }
}

async fn a_held_connection_stops_every_workflow_that_calls_it(rig: &Rig) {
    connect(rig, json!({})).await;
    let (other, name) = (neighbour(rig).await, rig.expand("$NAME"));
    assert_has(&rig.act("/connections/$NAME/hold").await.ok(), json!({"held": true}));
    for rig in [rig, &other] {
        rig.run_to("waiting", "in", json!([1])).await;
    }
    assert_has(&connect(rig, json!({})).await, json!({"held": true}));
    listed(rig, &name, json!([{"kind": "connection", "state": "held", "waiting": 2}])).await;
    rig.receiver.calls("out", 0).await;
    rig.act("/connections/$NAME/release").await.ok();
    rig.receiver.calls("out", 2).await;
    listed(rig, &name, json!([])).await;
}

/// The times at which these runs ended, earliest first.
fn ends(runs: &[Value]) -> Vec<jiff::Timestamp> {
    let runs = runs.iter().flat_map(|list| list.as_array().unwrap());
    let mut ends: Vec<_> = runs.map(|run| time(&run["finished_at"])).collect();
    ends.sort();
    ends
}

async fn a_release_keeps_to_its_rate_also_within_one_key(rig: &Rig) {
    publish(rig, SEND, "overlap: queue").await;
    rig.act("/workflows/$W/hold").await.ok();
    rig.send("in", (0..5).collect()).await;
    rig.list_becomes("/runs?workflow=$W", json!(vec![json!({}); 5])).await;
    rig.act("/workflows/$W/release?rate=fast").await.problem(422, "`rate`");
    let released_at = rig.now();
    rig.act("/workflows/$W/release?rate=2/2s").await.ok();
    let ends = ends(&[rig.runs_are("succeeded", 5).await]);
    assert!(ends[2] > released_at + 2 * SECOND && ends[4] > released_at + 4 * SECOND, "{ends:?}");
    assert_eq!(rig.receiver.bodies("out", 5).await, json!([0, 1, 2, 3, 4]));
}

async fn concurrency_is_shared_by_all_workflows(rig: &Rig) {
    assert_has(&connect(rig, json!({"concurrency": "2"})).await, json!({"concurrency": 2}));
    let other = neighbour(rig).await;
    rig.receiver.hold(true);
    for rig in [rig, &other] {
        rig.send("in", (0..4).collect()).await;
    }
    listed(rig, &rig.expand("$NAME"), json!([{"state": "limited", "waiting": 6}])).await;
    rig.receiver.calls("out", 2).await;
    connect(rig, json!({"concurrency": 3})).await;
    listed(rig, &rig.expand("$NAME"), json!([{"waiting": 5}])).await;
    rig.receiver.calls("out", 3).await;
    rig.receiver.hold(false);
    for rig in [rig, &other] {
        let runs = rig.runs_are("succeeded", 4).await;
        assert_eq!(column(&runs, "/steps/0/attempts"), json!([1, 1, 1, 1]));
    }
}

async fn a_rate_is_shared_by_all_workflows(rig: &Rig) {
    assert_has(&connect(rig, json!({"rate": "3/2s"})).await, json!({"rate": "3/2s"}));
    let (other, began_at) = (neighbour(rig).await, rig.now());
    for rig in [rig, &other] {
        rig.send("in", (0..4).collect()).await;
    }
    let ends = ends(&[rig.runs_are("succeeded", 4).await, other.runs_are("succeeded", 4).await]);
    assert!(ends[3] > began_at + 2 * SECOND && ends[6] > began_at + 4 * SECOND, "{ends:?}");
    rig.receiver.calls("out", 8).await;
}

/// Holds the workflow while seven of its runs wait for the connection, and returns its neighbour.
async fn held_in_a_queue(rig: &Rig) -> Rig {
    connect(rig, json!({"concurrency": 1})).await;
    let other = neighbour(rig).await;
    rig.receiver.hold(true);
    rig.send("in", (0..8).collect()).await;
    listed(rig, &rig.expand("$NAME"), json!([{"waiting": 7}])).await;
    rig.receiver.calls("out", 1).await;
    rig.act("/workflows/$W/hold").await.ok();
    other
}

// In these two, a turn that was kept would last 30 seconds, and seven would outlast the test.
async fn a_held_workflow_leaves_its_turns_to_others(rig: &Rig) {
    let other = held_in_a_queue(rig).await;
    other.run_to("waiting", "in", json!([100])).await;
    rig.receiver.hold(false);
    other.runs_are("succeeded", 1).await;
    assert_eq!(rig.receiver.bodies("out", 2).await[1], 100);
    rig.act("/workflows/$W/release").await.ok();
    rig.runs_are("succeeded", 8).await;
}

async fn a_slow_release_gets_its_turns_under_a_limit_and_keeps_none_from_others(rig: &Rig) {
    let other = held_in_a_queue(rig).await;
    other.send("in", (100..104).collect()).await;
    rig.act("/workflows/$W/release?rate=1/1h").await.ok();
    rig.receiver.hold(false);
    other.runs_are("succeeded", 4).await;
    rig.list_becomes("/runs?workflow=$W&status=succeeded", json!([{}, {}])).await;
    rig.receiver.calls("out", 6).await;
    rig.act("/workflows/$W/release").await.ok();
    rig.runs_are("succeeded", 8).await;
}

// A run that learned of the outage only by testing the receiver would take up to a minute each.
async fn retry_for_counts_for_runs_that_waited_for_a_release_or_a_limit(rig: &Rig) {
    connect(rig, json!({})).await;
    publish(rig, &format!("{THROUGH}, retry: {{for: 3s}}"), "").await;
    rig.receiver.answer("out", &[503]);
    rig.act("/connections/$NAME/hold").await.ok();
    rig.send("in", (0..15).collect()).await;
    rig.runs_are("waiting", 15).await;
    rig.act("/connections/$NAME/release").await.ok();
    rig.runs_are("failed", 15).await;

    let other = rig.sibling().await;
    connect(&other, json!({"rate": "1/1s"})).await;
    publish(&other, &format!("{THROUGH}, retry: {{for: 3s}}"), "").await;
    other.receiver.answer("out", &[503]);
    other.send("in", (0..15).collect()).await;
    let runs = other.runs_are("failed", 15).await;
    let late = |run: &&Value| time(&run["finished_at"]) > time(&run["started_at"]) + 55 * SECOND;
    assert_eq!(runs.as_array().unwrap().iter().find(late), None);
}

async fn a_poll_takes_its_turn_under_the_limits(rig: &Rig) {
    let source = Source::start().await;
    rig.connect(json!({"app": "http", "base_url": source.url, "rate": "1/3s"})).await;
    let began_at = rig.now();
    rig.poll("poll: {http: {connection: $NAME, url: /}, every: 30d}").await;
    assert_eq!(rig.check().await, "No new data");
    assert!(rig.now() > began_at + 3 * SECOND);
}

async fn bad_limits_are_refused(rig: &Rig) {
    for (name, value) in
        [("rate", json!(10)), ("concurrency", json!(0)), ("concurrency", json!("x"))]
    {
        let fields = json!({"app": "http", "base_url": rig.receiver.url(), name: value});
        rig.put("/connections/$NAME", fields).await.problem(422, &format!("`{name}`"));
    }
}

async fn max_wait_counts_again_after_the_release(rig: &Rig) {
    publish(rig, "sleep: 30d", "overlap: {max_wait: 2h}").await;
    rig.send("in", json!([1, 2])).await;
    let status_after = async |hours: u32, status: &str| {
        rig.local().stop().await;
        rig.local().jump(hours * HOUR);
        rig.local().start().await;
        rig.hurry(tokio::time::sleep(SECOND / 2)).await;
        let wanted = json!([{"status": status}, {"status": "waiting"}]);
        rig.list_becomes("/runs?workflow=$W", wanted).await;
    };
    status_after(0, "queued").await;
    rig.act("/workflows/$W/hold").await.ok();
    status_after(3, "queued").await;
    rig.act("/workflows/$W/release").await.ok();
    status_after(1, "queued").await;
    status_after(2, "dropped").await;
}

async fn a_held_run_neither_keeps_its_agent_nor_gives_up_on_it(rig: &Rig) {
    let agent = rig.agent().await;
    let file = |rig: &Rig| {
        let steps = "steps: [{name: note, http: $RECEIVER/out}]";
        rig.expand(
            &agent.expand(&format!("triggers: {{in: {{webhook: {{}}}}}}\nagent: $AGENT\n{steps}")),
        )
    };
    let other = rig.sibling().await;
    rig.publish(&file(rig)).await;
    other.publish(&file(&other)).await;
    rig.act("/workflows/$W/hold").await.ok();
    rig.run_to("waiting", "in", json!(1)).await;
    other.run_to("succeeded", "in", json!(2)).await;

    agent.stop().await;
    rig.pass(HOUR).await;
    let queued = rig.run_to("queued", "in", json!(3)).await;
    rig.local().stop().await;
    rig.local().jump(2 * HOUR);
    rig.local().start().await;
    rig.run_is("queued", text(&queued["id"])).await;
    rig.act("/workflows/$W/release").await.ok();
    agent.start();
    rig.runs_are("succeeded", 2).await;
}

async fn the_runs_of_a_hold_are_not_dropped_while_they_wait_for_one_another(rig: &Rig) {
    let steps = format!("{SEND}}}, {{name: nap, sleep: 3s");
    publish(rig, &steps, "overlap: {max_wait: 1s}").await;
    rig.act("/workflows/$W/hold").await.ok();
    rig.send("in", (0..4).collect()).await;
    rig.list_becomes("/runs?workflow=$W", json!(vec![json!({}); 4])).await;
    rig.act("/workflows/$W/release").await.ok();
    rig.hurry(rig.runs_are("succeeded", 4)).await;
}

async fn a_crash_frees_the_places_of_its_calls(rig: &Rig) {
    connect(rig, json!({"concurrency": 1})).await;
    publish(rig, &format!("{THROUGH}, timeout: 5m"), "").await;
    rig.receiver.hold(true);
    rig.send("in", json!([1, 2])).await;
    rig.receiver.calls("out", 1).await;
    rig.local().crash().await;
    rig.receiver.hold(false);
    rig.local().start().await;
    rig.runs_are("succeeded", 2).await;
}

async fn a_hold_outlasts_a_restart_and_retry_for(rig: &Rig) {
    publish(rig, &format!("{SEND}, retry: {{for: 1h}}"), "").await;
    rig.receiver.answer("out", &[503]);
    let run = text(&rig.run_to("waiting", "in", json!([1])).await["id"]).to_owned();
    rig.act("/workflows/$W/hold").await.ok();
    rig.local().stop().await;
    rig.local().jump(100 * HOUR);
    rig.local().start().await;
    let is_held = |run: &Value| run["waiting_for"].as_str().is_some_and(|it| it.contains("held"));
    rig.until("the hold", async || rig.get(&format!("/runs/{run}")).await.ok(), is_held).await;
    rig.receiver.answer("out", &[503, 200]);
    rig.act("/workflows/$W/release").await.ok();
    rig.hurry(rig.run_is("succeeded", &run)).await;
}
