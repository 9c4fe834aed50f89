//! The apps that a trigger can listen to, with their events and filters.
//!
//! Invariant: no two apps have an event of the same name, so an event's name decides its app.

mod github;
mod others;

use std::sync::LazyLock;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

static APPS: LazyLock<[App; 6]> = LazyLock::new(|| {
    [
        github::app(),
        others::slack(),
        others::zendesk(),
        others::gmail(),
        others::sheets(),
        others::salesforce(),
    ]
});

pub fn apps() -> &'static [App] {
    &*APPS
}

/// The app that has this event.
pub fn app_of(event: &str) -> Option<&'static App> {
    apps().iter().find(|app| app.event(event).is_some())
}

#[derive(Debug, Serialize)]
pub struct App {
    /// Also the `app` of its connections.
    pub name: &'static str,
    pub title: &'static str,
    /// The default time between checks; `None` for an app that pushes its events.
    #[serde(skip)]
    pub poll_every: Option<Duration>,
    /// Whether what came during a pause fires by default.
    #[serde(skip)]
    pub(crate) catches_up: bool,
    /// Whether a trigger names an `object` and its `fields`.
    pub takes_object: bool,
    pub events: Vec<AppEvent>,
}

impl App {
    pub fn is_polled(&self) -> bool {
        self.poll_every.is_some()
    }

    /// The event of that name, or the one that it is an action of.
    pub fn event(&self, name: &str) -> Option<&AppEvent> {
        self.events.iter().find(|event| match name.strip_prefix(event.name) {
            Some("") => true,
            Some(rest) => rest.strip_prefix('.').is_some_and(|it| event.actions.contains(&it)),
            None => false,
        })
    }
}

#[derive(Debug, Serialize)]
pub struct AppEvent {
    pub name: &'static str,
    pub description: &'static str,
    /// `name.action` is an event too, which keeps only that action.
    pub actions: Vec<&'static str>,
    pub filters: Vec<AppFilter>,
    sample: Value,
}

impl AppEvent {
    fn new(
        name: &'static str,
        description: &'static str,
        filters: &[AppFilter],
        sample: Value,
    ) -> Self {
        AppEvent { name, description, actions: Vec::new(), filters: filters.to_vec(), sample }
    }

    /// A made-up event with the main fields of a real one.
    pub fn sample(&self) -> Value {
        self.sample.clone()
    }

    /// Its own name, then one for each action.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let actions = self.actions.iter().map(|action| format!("{}.{action}", self.name));
        std::iter::once(self.name.to_owned()).chain(actions)
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct AppFilter {
    pub name: &'static str,
    pub required: bool,
    pub matching: Matching,
    pub description: &'static str,
    /// A value, as YAML.
    pub example: &'static str,
    /// Whether it maps names to values, instead of being one value.
    #[serde(skip)]
    pub(crate) is_map: bool,
}

impl AppFilter {
    const fn new(
        name: &'static str,
        matching: Matching,
        description: &'static str,
        example: &'static str,
    ) -> Self {
        AppFilter { name, required: false, matching, description, example, is_map: false }
    }

    const fn required(self) -> Self {
        AppFilter { required: true, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Matching {
    Exact,
    /// A part of the text, in any letter case.
    Part,
    /// It says what to read, and is not compared with events.
    Setting,
}
