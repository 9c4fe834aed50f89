//! Explain, `why`, and the counts and lists that lead to them.

use serde_json::{Value, json};

use crate::rig::{DAY, HOUR, Rig, Submit, assert_has, column, text};

cases! {
    both: [
        each_stage_shows_what_it_read_and_gave,
        it_uses_the_deciding_version_and_says_what_is_lost,
        why_explains_what_a_trigger_turns_away,
        why_explains_what_overlap_and_buckets_hold,
        why_explains_a_checkpoints_events,
        with_no_such_id_why_searches_payloads_then_pauses_and_refusals,
        a_busy_trigger_does_not_hide_a_quiet_one,
        why_shows_a_refusal_that_came_after_the_ids_event,
    ],
    alone: [why_explains_a_used_up_plan],
    local: [
        why_explains_errors_pauses_and_a_trigger_that_has_gone,
        activity_counts_the_last_day_by_hour,
        the_last_page_of_why_remembers_what_the_first_found,
    ],
}

const LOG: &str = "steps: [{name: note, log: done}]";

async fn publish(rig: &Rig, keys: &str, steps: &str) {
    rig.publish(&format!("triggers: {{in: {{webhook: {{}}, id: event.no, {keys}}}}}\n{steps}"))
        .await;
}

async fn explain(rig: &Rig, event: &Value) -> Value {
    rig.get(&format!("/events/{}/explain", text(&event["id"]))).await.ok()
}

#[track_caller]
fn stage<'a>(explanation: &'a Value, name: &str) -> &'a Value {
    let mut stages = explanation["stages"].as_array().unwrap().iter();
    stages.find(|stage| stage["name"] == name).unwrap_or_else(|| panic!("no {name}: {explanation}"))
}

/// Waits for the one event with the id to have the outcome. Then checks where it stopped, some
/// words of the summary, and the command that is advised.
async fn check(rig: &Rig, id: &str, outcome: &str, halt: &str, words: &str, command: &str) {
    let wanted = json!({"found_by": "source_id", "items": [{"event": {"outcome": outcome}}]});
    let why = rig.becomes(&format!("/why?workflow=$W&id={id}"), wanted).await;
    let it = &why["items"][0];
    let is_halt = |stage: &&Value| ["stopped", "waiting"].contains(&text(&stage["verdict"]));
    let halts = it["stages"].as_array().unwrap().iter().filter(is_halt);
    assert_eq!(halts.map(|stage| text(&stage["name"])).collect::<String>(), halt, "{it}");
    assert!(text(&it["summary"]).contains(words), "`{words}` is not in {}", it["summary"]);
    let advised = it["command"].as_str().and_then(|line| line.split(' ').nth(1));
    assert_eq!(advised.unwrap_or_default(), command, "{it}");
}

async fn each_stage_shows_what_it_read_and_gave(rig: &Rig) {
    let keys = "items: $.orders, when: event.total > 100 || has(event.vip), inputs: {region: eu}, \
                overlap: {key: event.shop}";
    publish(rig, keys, LOG).await;
    let order = |no, total| json!({"orders": [{"no": no, "total": total, "shop": "a"}]});
    let started = explain(rig, &rig.decide("in", order("A-1", 250)).await).await;
    let names =
        ["source", "items", "max_payload", "id", "remember", "when", "inputs", "overlap", "run"];
    assert_eq!(column(&started["stages"], "/name"), json!(names));
    assert_eq!(column(&started["stages"], "/verdict"), json!(vec!["passed"; 9]));
    assert_has(stage(&started, "id"), json!({"expression": "event.no", "result": "\"A-1\""}));
    let shop = json!([{"path": "event.shop", "value": "\"a\""}]);
    assert_has(stage(&started, "overlap"), json!({"reads": shop, "result": "\"a\""}));

    let filtered = explain(rig, &rig.decide("in", order("A-2", 42)).await).await;
    let reads = json!([
        {"path": "event.total", "value": "42"},
        {"path": "event.vip", "value": null, "note": "it is missing"},
    ]);
    let when = json!({"verdict": "stopped", "reads": reads, "result": "false", "caveat": null});
    assert_has(stage(&filtered, "when"), when);
    assert_has(stage(&filtered, "overlap"), json!({"verdict": "not_reached", "reads": []}));
    assert_has(&filtered, json!({"can_replay": true, "run_status": null, "version": 1}));

    let sample = json!({"event": {"total": 500, "shop": "b"}});
    let by_hand = rig.record_of(&rig.post("/workflows/$W/runs", sample).await.expect(202)).await;
    assert_has(stage(&explain(rig, &by_hand).await, "id"), json!({"verdict": "skipped"}));
    rig.get("/events/evt_nothing/explain").await.problem(404, "no such event");
}

async fn it_uses_the_deciding_version_and_says_what_is_lost(rig: &Rig) {
    rig.put("/vars/$NAME", json!({"value": 100})).await.ok();
    let when = "event.total > vars.$NAME && has(event.more.uri)";
    let keys = format!("enrich: {{more: $RECEIVER/more}}, when: {when}, select: [no]");
    publish(rig, &keys, LOG).await;
    let used = rig.decide("in", json!({"no": 1, "total": 250})).await;
    let unused = rig.decide("in", json!({"no": 2, "total": 7})).await;
    publish(rig, "when: 'false'", LOG).await;
    let notes = async |event| {
        let explanation = explain(rig, event).await;
        assert_eq!(explanation["version"], 1);
        let when = stage(&explanation, "when");
        assert!(when["caveat"].is_string(), "{when}");
        let reads = when["reads"].as_array().unwrap().iter();
        let mut seen: Vec<_> =
            reads.map(|it| it["value"].as_str().or(it["note"].as_str())).collect();
        seen.sort_unstable();
        json!([when["result"], seen])
    };
    let (dropped, unkept) =
        ("`select` did not keep it", "the record does not have the answer to `enrich`");
    assert_eq!(notes(&used).await, json!(["true", ["100", dropped, dropped]]));
    assert_eq!(notes(&unused).await, json!(["false", ["100", "7", unkept]]));
    rig.put("/vars/$NAME", json!({"value": 1})).await.ok();
    assert_eq!(notes(&unused).await, json!(["false", ["7", unkept, "the var has changed since"]]));
    assert_eq!(rig.receiver.calls("more", 2).await.len(), 2);
}

async fn why_explains_what_a_trigger_turns_away(rig: &Rig) {
    publish(rig, "max_payload: 1KB, when: event.total > 100", LOG).await;
    let first = rig.decide("in", json!({"no": "A-17", "total": 250})).await;
    rig.run_is("succeeded", text(&first["run"])).await;
    rig.send("in", json!({"no": "A-17", "total": 250})).await;
    rig.event_becomes(&first, json!({"duplicates": 1})).await;
    check(rig, "A-17", "started", "", "which succeeded. It came once more", "").await;

    let small = rig.decide("in", json!({"no": "small", "total": 1})).await;
    check(rig, "small", "filtered", "when", "`when` was false: event.total > 100", "replay").await;
    rig.send("in", json!({"no": "broken"})).await;
    check(rig, "broken", "failed", "when", "could not be evaluated", "retry").await;
    rig.send("in", json!({"no": "big", "pad": "x".repeat(2000)})).await;
    check(rig, "big", "too_large", "max_payload", "`max_payload` is 1024", "replay").await;
    let no_id = explain(rig, &rig.decide("in", json!({})).await).await;
    assert_has(stage(&no_id, "id"), json!({"verdict": "stopped", "result": null}));

    rig.decide("in", json!({"no": "small", "total": 101})).await;
    rig.act(&format!("/events/{}/replay", text(&small["id"]))).await.expect(202);
    rig.event_becomes(&small, json!({"outcome": "skipped"})).await;
    let newest = rig.get("/why?workflow=$W&id=small&limit=1").await.ok();
    assert_has(&newest, json!({"items": [{"event": {"outcome": "started"}}]}));
    let rest =
        rig.get(&format!("/why?workflow=$W&id=small&cursor={}", text(&newest["next"]))).await.ok();
    assert_has(&rest, json!({"items": [{"event": {"outcome": "skipped"}}], "next": null}));
    assert_has(stage(&rest["items"][0], "remember"), json!({"verdict": "stopped"}));
}

async fn why_explains_what_overlap_and_buckets_hold(rig: &Rig) {
    rig.publish(
        "
        triggers:
          skip: {webhook: {}, id: event.no, overlap: skip}
          latest: {webhook: {}, id: event.no, overlap: latest}
          pair: {webhook: {}, id: event.no, bucket: {size: 2, wait: 1h}}
        steps: [{name: rest, sleep: 1h}]",
    )
    .await;
    for (trigger, no) in [("skip", "s1"), ("skip", "s2"), ("latest", "l1"), ("latest", "l2")] {
        rig.decide(trigger, json!({"no": no})).await;
    }
    check(rig, "s2", "skipped", "overlap", "was still active", "replay").await;
    check(rig, "l2", "queued", "overlap", "It waits for its turn", "queue").await;
    rig.decide("latest", json!({"no": "l3"})).await;
    check(rig, "l2", "dropped", "overlap", "took its place", "retry").await;
    rig.decide("pair", json!({"no": "p1"})).await;
    check(rig, "p1", "collected", "bucket", "still open", "").await;
    rig.decide("pair", json!({"no": "p2"})).await;
    check(rig, "p1", "collected", "", "which became run_", "").await;
}

async fn why_explains_a_checkpoints_events(rig: &Rig) {
    let checkpoint = "checkpoints: {paid: {webhook: {}, id: event.payment, key: event.no}}";
    let wait = "steps: [{name: payment, wait: {for: paid, key: event.no}}]";
    publish(rig, "", &format!("{checkpoint}\n{wait}")).await;
    rig.run_to("waiting", "in", json!({"no": 1})).await;
    rig.send("paid", json!({"payment": "stray", "no": 2})).await;
    rig.send("paid", json!({"payment": "right", "no": 1})).await;
    check(rig, "stray", "no_listener", "checkpoint", "no run has waited", "replay").await;
    check(rig, "right", "resumed", "", "resumed run_", "").await;
}

async fn why_explains_a_used_up_plan(rig: &Rig) {
    publish(rig, "", LOG).await;
    rig.put("/plan", json!({"runs_per_month": 0})).await.ok();
    rig.send("in", json!({"no": "late"})).await;
    check(rig, "late", "limit_reached", "run", "used up", "replay").await;
}

async fn why_explains_errors_pauses_and_a_trigger_that_has_gone(rig: &Rig) {
    rig.receiver.answer("more", &[500; 5]);
    publish(rig, "enrich: {more: $RECEIVER/more}", LOG).await;
    let event = rig.decide("in", json!({"no": "sick"})).await;
    check(rig, "sick", "error", "enrich", "tried again", "replay").await;
    rig.hurry(check(rig, "sick", "dead", "enrich", "5 tries failed", "replay")).await;
    let activity = rig.becomes("/activity", json!({"totals": {"dead": 1}})).await;
    assert_eq!(activity["totals"], json!({"dead": 1}), "its tries are not events");

    rig.set_secret("hush").await;
    let hook = "webhook: {provider: github, secret: $NAME, types: [push]}";
    rig.publish(&format!("triggers: {{git: {{{hook}}}}}\n{LOG}")).await;
    rig.act(&format!("/events/{}/replay", text(&event["id"]))).await.expect(202);
    check(rig, "sick", "no_listener", "source", "no longer live", "replay").await;

    let deliver = async |id: &str, kind: &str| {
        use hmac::Mac;
        let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(b"hush").unwrap().chain_update("{}");
        let signature = data_encoding::HEXLOWER.encode(&mac.finalize().into_bytes());
        let request = rig.hook("git").header("X-Hub-Signature-256", format!("sha256={signature}"));
        let request = request.header("X-GitHub-Delivery", id).header("X-GitHub-Event", kind);
        assert!(request.json(&json!({})).submit().await.status < 300);
    };
    deliver("starred", "star").await;
    check(rig, "starred", "filtered", "types", "Its type, `star`", "replay").await;
    rig.act("/workflows/$W/pause").await.ok();
    deliver("pushed", "push").await;
    check(rig, "pushed", "paused", "source", "the workflow was paused", "replay").await;
}

async fn with_no_such_id_why_searches_payloads_then_pauses_and_refusals(rig: &Rig) {
    publish(rig, "", LOG).await;
    let event = rig.decide("in", json!({"no": 1, "customer": "Order b-9 for Zoë"})).await;
    let found = json!({"found_by": "payload", "items": [{"event": {"id": event["id"]}}]});
    assert_eq!(rig.becomes("/why?workflow=$W&id=B-9", found).await["clues"], json!([]));
    let own = rig.get(&format!("/why?id={}", text(&event["id"]))).await.ok();
    assert_has(&own, json!({"found_by": "event_id", "items": [{"event": {"id": event["id"]}}]}));

    rig.hook("in").header("Content-Type", "application/json").body("{").submit().await.expect(400);
    rig.act("/workflows/$W/pause").await.ok();
    let kinds = async || column(&rig.get("/why?workflow=$W&id=C-3").await.ok()["clues"], "/kind");
    assert_eq!(kinds().await, json!(["paused", "pause", "refusal"]));
    rig.act("/workflows/$W/resume").await.ok();
    rig.act("/workflows/$W/triggers/in/off").await.ok();
    assert_eq!(kinds().await, json!(["off", "switch", "pause", "pause", "refusal"]));
    let nothing = json!({"found_by": "nothing", "items": [], "next": null});
    assert_has(&rig.get("/why?workflow=$W&id=C-3").await.ok(), nothing);
    rig.get("/why?id=%20").await.problem(422, "`id` is empty");
    rig.get("/why").await.problem(422, "id");
}

async fn a_busy_trigger_does_not_hide_a_quiet_one(rig: &Rig) {
    let trigger = "{webhook: {}, items: '$[*]', id: event, when: event < 0}";
    rig.publish(&format!("triggers: {{a: {trigger}, a-b: {trigger}, busy: {trigger}}}\n{LOG}"))
        .await;
    let other = rig.sibling().await;
    other.publish(&format!("triggers: {{busy: {trigger}}}\n{LOG}")).await;
    for (trigger, n) in [("a", 1), ("a-b", 2), ("a", -3), ("busy", 4)] {
        rig.decide(trigger, json!([n])).await;
    }
    let many = rig.scaled(300, 40);
    other.send("busy", (0..many).collect()).await;
    other.list_becomes("/events?workflow=$W", vec![json!({}); many].into()).await;
    rig.publish(&format!("triggers: {{busy: {trigger}}}\n{LOG}")).await;

    let ids = async |filter: &str| {
        let (mut ids, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = rig
                .get(&format!("/events?workflow=$W&limit=1&{filter}&cursor={cursor}"))
                .await
                .ok();
            ids.push(page["items"][0]["payload"].clone());
            let Some(next) = page["next"].as_str() else { return json!(ids) };
            cursor = next.to_owned();
        }
    };
    assert_eq!(ids("since=2020-01-01T00:00:00Z").await, json!([4, -3, 2, 1]));
    assert_eq!(ids("trigger=a").await, json!([-3, 1]));
    assert_eq!(ids("outcome=filtered").await, json!([4, 2, 1]));
    assert_eq!(ids("trigger=a&outcome=filtered").await, json!([1]));
}

async fn activity_counts_the_last_day_by_hour(rig: &Rig) {
    publish(rig, "when: event.no > 1", LOG).await;
    rig.decide("in", json!({"no": 1})).await;
    rig.run_to("succeeded", "in", json!({"no": 2})).await;
    rig.pass(2 * HOUR).await;
    rig.run_to("succeeded", "in", json!({"no": 3})).await;
    let totals = json!({"totals": {"started": 2, "filtered": 1}, "truncated": false});
    let hours = rig.becomes("/activity?workflow=$W", totals).await["hours"].take();
    let last = json!([
        {"start": "2027-01-04T07:00:00Z", "outcomes": {"filtered": 1, "started": 1}},
        {"start": "2027-01-04T08:00:00Z", "outcomes": {}},
        {"start": "2027-01-04T09:00:00Z", "outcomes": {"started": 1}},
    ]);
    assert_eq!(json!(hours.as_array().unwrap()[21..]), last);
    rig.pass(DAY - HOUR).await;
    assert_eq!(rig.get("/activity").await.ok()["totals"], json!({"started": 1}));
    rig.get("/activity?workflow=absent").await.problem(404, "no workflow");
}

async fn why_shows_a_refusal_that_came_after_the_ids_event(rig: &Rig) {
    publish(rig, "when: event.status == 'paid'", LOG).await;
    let order = |status| json!({"no": rig.name, "status": status});
    rig.decide("in", order("pending")).await;
    let quiet = rig.get("/why?id=$W").await.ok();
    assert_has(&quiet, json!({"clues": [], "summary": rig.expand("1 event has the id `$W`.")}));

    rig.act("/workflows/$W/pause").await.ok();
    rig.hook("in").json(&order("paid")).submit().await.expect(409);
    rig.act("/workflows/$W/resume").await.ok();
    for path in ["/why?id=$W", "/why?id=$W&workflow=$W"] {
        let why = rig.get(path).await.ok();
        assert_has(&why["items"], json!([{"event": {"outcome": "filtered"}}]));
        assert_eq!(column(&why["clues"], "/kind"), json!(["pause", "refusal", "pause"]));
        assert!(text(&why["clues"][1]["message"]).contains("paused"), "{why}");
        assert!(text(&why["summary"]).contains("A later delivery may have been"), "{why}");
    }
}

async fn the_last_page_of_why_remembers_what_the_first_found(rig: &Rig) {
    publish(rig, "items: '$[*]', when: 'false'", LOG).await;
    let many = 2300;
    rig.send("in", (0..many).map(|no| json!({"no": no})).collect()).await;
    rig.becomes("/activity", json!({"totals": {"filtered": many}})).await;
    rig.decide("in", json!([{"no": -1, "note": "needle"}])).await;
    let first = rig.get("/why?workflow=$W&id=needle").await.ok();
    assert_has(&first, json!({"found_by": "payload", "items": [{}]}));
    let last =
        rig.get(&format!("/why?workflow=$W&id=needle&cursor={}", text(&first["next"]))).await;
    assert_has(&last.ok(), json!({"found_by": "payload", "items": [], "next": null}));
    assert!(last.text.contains("no older one holds it"), "{}", last.text);
}
