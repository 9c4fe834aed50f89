//! A test file, as it is written.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use tripline::files::read_source;
use tripline_workflow::{parse_duration, read_yaml};

type Object = Map<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestFile {
    /// The one that is tested, then any that it starts.
    workflow: Value,
    /// These three are for every case, under the case's own.
    #[serde(default)]
    vars: Object,
    #[serde(default)]
    mocks: Object,
    #[serde(default)]
    connections: BTreeMap<String, Object>,
    cases: Vec<Case>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// When it begins.
    pub at: Option<Timestamp>,
    /// How long it lasts. Without it, until every run has finished.
    #[serde(default, rename = "for", deserialize_with = "duration")]
    pub length: Option<Duration>,
    #[serde(default)]
    pub vars: Object,
    /// Their limits.
    #[serde(default)]
    pub connections: BTreeMap<String, Object>,
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub mocks: Object,
    pub expect: Object,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    /// Counted from the event before it.
    #[serde(default, deserialize_with = "duration")]
    pub after: Option<Duration>,
    pub trigger: Option<String>,
    pub body: Option<Value>,
    /// An expression that gives the body.
    pub computed: Option<String>,
    #[serde(default)]
    pub headers: Object,
    #[serde(default)]
    pub query: Object,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub inputs: Option<Object>,
}

pub fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(text)?).map(Some).map_err(D::Error::custom)
}

impl TestFile {
    pub fn read(path: &Path) -> Result<Self> {
        let (source, name) = (read_source(path)?, path.display().to_string());
        let value = read_yaml(&source).map_err(|invalid| {
            anyhow!("{name} is not valid\n{}", invalid.render(&name, &source).trim_end())
        })?;
        let file: Self = serde_path_to_error::deserialize(value)
            .map_err(|error| anyhow!("{name} is not valid: {error}"))?;
        ensure!(
            !file.workflows().is_empty(),
            "{name} is not valid: `workflow` must name a file, or list several"
        );
        ensure!(!file.cases.is_empty(), "{name} has no case");
        Ok(file)
    }

    pub fn workflows(&self) -> Vec<String> {
        let several = Vec::deserialize(&self.workflow).ok();
        several.unwrap_or_else(|| Vec::from_iter(self.workflow.as_str().map(String::from)))
    }

    pub fn cases(&self) -> impl Iterator<Item = Case> {
        self.cases.iter().cloned().map(|case| Case {
            vars: self.vars.clone().into_iter().chain(case.vars).collect(),
            mocks: self.mocks.clone().into_iter().chain(case.mocks).collect(),
            connections: self.connections.clone().into_iter().chain(case.connections).collect(),
            ..case
        })
    }
}
