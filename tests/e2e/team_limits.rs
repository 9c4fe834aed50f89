//! Secrets and connections that are limited to named members and keys.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Rig, Submit, assert_has, text};
use crate::team::Caller;

cases! {
    both: [
        a_limited_secret_is_closed_to_others_on_every_way_to_it,
        what_steers_a_limited_secret_stays_closed_when_the_file_changes,
        a_limited_connection_is_closed_to_others,
        a_retry_or_a_replay_does_not_reach_a_limited_version,
        only_an_admin_who_may_use_it_changes_a_limit,
    ],
    local: [so_does_what_a_script_reads],
}

pub const SIGNED: &str = "
    triggers: {in: {webhook: {provider: none}}}
    steps: [{name: send, http: {url: $RECEIVER/out, sign: $NAME}}]";
const REFUSAL: &str = "may not use";

async fn limit_of(rig: &Rig) -> Value {
    let secrets = rig.list("/secrets").await;
    let own = secrets.as_array().unwrap().iter().find(|it| it["name"] == rig.expand("$NAME"));
    own.unwrap()["limited_to"].clone()
}

async fn a_limited_secret_is_closed_to_others_on_every_way_to_it(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "developer").await;
    let ci = Caller::organisation(rig, "ci", "developer").await;
    let bo = Caller::member(rig, "bo", "admin").await;
    let limited = json!({"value": "hush", "limited_to": [ana.name, ci.name]});
    rig.put("/secrets/$NAME", limited).await.ok();
    ana.put("/vars/$NAME", json!({"value": rig.receiver.url()})).await.ok();
    let file = SIGNED.replace("$RECEIVER/out", "'{{ vars.$NAME }}/out'");
    ana.publish(&file).await.ok();

    let sending = |method, path| bo.api(method, path).body(rig.file(&file)).submit();
    for refused in [
        sending(Method::PUT, "/workflows/$W/draft").await,
        sending(Method::POST, "/workflows/$W/publish?dry_run=true").await,
        sending(Method::POST, "/workflows/$W/simulate").await,
        bo.publish(&file).await,
        bo.api(Method::POST, "/workflows/$W/publish").submit().await,
        bo.post("/workflows/$W/versions/1/publish", json!({})).await,
        bo.post("/workflows/$W/runs", json!({})).await,
        bo.post("/workflows/$W/runs", json!({"draft": true})).await,
        bo.put("/secrets/$NAME", json!({"value": "mine"})).await,
        bo.delete("/secrets/$NAME").await,
        bo.put("/vars/$NAME", json!({"value": "https://elsewhere.example"})).await,
    ] {
        refused.problem(403, &rig.expand("may not use the secret `$NAME`"));
    }
    ci.post("/workflows/$W/runs", json!({})).await.expect(202);
    rig.start_by_hand(json!({})).await;
    rig.runs_are("succeeded", 2).await;

    ana.put("/secrets/$NAME", json!({"value": "rotated"})).await.ok();
    assert_eq!(limit_of(rig).await, json!([ana.name, ci.name]));
    rig.put("/secrets/$NAME/limit", json!({"limited_to": null})).await.ok();
    bo.post("/workflows/$W/runs", json!({})).await.expect(202);
}

async fn a_limited_connection_is_closed_to_others(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "admin").await;
    let bo = Caller::member(rig, "bo", "admin").await;
    let mut fields = json!({"app": "http", "base_url": rig.receiver.url(), "token": "hush"});
    let open = fields.clone();
    fields["limited_to"] = json!([ana.name]);
    assert_has(&rig.connect(fields).await, json!({"limited_to": [ana.name]}));
    let file = "triggers: {in: {manual: {}}}
steps: [{name: send, http: {connection: $NAME, url: /out}}]";
    for refused in [
        bo.publish(file).await,
        bo.put("/connections/$NAME", open.clone()).await,
        bo.post("/connections/$NAME/test", json!({})).await,
        bo.post("/connections/$NAME/authorize", json!({})).await,
        bo.put("/connections/$NAME/limit", json!({"limited_to": null})).await,
        bo.delete("/connections/$NAME").await,
    ] {
        refused.problem(403, "may not use the connection");
    }
    ana.publish(file).await.ok();
    let kept = ana.put("/connections/$NAME", open.clone()).await.ok();
    assert_has(&kept, json!({"limited_to": [ana.name]}));
    ana.delete("/connections/$NAME").await.expect(204);
    assert_has(&bo.put("/connections/$NAME", open).await.ok(), json!({"limited_to": null}));
}

async fn a_retry_or_a_replay_does_not_reach_a_limited_version(rig: &Rig) {
    let bo = Caller::member(rig, "bo", "developer").await;
    let harmless = "
        triggers: {in: {webhook: {provider: none}, when: event.n > 0}}
        steps: [{name: note, log: '{{ event.missing }}'}]";
    rig.publish(harmless).await;
    let sample =
        async |event| bo.post("/workflows/$W/runs", json!({"event": event})).await.expect(202);
    let (at_a_step, at_its_trigger) = (sample(json!({"n": 1})).await, sample(json!({})).await);
    let filtered = rig.record_of(&sample(json!({"n": 0})).await).await;
    rig.runs_are("failed", 2).await;
    rig.put("/secrets/$NAME", json!({"value": "hush", "limited_to": []})).await.ok();
    rig.publish(SIGNED).await;

    let retry = |answer: &Value| format!("/runs/{}/retry", text(&answer["run"]));
    bo.post(&retry(&at_a_step), json!({"live": true})).await.problem(403, REFUSAL);
    bo.post(&retry(&at_its_trigger), json!({})).await.problem(403, REFUSAL);
    let replay = format!("/events/{}/replay", text(&filtered["id"]));
    bo.post(&replay, json!({})).await.problem(403, REFUSAL);
    let counts = bo.post("/runs/retry", json!({"workflow": rig.name, "live": true})).await.ok();
    assert_has(&counts, json!({"accepted": 0, "skipped": 2}));
    rig.post(&retry(&at_a_step), json!({"live": true})).await.ok();
    rig.run_is("succeeded", text(&at_a_step["run"])).await;
}

async fn only_an_admin_who_may_use_it_changes_a_limit(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "developer").await;
    let bo = Caller::member(rig, "bo", "admin").await;
    let (limit, to) = ("/secrets/$NAME/limit", |name: &str| json!({"limited_to": [name]}));
    rig.put(limit, to(&ana.name)).await.problem(404, "no secret");
    let both = |name: &str| json!({"value": "hush", "limited_to": [name]});
    ana.put("/secrets/$NAME", both(&ana.name)).await.problem(403, "`admin`");
    rig.put("/secrets/$NAME", both("nobody-at-all")).await.problem(422, "`nobody-at-all`");
    rig.put(limit, to(&ana.name)).await.problem(404, "no secret");

    rig.set_secret("hush").await;
    bo.put(limit, to(&ana.name)).await.ok();
    bo.put(limit, to(&bo.name)).await.problem(403, REFUSAL);
    rig.put(limit, json!({})).await.problem(422, "`limited_to`");
    ana.remove().await;
    assert_eq!(limit_of(rig).await, json!([]));
    let namesake = Caller::member(rig, "ana", "developer").await;
    namesake.publish(SIGNED).await.problem(403, REFUSAL);
}

async fn what_steers_a_limited_secret_stays_closed_when_the_file_changes(rig: &Rig) {
    let bo = Caller::member(rig, "bo", "developer").await;
    rig.put("/secrets/$NAME", json!({"value": "hush", "limited_to": []})).await.ok();
    rig.put("/secrets/$NAME_path", json!({"value": "out"})).await.ok();
    rig.put("/vars/$NAME", json!({"value": rig.receiver.url()})).await.ok();
    let steered = SIGNED.replace("$RECEIVER/out", "'{{ vars.$NAME }}/{{ secrets.$NAME_path }}'");
    rig.publish(&steered.replace("provider: none", "")).await;
    bo.post("/workflows/$W/triggers/in/token", json!({})).await.problem(403, REFUSAL);

    bo.delete("/workflows/$W").await.expect(204);
    for path in ["/vars/$NAME", "/secrets/$NAME_path"] {
        bo.put(path, json!({"value": "https://elsewhere.example"})).await.problem(403, REFUSAL);
    }
    bo.put("/vars/$NAME_other", json!({"value": 1})).await.ok();
}

async fn so_does_what_a_script_reads(rig: &Rig) {
    let bo = Caller::member(rig, "bo", "developer").await;
    rig.put("/secrets/$NAME", json!({"value": "hush", "limited_to": []})).await.ok();
    rig.put("/vars/$NAME", json!({"value": "out"})).await.ok();
    let scripted = "
        triggers: {in: {manual: {}}}
        steps:
          - {name: path, script: 'return vars[event.name]'}
          - {name: call, http: '$RECEIVER/{{ steps.path }}?key={{ secrets.$NAME }}'}";
    rig.publish(&scripted.replace("[event.name]", ".$NAME")).await;
    bo.put("/vars/$NAME", json!({"value": 1})).await.problem(403, REFUSAL);
    bo.put("/vars/$NAME_other", json!({"value": 1})).await.ok();
    rig.publish(scripted).await;
    bo.put("/vars/$NAME_other", json!({"value": 2})).await.problem(403, REFUSAL);
}
