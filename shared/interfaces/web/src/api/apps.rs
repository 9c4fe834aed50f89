//! The routes that list the apps which a trigger can listen to, and move their hooks.

use axum::Json;
use axum::extract::State;
use tripline_engine::wire::{AppView, HooksMoving, Page, Paging};
use utoipa_axum::routes;

use super::{Answer, Routes, Shared};
use crate::options::{Options, Query};

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(list_apps)).routes(routes!(move_hooks))
}

/// List apps, with their events, filters and samples
#[utoipa::path(get, path = "/v1/apps", tag = "connections",
    params(Paging),
    responses((status = 200, body = Page<AppView>, description = "A page of apps")))]
async fn list_apps(Query((paging,)): Query<(Paging,)>) -> Answer<Page<AppView>> {
    Ok(Json(AppView::page(&paging)?))
}

/// Move the apps' hooks that deliver to another public URL to this server's
#[utoipa::path(post, path = "/v1/hooks/move", tag = "connections",
    responses((status = 200, body = HooksMoving, description = "They are being moved")))]
async fn move_hooks(State(engine): Shared, _: Options<()>) -> Answer<HooksMoving> {
    Ok(Json(engine.runtime.subscriptions.move_hooks().await?))
}
