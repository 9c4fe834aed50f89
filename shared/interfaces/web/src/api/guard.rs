//! Applies the [table](super::table) to every request.

use axum::RequestExt;
use axum::extract::{MatchedPath, RawPathParams, Request};
use axum::http::header::{CACHE_CONTROL, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tripline_engine::wire::Asset;
use tripline_engine::{Actor, Engine, Error};

use super::table::{self, Caller, Named};
use super::{Shared, audit, session};
use crate::extract::header;
use crate::problem::Problem;

/// What the guard leaves for an agent's own route: a key of the right form, not yet checked.
#[derive(Clone)]
pub(super) struct PresentedKey {
    pub text: String,
}

pub(super) async fn guard(engine: Shared, request: Request, next: Next) -> Response {
    let mut response = admit(engine, request, next).await.into_response();
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

async fn admit(engine: Shared, mut request: Request, next: Next) -> Result<Response, Problem> {
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let unlisted = || Problem::new(StatusCode::FORBIDDEN, "no role may use this route");
    let row = table::find(method.as_str(), route).ok_or_else(unlisted)?;
    let role = match row.caller {
        Caller::User(role) => role,
        Caller::Agent => {
            let key = bearer(request.headers())?.filter(|key| tripline_engine::is_agent_key(key));
            let text = key.ok_or_else(|| needs("an agent's key"))?.to_owned();
            request.extensions_mut().insert(PresentedKey { text });
            return Ok(next.run(request).await);
        }
        Caller::Anyone => return Ok(next.run(request).await),
    };
    let actor = authenticate(&engine, request.method(), request.headers()).await?;
    actor.require(role, "to do this").map_err(Error::from)?;

    let parts = request.extract_parts::<RawPathParams>().await;
    let parts =
        parts.map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))?;
    let names = parts.iter().filter(|(part, _)| *part != "version").map(|(_, name)| name);
    let target = names.collect::<Vec<_>>().join("/");
    let access = &engine.admin.access;
    match row.named {
        Some(Named::Secret) => access.check_secret(&actor, &target).await?,
        Some(Named::Connection) => access.check_asset(&actor, Asset::Connection, &target).await?,
        Some(Named::Var) => access.check_var(&actor, &target).await?,
        None => {}
    }
    if let Some(action) = row.action {
        request.extensions_mut().insert(audit::Call { actor: actor.clone(), action, target });
    }
    request.extensions_mut().insert(actor);
    Ok(next.run(request).await)
}

async fn authenticate(
    engine: &Engine,
    method: &Method,
    headers: &HeaderMap,
) -> Result<Actor, Problem> {
    if let Some(key) = bearer(headers)? {
        return Ok(engine.admin.access.authenticate(key).await?);
    }
    let token = session::token(headers).ok_or_else(|| needs("a key"))?;
    if !method.is_safe() {
        session::require_own_origin(engine, headers)?;
    }
    Ok(engine.admin.access.resume_session(token).await?)
}

pub(super) fn bearer(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let credentials = header(headers, "Authorization")?.and_then(|value| value.split_once(' '));
    let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    Ok(bearer.map(|(_, key)| key.trim()))
}

fn needs(what: &str) -> Problem {
    let detail = format!("this route needs {what}; send it as `Authorization: Bearer KEY`");
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}
