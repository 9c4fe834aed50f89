//! Routes that list and replay events.

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;
use tripline_engine::Bulk;
use tripline_engine::wire::{
    BulkCounts, BulkOptions, Decision, EventFilter, EventView, Page, Paging, Reading, Stored,
};
use utoipa::ToSchema;

use super::{Accepted, Answer, Authenticated, Paged, Routes, Shared, routes_of};
use crate::extract::Path;
use crate::options::{Options, Query};

pub(super) fn routes() -> Routes {
    routes_of![
        list_events,
        get_event,
        get_event_payload,
        get_event_request,
        replay_event,
        replay_events
    ]
}

#[derive(Deserialize, ToSchema)]
struct ReplayOptions {
    /// Goes ahead although newer work has superseded it under `cancel` or `latest`.
    #[serde(default)]
    force: bool,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes a body that `Options` reads part by part")]
struct BulkReplay {
    #[serde(flatten)]
    filter: EventFilter,
    #[serde(flatten)]
    replay: ReplayOptions,
    #[serde(flatten)]
    bulk: BulkOptions,
}

/// List events
#[utoipa::path(get, path = "/v1/events", tag = "events", params(EventFilter, Paging),
    responses((status = 200, body = Page<EventView>, description = "A page of events")))]
async fn list_events(
    engine: Shared,
    Query(filter, paging): Query<EventFilter, Paging>,
) -> Paged<EventView> {
    Ok(Json(engine.admin.history.events(&filter, &paging).await?))
}

/// Read an event
#[utoipa::path(get, path = "/v1/events/{id}", tag = "events",
    responses((status = 200, body = EventView, description = "The event")))]
async fn get_event(engine: Shared, id: Path) -> Answer<EventView> {
    Ok(Json(engine.admin.history.event(&id).await?))
}

/// Read an event's payload
#[utoipa::path(get, path = "/v1/events/{id}/payload", tag = "events", params(Reading),
    responses((status = 200, body = Value, description = "The value, or a piece of its text")))]
async fn get_event_payload(engine: Shared, id: Path, reading: Query<Reading>) -> Answer<Stored> {
    Ok(Json(engine.admin.history.event_payload(&id, *reading).await?))
}

/// Read an event's request
#[utoipa::path(get, path = "/v1/events/{id}/request", tag = "events", params(Reading),
    responses((status = 200, body = Value, description = "The value, or a piece of its text")))]
async fn get_event_request(engine: Shared, id: Path, reading: Query<Reading>) -> Answer<Stored> {
    Ok(Json(engine.admin.history.event_request(&id, *reading).await?))
}

/// Queue an event that has no run again, on the live version
#[utoipa::path(post, path = "/v1/events/{id}/replay", tag = "events",
    request_body = Option<ReplayOptions>,
    responses((status = 202, body = Decision, description = "What became of the event")))]
async fn replay_event(
    engine: Shared,
    actor: Authenticated,
    id: Path,
    Options(replay, ..): Options<ReplayOptions>,
) -> Accepted<Decision> {
    let decision = engine.admin.recovery.replay_event(&actor, &id, replay.force).await?;
    Ok((StatusCode::ACCEPTED, Json(decision)))
}

/// Replay the events that fit the filters, oldest first
#[utoipa::path(post, path = "/v1/events/replay", tag = "events", request_body = Option<BulkReplay>,
    responses((status = 200, body = BulkCounts, description = "How many were replayed")))]
async fn replay_events(
    engine: Shared,
    actor: Authenticated,
    Options(filter, replay, bulk): Options<EventFilter, ReplayOptions, BulkOptions>,
) -> Answer<BulkCounts> {
    let replay = Bulk::Replay { filter: &filter, actor: &actor, force: replay.force };
    Ok(Json(engine.admin.recovery.in_bulk(replay, &bulk).await?))
}
