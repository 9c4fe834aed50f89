//! Receivers that are down: their runs wait, one call tests them, and nothing is lost.

use serde_json::{Value, json};

use crate::rig::{DAY, MINUTE, Rig, SECOND, assert_has, column, text, time};

cases! {
    both: [
        runs_wait_out_an_outage_and_each_is_delivered_once,
        one_bad_event_blocks_no_receiver,
        an_ordinary_refusal_stops_no_receiver,
        a_waiting_run_can_be_tried_now,
        a_mended_connection_frees_the_runs_that_were_told_to_wait,
        a_step_that_counts_its_attempts_still_does,
        an_address_from_a_secret_is_not_listed,
    ],
    local: [
        an_outage_outlasts_a_restart_and_fails_a_run_only_after_its_time,
        a_receiver_that_keeps_failing_is_stopped_too,
        a_cancelled_run_no_longer_waits,
        a_receiver_that_hangs_delays_no_other_workflow,
    ],
}

pub async fn publish(rig: &Rig, step: &str, more: &str) {
    let triggers = "triggers: {in: {webhook: {}, items: '$[*]'}}";
    rig.publish(&format!("{triggers}\nsteps: [{{name: send, {step}}}]\n{more}")).await;
}

pub const SEND: &str = "http: $RECEIVER/out";

fn origin(rig: &Rig) -> &str {
    rig.receiver.url().rsplit_once('/').unwrap().0
}

/// Waits until the receivers of that name are listed as `wanted`.
pub async fn listed(rig: &Rig, name: &str, wanted: Value) -> Value {
    let look = async || {
        let all = rig.list("/receivers").await;
        all.as_array().unwrap().iter().filter(|it| it["name"] == name).cloned().collect()
    };
    rig.until(&format!("receivers {wanted}"), look, |seen| crate::rig::has(seen, &wanted)).await
}

async fn told(rig: &Rig, kinds: Value) {
    let look = async || {
        let all = rig.list("/notifications").await;
        let ours = all.as_array().unwrap().iter().filter(|it| it["receiver"] == origin(rig));
        ours.map(|it| it["kind"].clone()).collect()
    };
    rig.until(&format!("notifications {kinds}"), look, |seen| *seen == kinds).await;
}

async fn runs_wait_out_an_outage_and_each_is_delivered_once(rig: &Rig) {
    publish(rig, SEND, "overlap: {key: event % 4}").await;
    rig.receiver.answer("out", &[503]);
    rig.send("in", (0..20).collect()).await;
    rig.hurry(told(rig, json!(["receiver_down"]))).await;
    let down = listed(rig, origin(rig), json!([{"state": "down", "waiting": 4}])).await;
    assert!(text(&down[0]["error"]).contains("503") && time(&down[0]["since"]) < rig.now());
    let waiting = rig.list("/runs?workflow=$W&status=waiting").await;
    assert!(text(&waiting[0]["waiting_for"]).contains(origin(rig)), "{waiting}");

    rig.receiver.answer("out", &[200]);
    let runs = rig.hurry(rig.runs_are("succeeded", 20)).await;
    assert_eq!(column(&runs, "/steps/0/attempts"), json!(vec![1; 20]));
    let mut sent: Vec<_> = rig.receiver.seen("out").iter().map(|it| it.json().as_u64()).collect();
    assert!(sent.len() < 35, "it was hammered: {sent:?}");
    sent.sort_by_key(|number| number.unwrap() % 4);
    sent.dedup();
    assert_eq!(sent, Vec::from_iter((0..20).map(|it| Some(it % 5 * 4 + it / 5))));
    rig.hurry(told(rig, json!(["receiver_up", "receiver_down"]))).await;
    rig.hurry(listed(rig, origin(rig), json!([]))).await;
}

async fn one_bad_event_blocks_no_receiver(rig: &Rig) {
    // The stack's clock cannot be hurried, so its tests of the receiver come closer together.
    let retry = rig.scaled("", "retry: {max_delay: 4s}");
    publish(rig, &format!("http: '$RECEIVER/{{{{ event }}}}', {retry}"), "").await;
    rig.receiver.answer("bad", &[503]);
    for bad in [1, 4] {
        rig.send("in", json!(vec!["bad"; bad])).await;
        rig.hurry(listed(rig, origin(rig), json!([{"state": "down"}]))).await;
        let good = rig.start("in", json!(["good"])).await;
        rig.hurry(rig.run_is("succeeded", &good)).await;
    }
    rig.post("/runs/cancel", json!({"workflow": rig.name})).await.ok();
}

async fn an_ordinary_refusal_stops_no_receiver(rig: &Rig) {
    publish(rig, SEND, "").await;
    rig.receiver.answer("out", &[422]);
    for count in [8, 16] {
        rig.send("in", (0..8).collect()).await;
        rig.runs_are("failed", count).await;
        rig.pass(4 * SECOND).await;
    }
    listed(rig, origin(rig), json!([])).await;
}

async fn a_waiting_run_can_be_tried_now(rig: &Rig) {
    publish(rig, &format!("{SEND}, retry: {{delay: 1h}}"), "").await;
    rig.receiver.answer("out", &[500, 503, 200]);
    let run = rig.start("in", json!([1])).await;
    for calls in [1, 2] {
        rig.receiver.calls("out", calls).await;
        let waiting = rig.run_is("waiting", &run).await;
        assert!(time(&waiting["next_try_at"]) > rig.now() + 50 * MINUTE, "{waiting}");
        rig.act(&format!("/runs/{run}/retry?live=true")).await.problem(409, "keeps its version");
        rig.act(&format!("/runs/{run}/retry")).await.ok();
    }
    assert_has(&rig.run_is("succeeded", &run).await, json!({"next_try_at": null}));
}

async fn a_mended_connection_frees_the_runs_that_were_told_to_wait(rig: &Rig) {
    let connection = json!({"app": "http", "base_url": rig.receiver.url()});
    rig.connect(connection.clone()).await;
    publish(rig, "http: {connection: $NAME, url: /out}, retry: {delay: 1h}", "overlap: queue")
        .await;
    rig.receiver.answer("out", &[503, 200]);
    rig.send("in", json!([1, 2])).await;
    listed(rig, &rig.expand("$NAME"), json!([{"state": "down", "waiting": 1}])).await;
    rig.connect(connection).await;
    rig.runs_are("succeeded", 2).await;
}

async fn a_step_that_counts_its_attempts_still_does(rig: &Rig) {
    publish(rig, &format!("{SEND}, retry: {{attempts: 2, delay: 0s}}"), "").await;
    rig.receiver.answer("out", &[503]);
    let run = rig.run_to("failed", "in", json!([1])).await;
    assert_has(&run["steps"], json!([{"attempts": 2}]));
}

async fn an_address_from_a_secret_is_not_listed(rig: &Rig) {
    rig.set_secret(origin(rig)).await;
    publish(rig, "http: '{{ secrets.$NAME }}/$W/out'", "").await;
    rig.receiver.answer("out", &[503]);
    let run = rig.start("in", json!([1])).await;
    let waiting = rig.run_is("waiting", &run).await;
    assert!(text(&waiting["waiting_for"]).contains("[secret]"), "{waiting}");
    listed(rig, origin(rig), json!([])).await;
    rig.act(&format!("/runs/{run}/cancel")).await.ok();
}

async fn an_outage_outlasts_a_restart_and_fails_a_run_only_after_its_time(rig: &Rig) {
    publish(rig, SEND, "").await;
    rig.receiver.answer("out", &[429]);
    rig.send("in", (0..6).collect()).await;
    rig.hurry(told(rig, json!(["receiver_down"]))).await;
    for (days, status) in [(2, "waiting"), (1, "failed")] {
        rig.local().stop().await;
        rig.local().jump(days * DAY + MINUTE);
        rig.local().start().await;
        rig.hurry(rig.runs_are(status, 6)).await;
    }
    let failed = rig.runs_are("failed", 6).await;
    assert!(text(&failed[0]["error"]["message"]).contains(" for 3d"), "{failed}");
    assert!(rig.receiver.seen("out").len() < 20);
}

async fn a_receiver_that_keeps_failing_is_stopped_too(rig: &Rig) {
    publish(rig, SEND, "").await;
    rig.receiver.answer("out", &[500]);
    rig.send("in", (0..10).collect()).await;
    rig.hurry(listed(rig, origin(rig), json!([{"state": "down", "waiting": 10}]))).await;
    rig.receiver.answer("out", &[200]);
    rig.hurry(rig.runs_are("succeeded", 10)).await;
}

async fn a_cancelled_run_no_longer_waits(rig: &Rig) {
    publish(rig, SEND, "").await;
    rig.receiver.answer("out", &[503]);
    rig.send("in", (0..5).collect()).await;
    rig.hurry(told(rig, json!(["receiver_down"]))).await;
    rig.post("/runs/cancel", json!({"workflow": rig.name})).await.ok();
    rig.runs_are("cancelled", 5).await;
    listed(rig, origin(rig), json!([{"waiting": 0}])).await;
}

async fn a_receiver_that_hangs_delays_no_other_workflow(rig: &Rig) {
    publish(rig, &format!("{SEND}, timeout: 5m"), "").await;
    rig.receiver.hold(true);
    rig.send("in", (0..700).collect()).await;
    // All of them are admitted, though most have no slot to call in.
    rig.runs_are("running", 700).await;
    let (other, healthy) = (rig.sibling().await, crate::rig::Source::start().await);
    publish(&other, &format!("http: {{url: '{}', method: GET}}", healthy.url), "").await;
    other.run_to("succeeded", "in", json!([1])).await;
    assert!(rig.receiver.seen("out").len() < 400);
    rig.receiver.hold(false);
    rig.runs_are("succeeded", 700).await;
    rig.receiver.calls("out", 700).await;
}
