//! What a body becomes, and how one that cannot be used is refused.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::rig::{Reply, Rig, Submit, assert_has, column, text};

cases! {
    both: [
        f13_large_integers_keep_their_digits,
        long_numbers_and_half_an_emoji_reach_the_receiver,
        f15_an_empty_body_labelled_as_json,
        a_secret_in_the_query_is_stored_only_if_the_workflow_reads_it,
        f16_xml_is_parsed_and_its_text_kept,
        forms_text_and_gzip,
        a_body_that_is_not_what_it_says_is_refused,
        a_body_past_a_limit_is_refused,
        a_large_event_arrives_whole,
    ],
    // API Gateway hands over `text/*` and `application/json` bodies as UTF-8 text, which destroys
    // any other bytes before tripline sees them.
    local: [f17_a_charset_is_honoured, gzip_works_with_plain_json],
}

const PLAIN: &str = "triggers: {in: {webhook: {}}}\nsteps: [{name: send, http: $RECEIVER/out}]";
const JSON: &str = "application/json";
const VENDOR_JSON: &str = "application/vnd.api+json";
const FOUR_MB: usize = 4 << 20;

async fn post(rig: &Rig, content_type: &str, body: impl AsRef<[u8]>) -> Reply {
    rig.hook("in").header("Content-Type", content_type).body(body.as_ref().to_vec()).submit().await
}

async fn post_gzip(rig: &Rig, content_type: &str, body: &[u8]) -> Reply {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(body).unwrap();
    let request =
        rig.hook("in").header("Content-Type", content_type).header("Content-Encoding", "gzip");
    request.body(encoder.finish().unwrap()).submit().await
}

async fn check(rig: &Rig, reply: Reply, payload: Value) {
    let event = rig.record_of(&reply.expect(202)).await;
    assert_eq!((&event["outcome"], &event["payload"]), (&json!("started"), &payload));
}

async fn f13_large_integers_keep_their_digits(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}, id: event.id, when: event.id != 9007199254740994}}
        steps:
          - {name: send, http: {url: '$RECEIVER/out/{{ event.id }}', json: {id: '{{ event.id }}'}}}
          - {name: note, log: 'id {{ event.id }}'}",
    )
    .await;
    for (n, id) in [9007199254740993, 9007199254740992, u64::MAX].into_iter().enumerate() {
        let event = rig.decide("in", json!({"id": id})).await;
        assert_has(&event, json!({"source_id": id.to_string(), "payload": {"id": id}}));
        let run = rig.run_is("succeeded", event["run"].as_str().unwrap()).await;
        assert_eq!(run["output"], format!("id {id}"));
        let call = &rig.receiver.calls("out", n + 1).await[n];
        assert_eq!(call.body, format!(r#"{{"id":{id}}}"#));
        assert!(call.uri.path().ends_with(&format!("/out/{id}")));
    }
    assert_eq!(rig.decide("in", json!({"id": 9007199254740994_u64})).await["outcome"], "filtered");
}

async fn long_numbers_and_half_an_emoji_reach_the_receiver(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}, items: $.rows, id: event.n.id, select: [n, note]}}
        steps: [{name: send, http: {url: $RECEIVER/out, json: ['{{ event }}', 'id {{ event.n.id }}']}}]",
    )
    .await;
    for (sent, id) in ["89490200001234567890", "89490200001234567891"].into_iter().enumerate() {
        let numbers = format!(r#""n":{{"id":{id},"rate":1432.053157142143151}}"#);
        let body = format!(r#"{{"rows":[{{{numbers},"note":"cut short \ud83d"}}]}}"#);
        post(rig, JSON, body).await.expect(202);
        let want = format!("[{{{numbers},\"note\":\"cut short \u{fffd}\"}},\"id {id}\"]");
        assert_eq!(rig.receiver.calls("out", sent + 1).await[sent].body, want);
    }
    rig.runs_are("succeeded", 2).await;
    assert!(rig.get("/events?workflow=$W").await.text.contains("1432.053157142143151"));
}

async fn f15_an_empty_body_labelled_as_json(rig: &Rig) {
    rig.publish(
        "
        triggers: {in: {webhook: {}}}
        steps: [{name: show, end: {output: ['{{ event }}', '{{ request.query.job }}']}}]",
    )
    .await;
    let request = rig.hook("in").query(&[("job", "7")]).header("Content-Type", JSON);
    request.header("Content-Length", 0).submit().await.expect(202);
    assert_eq!(rig.runs_are("ended", 1).await[0]["output"], json!([{}, "7"]));
}

async fn a_secret_in_the_query_is_stored_only_if_the_workflow_reads_it(rig: &Rig) {
    rig.publish(
        r#"
        triggers: {in: {webhook: {}, when: "'secret' in request.query"}}
        steps: [{name: show, log: '{{ request.query.api_token }}'}]"#,
    )
    .await;
    let query = [("secret", "a"), ("api_token", "b"), ("Password", "c"), ("job", "d")];
    rig.hook("in").query(&query).json(&json!({})).submit().await.expect(202);
    let run = rig.runs_are("succeeded", 1).await[0].take();
    let event = rig.get(&format!("/events/{}", text(&run["events"][0]))).await.ok();
    assert_eq!(event["request"]["query"], json!({"secret": "a", "api_token": "b", "job": "d"}));
}

async fn f16_xml_is_parsed_and_its_text_kept(rig: &Rig) {
    rig.publish("triggers: {in: {webhook: {}}}\nsteps: [{name: note, log: '{{ request.text }}'}]")
        .await;
    let xml = r#"<Order ref="007"><SKU>a&amp;b</SKU></Order>"#;
    for content_type in ["text/xml", "application/xml"] {
        let parsed = json!({"Order": {"@ref": "007", "SKU": "a&b"}});
        check(rig, post(rig, content_type, xml).await, parsed).await;
    }
    assert_eq!(column(&rig.runs_are("succeeded", 2).await, "/output"), json!([xml, xml]));
}

async fn f17_a_charset_is_honoured(rig: &Rig) {
    rig.publish(PLAIN).await;
    let send = |content_type| post(rig, content_type, b"\x35\x20\xa4");
    check(rig, send("text/plain; charset=ISO-8859-15").await, json!({"text": "5 €"})).await;
    check(rig, send("text/plain; charset=martian").await, json!({"base64": "NSCk"})).await;
    rig.runs_are("succeeded", 2).await;
}

async fn forms_text_and_gzip(rig: &Rig) {
    rig.publish(PLAIN).await;
    let form = post(rig, "application/x-www-form-urlencoded", "a=1&b=x+y&a=%C3%A9").await;
    check(rig, form, json!({"a": ["1", "é"], "b": "x y"})).await;
    check(rig, post(rig, "text/plain", "héllo").await, json!({"text": "héllo"})).await;
    check(rig, post(rig, JSON, "\u{feff}{\"a\": 1}\r\n").await, json!({"a": 1})).await;
    check(rig, post(rig, JSON, "[1, 2]").await, json!([1, 2])).await;
    check(rig, post_gzip(rig, VENDOR_JSON, br#"{"a": 2}"#).await, json!({"a": 2})).await;
    let latin = "application/x-www-form-urlencoded; charset=ISO-8859-15";
    check(rig, post(rig, latin, b"price=5+\xa4").await, json!({"price": "5 €"})).await;
    rig.runs_are("succeeded", 6).await;
}

async fn gzip_works_with_plain_json(rig: &Rig) {
    rig.publish(PLAIN).await;
    check(rig, post_gzip(rig, JSON, br#"{"a": 2}"#).await, json!({"a": 2})).await;
}

async fn a_body_that_is_not_what_it_says_is_refused(rig: &Rig) {
    rig.publish(PLAIN).await;
    post(rig, JSON, "{\"a\": ").await.problem(400, "JSON");
    rig.logged("in", "JSON").await;
    post(rig, "text/xml", "<a><b></a>").await.problem(400, "XML");
    post(rig, "multipart/form-data; boundary=b", "no parts").await.problem(400, "multipart");
    post(rig, JSON, "[".repeat(65) + &"]".repeat(65)).await.problem(400, "64");
    let not_gzip = rig.hook("in").header("Content-Encoding", "gzip").json(&json!({}));
    not_gzip.submit().await.problem(400, "gzip");
    assert_eq!(rig.list("/events?workflow=$W").await, json!([]));
}

async fn a_body_past_a_limit_is_refused(rig: &Rig) {
    rig.publish(&PLAIN.replace("{}}", "{}, items: '$[*]'}")).await;
    let spaces = vec![b' '; FOUR_MB + 1];
    post(rig, JSON, &spaces).await.problem(413, "4 MB");
    rig.logged("in", "4 MB").await;
    post_gzip(rig, VENDOR_JSON, &spaces).await.problem(413, "4 MB");
    post(rig, JSON, json!(vec![0; 10_001]).to_string()).await.problem(413, "10,000");
    assert_eq!(rig.list("/events?workflow=$W").await, json!([]));
}

async fn a_large_event_arrives_whole(rig: &Rig) {
    rig.publish(PLAIN).await;
    let event = json!({"text": "x".repeat(FOUR_MB - r#"{"text":""}"#.len())});
    let record = rig.decide("in", event.clone()).await;
    assert!(record["payload"] == event && record["size"] == FOUR_MB, "{}", record["reason"]);
    assert!(rig.receiver.bodies("out", 1).await[0] == event);
}
