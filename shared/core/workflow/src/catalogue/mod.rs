//! The connectors that a workflow file may use, as they describe themselves.
//!
//! Invariant: no two actions, sources, kinds of connection or app events have the same name. So an
//! event's name decides its app.

mod app;
mod argument;
mod connection;
mod description;
mod operation;
mod push;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::ScriptCheck;

pub use app::{App, AppEvent};
pub use argument::{Argument, ArgumentType, Matching};
pub use connection::{ConnectionField, ConnectionKind};
pub use description::{Description, Hooks};
pub use operation::{AttachmentFields, Capabilities, Operation, Polling};
pub use push::{Push, Wanted, is_any_case, scalar_text};

#[derive(Debug)]
pub struct Catalogue {
    descriptions: Vec<Arc<Description>>,
    schema: Value,
    pub(crate) script_check: Option<ScriptCheck>,
}

/// A catalogue of nothing, in which no file is valid.
impl Default for &Catalogue {
    fn default() -> Self {
        static EMPTY: Catalogue =
            Catalogue { descriptions: Vec::new(), schema: Value::Null, script_check: None };
        &EMPTY
    }
}

impl Catalogue {
    /// Their order is the one in which messages, the API and the console list them.
    pub fn new(descriptions: Vec<Arc<Description>>) -> Result<Self, String> {
        let mut catalogue = Catalogue { descriptions, schema: Value::Null, script_check: None };
        catalogue.schema = crate::schema::build(&catalogue)?;
        let events = catalogue.events().flat_map(AppEvent::names).map(|it| ("event", it));
        let connections = catalogue.connections().map(|it| ("connection", it.name.clone()));
        let mut seen = HashSet::new();
        if let Some((what, name)) = events.chain(connections).find(|it| !seen.insert(it.clone())) {
            return Err(format!("the {what} `{name}` is described twice"));
        }
        Ok(catalogue)
    }

    /// For a program that is given new files. One that reads only stored files needs no script engine.
    pub fn checking_scripts(self, check: ScriptCheck) -> Self {
        Self { script_check: Some(check), ..self }
    }

    /// The JSON Schema (draft 2020-12) of a workflow file, for editors. [`crate::Workflow::parse`] checks more.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    pub fn connections(&self) -> impl Iterator<Item = &ConnectionKind> {
        self.descriptions.iter().flat_map(|it| &it.connections)
    }

    pub fn actions(&self) -> impl Iterator<Item = &Operation> {
        self.descriptions.iter().flat_map(|it| &it.actions)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Operation> {
        self.descriptions.iter().flat_map(|it| &it.sources)
    }

    pub fn apps(&self) -> impl Iterator<Item = &App> {
        self.descriptions.iter().flat_map(|it| &it.app)
    }

    /// The app that has this event.
    pub fn app_of(&self, event: &str) -> Option<&App> {
        self.apps().find(|app| app.event(event).is_some())
    }

    /// How this app's deliveries are read; `None` for an app that is polled, or unknown.
    pub fn push(&self, app: &str) -> Option<&Push> {
        self.apps().find(|it| it.name == app)?.push.as_ref()
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &AppEvent> {
        self.apps().flat_map(|app| &app.events)
    }

    pub(crate) fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.actions().chain(self.sources())
    }

    /// The keys of a section of the file: `workflow`, or a name under the schema's `$defs`. The
    /// checker takes them from the schema, so that the two cannot disagree.
    pub(crate) fn keys(&self, section: &str) -> Vec<&str> {
        let schema = &self.schema;
        let section = if section == "workflow" { schema } else { &schema["$defs"][section] };
        let properties = section["properties"].as_object();
        properties.into_iter().flatten().map(|(key, _)| key.as_str()).collect()
    }
}
