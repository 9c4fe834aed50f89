//! `cancel_on`: a checkpoint's event cancels the runs of its key.

use serde_json::json;

use crate::rig::{Rig, assert_has, text};

cases! {
    both: [it_cancels_the_runs_of_its_key_wherever_they_are],
    local: [an_event_that_overtakes_the_run_cancels_it_too],
}

const FILE: &str = "
    triggers: {in: {webhook: {}, when: event.go}}
    checkpoints: {stop: {webhook: {}, key: event.cart}}
    cancel_on: {for: stop, key: event.cart}
    overlap: {key: event.cart}
    steps: [{name: first, http: $RECEIVER/first}, {name: nap, sleep: 1h}]";

async fn it_cancels_the_runs_of_its_key_wherever_they_are(rig: &Rig) {
    rig.publish(FILE).await;
    let cart = |name| json!({"cart": name, "go": true});
    rig.decide("stop", cart("a")).await;
    let sleeping = rig.run_to("waiting", "in", cart("a")).await;
    let other = rig.run_to("waiting", "in", cart("b")).await;
    let event = rig.decide("stop", cart("b")).await;
    let error =
        json!({"source": "checkpoint", "message": "An event came to `stop`, which cancels it."});
    assert_eq!(rig.run_is("cancelled", text(&other["id"])).await["error"], error);
    rig.event_becomes(
        &event,
        json!({"outcome": "resumed", "reason": "It cancelled a run.", "run": other["id"]}),
    )
    .await;
    assert_has(
        &rig.get(&format!("/runs/{}", text(&sleeping["id"]))).await.ok(),
        json!({"status": "waiting"}),
    );

    // What came before a retry does not count.
    rig.act(&format!("/runs/{}/retry", text(&other["id"]))).await.ok();
    rig.run_is("waiting", text(&other["id"])).await;
    let queued = rig.run_to("queued", "in", cart("a")).await;
    rig.send("stop", cart("a")).await;
    for run in [&sleeping, &queued] {
        rig.run_is("cancelled", text(&run["id"])).await;
    }
    assert_eq!(rig.receiver.seen("first").len(), 2);
    assert_eq!(rig.decide("in", json!({"go": true})).await["outcome"], "failed");
}

async fn an_event_that_overtakes_the_run_cancels_it_too(rig: &Rig) {
    rig.publish(
        &FILE
            .replace("when: event.go", "enrich: {more: $RECEIVER/more}")
            .replace("webhook: {}, enrich", "webhook: {respond: accepted}, enrich"),
    )
    .await;
    rig.receiver.hold(true);
    rig.send("in", json!({"cart": "a"})).await;
    rig.receiver.calls("more", 1).await;
    let event = rig.decide("stop", json!({"cart": "a"})).await;
    rig.receiver.hold(false);
    rig.runs_are("cancelled", 1).await;
    rig.event_becomes(&event, json!({"outcome": "resumed"})).await;
    assert!(rig.receiver.seen("first").is_empty());
}
