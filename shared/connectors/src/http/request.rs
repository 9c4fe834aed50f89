//! Makes the request for one attempt of a step, or for one page of a poll.
//!
//! Invariant: no message quotes a header's value, the URL or the body, as any may hold a secret.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde_json::Value;
use tripline_outbound::Request;
use tripline_ports::{ActionCall, Ask, Connection, Failure, MAX_PAGE_BYTES, permanent};
use url::Url;

use super::answer::MAX_RESPONSE;
use super::resume::Resume;
use super::{app, sign};
use crate::common::unanswered;

pub(crate) const AGENT: &str = concat!("tripline/", env!("CARGO_PKG_VERSION"));

#[derive(Deserialize)]
pub(crate) struct Input {
    method: Option<String>,
    url: String,
    #[serde(default)]
    headers: Vec<(String, String)>,
    body: Option<String>,
    sign: Option<String>,
    #[serde(default)]
    confidential: bool,
}

impl Input {
    fn read(input: Value) -> Result<Self, Failure> {
        serde_json::from_value(input)
            .map_err(|_| permanent("the request needs a URL, and text for its headers and body"))
    }

    fn request(
        self,
        connection: Option<&Connection>,
        timeout: Duration,
        limit: usize,
    ) -> Result<Request, Failure> {
        let method = self.method.as_deref().unwrap_or("GET").to_ascii_uppercase();
        let method = method.parse::<Method>().ok().filter(|method| method != Method::CONNECT);
        let invalid = || permanent("the method is not valid; use one such as GET, POST or PUT");
        let method = method.ok_or_else(invalid)?;
        let url = match connection {
            Some(connection) => app::locate(connection, &self.url)?.into(),
            None => self.url,
        };
        let mut headers = HeaderMap::with_capacity(16);
        for (name, value) in &self.headers {
            let (name, value) = header(name, value)?;
            headers.try_append(name, value).map_err(too_many)?;
        }
        Ok(Request {
            headers,
            body: self.body.unwrap_or_default().into(),
            confidential: self.confidential || connection.is_some(),
            timeout,
            limit,
            ..Request::new(method, &url).map_err(unanswered)?
        })
    }
}

/// The request of a step. It takes the call's input, which may be large.
pub(super) fn for_call(call: &mut ActionCall) -> Result<Request, Failure> {
    let input = Input::read(call.input.take())?;
    let (id, timestamp) = (&call.idempotency_key, call.now.as_second().to_string());
    let body = input.body.as_deref().unwrap_or_default();
    let signature = input.sign.as_ref().map(|secret| sign::signature(secret, id, &timestamp, body));
    let mut request = input.request(call.connection.as_ref(), call.timeout, MAX_RESPONSE)?;

    let headers = &mut request.headers;
    set_unless_given(headers, &[("user-agent", AGENT), ("idempotency-key", id)])?;
    set(headers, "tripline-hops", &call.hops.to_string())?;
    if let Some(run) = &call.run {
        set(headers, "tripline-run", run)?;
    }
    if let Some(trigger) = &call.trigger {
        set(headers, "tripline-trigger", trigger)?;
    }
    if let Some(signature) = signature {
        set(headers, "webhook-id", id)?;
        set(headers, "webhook-timestamp", &timestamp)?;
        set(headers, "webhook-signature", &signature?)?;
    }
    Ok(request)
}

/// The request for the page that `ask` wants.
pub(crate) fn for_page(ask: &Ask, accept: &str) -> Result<Request, Failure> {
    let mut request = for_first_page(ask)?;
    if let Some(resume) = ask.resume.as_ref().filter(|resume| resume.get("url").is_some()) {
        let next = Resume::deserialize(resume).ok().and_then(|resume| resume.url(&request.url));
        turn_to(&mut request, next.ok_or_else(|| permanent("the next page's URL is not valid"))?)?;
    }
    let defaults = [("user-agent", AGENT), ("accept", accept), ("accept-encoding", "gzip")];
    set_unless_given(&mut request.headers, &defaults)?;
    Ok(request)
}

/// The request as the poll writes it, whichever page `ask` wants.
pub(super) fn for_first_page(ask: &Ask) -> Result<Request, Failure> {
    Input::read(ask.input.clone())?.request(ask.connection.as_ref(), ask.timeout, MAX_PAGE_BYTES)
}

fn turn_to(request: &mut Request, mut next: Url) -> Result<(), Failure> {
    if next.origin() == request.url.origin() {
        // A link never repeats the first URL's sign-in. These fail only for a URL with no host.
        let _ = next.set_username(request.url.username());
        let _ = next.set_password(request.url.password());
    } else if request.confidential {
        let origin = next.origin().ascii_serialization();
        return Err(permanent(format!(
            "the next page is on another origin, {origin}, and a request with a secret or a \
             connection does not go there"
        )));
    } else {
        let content_type = request.headers.remove(CONTENT_TYPE);
        request.headers = content_type.map(|value| (CONTENT_TYPE, value)).into_iter().collect();
    }
    request.url = next;
    Ok(())
}

fn set_unless_given(headers: &mut HeaderMap, defaults: &[(&str, &str)]) -> Result<(), Failure> {
    for (name, value) in defaults {
        if !headers.contains_key(*name) {
            set(headers, name, value)?;
        }
    }
    Ok(())
}

pub(crate) fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Failure> {
    let (name, value) = header(name, value)?;
    headers.try_insert(name, value).map(drop).map_err(too_many)
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Failure> {
    let name = HeaderName::try_from(name).map_err(|_| {
        permanent(format!("{name:?} is not a header name; use letters, digits and hyphens"))
    })?;
    // Space round a value means nothing in HTTP, and a secret read from a file ends in some.
    let value = HeaderValue::from_bytes(value.trim_ascii().as_bytes()).map_err(|_| {
        permanent(format!("the value of the header {name} holds a line break or control character"))
    })?;
    Ok((name, value))
}

fn too_many(_: http::header::MaxSizeReached) -> Failure {
    permanent("the request has too many headers")
}
