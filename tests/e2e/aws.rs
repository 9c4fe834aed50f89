//! What only the deployed stack has: the AWS steps, the bus, the table and the dead-letter queues.

macro_rules! stack_cases {
    ($($case:ident),* $(,)?) => {
        mod stack {
            $(#[test] fn $case() { crate::rig::on_the_stack(super::$case) })*
        }
    };
}

mod account;
mod attachments;
mod queries;
mod rules;

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::{HeaderMap, Method};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_engine::{Engine, HookRequest, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets};
use tripline_ports::{Error, Outgoing, Queue, SystemClock, SystemEntropy};
use tripline_tests::stack::{ACCOUNT, REGION};

use self::account::{Account, Mailbox, STACK, arn};
use crate::rig::{Rig, SECOND, Submit, assert_has, has, text, time};

stack_cases![
    a_function_gives_its_result_or_its_failure,
    an_execution_is_waited_for,
    a_failed_execution_is_run_again_only_with_retry,
    cancelling_a_run_stops_its_execution,
    messages_reach_standard_and_fifo_queues,
    an_event_reaches_a_bus,
    a_publish_refuses_unlisted_targets_and_the_stack_itself,
    failed_runs_and_announced_ones_reach_the_stacks_bus,
    a_run_reads_plainly_in_the_table,
    a_body_that_the_gateway_damaged_is_refused,
    a_dead_letter_is_decided_again,
    a_dead_letter_that_still_fails_is_recorded_as_dead,
    the_poll_function_checks_an_api_and_takes_its_dead_letters,
    a_schedule_is_driven_by_the_templates_rule,
];

/// A workflow of one step, given its keys after `name`.
fn one_step(keys: &str) -> String {
    format!("triggers: {{in: {{webhook: {{}}}}}}\nsteps: [{{name: call, {keys}}}]")
}

async fn arrives(rig: &Rig, mailbox: &Mailbox, wanted: Value) -> Value {
    let look = async || mailbox.messages().await;
    rig.until(&wanted.to_string(), look, |seen| has(seen, &wanted)).await
}

async fn executions_become(rig: &Rig, account: &Account, machine: &str, wanted: &[&str]) {
    let look = async || account.executions(machine).await;
    rig.until(&format!("executions {wanted:?}"), look, |seen| *seen == json!(wanted)).await;
}

#[track_caller]
fn assert_failed_with(run: &Value, attempts: u32, words: &str) {
    assert_has(run, json!({"steps": [{"status": "failed", "attempts": attempts}]}));
    assert!(text(&run["error"]["message"]).contains(words), "`{words}` is not in {run}");
}

async fn a_function_gives_its_result_or_its_failure(rig: &Rig) {
    let function = Account::open().await.function().await;
    rig.publish(&one_step(&format!("lambda: {{function: '{function}'}}"))).await;
    let run = rig.run_to("succeeded", "in", json!({"among": 8})).await;
    assert_eq!(run["output"], json!({"share": 1.5}));
    let run = rig.run_to("failed", "in", json!({"among": 0})).await;
    assert_failed_with(&run, 1, "division by zero");

    rig.publish(&one_step(&format!("lambda: {{function: '{function}-missing'}}"))).await;
    assert_failed_with(&rig.run_to("failed", "in", json!({})).await, 1, "ResourceNotFound");
}

async fn an_execution_is_waited_for(rig: &Rig) {
    let account = Account::open().await;
    let machine = account.state_machine(json!({"Type": "Wait", "Seconds": 3, "End": true})).await;
    let input = "{order: '{{ event.id }}'}";
    let step = format!("step_functions: {{state_machine: '{machine}', input: {input}}}");
    rig.publish(&one_step(&step)).await;
    let run = rig.run_to("succeeded", "in", json!({"id": 17})).await;
    assert_has(&run, json!({"output": {"order": 17}, "steps": [{"attempts": 1}]}));
    assert_eq!(account.executions(&machine).await, json!(["SUCCEEDED"]));
}

async fn a_failed_execution_is_run_again_only_with_retry(rig: &Rig) {
    let account = Account::open().await;
    let state = json!({"Type": "Fail", "Error": "OutOfStock", "Cause": "none left"});
    let machine = account.state_machine(state).await;
    let step = format!("step_functions: {{state_machine: '{machine}'}}");
    rig.publish(&one_step(&step)).await;
    assert_failed_with(&rig.run_to("failed", "in", json!({})).await, 1, "OutOfStock: none left");
    assert_eq!(account.executions(&machine).await, json!(["FAILED"]));

    rig.publish(&one_step(&format!("{step}, retry: {{attempts: 2, delay: 1s}}"))).await;
    assert_failed_with(&rig.run_to("failed", "in", json!({})).await, 2, "OutOfStock");
    assert_eq!(account.executions(&machine).await, json!(["FAILED", "FAILED", "FAILED"]));
}

async fn cancelling_a_run_stops_its_execution(rig: &Rig) {
    let account = Account::open().await;
    let machine = account.state_machine(json!({"Type": "Wait", "Seconds": 600, "End": true})).await;
    rig.publish(&one_step(&format!("step_functions: {{state_machine: '{machine}'}}"))).await;
    let id = rig.start("in", json!({})).await;
    for stopped in [&["ABORTED"][..], &["ABORTED", "ABORTED"]] {
        if stopped.len() > 1 {
            rig.act(&format!("/runs/{id}/retry")).await.ok();
        }
        executions_become(rig, &account, &machine, &[&stopped[1..], &["RUNNING"]].concat()).await;
        rig.run_is("waiting", &id).await;
        rig.act(&format!("/runs/{id}/cancel")).await.ok();
        rig.run_is("cancelled", &id).await;
        executions_become(rig, &account, &machine, stopped).await;
    }
}

async fn messages_reach_standard_and_fifo_queues(rig: &Rig) {
    let account = Account::open().await;
    let (standard, fifo) = (account.queue("").await, account.queue(".fifo").await);
    let name = standard.arn.rsplit(':').next().unwrap();
    rig.publish(&format!(
        "
        triggers: {{in: {{webhook: {{}}}}}}
        steps:
          - name: by-url
            sqs: {{queue: 'https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{name}'}}
          - name: by-arn
            sqs: {{queue: '{}', body: {{n: '{{{{ event.n }}}}'}}, group: '{{{{ event.key }}}}'}}",
        fifo.arn
    ))
    .await;
    let event = json!({"n": 1, "key": "A-17"});
    let run = rig.run_to("succeeded", "in", event.clone()).await;
    assert!(run["output"]["message_id"].is_string(), "{run}");
    let origin = json!({"tripline_run": run["id"], "tripline_trigger": "in", "tripline_hops": "1"});
    let first = arrives(rig, &standard, json!([{"body": event, "attributes": origin}])).await;
    let second = arrives(rig, &fifo, json!([{"body": {"n": 1}, "group": "A-17"}])).await;
    let key =
        |messages: &Value| text(&messages[0]["attributes"]["tripline_idempotency_key"]).to_owned();
    assert_ne!(key(&first), key(&second));
}

async fn an_event_reaches_a_bus(rig: &Rig) {
    let account = Account::open().await;
    let bus = account.bus().await;
    let mailbox = account.listen(&bus, json!({"source": ["shop"]})).await;
    let bus = arn("events", &format!("event-bus/{bus}"));
    rig.publish(&one_step(&format!("eventbridge: {{bus: '{bus}', source: shop, type: Sold}}")))
        .await;
    let run = rig.run_to("succeeded", "in", json!({"id": 17})).await;
    let detail = json!({"id": 17, "tripline": {"run": run["id"], "hops": 1}});
    let event = json!({"id": run["output"]["event_id"], "detail-type": "Sold", "detail": detail});
    arrives(rig, &mailbox, json!([{"body": event}])).await;
}

async fn a_publish_refuses_unlisted_targets_and_the_stack_itself(rig: &Rig) {
    let work_queue = Account::open().await.setting("TRIPLINE_WORK_QUEUE").await;
    let work_queue = work_queue.rsplit('/').next().unwrap();
    let (lambda, sqs) = ("lambda: {function: '@'}", "sqs: {queue: '@'}");
    let states = "step_functions: {state_machine: '@'}";
    let events = "eventbridge: {bus: '@', source: s, type: t}";
    for (step, target, words) in [
        (lambda, arn("lambda", "function:other"), "StepTargets"),
        (states, arn("states", "stateMachine:other"), "StepTargets"),
        (sqs, arn("sqs", "other"), "StepTargets"),
        (events, arn("events", "event-bus/other"), "StepTargets"),
        ("eventbridge: {source: s, type: t}", String::new(), "event-bus/default"),
        (lambda, "target-by-name".into(), "not a full ARN"),
        (lambda, arn("lambda", &format!("function:{STACK}-api")), "own stack"),
        (sqs, arn("sqs", work_queue), "own stack"),
        (events, arn("events", &format!("event-bus/{STACK}")), "own stack"),
    ] {
        rig.publishing(&one_step(&step.replace('@', &target))).submit().await.problem(422, words);
    }
    rig.get("/workflows/$W").await.expect(404);
}

async fn failed_runs_and_announced_ones_reach_the_stacks_bus(rig: &Rig) {
    let account = Account::open().await;
    let listen = async |kind| {
        let detail = json!({"workflow": [rig.name]});
        let pattern = json!({"source": ["tripline"], "detail-type": [kind], "detail": detail});
        account.listen(STACK, pattern).await
    };
    let (failed, finished) = (listen("run_failed").await, listen("run_finished").await);
    let about =
        |run: &Value| json!([{"body": {"detail": {"run": run["id"], "status": run["status"]}}}]);
    let file = one_step("log: '{{ event.note }}'");
    rig.publish(&file).await;
    rig.run_to("succeeded", "in", json!({"note": "not announced"})).await;
    arrives(rig, &failed, about(&rig.run_to("failed", "in", json!({})).await)).await;

    rig.publish(&format!("announce: all\n{file}")).await;
    let announced = rig.run_to("succeeded", "in", json!({"note": "announced"})).await;
    arrives(rig, &finished, about(&announced)).await;

    // A queued run is ended by the API function, not by the executor.
    let other = rig.sibling().await;
    let pattern = json!({"detail": {"workflow": [other.name]}});
    let mailbox = account.listen(STACK, pattern).await;
    other.publish(&format!("announce: all\noverlap: queue\n{}", one_step("sleep: 1h"))).await;
    other.start("in", json!({})).await;
    let queued = other.start("in", json!({})).await;
    other.act(&format!("/runs/{queued}/cancel")).await.ok();
    arrives(rig, &mailbox, about(&other.run_is("cancelled", &queued).await)).await;
}

async fn a_run_reads_plainly_in_the_table(rig: &Rig) {
    rig.publish(&one_step("log: done")).await;
    let run = rig.run_to("succeeded", "in", json!({"order": "A-17"})).await;
    let items = Account::open().await.items_of_run(text(&run["id"])).await;
    let wanted = json!([{
        "workflow": rig.name, "version": 1, "trigger": "in", "status": "succeeded",
        "steps": [{"name": "call", "status": "succeeded"}],
        "event": {"outcome": "started"}, "texts": {"payload": r#"{"order":"A-17"}"#},
    }]);
    assert_has(&items, wanted);
    for moment in ["created_at", "started_at", "finished_at"] {
        assert_eq!(time(&items[0][moment]), time(&run[moment]), "{moment}");
    }
    let kept_days =
        (items[0]["ttl"].as_i64().unwrap() - time(&run["created_at"]).as_second()) / 86_400;
    assert!((29..=31).contains(&kept_days), "kept for {kept_days} days");
}

async fn a_body_that_the_gateway_damaged_is_refused(rig: &Rig) {
    rig.publish(&one_step("log: done")).await;
    let latin = || rig.hook("in").header("content-type", "text/plain; charset=iso-8859-15");
    latin().body(&b"5 \xa4"[..]).submit().await.problem(415, "UTF-8");
    latin().body("5 EUR").submit().await.expect(202);
    rig.list_becomes("/events?workflow=$W", json!([{"payload": {"text": "5 EUR"}}])).await;
}

const KEY_ASIDE: &str = "owner";

#[derive(Default)]
struct Diverted(Mutex<Vec<Outgoing>>);

#[async_trait]
impl Queue for Diverted {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        self.0.lock().extend(messages);
        Ok(())
    }
}

/// An engine on the stack's table, whose messages never reach the stack's queues.
fn engine_aside(rig: &Rig, account: &Account) -> (Engine, Arc<Diverted>) {
    let queue = Arc::new(Diverted::default());
    let ports = Ports {
        store: Arc::new(account.store()),
        queue: queue.clone(),
        blobs: Arc::new(MemoryBlobs::default()),
        secrets: Arc::new(MemorySecrets::default()),
        clock: Arc::new(SystemClock),
        entropy: Arc::new(SystemEntropy),
        connectors: Default::default(),
        bus: None,
        background: None,
    };
    let owner_key = Some(KEY_ASIDE.into());
    let settings = Settings {
        public_url: rig.url(),
        owner_key,
        catalogue: tripline_connectors::catalogue(),
        sole_process: false,
    };
    (Engine::new(ports, settings), queue)
}

/// Accepts a delivery as ingest would, and gives the message in place of queueing it.
/// A real message takes an hour and a half to reach a dead-letter queue.
async fn divert(rig: &Rig, account: &Account, trigger: &str) -> Outgoing {
    let (engine, queue) = engine_aside(rig, account);
    let request = HookRequest {
        workflow: &rig.name,
        trigger,
        method: &Method::POST,
        headers: &HeaderMap::new(),
        query: "",
        body: "".into(),
    };
    assert_eq!(engine.runtime.webhooks.receive(request).await.unwrap().status, 202);
    queue.0.lock().pop().unwrap()
}

/// One trigger for each of the two queues.
const BOTH_LANES: &str = "
    triggers:
      plain: {webhook: {provider: none, respond: accepted}}
      ordered: {webhook: {provider: none, respond: accepted}, overlap: queue}
    steps: [{name: note, log: done}]";

async fn a_dead_letter_is_decided_again(rig: &Rig) {
    let account = Account::open().await;
    rig.publish(BOTH_LANES).await;
    let letters =
        vec![divert(rig, &account, "plain").await, divert(rig, &account, "ordered").await];
    account.dead_letters().await.send(letters).await.unwrap();
    rig.runs_are("succeeded", 2).await;
}

async fn a_dead_letter_that_still_fails_is_recorded_as_dead(rig: &Rig) {
    let account = Account::open().await;
    rig.publish(BOTH_LANES).await;
    for trigger in ["plain", "ordered"] {
        let letter = divert(rig, &account, trigger).await;
        let mut body: Value = letter.body.parse().unwrap();
        *body.pointer_mut("/message/parcel/origin/file").unwrap() = "lost".into();
        let letter = Outgoing { body: body.to_string(), ..letter };
        account.dead_letters().await.send(vec![letter]).await.unwrap();
    }
    let dead = json!({"outcome": "dead", "run": null});
    let events = rig.list_becomes("/events?workflow=$W", json!([dead, dead])).await;
    rig.notified(&["event_dead", "event_dead"]).await;
    rig.act(&format!("/events/{}/replay", text(&events[0]["id"]))).await.expect(202);
    rig.runs_are("succeeded", 1).await;
}

async fn the_poll_function_checks_an_api_and_takes_its_dead_letters(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {poll: {every: 1h, start: all, http: {url: '$RECEIVER/api'}}, id: event.uri}}
        steps: [{name: note, log: done}]",
    )
    .await;
    rig.runs_are("succeeded", 1).await;
    rig.receiver.calls("api", 1).await;
    rig.delete("/workflows/$W").await.expect(204);

    let account = Account::open().await;
    rig.publish(BOTH_LANES).await;
    // Any message will do, and a delivery is one that no sweep would make up for.
    let letter = divert(rig, &account, "plain").await;
    account.dead_checks().await.send(vec![letter]).await.unwrap();
    rig.list_becomes("/events?workflow=$W&trigger=plain", json!([{"outcome": "started"}])).await;
}

/// The publish's own wake-up is lost, so only the sweep that a tick asks for can find the schedule.
async fn a_schedule_is_driven_by_the_templates_rule(rig: &Rig) {
    let (engine, _) = engine_aside(rig, &Account::open().await);
    let file =
        rig.file("triggers: {clock: {schedule: {every: 1h}}}\nsteps: [{name: note, log: done}]");
    let owner = engine.admin.access.authenticate(KEY_ASIDE).await.unwrap();
    engine
        .admin
        .workflows
        .publish(&owner, &rig.name, Some(&file), &Default::default())
        .await
        .unwrap();
    // A tick that comes at once is too early to take the wake-up for lost, so allow for two.
    rig.pass(30 * SECOND).await;
    rig.runs_are("succeeded", 1).await;
    rig.delete("/workflows/$W").await.expect(204);
}
