//! Data that a release has stored opens, whole, in every later one.
//!
//! `tests/fixtures/format-1` has a data folder with a record of each kind, and work of each kind
//! left unfinished. It is never written again: a new format gets a folder of its own, which
//! `TRIPLINE_NEW_FIXTURE=FOLDER cargo test formats` makes.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use tripline_test_mocks::GitHub;

use crate::rig::{HOUR, MINUTE, Rig, Source, Submit, assert_has, column, text};

cases! {
    both: [],
    local: [format_1_opens_and_its_work_goes_on, so_does_what_this_release_stores],
}

const KINDS: &str = "agent agent-queue audit backlog bucket connection event file item letter \
    lock log mailbox notice poll present queue reader seen session settings stats subscription sweep team \
    timer usage version waiter workflow";

const ORDERS: &str = "
name: orders
triggers:
  placed: {webhook: {}, id: event.id, when: event.id != 0, overlap: queue}
checkpoints:
  paid: {webhook: {}, key: event.id}
steps:
  - {name: payment, wait: {for: paid, key: event.id}}
  - {name: note, log: '{{ size(event.note) }} {{ run.others }}'}";

const SOURCES: &str = "
name: sources
triggers:
  batch: {webhook: {secret: BATCH}, bucket: {wait: 1h}}
  noon: {schedule: {daily: '12:00', timezone: UTC}}
  look: {poll: {http: '{{ vars.source }}', every: 30d}}
  pushed: {app: {connection: code, event: push, filter: {repository: octo/shop}}}
steps:
  - {name: note, log: '{{ events.map(e, e.?id.orValue(0)) }}'}";

const PRINTING: &str = "
name: printing
agent: office
triggers: {job: {manual: {}}}
steps: [{name: print, command: [lp]}]";

async fn publish(rig: &Rig, name: &str, file: &'static str) -> Value {
    rig.api(Method::POST, &format!("/workflows/{name}/publish")).body(file).submit().await.ok()
}

async fn send(rig: &Rig, address: &str, token: &Value, event: Value) -> Value {
    let request = rig.bare(Method::POST, &format!("/hooks/{address}")).bearer_auth(text(token));
    request.json(&event).submit().await.expect(202)
}

async fn as_agent(rig: &Rig, key: &Value, path: &str, body: Value) -> crate::rig::Reply {
    let request = rig.bare(Method::POST, &format!("/v1/agent/{path}")).bearer_auth(text(key));
    request.json(&body).submit().await
}

async fn task(rig: &Rig, key: &Value, after: &Value) -> Value {
    let presence = json!({"session": "s", "system": "linux", "problems": []});
    let look =
        async || as_agent(rig, key, "sync", presence.clone()).await.ok()["task"]["id"].take();
    rig.until("a task", look, |id| id.is_string() && id != after).await
}

/// Leaves work unfinished, and returns the keys and ids that go with it.
async fn fill(rig: &Rig) -> Value {
    let (source, github) = (Source::start().await, GitHub::start().await);
    source.set(json!([{"id": 1}]));
    let mut connection = github.token_fields();
    connection.insert("app".into(), "github".into());
    rig.put("/connections/code", connection.into()).await.ok();
    rig.put("/vars/source", json!({"value": source.url})).await.ok();
    rig.put("/secrets/BATCH", json!({"value": "batch-token"})).await.ok();
    rig.put("/plan", json!({"runs_per_month": 100})).await.ok();
    let member = rig.post("/members", json!({"name": "ops", "role": "operator"})).await.expect(201);
    let signing_in = rig.bare(Method::POST, "/v1/session").header("origin", rig.url());
    let session = signing_in.json(&json!({"key": member["key"]})).send().await.unwrap();
    let cookie = session.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();

    let hooks = publish(rig, "orders", ORDERS).await["hooks"].take();
    let (placed, paid) = (&hooks["placed"]["token"], &hooks["paid"]["token"]);
    let first =
        send(rig, "orders/placed", placed, json!({"id": 1, "note": "x".repeat(40_000)})).await;
    rig.run_is("waiting", text(&first["run"])).await;
    let second = send(rig, "orders/placed", placed, json!({"id": 2, "note": ""})).await;
    send(rig, "orders/paid", paid, json!({"id": 2})).await;
    send(rig, "orders/placed", placed, json!({"id": 0})).await;
    send(rig, "orders/placed", placed, json!({})).await;

    publish(rig, "sources", SOURCES).await;
    send(rig, "sources/batch", &json!("batch-token"), json!({"id": 7})).await;

    let agent = rig.post("/agents", json!({"name": "office"})).await.expect(201)["key"].take();
    publish(rig, "printing", PRINTING).await;
    for _ in 0..2 {
        rig.post("/workflows/printing/runs", json!({})).await.expect(202);
    }
    let task = task(rig, &agent, &Value::Null).await;
    rig.get("/triggers").await.ok();
    json!({
        "member": member["key"], "cookie": cookie, "agent": agent, "task": task,
        "placed": placed, "paid": paid, "first": first["run"], "second": second["run"],
    })
}

/// `later` has the kinds of record that were added after format 1's folder was written.
async fn go_on(rig: &Rig, known: &Value, later: &[&str]) {
    let mut wanted = Vec::from_iter(KINDS.split(' ').chain(later.iter().copied()));
    wanted.sort_unstable();
    // A start deletes the records of sweeps, and soon writes them again.
    let kinds = async || json!(rig.local().record_kinds());
    rig.until("exactly the known kinds of record", kinds, |kinds| *kinds == json!(wanted)).await;
    let me = || rig.bare(Method::GET, "/v1/me");
    for signed_in in
        [me().bearer_auth(text(&known["member"])), me().header("cookie", text(&known["cookie"]))]
    {
        assert_has(&signed_in.submit().await.ok(), json!({"name": "ops", "role": "operator"}));
    }
    assert_has(&rig.get("/usage").await.ok(), json!({"runs": 4, "subscriptions": 1}));
    assert_eq!(column(&rig.list("/triggers").await, "/state"), json!(vec!["listening"; 7]));
    assert_eq!(column(&rig.list("/notifications").await, "/kind"), json!(["run_failed"]));
    assert_eq!(column(&rig.list("/workflows/orders/versions").await, "/version"), json!([1]));
    assert_eq!(rig.list("/audit?action=workflow.published").await.as_array().unwrap().len(), 3);
    assert_eq!(rig.list("/workflows/sources/triggers/look/log").await.as_array().unwrap().len(), 1);
    assert_has(&rig.get("/connections/code").await.ok(), json!({"credentials": ["token"]}));
    let outcomes = column(&rig.list("/events?workflow=orders").await, "/outcome");
    assert_eq!(outcomes, json!(["failed", "filtered", "no_listener", "queued", "started"]));

    let done = json!({"done": {"code": 0, "stdout": "", "stderr": ""}});
    let mut held = known["task"].clone();
    for is_last in [false, true] {
        as_agent(rig, &known["agent"], &format!("tasks/{}", text(&held)), done.clone())
            .await
            .expect(204);
        if !is_last {
            held = task(rig, &known["agent"], &held).await;
        }
    }
    rig.list_becomes("/runs?workflow=printing", json!(vec![json!({"status": "succeeded"}); 2]))
        .await;

    let again = send(rig, "orders/placed", &known["placed"], json!({"id": 1})).await;
    assert_has(&again, json!({"status": "duplicate", "run": known["first"]}));
    send(rig, "orders/paid", &known["paid"], json!({"id": 1})).await;
    assert_eq!(rig.run_is("succeeded", text(&known["first"])).await["output"], "40000 0");
    assert_eq!(rig.run_is("succeeded", text(&known["second"])).await["output"], "0 0");

    let source = Source::start().await;
    source.set(json!([{"id": 1}, {"id": 2}]));
    rig.put("/vars/source", json!({"value": source.url})).await.ok();
    assert_eq!(rig.act("/workflows/sources/triggers/look/check").await.ok()["new"], 1);
    send(rig, "sources/batch", &json!("batch-token"), json!({"id": 8})).await;
    for (trigger, hours, output) in [("look", 0, "[2]"), ("batch", 1, "[7,8]"), ("noon", 4, "[0]")]
    {
        rig.pass(HOUR * hours).await;
        let path = format!("/runs?workflow=sources&trigger={trigger}");
        rig.list_becomes(&path, json!([{"status": "succeeded", "output": output}])).await;
    }
}

async fn format_1_opens_and_its_work_goes_on(rig: &Rig) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1");
    let known = std::fs::read(folder.join("known.json")).unwrap();
    rig.pass(MINUTE * 5).await;
    rig.local().restore(&folder.join("tripline.db")).await;
    go_on(rig, &serde_json::from_slice(&known).unwrap(), &[]).await;
}

async fn so_does_what_this_release_stores(rig: &Rig) {
    let (known, scratch) = (fill(rig).await, tempfile::tempdir().unwrap());
    let folder = std::env::var_os("TRIPLINE_NEW_FIXTURE")
        .map_or(scratch.path().into(), std::path::PathBuf::from);
    rig.local().back_up(&folder.join("tripline.db"));
    std::fs::write(folder.join("known.json"), format!("{known:#}\n")).unwrap();
    rig.local().restore(&folder.join("tripline.db")).await;
    go_on(rig, &known, &["storm"]).await;
}
