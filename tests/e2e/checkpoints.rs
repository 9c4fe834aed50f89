//! Runs that wait for a later event.

use serde_json::{Value, json};

use crate::rig::{DAY, MINUTE, Rig, SECOND, Source, assert_has, text};

cases! {
    both: [
        an_event_resumes_each_run_that_waits_on_its_key,
        f24_an_event_that_beats_the_wait_still_counts_once,
        the_items_of_a_delivery_stay_together,
        a_timeout_fails_or_continues,
        a_checkpoint_listens_through_a_pause_and_later_versions,
        a_delivery_of_megabytes_resumes_the_run,
        an_event_that_beats_a_poll_counts_for_one_run,
        an_id_that_came_twice_before_the_wait_is_taken_once,
        keys_that_round_alike_are_apart,
    ],
    local: [
        an_event_from_before_the_run_does_not_count,
        only_an_event_that_resumes_a_run_uses_up_its_id,
        a_wait_lasts_thirty_days_and_across_a_restart,
        an_event_from_before_the_run_can_be_replayed,
        a_delivery_that_is_replayed_resumes_its_run_whole,
        a_run_whose_key_the_release_rounded_is_resumed_at_a_later_wait,
        keys_that_round_alike_are_apart_after_an_upgrade,
        what_the_release_left_under_a_rounded_key_is_found_by_the_exact_one,
    ],
}

const FILE: &str = "
    triggers: {order: {webhook: {}}}
    checkpoints: {paid: {webhook: {}, key: event.order}}
    steps:
      - {name: payment, wait: {for: paid, key: event.order}}";

async fn order(rig: &Rig, number: u32) -> String {
    text(&rig.run_to("waiting", "order", json!({"order": number})).await["id"]).to_owned()
}

fn resumed_by(items: Value) -> Value {
    json!({"items": items, "timed_out": false})
}

async fn an_event_resumes_each_run_that_waits_on_its_key(rig: &Rig) {
    rig.publish(FILE).await;
    let runs = [order(rig, 7).await, order(rig, 7).await, order(rig, 8).await];
    let paid = rig.decide("paid", json!({"order": "7", "sum": 5})).await;
    for run in &runs[..2] {
        let output = &rig.run_is("succeeded", run).await["output"];
        assert_eq!(*output, resumed_by(json!([{"order": "7", "sum": 5}])));
    }
    rig.event_becomes(&paid, json!({"outcome": "resumed"})).await;
    assert_has(
        &rig.decide("paid", json!({"order": 9})).await,
        json!({"outcome": "no_listener", "run": null}),
    );
    let waiting = rig.run_is("waiting", &runs[2]).await;
    assert!(text(&waiting["waiting_for"]).contains("paid"), "{waiting}");
}

async fn f24_an_event_that_beats_the_wait_still_counts_once(rig: &Rig) {
    rig.publish(
        "
        triggers: {order: {webhook: {}}}
        checkpoints: {paid: {webhook: {}, id: event.id, key: event.order}, go: {webhook: {}}}
        steps:
          - {name: busy, wait: {for: go}}
          - {name: payment, wait: {for: paid, key: event.order, timeout: 30s}}
          - {name: ship, http: {url: $RECEIVER/out, json: '{{ steps.payment }}'}}
          - {name: again, wait: {for: paid, key: event.order, timeout: 1s, on_timeout: continue}}",
    )
    .await;
    let run = order(rig, 7).await;
    rig.decide("paid", json!({"id": "other", "order": 8})).await;
    let payment = json!({"id": "p", "order": 7});
    let paid = rig.decide("paid", payment.clone()).await;
    rig.send("paid", payment.clone()).await;
    rig.send("go", json!({})).await;

    assert_eq!(
        rig.run_is("succeeded", &run).await["output"],
        json!({"items": [], "timed_out": true})
    );
    assert_eq!(rig.receiver.bodies("out", 1).await, json!([resumed_by(json!([payment]))]));
    rig.event_becomes(&paid, json!({"outcome": "resumed", "run": run})).await;

    // It claims its id only once a run has taken it.
    rig.send("paid", payment).await;
    rig.event_becomes(&paid, json!({"duplicates": 1})).await;
}

async fn an_event_from_before_the_run_does_not_count(rig: &Rig) {
    rig.publish(FILE).await;
    rig.decide("paid", json!({"order": 7, "when": "before"})).await;
    rig.pass(2 * SECOND).await;
    let run = order(rig, 7).await;
    rig.send("paid", json!({"order": 7, "when": "after"})).await;
    assert_has(
        &rig.run_is("succeeded", &run).await["output"],
        resumed_by(json!([{"when": "after"}])),
    );
}

async fn only_an_event_that_resumes_a_run_uses_up_its_id(rig: &Rig) {
    let file = |when: &str| FILE.replacen("key:", &format!("id: event.id, when: {when}, key:"), 1);
    let payment = |order: u32| json!({"id": "p-1", "order": order});
    rig.publish(&file("event.order > 0")).await;
    let unused = rig.decide("paid", payment(1)).await;
    rig.publish(&file("event.order > 1")).await;
    rig.act(&format!("/events/{}/replay", text(&unused["id"]))).await.expect(202);
    rig.event_becomes(&unused, json!({"outcome": "filtered"})).await;

    let run = order(rig, 2).await;
    let used = rig.decide("paid", payment(2)).await;
    assert_eq!(rig.run_is("succeeded", &run).await["output"], resumed_by(json!([payment(2)])));
    rig.send("paid", payment(3)).await;
    rig.event_becomes(&used, json!({"outcome": "resumed", "duplicates": 1})).await;
}

async fn the_items_of_a_delivery_stay_together(rig: &Rig) {
    rig.publish(&FILE.replace("{}, key", "{}, items: '$[*]', key")).await;
    let (seven, eight) = (order(rig, 7).await, order(rig, 8).await);
    let items =
        [json!({"order": 7, "n": 1}), json!({"order": 8, "n": 2}), json!({"order": 7, "n": 3})];
    rig.send("paid", json!(items)).await;
    assert_eq!(
        rig.run_is("succeeded", &seven).await["output"],
        resumed_by(json!([items[0], items[2]]))
    );
    assert_eq!(rig.run_is("succeeded", &eight).await["output"], resumed_by(json!([items[1]])));
}

async fn a_timeout_fails_or_continues(rig: &Rig) {
    rig.publish(
        "
        triggers: {order: {webhook: {}}}
        checkpoints: {paid: {webhook: {}}}
        steps:
          - {name: patient, wait: {for: paid, timeout: 1s, on_timeout: continue}}
          - {name: strict, wait: {for: paid, timeout: 1s}}",
    )
    .await;
    let run = rig.start("order", json!({})).await;
    let steps = json!([
        {"status": "succeeded", "output": {"items": [], "timed_out": true}},
        {"status": "failed"},
    ]);
    let run = rig.hurry(rig.run_is("failed", &run)).await;
    assert_has(&run, json!({"steps": steps, "error": {"source": "step"}}));
    assert!(text(&run["error"]["message"]).contains("paid"), "{run}");
}

async fn a_checkpoint_listens_through_a_pause_and_later_versions(rig: &Rig) {
    rig.publish(FILE).await;
    let (first, second) = (order(rig, 1).await, order(rig, 2).await);
    rig.act("/workflows/$W/pause").await.ok();
    rig.send("paid", json!({"order": 1})).await;
    rig.run_is("succeeded", &first).await;

    rig.publish("triggers: {order: {webhook: {}}}\nsteps: [{name: note, log: no checkpoint}]")
        .await;
    rig.pass(rig.scaled(10 * DAY, SECOND)).await;
    rig.send("paid", json!({"order": 2})).await;
    assert_eq!(rig.run_is("succeeded", &second).await["version"], 1);
}

async fn a_wait_lasts_thirty_days_and_across_a_restart(rig: &Rig) {
    rig.publish(FILE).await;
    let (answered, forgotten) = (order(rig, 1).await, order(rig, 2).await);
    rig.local().crash().await;
    rig.local().jump(30 * DAY - 10 * MINUTE);
    rig.local().start().await;
    rig.send("paid", json!({"order": 1})).await;
    rig.run_is("succeeded", &answered).await;
    rig.run_is("waiting", &forgotten).await;
    rig.pass(10 * MINUTE).await;
    rig.run_is("failed", &forgotten).await;
}

async fn a_delivery_of_megabytes_resumes_the_run(rig: &Rig) {
    let count = "\n      - {name: count, log: '{{ size(steps.payment.items) }}'}";
    rig.publish(&(FILE.replace("{}, key", "{}, items: '$[*]', key") + count)).await;
    let run = order(rig, 7).await;
    let items: Value =
        (0..90).map(|n| json!({"order": 7, "n": n, "pad": "x".repeat(40_000)})).collect();
    rig.send("paid", items.clone()).await;
    let run = rig.run_is("succeeded", &run).await;
    assert_eq!(run["output"], "90");
    assert!(run["steps"][0]["output"] == resumed_by(items));
}

async fn an_id_that_came_twice_before_the_wait_is_taken_once(rig: &Rig) {
    rig.publish(
        "
        triggers: {order: {webhook: {}}}
        checkpoints: {paid: {webhook: {}, items: '$[*]', id: event.id}, go: {webhook: {}}}
        steps:
          - {name: busy, wait: {for: go}}
          - {name: payments, for_each: '[1, 2]', wait: {for: paid}}",
    )
    .await;
    let run = order(rig, 7).await;
    let payments = |ids: &[u32]| Value::from_iter(ids.iter().map(|id| json!({"id": id})));
    for ids in [&[1, 2][..], &[2], &[2, 3]] {
        rig.decide("paid", payments(ids)).await;
    }
    rig.send("go", json!({})).await;
    assert_eq!(
        rig.run_is("succeeded", &run).await["output"],
        json!([resumed_by(payments(&[1, 2])), resumed_by(payments(&[3]))])
    );
}

async fn an_event_from_before_the_run_can_be_replayed(rig: &Rig) {
    rig.publish(FILE).await;
    let early = rig.decide("paid", json!({"order": 7})).await;
    rig.pass(DAY).await;
    let run = order(rig, 7).await;
    rig.act(&format!("/events/{}/replay", text(&early["id"]))).await.expect(202);
    assert_eq!(rig.run_is("succeeded", &run).await["output"], resumed_by(json!([{"order": 7}])));
}

async fn a_delivery_that_is_replayed_resumes_its_run_whole(rig: &Rig) {
    rig.publish(&FILE.replace("key: event.order}}\n", "key: event.order, items: $}}\n")).await;
    let items = json!([0, 1, 2].map(|part| json!({"order": 7, "part": part})));
    rig.send("paid", items.clone()).await;
    rig.list_becomes("/events?workflow=$W&outcome=no_listener", json!([{}, {}, {}])).await;
    rig.pass(DAY).await;
    let run = order(rig, 7).await;
    assert_eq!(rig.act("/events/replay?workflow=$W&outcome=no_listener").await.ok()["accepted"], 3);
    assert_eq!(rig.run_is("succeeded", &run).await["output"], resumed_by(items));
}

async fn an_event_that_beats_a_poll_counts_for_one_run(rig: &Rig) {
    let source = Source::start().await;
    let poll = format!("{{poll: {{http: {{url: '{}'}}, every: 1h}}, id: event.id}}", source.url);
    rig.publish(&FILE.replace("order: {webhook: {}}", &format!("in: {poll}"))).await;
    rig.checks(1).await;
    source.add(json!([{"id": 1, "order": 7}]));
    rig.decide("paid", json!({"order": 7})).await;
    rig.pass(2 * SECOND).await;
    rig.check().await;
    let paid = json!({"status": "succeeded", "output": resumed_by(json!([{"order": 7}]))});
    rig.list_becomes("/runs?workflow=$W", json!([paid])).await;

    source.add(json!([{"id": 2, "order": 7}]));
    rig.check().await;
    rig.list_becomes("/runs?workflow=$W", json!([{"status": "waiting"}, paid])).await;
}

fn ordered(number: &str) -> Value {
    serde_json::from_str(&format!(r#"{{"order": {number}}}"#)).unwrap()
}

async fn keys_that_round_alike_are_apart(rig: &Rig) {
    rig.publish(FILE).await;
    rig.run_to("waiting", "order", ordered("0.1")).await;
    let paid = rig.decide("paid", ordered("0.10000000000000001")).await;
    assert_has(&paid, json!({"outcome": "no_listener"}));
}

const AS_RELEASED: &str = "\
    UPDATE records SET body = json_remove(body, '$.never_rounded') WHERE partition = 'workflow';
    UPDATE records SET body = json_remove(body, '$.key') WHERE partition LIKE 'letter%';";

/// The release rounded its keys, so short numbers stand in here for what it stored.
async fn what_the_release_left_under_a_rounded_key_is_found_by_the_exact_one(first: &Rig) {
    let (rounded, exact) = ("1798880000.1234567", "1798880000.123456789");
    let unrounded = format!("UPDATE records SET body = replace(body, '{rounded}', '{exact}');");
    // A run keeps its event as it was sent, but what `select` gave has lost its digits.
    for rewrite in [format!("{AS_RELEASED}{unrounded}"), AS_RELEASED.to_owned()] {
        let rig = first.sibling().await;
        rig.publish(FILE).await;
        let run = rig.run_to("waiting", "order", ordered(rounded)).await;
        rig.local().rewrite(&rewrite).await;
        rig.event_becomes(&rig.decide("paid", ordered(exact)).await, json!({"outcome": "resumed"}))
            .await;
        let output = &rig.run_is("succeeded", text(&run["id"])).await["output"];
        assert_eq!(*output, resumed_by(json!([ordered(exact)])));
    }

    let rig = first.sibling().await;
    rig.publish(&FILE.replace("steps:", "steps:\n      - {name: nap, sleep: 1h}")).await;
    let run = rig.run_to("waiting", "order", ordered(exact)).await;
    rig.decide("paid", ordered(rounded)).await;
    rig.local().rewrite(AS_RELEASED).await;
    rig.pass(60 * MINUTE).await;
    rig.run_is("succeeded", text(&run["id"])).await;
}

async fn a_run_whose_key_the_release_rounded_is_resumed_at_a_later_wait(first: &Rig) {
    for is_event_first in [false, true] {
        let rig = first.sibling().await;
        rig.publish(&FILE.replace("steps:", "steps:\n      - {name: nap, sleep: 1h}")).await;
        let run = rig.run_to("waiting", "order", ordered("1798880000.1234567")).await;
        rig.local().rewrite(AS_RELEASED).await;
        if !is_event_first {
            rig.pass(60 * MINUTE).await;
            let path = format!("/runs/{}", text(&run["id"]));
            rig.becomes(&path, json!({"steps": [{}, {"status": "waiting"}]})).await;
        }
        rig.decide("paid", ordered("1798880000.123456789")).await;
        if is_event_first {
            rig.pass(60 * MINUTE).await;
        }
        rig.run_is("succeeded", text(&run["id"])).await;
    }
}

async fn keys_that_round_alike_are_apart_after_an_upgrade(rig: &Rig) {
    let (short, long) = ("1798880000.1234567", "1798880000.123456789");
    rig.publish(FILE).await;
    rig.local().rewrite(AS_RELEASED).await;
    for (key, other) in [(short, long), (long, short)] {
        let run = rig.run_to("waiting", "order", ordered(key)).await;
        rig.send("paid", ordered(other)).await;
        rig.decide("paid", ordered(key)).await;
        let output = &rig.run_is("succeeded", text(&run["id"])).await["output"];
        assert_eq!(*output, resumed_by(json!([ordered(key)])));
        rig.pass(MINUTE).await;
    }
}
