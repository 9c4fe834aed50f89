//! The `sql`, `email` and `script` steps, a command's input and agent, and holidays, through the whole engine.

use serde_json::{Value, json};
use tripline_test_servers::mailpit::{Mailpit, PASSWORD, Security};
use tripline_test_servers::postgres;

use crate::rig::{HOUR, Rig, Submit, column, text};

cases! {
    both: [
        a_row_is_written_and_a_mail_sent,
        a_script_that_runs_wild_fails_its_own_step,
        a_command_gets_its_input_and_a_secret_that_no_record_keeps,
    ],
    local: [a_run_lends_its_agent_and_gets_the_same_one_back, branches_take_turns_on_their_agent, holidays_follow_their_var],
}

async fn a_row_is_written_and_a_mail_sent(rig: &Rig) {
    let (database, mail) = (postgres::database(), Mailpit::start(Security::StartTls));
    database.run("create table paid (id serial, name text)");
    rig.connect(json!({"app": "postgres", "url": database.url(), "writable": true})).await;
    let outbox = json!({"app": "smtp", "url": mail.url(), "password": PASSWORD, "from": "shop@example.com", "ca": mail.ca()});
    rig.put("/connections/$W-mail", outbox).await.ok();
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - {name: row, sql: {connection: $NAME, query: 'insert into paid (name) values ({{ event.name }}) returning id'}}
          - {name: mail, email: {connection: $W-mail, to: ana@example.com, subject: '{{ event.name }}', text: 'No. {{ steps.row.rows[0].id }}'}}",
    )
    .await;
    rig.run_to("succeeded", "in", json!({"name": "O'Neil"})).await;
    assert_eq!(database.run("select name from paid").trim(), "O'Neil");
    let message: Value = serde_json::from_str(&mail.ask("GET", "message/latest", "")).unwrap();
    assert_eq!((text(&message["Subject"]), text(&message["Text"]).trim()), ("O'Neil", "No. 1"));
}

async fn a_script_that_runs_wild_fails_its_own_step(rig: &Rig) {
    let file = "
        triggers: {in: {webhook: {}}}
        steps:
          - {name: deep, on_error: continue, script: 'const f = () => f() + 1; return f()'}
          - {name: wide, on_error: continue, script: 'const all = []; for (;;) all.push(new Uint8Array(1e6))'}
          - {name: fine, script: 'return [steps.deep.error, steps.wide.error]'}";
    rig.publishing(&file.replace("return f()", "return f("))
        .submit()
        .await
        .problem(422, "script is not valid");
    rig.publish(file).await;
    let output = rig.run_to("succeeded", "in", json!({})).await["output"].take();
    assert!(text(&output[0]).contains("stack") && text(&output[1]).contains("64 MB"), "{output}");
}

async fn a_command_gets_its_input_and_a_secret_that_no_record_keeps(rig: &Rig) {
    let agent = rig.agent().await;
    rig.set_secret("hunter-2-hunter").await;
    let file = agent.expand(
        r#"
        agent: $AGENT
        triggers: {in: {webhook: {}}}
        steps:
          - name: run
            command: [sh, -c, 'echo "$TOKEN" | tee "$1"; cat', sh, $DIR/seen]
            stdin: "Hello, {{ event.name }}"
            env: {TOKEN: "{{ event.name }}:{{ secrets.$NAME }}"}"#,
    );
    rig.publish(&file).await;
    let run = rig.run_to("succeeded", "in", json!({"name": "Ana"})).await;
    assert_eq!(run["output"]["stdout"], "Ana:[secret]\nHello, Ana");
    agent.has_lines("seen", &["Ana:hunter-2-hunter"]).await;
    rig.publish(&file.replace("{TOKEN:", "{LD_PRELOAD:")).await;
    let run = rig.run_to("failed", "in", json!({"name": "Ana"})).await;
    assert!(text(&run["error"]["message"]).contains("allow it with --env"), "{run}");
}

async fn a_run_lends_its_agent_and_gets_the_same_one_back(rig: &Rig) {
    let [first, second] =
        [rig.add_agent("a", &["$W-pool"]).await, rig.add_agent("b", &["$W-pool"]).await];
    first.start();
    first.is("idle").await;
    rig.publish(
        "
        agent: $W-pool
        triggers: {in: {webhook: {}}}
        checkpoints: {go: {webhook: {}}}
        overlap: {limit: 10, max_wait: 10m}
        steps:
          - {name: before, command: [printf, one]}
          - {name: hold, if: event.waits, wait: {for: go}}
          - {name: after, command: [printf, two]}",
    )
    .await;
    let id = rig.start("in", json!({"waits": true})).await;
    let path = format!("/runs/{id}");
    rig.becomes(&path, json!({"steps": [{}, {"status": "waiting"}]})).await;
    assert_eq!(rig.run_to("succeeded", "in", json!({"waits": false})).await["agent"], first.name);

    first.stop().await;
    second.start();
    second.is("idle").await;
    rig.send("go", json!({})).await;
    let waits_for_it =
        json!({"status": "waiting", "waiting_for": format!("an agent of `{}`", first.name)});
    rig.becomes(&path, waits_for_it.clone()).await;
    rig.pass(2 * HOUR).await;
    rig.run_to("succeeded", "in", json!({"waits": false})).await;
    rig.becomes(&path, waits_for_it).await;
    first.start();
    assert_eq!(rig.run_is("succeeded", &id).await["agent"], first.name);
}

async fn branches_take_turns_on_their_agent(rig: &Rig) {
    let agent = rig.agent().await;
    let file = "
        agent: $AGENT
        triggers: {in: {webhook: {}}}
        steps:
          - name: all
            for_each: [1, 2]
            concurrency: 2
            parallel:
              - {name: left, command: [printf, 'l{{ item }}'], output: result.stdout}
              - {name: right, command: [printf, 'r{{ item }}'], output: result.stdout}";
    rig.publish(&agent.expand(file)).await;
    let output = json!([{"left": "l1", "right": "r1"}, {"left": "l2", "right": "r2"}]);
    assert_eq!(rig.run_to("succeeded", "in", json!({})).await["output"], output);
}

async fn holidays_follow_their_var(rig: &Rig) {
    let set = async |days: Value| rig.put("/vars/$NAME", json!({"value": days})).await;
    let file = "
        triggers: {in: {schedule: {daily: '09:00', timezone: UTC, except: '{{ vars.$NAME }}', missed: all}}}
        steps: [{name: day, set: '{{ event.scheduled_at }}'}]";
    set(json!("none")).await.ok();
    rig.publishing(file).submit().await.problem(422, "not a list of dates");
    set(json!(["2027-01-04", "2027-01-05"])).await.ok();
    rig.publish(file).await;
    set(json!(["tomorrow"])).await.problem(422, "is not a date");
    rig.delete("/vars/$NAME").await.problem(409, "`except`");
    set(json!(["2027-01-05", "2027-01-06"])).await.ok();
    rig.local().jump_to("2027-01-07T10:00:00Z");
    let days = column(&rig.runs_are("succeeded", 2).await, "/output");
    assert_eq!(days, json!(["2027-01-07T09:00:00Z", "2027-01-04T09:00:00Z"]));
}
