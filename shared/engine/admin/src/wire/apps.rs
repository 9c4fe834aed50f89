//! The catalogue of apps.

use serde::Serialize;
use serde_json::Value;
use tripline_records::Error;
use tripline_workflow::{App, AppEvent, AppFilter, Matching, apps, format_duration};
use utoipa::ToSchema;

use super::{Page, Paging};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AppView {
    /// Also the `app` of its connections.
    pub name: &'static str,
    pub title: &'static str,
    /// The default time between checks, such as `10m`. Null for an app that pushes its events.
    pub polled_every: Option<String>,
    /// Whether a trigger names an `object` and its `fields`.
    pub takes_object: bool,
    pub events: Vec<AppEventView>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AppEventView {
    pub name: &'static str,
    pub description: &'static str,
    /// `name.action` is an event too, which keeps only that action.
    pub actions: Vec<&'static str>,
    pub filters: Vec<AppFilterView>,
    /// A made-up event with the main fields of a real one.
    pub sample: Value,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AppFilterView {
    pub name: &'static str,
    pub required: bool,
    /// `exact`, `part` (of the text, in any signal case) or `setting` (it says what to read).
    #[schema(value_type = String)]
    pub matching: Matching,
    pub description: &'static str,
    /// A value, as YAML.
    pub example: &'static str,
}

impl AppView {
    pub fn page(paging: &Paging) -> Result<Page<Self>, Error> {
        let start = match paging.position()? {
            Some(name) => apps().iter().position(|app| app.name == name),
            None => Some(0),
        };
        let (rest, size) = (&apps()[start.ok_or_else(Paging::bad_cursor)?..], paging.size()?);
        let next = rest.get(size).map(|app| app.name.to_owned());
        Ok(Page { items: rest.iter().take(size).map(Self::from).collect(), next })
    }
}

impl From<&App> for AppView {
    fn from(app: &App) -> Self {
        Self {
            name: app.name,
            title: app.title,
            polled_every: app.poll_every.map(format_duration),
            takes_object: app.takes_object,
            events: app.events.iter().map(AppEventView::from).collect(),
        }
    }
}

impl From<&AppEvent> for AppEventView {
    fn from(event: &AppEvent) -> Self {
        let filter = |&AppFilter { name, required, matching, description, example, .. }| {
            AppFilterView { name, required, matching, description, example }
        };
        Self {
            name: event.name,
            description: event.description,
            actions: event.actions.clone(),
            filters: event.filters.iter().map(filter).collect(),
            sample: event.sample(),
        }
    }
}
