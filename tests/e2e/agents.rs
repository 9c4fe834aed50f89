//! Agents: their keys, and their file and hotkey triggers.

use std::fs;
use std::io::Write;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tripline_test_servers::desktop::Xvfb;

use crate::rig::{Agent, HOUR, Rig, Submit, assert_has, column, text};

cases! {
    both: [
        an_agent_sends_a_file_and_does_a_task,
        agents_are_added_grouped_rekeyed_and_removed,
        a_key_serves_only_its_own_agent,
        f27_a_file_is_sent_once_it_is_whole_and_also_after_downtime,
        f28_a_folder_may_be_missing_and_come_back,
        f45_f46_new_contents_start_another_run,
        a_run_that_rewrites_its_file_does_not_start_itself,
        odd_names_stay_plain_text,
        a_folder_that_is_not_allowed_is_the_triggers_problem,
    ],
    local: [
        a_key_press_starts_a_run,
        an_outage_loses_and_doubles_nothing,
        events_that_waited_for_an_hour_are_dropped_and_can_be_replayed,
        a_pause_is_deaf_and_a_new_version_repeats_nothing,
        pauses_lose_no_file_that_came_between_them_while_the_agent_was_off,
        a_second_process_takes_the_agent_over,
    ],
}

const SYNC: &str = "/v1/agent/sync";
const EVENTS: &str = "/v1/agent/events";
const FILES: &str = "
    triggers: {in: {file: {agent: $AGENT, folder: '$DIR/in', settle: 1s}}}
    steps: [{name: note, log: '{{ event.name }}'}]";

async fn watching(rig: &Rig) -> Agent<'_> {
    let agent = rig.agent().await;
    agent.write("in/before.txt", "old");
    assert_eq!(rig.publish(&agent.expand(FILES)).await["warnings"], json!([]));
    agent
}

/// Waits until the runs are those for exactly these files, in any order.
async fn sent(rig: &Rig, names: &[&str]) {
    let outputs = column(&rig.runs_are("succeeded", names.len()).await, "/output");
    let mut seen: Vec<_> = outputs.as_array().unwrap().iter().map(text).collect();
    let mut names = names.to_vec();
    seen.sort();
    names.sort();
    assert_eq!(seen, names);
}

async fn an_agent_sends_a_file_and_does_a_task(rig: &Rig) {
    let agent = rig.agent().await;
    agent.write("in/before.csv", "old");
    let file = "
        agent: $AGENT
        triggers: {in: {file: {agent: $AGENT, folder: '$DIR/in', pattern: '*.csv', settle: 1s}}}
        steps: [{name: read, command: [cat, '{{ event.path }}']}]";
    rig.publish(&agent.expand(file)).await;
    agent.write("in/other.txt", "no");
    agent.write("in/orders.CSV", "a,b\n");
    let output = json!({"code": 0, "stdout": "a,b\n", "stderr": ""});
    let run = json!({"agent": agent.name, "output": output, "started_by": {"kind": "file"}});
    assert_has(&rig.runs_are("succeeded", 1).await, json!([run]));
    let payload = json!({"name": "orders.CSV", "path": agent.path("in/orders.CSV"), "size": 4});
    rig.list_becomes("/events?workflow=$W", json!([{"payload": payload}])).await;
    let listens_to = agent.expand("*.csv in $DIR/in");
    rig.trigger_becomes(json!({"agent": agent.name, "listens_to": listens_to, "problem": null}))
        .await;
    agent.is("idle").await;

    agent.stop().await;
    assert_has(&rig.get("/agents/$W-a").await.ok(), json!({"state": "offline"}));
    rig.problem_says("is not connected").await;
}

async fn agents_are_added_grouped_rekeyed_and_removed(rig: &Rig) {
    let mut agent = rig.add_agent("a", &["office"]).await;
    assert_has(&agent.is("offline").await, json!({"groups": ["office"], "seen_at": null}));
    rig.post("/agents", json!({"name": agent.name})).await.problem(409, "already");
    rig.post("/agents", json!({"name": "Not This"})).await.problem(422, "lower-case");
    rig.put("/agents/$W-a", json!({"groups": ["a/b"]})).await.problem(422, "group");
    rig.act("/agents/$W-b/key").await.problem(404, "no agent");
    let regrouped = rig.put("/agents/$W-a", json!({"groups": ["x", "y"]})).await.ok();
    assert_has(&regrouped, json!({"groups": ["x", "y"]}));
    let file = "agent: $W-b\ntriggers: {in: {manual: {}}}\nsteps: [{name: a, command: [cat]}]";
    assert!(text(&rig.publish(file).await["warnings"][0]).contains("tripline agents add"));

    agent.start();
    assert_has(&agent.is("idle").await, json!({"system": std::env::consts::OS}));
    let new = rig.act("/agents/$W-a/key").await.ok();
    assert!(agent.sent_away().await.contains("revoked"));
    agent.settings.key = text(&new["key"]).to_owned();
    let listed = rig.list("/agents").await.to_string();
    assert!(listed.contains(&agent.name) && !listed.contains(&agent.settings.key));
    if rig.scaled(true, false) {
        assert!(!rig.local().has_recorded(&agent.settings.key));
    }
    agent.start();
    rig.delete("/agents/$W-a").await.expect(204);
    assert!(agent.sent_away().await.contains("revoked"));
    rig.get("/agents/$W-a").await.problem(404, "no agent");
}

async fn a_key_serves_only_its_own_agent(rig: &Rig) {
    let (own, other) = (rig.add_agent("a", &[]).await, rig.add_agent("b", &[]).await);
    let file = "
        agent: $AGENT
        triggers: {in: {file: {agent: $AGENT, folder: '$DIR'}}, hook: {webhook: {}}}
        steps: [{name: read, command: [cat]}]";
    rig.publish(&own.expand(file)).await;
    let call = async |agent: &Agent<'_>, method, path: &str, body: Value| {
        rig.bare(method, path).bearer_auth(&agent.settings.key).json(&body).submit().await
    };
    let presence = json!({"session": "s", "system": "test", "problems": []});
    let sync = async |agent| call(agent, Method::POST, SYNC, presence.clone()).await.ok();
    let sighting = |id: &str, trigger: &str| {
        let (since, event) = (rig.now(), json!({"name": id}));
        let seen = json!({"id": id, "workflow": rig.name, "trigger": trigger, "since": since, "event": event});
        json!({"events": [seen], "dropped": []})
    };
    call(&own, Method::GET, "/v1/runs", json!({})).await.problem(401, "key");
    rig.post("/agent/sync", presence.clone()).await.problem(401, "an agent's key");
    assert_has(&sync(&other).await, json!({"watches": []}));
    assert_has(&sync(&own).await, json!({"watches": [{"trigger": "in"}]}));

    call(&other, Method::POST, EVENTS, sighting("not-its-trigger", "in")).await.expect(204);
    call(&own, Method::POST, EVENTS, sighting("not-a-file", "hook")).await.expect(204);
    call(&own, Method::POST, EVENTS, sighting("good", "in")).await.expect(204);
    let orders = rig.until("a task", async || sync(&own).await, |it| it["task"].is_object()).await;
    assert_has(&sync(&other).await, json!({"task": null}));
    let task = format!("/v1/agent/tasks/{}", text(&orders["task"]["id"]));
    let input = format!("{task}/input/0");
    call(&other, Method::GET, &input, json!({})).await.problem(404, "no such task");
    call(&other, Method::POST, &task, json!({"done": "theirs"})).await.expect(204);
    assert_has(&call(&own, Method::GET, &input, json!({})).await.ok(), json!({"command": {}}));
    call(&own, Method::POST, &task, json!({"done": "ours"})).await.expect(204);
    call(&own, Method::POST, &task, json!({"failed": "too late"})).await.expect(204);
    call(&own, Method::GET, &input, json!({})).await.problem(404, "over");
    assert_has(&rig.runs_are("succeeded", 1).await, json!([{"output": "ours"}]));
    rig.list_becomes("/events?workflow=$W", json!([{"payload": {"name": "good"}}])).await;
}

async fn f27_a_file_is_sent_once_it_is_whole_and_also_after_downtime(rig: &Rig) {
    let agent = watching(rig).await;
    agent.write("in/first", "");
    sent(rig, &["first"]).await;
    let path = agent.path("in/a.csv");
    let copy = tokio::task::spawn_blocking(|| {
        let mut file = fs::File::create(path).unwrap();
        for _ in 0..5 {
            file.write_all(&[b'x'; 1000]).unwrap();
            std::thread::sleep(Duration::from_millis(300));
        }
    });
    copy.await.unwrap();
    sent(rig, &["first", "a.csv"]).await;
    rig.list_becomes("/events?workflow=$W", json!([{"payload": {"size": 5000}}, {}])).await;

    agent.stop().await;
    agent.write("in/b.csv", "b");
    agent.start();
    sent(rig, &["first", "a.csv", "b.csv"]).await;
    // `a.csv` would have come in the same batch, and been counted as a duplicate at least.
    let events = rig.list("/events?workflow=$W").await;
    assert_eq!(column(&events, "/duplicates"), json!([0, 0, 0]));
}

async fn f28_a_folder_may_be_missing_and_come_back(rig: &Rig) {
    let agent = rig.agent().await;
    rig.publish(&agent.expand(FILES)).await;
    rig.problem_says("does not exist").await;
    agent.write("in/x.txt", "x");
    sent(rig, &["x.txt"]).await;
    rig.trigger_becomes(json!({"state": "listening", "problem": null})).await;

    fs::remove_dir_all(agent.path("in")).unwrap();
    rig.problem_says("does not exist").await;
    agent.write("in/fleeting.txt", "gone before it settles");
    agent.write("in/y.txt", "y");
    fs::remove_file(agent.path("in/fleeting.txt")).unwrap();
    sent(rig, &["x.txt", "y.txt"]).await;
    rig.trigger_becomes(json!({"problem": null})).await;
}

async fn f45_f46_new_contents_start_another_run(rig: &Rig) {
    let agent = rig.agent().await;
    let file = "
        triggers: {in: {file: {agent: $AGENT, folder: '$DIR', settle: 1s}}}
        steps:
          - {name: slow, if: event.size == 0, sleep: 1d}
          - {name: note, log: '{{ event.size }} bytes'}";
    rig.publish(&agent.expand(file)).await;
    agent.write("scan.pdf", "");
    rig.runs_are("waiting", 1).await;
    agent.write("scan.pdf", &"x".repeat(5000));
    let full = json!({"status": "succeeded", "output": "5000 bytes"});
    rig.list_becomes("/runs?workflow=$W", json!([full, {"status": "waiting"}])).await;
    // Files are dated by a clock that ticks only every few milliseconds.
    tokio::time::sleep(Duration::from_millis(50)).await;
    agent.write("scan.pdf", &"y".repeat(6000));
    rig.list_becomes("/runs?workflow=$W", json!([{"output": "6000 bytes"}, full, {}])).await;
}

async fn a_run_that_rewrites_its_file_does_not_start_itself(rig: &Rig) {
    let agent = rig.agent().await;
    // It writes in place, waits to be let go, and ends by renaming another file over its own.
    let file = r#"
        agent: $AGENT
        triggers: {in: {file: {agent: $AGENT, folder: '$DIR/in', settle: 1s}}}
        steps:
          - name: edit
            command: [sh, -c, 'echo begun >"$0"; until [ -e "$1" ]; do sleep 0.1; done; sed -i s/begun/done/ "$0"', '{{ event.path }}', '$DIR/go']"#;
    rig.publish(&agent.expand(file)).await;
    let outcomes = async |outcomes: &[&str]| {
        let events: Value = outcomes.iter().map(|outcome| json!({"outcome": outcome})).collect();
        rig.list_becomes("/events?workflow=$W", events).await
    };
    agent.write("in/a", "first");
    outcomes(&["skipped", "started"]).await;
    agent.write("go", "");
    let events = outcomes(&["skipped", "skipped", "started"]).await;
    assert!(text(&events[0]["reason"]).contains(text(&events[2]["id"])));
    rig.runs_are("succeeded", 1).await;

    agent.write("in/a", "second");
    rig.runs_are("succeeded", 2).await;
}

async fn odd_names_stay_plain_text(rig: &Rig) {
    let agent = rig.agent().await;
    let file = "
        agent: $AGENT
        triggers: {in: {file: {agent: $AGENT, folder: '$DIR', settle: 1s}}}
        steps:
          - {name: read, command: [cat, '{{ event.path }}']}
          - {name: echo, command: [printf, '%s', '{{ event.name }}']}
          - {name: note, log: '{{ steps.read.stdout == steps.echo.stdout ? event.name : \"\" }}'}";
    rig.publish(&agent.expand(file)).await;
    let names = [
        "two  words .txt",
        "請求書 فاتورة 🧾.pdf",
        "it's \"quoted\"; $(echo no) `x` *",
        "..a..\\..",
        "--help",
        "{{ run.id }}\nline %s",
    ];
    let names = &names[..rig.scaled(6, 3)];
    names.iter().for_each(|name| agent.write(name, name));
    sent(rig, names).await;
}

async fn a_folder_that_is_not_allowed_is_the_triggers_problem(rig: &Rig) {
    let agent = rig.agent().await;
    rig.publish(&agent.expand(&FILES.replace("$DIR/in", "$DIR/../other"))).await;
    agent.write("../other/a.txt", "a");
    rig.problem_says("is not allowed on this agent").await;
    rig.publish(&agent.expand(FILES)).await;
    agent.write("in/b.txt", "b");
    sent(rig, &["b.txt"]).await;
}

async fn a_key_press_starts_a_run(rig: &Rig) {
    let (desktop, mut agent) = (Xvfb::start(None), rig.add_agent("a", &[]).await);
    agent.settings.display = Some(desktop.display());
    agent.start();
    let file = "
        triggers: {in: {hotkey: {agent: $AGENT, keys: shift+CTRL+a}}}
        steps: [{name: note, log: '{{ event.keys }}'}]";
    rig.publish(&agent.expand(file)).await;
    rig.local().relay().more_calls(SYNC, 3).await;
    rig.trigger_becomes(json!({"listens_to": "Ctrl+Shift+A", "problem": null})).await;
    desktop.xdotool("key ctrl+a ctrl+shift+a ctrl+shift+a");
    sent(rig, &["Ctrl+Shift+KeyA"; 2]).await;

    let rival = rig.sibling().await;
    rival.publish(&agent.expand(file)).await;
    rival.problem_says("is held by the trigger `in`").await;
}

async fn an_outage_loses_and_doubles_nothing(rig: &Rig) {
    let (agent, relay) = (watching(rig).await, rig.local().relay());
    relay.lose_answers(Some(EVENTS));
    agent.write("in/a", "its answer is lost");
    sent(rig, &["a"]).await;
    relay.more_calls(EVENTS, 1).await;
    rig.local().crash().await;
    relay.lose_answers(None);

    agent.write("in/b", "the server is down");
    relay.more_calls(SYNC, 3).await;
    agent.kill().await;
    agent.write("in/c", "so is the agent");
    agent.start();
    relay.more_calls(SYNC, 3).await;
    rig.local().start().await;
    sent(rig, &["a", "b", "c"]).await;
    rig.fired(["a", "b", "c"]).await;
    assert_eq!(rig.list("/events?workflow=$W").await.as_array().unwrap().len(), 3);
}

async fn events_that_waited_for_an_hour_are_dropped_and_can_be_replayed(rig: &Rig) {
    let (mut agent, relay) = (watching(rig).await, rig.local().relay());
    relay.more_calls(SYNC, 2).await;
    rig.local().stop().await;
    agent.write("in/stale", "");
    relay.calls(EVENTS, 1).await;
    agent.stop().await;
    agent.settings.clock = std::sync::Arc::new(|| jiff::Timestamp::now() + HOUR);
    agent.write("in/fresh", "");
    rig.local().start().await;
    agent.start();
    rig.logged("in", "dropped 1 event").await;
    sent(rig, &["fresh"]).await;
    let stale = json!([{"payload": {"name": "stale"}, "run": null}]);
    let dropped = rig.list_becomes("/events?workflow=$W&outcome=dropped", stale).await;
    rig.act(&format!("/events/{}/replay", text(&dropped[0]["id"]))).await.expect(202);
    sent(rig, &["fresh", "stale"]).await;
}

async fn a_pause_is_deaf_and_a_new_version_repeats_nothing(rig: &Rig) {
    let (agent, relay) = (watching(rig).await, rig.local().relay());
    agent.write("in/a", "");
    sent(rig, &["a"]).await;
    agent.stop().await;
    agent.write("in/b", "");
    rig.publish(&agent.expand(&FILES.replace("name: note", "name: renamed"))).await;
    agent.start();
    sent(rig, &["a", "b"]).await;

    rig.act("/workflows/$W/pause").await.ok();
    relay.more_calls(SYNC, 2).await;
    agent.write("in/during", "");
    rig.act("/workflows/$W/resume").await.ok();
    agent.write("in/c", "");
    sent(rig, &["a", "b", "c"]).await;
}

async fn pauses_lose_no_file_that_came_between_them_while_the_agent_was_off(rig: &Rig) {
    let agent = watching(rig).await;
    agent.write("in/a", "");
    sent(rig, &["a"]).await;
    agent.stop().await;
    // Files are dated by a clock that ticks only every few milliseconds.
    let tick = async || tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    for name in ["b", "c"] {
        agent.write(&format!("in/{name}"), "");
        rig.act("/workflows/$W/pause").await.ok();
        tick().await;
        agent.write(&format!("in/after-{name}"), "");
        tick().await;
        rig.act("/workflows/$W/resume").await.ok();
        tick().await;
    }
    agent.start();
    agent.write("in/d", "");
    sent(rig, &["a", "b", "c", "d"]).await;
}

async fn a_second_process_takes_the_agent_over(rig: &Rig) {
    let (first, mut second) = (rig.agent().await, rig.add_agent("b", &[]).await);
    second.settings.key.clone_from(&first.settings.key);
    second.start();
    assert!(first.sent_away().await.contains("another process"));
    let file = "agent: $W-a\ntriggers: {in: {webhook: {}}}\nsteps: [{name: a, command: [cat]}]";
    rig.publish(file).await;
    rig.run_to("succeeded", "in", json!({})).await;
}
