//! An action or a polled source, with what the engine needs to know of it besides its name.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Argument;
use crate::check::CheckHook;
use crate::{OnResume, Start, parse_duration};

#[derive(Debug, Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = OperationView)]
pub struct Operation {
    /// Its key in a step, or under `poll`.
    pub name: String,
    pub title: String,
    pub description: String,
    /// What an action gives to later steps.
    pub output: String,
    /// Its drawing in the console, as the data of an SVG path 24 units square.
    pub icon: Option<String>,
    /// It is written as an HTTP request, and has no `arguments` of its own.
    pub is_request: bool,
    pub arguments: Vec<Argument>,
    /// Arguments that are written in the step, beside an action that is not a map.
    pub beside: Vec<Argument>,
    /// What a form asks for, if not `arguments`.
    pub form: Option<Vec<Argument>>,
    #[serde(skip_serializing)]
    pub capabilities: Capabilities,
    #[serde(skip_serializing)]
    pub poll: Polling,
    /// Other words that people try for `name`.
    #[serde(skip_serializing)]
    pub(crate) synonyms: Vec<String>,
    /// Arguments of which exactly one is needed, and the cure for writing two.
    #[serde(skip_serializing)]
    pub(crate) one_of: Option<(Vec<String>, String)>,
    /// Its JSON Schema, where a hook reads something other than a map of `arguments`.
    #[serde(skip_serializing)]
    pub(crate) schema: Option<Value>,
    /// Its name under the schema's `$defs`, if its own is taken.
    #[serde(skip_serializing)]
    definition: Option<String>,
    #[serde(skip)]
    pub(crate) check: Option<CheckHook>,
}

impl Operation {
    pub(crate) fn definition(&self) -> &str {
        self.definition.as_ref().unwrap_or(&self.name)
    }
}

/// How an action runs.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    /// Only the deployed stack, or a build with the `aws` feature, can run it.
    pub needs_aws: bool,
    /// The step's `timeout` limits the wait for its result, and so may be longer than one call's.
    pub long_running: bool,
    /// It is a task for the run's agent.
    pub on_agent: bool,
    /// The start of the targets for which it is a connector's call after all.
    pub unless_target: Option<String>,
    /// It takes `{to, id, pattern}`, from which the engine makes `{to, files}`.
    pub attachments: Option<AttachmentFields>,
}

impl Capabilities {
    /// Without a `target`: whether it does so for every target.
    pub fn runs_on_agent(&self, target: Option<&str>) -> bool {
        let is_excepted = |start: &String| target.is_none_or(|target| target.starts_with(start));
        self.on_agent && !self.unless_target.as_ref().is_some_and(is_excepted)
    }
}

/// The fields of a polled event by which its stored files are found again. Blobs are named from them.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttachmentFields {
    /// Together they name the files, as long as the event has them all.
    pub named_by: Vec<String>,
    /// Otherwise, of the events with its id, the one that agrees in most of these is taken.
    pub told_apart_by: Vec<String>,
}

/// How a source or an app is polled.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Polling {
    /// This and the next two are the defaults of a trigger's keys.
    #[serde(deserialize_with = "duration")]
    pub every: Option<Duration>,
    pub start: Start,
    pub on_resume: OnResume,
    /// It gives an API's answers, in which the trigger's `items`, `next` and `fail_when` find the rest.
    pub paged: bool,
    /// Its items are the user's own data, in which not even the connection's secrets are masked.
    pub exact_items: bool,
    /// It marks each listed item as taken, so even one that starts nothing must leave an event.
    pub marks_items: bool,
    /// Its ids are chosen by other people, who may give two items the same one.
    pub ids_may_repeat: bool,
    /// The fields that its events had in release 0.1.0, from which stored names of seen items were made.
    pub former_fields: Vec<String>,
}

impl Polling {
    pub(crate) const DEFAULT_EVERY: Duration = Duration::from_secs(300);

    pub fn every(&self) -> Duration {
        self.every.unwrap_or(Self::DEFAULT_EVERY)
    }
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(text)?).map(Some).map_err(D::Error::custom)
}
