//! Copies the request and the answer of a failed call, for the engine to mask and then clip.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use percent_encoding::percent_decode_str;
use tripline_outbound::{Request, Response};
use tripline_ports::{Answered, Content, Sent};
use tripline_text::{decode, decode_unlabelled, parameter};

/// So much more than is kept that a secret which is cut here never shows.
const MAX_BODY_BYTES: usize = 1024 * 1024;

pub fn sent(request: &Request) -> Sent {
    let (mut url, mut headers) = (request.url.clone(), pairs(&request.headers));
    // The client sends these in a header.
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let pair = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
        headers.push(("authorization".into(), format!("Basic {pair}")));
        // These fail only for a URL with no host, which has no user either.
        let _ = (url.set_username(""), url.set_password(None));
    }
    // It was made from text. If the cut splits a character, only that one is lost.
    let body = String::from_utf8_lossy(start_of(&request.body)).into_owned();
    Sent { method: request.method.to_string(), url: url.into(), content: Content { headers, body } }
}

pub fn answered(response: &Response) -> Answered {
    let label = response.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let charset = label.and_then(|label| parameter(label, "charset"));
    let mut body = decode(start_of(&response.body), charset, None).text.into_owned();
    // No secret would be recognised in it, as in UTF-16 with no label or in what is compressed.
    if body.contains('\0') {
        body = format!("({} bytes that are not text)", response.body.len());
    }
    let content = Content { headers: pairs(&response.headers), body };
    Answered { status: response.status.as_u16(), content }
}

fn start_of(body: &[u8]) -> &[u8] {
    &body[..body.len().min(MAX_BODY_BYTES)]
}

fn pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    let pairs = headers.iter().map(|(name, value)| (name, decode_unlabelled(value.as_bytes())));
    pairs.map(|(name, value)| (name.to_string(), value.into_owned())).collect()
}
