//! The audit log.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Rig, assert_cut_short, assert_has, column, text};
use crate::team::Caller;

cases! {
    both: [it_says_who_did_what_and_holds_no_secret],
    local: [it_pages_newest_first_and_filters, a_crash_after_a_change_leaves_its_entry],
}

const FILE: &str = "
    triggers: {in: {webhook: {}, when: event.go}}
    steps: [{name: nap, sleep: 1h}]";

async fn it_says_who_did_what_and_holds_no_secret(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "admin").await;
    let act = async |path: &str| ana.post(path, json!({})).await;
    ana.publish(FILE).await.ok();
    let token = act("/workflows/$W/triggers/in/token").await.ok()["token"].take();
    let sample =
        async |go| ana.post("/workflows/$W/runs", json!({"event": {"go": go}})).await.expect(202);
    let (started, filtered) = (sample(true).await, rig.record_of(&sample(false).await).await);
    let (run, event) = (text(&started["run"]), text(&filtered["id"]));
    rig.run_is("waiting", run).await;
    act(&format!("/runs/{run}/cancel")).await.ok();
    rig.run_is("cancelled", run).await;
    act(&format!("/runs/{run}/retry")).await.ok();
    act(&format!("/events/{event}/replay")).await.expect(202);
    ana.post("/runs/cancel", json!({"workflow": rig.name})).await.ok();
    act("/workflows/$W/pause").await.ok();
    act("/workflows/$W/triggers/in/off").await.ok();
    ana.put("/secrets/$NAME", json!({"value": "hunter2", "limited_to": [ana.name]})).await.ok();
    ana.put("/vars/$NAME", json!({"value": "hunter2"})).await.ok();
    let connection = json!({"app": "http", "base_url": rig.receiver.url(), "token": "hunter2"});
    ana.put("/connections/$NAME", connection).await.ok();
    let agent = ana.post("/agents", json!({"name": rig.name})).await.expect(201);
    let key = ana.post("/keys", json!({"name": "laptop"})).await.expect(201);
    let member =
        ana.post("/members", json!({"name": rig.name, "role": "viewer"})).await.expect(201);

    // None of these changes anything.
    ana.publish(FILE).await.ok();
    ana.post("/runs/retry", json!({"workflow": rig.name, "dry_run": true})).await.ok();
    act("/workflows/$W/versions/1/publish?dry_run=true").await.ok();
    act("/workflows/$W/triggers/none/on").await.expect(404);
    ana.delete("/workflows/$W").await.expect(204);

    let (name, trigger) = (rig.expand("$NAME"), rig.expand("$W/in"));
    let entry = |action: &str, target: &str, details: Value| json!({"actor": ana.name, "action": action, "target": target, "details": details});
    let mut wanted = vec![
        entry("workflow.published", &rig.name, json!({"version": 1})),
        entry("trigger.token_replaced", &trigger, json!({})),
        entry("run.cancelled", run, json!({"workflow": rig.name})),
        entry("run.retried", run, json!({})),
        entry("event.replayed", event, json!({})),
        json!({"action": "run.cancelled_in_bulk", "details": {"workflow": rig.name, "matched": 1}}),
        entry("workflow.paused", &rig.name, json!({})),
        entry("trigger.switched_off", &trigger, json!({})),
        entry("secret.set", &name, json!({"limited_to": [ana.name]})),
        entry("var.set", &name, json!({})),
        entry("connection.set", &name, json!({"app": "http"})),
        entry("agent.added", &rig.name, json!({})),
        entry("key.created", "laptop", json!({"id": key["id"], "member": ana.name})),
        entry("member.added", &rig.name, json!({"role": "viewer"})),
        entry("workflow.deleted", &rig.name, json!({})),
    ];
    wanted.reverse();
    let log = rig.list(&format!("/audit?actor={}", ana.name)).await;
    assert_has(&log, wanted.into());
    assert_eq!(log[0]["key"], ana.get("/me").await.ok()["key"]);
    for secret in [&json!("hunter2"), &token, &agent["key"], &key["key"], &member["key"]] {
        assert!(!log.to_string().contains(text(secret)), "{secret} is in {log}");
    }
    rig.delete("/agents/$W").await.expect(204);
}

async fn it_pages_newest_first_and_filters(rig: &Rig) {
    rig.publish(FILE).await;
    rig.act("/workflows/$W/triggers/in/off").await.ok();
    for number in 0..23 {
        rig.put(&format!("/vars/v{number}"), json!({"value": 1})).await.ok();
    }
    let (mut targets, mut cursor) = (Vec::new(), json!(""));
    while let Some(next) = cursor.as_str() {
        let mut page = rig.get(&format!("/audit?limit=5&cursor={next}")).await.ok();
        targets.extend(column(&page["items"], "/target").as_array().unwrap().clone());
        cursor = page["next"].take();
    }
    let vars = (0..23).rev().map(|number| format!("v{number}"));
    assert_eq!(targets, vars.chain([rig.expand("$W/in"), rig.name.clone()]).collect::<Vec<_>>());

    let actions = async |filter| column(&rig.list(&format!("/audit?{filter}")).await, "/action");
    assert_eq!(actions("target=$W").await, json!(["trigger.switched_off", "workflow.published"]));
    assert_eq!(actions("action=workflow").await, json!(["workflow.published"]));
    assert_eq!(actions("action=var.set&target=v1").await, json!(["var.set"]));
    assert_eq!(actions("actor=someone").await, json!([]));
}

async fn a_crash_after_a_change_leaves_its_entry(rig: &Rig) {
    rig.publish(FILE).await;
    let first = rig.run_to("waiting", "in", json!({"go": true})).await;
    rig.run_to("waiting", "in", json!({"go": true})).await;
    // The rate keeps the call going after it has cancelled the first run.
    let cancelling = rig.api(Method::POST, "/runs/cancel?workflow=$W&rate=1/19s").send();
    let cancelling = tokio::spawn(cancelling);
    rig.run_is("cancelled", text(&first["id"])).await;
    rig.local().crash().await;
    assert_cut_short(cancelling.await.unwrap());

    rig.local().start().await;
    let cut_short = json!({
        "actor": "owner", "action": "run.cancelled_in_bulk", "unconfirmed": true,
        "details": {"workflow": rig.name, "rate": "1/19s"},
    });
    let done = json!({"action": "workflow.published", "unconfirmed": false});
    assert_has(&rig.list("/audit").await, json!([cut_short, done]));
}
