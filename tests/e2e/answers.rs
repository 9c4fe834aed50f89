//! What other systems answer to steps and polls, as they really do.

use std::collections::BTreeSet;

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::routing::{get, post};
use serde_json::json;

use crate::rig::{Rig, Source, assert_has, text};

cases! {
    both: [
        a_post_whose_result_is_elsewhere_is_sent_once,
        odd_polled_items_all_fire_as_they_were_sent,
    ],
    local: [half_an_emoji_that_is_already_stored_leaves_history_readable],
}

async fn a_post_whose_result_is_elsewhere_is_sent_once(rig: &Rig) {
    let (seen, mut methods) = tokio::sync::mpsc::unbounded_channel();
    let redirect = |to: &'static str| {
        let seen = seen.clone();
        post(async move |method: Method| {
            seen.send(method).unwrap();
            (StatusCode::FOUND, [("location", to)])
        })
    };
    let app = axum::Router::new()
        .route("/script", redirect("/result?key=hush"))
        .route("/result", get(async || "stored"))
        .route("/form", redirect("/form").get(async || "thanks"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());

    let step = format!("steps: [{{name: send, http: '{url}/{{{{ event.to }}}}'}}]");
    rig.publish(&format!("triggers: {{in: {{webhook: {{}}}}}}\n{step}")).await;
    for (to, last, body) in [("script", "result", "stored"), ("form", "form", "thanks")] {
        let run = rig.run_to("succeeded", "in", json!({"to": to})).await;
        let redirect = json!({"status": 302, "url": format!("{url}/{last}")});
        assert_has(&run["output"], json!({"status": 200, "body": body, "redirect": redirect}));
        assert_eq!((methods.try_recv(), methods.is_empty()), (Ok(Method::POST), true));
    }
}

async fn odd_polled_items_all_fire_as_they_were_sent(rig: &Rig) {
    let items = [
        r#"{"id":89490200001234567890,"note":"cut short \ud83d"}"#,
        r#"{"id":89490200001234567891,"rates":[1432.053157142143151]}"#,
    ];
    let page = format!(r#"{{"rows":[{}]}}"#, items.join(","));
    let source =
        Source::answering(move |_, _| ([(CONTENT_TYPE, "application/json")], page.clone())).await;
    let trigger = format!("in: {{poll: {{http: '{}', start: all}}, items: $.rows}}", source.url);
    rig.publish(&format!("triggers: {{{trigger}}}\nsteps: [{{name: send, http: $RECEIVER/out}}]"))
        .await;

    let calls = rig.receiver.calls("out", 2).await;
    let bodies = BTreeSet::from_iter(calls.iter().map(|call| call.json().to_string()));
    assert_eq!(bodies, items.map(|item| item.replace(r"\ud83d", "\u{fffd}")).into());
    assert_eq!(rig.list("/events?workflow=$W").await.as_array().unwrap().len(), 2);
}

async fn half_an_emoji_that_is_already_stored_leaves_history_readable(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps: [{name: nap, sleep: 1h}, {name: note, log: '{{ event.note }}'}]",
    )
    .await;
    let run = rig.run_to("waiting", "in", json!({"note": "cut short HALF"})).await;
    let scratch = tempfile::tempdir().unwrap();
    let copy = scratch.path().join("tripline.db");
    rig.local().back_up(&copy);
    // Format 1 has the payload in the body.
    let spoil = r#"UPDATE records
        SET texts = NULL, body = json_set(body, '$.event.payload', '{"note":"cut short \ud83d"}')
        WHERE partition LIKE 'event#%'"#;
    assert_eq!(rusqlite::Connection::open(&copy).unwrap().execute(spoil, []), Ok(1));
    rig.local().restore(&copy).await;

    let want = "cut short \u{fffd}";
    for path in ["/events", "/events?q=cut+short", "/events/export", "/why?id=cut+short"] {
        let reply = rig.get(path).await;
        assert!(reply.status == 200 && reply.text.contains("cut short"), "{path}: {}", reply.text);
    }
    rig.pass(crate::rig::HOUR).await;
    assert_eq!(rig.run_is("succeeded", text(&run["id"])).await["output"], want);
}
