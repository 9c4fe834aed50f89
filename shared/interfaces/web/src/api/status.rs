//! How the server itself is doing.

use axum::Json;
use axum::extract::State;
use tripline_engine::wire::StatusView;
use utoipa_axum::routes;

use super::{Answer, Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(status))
}

/// See the server's version, address and last sweep
#[utoipa::path(get, path = "/v1/status", tag = "server",
    responses((status = 200, body = StatusView, description = "The server's status")))]
async fn status(State(engine): Shared) -> Answer<StatusView> {
    Ok(Json(engine.runtime.sweeper.status().await?))
}
