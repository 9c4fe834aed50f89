//! Answers every call of a case from its `mocks`, and notes what was sent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tripline_ports::{
    Action, ActionCall, Clock, Connection, ConnectionApp, Connectors, Failure, Progress, permanent,
    transient, unavailable,
};
use tripline_workflow::{Catalogue, Request, format_duration};

use super::file::duration;
use super::time::VirtualTime;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HttpAnswer {
    status: Option<u16>,
    #[serde(default)]
    headers: Map<String, Value>,
    #[serde(default)]
    body: Value,
}

/// One attempt's answer.
struct Mock {
    takes: Duration,
    error: Option<String>,
    answer: Value,
}

#[derive(Default)]
pub struct Calls {
    /// What each sent, with its time as `at`.
    pub sent: Vec<Value>,
    under_way: usize,
    pub most_at_once: usize,
}

pub struct Mocks {
    time: Arc<VirtualTime>,
    by_step: BTreeMap<String, Vec<Mock>>,
    pub calls: Mutex<BTreeMap<String, Calls>>,
    pub unmocked: Mutex<BTreeSet<String>>,
}

impl Mock {
    fn read(mut answer: Value, is_request: bool) -> anyhow::Result<Self> {
        let mut take = |key| answer.as_object_mut().and_then(|it| it.shift_remove(key));
        let takes = take("takes").map(duration).transpose()?.flatten().unwrap_or_default();
        let error = take("error").map(String::deserialize).transpose()?;
        if is_request {
            HttpAnswer::deserialize(&answer)?;
        }
        Ok(Self { takes, error, answer })
    }
}

/// A call's input as people write it: headers and recipients by name, and JSON bodies as values.
fn readable(kind: &str, mut input: Value) -> Value {
    if let Some(pairs) = input["headers"].as_array() {
        let pair = |it: &Value| (it[0].as_str().unwrap_or_default().to_owned(), it[1].clone());
        input["headers"] = Map::from_iter(pairs.iter().map(pair)).into();
    }
    if let Some(params) = input["query"]["params"].as_array() {
        input = json!({"params": Vec::from_iter(params.iter().map(|it| &it["value"]))});
    }
    for (key, value) in input.as_object_mut().into_iter().flatten() {
        match (key.as_str(), &*value) {
            ("body" | "payload" | "input" | "detail" | "stdin", Value::String(text)) => {
                let parsed = serde_json::from_str(text)
                    .ok()
                    .filter(|it: &Value| it.is_object() || it.is_array());
                *value = parsed.unwrap_or_else(|| text.as_str().into());
            }
            ("to" | "cc", Value::Array(all)) => {
                *value = all.iter().map(|it| it["address"].clone()).collect()
            }
            _ => {}
        }
    }
    if let Some(fields) = input.as_object_mut().filter(|_| kind == Request::KIND) {
        fields.retain(|key, _| !matches!(key.as_str(), "sign" | "confidential"));
    }
    input
}

impl Mocks {
    /// `is_request` says of each step that calls whether it is written as an HTTP request.
    pub fn new(
        time: Arc<VirtualTime>,
        written: &Map<String, Value>,
        is_request: &BTreeMap<String, bool>,
    ) -> anyhow::Result<Self> {
        let mut by_step = BTreeMap::new();
        for (step, mocks) in written {
            let is_request = is_request
                .get(step)
                .with_context(|| format!("`mocks` names `{step}`, which is no step that calls"))?;
            let mocks = mocks.as_array().cloned().unwrap_or_else(|| vec![mocks.clone()]);
            ensure!(!mocks.is_empty(), "`mocks.{step}` is an empty list");
            let mocks = mocks
                .into_iter()
                .map(|mock| Mock::read(mock, *is_request))
                .collect::<anyhow::Result<_>>();
            by_step.insert(
                step.clone(),
                mocks.with_context(|| format!("`mocks.{step}` cannot be read"))?,
            );
        }
        let calls =
            Mutex::new(is_request.keys().map(|step| (step.clone(), Calls::default())).collect());
        Ok(Self { time, by_step, calls, unmocked: Mutex::default() })
    }

    pub async fn answer(
        &self,
        (kind, step): (&str, &str),
        input: Value,
        timeout: Duration,
    ) -> Result<Value, Failure> {
        let mut sent = readable(kind, input);
        sent["at"] = format!("{:.0}", self.time.now()).into();
        let number = self.change(step, |calls| {
            calls.sent.push(sent);
            calls.under_way += 1;
            calls.most_at_once = calls.most_at_once.max(calls.under_way);
            calls.sent.len()
        });
        let mock = self.by_step.get(step).and_then(|all| all.get(number - 1).or(all.last()));
        self.time.sleep(mock.map_or(Duration::ZERO, |it| it.takes.min(timeout))).await;
        self.change(step, |calls| calls.under_way -= 1);
        match mock {
            None => {
                self.unmocked.lock().insert(step.to_owned());
                Err(permanent("it has no mock"))
            }
            Some(mock) if mock.takes > timeout => Err(transient(format!(
                "the mock did not answer within {}",
                format_duration(timeout)
            ))),
            Some(Mock { error: Some(error), .. }) if kind == Request::KIND => {
                Err(unavailable(error))
            }
            Some(Mock { error: Some(error), .. }) => Err(permanent(error)),
            Some(mock) if kind == Request::KIND => {
                let HttpAnswer { status, headers, body } = HttpAnswer::deserialize(&mock.answer)
                    .map_err(|it| permanent(it.to_string()))?;
                tripline_connectors::mocked_answer(
                    status.unwrap_or(200),
                    &headers,
                    &body,
                    self.time.now(),
                )
            }
            Some(mock) => Ok(mock.answer.clone()),
        }
    }

    fn change<T>(&self, step: &str, change: impl FnOnce(&mut Calls) -> T) -> T {
        change(self.calls.lock().entry(step.to_owned()).or_default())
    }

    /// Every action and kind of connection of the catalogue, none of which reaches anything.
    pub fn connectors(self: &Arc<Self>, catalogue: &'static Catalogue) -> Connectors {
        Connectors {
            actions: catalogue
                .actions()
                .map(|it| Arc::new(StandIn(&it.name, self.clone())) as _)
                .collect(),
            apps: catalogue
                .connections()
                .map(|it| Arc::new(StandIn(&it.name, self.clone())) as _)
                .collect(),
            scripts: Some(Arc::new(tripline_connectors::ScriptsInPlace)),
            ..Connectors::default()
        }
    }
}

struct StandIn(&'static str, Arc<Mocks>);

#[async_trait]
impl Action for StandIn {
    fn kind(&self) -> &'static str {
        self.0
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        self.1.answer((self.0, &call.step), call.input, call.timeout).await.map(Progress::Done)
    }
}

#[async_trait]
impl ConnectionApp for StandIn {
    fn name(&self) -> &'static str {
        self.0
    }

    fn accept(&self, fields: Map<String, Value>) -> Result<Connection, String> {
        match fields.keys().next() {
            Some(name) => Err(format!(
                "a test's connection takes only `rate` and `concurrency`, not `{name}`"
            )),
            None => Ok(Connection { app: self.0.into(), ..Connection::default() }),
        }
    }

    async fn test(&self, _: &Connection) -> Result<String, Failure> {
        Err(permanent("a test reaches nothing"))
    }
}
