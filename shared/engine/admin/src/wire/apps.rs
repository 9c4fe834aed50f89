//! What the connectors say about themselves.

use serde::Serialize;
use tripline_records::Error;
use tripline_workflow::catalogue::{App, AppEvent, Argument, Catalogue, ConnectionKind, Operation};
use tripline_workflow::format_duration;
use utoipa::ToSchema;

use super::{Page, Paging};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AppView {
    /// Also the `app` of its connections.
    pub name: String,
    pub title: String,
    /// The default time between checks, such as `10m`. Null for an app that pushes its events.
    pub polled_every: Option<String>,
    /// Whether a trigger names an `object` and its `fields`.
    pub takes_object: bool,
    pub events: Vec<AppEvent>,
    /// What a form asks for beside the event and its filters.
    pub form: Vec<Argument>,
}

impl AppView {
    pub fn page(catalogue: &Catalogue, paging: &Paging) -> Result<Page<Self>, Error> {
        let apps: Vec<&App> = catalogue.apps().collect();
        let start = match paging.position()? {
            Some(name) => apps.iter().position(|app| app.name == name),
            None => Some(0),
        };
        let (rest, size) = (&apps[start.ok_or_else(Paging::bad_cursor)?..], paging.size()?);
        let next = rest.get(size).map(|app| app.name.clone());
        Ok(Page { items: rest.iter().copied().take(size).map(Self::from).collect(), next })
    }
}

impl From<&App> for AppView {
    fn from(app: &App) -> Self {
        Self {
            name: app.name.clone(),
            title: app.title.clone(),
            polled_every: app.poll.as_ref().map(|poll| format_duration(poll.every())),
            takes_object: app.arguments.iter().any(|argument| argument.name == "object"),
            events: app.events.clone(),
            form: app.form.as_ref().unwrap_or(&app.arguments).clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ConnectorsView {
    pub connections: Vec<ConnectionKind>,
    /// What steps can call.
    pub actions: Vec<Operation>,
    /// What a `poll` can read.
    pub sources: Vec<Operation>,
}

impl From<&Catalogue> for ConnectorsView {
    fn from(catalogue: &Catalogue) -> Self {
        Self {
            connections: catalogue.connections().cloned().collect(),
            actions: catalogue.actions().cloned().collect(),
            sources: catalogue.sources().cloned().collect(),
        }
    }
}
