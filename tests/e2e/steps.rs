//! What steps do: calls, retries, secrets, the address guard, and the steps that steer a run.

use std::collections::HashSet;

use serde_json::json;
use tripline_outbound::Guard;

use crate::rig::{DAY, Rig, SECOND, assert_has, column, text, time};

cases! {
    both: [
        a_passing_failure_is_retried_with_one_key,
        a_refusal_fails_at_once_and_retries_run_out,
        a_value_stays_in_its_place,
        a_secret_reaches_no_record_even_when_echoed,
        sign_adds_standard_webhooks_headers,
        if_and_end_steer_the_run,
        for_each_goes_in_order_with_a_key_for_each_item,
        on_error_continue_goes_on,
        sleep_holds_the_run,
        a_long_run_keeps_every_step_through_a_cancel_and_a_retry,
        a_run_shows_whole_during_its_first_call,
        a_loop_keeps_its_list_through_edits_and_retries,
        a_loop_keeps_megabytes_of_output,
        a_loop_with_too_much_output_does_each_item_once,
    ],
    local: [
        a_call_that_hangs_times_out,
        a_crash_in_the_first_call_loses_neither_a_run_nor_its_cancel,
        a_crash_repeats_only_the_unfinished_step,
        a_server_reaches_loopback_only_where_it_is_listed,
        a_crash_in_a_loop_s_first_call_keeps_its_list,
        a_run_with_many_errors_fits_its_record,
    ],
}

async fn publish(rig: &Rig, steps: &[&str]) {
    let steps = steps.join("\n  - ");
    rig.publish(&format!("triggers: {{in: {{webhook: {{}}}}}}\nsteps:\n  - {steps}")).await;
}

fn keys(calls: &[crate::rig::Call]) -> HashSet<&str> {
    calls.iter().map(|call| call.header("idempotency-key")).collect()
}

async fn a_passing_failure_is_retried_with_one_key(rig: &Rig) {
    let flaky = "{name: flaky, http: $RECEIVER/flaky, retry: {attempts: 4, delay: 100ms}}";
    publish(rig, &["{name: first, http: $RECEIVER/first}", flaky]).await;
    rig.receiver.answer("first", &[500, 200]);
    rig.receiver.answer("flaky", &[503, 429, 408, 200]);
    let run = rig.run_to("succeeded", "in", json!({})).await;
    assert_eq!(column(&run["steps"], "/attempts"), json!([2, 4]));
    let (first, flaky) =
        (rig.receiver.calls("first", 2).await, rig.receiver.calls("flaky", 4).await);
    assert_eq!((keys(&first).len(), keys(&flaky).len()), (1, 1));
    assert_ne!(keys(&first), keys(&flaky));
}

async fn a_refusal_fails_at_once_and_retries_run_out(rig: &Rig) {
    let send = "{name: send, http: '$RECEIVER/{{ event.to }}', retry: {attempts: 2, delay: 100ms}}";
    publish(rig, &[send, "{name: later, http: $RECEIVER/later}"]).await;
    for (place, status, attempts) in [("gone", 404, 1), ("down", 503, 2)] {
        rig.receiver.answer(place, &[status]);
        let run = rig.run_to("failed", "in", json!({"to": place})).await;
        assert_has(&run["steps"][0], json!({"status": "failed", "attempts": attempts}));
        assert_eq!(run["error"]["source"], "step");
        assert!(text(&run["error"]["message"]).contains(&status.to_string()), "{run}");
        rig.receiver.calls(place, attempts).await;
    }
    assert!(rig.receiver.seen("later").is_empty());
}

async fn a_call_that_hangs_times_out(rig: &Rig) {
    publish(rig, &["{name: send, http: $RECEIVER/out, timeout: 200ms, retry: {attempts: 1}}"])
        .await;
    rig.receiver.hold(true);
    let run = rig.run_to("failed", "in", json!({})).await;
    assert!(text(&run["error"]["message"]).contains("200ms"), "{run}");
}

async fn a_value_stays_in_its_place(rig: &Rig) {
    rig.put("/vars/$NAME", json!({"value": rig.receiver.url()})).await.ok();
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps:
          - name: send
            http:
              url: '{{ vars.$NAME }}/out/{{ event.odd }}'
              method: PUT
              query: {q: '{{ event.odd }}', none: '{{ null }}'}
              json: {text: 'is {{ event.odd }}', list: '{{ event.list }}'}",
    )
    .await;
    let odd = "a/../b?c=\"d\"&e#{{f}}";
    rig.run_to("succeeded", "in", json!({"odd": odd, "list": [1]})).await;
    let call = &rig.receiver.calls("out", 1).await[0];
    assert_eq!(call.method, "PUT");
    assert_eq!(call.uri.path().split('/').count(), 4, "{}", call.uri);
    let query: Vec<_> = form_urlencoded::parse(call.uri.query().unwrap().as_bytes()).collect();
    assert_eq!(query, [("q".into(), odd.into())]);
    assert_eq!(call.json(), json!({"text": format!("is {odd}"), "list": [1]}));
}

async fn a_secret_reaches_no_record_even_when_echoed(rig: &Rig) {
    let secret = "hush/hush+\"1\"";
    rig.set_secret(secret).await;
    let request = |place| {
        let value = "'{{ secrets.$NAME }}'";
        let parts = format!(
            "headers: {{Authorization: {value}}}, query: {{key: {value}}}, json: [{value}]"
        );
        format!("{{url: $RECEIVER/{place}, method: POST, {parts}}}")
    };
    rig.publish(&format!(
        "
        triggers: {{in: {{webhook: {{}}, enrich: {{extra: {}}}}}}}
        steps: [{{name: good, http: {}}}, {{name: bad, http: {}}}]",
        request("enrich"),
        request("good"),
        request("bad"),
    ))
    .await;
    rig.receiver.answer("bad", &[400]);
    let run = rig.run_to("failed", "in", json!({})).await;
    for place in ["enrich", "good", "bad"] {
        assert_eq!(rig.receiver.calls(place, 1).await[0].header("authorization"), secret);
    }
    assert!(run["steps"][0]["output"]["body"]["authorization"].is_string(), "{run}");
    let records = [
        run,
        rig.list_becomes("/events?workflow=$W", json!([{"payload": {"extra": {}}}])).await,
        rig.notified(&["run_failed"]).await,
        rig.list("/workflows/$W/triggers/in/log").await,
    ];
    for record in records {
        assert!(!record.to_string().contains("hush"), "{record}");
    }
}

async fn sign_adds_standard_webhooks_headers(rig: &Rig) {
    rig.set_secret("whsec_c2lnbmluZy1rZXk=").await;
    publish(rig, &["{name: send, http: {url: $RECEIVER/out, sign: $NAME}}"]).await;
    rig.send("in", json!({"n": 1})).await;
    let call = &rig.receiver.calls("out", 1).await[0];
    call.assert_signed(b"signing-key");
    let signed_at: i64 = call.header("webhook-timestamp").parse().unwrap();
    assert!((rig.now().as_second() - signed_at).abs() < 300);
}

async fn if_and_end_steer_the_run(rig: &Rig) {
    publish(
        rig,
        &[
            "{name: stop, if: event.stop, end: {output: early}}",
            "{name: note, log: 'stop gave {{ steps.stop }}'}",
        ],
    )
    .await;
    let ended = rig.run_to("ended", "in", json!({"stop": true})).await;
    assert_has(&ended, json!({"output": "early", "error": null}));
    let whole = rig.run_to("succeeded", "in", json!({"stop": false})).await;
    assert_eq!(column(&whole["steps"], "/status"), json!(["skipped", "succeeded"]));
    assert_eq!(whole["output"], "stop gave null");
    let broken = rig.run_to("failed", "in", json!({})).await;
    assert!(text(&broken["error"]["message"]).contains("stop"), "{broken}");
}

async fn for_each_goes_in_order_with_a_key_for_each_item(rig: &Rig) {
    let retry = "retry: {attempts: 2, delay: 100ms}";
    publish(rig, &[&format!("{{name: each, for_each: event.list, http: $RECEIVER/out, {retry}}}")])
        .await;
    rig.receiver.answer("out", &[200, 503, 201, 202]);
    let run = rig.run_to("succeeded", "in", json!({"list": [{"n": 1}, {"n": 2}, {"n": 3}]})).await;
    assert_eq!(column(&run["output"], "/status"), json!([200, 201, 202]));
    assert_eq!(column(&rig.receiver.bodies("out", 4).await, "/n"), json!([1, 2, 2, 3]));
    let calls = rig.receiver.seen("out");
    assert_eq!((keys(&calls).len(), keys(&calls[1..3]).len()), (3, 1));
    assert_eq!(rig.run_to("succeeded", "in", json!({"list": []})).await["output"], json!([]));
}

async fn on_error_continue_goes_on(rig: &Rig) {
    let try_it = "{name: try, http: $RECEIVER/out, on_error: continue}";
    publish(rig, &[try_it, "{name: note, log: '{{ steps.try.error }}'}"]).await;
    rig.receiver.answer("out", &[410]);
    let run = rig.run_to("succeeded", "in", json!({})).await;
    assert_eq!(column(&run["steps"], "/status"), json!(["failed", "succeeded"]));
    assert!(text(&run["output"]).contains("410"), "{run}");
}

async fn sleep_holds_the_run(rig: &Rig) {
    let nap = rig.scaled(2 * DAY, 6 * SECOND);
    publish(rig, &[&format!("{{name: nap, sleep: {nap:?}}}"), "{name: send, http: $RECEIVER/out}"])
        .await;
    let run = rig.run_to("waiting", "in", json!({})).await;
    assert!(run["waiting_for"].is_string() && rig.receiver.seen("out").is_empty(), "{run}");
    rig.pass(nap).await;
    let run = rig.run_is("succeeded", text(&run["id"])).await;
    assert!(time(&run["finished_at"]) >= time(&run["started_at"]) + nap);
    rig.receiver.calls("out", 1).await;
}

async fn a_crash_repeats_only_the_unfinished_step(rig: &Rig) {
    let steps =
        ["{name: a, http: $RECEIVER/a}", "{name: nap, sleep: 1d}", "{name: b, http: $RECEIVER/b}"];
    publish(rig, &steps).await;
    let run = rig.run_to("waiting", "in", json!({})).await;
    rig.receiver.hold(true);
    rig.pass(DAY).await;
    rig.receiver.calls("b", 1).await;
    rig.local().crash().await;
    rig.receiver.hold(false);
    rig.local().start().await;
    let run = rig.run_is("succeeded", text(&run["id"])).await;
    assert_eq!(run["steps"][2]["attempts"], 2);
    rig.receiver.calls("a", 1).await;
    assert_eq!(keys(&rig.receiver.calls("b", 2).await).len(), 1);
}

async fn a_long_run_keeps_every_step_through_a_cancel_and_a_retry(rig: &Rig) {
    let call = |n| format!("{{name: s{n}, http: '$RECEIVER/out?n={n}'}}");
    let mut steps = Vec::from_iter((0..16).map(call));
    steps.push("{name: flaky, http: $RECEIVER/flaky, retry: {delay: 1h}}".into());
    steps.push("{name: sum, log: '{{ steps.s0.body.uri + steps.s15.body.uri }}'}".into());
    publish(rig, &Vec::from_iter(steps.iter().map(String::as_str))).await;
    rig.receiver.answer("flaky", &[500, 200]);
    let waiting = rig.run_to("waiting", "in", json!({"note": "x".repeat(900)})).await;
    let (id, uri) = (text(&waiting["id"]), |n| format!("/{}/out?n={n}", rig.name));
    let first = Vec::from_iter((0..16).map(|n| json!({"output": {"body": {"uri": uri(n)}}})));
    let has_its_steps = |run: &serde_json::Value, count| {
        let steps = run["steps"].as_array().unwrap();
        assert_eq!(steps.len(), count);
        assert_has(&json!(steps[..16]), json!(first));
    };
    has_its_steps(&waiting, 17);
    let output = rig.get(&format!("/runs/{id}/steps/s0/output")).await.ok();
    assert_eq!(output["body"]["uri"], uri(0));
    rig.act(&format!("/runs/{id}/cancel")).await.ok();
    has_its_steps(&rig.run_is("cancelled", id).await, 17);
    rig.act(&format!("/runs/{id}/retry")).await.ok();
    let run = rig.run_is("succeeded", id).await;
    has_its_steps(&run, 18);
    assert_eq!(run["output"], uri(0) + &uri(15));
    rig.receiver.calls("out", 16).await;
}

async fn a_run_shows_whole_during_its_first_call(rig: &Rig) {
    publish(rig, &["{name: a, http: $RECEIVER/a}"]).await;
    rig.receiver.hold(true);
    let answer = rig.send("in", json!({"n": 1})).await;
    let event = rig.get(&format!("/events/{}", text(&answer["events"][0]))).await.ok();
    assert_has(&event, json!({"payload": {"n": 1}, "request": {"method": "POST"}}));
    rig.list_becomes("/runs?workflow=$W&status=running", json!([{"id": answer["run"]}])).await;
    rig.receiver.hold(false);
    rig.run_is("succeeded", text(&answer["run"])).await;
    rig.receiver.calls("a", 1).await;
}

async fn a_crash_in_the_first_call_loses_neither_a_run_nor_its_cancel(rig: &Rig) {
    let file = "overlap: {key: event.key}\ntriggers: {in: {webhook: {}}}";
    rig.publish(&format!("{file}\nsteps: [{{name: a, http: $RECEIVER/a}}]")).await;
    rig.receiver.hold(true);
    let kept = rig.start("in", json!({"key": 1})).await;
    let cancelled = rig.start("in", json!({"key": 2})).await;
    let behind = rig.start("in", json!({"key": 2})).await;
    rig.receiver.calls("a", 2).await;
    rig.act(&format!("/runs/{cancelled}/cancel")).await.ok();
    rig.local().crash().await;
    rig.receiver.hold(false);
    rig.local().start().await;
    rig.run_is("succeeded", &kept).await;
    rig.run_is("succeeded", &behind).await;
    rig.receiver.calls("a", 4).await;
}

async fn a_server_reaches_loopback_only_where_it_is_listed(rig: &Rig) {
    let restart_allowing = async |entries: &[String]| {
        rig.local().stop().await;
        rig.local().start_with(Guard::allowing(entries).unwrap()).await;
    };
    publish(rig, &["{name: send, http: '{{ event.url }}'}"]).await;
    let url = format!("{}/out", rig.receiver.url());
    restart_allowing(&[]).await;
    for url in [url.clone(), url.replace("127.0.0.1", "localhost")] {
        let run = rig.run_to("failed", "in", json!({"url": url})).await;
        assert_eq!(run["steps"][0]["attempts"], 1);
        assert!(text(&run["error"]["message"]).contains("loopback"), "{run}");
    }
    assert!(rig.receiver.seen("out").is_empty());
    restart_allowing(&["127.0.0.1".into()]).await;
    rig.run_to("succeeded", "in", json!({"url": url})).await;
}

async fn set_list(rig: &Rig, list: serde_json::Value) {
    rig.put("/vars/$NAME", json!({"value": list})).await.ok();
}

async fn a_loop_keeps_its_list_through_edits_and_retries(rig: &Rig) {
    set_list(rig, json!(["a", "b", "c"])).await;
    publish(rig, &["{name: each, for_each: vars.$NAME, http: $RECEIVER/out}"]).await;
    rig.receiver.answer("out", &[200, 400, 400, 200]);
    let id = rig.start("in", json!({})).await;
    rig.run_is("failed", &id).await;
    set_list(rig, json!(["b", "c"])).await;
    rig.act(&format!("/runs/{id}/retry")).await.ok();
    rig.receiver.calls("out", 3).await;
    rig.run_is("failed", &id).await;
    publish(rig, &["{name: each, for_each: ['z'], http: $RECEIVER/out}"]).await;
    rig.act(&format!("/runs/{id}/retry?live=true")).await.ok();
    rig.run_is("succeeded", &id).await;
    assert_eq!(rig.receiver.bodies("out", 5).await, json!(["a", "b", "b", "b", "c"]));
    let calls = rig.receiver.seen("out");
    assert_eq!((keys(&calls).len(), keys(&calls[1..4]).len()), (3, 1));
}

async fn a_crash_in_a_loop_s_first_call_keeps_its_list(rig: &Rig) {
    set_list(rig, json!(["a", "b"])).await;
    publish(rig, &["{name: each, for_each: vars.$NAME, http: $RECEIVER/out}"]).await;
    rig.receiver.hold(true);
    let id = rig.start("in", json!({})).await;
    rig.receiver.calls("out", 1).await;
    set_list(rig, json!(["b"])).await;
    rig.local().crash().await;
    rig.receiver.hold(false);
    rig.local().start().await;
    rig.run_is("succeeded", &id).await;
    assert_eq!(rig.receiver.bodies("out", 3).await, json!(["a", "a", "b"]));
}

async fn a_loop_keeps_megabytes_of_output(rig: &Rig) {
    let each = "{name: each, for_each: event.list, log: '{{ item }} {{ event.pad }}'}";
    publish(rig, &[each, "{name: count, log: '{{ size(steps.each) }}'}"]).await;
    let (list, pad) = (Vec::from_iter(0..70), "x".repeat(20_000));
    let run = rig.run_to("succeeded", "in", json!({"list": list, "pad": pad})).await;
    assert_eq!(run["output"], "70");
    assert!(
        run["steps"][0]["output"] == json!(Vec::from_iter((0..70).map(|n| format!("{n} {pad}"))))
    );
}

async fn a_loop_with_too_much_output_does_each_item_once(rig: &Rig) {
    let text = "{{ event.pad }}".repeat(20);
    let each = format!("{{name: each, for_each: event.list, log: '{text}'}}");
    publish(rig, &[&each, "{name: count, log: '{{ size(steps.each) }}'}"]).await;
    let event = json!({"list": Vec::from_iter(0..12), "pad": "x".repeat(90_000)});
    let id = rig.start("in", event).await;
    let failed = rig.run_is("failed", &id).await;
    assert!(failed["error"]["message"].as_str().unwrap().contains("16 MB"), "{failed}");
    rig.act(&format!("/runs/{id}/retry")).await.ok();
    assert_eq!(rig.run_is("failed", &id).await["steps"][0]["attempts"], 12);

    publish(rig, &[&each]).await;
    rig.act(&format!("/runs/{id}/retry?live=true")).await.ok();
    let step = json!({"attempts": 12, "output": {"count": 12}});
    assert_has(&rig.run_is("succeeded", &id).await, json!({"steps": [step]}));
}

async fn a_run_with_many_errors_fits_its_record(rig: &Rig) {
    // Each error quotes an answer that is all quotes, and each output quotes that error.
    rig.receiver.answer("out", &[400]);
    let step = |n| format!("{{name: s{n:0>60}, http: $RECEIVER/out, on_error: continue}}");
    let steps: Vec<_> = (0..199).map(step).chain(["{name: nap, sleep: 1d}".into()]).collect();
    publish(rig, &Vec::from_iter(steps.iter().map(String::as_str))).await;
    let event = json!("\"".repeat(16_000));
    let run = rig.run_to("waiting", "in", event).await;
    assert!(run["steps"][198]["output"]["error"].is_string(), "{}", run["steps"][198]);
}
