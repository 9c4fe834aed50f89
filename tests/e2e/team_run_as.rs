//! A trigger runs as whoever first published it, and stops when they lose access.

use std::io::Write;

use serde_json::{Value, json};
use tripline_test_mocks::GitHub;

use crate::polls::{numbered, on_request};
use crate::rig::{HOUR, MINUTE, Rig, Source, Submit, assert_has, text};
use crate::team::Caller;
use crate::team_limits::SIGNED;

cases! {
    both: [
        a_removed_members_webhook_is_stopped_until_it_is_reassigned,
        a_new_limit_stops_the_triggers_of_those_left_out,
        a_version_that_names_what_its_user_may_not_use_is_stopped,
        a_stopped_poll_catches_up_once_it_is_reassigned,
    ],
    local: [
        a_stopped_schedule_fires_nothing_and_then_carries_on,
        a_stopped_app_trigger_keeps_its_subscription_and_its_events,
        a_stopped_file_trigger_keeps_its_files_and_repeats_none,
    ],
}

const REASSIGN: &str = "/workflows/$W/triggers/in/reassign";

fn file(trigger: &str, output: &str) -> String {
    format!("triggers: {{in: {{{trigger}}}}}\nsteps: [{{name: note, log: '{{{{ {output} }}}}'}}]")
}

/// The stop is in force when the call that caused it has answered, so this does not wait.
async fn is_stopped(rig: &Rig, words: &str) -> Value {
    let row = rig.list("/triggers?workflow=$W&state=stopped").await[0].take();
    let problem = text(&row["problem"]);
    assert!(problem.contains(words) && problem.contains("reassign"), "{row}");
    row
}

async fn reassign(rig: &Rig) {
    let row = json!({"state": "listening", "run_as": "owner"});
    assert_has(&rig.act(REASSIGN).await.ok(), row);
}

async fn a_removed_members_webhook_is_stopped_until_it_is_reassigned(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "developer").await;
    ana.publish(&file("webhook: {provider: none}, when: 'false'", "1")).await.ok();
    let filtered = rig.decide("in", json!({"id": 1})).await;
    rig.publish(&file("webhook: {provider: none}", "event.id")).await;
    rig.trigger_becomes(json!({"run_as": ana.name, "state": "listening"})).await;

    ana.remove().await;
    rig.hook("in").json(&json!({"id": 2})).submit().await.problem(409, "stopped");
    is_stopped(rig, "is no longer a member").await;
    let replay = format!("/events/{}/replay", text(&filtered["id"]));
    rig.act(&replay).await.problem(409, "stopped");
    rig.logged("in", "Stopped").await;
    rig.notified(&["stopped"]).await;

    // Neither a namesake, nor a switch, nor a new version is a reassignment.
    Caller::member(rig, "ana", "developer").await;
    rig.act("/workflows/$W/triggers/in/off").await.ok();
    rig.act("/workflows/$W/triggers/in/on").await.ok();
    let published = rig.publish(&file("webhook: {provider: none}, title: Again", "event.id")).await;
    assert!(text(&published["warnings"][0]).contains("is stopped"), "{published}");
    is_stopped(rig, &ana.name).await;

    rig.post(REASSIGN, json!({"run_as": "nobody-at-all"})).await.problem(422, "neither a member");
    rig.act("/workflows/$W/triggers/out/reassign").await.problem(404, "`out`");
    reassign(rig).await;
    rig.act(&replay).await.expect(202);
    rig.fired([1]).await;
    rig.send("in", json!({"id": 3})).await;
    rig.fired([1, 3]).await;
}

async fn a_new_limit_stops_the_triggers_of_those_left_out(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "developer").await;
    let bo = Caller::member(rig, "bo", "developer").await;
    rig.set_secret("hush").await;
    ana.publish(SIGNED).await.ok();
    rig.put("/secrets/$NAME/limit", json!({"limited_to": [ana.name, bo.name]})).await.ok();
    rig.run_to("succeeded", "in", json!({})).await;

    rig.put("/secrets/$NAME/limit", json!({"limited_to": [bo.name]})).await.ok();
    rig.hook("in").submit().await.problem(409, "stopped");
    is_stopped(rig, "may not use the secret").await;
    rig.post(REASSIGN, json!({"run_as": ana.name})).await.problem(409, "may not use");
    let row = json!({"state": "listening", "problem": null, "run_as": bo.name});
    assert_has(&rig.post(REASSIGN, json!({"run_as": bo.name})).await.ok(), row);
    rig.run_to("succeeded", "in", json!({})).await;
}

async fn a_version_that_names_what_its_user_may_not_use_is_stopped(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "developer").await;
    ana.publish(&file("webhook: {provider: none}", "1")).await.ok();
    rig.put("/secrets/$NAME", json!({"value": "hush", "limited_to": []})).await.ok();
    let rehearsed = rig.publishing(SIGNED).query(&[("dry_run", true)]).submit().await.ok();
    assert!(text(&rehearsed["warnings"][0]).contains("is stopped"), "{rehearsed}");
    rig.run_to("succeeded", "in", json!({})).await;
    rig.publish(SIGNED).await;
    is_stopped(rig, "may not use the secret").await;
}

async fn a_stopped_poll_catches_up_once_it_is_reassigned(rig: &Rig) {
    let (source, ci) = (Source::start().await, Caller::organisation(rig, "ci", "developer").await);
    source.set(numbered(1..=1));
    ci.publish(&Rig::poll_file(&on_request(&source, ""))).await.ok();
    rig.checks(1).await;
    ci.remove().await;
    is_stopped(rig, "has been revoked").await;
    source.add(numbered(2..=3));
    rig.act("/workflows/$W/triggers/in/check").await.problem(409, "stopped");
    reassign(rig).await;
    rig.fired(2..=3).await;
}

async fn a_stopped_schedule_fires_nothing_and_then_carries_on(rig: &Rig) {
    let ana = Caller::member(rig, "ana", "developer").await;
    let hourly = file("schedule: {every: 1h, missed: all}", "1");
    // It shows when the clock's jump has been dealt with.
    let witness = rig.sibling().await;
    ana.publish(&hourly).await.ok();
    witness.publish(&hourly).await;
    rig.runs_are("succeeded", 1).await;
    witness.runs_are("succeeded", 1).await;

    ana.remove().await;
    assert_has(&is_stopped(rig, &ana.name).await, json!({"next_at": null}));
    rig.local().jump(2 * HOUR + MINUTE);
    witness.runs_are("succeeded", 3).await;
    reassign(rig).await;
    rig.local().jump(HOUR);
    witness.runs_are("succeeded", 4).await;
    rig.runs_are("succeeded", 2).await;
}

async fn a_stopped_app_trigger_keeps_its_subscription_and_its_events(rig: &Rig) {
    const REPOSITORY: &str = "Codertocat/Hello-World";
    let github = GitHub::start().await;
    rig.connect_app("github", github.token_fields()).await;
    let ana = Caller::member(rig, "ana", "developer").await;
    let app =
        format!("app: {{connection: $NAME, event: push, filter: {{repository: {REPOSITORY}}}}}");
    ana.publish(&file(&app, "event.after")).await.ok();
    let push = async |after: &str| {
        let event = json!({"after": after, "repository": {"full_name": REPOSITORY}});
        github.send(REPOSITORY, "push", &event.to_string()).await
    };

    rig.put("/connections/$NAME/limit", json!({"limited_to": []})).await.ok();
    is_stopped(rig, "may not use the connection").await;
    let hooks = github.hooks();
    rig.local().jump(HOUR);
    rig.publish(&file(&format!("{app}, title: Again"), "event.after")).await;
    assert_eq!((push("while stopped").await, github.hooks()), (vec![202], hooks));
    let held = rig.list_becomes("/events", json!([{"outcome": "paused"}])).await;
    assert!(text(&held[0]["reason"]).contains("stopped"), "{held}");

    reassign(rig).await;
    rig.act(&format!("/events/{}/replay", text(&held[0]["id"]))).await.expect(202);
    assert_eq!(push("afterwards").await, [202]);
    rig.fired(["while stopped", "afterwards"]).await;
}

async fn a_stopped_file_trigger_keeps_its_files_and_repeats_none(rig: &Rig) {
    let (agent, ana) = (rig.agent().await, Caller::member(rig, "ana", "developer").await);
    let watching =
        agent.expand(&file("file: {agent: $AGENT, folder: '$DIR', settle: 1s}", "event.name"));
    ana.publish(&watching).await.ok();
    agent.write("first", "x");
    rig.fired(["first"]).await;

    ana.remove().await;
    is_stopped(rig, &ana.name).await;
    std::fs::OpenOptions::new()
        .append(true)
        .open(agent.path("first"))
        .unwrap()
        .write_all(b"y")
        .unwrap();
    agent.write("second", "x");
    let kept = rig.list_becomes("/events?workflow=$W&outcome=paused", json!([{}])).await;
    assert!(text(&kept[0]["reason"]).contains("stopped"), "{kept}");

    reassign(rig).await;
    agent.write("third", "x");
    rig.fired(["first", "third"]).await;
    rig.act(&format!("/events/{}/replay", text(&kept[0]["id"]))).await.expect(202);
    rig.fired(["first", "third", "second"]).await;
}
