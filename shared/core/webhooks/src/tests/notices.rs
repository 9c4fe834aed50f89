//! What a delivery is read as, and how it is answered.

use http::Method;
use serde_json::{Value, json};

use super::headers;
use super::samples::{SAMPLES, template};
use super::sender::{FORM, JSON, Sent, Template, URL};
use crate::{Content, DeliveryKind, Reply, SignatureError, preset};

// Worked out with Python's `hmac` and `hashlib`, for the secret `right`.
const ZOOM_TOKEN: &str = "1c6dd2c6b74021ad301078692657bbbad835c7da7273195dfbbad1ec1b22883c";
const META_TOKEN: &str = "464222e5975377a5b33fab964685b90962a7632105f36cf7a47f92e3e83c184b";
const STANDARD_ANSWER: &str = "v1,1Rp9ARsQIjN7ETiraWsyh3vrhxjBHV9FXpUTl3xxjE4=";

/// The event, and its labels in the form of [`super::samples::Sample::labels`].
fn event(sent: &Sent) -> (Value, Vec<String>) {
    let Ok(DeliveryKind::Event { body, delivery_id, types }) = sent.read() else {
        panic!("{} sent no event", sent.provider)
    };
    let label = |id: Option<String>, types: Vec<String>| {
        let id = id.map(|id| if id.len() == 32 { "#".into() } else { id });
        format!("{} {}", id.as_deref().unwrap_or("-"), types.join(","))
    };
    let json: Value = serde_json::from_str(&body.json).unwrap();
    let mut labels = vec![label(delivery_id, types)];
    if let Some(list) = sent.verified().unwrap().list() {
        let items = json.pointer(list.pointer).unwrap().as_array().unwrap().iter();
        labels.extend(
            items.map(Value::to_string).map(|it| label(list.id_of(&it), list.types_of(&it))),
        );
    }
    (json, labels)
}

fn unsigned(provider: &str, method: Method, query: &str, pairs: &[(&str, &str)]) -> Sent {
    let (url, headers) = (format!("{URL}?{query}"), headers(pairs));
    Sent { method, url, headers, body: Vec::new(), ..template(provider).send() }
}

#[test]
fn ids_types_and_lists() {
    for sample in SAMPLES {
        let sent = sample.template.send();
        assert_eq!(sent.greet(), Ok(None));
        assert_eq!(event(&sent).1, sample.labels, "{}", sent.provider);
        assert_eq!(preset(&sent.provider).unwrap().has_types(), sent.provider != "dropbox");
    }
    let from_a_trigger = template("zendesk").with(JSON, r#"{"id":"a ticket"}"#);
    assert_eq!(event(&from_a_trigger.send()).1, ["9 "]);
}

/// The id of the delivery's one event.
fn id_of(provider: &str, body: &'static str, change: impl FnOnce(&mut Sent)) -> Option<String> {
    let mut sent = template(provider).with(JSON, body).send();
    change(&mut sent);
    let Ok(DeliveryKind::Event { body, delivery_id, .. }) = sent.read() else {
        panic!("{provider}")
    };
    let Some(list) = sent.verified().unwrap().list() else { return delivery_id };
    let json: Value = serde_json::from_str(&body.json).unwrap();
    list.id_of(&json.pointer(list.pointer).unwrap()[0].to_string())
}

#[test]
fn a_retry_has_the_id_of_its_first_attempt_and_another_event_has_not() {
    #[rustfmt::skip]
    let cases = [
        ("sentry", [r#"{"data":{"error":{"event_id":"a","n":1}}}"#, r#"{"data":{"error":{"event_id":"a","n":2}}}"#, r#"{"data":{"error":{"event_id":"b"}}}"#]),
        ("sentry", [r#"{"data":{"event":{"event_id":"a"},"triggered_rule":"r"}}"#, "", r#"{"data":{"event":{"event_id":"a"},"triggered_rule":"s"}}"#]),
        ("sentry", [r#"{"action":"created"}"#, "", r#"{"action":"resolved"}"#]),
        ("linear", [r#"{"n":1,"webhookTimestamp":$MS}"#, r#"{"n":1,"webhookTimestamp":$T000}"#, r#"{"n":2,"webhookTimestamp":$MS}"#]),
        ("zoom", [r#"{"event_ts":1}"#, "", r#"{"event_ts":2}"#]),
        ("asana", [r#"{"events":[{"created_at":"a"}]}"#, r#"{"events":[{"created_at":"a"},{}]}"#, r#"{"events":[{"created_at":"b"}]}"#]),
        ("meta", [r#"{"entry":[{"time":1}]}"#, r#"{"entry":[{"time":1},{}]}"#, r#"{"entry":[{"time":2}]}"#]),
        ("discord", [r#"{"type":1,"event":{"timestamp":"a"}}"#, "", r#"{"type":1,"event":{"timestamp":"b"}}"#]),
        ("discord", [r#"{"type":2,"id":"1"}"#, "", r#"{"type":2,"id":"2"}"#]),
        ("slack", [
            r#"{"event_id":"a","event":{"type":"app_mention","channel":"C","ts":"1"}}"#,
            r#"{"event_id":"b","event":{"type":"app_mention","channel":"C","ts":"1","edited":{}}}"#,
            r#"{"event_id":"c","event":{"type":"app_mention","channel":"C","ts":"2"}}"#,
        ]),
        ("microsoft-graph", [
            r#"{"value":[{"clientState":"$SECRET","subscriptionId":"s","changeType":"updated","resource":"r","resourceData":{"@odata.etag":"1"}}]}"#,
            "",
            r#"{"value":[{"clientState":"$SECRET","subscriptionId":"s","changeType":"updated","resource":"r","resourceData":{"@odata.etag":"2"}}]}"#,
        ]),
    ];
    for (provider, [first, retry, other]) in cases {
        let new_attempt = |sent: &mut Sent| {
            sent.headers.extend(headers(&[("request-id", "new"), ("linear-delivery", "new")]));
        };
        let id = id_of(provider, first, |_| ());
        assert!(id.is_some(), "{first}");
        assert_eq!(id_of(provider, if retry.is_empty() { first } else { retry }, new_attempt), id);
        assert_ne!(id_of(provider, other, |_| ()), id, "{other}");
    }
    let no_etag = r#"{"value":[{"clientState":"$SECRET","subscriptionId":"s","changeType":"updated","resource":"r"}]}"#;
    assert_eq!(id_of("microsoft-graph", no_etag, |_| ()), None);
}

#[test]
fn an_interaction_gets_the_response_of_its_kind() {
    for (body, want) in [
        (r#"{"type":2,"id":"d","data":{"name":"ship"}}"#, json!({"type": 5})),
        (r#"{"type":3,"id":"d","data":{"custom_id":"ship"}}"#, json!({"type": 6})),
        (
            r#"{"type":4,"id":"d","data":{"name":"ship"}}"#,
            json!({"type": 8, "data": {"choices": []}}),
        ),
    ] {
        let sent = template("discord").with(JSON, body).send();
        assert_eq!(event(&sent).1, ["d ship"]);
        assert_eq!(sent.verified().unwrap().acknowledge(json!(1)), Reply::json(200, want));
    }
}

#[test]
fn a_providers_newer_headers_are_read() {
    let headers = "Shopify-Hmac-Sha256: $B64\nShopify-Webhook-Id: d\nShopify-Topic: Product\nShopify-Action: update";
    assert_eq!(
        event(&Template { headers, ..template("shopify") }.send()).1,
        ["d Product,Product.update"]
    );
    let gitlab = Template { provider: "gitlab", ..template("standard-webhooks") };
    assert_eq!(event(&gitlab.send()).1, ["d "]);
    let forged = Sent { secrets: gitlab.send().secrets, ..gitlab.send_under("wrong") };
    assert_eq!(forged.verdict(), Err(SignatureError::Mismatch));
}

#[test]
fn a_foreign_item_of_graph_is_dropped_alone() {
    let body = r#"{"value":[{"clientState":"other","n":1},7,{"clientState":"$SECRET","n":2}]}"#;
    let mut sent = template("microsoft-graph").with(JSON, body).send();
    assert_eq!(event(&sent).0, json!({"value": [{"n": 2}]}));
    assert!(matches!(
        sent.verified().unwrap().refused_items(),
        Some(SignatureError::WrongValue(_))
    ));
    sent.secrets.push("other".into());
    assert_eq!(event(&sent).0, json!({"value": [{"n": 1}, {"n": 2}]}));
}

#[test]
fn forms() {
    let slack = |body| event(&template("slack").with(FORM, body).send());
    assert_eq!(slack("command=%2Fship&text=a").1, ["- /ship"]);
    assert_eq!(slack("payload=%7B%22type%22:%22shortcut%22%7D").0, json!({"type": "shortcut"}));
    let mail = template("mailgun").with(FORM, "timestamp=$T&token=k&signature=$HEX&subject=a");
    assert_eq!(event(&mail.send()).1, ["k "]);
}

#[test]
fn a_credential_in_the_body_is_not_in_the_event() {
    for (provider, credential) in [("microsoft-graph", "clientState"), ("mailgun", "signature")] {
        assert!(template(provider).body.contains(credential));
        assert!(!event(&template(provider).send()).0.to_string().contains(credential));
    }
}

#[test]
fn each_provider_gets_the_answer_that_it_needs() {
    let answer = |template: Template| template.send().verified().unwrap().acknowledge(json!(1));
    for sample in SAMPLES {
        let want = match sample.template.provider {
            "github" | "microsoft-graph" => Reply::json(202, json!(1)),
            "discord" => Reply::with_header(204, "content-type", JSON),
            "twilio" => Reply::new(200, Content::Xml("<Response/>")),
            _ => Reply::json(200, json!(1)),
        };
        assert_eq!(answer(sample.template), want);
    }
    assert_eq!(answer(template("slack").with(FORM, "command=a")), Reply::new(200, Content::Empty));
}

#[test]
fn signed_handshakes() {
    let ok = |json| Reply::json(200, json);
    let zoom = r#"{"event":"endpoint.url_validation","payload":{"plainToken":"p"}}"#;
    for (provider, body, want) in [
        ("slack", r#"{"type":"url_verification","challenge":"c"}"#, ok(json!({"challenge": "c"}))),
        ("zoom", zoom, ok(json!({"plainToken": "p", "encryptedToken": ZOOM_TOKEN}))),
        ("discord", r#"{"type":0}"#, Reply::with_header(204, "content-type", JSON)),
        ("discord", r#"{"type":1}"#, ok(json!({"type": 1}))),
        ("pagerduty", r#"{"event":{"event_type":"pagey.ping"}}"#, ok(json!({"status": "pong"}))),
        ("intercom", r#"{"topic":"ping"}"#, ok(json!({"status": "pong"}))),
    ] {
        let mut sent = template(provider).with(JSON, body).send();
        // The answer is made with the secret that signed, not with the first.
        sent.secrets.insert(0, "other".into());
        assert_eq!(sent.greet(), Ok(None));
        assert_eq!(sent.read(), Ok(DeliveryKind::Handshake(want)));
    }
    let mut bitbucket = template("bitbucket").send();
    bitbucket.headers.insert("x-event-key", "diagnostics:ping".parse().unwrap());
    assert!(matches!(bitbucket.read(), Ok(DeliveryKind::Handshake(_))));
}

#[test]
fn unsigned_handshakes() {
    let text = Some(Reply::new(200, Content::Text("<b> c".into())));
    let meta =
        |token| format!("hub.mode=subscribe&hub.challenge=%3Cb%3E+c&hub.verify_token={token}");
    for (provider, method, query, want) in [
        ("dropbox", Method::GET, "challenge=%3Cb%3E+c", Ok(text.clone())),
        ("dropbox", Method::POST, "challenge=c", Ok(None)),
        ("microsoft-graph", Method::POST, "validationToken=%3Cb%3E%20c", Ok(text.clone())),
        ("meta", Method::GET, &meta(META_TOKEN), Ok(text)),
        ("meta", Method::GET, &meta("right"), Err(SignatureError::WrongVerifyToken)),
        ("meta", Method::GET, "", Ok(None)),
        ("intercom", Method::HEAD, "", Ok(Some(Reply::new(200, Content::Empty)))),
        ("stripe", Method::GET, "challenge=c", Ok(None)),
    ] {
        assert_eq!(unsigned(provider, method, query, &[]).greet(), want, "{provider} {query}");
    }
    let slack = |body: &str| Sent {
        body: body.into(),
        ..unsigned("slack", Method::POST, "", &[("content-type", FORM)])
    };
    assert_eq!(slack("token=t&ssl_check=1").greet(), Ok(Some(Reply::new(200, Content::Empty))));
    assert_eq!(slack("command=a&text=ssl_check%3D1").greet(), Ok(None));
    let by_header = |provider, name| unsigned(provider, Method::POST, "", &[(name, "c")]).greet();
    assert_eq!(
        by_header("asana", "X-Hook-Secret"),
        Ok(Some(Reply::with_header(200, "x-hook-secret", "c")))
    );
    let want = Reply::with_header(204, "webhook-challenge-response", STANDARD_ANSWER);
    assert_eq!(by_header("standard-webhooks", "webhook-challenge"), Ok(Some(want)));
}
