//! Stacks with many workflows, triggers and agents.

use std::time::Duration;

use serde_json::json;
use tripline_engine::wire::{NewAgent, Paging, TriggerFilter, TriggerState};
use tripline_ports::{Change, Condition, Record, Revision, Store};

use super::stack::Stack;
use super::{HOOK, assert_flat};

const STEPS: &str = "steps: [{name: s, log: x}]";
const SECOND: Duration = Duration::from_secs(1);

async fn list_all(stack: &Stack, filter: &TriggerFilter) -> Vec<String> {
    let (mut names, mut paging) = (Vec::new(), Paging { limit: Some(7), cursor: None });
    loop {
        let page = stack.api().admin.triggers.list(filter, &paging).await.unwrap();
        names.extend(page.items.iter().map(|it| format!("{}.{}", it.workflow, it.name)));
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            return names;
        }
    }
}

#[tokio::test]
async fn a_page_of_triggers_costs_a_page() {
    let mut read = [0; 2];
    for (at, count) in [30, 120].into_iter().enumerate() {
        let (stack, mut all) = (Stack::new(1), Vec::new());
        for n in 0..count {
            let file = format!("triggers: {{a: {{{HOOK}}}, b: {{manual: {{}}}}}}\n{STEPS}");
            stack.publish(&format!("w{n:03}"), &file).await;
            all.extend([format!("w{n:03}.a"), format!("w{n:03}.b")]);
        }
        stack.take_usage();
        assert_eq!(list_all(&stack, &TriggerFilter::default()).await, all);
        read[at] = stack.take_usage().read_from("") / count;

        stack.api().admin.triggers.set_active("w029", "a", false).await.unwrap();
        let off = TriggerFilter { state: Some(TriggerState::Off), workflow: None };
        assert_eq!(list_all(&stack, &off).await, ["w029.a"]);
    }
    assert_flat("bytes read for each workflow that is listed", read);
}

async fn add_agent(stack: &Stack, name: String, group: &str) -> String {
    let new = NewAgent { name, groups: vec![group.to_owned()] };
    let key = stack.api().admin.roster.add(new).await.unwrap().key;
    call_as(stack, &key).await;
    key
}

async fn call_as(stack: &Stack, key: &str) {
    let presence = json!({"session": "s", "system": "linux", "problems": []});
    let presence = serde_json::from_value(presence).unwrap();
    Box::pin(stack.api().runtime.agents.sync(key, presence)).await.unwrap();
}

async fn with_agent_workflow() -> Stack {
    let stack = Stack::new(1);
    let file =
        format!("agent: office\ntriggers: {{in: {{{HOOK}}}}}\nsteps: [{{name: s, command: [lp]}}]");
    stack.publish("w", &file).await;
    stack
}

#[tokio::test]
async fn a_run_finds_an_agent_without_reading_them_all() {
    let mut read = [0; 2];
    for (at, count) in [40, 160].into_iter().enumerate() {
        let stack = with_agent_workflow().await;
        for n in 0..count {
            add_agent(&stack, format!("a{n:03}"), if n % 2 == 0 { "office" } else { "shop" }).await;
        }
        stack.take_usage();
        for _ in 0..10 {
            stack.send("in", json!({})).await;
            stack.settle().await;
        }
        read[at] = stack.take_usage().read_from("agent") / 10;
        let agents = stack.stored("agent");
        let held = agents.iter().filter(|it| it["run"].is_string());
        assert_eq!(Vec::from_iter(held.map(|it| &it["groups"][0])), [&json!("office"); 10]);
    }
    assert_flat("bytes of agents read for a run", read);
}

#[tokio::test]
async fn a_resting_agent_is_given_a_run_only_when_it_calls() {
    let stack = with_agent_workflow().await;
    let key = add_agent(&stack, "desk".into(), "office").await;
    let call = async || {
        let presence = json!({"session": "s", "system": "linux", "problems": [], "is_idle": true});
        let presence = serde_json::from_value(presence).unwrap();
        Box::pin(stack.api().runtime.agents.sync(&key, presence)).await.unwrap()
    };
    for _ in 0..4 {
        assert_eq!(call().await.rest_ms, Some(20_000));
        stack.pass(SECOND * 21).await;
        let listed = stack.api().admin.roster.list(&Paging::default()).await.unwrap();
        assert_eq!(json!(listed.items[0])["state"], "idle");
    }
    // Otherwise its step's `timeout` would run while the agent slept.
    stack.send("in", json!({})).await;
    stack.settle().await;
    assert_eq!(stack.runs_that_are("queued"), 1);
    assert_eq!(call().await.rest_ms, None);
    stack.settle().await;
    let orders = call().await;
    assert!(orders.task.is_some() && orders.rest_ms.is_none());
}

/// Stores a record as release 0.1.0 would, with nothing beside it.
async fn rewrite(stack: &Stack, partition: &str, edit: impl Fn(&mut serde_json::Value)) {
    let table = &stack.world.table;
    for record in table.records().into_iter().filter(|it| it.key.partition == partition) {
        let mut body = record.body.parse().unwrap();
        edit(&mut body);
        let (body, revision) = (body.to_string(), Revision(record.revision.0 ^ 1));
        let record = Record { body, revision, ..record };
        table.write(vec![Change::Put(record, Condition::Any)]).await.unwrap();
    }
}

async fn delete(stack: &Stack, prefix: &str) {
    let table = &stack.world.table;
    for record in table.records().into_iter().filter(|it| it.key.partition.starts_with(prefix)) {
        table.write(vec![Change::Delete(record.key, Condition::Any)]).await.unwrap();
    }
}

#[tokio::test]
async fn an_agent_of_the_release_joins_its_groups_list_when_it_calls() {
    let stack = with_agent_workflow().await;
    let key = add_agent(&stack, "old".into(), "office").await;
    delete(&stack, "agent-group#").await;
    rewrite(&stack, "agent", |it| drop(it.as_object_mut().unwrap().remove("listed_in"))).await;
    call_as(&stack, &key).await;
    stack.send("in", json!({})).await;
    stack.settle().await;
    assert_eq!(stack.runs_that_are("waiting"), 1);
    stack.api().admin.roster.remove("old").await.unwrap();
    assert_eq!(stack.stored("agent-group#").len(), 0);
}

/// Each process takes an event each second. Returns how often they read the workflows' partition.
async fn whole_reads(stack: &Stack, seconds: usize) -> usize {
    stack.take_usage();
    for _ in 0..seconds {
        for engine in &stack.engines {
            stack.send_through(engine, "t0", json!({})).await.unwrap();
        }
        stack.pass(SECOND).await;
    }
    stack.take_usage().read_from("workflow") / stack.stored("workflow")[0].to_string().len()
}

async fn with_large_workflow(processes: usize) -> Stack {
    let stack = Stack::new(processes);
    let triggers = Vec::from_iter((0..50).map(|n| format!("t{n}: {{{HOOK}}}"))).join(", ");
    stack.publish("w", &format!("triggers: {{{triggers}}}\n{STEPS}")).await;
    stack.pass(SECOND * 61).await;
    stack
}

#[tokio::test]
async fn a_busy_process_reads_a_workflow_once_a_minute_and_sees_a_change_at_once() {
    for seconds in [10, 40] {
        let stack = with_large_workflow(5).await;
        assert_eq!(whole_reads(&stack, seconds).await, 5);
        stack.api().admin.workflows.set_paused("w", true).await.unwrap();
        for engine in &stack.engines {
            assert!(stack.send_through(engine, "t0", json!({})).await.is_err());
        }
        stack.api().admin.workflows.delete("w").await.unwrap();
        assert_eq!(stack.stored("revision#").len(), 0);
    }
}

#[tokio::test]
async fn a_workflow_of_the_release_becomes_as_cheap_once_its_functions_are_gone() {
    let stack = with_large_workflow(2).await;
    delete(&stack, "revision#").await;
    assert!(whole_reads(&stack, 5).await >= 10);
    for paused in [true, false] {
        rewrite(&stack, "workflow", |it| it["paused"] = paused.into()).await;
        stack.pass(SECOND).await;
        for engine in &stack.engines {
            assert_eq!(stack.send_through(engine, "t0", json!({})).await.is_err(), paused);
        }
    }
    whole_reads(&stack, 3).await;
    stack.pass(SECOND * 15 * 60).await;
    assert_eq!(whole_reads(&stack, 20).await, 2);
}
