//! The console's session: a cookie that stands in for a key.
//!
//! Invariant: a browser sends its cookie whichever page asks, and `SameSite` does not tell ports or
//! sibling hosts apart. So a write that rests on the cookie must name this server as its `Origin`.

use axum::Json;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;
use tripline_engine::wire::Me;
use tripline_engine::{Actor, Engine, SESSION_LIFE};
use utoipa::ToSchema;

use super::guard::bearer;
use super::{Authenticated, Routes, Shared, routes_of, table};
use crate::extract::{Text, header};
use crate::options::{Options, Query};
use crate::problem::Problem;

const NAME: &str = "tripline_session";

pub(super) fn routes() -> Routes {
    routes_of![sign_in, sign_out, get_me]
}

/// Other servers on the same host set cookies too, which need not be text.
pub(super) fn token(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).into_iter();
    let cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies
        .filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='))
        .find_map(|(name, value)| (name == NAME).then_some(value))
}

/// A proxy may have rewritten `Host`, so the public address counts as well.
fn is_own(origin: &str, host: Option<&str>, public_url: &str) -> bool {
    let Some((_, authority)) = origin.split_once("://") else { return false };
    host.is_some_and(|host| host.eq_ignore_ascii_case(authority))
        || public_url
            .strip_prefix(origin)
            .is_some_and(|path| path.is_empty() || path.starts_with('/'))
}

pub(super) fn require_own_origin(engine: &Engine, headers: &HeaderMap) -> Result<(), Problem> {
    let (origin, host) = (header(headers, "Origin")?, header(headers, "Host")?);
    if origin.is_some_and(|origin| is_own(origin, host, engine.public_url())) {
        return Ok(());
    }
    let detail = "a session works only from the console's own pages: `Origin` must be this server";
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

fn cookie(headers: &HeaderMap, token: &str, seconds: u64) -> Result<String, Problem> {
    let scheme = header(headers, "Origin")?.or(header(headers, "X-Forwarded-Proto")?);
    let secure = if scheme.is_some_and(|it| it.starts_with("https")) { "; Secure" } else { "" };
    Ok(format!("{NAME}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))
}

fn me(actor: Actor) -> Json<Me> {
    let kind = if actor.is_member() { "member" } else { "key" }.to_owned();
    let allowed = table::allowed(actor.role).map(str::to_owned).collect();
    Json(Me { name: actor.name, kind, role: actor.role, key: actor.key, allowed })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignIn {
    /// Left out, the key of the `Authorization` header.
    key: Option<String>,
}

/// Exchange a key for a session cookie
#[utoipa::path(post, path = "/v1/session", tag = "team", security(()), request_body = SignIn,
    responses((status = 200, body = Me, description = "Who is signed in, with the cookie")))]
async fn sign_in(
    engine: Shared,
    headers: HeaderMap,
    _: Query,
    body: Text,
) -> Result<impl IntoResponse, Problem> {
    // Or another site could sign a visitor in as someone else.
    if headers.contains_key("Origin") {
        require_own_origin(&engine, &headers)?;
    }
    let SignIn { key } = body.confidential(r#"{"key": "KEY"}"#)?;
    let key = key.as_deref().or(bearer(&headers)?).unwrap_or_default();
    let (actor, token) = engine.admin.access.open_session(key.trim()).await?;
    Ok(([(SET_COOKIE, cookie(&headers, &token, SESSION_LIFE.as_secs())?)], me(actor)))
}

/// End the session
#[utoipa::path(delete, path = "/v1/session", tag = "team", security(()),
    responses((status = 204, description = "The cookie is dead")))]
async fn sign_out(
    engine: Shared,
    headers: HeaderMap,
    _: Options,
) -> Result<impl IntoResponse, Problem> {
    if let Some(token) = token(&headers) {
        require_own_origin(&engine, &headers)?;
        engine.admin.access.close_session(token).await?;
    }
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, cookie(&headers, "", 0)?)]))
}

/// See who you are, and what you may call
#[utoipa::path(get, path = "/v1/me", tag = "team",
    responses((status = 200, body = Me, description = "The caller")))]
async fn get_me(actor: Authenticated) -> Json<Me> {
    me(actor.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_origin_counts() {
        for (origin, want) in [
            ("http://localhost:7070", true),
            ("https://hooks.example.com", true),
            ("http://localhost:707", false),
            ("http://localhost", false),
            ("https://hooks.example.co", false),
            ("https://hooks.example.com.test", false),
            ("http://hooks.example.com", false),
            ("null", false),
        ] {
            let public_url = "https://hooks.example.com/tripline";
            assert_eq!(is_own(origin, Some("localhost:7070"), public_url), want, "{origin}");
        }
    }
}
