//! Turns a response into a step's output, or into a failure that says whether to try again.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CONTENT_TYPE, RETRY_AFTER, SET_COOKIE};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::{Map, Value, json};
use tripline_outbound::{Error, Response};
use tripline_ports::{Failure, permanent, transient};
use tripline_text::{Decoded, UTF_8, xml_charset};

use crate::common::unanswered;

pub(super) const MAX_RESPONSE: usize = 1024 * 1024;

const EXCERPT_CHARS: usize = 200;

/// Keeps a wild `Retry-After` from parking a run for years.
pub(crate) const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn judge(response: &Response, now: Timestamp) -> Result<Value, Failure> {
    check(response, MAX_RESPONSE, now).map_err(|failure| match response.turned_to_get {
        Some(StatusCode::SEE_OTHER) => unanswered(Error::ResultUnread(failure.message)),
        Some(status) => {
            Failure { message: format!("after a {status}, {}", failure.message), ..failure }
        }
        None => failure,
    })?;
    let mut output = Map::with_capacity(3);
    output.insert("status".into(), response.status.as_u16().into());
    output.insert("headers".into(), headers(&response.headers).into());
    output.insert("body".into(), body(response));
    if let Some(status) = response.turned_to_get {
        // The query is left out, as it often holds a key to the result.
        let url = response.url.origin().ascii_serialization() + response.url.path();
        output.insert("redirect".into(), json!({"status": status.as_u16(), "url": url}));
    }
    Ok(output.into())
}

/// Passes a success that was read whole. `limit` is that of its request.
pub(crate) fn check(response: &Response, limit: usize, now: Timestamp) -> Result<(), Failure> {
    let Response { host, status, .. } = response;
    if !status.is_success() {
        return Err(refusal(response, now));
    }
    if response.truncated {
        let limit = limit >> 20;
        return Err(permanent(format!(
            "{host} answered {status}, but with a body over the limit of {limit} MB"
        )));
    }
    Ok(())
}

pub(crate) fn refusal(response: &Response, now: Timestamp) -> Failure {
    let Response { host, status, .. } = response;
    let message = match excerpt(response) {
        excerpt if excerpt.is_empty() => format!("{host} answered {status}"),
        excerpt => format!("{host} answered {status}: {excerpt}"),
    };
    let retry_after = retry_after(&response.headers, now);
    let is_unavailable = !response.follows_a_write;
    let later = |retry_after| Failure { retry_after, is_unavailable, ..transient(&message) };
    // GitHub's rate limit is a 403 that says when to come back.
    match (status.as_u16(), retry_after.or_else(|| limit_reset(&response.headers, now))) {
        (429, wait) | (403, wait @ Some(_)) => later(wait),
        (503, _) => later(retry_after),
        (408 | 500..=599, _) => Failure { retry_after, ..transient(message) },
        _ => permanent(message),
    }
}

fn content_type(response: &Response) -> &str {
    response.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The body as text. `own` is the charset that its format names.
pub(crate) fn decode<'a>(response: &'a Response, own: Option<&str>) -> Decoded<'a> {
    let header = tripline_text::parameter(content_type(response), "charset");
    tripline_text::decode(&response.body, header, own)
}

pub(super) fn headers(headers: &HeaderMap) -> Map<String, Value> {
    let joined = |name| {
        let values = headers.get_all(name).iter().map(HeaderValue::as_bytes);
        Vec::from_iter(values.map(tripline_text::decode_unlabelled)).join(", ")
    };
    let names = headers.keys().filter(|name| *name != SET_COOKIE);
    names.map(|name| (name.as_str().into(), joined(name).into())).collect()
}

fn body(response: &Response) -> Value {
    if response.body.is_empty() {
        return Value::Null;
    }
    let kind = content_type(response).split([';', ',']).next().unwrap_or_default();
    let kind = kind.trim().to_ascii_lowercase();
    let is_json = kind.ends_with("/json") || kind.ends_with("+json");
    let own = if is_json { Some(UTF_8.into()) } else { xml_charset(&response.body) };
    let Decoded { text, is_damaged, is_unknown, .. } = decode(response, own.as_deref());
    // JSON that is too deep stays text.
    let json = (is_json || kind.is_empty()).then(|| tripline_text::json::check(&text).ok());
    match json.flatten().and_then(|json| serde_json::from_str(&json).ok()) {
        Some(value) => value,
        None if is_damaged || is_unknown => {
            json!({ "base64": BASE64_STANDARD.encode(&response.body) })
        }
        None => text.into(),
    }
}

/// The start of the body on one line.
pub(super) fn excerpt(response: &Response) -> String {
    let text = decode(response, None).text;
    let mut rest = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = rest.by_ref().take(EXCERPT_CHARS).collect();
    if rest.next().is_none() {
        return start;
    }
    // Whole words only: half of an echoed secret would escape being recognised and masked.
    format!("{}…", start.trim_end_matches(|c| !matches!(c, ' ' | '"' | '<' | '>')))
}

/// How long a rate limit that is used up has yet to run.
fn limit_reset(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<i64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let wait = Duration::try_from(Timestamp::from_second(reset?).ok()?.duration_since(now)).ok()?;
    Some(wait.min(MAX_RETRY_AFTER))
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = value.parse().map(Duration::from_secs).ok().or_else(|| {
        let until = DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(until.duration_since(now).try_into().unwrap_or(Duration::ZERO))
    })?;
    Some(wait.min(MAX_RETRY_AFTER))
}
