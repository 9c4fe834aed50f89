//! An app that a trigger can listen to, with its events and their filters.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Argument, Polling, Push};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct App {
    /// This and `title` are those of its kind of connection.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub title: String,
    /// It has either this or `poll`.
    pub push: Option<Push>,
    pub poll: Option<Polling>,
    /// What a trigger writes beside `event`. The connector gets them among the filters.
    pub arguments: Vec<Argument>,
    /// What a form asks for, if not `arguments`.
    pub form: Option<Vec<Argument>>,
    pub events: Vec<AppEvent>,
}

impl App {
    /// The event of that name, or the one that it is an action of.
    pub fn event(&self, name: &str) -> Option<&AppEvent> {
        self.events.iter().find(|event| match name.strip_prefix(&event.name) {
            Some("") => true,
            Some(rest) => event.actions.iter().any(|it| rest.strip_prefix('.') == Some(it)),
            None => false,
        })
    }
}

#[derive(Debug, Clone, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = AppEventView)]
pub struct AppEvent {
    pub name: String,
    pub description: String,
    /// `name.action` is an event too, which keeps only that action.
    #[serde(default)]
    #[schema(required)]
    pub actions: Vec<String>,
    pub filters: Vec<Argument>,
    /// A made-up event with the main fields of a real one.
    pub sample: Value,
}

impl AppEvent {
    /// Its own name, then one for each action.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let actions = self.actions.iter().map(|action| format!("{}.{action}", self.name));
        std::iter::once(self.name.clone()).chain(actions)
    }
}
