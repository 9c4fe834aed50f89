//! What the `http` action makes of an answer that a test gives in a receiver's place.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use jiff::Timestamp;
use serde_json::{Map, Value};
use tripline_outbound::Response;
use tripline_ports::{Answered, Content, Failure, permanent};
use tripline_workflow::syntax::into_text;

use super::answer;

/// A `body` that is not text is answered as JSON.
pub fn mocked_answer(
    status: u16,
    headers: &Map<String, Value>,
    body: &Value,
    now: Timestamp,
) -> Result<Value, Failure> {
    let unusable = || permanent("the mock's `status` or `headers` could not be in an answer");
    let mut named = HeaderMap::new();
    let kind = if body.is_string() { "text/plain" } else { "application/json" };
    named.insert(http::header::CONTENT_TYPE, HeaderValue::from_static(kind));
    for (name, value) in headers {
        let name = HeaderName::try_from(name).map_err(|_| unusable())?;
        named
            .insert(name, HeaderValue::try_from(into_text(value.clone())).map_err(|_| unusable())?);
    }
    let body = if body.is_null() { String::new() } else { into_text(body.clone()) };
    let response = Response {
        status: StatusCode::from_u16(status).map_err(|_| unusable())?,
        headers: named,
        body: body.clone().into(),
        host: "the mock".into(),
        url: "http://mock.invalid".parse().map_err(|_| unusable())?,
        truncated: false,
        turned_to_get: None,
        follows_a_write: false,
    };
    let answered = Answered { status, content: Content { headers: Vec::new(), body } };
    answer::judge(&response, now).map_err(|failure| failure.with_response(answered))
}
