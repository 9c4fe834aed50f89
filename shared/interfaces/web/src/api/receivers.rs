//! Routes for holding and releasing calls, and for the receivers that are in trouble.

use axum::Json;
use tripline_engine::wire::{
    ConnectionView, Page, Paging, ReceiverView, ReleaseOptions, WorkflowView,
};

use super::{Answer, Authenticated, Paged, Routes, Shared, routes_of};
use crate::extract::Path;
use crate::options::{Options, Query};

pub(super) fn routes() -> Routes {
    routes_of![list_receivers, hold_workflow, release_workflow, hold_connection, release_connection]
}

/// List the receivers that are down or held, or that runs wait for
#[utoipa::path(get, path = "/v1/receivers", tag = "connections", params(Paging),
    responses((status = 200, body = Page<ReceiverView>, description = "A page of receivers")))]
async fn list_receivers(engine: Shared, paging: Query<Paging>) -> Paged<ReceiverView> {
    Ok(Json(engine.admin.receivers.list(&paging).await?))
}

/// Go on accepting events, and make no new call
#[utoipa::path(post, path = "/v1/workflows/{workflow}/hold", tag = "workflows",
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn hold_workflow(engine: Shared, name: Path, _: Options) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.hold(&name).await?))
}

/// Let the runs of a held workflow go on, oldest first
#[utoipa::path(post, path = "/v1/workflows/{workflow}/release", tag = "workflows",
    params(ReleaseOptions),
    responses((status = 200, body = WorkflowView, description = "The workflow")))]
async fn release_workflow(
    engine: Shared,
    name: Path,
    Options(options, ..): Options<ReleaseOptions>,
) -> Answer<WorkflowView> {
    Ok(Json(engine.admin.workflows.release(&name, &options).await?))
}

/// Have every step that calls through a connection wait
#[utoipa::path(post, path = "/v1/connections/{name}/hold", tag = "connections",
    responses((status = 200, body = ConnectionView, description = "The connection")))]
async fn hold_connection(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    _: Options,
) -> Answer<ConnectionView> {
    Ok(Json(engine.admin.connection_admin.hold(&name).await?.shown_to(&actor)))
}

/// Let the runs that wait for a held connection go on, oldest first
#[utoipa::path(post, path = "/v1/connections/{name}/release", tag = "connections",
    params(ReleaseOptions),
    responses((status = 200, body = ConnectionView, description = "The connection")))]
async fn release_connection(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    Options(options, ..): Options<ReleaseOptions>,
) -> Answer<ConnectionView> {
    Ok(Json(engine.admin.connection_admin.release(&name, &options).await?.shown_to(&actor)))
}
