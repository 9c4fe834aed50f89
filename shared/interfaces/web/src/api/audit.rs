//! Writes the audit log's entry for a call, and lists the log.
//!
//! Invariant: an entry is made of the address, the options and a fixed few fields of the answer.
//! Of a body only `name` is read, so no secret's value, key or token can reach the log.

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Map, Value};
use tripline_engine::Actor;
use tripline_engine::wire::{AuditEntry, AuditFilter, Page, Paging};

use super::{Paged, Routes, Shared, routes_of};
use crate::options::{Accepted, Query};
use crate::problem::Problem;

/// The fields of an answer that say what was done.
const NOTED: &[&str] = &[
    "accepted",
    "app",
    "changes",
    "draft_replaced",
    "groups",
    "id",
    "limited_to",
    "matched",
    "max_payload",
    "member",
    "outcomes",
    "queued",
    "role",
    "run_as",
    "runs_per_month",
    "subscriptions",
    "version",
    "workflow",
];

pub(super) fn routes() -> Routes {
    routes_of![list_audit]
}

/// List who did what
#[utoipa::path(get, path = "/v1/audit", tag = "team", params(AuditFilter, Paging),
    responses((status = 200, body = Page<AuditEntry>, description = "A page of entries")))]
async fn list_audit(
    engine: Shared,
    Query(filter, paging): Query<AuditFilter, Paging>,
) -> Paged<AuditEntry> {
    Ok(Json(engine.admin.audit.list(&filter, &paging).await?))
}

/// What the guard leaves among the extensions of a request that is to be logged.
#[derive(Clone)]
pub(super) struct Call {
    pub actor: Actor,
    pub action: &'static str,
    /// Empty when the address names nothing.
    pub target: String,
}

/// The body of a call that makes a member, a key or an agent.
#[derive(Deserialize)]
struct Named {
    name: String,
}

/// A layer that stores the call's entry before its handler runs. The body is in memory by now.
pub(super) async fn record(
    engine: Shared,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let Some(Call { actor, action, target }) = request.extensions().get().cloned() else {
        return Ok(next.run(request).await);
    };
    // It is a task of its own, so that a caller who hangs up leaves no entry unconfirmed.
    let call = tokio::spawn(async move {
        let (mut head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let made = || serde_json::from_slice::<Named>(&body).ok().map(|named| named.name);
        let target = Some(target).filter(|target| !target.is_empty()).or_else(made);
        let audit = engine.admin.audit.begin(&actor, action, target.as_deref()).await?;
        let options = Accepted::new(engine.0.clone(), audit.clone());
        head.extensions.insert(options.clone());

        let (head, body) = next.run(Request::from_parts(head, body.into())).await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let answer = serde_json::from_slice(&body).unwrap_or_default();
        let details = details(options.into_map(), answer, target.as_deref());
        if changed_nothing(head.status, &details) {
            engine.admin.audit.withdraw(&audit).await;
        } else if head.status.is_success() {
            engine.admin.audit.confirm(&audit, details).await;
        }
        Ok::<_, Problem>(Response::from_parts(head, Body::from(body)))
    });
    call.await.map_err(|_| {
        let detail = "the call was cut short; it may or may not have been carried out";
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    })?
}

fn details(
    mut options: Map<String, Value>,
    mut answer: Map<String, Value>,
    target: Option<&str>,
) -> Map<String, Value> {
    let is_target = |value: &Value| target.is_some_and(|target| value == target);
    answer.retain(|name, value| NOTED.contains(&name.as_str()) && !is_target(value));
    options.append(&mut answer);
    options
}

fn changed_nothing(status: StatusCode, details: &Map<String, Value>) -> bool {
    let is_refused = status.is_client_error() || status == StatusCode::BAD_GATEWAY;
    let is_dry_run = details.get("dry_run").is_some_and(|it| it == "true");
    let is_unchanged = details.get("changes").and_then(Value::as_array).is_some_and(Vec::is_empty)
        && !details.contains_key("draft_replaced");
    is_refused || is_dry_run || is_unchanged
}
