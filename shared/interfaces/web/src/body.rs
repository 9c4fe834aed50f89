//! Reads a request's body, up to the limit, and bounds the bodies that are in memory at once.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_ENCODING, EXPECT};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;

use crate::problem::Problem;

pub const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;

/// What one router's requests may hold together. Handling a body takes a few times its size.
const BUDGET_BYTES: usize = 32 * 1024 * 1024;
/// Large bodies stop here, so that a flood of them leaves room for ordinary events.
const LARGE_BUDGET_BYTES: usize = 20 * 1024 * 1024;
const SMALL_BYTES: usize = 64 * 1024;
/// What a request costs besides its body.
const REQUEST_BYTES: usize = 4 * 1024;

/// How long a body may take to arrive, whether it is kept or thrown away.
const PATIENCE: Duration = Duration::from_secs(60);

/// Counts the bytes that requests hold.
#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// One request's part of the budget. Keep it until the request is answered.
pub(crate) struct Share {
    budget: Budget,
    bytes: usize,
}

impl Share {
    fn grow(&mut self, bytes: usize) -> Result<(), Problem> {
        self.bytes += bytes;
        let held = self.budget.0.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let ceiling = if self.bytes > SMALL_BYTES { LARGE_BUDGET_BYTES } else { BUDGET_BYTES };
        if held > ceiling {
            let detail = "the server has too many requests in hand; try again";
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Budget {
    /// Bytes count as they arrive, so a length that is only announced takes nothing from others.
    pub(crate) async fn read(
        self,
        headers: &HeaderMap,
        mut body: Body,
    ) -> Result<(Bytes, Share), Problem> {
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            // A sender that waits for `100 Continue` sends nothing unless the body is read.
            if !headers.contains_key(EXPECT) {
                discard(body);
            }
            return Err(too_large());
        }
        let mut share = Share { budget: self, bytes: 0 };
        let gathered = tokio::time::timeout(PATIENCE, gather(&mut body, &mut share)).await;
        let bytes = gathered.unwrap_or_else(|_| Err(too_slow())).inspect_err(|_| discard(body))?;
        share.grow(REQUEST_BYTES)?;
        if headers.contains_key(CONTENT_ENCODING) {
            count_unpacked(headers, &bytes, &mut share)?;
        }
        Ok((bytes, share))
    }
}

/// A layer that reads the body within the budget, before the route's extractors see it.
pub(crate) async fn within_budget(
    State(budget): State<Budget>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let (bytes, _share) = budget.read(&parts.headers, body).await?;
    Ok(next.run(Request::from_parts(parts, bytes.into())).await)
}

async fn gather(body: &mut Body, share: &mut Share) -> Result<Bytes, Problem> {
    // Copied, because a small piece can keep a whole buffer of the connection alive.
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let broken = |error| Problem::unreadable(format!("the body did not arrive whole: {error}"));
        let Ok(piece) = frame.map_err(broken)?.into_data() else { continue };
        if bytes.len() + piece.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        share.grow(piece.len())?;
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes.into())
}

/// Unpacks no more than there is room for. What cannot be unpacked is left to whoever decodes it.
fn count_unpacked(headers: &HeaderMap, packed: &[u8], share: &mut Share) -> Result<(), Problem> {
    let Ok(Some(mut unpacked)) = tripline_webhooks::unpacker(headers, packed) else {
        return Ok(());
    };
    let mut scratch = [0; 16 * 1024];
    while let Ok(bytes @ 1..) = unpacked.read(&mut scratch) {
        share.grow(bytes)?;
    }
    Ok(())
}

/// Many senders write the whole body before they read. Closing the connection under them would
/// show them a reset instead of the answer.
fn discard(mut body: Body) {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(PATIENCE, drain));
}

fn too_large() -> Problem {
    let detail = "the body is over the limit of 4 MB; send it in parts, or send a link to it";
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

fn too_slow() -> Problem {
    Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive within the limit of 60 s")
}
