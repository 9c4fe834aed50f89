//! Routes for connections, and the address that an app sends a person back to.

use axum::Json;
use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use serde_json::{Map, Value};
use tripline_engine::Engine;
use tripline_engine::wire::{Asset, Authorization, Checked, ConnectionView, Page, Paging};

use super::{Answer, Authenticated, Done, Paged, Routes, Shared, routes_of};
use crate::extract::{Path, Text, typed};
use crate::options::{Options, Query};
use crate::problem::{Problem, status_of};

pub(super) fn routes() -> Routes {
    routes_of![
        list_connections,
        get_connection,
        set_connection,
        delete_connection,
        test_connection,
        authorize_connection,
        complete_authorization
    ]
}

/// List connections
#[utoipa::path(get, path = "/v1/connections", tag = "connections", params(Paging),
    responses((status = 200, body = Page<ConnectionView>, description = "A page of connections")))]
async fn list_connections(
    engine: Shared,
    actor: Authenticated,
    paging: Query<Paging>,
) -> Paged<ConnectionView> {
    Ok(Json(engine.admin.connection_admin.list(&paging).await?.map(|view| view.shown_to(&actor))))
}

/// Read a connection, without its credentials
#[utoipa::path(get, path = "/v1/connections/{name}", tag = "connections",
    responses((status = 200, body = ConnectionView, description = "The connection")))]
async fn get_connection(
    engine: Shared,
    actor: Authenticated,
    name: Path,
) -> Answer<ConnectionView> {
    Ok(Json(engine.admin.connection_admin.get(&name).await?.shown_to(&actor)))
}

/// Set a connection
///
/// A credential that is left out stays, unless the address has changed. One that is null is removed.
#[utoipa::path(put, path = "/v1/connections/{name}", tag = "connections",
    request_body(content = Object, description = "`app`, that app's fields, and optionally `rate`, `concurrency` and `limited_to`"),
    responses((status = 200, body = ConnectionView, description = "The connection")))]
async fn set_connection(
    engine: Shared,
    actor: Authenticated,
    name: Path,
    _: Query,
    body: Text,
) -> Answer<ConnectionView> {
    let mut fields: Map<String, Value> = body.confidential(r#"{"app": "NAME", …}"#)?;
    let limit = fields.shift_remove("limited_to").map(typed).transpose();
    let limit =
        limit.map_err(|_| Problem::invalid("`limited_to` must be a list of names, or null"))?;
    let store = engine.admin.connection_admin.set(&name, fields);
    let (view, limited_to) =
        engine.admin.access.store_limited(&actor, (Asset::Connection, &name), limit, store).await?;
    Ok(Json(ConnectionView { limited_to, ..view }))
}

/// Delete a connection
#[utoipa::path(delete, path = "/v1/connections/{name}", tag = "connections",
    responses((status = 204, description = "It is gone, and its triggers are stopped")))]
async fn delete_connection(engine: Shared, name: Path, _: Options) -> Done {
    engine.admin.connection_admin.delete(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Sign in through a connection, changing nothing
#[utoipa::path(post, path = "/v1/connections/{name}/test", tag = "connections",
    responses((status = 200, body = Checked, description = "What it reached, or why it failed")))]
async fn test_connection(engine: Shared, name: Path, _: Options) -> Answer<Checked> {
    Ok(Json(engine.admin.connection_admin.test(&name).await?))
}

/// Begin an OAuth authorisation
#[utoipa::path(post, path = "/v1/connections/{name}/authorize", tag = "connections",
    responses((status = 200, body = Authorization, description = "The page to open in a browser")))]
async fn authorize_connection(engine: Shared, name: Path, _: Options) -> Answer<Authorization> {
    Ok(Json(engine.admin.connection_admin.authorize(&name).await?))
}

// A browser calls it, with `state` in place of a key.
/// End an OAuth authorisation
#[utoipa::path(get, path = "/oauth/callback", tag = "connections", security(()),
    params(
        ("state" = Option<String>, Query, description = "As tripline gave it to the app"),
        ("code" = Option<String>, Query, description = "The app's grant"),
        ("error" = Option<String>, Query, description = "Why the app gave none"),
    ),
    responses(
        (status = 200, body = String, content_type = "text/plain", description = "It is authorised"),
        (status = 422, body = String, content_type = "text/plain", description = "It is not"),
    ))]
async fn complete_authorization(engine: Shared, RawQuery(query): RawQuery) -> impl IntoResponse {
    let (status, text) = match authorized(&engine, &query.unwrap_or_default()).await {
        Ok(name) => (
            StatusCode::OK,
            format!("The connection `{name}` is authorised. You can close this page.\n"),
        ),
        Err(Problem { status, detail, .. }) => {
            (status_of(status), format!("The connection was not authorised: {detail}\n"))
        }
    };
    (status, [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")], text)
}

/// Apps add parameters of their own, so unknown ones are not refused.
async fn authorized(engine: &Engine, query: &str) -> Result<String, Problem> {
    let given = |wanted: &str| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(name, _)| name == wanted).map(|(_, value)| value)
    };
    if let Some(error) = given("error") {
        // Anyone can write this address, so only a code is repeated, and never a sentence.
        let is_code = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
        let code: String = error.chars().take_while(is_code).take(64).collect();
        return Err(Problem::invalid(format!("the app answered `{code}`")));
    }
    let (Some(state), Some(code)) = (given("state"), given("code")) else {
        return Err(Problem::invalid("the address needs the app's `state` and `code`"));
    };
    Ok(engine.admin.connection_admin.complete_authorization(&state, &code).await?.name)
}
