//! The `github` preset.

use std::fs;

use super::multipart::{MULTIPART, parts};
use super::samples::template;
use super::sender::{FORM, JSON, Sent};
use super::{DATA, headers, send};
use crate::{BodyError, DeliveryKind, Hash, SignatureError};

const HEADER: &str = "X-Hub-Signature-256";

fn signed(event: &str, content_type: &str, raw: &[u8]) -> Sent {
    let signature = format!("sha256={}", hex::encode(Hash::Sha256.sign(b"right", &[raw])));
    let headers = headers(&[
        (HEADER, &signature),
        ("Content-Type", content_type),
        ("X-GitHub-Event", event),
        ("X-GitHub-Delivery", "d1"),
    ]);
    Sent { headers, body: raw.to_vec(), ..template("github").send() }
}

fn read(event: &str, content_type: &str, raw: &str) -> Result<DeliveryKind, BodyError> {
    signed(event, content_type, raw.as_bytes()).read()
}

/// The JSON gives this event, whether GitHub sends it bare or in a form.
#[track_caller]
fn check_event(event: &str, json: &str, types: &[&str]) {
    let want = DeliveryKind::Event {
        body: send(JSON, json).unwrap(),
        delivery_id: Some("d1".into()),
        types: types.iter().map(ToString::to_string).collect(),
    };
    let form =
        form_urlencoded::Serializer::new(String::new()).append_pair("payload", json).finish();
    assert_eq!(read(event, JSON, json).as_ref(), Ok(&want));
    assert_eq!(read(event, FORM, &form), Ok(want));
}

#[test]
fn reference_payloads() {
    let Ok(folders) = fs::read_dir(format!("{DATA}/github")) else {
        return eprintln!("skipped: {DATA} is absent");
    };
    let mut checked = 0;
    for folder in folders.map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let event = folder.file_name().into_string().unwrap();
        for file in fs::read_dir(folder.path()).unwrap().filter(|_| event != "ping") {
            let json = fs::read_to_string(file.unwrap().path()).unwrap();
            let payload: serde_json::Value = serde_json::from_str(&json).unwrap();
            match payload["action"].as_str() {
                Some(action) => check_event(&event, &json, &[&event, &format!("{event}.{action}")]),
                None => check_event(&event, &json, &[&event]),
            }
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn f14_a_signature_covers_the_bytes_as_sent() {
    let (json, binary) = ("{ \"b\":1.50,  \"a\":\"\\u00e9\" }\n", b"\xFF\x00\xFE\x80");
    for (content_type, raw, kept) in [
        (JSON, json.into(), json),
        ("application/octet-stream", binary.to_vec(), "/wD+gA=="),
        (MULTIPART, parts(&[("; name=\"f\"; filename=\"f\"", binary)]), "/wD+gA=="),
    ] {
        let mut sent = signed("push", content_type, &raw);
        assert_eq!(sent.verdict(), Ok(()));
        assert!(send(content_type, &raw).unwrap().json.contains(kept));
        sent.body[1] ^= 1;
        assert_eq!(sent.verdict(), Err(SignatureError::Mismatch));
    }
}

#[test]
fn a_malformed_signature_is_told_the_form() {
    let sent = Sent { headers: headers(&[(HEADER, "sha256=ab")]), ..template("github").send() };
    let refusal = sent.verdict().unwrap_err().to_string();
    assert!(refusal.contains("`sha256=` followed by 64 hex digits"), "{refusal}");
}

#[test]
fn events_and_handshakes() {
    check_event("issues", r#"{"n": "a+b", "action": "opened"}"#, &["issues", "issues.opened"]);
    check_event("push", r#"{"action": {}, "x": {"action": "y"}}"#, &["push"]);
    check_event("push", r#"["opened"]"#, &["push"]);
    check_event("deployment", r#"{"payload": "{}"}"#, &["deployment"]);
    assert!(
        matches!(read("ping", JSON, "{}"), Ok(DeliveryKind::Handshake(reply)) if reply.status == 200)
    );
    assert_eq!(read("push", FORM, "payload=%7B").unwrap_err().status(), 400);
    assert_eq!(read("push", FORM, "payload=1&payload=2").unwrap_err().status(), 400);
}
