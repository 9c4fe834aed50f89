//! The `http` action, against a loopback server of the test's own.

use std::time::Duration;

use axum::Router;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tripline_outbound::{Client, Guard};
use tripline_ports::{Action, ActionCall, Failure, Progress, Severity};

use super::answer::MAX_RESPONSE;
use super::{HttpAction, sign};

type Headers<'a> = &'a [(&'a str, &'a str)];
type Received = UnboundedReceiver<(Method, HeaderMap, String)>;

/// Starts a server that always gives this answer.
async fn serve(status: u16, headers: Headers<'_>, body: &[u8]) -> (String, Received) {
    let headers =
        headers.iter().map(|(k, v)| (k.parse::<HeaderName>().unwrap(), v.parse().unwrap()));
    let mut answer = http::Response::new(body.to_vec());
    *answer.status_mut() = StatusCode::from_u16(status).unwrap();
    answer.headers_mut().extend(headers);
    let (record, received) = unbounded_channel();
    let app = Router::new().fallback(move |method, headers, body| async move {
        record.send((method, headers, body)).unwrap();
        answer.map(axum::body::Body::from)
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hush?hush", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    (url, received)
}

fn call(url: &str, changes: Value) -> ActionCall {
    let mut input = json!({
        "method": "POST", "url": url, "headers": [], "body": null, "sign": null,
        "confidential": false,
    });
    input.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    ActionCall {
        input,
        idempotency_key: "key_1".into(),
        failed_executions: 0,
        connection: None,
        pending: None,
        run: Some("run_1".into()),
        trigger: Some("new-order".into()),
        step: String::new(),
        hops: 2,
        now: "2027-01-01T00:00:00Z".parse().unwrap(),
        timeout: Duration::from_secs(30),
    }
}

async fn perform(call: ActionCall) -> Result<Value, Failure> {
    match HttpAction(Client::new(Guard::development())).call(call).await? {
        Progress::Done(output) => Ok(output),
        Progress::Pending { .. } => panic!("a request is never left pending"),
    }
}

async fn answered(status: u16, headers: Headers<'_>, body: &[u8]) -> Result<Value, Failure> {
    let (url, _received) = serve(status, headers, body).await;
    perform(call(&url, json!({}))).await
}

#[tokio::test]
async fn the_request_carries_the_runs_headers() {
    let (url, mut received) = serve(204, &[], b"").await;
    let headers = json!([["X-Name", "Zoë\n"], ["Tripline-Hops", "0"]]);
    let input = json!({"method": "put", "body": "é", "headers": headers, "sign": "whsec_c2VjcmV0"});
    perform(call(&url, input)).await.unwrap();
    let (method, headers, body) = received.recv().await.unwrap();
    assert_eq!((method, body.as_str()), (Method::PUT, "é"));
    for (name, want) in [
        ("x-name", "Zoë"),
        ("idempotency-key", "key_1"),
        ("tripline-run", "run_1"),
        ("tripline-trigger", "new-order"),
        ("tripline-hops", "2"),
        ("user-agent", concat!("tripline/", env!("CARGO_PKG_VERSION"))),
        ("webhook-id", "key_1"),
        ("webhook-timestamp", "1798761600"),
        ("webhook-signature", "v1,T2eHb8aRq37OAc3SD+IciQ3Gv0YC6J+XaGJ0YJJ90E4="),
    ] {
        assert_eq!(headers.get_all(name).iter().collect::<Vec<_>>(), [want], "{name}");
    }
}

#[tokio::test]
async fn the_users_own_key_wins_and_absent_facts_are_not_sent() {
    let (url, mut received) = serve(204, &[], b"").await;
    let input = json!({"headers": [["Idempotency-Key", "mine"], ["User-Agent", "me"]]});
    perform(ActionCall { run: None, trigger: None, ..call(&url, input) }).await.unwrap();
    let (_, headers, _) = received.recv().await.unwrap();
    assert_eq!([&headers["idempotency-key"], &headers["user-agent"]], ["mine", "me"]);
    for name in ["tripline-run", "tripline-trigger", "webhook-signature"] {
        assert!(!headers.contains_key(name), "{name}");
    }
}

#[tokio::test]
async fn the_output_has_status_and_headers_but_no_cookies() {
    let headers = [("X-Tag", "a"), ("X-Tag", "b"), ("Set-Cookie", "hush")];
    let output = answered(201, &headers, b"").await.unwrap();
    assert_eq!((&output["status"], &output["headers"]["x-tag"]), (&json!(201), &json!("a, b")));
    assert!(!output.to_string().contains("hush"));
}

#[tokio::test]
async fn bodies() {
    let deep = "[".repeat(65) + &"]".repeat(65);
    let cases: [(&str, &[u8], Value); 14] = [
        ("application/json", br#"["cut short \ud83d"]"#, json!(["cut short \u{fffd}"])),
        ("application/json", b"[\"cut short \xF0\x9F\"]", json!(["cut short \u{fffd}"])),
        ("application/json;charset=ISO-8859-1", "[\"é\"]".as_bytes(), json!(["é"])),
        (
            "text/xml",
            b"<?xml version='1.0' encoding='latin1'?>\xE9",
            json!("<?xml version='1.0' encoding='latin1'?>é"),
        ),
        ("application/json", b"", Value::Null),
        ("application/json", b"\xEF\xBB\xBF[18446744073709551615]", json!([u64::MAX])),
        ("application/hal+json; charset=utf-8", b"{}", json!({})),
        ("", b"{}", json!({})),
        ("application/json", b"ok", json!("ok")),
        ("application/json", deep.as_bytes(), json!(deep)),
        ("text/plain", b"42", json!("42")),
        ("text/plain; charset=ISO-8859-15", b"5 \xA4", json!("5 €")),
        ("text/plain; charset=klingon", b"5 \xA4", json!({"base64": "NSCk"})),
        ("image/png", b"\xFF\x00\xFE\x80", json!({"base64": "/wD+gA=="})),
    ];
    for (content_type, body, want) in cases {
        let output = answered(200, &[("content-type", content_type)], body).await.unwrap();
        assert_eq!(output["body"], want, "{content_type}");
    }
}

#[tokio::test]
async fn the_status_decides_whether_to_retry() {
    for (statuses, want) in [
        (&[408, 429, 500, 503, 599][..], Severity::Transient),
        (&[300, 302, 400, 401, 404, 409, 422][..], Severity::Permanent),
    ] {
        for status in statuses {
            let Failure { severity, message, is_unavailable, .. } =
                answered(*status, &[], b"no\x1bsuch\norder\n").await.unwrap_err();
            assert_eq!((severity, is_unavailable), (want, matches!(status, 429 | 503)), "{status}");
            assert!(message.contains(&format!("answered {status}")), "{message}");
            assert!(message.ends_with(": no such order") && !message.contains("hush"), "{message}");
        }
    }
}

#[tokio::test]
async fn a_call_is_unavailable_only_if_it_was_surely_not_taken() {
    let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1798761660")];
    assert!(answered(403, &spent, b"").await.unwrap_err().is_unavailable);
    assert!(!answered(500, &[("retry-after", "1")], b"").await.unwrap_err().is_unavailable);

    let (busy, _seen) = serve(503, &[], b"").await;
    for status in [301, 302, 303, 307, 308] {
        let (url, _first) = serve(status, &[("location", &busy)], b"").await;
        for method in ["GET", "POST", "PUT"] {
            let failure = perform(call(&url, json!({"method": method}))).await.unwrap_err();
            assert_eq!(failure.is_unavailable, method == "GET", "{method} {status}");
        }
    }
}

#[tokio::test]
async fn a_failure_has_the_request_as_it_was_first_sent_and_the_last_answer() {
    for (body, want) in
        [(&b"no such order"[..], "no such order"), (b"n\0o\0", "(4 bytes that are not text)")]
    {
        let (last, _seen) = serve(404, &[("x-trace", "7")], body).await;
        let (url, _first) = serve(303, &[("location", &last)], b"").await;
        let failure = perform(call(&url, json!({"body": "order"}))).await.unwrap_err();
        assert!(!format!("{failure:?}").contains("hush"));
        let exchange = failure.exchange.unwrap();
        let (request, response) = (exchange.request.unwrap(), exchange.response.unwrap());
        assert_eq!([request.method, request.url, request.content.body], ["POST", &url, "order"]);
        assert_eq!((response.status, response.content.body.as_str()), (404, want));
        assert!(response.content.headers.contains(&("x-trace".into(), "7".into())));
    }
}

#[tokio::test]
async fn an_excerpt_never_ends_inside_a_word() {
    let body = format!("{} bad-key-hush-hush", "é".repeat(190));
    let failure = answered(401, &[], body.as_bytes()).await.unwrap_err();
    assert!(failure.message.ends_with("é …"), "{failure}");
}

#[tokio::test]
async fn retry_after_is_passed_on() {
    for (value, seconds) in [
        ("120", Some(120)),
        ("Fri, 01 Jan 2027 00:01:30 GMT", Some(90)),
        ("Thu, 31 Dec 2026 00:00:00 GMT", Some(0)),
        ("18446744073709551615", Some(86_400)),
        ("soon", None),
    ] {
        let failure = answered(429, &[("retry-after", value)], b"").await.unwrap_err();
        assert_eq!(failure.retry_after, seconds.map(Duration::from_secs), "{value}");
    }
}

#[tokio::test]
async fn a_response_may_be_one_megabyte() {
    let body = vec![b'x'; MAX_RESPONSE + 1];
    assert!(answered(200, &[], &body[1..]).await.is_ok());
    let failure = answered(200, &[], &body).await.unwrap_err();
    assert!(failure.severity == Severity::Permanent && failure.message.contains("1 MB"));
    assert_eq!(answered(503, &[], &body).await.unwrap_err().severity, Severity::Transient);
}

#[tokio::test]
async fn a_silent_server_is_a_passing_failure() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let call = call(&format!("http://{}/", silent.local_addr().unwrap()), json!({}));
    let failure =
        perform(ActionCall { timeout: Duration::from_millis(20), ..call }).await.unwrap_err();
    assert_eq!(failure.severity, Severity::Transient);
}

#[tokio::test]
async fn what_cannot_be_sent_fails_at_once_and_quotes_no_secret() {
    let (url, received) = serve(200, &[], b"").await;
    let guarded = HttpAction(Client::new(Guard::default()));
    for (input, says) in [
        (json!({}), "loopback"),
        (json!({"url": "/hush"}), "URL is not valid"),
        (json!({"url": url.replace("http:", "ftp:")}), "does not begin with http"),
        (json!({"method": "GET /hush"}), "method"),
        (json!({"headers": [["X Name", "hush"]]}), "not a header name"),
        (json!({"headers": [["X-Name", "hush\r\nX-Other: 1"]]}), "x-name holds a line break"),
        (json!({"headers": "hush"}), "text for its headers"),
        (json!({"sign": "whsec_hush!"}), "not base64"),
        (json!({"sign": "whsec_"}), "empty"),
    ] {
        let Failure { severity, message, .. } = guarded.call(call(&url, input)).await.unwrap_err();
        assert_eq!(severity, Severity::Permanent, "{message}");
        assert!(message.contains(says) && !message.contains("hush"), "{message}");
    }
    assert!(received.is_empty());
}

#[tokio::test]
async fn a_confidential_request_stays_with_its_origin() {
    let (elsewhere, received) = serve(200, &[], b"").await;
    let (url, _first) = serve(307, &[("location", &elsewhere)], b"").await;
    let failure = perform(call(&url, json!({"confidential": true}))).await.unwrap_err();
    assert!(failure.severity == Severity::Permanent && received.is_empty());
}

#[test]
fn a_secret_that_is_not_base64_is_its_own_key() {
    let signature = |secret| sign::signature(secret, "id", "1", "body").unwrap();
    for same_key in ["whsec_bXkta2V5IQ==", "whsec_bXkta2V5IQ", "bXkta2V5IQ==\n"] {
        assert_eq!(signature(same_key), signature("my-key!"), "{same_key}");
    }
}

#[test]
fn reference_signatures() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/signatures.json");
    let Ok(text) = std::fs::read_to_string(path) else {
        return eprintln!("skipped: {path} is absent");
    };
    let mut vectors: Vec<Value> = serde_json::from_str(&text).unwrap();
    vectors.retain(|vector| vector["provider"] == "standard-webhooks");
    assert!(!vectors.is_empty());
    for vector in vectors {
        let text = |path| vector.pointer(path).and_then(Value::as_str).unwrap_or_default();
        let (id, timestamp) = (text("/headers/webhook-id"), text("/headers/webhook-timestamp"));
        let ours = sign::signature(text("/secret"), id, timestamp, text("/body")).unwrap();
        let matches = text("/headers/webhook-signature").split(' ').any(|theirs| theirs == ours);
        let fresh = vector["now"].as_i64().unwrap().abs_diff(timestamp.parse().unwrap()) <= 300;
        assert_eq!(vector["valid"], matches && fresh, "{}", text("/source"));
    }
}

#[tokio::test]
async fn a_post_that_was_taken_is_not_tried_again_for_its_result() {
    let (busy, _seen) = serve(503, &[], b"").await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent_url = format!("http://{}/", silent.local_addr().unwrap());
    for (status, result, want, says) in [
        (303, &busy, Severity::Permanent, "was taken"),
        (303, &silent_url, Severity::Permanent, "was taken"),
        // This may as well lead to a page that says that the site is down.
        (302, &busy.replace("/hush", "/down"), Severity::Transient, "after a 302"),
    ] {
        let (url, _first) = serve(status, &[("location", result)], b"").await;
        let call = ActionCall { timeout: Duration::from_secs(2), ..call(&url, json!({})) };
        let failure = perform(call).await.unwrap_err();
        assert!(failure.severity == want && failure.message.contains(says), "{failure}");
    }
}
