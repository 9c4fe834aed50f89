//! Groups, `parallel`, `concurrency`, `output` and `on_failure`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::rig::{Call, HOUR, Rig, assert_has, column, text};

cases! {
    both: [
        branches_run_at_once_and_later_steps_read_each,
        a_loop_keeps_its_order_and_its_limit,
        a_retry_repeats_no_finished_branch_and_needs_force_after_a_handler,
        many_items_wait_at_once,
    ],
    local: [
        a_crash_repeats_only_the_calls_under_way,
        a_cancel_reaches_every_branch,
        a_branch_goes_on_while_another_hangs,
        a_branch_does_not_cut_anothers_back_off_short,
        an_end_in_a_branch_ends_the_run,
        an_end_does_not_hide_a_failure_beside_it,
        a_run_whose_handler_is_cancelled_has_still_failed,
        a_group_catches_a_failure,
        an_output_that_fails_does_not_repeat_its_call,
        branches_wait_at_different_gates,
    ],
}

fn step<'r>(run: &'r Value, name: &str) -> &'r Value {
    let steps = run["steps"].as_array().unwrap();
    steps.iter().find(|step| step["name"] == name).unwrap_or_else(|| panic!("no `{name}` in {run}"))
}

fn keys(calls: &[Call]) -> BTreeSet<String> {
    calls.iter().map(|call| call.header("idempotency-key").to_owned()).collect()
}

async fn branches_run_at_once_and_later_steps_read_each(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - name: both
            parallel:
              - {name: left, http: $RECEIVER/left, output: result.status}
              - name: pair
                steps:
                  - {name: twice, script: 'return {n: event.n * 2n}'}
                  - {name: right, http: {url: $RECEIVER/right, json: '{{ steps.twice }}'}, output: result.status}
              - {name: never, if: 'false', steps: [{name: inner, set: 1}]}
          - {name: all, set: ['{{ steps.both }}', '{{ steps.twice.n }}', '{{ steps.inner }}']}",
    )
    .await;
    rig.receiver.hold(true);
    let id = rig.start("in", json!({"n": 9007199254740993u64})).await;
    rig.receiver.calls("left", 1).await;
    assert_eq!(rig.receiver.bodies("right", 1).await, json!([{"n": 18014398509481986u64}]));
    rig.receiver.hold(false);
    let run = rig.run_is("succeeded", &id).await;
    assert_eq!(
        run["output"],
        json!([{"left": 200, "pair": 200, "never": null}, 18014398509481986u64, null])
    );
    assert_has(step(&run, "right"), json!({"within": "pair", "attempts": 1}));
}

const LOOP: &str = "
    triggers: {in: {webhook: {}}}
    steps:
      - name: lines
        for_each: lists.range(event.count)
        concurrency: 5
        steps:
          - {name: send, http: '$RECEIVER/line/{{ item }}'}
          - {name: nested, for_each: '[item, item + 100]', set: '{{ item }}'}";

async fn a_loop_keeps_its_order_and_its_limit(rig: &Rig) {
    rig.publish(LOOP).await;
    let count = rig.scaled(200, 12);
    // Whichever comes first ends last.
    rig.receiver.answer("line", &[500, 200]);
    rig.receiver.hold(true);
    let id = rig.start("in", json!({"count": count})).await;
    rig.receiver.calls("line", 5).await;
    rig.pass(std::time::Duration::from_secs(1)).await;
    assert_eq!(rig.receiver.seen("line").len(), 5);
    rig.receiver.hold(false);
    let run = rig.run_is("succeeded", &id).await;
    assert_eq!(run["output"], Value::from_iter((0..count).map(|n| json!([n, n + 100]))));
    assert_eq!(keys(&rig.receiver.calls("line", count + 1).await).len(), count);
}

async fn a_retry_repeats_no_finished_branch_and_needs_force_after_a_handler(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - name: both
            parallel:
              - {name: bad, http: $RECEIVER/bad}
              - {name: slow, steps: [{name: nap, sleep: 1s}, {name: good, http: $RECEIVER/good}]}
          - {name: later, set: done}
        on_failure:
          - {name: undo, http: {url: $RECEIVER/undo, json: ['{{ error }}', '{{ steps.good.status }}', '{{ steps.later }}']}}",
    )
    .await;
    rig.receiver.answer("bad", &[422, 409, 200]);
    let run = rig.run_to("failed", "in", json!({"n": 1})).await;
    assert!(text(&run["error"]["message"]).starts_with("step `both`: step `bad`: "), "{run}");
    assert_has(step(&run, "undo"), json!({"status": "succeeded", "within": "on_failure"}));
    let error = json!({"step": "bad", "status": 422, "body": {"authorization": null}});
    assert_has(&rig.receiver.bodies("undo", 1).await, json!([[error, 200, null]]));

    let retry = format!("/runs/{}/retry", text(&run["id"]));
    rig.act(&retry).await.problem(409, "`on_failure` steps have run");
    rig.post(&retry, json!({"force": true})).await.ok();
    assert_eq!(keys(&rig.receiver.calls("undo", 2).await).len(), 2);
    rig.run_is("failed", text(&run["id"])).await;
    rig.post(&retry, json!({"force": true})).await.ok();
    let run = rig.run_is("succeeded", text(&run["id"])).await;
    assert_eq!(
        column(&run["steps"], "/name"),
        json!(["both", "bad", "slow", "nap", "good", "later"])
    );
    assert_eq!(keys(&rig.receiver.calls("bad", 3).await).len(), 1);
    rig.receiver.calls("good", 1).await;
}

async fn many_items_wait_at_once(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        checkpoints: {back: {webhook: {}, items: '$[*]', key: event.n}}
        steps:
          - {name: all, for_each: lists.range(event.count), concurrency: 100, wait: {for: back, key: item}, output: 'result.items[0].n'}",
    )
    .await;
    let count = rig.scaled(100, 14);
    let run = rig.run_to("waiting", "in", json!({"count": count})).await;
    assert!(
        text(&run["waiting_for"]).ends_with(&format!("{} more branches or items", count - 1)),
        "{run}"
    );
    rig.act(&format!("/runs/{}/cancel", text(&run["id"]))).await.ok();
    let id = text(&rig.run_to("waiting", "in", json!({"count": count})).await["id"]).to_owned();
    rig.send("back", (0..count).rev().map(|n| json!({"n": n})).collect()).await;
    assert_eq!(rig.run_is("succeeded", &id).await["output"], Value::from_iter(0..count));
    // It can be retried only once every mailbox has let go of it.
    let retry = format!("/runs/{}/retry", text(&run["id"]));
    rig.until("a retry", async || rig.act(&retry).await.json(), |it| it["id"] == run["id"]).await;
    rig.run_is("succeeded", text(&run["id"])).await;
}

async fn a_crash_repeats_only_the_calls_under_way(rig: &Rig) {
    rig.publish(LOOP).await;
    rig.receiver.hold(true);
    let id = rig.start("in", json!({"count": 12})).await;
    let first = rig.receiver.calls("line", 5).await;
    rig.local().crash().await;
    rig.local().start().await;
    assert_eq!(keys(&rig.receiver.calls("line", 10).await), keys(&first));
    rig.receiver.hold(false);
    assert_eq!(rig.run_is("succeeded", &id).await["output"][11], json!([11, 111]));
    assert_eq!(keys(&rig.receiver.calls("line", 17).await).len(), 12);
}

const RACE: &str = "
    triggers: {in: {webhook: {}}}
    checkpoints: {go: {webhook: {}}}
    steps:
      - name: race
        parallel:
          - {name: call, http: $RECEIVER/call}
          - {name: timer, steps: [{name: nap, sleep: 1h}, {name: late, http: $RECEIVER/late}]}
          - name: signal
            steps:
              - {name: hold, wait: {for: go}}
              - {name: told, http: $RECEIVER/told}
              - {name: stop, if: 'steps.hold.items[0].stop', end: {output: stopped}}
      - {name: after, http: $RECEIVER/after}";

async fn a_cancel_reaches_every_branch(rig: &Rig) {
    rig.publish(RACE).await;
    let id = text(&rig.run_to("waiting", "in", json!({})).await["id"]).to_owned();
    let run = rig.act(&format!("/runs/{id}/cancel")).await.ok();
    let statuses = ["race", "call", "nap", "hold"].map(|name| text(&step(&run, name)["status"]));
    assert_eq!(statuses, ["cancelled", "succeeded", "cancelled", "cancelled"]);
    assert_eq!(rig.decide("go", json!({"stop": false})).await["outcome"], "no_listener");

    rig.act(&format!("/runs/{id}/retry")).await.ok();
    rig.receiver.calls("told", 1).await;
    rig.run_is("waiting", &id).await;
    rig.pass(HOUR).await;
    rig.run_is("succeeded", &id).await;
    for place in ["call", "late", "told", "after"] {
        rig.receiver.calls(place, 1).await;
    }
}

async fn a_branch_goes_on_while_another_hangs(rig: &Rig) {
    rig.publish(&RACE.replace("1h", "200ms")).await;
    rig.receiver.hold(true);
    let id = rig.start("in", json!({})).await;
    rig.receiver.calls("late", 1).await;
    rig.send("go", json!({"stop": false})).await;
    rig.receiver.calls("told", 1).await;
    rig.receiver.hold(false);
    assert_eq!(step(&rig.run_is("succeeded", &id).await, "call")["attempts"], 1);
}

async fn a_branch_does_not_cut_anothers_back_off_short(rig: &Rig) {
    rig.publish(&RACE.replace("$RECEIVER/call}", "$RECEIVER/call, retry: {delay: 5h}}")).await;
    rig.receiver.answer("call", &[500, 200]);
    let id = text(&rig.run_to("waiting", "in", json!({})).await["id"]).to_owned();
    rig.pass(HOUR).await;
    rig.receiver.calls("late", 1).await;
    rig.run_is("waiting", &id).await;
    rig.receiver.calls("call", 1).await;
    rig.act(&format!("/runs/{id}/retry")).await.ok();
    rig.receiver.calls("call", 2).await;
}

async fn an_end_in_a_branch_ends_the_run(rig: &Rig) {
    rig.publish(RACE).await;
    let id = text(&rig.run_to("waiting", "in", json!({})).await["id"]).to_owned();
    rig.send("go", json!({"stop": true})).await;
    let run = rig.run_is("ended", &id).await;
    assert_has(&run, json!({"output": "stopped", "output_of": "stop"}));
    assert_eq!(
        ["race", "signal", "nap"].map(|it| text(&step(&run, it)["status"])),
        ["succeeded", "succeeded", "cancelled"]
    );
    assert!(rig.receiver.seen("after").is_empty());
}

async fn an_end_does_not_hide_a_failure_beside_it(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - name: each
            for_each: [0, 1]
            concurrency: 2
            steps:
              - {name: bad, if: item == 1, fail: declined}
              - {name: call, http: $RECEIVER/call}
              - {name: stop, end: {}}
        on_failure: [{name: alert, http: $RECEIVER/alert}]",
    )
    .await;
    let run = rig.run_to("failed", "in", json!({})).await;
    assert_eq!(run["error"]["message"], "step `each`: item 1: step `bad`: declined");
    rig.receiver.calls("alert", 1).await;
}

async fn a_run_whose_handler_is_cancelled_has_still_failed(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps: [{name: bad, fail: declined}]
        on_failure: [{name: nap, sleep: 1h}]",
    )
    .await;
    let id = text(&rig.run_to("waiting", "in", json!({})).await["id"]).to_owned();
    let run = rig.act(&format!("/runs/{id}/cancel")).await.ok();
    assert_eq!([&run["status"], &step(&run, "nap")["status"]], ["failed", "cancelled"]);
    assert!(text(&run["error"]["message"]).starts_with("step `bad`: declined; then"), "{run}");
    rig.list_becomes("/notifications", json!([{"kind": "run_failed"}])).await;
}

async fn a_group_catches_a_failure(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - {name: attempt, on_error: continue, steps: [{name: call, http: $RECEIVER/call}, {name: more, set: 1}]}
          - {name: judge, if: steps.attempt.status == 404, fail: 'no order {{ event.n }}; {{ steps.more }}'}
        on_failure: [{name: again, fail: 'could not undo {{ error.step }}'}]",
    )
    .await;
    rig.receiver.answer("call", &[404]);
    let run = rig.run_to("failed", "in", json!({"n": 7})).await;
    let message =
        "step `judge`: no order 7; null; then, in `on_failure`, step `again`: could not undo judge";
    assert_eq!(run["error"]["message"], message);
    rig.post(&format!("/runs/{}/retry", text(&run["id"])), json!({"force": true})).await.ok();
    rig.run_is("failed", text(&run["id"])).await;
    rig.receiver.calls("call", 1).await;
}

async fn an_output_that_fails_does_not_repeat_its_call(rig: &Rig) {
    let file = "
        triggers: {in: {webhook: {}}}
        steps: [{name: call, http: $RECEIVER/call, output: result.state}]";
    rig.publish(file).await;
    let run = rig.run_to("failed", "in", json!({})).await;
    assert!(text(&run["error"]["message"]).contains("its action is done"), "{run}");
    rig.publish(&file.replace("state", "status")).await;
    rig.post(&format!("/runs/{}/retry", text(&run["id"])), json!({"live": true})).await.ok();
    assert_eq!(rig.run_is("succeeded", text(&run["id"])).await["output"], 200);
    rig.receiver.calls("call", 1).await;
}

async fn branches_wait_at_different_gates(rig: &Rig) {
    for name in ["one", "two"] {
        rig.put(
            &format!("/connections/{name}"),
            json!({"app": "http", "base_url": rig.receiver.url()}),
        )
        .await
        .ok();
        rig.act(&format!("/connections/{name}/hold")).await.ok();
    }
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - name: both
            parallel:
              - {name: one, http: {connection: one, url: /one}}
              - {name: two, http: {connection: two, url: /two}}",
    )
    .await;
    let id = text(&rig.run_to("waiting", "in", json!({})).await["id"]).to_owned();
    rig.act("/connections/two/release").await.ok();
    rig.receiver.calls("two", 1).await;
    assert!(text(&rig.run_is("waiting", &id).await["waiting_for"]).contains("one"));
    assert!(rig.receiver.seen("one").is_empty());
    rig.act("/connections/one/release").await.ok();
    assert_eq!(rig.run_is("succeeded", &id).await["output_of"], "both");
}
