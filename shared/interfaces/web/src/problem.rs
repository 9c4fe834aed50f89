//! Errors as RFC 9457 problems.
//!
//! Invariant: what failed inside the server goes to the log, never into an answer.

use axum::Json;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tripline_engine::Error;
use tripline_workflow::Invalid;
use utoipa::ToSchema;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused (RFC 9457).
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    pub(crate) status: u16,
    /// The cause and, where there is one, the cure.
    pub(crate) detail: String,
    /// The mistakes in a workflow file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Mistake>,
}

/// One mistake in a workflow file. Lines and columns count from 1.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Mistake {
    line: usize,
    column: usize,
    message: String,
    cure: Option<String>,
}

impl Mistake {
    pub(crate) fn all_of(invalid: &Invalid) -> Vec<Self> {
        let mistakes = invalid.problems.iter().map(|found| Self {
            line: found.line,
            column: found.column,
            message: found.message.clone(),
            cure: found.help.clone(),
        });
        mistakes.collect()
    }
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or("Error"),
            status: status.as_u16(),
            detail: detail.into(),
            errors: Vec::new(),
        }
    }

    /// The request cannot be read.
    pub(crate) fn unreadable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    /// The request is readable but wrong.
    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Unauthorized(detail) => Self::new(StatusCode::UNAUTHORIZED, detail),
            Error::Forbidden(detail) => Self::new(StatusCode::FORBIDDEN, detail),
            Error::Unreachable(detail) => Self::new(StatusCode::BAD_GATEWAY, detail),
            Error::NotFound(detail) => Self::new(StatusCode::NOT_FOUND, detail),
            Error::Conflict(detail) => Self::new(StatusCode::CONFLICT, detail),
            Error::TooLarge(detail) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail),
            Error::Invalid(detail) => Self::invalid(detail),
            Error::File(file) => {
                Self { errors: Mistake::all_of(&file), ..Self::invalid(file.to_string()) }
            }
            Error::Body(error) => Self::new(status_of(error.status()), error.to_string()),
            Error::Contended | Error::StartOver => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
            }
            Error::Port(_) => {
                tracing::error!(%error, "a request failed");
                let detail = "the server's storage or queue is unavailable; try again";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
            }
            Error::Damaged(_) => {
                tracing::error!(%error, "a request failed");
                let detail = "stored data is missing or unreadable; the server's log says which";
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = status_of(self.status);
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}

pub(crate) fn status_of(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

/// Under `/hooks`, an address of any shape is as unknown as one with a wrong token.
pub(crate) async fn unknown_route(uri: Uri) -> Problem {
    let path = uri.path();
    if path == "/hooks" || path.starts_with("/hooks/") {
        return tripline_engine::unknown_hook().into();
    }
    let detail = format!("there is nothing at {path}; GET /v1/openapi.json lists the routes");
    Problem::new(StatusCode::NOT_FOUND, detail)
}

pub(crate) async fn unknown_method(method: Method) -> Problem {
    let detail =
        format!("this address does not take {method}; the Allow header says what it takes");
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(error: Error, status: u16, retry_after: bool) {
        let problem = Problem::from(error);
        assert!(!problem.detail.contains("internal-name"), "{}", problem.detail);
        let response = problem.into_response();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()[CONTENT_TYPE], MEDIA_TYPE);
        assert_eq!(response.headers().contains_key(RETRY_AFTER), retry_after);
    }

    #[test]
    fn failures_of_the_server_keep_their_internals() {
        check(Error::Port(tripline_ports::Error::Refused("internal-name".into())), 503, true);
        check(Error::Damaged("internal-name".into()), 500, false);
        check(Error::Contended, 503, true);
    }
}
