//! The `workflow` step.

use serde_json::json;

use crate::rig::{Rig, assert_has, column, text};
use crate::team::Caller;

cases! {
    both: [a_retry_goes_on_with_the_runs_that_it_started, a_cancel_passes_on],
    local: [
        force_passes_on,
        workflows_that_start_each_other_stop,
        whoever_it_runs_as_must_be_allowed,
        a_run_that_is_not_waited_for_is_left_alone,
    ],
}

fn parent(child: &Rig, keys: &str) -> String {
    format!(
        "\ntriggers: {{in: {{webhook: {{}}}}}}\nsteps: [{{name: start, workflow: {{name: {}{keys}}}]",
        child.name
    )
}

async fn a_retry_goes_on_with_the_runs_that_it_started(rig: &Rig) {
    let child = rig.sibling().await;
    child
        .publish(
            "
        inputs: {factor: {type: integer}}
        triggers: {in: {manual: {}}}
        steps:
          - {name: first, http: $RECEIVER/first}
          - {name: second, http: $RECEIVER/second}
          - {name: result, set: '{{ event * inputs.factor }}'}",
        )
        .await;
    rig.publish(&parent(&child, ", inputs: {factor: 10}}, for_each: [1, 2, 3], concurrency: 3"))
        .await;
    child.receiver.answer("second", &[422, 200]);
    let run = rig.run_to("failed", "in", json!({})).await;
    assert!(text(&run["error"]["message"]).contains("failed, because: step `second`"), "{run}");
    rig.act(&format!("/runs/{}/retry", text(&run["id"]))).await.ok();
    assert_eq!(rig.run_is("succeeded", text(&run["id"])).await["output"], json!([10, 20, 30]));
    let started = child.runs_are("succeeded", 3).await;
    assert_has(&started[0], json!({"started_by": {"kind": "workflow", "name": rig.name}}));
    assert_eq!(child.receiver.calls("first", 3).await[0].header("tripline-hops"), "2");
}

async fn force_passes_on(rig: &Rig) {
    let child = rig.sibling().await;
    child
        .publish(
            "
        triggers: {in: {manual: {}}}
        steps: [{name: call, http: $RECEIVER/call}]
        on_failure: [{name: undo, log: undone}]",
        )
        .await;
    rig.publish(&parent(&child, "}")).await;
    child.receiver.answer("call", &[422, 200]);
    let id = text(&rig.run_to("failed", "in", json!({})).await["id"]).to_owned();
    rig.post(&format!("/runs/{id}/retry"), json!({"force": true})).await.ok();
    rig.run_is("succeeded", &id).await;
}

const SLEEPER: &str = "
    triggers: {in: {manual: {}, when: event.go}}
    steps: [{name: nap, sleep: 1h}]";

async fn a_cancel_passes_on(rig: &Rig) {
    let child = rig.sibling().await;
    child.publish(SLEEPER).await;
    rig.publish(&parent(&child, "}")).await;
    let id = rig.start("in", json!({"go": true})).await;
    child.runs_are("waiting", 1).await;
    rig.act(&format!("/runs/{id}/cancel")).await.ok();
    assert!(text(&child.runs_are("cancelled", 1).await[0]["error"]["message"]).contains(&id));
    let run = rig.run_to("failed", "in", json!({"go": false})).await;
    assert!(text(&run["error"]["message"]).contains("its event is `filtered`"), "{run}");
}

async fn workflows_that_start_each_other_stop(rig: &Rig) {
    let other = rig.sibling().await;
    let published = rig.publish(&parent(&other, "}")).await;
    assert!(text(&published["warnings"][0]).contains("is published yet"), "{published}");
    other.publish(&parent(rig, "}")).await;
    let run = rig.run_to("failed", "in", json!({})).await;
    assert!(text(&run["error"]["message"]).contains("the limit of hops"), "{run}");
    rig.runs_are("failed", 9).await;
    other.runs_are("failed", 8).await;
}

async fn whoever_it_runs_as_must_be_allowed(rig: &Rig) {
    let (child, ana) = (rig.sibling().await, Caller::member(rig, "ana", "developer").await);
    child.set_secret("hush-hush").await;
    child.publish("\ntriggers: {in: {manual: {}}}\nsteps: [{name: call, http: '$RECEIVER/call?key={{ secrets.$NAME }}'}]").await;
    let file = parent(&child, "}").replace("webhook: {}", "webhook: {provider: none}");
    ana.publish(&file).await.ok();
    rig.run_to("succeeded", "in", json!({})).await;
    child.put("/secrets/$NAME", json!({"value": "hush-hush", "limited_to": ["owner"]})).await.ok();
    let run = rig.run_to("failed", "in", json!({})).await;
    assert!(text(&run["error"]["message"]).contains("may not use the secret"), "{run}");
    ana.publish(&file).await.problem(403, "it starts");
    let published = rig.publish(&file).await;
    assert!(text(&published["warnings"][0]).contains("`in` cannot start"), "{published}");
    rig.run_is("succeeded", &rig.start_by_hand(json!({})).await).await;
    child.receiver.calls("call", 2).await;
}

async fn a_run_that_is_not_waited_for_is_left_alone(rig: &Rig) {
    let child = rig.sibling().await;
    child.publish(SLEEPER).await;
    rig.publish(&parent(&child, ", wait: false}")).await;
    let run = rig.run_to("succeeded", "in", json!({"go": true})).await;
    assert_eq!(column(&child.runs_are("waiting", 1).await, "/id"), json!([run["output"]["run"]]));
    rig.publish(&parent(&child, "}, timeout: 1s")).await;
    let run = rig.run_to("failed", "in", json!({"go": true})).await;
    assert!(text(&run["error"]["message"]).ends_with("timed out after 1s"), "{run}");
    child
        .list_becomes("/runs?workflow=$W", json!([{"status": "cancelled"}, {"status": "waiting"}]))
        .await;
}
