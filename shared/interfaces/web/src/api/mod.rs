//! The management API: its routes, and the guard before them.

mod agents;
mod apps;
mod audit;
mod connections;
mod events;
mod guard;
mod insight;
mod outline;
mod receivers;
mod runs;
mod session;
mod settings;
mod table;
mod team;
mod triggers;
mod workflows;

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::http::StatusCode;
use axum::middleware;
use axum::routing::any;
use axum::{Extension, Json, Router};
use serde::Serialize;
use tripline_engine::wire::{Page, StatusView};
use tripline_engine::{Actor, Engine};
use utoipa::ToSchema;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::body::{Budget, within_budget};
use crate::problem::{Problem, unknown_method, unknown_route};

type Routes = OpenApiRouter<Arc<Engine>>;
type Shared = State<Arc<Engine>>;
/// The caller, as the guard found them.
type Authenticated = Extension<Actor>;
type Answer<T> = Result<Json<T>, Problem>;
type Paged<T> = Answer<Page<T>>;
type Accepted<T> = Result<(StatusCode, Json<T>), Problem>;
type Done = Result<StatusCode, Problem>;

/// Routes each handler at the method and path of its `#[utoipa::path]`.
macro_rules! routes_of {
    ($($handler:ident),+ $(,)?) => { Routes::default()$(.routes(utoipa_axum::routes!($handler)))+ };
}
use routes_of;

/// The routes under `/v1`, `/healthz` and `/oauth/callback`.
pub fn api(engine: Arc<Engine>) -> Router {
    let guard = middleware::from_fn_with_state(engine.clone(), guard::guard);
    let read_body = middleware::from_fn_with_state(Budget::default(), within_budget);
    let audit = middleware::from_fn_with_state(engine.clone(), audit::record);
    Router::from(routes().route_layer(audit).route_layer(read_body).route_layer(guard))
        .method_not_allowed_fallback(unknown_method)
        // Not a fallback: axum cannot merge two routers that each have one.
        .route("/", any(unknown_route))
        .route("/{*unknown}", any(unknown_route))
        .with_state(engine)
}

/// The description that `/v1/openapi.json` serves.
pub fn openapi() -> &'static OpenApi {
    static DOCUMENT: LazyLock<OpenApi> =
        LazyLock::new(|| crate::openapi::describe(routes().into_openapi()));
    &DOCUMENT
}

/// Each needs a row in [`table`].
fn routes() -> Routes {
    routes_of![health, status, describe]
        .merge(workflows::routes())
        .merge(outline::routes())
        .merge(triggers::routes())
        .merge(runs::routes())
        .merge(events::routes())
        .merge(insight::routes())
        .merge(settings::routes())
        .merge(connections::routes())
        .merge(receivers::routes())
        .merge(agents::routes())
        .merge(apps::routes())
        .merge(team::routes())
        .merge(session::routes())
        .merge(audit::routes())
}

#[derive(Serialize, ToSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
}

/// See whether the server answers
#[utoipa::path(get, path = "/healthz", tag = "server", security(()),
    responses((status = 200, body = Health, description = "It does")))]
async fn health() -> Json<Health> {
    Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") })
}

/// See the server's version, address and last sweep
#[utoipa::path(get, path = "/v1/status", tag = "server",
    responses((status = 200, body = StatusView, description = "The server's status")))]
async fn status(engine: Shared) -> Answer<StatusView> {
    Ok(Json(engine.runtime.sweeper.status().await?))
}

/// Read this description
#[utoipa::path(get, path = "/v1/openapi.json", tag = "server", security(()),
    responses((status = 200, body = Object, description = "An OpenAPI 3.1 document")))]
async fn describe() -> Json<&'static OpenApi> {
    Json(openapi())
}
