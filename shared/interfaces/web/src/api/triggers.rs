//! Routes for triggers: their list, switches, tokens, checks, logs and backfills.

use axum::Json;
use serde::Deserialize;
use tripline_engine::wire::{
    Backfill, Backfilled, Checked, LogLine, NewToken, Page, Paging, TriggerFilter, TriggerView,
};

use super::{Answer, Authenticated, Paged, Routes, Shared, routes_of};
use crate::extract::Path;
use crate::options::{Options, Query};

#[derive(Deserialize)]
pub(super) struct Address {
    pub workflow: String,
    pub trigger: String,
}

pub(super) fn routes() -> Routes {
    routes_of![list_triggers, switch_on, switch_off, rotate_token, check_now, trigger_log, backfill]
}

/// List the triggers and checkpoints of live versions
#[utoipa::path(get, path = "/v1/triggers", tag = "triggers", params(TriggerFilter, Paging),
    responses((status = 200, body = Page<TriggerView>, description = "A page of triggers")))]
async fn list_triggers(
    engine: Shared,
    Query(filter, paging): Query<TriggerFilter, Paging>,
) -> Paged<TriggerView> {
    Ok(Json(engine.admin.triggers.list(&filter, &paging).await?))
}

/// Turn a trigger's Active switch on
#[utoipa::path(post, path = "/v1/workflows/{workflow}/triggers/{trigger}/on", tag = "triggers",
    responses((status = 200, body = TriggerView, description = "The trigger")))]
async fn switch_on(engine: Shared, at: Path<Address>, _: Options) -> Answer<TriggerView> {
    Ok(Json(engine.admin.triggers.set_active(&at.workflow, &at.trigger, true).await?))
}

/// Turn a trigger's Active switch off
#[utoipa::path(post, path = "/v1/workflows/{workflow}/triggers/{trigger}/off", tag = "triggers",
    responses((status = 200, body = TriggerView, description = "The trigger")))]
async fn switch_off(engine: Shared, at: Path<Address>, _: Options) -> Answer<TriggerView> {
    Ok(Json(engine.admin.triggers.set_active(&at.workflow, &at.trigger, false).await?))
}

/// Replace a webhook's token
#[utoipa::path(post, path = "/v1/workflows/{workflow}/triggers/{trigger}/token", tag = "triggers",
    responses((status = 200, body = NewToken, description = "The new token, shown once. The old one is dead")))]
async fn rotate_token(
    engine: Shared,
    actor: Authenticated,
    at: Path<Address>,
    _: Options,
) -> Answer<NewToken> {
    Ok(Json(engine.admin.triggers.rotate_token(&actor, &at.workflow, &at.trigger).await?))
}

/// Poll a trigger's source, or check its subscription, now
#[utoipa::path(post, path = "/v1/workflows/{workflow}/triggers/{trigger}/check", tag = "triggers",
    responses((status = 200, body = Checked, description = "What it found, or why it failed")))]
async fn check_now(engine: Shared, at: Path<Address>, _: Options) -> Answer<Checked> {
    Ok(Json(engine.admin.triggers.check_now(&at.workflow, &at.trigger).await?))
}

/// Read a trigger's log
#[utoipa::path(get, path = "/v1/workflows/{workflow}/triggers/{trigger}/log", tag = "triggers",
    params(Paging),
    responses((status = 200, body = Page<LogLine>, description = "A page of lines")))]
async fn trigger_log(engine: Shared, at: Path<Address>, paging: Query<Paging>) -> Paged<LogLine> {
    Ok(Json(engine.admin.triggers.trigger_log(&at.workflow, &at.trigger, &paging).await?))
}

/// Start a schedule's runs for a past range, none twice
#[utoipa::path(post, path = "/v1/workflows/{workflow}/triggers/{trigger}/backfill", tag = "triggers",
    request_body = Backfill,
    responses((status = 200, body = Backfilled, description = "What was queued")))]
async fn backfill(
    engine: Shared,
    at: Path<Address>,
    Options(range, ..): Options<Backfill>,
) -> Answer<Backfilled> {
    Ok(Json(engine.admin.manual.backfill(&at.workflow, &at.trigger, &range).await?))
}
