//! Tests through the public API.

mod bodies;
mod fuzz;
mod github;
mod multipart;
mod notices;
mod request;
mod samples;
mod sender;
mod signatures;
mod xml;

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use serde_json::Value;

use crate::{Body, BodyError, decode};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../../shared/data");

fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    let pair = |(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    pairs.iter().map(pair).collect()
}

fn send(content_type: &str, body: impl AsRef<[u8]>) -> Result<Body, BodyError> {
    decode(&headers(&[("content-type", content_type)]), Bytes::copy_from_slice(body.as_ref()))
}

#[track_caller]
fn check(content_type: &str, body: impl AsRef<[u8]>, want: Value) {
    let body = send(content_type, body).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&body.json).unwrap(), want);
}

#[track_caller]
fn check_refused(content_type: &str, body: impl AsRef<[u8]>, says: &str) {
    let error = send(content_type, body).unwrap_err();
    assert_eq!(error.status(), 400);
    assert!(error.to_string().contains(says), "{error}");
}
