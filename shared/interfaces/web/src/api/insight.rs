//! Routes that explain events, count them, simulate them and move them between stacks.

use axum::Json;
use axum::http::StatusCode;
use tripline_engine::wire::{
    Activity, ActivityFilter, EventFilter, Explanation, Page, Paging, Recorded, SendCounts,
    SendRequest, Simulation, SimulationWindow, Why, WhyQuery,
};

use super::{Accepted, Answer, Authenticated, Paged, Routes, Shared, routes_of};
use crate::extract::{Path, Text};
use crate::options::{Payload, Query};

pub(super) fn routes() -> Routes {
    routes_of![explain_event, why, activity, simulate, export_events, send_events]
}

/// Show an event's way through each stage of its trigger
#[utoipa::path(get, path = "/v1/events/{id}/explain", tag = "events",
    responses((status = 200, body = Explanation, description = "What became of it, and why")))]
async fn explain_event(engine: Shared, id: Path) -> Answer<Explanation> {
    Ok(Json(engine.admin.insight.explain(&id).await?))
}

/// Explain the events with a source id, or say what may have kept them away
#[utoipa::path(get, path = "/v1/why", tag = "events", params(WhyQuery, Paging),
    responses((status = 200, body = Why, description = "What is known of the id")))]
async fn why(engine: Shared, Query(query, paging): Query<WhyQuery, Paging>) -> Answer<Why> {
    Ok(Json(engine.admin.insight.why(&query, &paging).await?))
}

/// Count the last day's events by hour and outcome
#[utoipa::path(get, path = "/v1/activity", tag = "events", params(ActivityFilter),
    responses((status = 200, body = Activity, description = "The last 24 hours")))]
async fn activity(engine: Shared, filter: Query<ActivityFilter>) -> Answer<Activity> {
    Ok(Json(engine.admin.insight.activity(&filter).await?))
}

/// Find the recorded outcomes that a file, or else the draft, would change
#[utoipa::path(post, path = "/v1/workflows/{workflow}/simulate", tag = "workflows",
    params(SimulationWindow),
    request_body(content = Option<String>, content_type = "application/yaml"),
    responses((status = 200, body = Simulation, description = "What would change")))]
async fn simulate(
    engine: Shared,
    actor: Authenticated,
    workflow: Path,
    window: Query<SimulationWindow>,
    body: Text,
) -> Answer<Simulation> {
    Ok(Json(engine.admin.insight.simulate(&actor, &workflow, body.unless_blank(), &window).await?))
}

/// List events oldest first, with what a simulation needs
#[utoipa::path(get, path = "/v1/events/export", tag = "events", params(EventFilter, Paging),
    responses((status = 200, body = Page<Recorded>, description = "A page of events")))]
async fn export_events(
    engine: Shared,
    Query(filter, paging): Query<EventFilter, Paging>,
) -> Paged<Recorded> {
    Ok(Json(engine.admin.insight.export(&filter, &paging).await?))
}

/// Pass exported events through this workflow's triggers of the same names
#[utoipa::path(post, path = "/v1/workflows/{workflow}/events", tag = "events",
    request_body = SendRequest,
    responses((status = 202, body = SendCounts, description = "They are durably queued")))]
async fn send_events(
    engine: Shared,
    actor: Authenticated,
    workflow: Path,
    Payload(request): Payload<SendRequest>,
) -> Accepted<SendCounts> {
    let counts = engine.admin.insight.send_events(&actor, &workflow, &request).await?;
    Ok((StatusCode::ACCEPTED, Json(counts)))
}
