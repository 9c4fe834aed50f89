//! Getting work back on its way: replay, retry and cancel, and how long records last.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::rig::{DAY, HOUR, Rig, SECOND, Submit, assert_has, column, text, time};

cases! {
    both: [
        a_failing_enrich_ends_dead_and_can_be_replayed,
        a_replay_uses_the_live_version_and_never_starts_a_second_run,
        events_replay_in_bulk,
        a_retry_goes_on_from_the_failed_step,
        a_cancelled_run_stops_and_can_be_retried,
        runs_retry_and_cancel_in_bulk,
        a_large_run_can_be_read_and_listed,
        a_large_event_can_be_read_and_listed,
        events_that_wait_for_an_enrich_move_in_order_to_a_version_that_changes_it,
    ],
    local: [
        an_enrich_waits_out_an_outage_and_keeps_its_keys_order,
        a_crash_under_load_loses_no_acknowledged_event_and_doubles_no_run,
        a_bulk_replay_keeps_to_its_rate_oldest_first,
        records_last_thirty_days_unless_work_needs_them,
    ],
}

fn filtering(when: &str) -> String {
    let steps = "steps: [{name: send, http: $RECEIVER/out}]";
    format!("triggers: {{in: {{webhook: {{}}, when: '{when}'}}}}\n{steps}")
}

fn on(record: &Value, action: &str) -> String {
    let id = text(&record["id"]);
    format!("/{}/{id}/{action}", if id.starts_with("run_") { "runs" } else { "events" })
}

async fn a_failing_enrich_ends_dead_and_can_be_replayed(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}, enrich: {extra: '$RECEIVER/{{ event.key }}'}}}
        overlap: {key: event.key}
        steps: [{name: note, log: '{{ event.key }}'}]",
    )
    .await;
    rig.receiver.answer("bad", &[500]);
    let event = rig.decide("in", json!({"key": "bad"})).await;
    assert_has(&event, json!({"outcome": "error", "run": null}));
    rig.run_to("succeeded", "in", json!({"key": "good"})).await;

    let dead = rig.hurry(rig.event_becomes(&event, json!({"outcome": "dead"}))).await;
    assert!(text(&dead["reason"]).contains("500"), "{dead}");
    assert_eq!(rig.receiver.seen("bad").len(), 5);
    let notice = &rig.notified(&["event_dead"]).await[0];
    assert_eq!(notice["event"], event["id"]);
    assert!(time(&notice["at"]) >= time(&event["received_at"]) + (1 + 3 + 9 + 27) * SECOND);

    rig.receiver.answer("bad", &[200]);
    rig.act(&on(&event, "replay")).await.expect(202);
    let replayed = rig.event_becomes(&event, json!({"outcome": "started"})).await;
    assert_eq!(rig.run_is("succeeded", text(&replayed["run"])).await["output"], "bad");
}

async fn an_enrich_waits_out_an_outage_and_keeps_its_keys_order(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {respond: accepted}, enrich: {extra: $RECEIVER/more}}}
        overlap: queue
        steps: [{name: note, log: 'n{{ event.n }}'}]",
    )
    .await;
    rig.receiver.answer("more", &[503]);
    for n in [1, 2] {
        rig.hook("in").json(&json!({"n": n})).submit().await.expect(202);
    }
    let tried = async || {
        rig.local().jump(HOUR);
        json!(rig.receiver.seen("more").len())
    };
    rig.until("more tries than a failure gets", tried, |tries| tries.as_u64() > Some(6)).await;
    rig.list_becomes("/events?workflow=$W", json!([{"outcome": "error"}])).await;
    rig.notified(&["event_waiting"]).await;
    let why = rig.get("/why?id=unlisted&workflow=$W").await.ok();
    assert!(text(&why["clues"][0]["message"]).contains("waiting for another try"), "{why}");

    rig.receiver.answer("more", &[200]);
    // The step makes no call, which a jump of the clock could cut off and have repeated.
    let ended = async || {
        rig.local().jump(HOUR);
        rig.list("/runs?workflow=$W&status=succeeded").await
    };
    let runs = rig.until("both runs", ended, |runs| runs.get(1).is_some()).await;
    let run = |output: &str| runs.as_array().unwrap().iter().find(|it| it["output"] == output);
    let (first, second) = (run("n1").unwrap(), run("n2").unwrap());
    assert!(time(&first["finished_at"]) <= time(&second["started_at"]), "{runs}");
}

async fn events_that_wait_for_an_enrich_move_in_order_to_a_version_that_changes_it(rig: &Rig) {
    let file = "
        triggers: {in: {webhook: {respond: accepted}, items: '$[*]', enrich: {a: $RECEIVER/wrong}}}
        overlap: queue
        steps: [{name: send, http: {url: $RECEIVER/out, json: '{{ event.n }}'}}]";
    let send = async |numbers: &[u8]| {
        let items: Vec<_> = numbers.iter().map(|n| json!({"n": n})).collect();
        rig.hook("in").json(&items).submit().await.expect(202);
    };
    rig.publish(file).await;
    rig.receiver.answer("wrong", &[503]);
    send(&[1, 2, 3, 4, 5]).await;
    send(&[6]).await;
    rig.list_becomes("/events?workflow=$W", json!([{"outcome": "error"}])).await;
    rig.publish(&file.replace(", enrich: {a: $RECEIVER/wrong}", "")).await;
    send(&[7]).await;
    assert_eq!(rig.hurry(rig.receiver.bodies("out", 7)).await, json!([1, 2, 3, 4, 5, 6, 7]));
    let asked = rig.receiver.seen("wrong");
    let keys: HashSet<_> = asked.iter().map(|call| call.header("idempotency-key")).collect();
    assert!(keys.len() < 3, "the events behind the first asked the old address too: {keys:?}");
}

async fn a_replay_uses_the_live_version_and_never_starts_a_second_run(rig: &Rig) {
    rig.publish(&filtering("false")).await;
    let (event, orphan) = (rig.decide("in", json!(1)).await, rig.decide("in", json!(2)).await);
    rig.publish(&filtering("true")).await;
    let replay = on(&event, "replay");
    let both = tokio::join!(rig.act(&replay), rig.act(&replay));
    assert!([both.0.status, both.1.status].contains(&202), "{both:?}");
    assert_has(
        &rig.runs_are("succeeded", 1).await[0],
        json!({"version": 2, "events": [event["id"]]}),
    );
    rig.act(&replay).await.problem(409, "run");

    rig.publish(&filtering("true").replace("{in:", "{renamed:")).await;
    rig.act(&on(&orphan, "replay")).await.expect(202);
    rig.event_becomes(&orphan, json!({"outcome": "no_listener"})).await;
    assert_eq!(rig.receiver.bodies("out", 1).await, json!([1]));
}

async fn events_replay_in_bulk(rig: &Rig) {
    rig.publish(&filtering("event == 0")).await;
    for n in 0..4 {
        rig.decide("in", json!(n)).await;
    }
    rig.publish(&filtering("true")).await;
    let counts = |matched: u32, accepted: u32| {
        let skipped = matched - accepted;
        json!({"matched": matched, "accepted": accepted, "skipped": skipped, "next": null})
    };
    assert_eq!(rig.act("/events/replay?workflow=$W&dry_run=true").await.ok(), counts(4, 3));
    rig.post("/events/replay", json!({"workflow": rig.name, "rate": "fast"}))
        .await
        .problem(422, "rate");
    rig.runs_are("succeeded", 1).await;
    let filter = json!({"workflow": rig.name, "outcome": "filtered"});
    assert_eq!(rig.post("/events/replay", filter).await.ok(), counts(3, 3));
    rig.runs_are("succeeded", 4).await;
    assert_eq!(rig.act("/events/replay?workflow=$W").await.ok(), counts(4, 0));
    rig.receiver.calls("out", 4).await;
}

async fn a_bulk_replay_keeps_to_its_rate_oldest_first(rig: &Rig) {
    rig.publish(&filtering("false")).await;
    for n in 0..3 {
        rig.decide("in", json!(n)).await;
    }
    rig.publish(&filtering("true")).await;
    let (asked, mut next, mut accepted) = (rig.now(), Value::Null, 0);
    // The pace is too slow for one call, which gives a cursor to go on with.
    while accepted < 3 {
        let counts =
            rig.hurry(rig.post("/events/replay?rate=1/15s", json!({"cursor": next}))).await.ok();
        accepted += counts["accepted"].as_u64().unwrap();
        next = counts["next"].clone();
        assert_eq!(next.is_null(), accepted == 3, "{counts}");
    }
    let runs = rig.runs_are("succeeded", 3).await;
    for (run, earlier) in runs.as_array().unwrap().iter().zip([2, 1, 0]) {
        assert!(time(&run["started_at"]) >= asked + earlier * 15 * SECOND, "{run}");
    }
    assert_eq!(rig.receiver.bodies("out", 3).await, json!([0, 1, 2]));
}

async fn a_retry_goes_on_from_the_failed_step(rig: &Rig) {
    let file = "
        triggers: {in: {webhook: {}}}
        steps: [{name: a, http: $RECEIVER/a}, {name: b, http: $RECEIVER/broken}]";
    rig.publish(file).await;
    rig.receiver.answer("broken", &[400]);
    let run = rig.run_to("failed", "in", json!({})).await;
    let id = text(&run["id"]);
    rig.publish(&file.replace("broken", "mended")).await;

    assert_eq!(rig.act(&on(&run, "retry")).await.ok()["id"], id);
    let calls = rig.receiver.calls("broken", 2).await;
    assert_eq!(calls[0].header("idempotency-key"), calls[1].header("idempotency-key"));
    assert_eq!(rig.run_is("failed", id).await["version"], 1);
    rig.act(&on(&run, "retry?live=true")).await.ok();
    assert_has(&rig.run_is("succeeded", id).await, json!({"version": 2, "error": null}));
    rig.receiver.calls("a", 1).await;
    rig.act(&on(&run, "retry")).await.problem(409, "succeeded");
    rig.act(&on(&run, "cancel")).await.problem(409, "succeeded");
}

async fn a_cancelled_run_stops_and_can_be_retried(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        checkpoints: {go: {webhook: {}}}
        steps:
          - {name: a, http: $RECEIVER/a}
          - {name: hold, wait: {for: go}}
          - {name: b, http: $RECEIVER/b}",
    )
    .await;
    let run = rig.run_to("waiting", "in", json!({})).await;
    rig.act(&on(&run, "retry")).await.problem(409, "waiting");
    rig.act(&on(&run, "cancel")).await.ok();
    assert!(rig.run_is("cancelled", text(&run["id"])).await["finished_at"].is_string());
    assert_eq!(rig.decide("go", json!({})).await["outcome"], "no_listener");
    assert!(rig.receiver.seen("b").is_empty());

    rig.act(&on(&run, "retry")).await.ok();
    rig.run_is("succeeded", text(&run["id"])).await;
    assert_eq!([rig.receiver.seen("a").len(), rig.receiver.seen("b").len()], [1, 1]);
}

async fn runs_retry_and_cancel_in_bulk(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}, other: {webhook: {}}}
        steps: [{name: send, http: $RECEIVER/out}, {name: nap, sleep: 1h}]",
    )
    .await;
    rig.receiver.answer("out", &[400]);
    for trigger in ["other", "in", "in", "in"] {
        rig.start(trigger, json!({})).await;
    }
    rig.runs_are("failed", 4).await;
    rig.receiver.answer("out", &[200]);
    let statuses =
        |of_in: &str| json!([of_in, of_in, of_in, "failed"].map(|it| json!({"status": it})));
    let own = async || rig.list("/runs?workflow=$W").await;

    let filter = json!({"workflow": rig.name, "trigger": "in", "status": "failed"});
    let three = json!({"matched": 3, "accepted": 3});
    assert_has(&rig.post("/runs/retry?dry_run=true", filter.clone()).await.ok(), three.clone());
    assert_has(&own().await, statuses("failed"));
    assert_has(&rig.post("/runs/retry", filter).await.ok(), three);
    rig.list_becomes("/runs?workflow=$W", statuses("waiting")).await;

    let counts = json!({"matched": 4, "accepted": 3, "skipped": 1});
    assert_has(&rig.act("/runs/cancel?workflow=$W&dry_run=true").await.ok(), counts.clone());
    assert_has(&own().await, statuses("waiting"));
    assert_has(&rig.act("/runs/cancel?workflow=$W").await.ok(), counts);
    rig.list_becomes("/runs?workflow=$W", statuses("cancelled")).await;
}

async fn records_last_thirty_days_unless_work_needs_them(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}, max_payload: 1MB}}
        steps:
          - {name: nap, if: event.slow, sleep: 45d}
          - {name: size, log: '{{ size(event.text) }}'}",
    )
    .await;
    let event = |slow| json!({"slow": slow, "text": "x".repeat(500_000)});
    let quick = rig.run_to("succeeded", "in", event(false)).await;
    let slow = rig.run_to("waiting", "in", event(true)).await;
    let paths =
        [format!("/runs/{}", text(&quick["id"])), format!("/events/{}", text(&quick["events"][0]))];
    rig.pass(30 * DAY - HOUR).await;
    for path in &paths {
        rig.get(path).await.ok();
    }
    rig.pass(2 * HOUR).await;
    for path in &paths {
        rig.get(path).await.problem(404, "");
    }
    assert_eq!(column(&rig.list("/runs").await, "/id"), json!([slow["id"]]));
    rig.pass(15 * DAY).await;
    assert_eq!(rig.run_is("succeeded", text(&slow["id"])).await["output"], "500000");
}

async fn a_crash_under_load_loses_no_acknowledged_event_and_doubles_no_run(rig: &Rig) {
    const EVENTS: usize = 400;
    rig.publish(&filtering("true").replace("{}", "{respond: accepted}, id: event")).await;
    let send_all = || {
        let send = async |n| (n, rig.send("in", json!(n)).await).0;
        stream::iter(0..EVENTS).map(send).buffer_unordered(32)
    };
    // The sends after these are under way, and their steps unanswered, when the server dies.
    rig.receiver.hold(true);
    let acknowledged: Vec<_> = send_all().take(EVENTS / 2).collect().await;
    rig.local().crash().await;
    rig.receiver.hold(false);
    rig.local().start().await;
    let done = async || column(&rig.list("/runs?status=succeeded").await, "/output/body/body");
    let has_all = |done: &Value| {
        acknowledged.iter().all(|n| done.as_array().unwrap().contains(&json!(n.to_string())))
    };
    rig.until("a run for each acknowledged event", done, has_all).await;

    send_all().count().await;
    rig.runs_are("succeeded", EVENTS).await;
    let calls = rig.receiver.seen("out");
    let keys: HashSet<_> =
        calls.iter().map(|it| (&it.body, it.header("idempotency-key"))).collect();
    assert_eq!(keys.len(), EVENTS);
}

/// The answer to a GET, which must fit in what a Lambda function may return.
async fn get_within_limit(rig: &Rig, path: &str) -> Value {
    let reply = rig.get(path).await;
    assert!(json!(reply.text).to_string().len() < 6 << 20, "{path}");
    reply.ok()
}

async fn read_in_pieces(rig: &Rig, path: &str) -> Value {
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut piece = get_within_limit(rig, &format!("{path}?offset={offset}")).await;
        whole += text(&piece["text"]);
        offset = piece["next"].take();
    }
    serde_json::from_str(&whole).unwrap()
}

async fn a_large_run_can_be_read_and_listed(rig: &Rig) {
    let log = "{{ event.pad }}".repeat(10);
    let step = |n| format!("{{name: s{n}, if: 'event.steps > {n}', log: '{log}'}}");
    let steps = Vec::from_iter((0..8).map(step)).join(", ");
    rig.publish(&format!("triggers: {{in: {{webhook: {{}}}}}}\nsteps: [{steps}]")).await;
    let pad = "é".repeat(50_000);
    let output = json!(pad.repeat(10));
    let fitting = rig.run_to("succeeded", "in", json!({"pad": pad, "steps": 5})).await;
    assert!(fitting["output"] == output && fitting["steps"][4]["output"] == output);
    assert!(!fitting.to_string().contains("omitted"));

    let id = rig.start("in", json!({"pad": pad, "steps": 8})).await;
    rig.run_is("succeeded", &id).await;
    let large = get_within_limit(rig, &format!("/runs/{id}")).await;
    assert!(large["output"] == output);
    assert_has(&large["steps"][7], json!({"output": null, "omitted": ["output"]}));
    assert!(rig.get(&format!("/runs/{id}/steps/s7/output")).await.ok() == output);
    assert!(read_in_pieces(rig, &format!("/runs/{id}/steps/s7/output")).await == output);
    rig.get(&format!("/runs/{id}/steps/s7/output?offset=2")).await.problem(422, "offset");
    rig.get(&format!("/runs/{id}/steps/s8/output")).await.problem(404, "s8");
    assert_eq!(rig.get(&format!("/runs/{id}/inputs")).await.ok(), json!({}));

    rig.list_becomes("/runs?workflow=$W", json!([{"id": id}, {"id": fitting["id"]}])).await;
    get_within_limit(rig, "/runs?workflow=$W").await;
}

async fn a_large_event_can_be_read_and_listed(rig: &Rig) {
    // Its request holds a copy, and both grow by half when they are escaped.
    let payload = json!({"a": "\"é".repeat(650_000)});
    rig.publish(
        "
        triggers: {in: {webhook: {}, max_payload: 4MB, when: 'size(request.body.a) == 0'}}
        steps: [{name: note, log: x}]",
    )
    .await;
    let event = rig.decide("in", payload.clone()).await;
    assert_eq!(event["omitted"].as_array().map(Vec::len), Some(1));
    let path = format!("/events/{}", text(&event["id"]));
    assert!(read_in_pieces(rig, &format!("{path}/payload")).await == payload);
    assert!(read_in_pieces(rig, &format!("{path}/request")).await["body"] == payload);
    for path in
        [&path, &format!("{path}/explain"), "/events?workflow=$W", "/events/export?workflow=$W"]
    {
        get_within_limit(rig, path).await;
    }
}
