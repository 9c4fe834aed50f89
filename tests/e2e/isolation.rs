//! While one workflow's calls hang, with more waiting than a lane has slots, all others are served.
//!
//! No call here times out within a case, so whatever waited behind one would never finish.

use serde_json::{Value, json};

use crate::rig::{MINUTE, Rig, column};

cases! {
    both: [],
    alone: [hanging_steps_delay_no_other_workflow],
    local: [
        hanging_enrichments_delay_no_other_workflow,
        hanging_polls_delay_no_other_workflow,
        a_hanging_notification_webhook_delays_no_workflow,
        a_thousand_runs_that_wait_for_another_workflow_all_get_its_result,
    ],
}

const EACH_ITEM: &str = "webhook: {respond: accepted}, items: '$[*]'";

async fn flood(rig: &Rig, count: usize) {
    rig.send("in", (0..count).map(|n| json!({"n": n})).collect()).await;
}

/// A neighbour takes an event each way, sleeps, and calls its own receiver.
async fn assert_a_neighbour_is_served(rig: &Rig, first_call: &str) {
    rig.until("a call hangs", async || json!(rig.receiver.seen(first_call).len()), |it| *it != 0)
        .await;
    let other = rig.sibling().await;
    let every = rig.scaled("10s", "1m");
    other
        .publish(&format!(
            "
            triggers:
              plain: {{webhook: {{}}}}
              ordered: {{webhook: {{}}, overlap: queue}}
              clock: {{schedule: {{every: {every}}}}}
              poll: {{poll: {{every: 1h, start: all, http: {{url: $RECEIVER/list}}}}, id: event.uri}}
            steps: [{{name: nap, sleep: 1s}}, {{name: send, http: {{url: $RECEIVER/out}}}}]"
        ))
        .await;
    other.send("plain", json!({})).await;
    other.send("ordered", json!({})).await;
    other.pass(rig.scaled(MINUTE / 6, MINUTE / 2)).await;
    for trigger in ["plain", "ordered", "clock", "poll"] {
        let path = format!("/runs?workflow=$W&trigger={trigger}&status=succeeded");
        other.until(&path, async || other.list(&path).await, |runs| runs[0].is_object()).await;
    }
    other.delete("/workflows/$W").await.expect(204);
}

async fn hanging_steps_delay_no_other_workflow(rig: &Rig) {
    let step = "{name: s, http: {url: $RECEIVER/out, timeout: 4m}}";
    rig.publish(&format!("triggers: {{in: {{{EACH_ITEM}}}}}\nsteps: [{step}]")).await;
    rig.receiver.hold(true);
    let count = rig.scaled(1000, 60);
    flood(rig, count).await;
    assert_a_neighbour_is_served(rig, "out").await;
    rig.receiver.hold(false);
    rig.runs_are("succeeded", count).await;
}

async fn hanging_enrichments_delay_no_other_workflow(rig: &Rig) {
    let enrich = "enrich: {extra: {url: $RECEIVER/look, timeout: 5m}}";
    rig.publish(&format!(
        "triggers: {{in: {{{EACH_ITEM}, {enrich}, overlap: {{key: event.n}}}}}}\nsteps: [{{name: s, log: x}}]"
    ))
    .await;
    rig.receiver.hold(true);
    flood(rig, 600).await;
    assert_a_neighbour_is_served(rig, "look").await;
    // Half of the ordered lane.
    rig.receiver.calls("look", 64).await;
}

async fn hanging_polls_delay_no_other_workflow(rig: &Rig) {
    let poll = |n| {
        format!("p{n}: {{poll: {{every: 1h, http: {{url: $RECEIVER/list/{n}, timeout: 5m}}}}}}")
    };
    let polls = Vec::from_iter((0..150).map(poll)).join(", ");
    rig.receiver.hold(true);
    rig.publish(&format!("triggers: {{{polls}}}\nsteps: [{{name: s, log: x}}]")).await;
    assert_a_neighbour_is_served(rig, "list").await;
    // Half of the lane of checks.
    rig.receiver.calls("list", 64).await;
}

async fn a_hanging_notification_webhook_delays_no_workflow(rig: &Rig) {
    let step = "{name: s, log: '{{ event.missing }}'}";
    rig.publish(&format!("triggers: {{in: {{{EACH_ITEM}}}}}\nsteps: [{step}]")).await;
    let webhook =
        json!({"url": rig.expand("$RECEIVER/notices"), "secret": "whsec_bm90aWNlLWtleQ=="});
    rig.put("/notifications/webhook", webhook).await.ok();
    rig.receiver.hold(true);
    flood(rig, 600).await;
    assert_a_neighbour_is_served(rig, "notices").await;
    rig.runs_are("failed", 600).await;
}

async fn a_thousand_runs_that_wait_for_another_workflow_all_get_its_result(rig: &Rig) {
    let callee = rig.sibling().await;
    callee
        .publish(
            "
            triggers: {in: {webhook: {provider: none, respond: result}}}
            steps: [{name: done, end: {output: {answer: 42}}}]",
        )
        .await;
    let step = format!("{{name: ask, http: {{url: '{}/hooks/{}/in'}}}}", rig.url(), callee.name);
    rig.publish(&format!("triggers: {{in: {{{EACH_ITEM}}}}}\nsteps: [{step}]")).await;
    flood(rig, 1000).await;
    let runs = rig.runs_are("succeeded", 1000).await;
    assert_eq!(column(&runs, "/output/body/answer"), Value::from(vec![42; 1000]));
}
