//! Puts a request in the form in which it is sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderValue, Method};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::error::host_of;
use crate::{Error, Request};

pub(crate) type Message = http::Request<Full<Bytes>>;

pub(crate) fn message(request: &Request) -> Result<Message, Error> {
    build(request)
        .map_err(|_| Error::InvalidUrl("it is too long, or holds what HTTP does not allow".into()))
}

fn build(Request { method, url, headers, body, .. }: &Request) -> http::Result<Message> {
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let mut message =
        http::Request::builder().method(method).uri(target).body(body.clone().into())?;
    let sent = message.headers_mut();
    sent.clone_from(headers);
    // Framing that disagreed with the body would spill into the connection's next request.
    sent.remove(TRANSFER_ENCODING);
    sent.remove(CONTENT_LENGTH);
    if body.is_empty() && matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
        sent.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
    }
    sent.entry(HOST).or_insert(host_of(url).try_into()?);
    sent.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    if let Some(credentials) = basic_credentials(url) {
        sent.entry(AUTHORIZATION).or_insert(credentials.try_into()?);
    }
    Ok(message)
}

/// The user name and password in the URL, if it has either.
fn basic_credentials(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    (pair != b":").then(|| format!("Basic {}", BASE64_STANDARD.encode(pair)))
}
