//! `POST /hooks/{workflow}/{trigger}`: the way in for webhooks.
//!
//! Invariant: no answer given here tells a token's address from an unknown one, and none is HTML.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use tripline_engine::wire::Decision;
use tripline_engine::{Engine, HookAnswer, HookRequest};
use tripline_webhooks::Content;

use crate::body::Budget;
use crate::problem::{Problem, status_of, unknown_route};

/// The routes that receive events.
pub fn hooks(engine: Arc<Engine>) -> Router {
    Router::new()
        .route("/hooks/{workflow}/{trigger}", any(receive))
        .route("/hooks/{workflow}/{trigger}/", any(receive))
        .fallback(unknown_route)
        .with_state((engine.clone(), Budget::default()))
        .merge(crate::links::routes(engine))
}

/// Send an event
///
/// The trigger's provider decides how the sender proves itself. A token goes in
/// `X-Tripline-Token`, `Authorization: Bearer` or `?token=`. A sender that tests the address
/// with GET or HEAD gets 200, and makes no event.
#[utoipa::path(
    post, path = "/hooks/{workflow}/{trigger}", tag = "hooks", security(()),
    request_body(
        content = Option<Object>, content_type = "*/*",
        description = "JSON, a form, XML, text or other bytes, of at most 4 MB",
    ),
    responses(
        (status = 202, body = Decision, description = "Every item is durably stored"),
        (status = 200, body = Object, description = "The same for most providers, a handshake, or the answer under `respond: result`"),
    ),
)]
pub(crate) async fn receive(
    State((engine, budget)): State<(Arc<Engine>, Budget)>,
    request: Request,
) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let path = as_meant(parts.uri.path());
    let address = path.strip_prefix("/hooks/");
    let (workflow, trigger) = address
        .and_then(|address| address.split_once('/'))
        .ok_or_else(tripline_engine::unknown_hook)?;
    let (method, headers) = (&parts.method, &parts.headers);
    let query = parts.uri.query().unwrap_or_default();
    let request = |body| HookRequest { workflow, trigger, method, headers, query, body };
    if method != Method::POST {
        let answer = engine.runtime.webhooks.greet(request(Bytes::new())).await?;
        return Ok(answer.map_or_else(|| wrong_method(method), respond));
    }
    let (body, _share) = match budget.read(&parts.headers, body).await {
        Ok(read) => read,
        Err(problem) => {
            engine.runtime.log.note_refusal(workflow, trigger, &problem.detail).await;
            return Err(problem);
        }
    };
    Ok(respond(engine.runtime.webhooks.receive(request(body)).await?))
}

/// A path without what pasting it into another product's form adds to its end. Names have no
/// character that needs escaping, so the rest is used as it came.
fn as_meant(mut path: &str) -> &str {
    const ADDED: [&str; 6] = ["/", "%20", "%09", "%0A", "%0D", "%C2%A0"];
    while let Some(shorter) = ADDED.iter().find_map(|added| path.strip_suffix(added)) {
        path = shorter;
    }
    path
}

fn wrong_method(method: &Method) -> Response {
    let detail = format!("a hook takes POST, not {method}");
    ([(ALLOW, "POST")], Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)).into_response()
}

pub(crate) fn respond(answer: HookAnswer) -> Response {
    let (status, header) = (status_of(answer.status), AppendHeaders(answer.header));
    match answer.content {
        Content::Empty => (status, header, ()).into_response(),
        Content::Json(json) => (status, header, Json(json)).into_response(),
        Content::Text(text) => {
            (status, header, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], text).into_response()
        }
        Content::Xml(xml) => (status, header, [(CONTENT_TYPE, "text/xml")], xml).into_response(),
    }
}
