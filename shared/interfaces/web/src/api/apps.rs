//! The routes that describe the apps and the other connectors, and move the apps' hooks.

use axum::Json;
use tripline_engine::wire::{AppView, ConnectorsView, HooksMoving, Page, Paging};

use super::{Answer, Paged, Routes, Shared, routes_of};
use crate::options::{Options, Query};

pub(super) fn routes() -> Routes {
    routes_of![list_apps, describe_connectors, move_hooks]
}

/// List apps, with their events, filters and samples
#[utoipa::path(get, path = "/v1/apps", tag = "connections",
    params(Paging),
    responses((status = 200, body = Page<AppView>, description = "A page of apps")))]
async fn list_apps(engine: Shared, paging: Query<Paging>) -> Paged<AppView> {
    Ok(Json(AppView::page(engine.catalogue(), &paging)?))
}

/// Describe the kinds of connection, the steps and the polled sources
#[utoipa::path(get, path = "/v1/connectors", tag = "connections",
    responses((status = 200, body = ConnectorsView, description = "Their fields and arguments")))]
async fn describe_connectors(engine: Shared, _: Query) -> Json<ConnectorsView> {
    Json(engine.catalogue().into())
}

/// Move the apps' hooks that deliver to another public URL to this server's
#[utoipa::path(post, path = "/v1/hooks/move", tag = "connections",
    responses((status = 200, body = HooksMoving, description = "They are being moved")))]
async fn move_hooks(engine: Shared, _: Options) -> Answer<HooksMoving> {
    Ok(Json(engine.runtime.subscriptions.move_hooks().await?))
}
