//! `tripline apps`: what a trigger can listen to. It needs no server.

use anyhow::{Context, Result};
use tripline_engine::wire::{AppView, Page};
use tripline_workflow::catalogue::{App, AppEvent, Argument};

use crate::output::{Format, plain, table};

#[derive(Debug, clap::Args)]
pub struct Apps {
    /// Show this app's events and their filters
    app: Option<String>,
    /// Show this event alone, with a sample
    event: Option<String>,
}

impl Apps {
    pub fn execute(self, format: Format) -> Result<()> {
        let catalogue = tripline_connectors::catalogue();
        let Some(name) = self.app else {
            let page = Page { items: catalogue.apps().map(AppView::from).collect(), next: None };
            return format.show(&page, |page| overview(&page.items));
        };
        let app = catalogue.apps().find(|app| app.name.eq_ignore_ascii_case(&name));
        let app = app.with_context(|| {
            let names: Vec<_> = catalogue.apps().map(|app| &*app.name).collect();
            format!("there is no app `{name}`; the apps are {}", names.join(", "))
        })?;
        match self.event {
            None => format.show(&AppView::from(app), |view| {
                let events = view.events.iter().map(|event| describe(app, event));
                events.collect::<Vec<_>>().join("\n\n")
            }),
            Some(event) => {
                let unknown = || format!("no such event; `tripline apps {}` lists them", app.name);
                let view = app.event(&event).with_context(unknown)?;
                format.show(view, |view| describe(app, view))
            }
        }
    }
}

fn overview(all: &[AppView]) -> String {
    let rows = all.iter().flat_map(|app| {
        let how = app.polled_every.as_ref().map_or("pushed".into(), |it| format!("every {it}"));
        app.events.iter().map(move |event| {
            let filters: Vec<_> = event.filters.iter().map(|filter| &*filter.name).collect();
            [app.name.clone(), event.name.clone(), how.clone(), filters.join(", ")]
        })
    });
    let rows = table(["APP", "EVENT", "HOW", "FILTERS"], rows);
    format!("{rows}\n\n`tripline apps APP [EVENT]` explains the filters and shows samples.")
}

fn describe(app: &App, event: &AppEvent) -> String {
    let mut lines = vec![format!("{} {}: {}", app.name, event.name, event.description)];
    if !event.actions.is_empty() {
        lines.push(format!(
            "  For one action, {}.ACTION: {}",
            event.name,
            event.actions.join(", ")
        ));
    }
    let own: Vec<&str> = app.arguments.iter().map(|argument| &*argument.name).collect();
    if !own.is_empty() {
        lines.push(format!(
            "  It takes `{}` beside `event`, and `when` filters.",
            own.join("` and `")
        ));
    }
    lines.extend(event.filters.iter().map(filter));
    lines.push(format!("  Sample: {}", event.sample));
    lines.join("\n")
}

fn filter(filter: &Argument) -> String {
    let Argument { name, required, matching, description, example, .. } = filter;
    let need = if *required { "required, " } else { "" };
    format!("  Filter {name}: {example}  ({need}{}) {description}", plain(matching))
}
