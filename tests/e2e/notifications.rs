//! The monthly limit, silence alerts, and how people are told.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::rig::{DAY, HOUR, MINUTE, Rig, assert_has, text};

cases! {
    both: [
        silence_raises_one_notification_and_its_end_another,
        runs_that_fail_together_are_told_as_one_and_a_count,
    ],
    alone: [
        the_monthly_limit_is_exact_for_events_sent_at_once,
        notifications_go_to_a_signed_webhook,
    ],
    local: [
        a_chat_gets_text_in_which_an_event_mentions_nobody,
        f32_silence_is_noticed_once_and_never_while_paused,
        drafts_retries_and_trigger_errors_are_free_and_a_new_month_starts_afresh,
    ],
}

const FAILING: &str =
    "triggers: {in: {webhook: {}}}\nsteps: [{name: note, log: '{{ event.missing }}'}]";

async fn the_monthly_limit_is_exact_for_events_sent_at_once(rig: &Rig) {
    let steps = "steps: [{name: send, http: $RECEIVER/out}]";
    rig.publish(&format!("triggers: {{in: {{webhook: {{respond: accepted}}}}}}\n{steps}")).await;
    let (sent, allowed) = rig.scaled((200, 50), (40, 10));
    let limit = rig.get("/usage").await.ok()["runs"].as_u64().unwrap() + allowed as u64;
    let plan = json!({"runs_per_month": limit, "subscriptions": null, "max_payload": null});
    assert_eq!(rig.put("/plan", plan.clone()).await.ok(), plan);
    assert_eq!(rig.get("/plan").await.ok(), plan);

    join_all((0..sent).map(|n| rig.send("in", json!(n)))).await;
    let refused = vec![json!({"run": null}); sent - allowed];
    rig.list_becomes("/events?workflow=$W&outcome=limit_reached", refused.into()).await;
    rig.runs_are("succeeded", allowed).await;
    rig.receiver.calls("out", allowed).await;
    assert_has(&rig.get("/usage").await.ok(), json!({"runs": limit, "runs_per_month": limit}));
    let about_it = async || {
        let is_own = |it: &&Value| {
            it["kind"] == "limit_reached" && text(&it["message"]).ends_with(&format!(" {limit}."))
        };
        json!(rig.list("/notifications").await.as_array().unwrap().iter().filter(is_own).count())
    };
    rig.until("one notification", about_it, |count| count == 1).await;

    rig.put("/plan", json!({"runs_per_month": limit + 2})).await.ok();
    rig.act("/events/replay?workflow=$W&outcome=limit_reached").await.ok();
    rig.runs_are("succeeded", allowed + 2).await;
}

async fn drafts_retries_and_trigger_errors_are_free_and_a_new_month_starts_afresh(rig: &Rig) {
    rig.put("/plan", json!({"runs_per_month": 1})).await.ok();
    rig.publish(
        "
        triggers:
          in: {webhook: {}, when: event.ok}
          clock: {schedule: {monthly: {on: [1, 20], at: '00:00'}, timezone: UTC}}
        steps: [{name: send, http: $RECEIVER/out}]",
    )
    .await;
    rig.run_to("failed", "in", json!({})).await;
    rig.receiver.answer("out", &[400, 200]);
    let run = rig.run_to("failed", "in", json!({"ok": true})).await;
    assert_eq!(rig.decide("in", json!({"ok": true})).await["outcome"], "limit_reached");
    rig.act(&format!("/runs/{}/retry", text(&run["id"]))).await.ok();
    rig.run_is("succeeded", text(&run["id"])).await;
    let draft = rig.start_by_hand(json!({"trigger": "clock", "draft": true})).await;
    rig.run_is("succeeded", &draft).await;
    assert_has(&rig.get("/usage").await.ok(), json!({"month": "2027-01", "runs": 1}));

    let fires = "/events?trigger=clock&since=2027-01-19T00:00:00Z";
    rig.local().jump_to("2027-01-20T00:00:00Z");
    rig.list_becomes(fires, json!([{"outcome": "limit_reached"}])).await;
    rig.local().jump_to("2027-02-01T00:00:00Z");
    rig.list_becomes(fires, json!([{"outcome": "started"}, {"outcome": "limit_reached"}])).await;
    assert_has(&rig.get("/usage").await.ok(), json!({"month": "2027-02", "runs": 1}));
}

async fn notifications_go_to_a_signed_webhook(rig: &Rig) {
    rig.publish(FAILING).await;
    let (path, secret) = ("/notifications/webhook", "whsec_bm90aWNlLWtleQ==");
    rig.put(path, json!({"url": "not a url", "secret": secret})).await.problem(422, "url");
    let stored =
        rig.put(path, json!({"url": rig.expand("$RECEIVER/notices"), "secret": secret})).await;
    assert!(!stored.ok().to_string().contains(secret));
    rig.receiver.answer("notices", &[503]);

    let run = rig.run_to("failed", "in", json!({})).await;
    let listed = rig.notified(&["run_failed"]).await;
    // On the shared stack, what an earlier case left may be told now too.
    let about = |workflow: &str| {
        let seen = rig.receiver.seen("notices").into_iter();
        Vec::from_iter(seen.filter(|call| call.json()["workflow"] == workflow))
    };
    let tries = async || json!(about(&rig.name).len());
    let refused = rig.until("a first try", tries, |tries| *tries != 0).await;
    rig.receiver.answer("notices", &[200]);
    rig.hurry(rig.until("another", tries, |tries| *tries != refused)).await;
    let calls = about(&rig.name);
    assert_eq!(calls[0].header("webhook-id"), calls[1].header("webhook-id"));
    calls[1].assert_signed(b"notice-key");
    assert_has(
        &calls[1].json(),
        json!({"id": listed[0]["id"], "kind": "run_failed", "run": run["id"]}),
    );

    rig.delete(path).await.expect(204);
    let other = rig.sibling().await;
    other.publish(FAILING).await;
    other.run_to("failed", "in", json!({})).await;
    other.notified(&["run_failed"]).await;
    assert_eq!((about(&rig.name).len(), about(&other.name).len()), (calls.len(), 0));
}

async fn a_chat_gets_text_in_which_an_event_mentions_nobody(rig: &Rig) {
    let webhook = json!({"url": rig.expand("$RECEIVER/chat"), "secret": "key"});
    rig.put("/notifications/webhook", webhook).await.ok();
    rig.receiver.answer("out", &[400]);
    rig.publish("triggers: {in: {webhook: {}}}\nsteps: [{name: send, http: $RECEIVER/out}]").await;
    rig.send("in", json!("<!channel> @here https://a.example")).await;
    let body = rig.receiver.bodies("chat", 1).await[0].take();
    let [message, chat] = ["message", "text"].map(|field| text(&body[field]));
    assert!(chat.contains(&format!("A run of {} failed", rig.name)), "{chat}");
    for live in ["<!channel>", "@here", "https://", "a.example"] {
        assert!(message.contains(live) && !chat.contains(live), "{body}");
    }
}

async fn runs_that_fail_together_are_told_as_one_and_a_count(rig: &Rig) {
    rig.publish(&FAILING.replace("webhook: {}", "webhook: {respond: accepted}")).await;
    let sent = rig.scaled(250, 12);
    join_all((0..sent).map(|_| rig.send("in", json!({})))).await;
    rig.runs_are("failed", sent).await;
    rig.pass(MINUTE).await;
    let listed = rig.notified(&["run_failed", "run_failed"]).await;
    assert_has(&listed, json!([{"count": sent - 1}, {"count": null}]));
    let message = text(&listed[0]["message"]);
    assert!(message.starts_with(&format!("{} more runs of {} failed", sent - 1, rig.name)));
    rig.run_is("failed", text(&listed[0]["run"])).await;
}

fn expecting(within: &str) -> String {
    format!(
        "triggers: {{in: {{webhook: {{}}, expect: {within}}}}}\nsteps: [{{name: note, log: here}}]"
    )
}

async fn silence_raises_one_notification_and_its_end_another(rig: &Rig) {
    rig.publish(&expecting(rig.scaled("1h", "8s"))).await;
    rig.pass(rig.scaled(HOUR, MINUTE / 10)).await;
    assert_eq!(rig.notified(&["silent"]).await[0]["trigger"], "in");
    rig.send("in", json!({})).await;
    rig.notified(&["events_returned", "silent"]).await;
    rig.delete("/workflows/$W").await.expect(204);
}

async fn f32_silence_is_noticed_once_and_never_while_paused(rig: &Rig) {
    let (local, witness) = (rig.local(), rig.sibling().await);
    // Once a sleep across the jump has ended, what fell due during it has been swept too.
    let pass = async |duration: std::time::Duration| {
        witness
            .publish(&format!(
                "triggers: {{in: {{manual: {{}}}}}}\nsteps: [{{name: nap, sleep: {duration:?}}}]"
            ))
            .await;
        let run = witness.start_by_hand(json!({})).await;
        witness.run_is("waiting", &run).await;
        local.jump(duration);
        witness.run_is("succeeded", &run).await;
    };
    let row_becomes = |row: Value| rig.list_becomes("/triggers?workflow=$W", json!([row]));
    local.jump_to("2027-01-04T08:55:00Z");
    rig.publish(&expecting("10m")).await;
    local.jump_to("2027-01-04T09:00:00Z");
    let last = rig.decide("in", json!({})).await;
    row_becomes(json!({"last_event": {"at": last["received_at"]}, "problem": null})).await;
    pass(9 * MINUTE).await;
    rig.notified(&[]).await;
    pass(MINUTE).await;
    assert!(text(&rig.notified(&["silent"]).await[0]["at"]).starts_with("2027-01-04T09:10"));
    pass(15 * MINUTE).await;
    rig.notified(&["silent"]).await;
    let row = row_becomes(json!({"last_event": {"at": last["received_at"]}})).await;
    assert!(row[0]["problem"].is_string(), "{row}");

    rig.send("in", json!({})).await;
    rig.notified(&["events_returned", "silent"]).await;
    row_becomes(json!({"problem": null})).await;
    rig.act("/workflows/$W/pause").await.ok();
    pass(DAY).await;
    rig.notified(&["events_returned", "silent"]).await;
}
