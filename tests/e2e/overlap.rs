//! Limits on runs that are active at once, and on how fast they start.

use serde_json::{Value, json};

use crate::rig::{HOUR, Rig, SECOND, assert_has, column, text, time};

cases! {
    both: [
        a_queue_keeps_arrival_order,
        each_key_has_its_own_limit,
        skip_names_the_active_run,
        latest_keeps_only_the_newest_waiting,
        cancel_stops_the_active_run,
        a_queue_can_be_listed_reordered_and_thinned,
        max_queued_and_max_wait_drop_runs,
        f21_a_rate_lets_a_burst_through_and_queues_the_rest,
        f21_a_rate_can_skip_the_rest,
        run_others_counts_older_active_runs,
        run_others_counts_the_runs_of_a_version_that_did_not_read_it,
        a_retry_keeps_to_the_live_limit,
        a_retry_takes_the_live_key_and_policy,
        a_changed_limit_holds_from_the_publish_or_rollback,
        a_faster_rate_holds_from_the_publish,
        a_removed_overlap_leaves_its_queue_as_it_was,
    ],
    local: [f22_a_lock_outlives_its_holder, a_cancelled_run_keeps_its_slot_until_its_call_ends],
}

const QUEUE: &str = "/workflows/$W/queue";

/// Each run stays active until [`release`] is called with its number.
async fn publish_held(rig: &Rig, overlap: &str) {
    rig.publish(&format!(
        "
        triggers: {{in: {{webhook: {{}}}}}}
        checkpoints: {{go: {{webhook: {{}}, key: event.n}}}}
        overlap: {overlap}
        steps: [{{name: hold, wait: {{for: go, key: event.n}}}}]"
    ))
    .await;
}

async fn publish_sending(rig: &Rig, overlap: &str) {
    let file =
        "triggers: {in: {webhook: {}, items: '$[*]'}}\nsteps: [{name: send, http: $RECEIVER/out}]";
    rig.publish(&format!("{file}\noverlap: {overlap}")).await;
}

async fn arrive(rig: &Rig, n: u32) -> String {
    rig.start("in", json!({"n": n})).await
}

async fn release(rig: &Rig, n: u32) {
    rig.send("go", json!({"n": n})).await;
}

/// Waits until the runs, oldest first, have these statuses.
async fn statuses_become(rig: &Rig, statuses: &[&str]) -> Value {
    let newest_first = statuses.iter().rev().map(|status| json!({"status": status})).collect();
    rig.list_becomes("/runs?workflow=$W", newest_first).await
}

async fn a_queue_keeps_arrival_order(rig: &Rig) {
    publish_sending(rig, "queue").await;
    let count = rig.scaled(60, 9);
    for first in (0..count).step_by(3) {
        rig.send("in", json!([first, first + 1, first + 2])).await;
    }
    assert_eq!(rig.receiver.bodies("out", count).await, Value::from_iter(0..count));
    let mut runs = rig.runs_are("succeeded", count).await.as_array().unwrap().clone();
    runs.sort_by_key(|run| time(&run["started_at"]));
    for pair in runs.windows(2) {
        assert!(time(&pair[0]["finished_at"]) <= time(&pair[1]["started_at"]), "{pair:?}");
    }
}

async fn each_key_has_its_own_limit(rig: &Rig) {
    publish_held(rig, "{key: event.shop, limit: 2}").await;
    let mut outcomes = Vec::new();
    for (n, shop) in ["a", "a", "a", "b"].into_iter().enumerate() {
        outcomes.push(rig.decide("in", json!({"n": n, "shop": shop})).await["outcome"].clone());
    }
    assert_eq!(outcomes, ["started", "started", "queued", "started"]);
    release(rig, 3).await;
    statuses_become(rig, &["waiting", "waiting", "queued", "succeeded"]).await;
    release(rig, 1).await;
    statuses_become(rig, &["waiting", "succeeded", "waiting", "succeeded"]).await;
    assert_eq!(rig.decide("in", json!({"n": 4})).await["outcome"], "failed");
}

async fn skip_names_the_active_run(rig: &Rig) {
    publish_held(rig, "skip").await;
    let active = arrive(rig, 1).await;
    let skipped = rig.decide("in", json!({"n": 2})).await;
    assert_has(&skipped, json!({"outcome": "skipped", "run": null}));
    assert!(text(&skipped["reason"]).contains(&active), "{skipped}");
    release(rig, 1).await;
    rig.run_is("succeeded", &active).await;
    arrive(rig, 3).await;
    statuses_become(rig, &["succeeded", "waiting"]).await;
}

async fn latest_keeps_only_the_newest_waiting(rig: &Rig) {
    publish_held(rig, "latest").await;
    let ids = [arrive(rig, 1).await, arrive(rig, 2).await, arrive(rig, 3).await];
    let runs = statuses_become(rig, &["waiting", "dropped", "queued"]).await;
    assert_eq!(rig.record_of(&runs[1]).await["outcome"], "dropped");
    release(rig, 1).await;
    statuses_become(rig, &["succeeded", "dropped", "waiting"]).await;

    let retry = format!("/runs/{}/retry", ids[1]);
    rig.act(&retry).await.problem(409, "force");
    rig.post(&retry, json!({"force": true})).await.ok();
    rig.run_is("queued", &ids[1]).await;
}

async fn cancel_stops_the_active_run(rig: &Rig) {
    publish_held(rig, "cancel").await;
    let first = arrive(rig, 1).await;
    arrive(rig, 2).await;
    statuses_become(rig, &["cancelled", "waiting"]).await;
    rig.act(&format!("/runs/{first}/retry")).await.problem(409, "force");
    release(rig, 1).await;
    release(rig, 2).await;
    statuses_become(rig, &["cancelled", "succeeded"]).await;
}

async fn a_cancelled_run_keeps_its_slot_until_its_call_ends(rig: &Rig) {
    publish_sending(rig, "cancel").await;
    rig.receiver.hold(true);
    let first = rig.start("in", json!([1])).await;
    rig.receiver.calls("out", 1).await;
    assert_eq!(rig.decide("in", json!([2])).await["outcome"], "queued");
    let second = rig.list(QUEUE).await[0].clone();
    assert_eq!(rig.receiver.seen("out").len(), 1);
    rig.receiver.hold(false);
    rig.run_is("succeeded", text(&second["id"])).await;
    rig.run_is("cancelled", &first).await;
}

async fn a_queue_can_be_listed_reordered_and_thinned(rig: &Rig) {
    publish_held(rig, "queue").await;
    let [a, b, c, d] =
        [arrive(rig, 1).await, arrive(rig, 2).await, arrive(rig, 3).await, arrive(rig, 4).await];
    let queue = rig.list_becomes(QUEUE, json!([{"id": b}, {"id": c}, {"id": d}])).await;
    assert!(text(&queue[0]["waiting_for"]).contains("overlap"), "{queue}");
    rig.list_becomes(
        "/triggers?workflow=$W&state=listening",
        json!([{"waiting": 0}, {"waiting": 3}]),
    )
    .await;

    rig.act(&format!("/runs/{d}/prioritize")).await.ok();
    assert_eq!(rig.act(&format!("/runs/{c}/cancel")).await.ok()["status"], "cancelled");
    rig.act(&format!("/runs/{a}/prioritize")).await.problem(409, "queued");
    rig.list_becomes(QUEUE, json!([{"id": d}, {"id": b}])).await;
    release(rig, 1).await;
    statuses_become(rig, &["succeeded", "queued", "cancelled", "waiting"]).await;
}

async fn max_queued_and_max_wait_drop_runs(rig: &Rig) {
    let max_wait = rig.scaled(HOUR, 8 * SECOND);
    publish_held(rig, &format!("{{max_queued: 1, max_wait: {max_wait:?}}}")).await;
    let ids = [arrive(rig, 1).await, arrive(rig, 2).await, arrive(rig, 3).await];
    let full = rig.run_is("dropped", &ids[2]).await;
    assert!(text(&full["error"]["message"]).contains("max_queued"), "{full}");
    rig.run_is("waiting", &ids[0]).await;
    rig.pass(max_wait).await;
    let late = rig.run_is("dropped", &ids[1]).await;
    assert!(text(&late["error"]["message"]).contains("max_wait"), "{late}");
    assert!(time(&late["finished_at"]) >= time(&late["created_at"]) + max_wait);

    rig.act(&format!("/runs/{}/retry", ids[2])).await.ok();
    release(rig, 1).await;
    statuses_become(rig, &["succeeded", "dropped", "waiting"]).await;
}

async fn f21_a_rate_lets_a_burst_through_and_queues_the_rest(rig: &Rig) {
    let span = rig.scaled(HOUR, 8 * SECOND);
    publish_sending(rig, &format!("{{rate: 3/{span:?}}}")).await;
    rig.send("in", json!([1, 2, 3, 4, 5])).await;
    rig.list_becomes("/runs?workflow=$W&status=succeeded", json!([{}, {}, {}])).await;
    rig.list_becomes(QUEUE, json!([{}, {}])).await;
    rig.pass(rig.scaled(span, SECOND)).await;
    let runs = rig.runs_are("succeeded", 5).await;
    let mut starts = Vec::new();
    for run in runs.as_array().unwrap() {
        starts.push((rig.record_of(run).await["payload"].as_u64(), time(&run["started_at"])));
    }
    starts.sort();
    assert!(starts.is_sorted_by_key(|(_, at)| at), "{starts:?}");
    assert!(starts.windows(4).all(|four| four[3].1 >= four[0].1 + span), "{starts:?}");
}

async fn f21_a_rate_can_skip_the_rest(rig: &Rig) {
    publish_sending(rig, "{rate: 3/1h, policy: skip}").await;
    rig.send("in", json!([1, 2, 3, 4, 5])).await;
    let skipped = rig.list_becomes("/events?workflow=$W&outcome=skipped", json!([{}, {}])).await;
    assert!(column(&skipped, "/payload").as_array().unwrap().iter().all(|n| n.as_u64() > Some(3)));
    rig.runs_are("succeeded", 3).await;
}

async fn run_others_counts_older_active_runs(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps: [{name: count, log: '{{ run.others }}'}, {name: nap, sleep: 1h}]",
    )
    .await;
    let start = async |others: &str| {
        let run = rig.run_to("waiting", "in", json!({})).await;
        assert_eq!(run["steps"][0]["output"], others);
        run
    };
    let first = start("0").await;
    start("1").await;
    rig.act(&format!("/runs/{}/cancel", text(&first["id"]))).await.ok();
    rig.run_is("cancelled", text(&first["id"])).await;
    start("1").await;
}

async fn run_others_counts_the_runs_of_a_version_that_did_not_read_it(rig: &Rig) {
    let file = |steps| format!("triggers: {{in: {{webhook: {{}}}}}}\nsteps: [{steps}]");
    rig.publish(&file("{name: nap, sleep: 1h}")).await;
    let first = rig.run_to("waiting", "in", json!({})).await;
    rig.run_to("waiting", "in", json!({})).await;
    rig.publish(&file("{name: count, log: '{{ run.others }}'}")).await;
    let count =
        async || rig.run_to("succeeded", "in", json!({})).await["steps"][0]["output"].take();
    rig.until("both to be counted", count, |others| others == "2").await;
    let path = format!("/runs/{}", text(&first["id"]));
    rig.act(&format!("{path}/cancel")).await.ok();
    rig.run_is("cancelled", text(&first["id"])).await;
    assert_eq!(count().await, "1");
    rig.act(&format!("{path}/retry")).await.ok();
    assert_eq!(count().await, "2");
}

async fn f22_a_lock_outlives_its_holder(rig: &Rig) {
    publish_sending(rig, "queue").await;
    rig.receiver.hold(true);
    let mut ids = Vec::new();
    for name in ["A", "B", "C", "D"] {
        ids.push(rig.start("in", json!([name])).await);
    }
    rig.receiver.calls("out", 1).await;
    rig.local().crash().await;
    rig.local().start().await;
    assert_eq!(rig.receiver.bodies("out", 2).await, json!(["A", "A"]));

    let cancel = format!("/runs/{}/cancel", ids[2]);
    rig.act(&cancel).await.ok();
    rig.act(&cancel).await;
    statuses_become(rig, &["running", "queued", "cancelled", "queued"]).await;
    rig.receiver.hold(false);
    statuses_become(rig, &["succeeded", "succeeded", "cancelled", "succeeded"]).await;
    assert_eq!(rig.receiver.bodies("out", 4).await, json!(["A", "A", "B", "D"]));
}

/// Leaves a cancelled run of the version that is live.
async fn cancelled(rig: &Rig, event: Value) -> String {
    let id = rig.start("in", event).await;
    rig.run_is("waiting", &id).await;
    rig.act(&format!("/runs/{id}/cancel")).await.ok();
    id
}

async fn a_retry_keeps_to_the_live_limit(rig: &Rig) {
    publish_held(rig, "{limit: 10}").await;
    let old = cancelled(rig, json!({"n": 0})).await;
    publish_held(rig, "{limit: 1}").await;
    for n in 1..=3 {
        arrive(rig, n).await;
    }
    let retried = rig.act(&format!("/runs/{old}/retry")).await.ok();
    assert_has(&retried, json!({"status": "queued", "version": 1}));
    release(rig, 1).await;
    statuses_become(rig, &["queued", "succeeded", "waiting", "queued"]).await;
}

async fn a_retry_takes_the_live_key_and_policy(rig: &Rig) {
    rig.publish("triggers: {in: {webhook: {}}}\nsteps: [{name: nap, sleep: 1d}]").await;
    let mut retries = Vec::new();
    for shop in ["a", "a", "b"] {
        retries.push(format!("/runs/{}/retry", cancelled(rig, json!({"shop": shop})).await));
    }
    publish_held(rig, "{key: event.shop, policy: skip}").await;
    rig.act(&retries[0]).await.ok();
    rig.act(&retries[1]).await.problem(409, "skip");
    rig.act(&retries[2]).await.ok();
    assert_eq!(rig.decide("in", json!({"n": 1, "shop": "b"})).await["outcome"], "skipped");
}

async fn a_changed_limit_holds_from_the_publish_or_rollback(rig: &Rig) {
    publish_held(rig, "{limit: 1}").await;
    for n in 1..=4 {
        arrive(rig, n).await;
    }
    publish_held(rig, "{limit: 3}").await;
    statuses_become(rig, &["waiting", "waiting", "waiting", "queued"]).await;
    rig.act("/workflows/$W/versions/1/publish").await.ok();
    release(rig, 1).await;
    release(rig, 2).await;
    statuses_become(rig, &["succeeded", "succeeded", "waiting", "queued"]).await;
    release(rig, 3).await;
    statuses_become(rig, &["succeeded", "succeeded", "succeeded", "waiting"]).await;
}

async fn a_faster_rate_holds_from_the_publish(rig: &Rig) {
    publish_held(rig, "{rate: 1/1d}").await;
    for n in 1..=3 {
        arrive(rig, n).await;
    }
    publish_held(rig, "{rate: 2/1d}").await;
    statuses_become(rig, &["waiting", "waiting", "queued"]).await;
}

async fn a_removed_overlap_leaves_its_queue_as_it_was(rig: &Rig) {
    publish_held(rig, "{limit: 10}").await;
    let old = cancelled(rig, json!({"n": 0})).await;
    publish_held(rig, "{limit: 1}").await;
    arrive(rig, 1).await;
    arrive(rig, 2).await;
    rig.publish("triggers: {in: {webhook: {}}}\nsteps: [{name: note, log: free}]").await;
    rig.act(&format!("/runs/{old}/retry")).await.ok();
    arrive(rig, 3).await;
    release(rig, 1).await;
    statuses_become(rig, &["queued", "succeeded", "waiting", "succeeded"]).await;
}
