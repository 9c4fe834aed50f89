//! A run's failed attempts: what they show, what they hide, and how long they stay.

use serde_json::{Value, json};

use crate::rig::{DAY, Rig, assert_has, column, text};

cases! {
    both: [
        they_are_listed_also_after_the_run_has_succeeded,
        they_hold_no_secret_even_where_they_are_cut,
        the_first_and_the_latest_are_kept_with_their_items,
    ],
    local: [a_call_that_was_not_taken_is_listed, they_last_as_long_as_their_run],
}

async fn publish(rig: &Rig, step: &str) {
    rig.publish(&format!("triggers: {{in: {{webhook: {{}}}}}}\nsteps: [{{name: send, {step}}}]"))
        .await;
}

fn path(run: &Value) -> String {
    format!("/runs/{}/attempts", text(&run["id"]))
}

async fn they_are_listed_also_after_the_run_has_succeeded(rig: &Rig) {
    publish(rig, "http: '$RECEIVER/out?n=1', retry: {attempts: 3, delay: 1s}").await;
    rig.receiver.answer("out", &[500, 503, 200]);
    let run = rig.hurry(rig.run_to("succeeded", "in", json!({"id": 7}))).await;
    let key = rig.receiver.seen("out")[0].header("idempotency-key").to_owned();
    let wanted = [(1, 500), (2, 503)].map(|(number, status)| {
        json!({
            "number": number, "step": "send", "item": null,
            "request": {
                "method": "POST", "url": rig.expand("$RECEIVER/out?n=1"),
                "headers": {"idempotency-key": key}, "body": r#"{"id":7}"#,
            },
            "response": {"status": status, "headers": {"content-type": "application/json"}},
        })
    });
    let attempts = rig.list(&path(&run)).await;
    assert_has(&attempts, json!(wanted));
    let first = &attempts[0];
    assert!(text(&first["response"]["body"]).contains("/out?n=1"), "{first}");
    assert!(text(&first["error"]).contains("answered 500") && first["duration_ms"].is_u64());
    assert!(text(&first["at"]) < text(&attempts[1]["at"]));

    let untroubled = rig.run_to("succeeded", "in", json!({})).await;
    assert_eq!(rig.list(&path(&untroubled)).await, json!([]));
    rig.get("/runs/run_none/attempts").await.problem(404, "no such run");
}

async fn they_hold_no_secret_even_where_they_are_cut(rig: &Rig) {
    rig.set_secret("hush-of-the-secret").await;
    let base_url = rig.expand("$RECEIVER");
    rig.connect(json!({"app": "http", "base_url": base_url, "token": "hush-of-the-token"})).await;
    let secret = "{{ secrets.$NAME }}";
    let request = json!({
        "connection": "$NAME", "url": format!("/out/{secret}?api_key=hush-of-the-query"),
        "headers": {"X-Note": secret, "Cookie": "id=hush-of-the-cookie"}, "sign": "$NAME",
        "body": format!("{secret} {{{{ event.padding }}}}{secret}{{{{ event.padding }}}}"),
    });
    publish(rig, &format!("http: {request}")).await;
    rig.receiver.answer("out", &[400]);
    // Unmasked, the second secret would lie across the cut.
    let run = rig.run_to("failed", "in", json!({"padding": "x".repeat(4070)})).await;
    let attempts = rig.list(&path(&run)).await;
    let signature = rig.receiver.seen("out")[0].header("webhook-signature").to_owned();
    let shown = attempts.to_string();
    assert!(!shown.contains("hush") && !shown.contains(&signature[3..]), "{shown}");
    let masked = ["authorization", "cookie", "webhook-signature", "x-note"];
    let headers = Value::from_iter(masked.map(|name| (name, "[secret]")));
    // The receiver's prefix has the shape of a key, which other roles may not read in a `base_url`.
    let url = base_url.replace(&rig.name, "[secret]") + "/out/[secret]?api_key=[secret]";
    assert_has(&attempts, json!([{"request": {"url": url, "headers": headers}}]));
    let body = text(&attempts[0]["request"]["body"]);
    assert!(body.len() < 4200 && body.contains("x[secret]x") && body.ends_with('…'), "{body}");
    assert!(text(&attempts[0]["response"]["body"]).contains("Bearer [secret]"), "{shown}");
}

async fn the_first_and_the_latest_are_kept_with_their_items(rig: &Rig) {
    publish(rig, "for_each: event, on_error: continue, log: '{{ item.note }}'").await;
    let mut items = vec![json!({}); 150];
    items[0] = json!({"note": "the one that works"});
    let run = rig.run_to("succeeded", "in", items.into()).await;
    let attempts = rig.list(&path(&run)).await;
    let kept = Value::from_iter((1..=5).chain(135..=149));
    assert_eq!([column(&attempts, "/number"), column(&attempts, "/item")], [kept.clone(), kept]);
    assert_has(&attempts[0], json!({"request": null, "response": null}));
    assert!(text(&attempts[0]["error"]).contains("note"), "{attempts}");
}

async fn a_call_that_was_not_taken_is_listed(rig: &Rig) {
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = unheard.local_addr().unwrap();
    publish(rig, &format!("http: 'http://ana:hush@{address}/in'")).await;
    let run = rig.run_to("waiting", "in", json!({})).await;
    let first = rig.list(&path(&run)).await[0].take();
    let url = format!("http://{address}/in");
    let request = json!({"url": url, "headers": {"authorization": "[secret]"}});
    assert_has(&first, json!({"request": request, "response": null}));
    assert!(text(&first["error"]).contains("refused"), "{first}");
}

async fn they_last_as_long_as_their_run(rig: &Rig) {
    let are_stored = async || json!(rig.local().record_kinds().contains(&"attempt".into()));
    publish(rig, "http: $RECEIVER/out").await;
    rig.run_to("succeeded", "in", json!({})).await;
    assert_eq!(are_stored().await, false);

    rig.receiver.answer("out", &[400, 200]);
    let run = rig.run_to("failed", "in", json!({})).await;
    rig.pass(29 * DAY).await;
    rig.act(&format!("/runs/{}/retry", text(&run["id"]))).await.ok();
    rig.run_is("succeeded", text(&run["id"])).await;
    rig.pass(29 * DAY).await;
    assert_has(&rig.list(&path(&run)).await, json!([{"response": {"status": 400}}]));
    rig.pass(2 * DAY).await;
    rig.get(&path(&run)).await.problem(404, "no such run");
    rig.until("the attempts to go", are_stored, |are_stored| *are_stored == false).await;
}
