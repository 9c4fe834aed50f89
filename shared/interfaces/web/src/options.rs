//! Filters and options, from the query and a JSON body alike.
//!
//! Invariant: every name given is used or refused, so a typo never widens a bulk action.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use axum::RequestExt;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::{Map, Value};
use tripline_engine::{Engine, OpenAudit};

use crate::extract::{Text, typed};
use crate::problem::Problem;

/// The options in the query, in up to two structs that share out its names. A bare `Query` takes
/// none.
pub(crate) struct Query<A = NoOptions, B = NoOptions>(pub A, pub B);

/// As [`Query`], but the body may hold options too.
pub(crate) struct Options<A = NoOptions, B = NoOptions, C = NoOptions>(pub A, pub B, pub C);

/// The body as a JSON object, on a route that takes no options.
pub(crate) struct Payload<T>(pub T);

#[derive(Deserialize)]
pub(crate) struct NoOptions {}

impl<A> Deref for Query<A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.0
    }
}

/// Put among a request's extensions, it comes to hold the options that the route took, and has
/// them in the call's audit entry before the route acts on them.
#[derive(Clone)]
pub(crate) struct Accepted {
    engine: Arc<Engine>,
    audit: OpenAudit,
    options: Arc<OnceLock<Map<String, Value>>>,
}

impl Accepted {
    pub(crate) fn new(engine: Arc<Engine>, audit: OpenAudit) -> Self {
        Self { engine, audit, options: Arc::default() }
    }

    pub(crate) fn into_map(self) -> Map<String, Value> {
        self.options.get().cloned().unwrap_or_default()
    }
}

async fn accept<T>(accepted: Option<Accepted>, (options, given): (T, Given)) -> Result<T, Problem> {
    if let Some(accepted) = accepted.filter(|_| !given.0.is_empty()) {
        let texts = || given.0.into_iter().map(|(name, value)| (name, value.into())).collect();
        let details = accepted.options.get_or_init(texts).clone();
        accepted.engine.admin.audit.describe(&accepted.audit, details).await?;
    }
    Ok(options)
}

impl<S: Sync, A: Part, B: Part> FromRequestParts<S> for Query<A, B> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let options = read(parts.uri.query().unwrap_or_default(), Map::new())?;
        let (a, b, NoOptions {}) = accept(parts.extensions.get().cloned(), options).await?;
        Ok(Self(a, b))
    }
}

impl<S: Send + Sync, A: Part, B: Part, C: Part> FromRequest<S> for Options<A, B, C> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let (uri, accepted) = (request.uri().clone(), request.extensions().get().cloned());
        let body = Text::from_request(request, state).await?.parse()?;
        let (a, b, c) = accept(accepted, read(uri.query().unwrap_or_default(), body)?).await?;
        Ok(Self(a, b, c))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Payload<T> {
    type Rejection = Problem;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, Problem> {
        request.extract_parts::<Query>().await?;
        Text::from_request(request, state).await?.parse().map(Self)
    }
}

/// A struct that takes some of a route's options.
pub(crate) trait Part: DeserializeOwned + Send {}

impl<T: DeserializeOwned + Send> Part for T {}

fn read<A: Part, B: Part, C: Part>(
    query: &str,
    body: Map<String, Value>,
) -> Result<((A, B, C), Given), Problem> {
    let mut given = Given::default();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        given.add(name.into_owned(), value.into_owned())?;
    }
    let known = [fields_of::<A>(), fields_of::<B>(), fields_of::<C>()].concat();
    if let Some(name) = given.0.keys().chain(body.keys()).find(|n| !known.contains(&n.as_str())) {
        let takes = if known.is_empty() { "none".into() } else { known.join(", ") };
        return Err(Problem::invalid(format!("unknown option `{name}`; this route takes {takes}")));
    }
    for (name, value) in body {
        match value {
            Value::Null => {}
            Value::String(text) => given.add(name, text)?,
            Value::Bool(_) | Value::Number(_) => given.add(name, value.to_string())?,
            Value::Array(_) | Value::Object(_) => {
                return Err(Problem::invalid(format!("`{name}` takes a single value")));
            }
        }
    }
    Ok(((given.pick()?, given.pick()?, given.pick()?), given))
}

/// Options as text, which is all that a query can hold.
#[derive(Default)]
struct Given(BTreeMap<String, String>);

impl Given {
    fn add(&mut self, name: String, value: String) -> Result<(), Problem> {
        if self.0.get(&name).is_some_and(|earlier| *earlier != value) {
            return Err(Problem::invalid(format!("`{name}` is given twice; give it once")));
        }
        self.0.insert(name, value);
        Ok(())
    }

    fn pick<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let fields = fields_of::<T>();
        let own = self.0.iter().filter(|(name, _)| fields.contains(&name.as_str()));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(own).finish();
        typed(serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes())))
    }
}

/// A struct's field names, which its derived `Deserialize` hands to any deserializer.
/// `deny_unknown_fields` cannot do this job, as several structs share one query.
fn fields_of<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Probe<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only the names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    let _ = T::deserialize(Probe(&mut fields));
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tripline_engine::wire::{BulkOptions, RetryOptions, RunFilter};

    use super::*;

    #[track_caller]
    fn check(query: &str, body: Value, want: Result<(Option<&str>, bool, bool), &str>) {
        let Value::Object(body) = body else { panic!("the body must be an object") };
        let read = read::<RunFilter, RetryOptions, BulkOptions>(query, body);
        match (read.map(|(options, _)| options), want) {
            (Ok((filter, retry, bulk)), Ok(want)) => {
                assert_eq!((filter.workflow.as_deref(), retry.live, bulk.dry_run), want);
            }
            (Err(problem), Err(want)) => assert!(problem.detail.contains(want), "{problem:?}"),
            (got, want) => panic!("got {got:?}, wanted {want:?}"),
        }
    }

    #[test]
    fn the_query_and_the_body_are_read_alike() {
        check("", json!({}), Ok((None, false, false)));
        check("workflow=a&live=true&dry_run=true", json!({}), Ok((Some("a"), true, true)));
        check("", json!({"workflow": "a", "live": true}), Ok((Some("a"), true, false)));
        check("dry_run=true", json!({"workflow": "a&b=c"}), Ok((Some("a&b=c"), false, true)));
        check(
            "workflow=a",
            json!({"workflow": "a", "status": null}),
            Ok((Some("a"), false, false)),
        );
    }

    #[test]
    fn what_could_widen_an_action_is_refused() {
        check("workflw=a", json!({}), Err("unknown option `workflw`"));
        check("", json!({"dryrun": true}), Err("unknown option `dryrun`"));
        check("workflow=a", json!({"workflow": "b"}), Err("`workflow` is given twice"));
        check("status=failed&status=dropped", json!({}), Err("`status` is given twice"));
        check("", json!({"workflow": ["a"]}), Err("`workflow` takes a single value"));
        check("dry_run=yes", json!({}), Err("`dry_run`"));
        check("status=faild", json!({}), Err("`status`: unknown variant `faild`"));
        check("since=yesterday", json!({}), Err("`since`"));
    }
}
