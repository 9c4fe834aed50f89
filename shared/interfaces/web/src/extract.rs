//! The parts of an API request, each refused as a problem.
//!
//! A route knows what its body is, so none of these looks at `Content-Type`.

use std::ops::Deref;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::body::MAX_BODY_BYTES;
use crate::problem::Problem;

/// The variable parts of the address. Most addresses have one, a name or an id.
pub(crate) struct Path<T = String>(pub T);

impl<T> Deref for Path<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(path) => Ok(Self(path.0)),
            Err(rejection) => Err(Problem::new(rejection.status(), rejection.body_text())),
        }
    }
}

/// The body as text.
pub(crate) struct Text(pub String);

impl Text {
    /// Without a byte order mark or surrounding space.
    fn content(&self) -> &str {
        self.0.trim_start_matches('\u{feff}').trim()
    }

    pub(crate) fn unless_blank(&self) -> Option<&str> {
        (!self.content().is_empty()).then_some(&self.0)
    }

    /// An empty body is an empty object. The error never quotes the body.
    fn json(&self) -> Result<Value, Problem> {
        let text = if self.content().is_empty() { "{}" } else { self.content() };
        match serde_json::from_str(&tripline_text::json::mend(text)) {
            Ok(object @ Value::Object(_)) => Ok(object),
            Ok(_) => Err(Problem::invalid("the body must be a JSON object")),
            Err(error) => Err(Problem::unreadable(format!("the body is not JSON: {error}"))),
        }
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        typed(self.json()?)
    }

    /// For a body that holds a secret. Serde's errors quote values, so `shape` is said instead.
    pub(crate) fn confidential<T: DeserializeOwned>(&self, shape: &str) -> Result<T, Problem> {
        serde_json::from_value(self.json()?)
            .map_err(|_| Problem::invalid(format!("the body must be {shape}")))
    }
}

impl<S: Send + Sync> FromRequest<S> for Text {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        // `body::within_budget` has read it already.
        let bytes = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        let bytes = bytes.map_err(|error| Problem::unreadable(error.to_string()))?;
        String::from_utf8(bytes.into())
            .map(Self)
            .map_err(|error| Problem::unreadable(format!("the body is not UTF-8 text: {error}")))
    }
}

/// Deserializes, and names the field that is wrong.
pub(crate) fn typed<'de, T: DeserializeOwned>(
    source: impl serde::Deserializer<'de>,
) -> Result<T, Problem> {
    serde_path_to_error::deserialize(source).map_err(|error| {
        Problem::invalid(match error.path().iter().next() {
            Some(_) => format!("`{}`: {}", error.path(), error.inner()),
            None => error.inner().to_string(),
        })
    })
}

/// A header's text. An empty header counts as absent.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Problem> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let text = str::from_utf8(value.as_bytes())
        .map_err(|_| Problem::unreadable(format!("the {name} header is not UTF-8 text")))?;
    Ok(Some(text.trim()).filter(|text| !text.is_empty()))
}
