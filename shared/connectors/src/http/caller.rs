//! Sends a request, signed in as its connection says, and unpacks the answer.
//!
//! Invariant: a refusal's message holds no credential. A success is left exact, since its links and cursors
//! must still work, and the engine masks what it keeps of one.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use jiff::Timestamp;
use tripline_outbound::{Client, Request, Response};
use tripline_ports::{Connection, Failure, hold_text};

use super::{answer, request};
use crate::common::fields::stored;
use crate::common::mask::Mask;
use crate::common::{exchange, oauth, unanswered};

/// Each such piece waits for room in memory.
const INFLATED_AT_ONCE: u64 = 64 * 1024;

/// With a connection, the request must be confidential and of the connection's origin. It is
/// left as it was sent.
pub(crate) async fn send(
    client: &Client,
    request: &mut Request,
    connection: Option<&Connection>,
    now: Timestamp,
) -> Result<Response, Failure> {
    let Some(connection) = connection else { return send_as_is(client, request).await };
    if let Some(authorization) = authorization(connection)? {
        request::set(&mut request.headers, "authorization", &authorization)?;
    }
    let mut response = send_as_is(client, request).await?;
    if !response.status.is_success() {
        // An error quotes only the body's start, and half a secret would not be recognised.
        response.body = Mask::of(connection).bytes(response.body);
    }
    if response.status == StatusCode::UNAUTHORIZED && oauth::is_used_by(connection) {
        let failure = Failure::signed_out(answer::refusal(&response, now).message);
        return Err(failure.with_response(exchange::answered(&response)));
    }
    Ok(response)
}

async fn send_as_is(client: &Client, request: &Request) -> Result<Response, Failure> {
    let limit = request.limit;
    let mut response = client.send(request).await.map_err(unanswered)?;
    inflate(&mut response, limit).await;
    Ok(response)
}

fn authorization(connection: &Connection) -> Result<Option<String>, Failure> {
    if let Some(username) = stored(connection, "username") {
        let password = stored(connection, "password").unwrap_or_default();
        let pair = BASE64_STANDARD.encode(format!("{username}:{password}"));
        return Ok(Some(format!("Basic {pair}")));
    }
    Ok(oauth::bearer(connection)?.map(|token| format!("Bearer {token}")))
}

/// A body that is not valid gzip stays as it came, and is judged like any other unreadable one.
async fn inflate(response: &mut Response, limit: usize) {
    let coding = response.headers.get(CONTENT_ENCODING);
    if response.truncated || !coding.is_some_and(|c| c.as_bytes().eq_ignore_ascii_case(b"gzip")) {
        return;
    }
    let mut body = Vec::new();
    let mut decoder = MultiGzDecoder::new(&response.body[..]).take(limit as u64);
    loop {
        match decoder.by_ref().take(INFLATED_AT_ONCE).read_to_end(&mut body) {
            Ok(0) => break,
            Ok(bytes) => hold_text(&body[body.len() - bytes..]).await,
            Err(_) => return,
        }
    }
    if let Ok(more) = decoder.into_inner().read(&mut [0]) {
        (response.body, response.truncated) = (body, more > 0);
        response.headers.remove(CONTENT_ENCODING);
        response.headers.remove(CONTENT_LENGTH);
    }
}
