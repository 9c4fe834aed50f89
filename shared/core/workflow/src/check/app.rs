//! Reads an app trigger against the catalogue.

use std::collections::BTreeMap;

use serde_json::json;

use super::Checker;
use super::fields::{Field, Section};
use super::poll::{POLL_OPTIONS, fingerprint};
use super::references::Context;
use crate::binding::Binding;
use crate::catalogue::{App, AppEvent, Argument, ArgumentType, Catalogue};
use crate::problem::{Flaw, closest, quoted, suggestion};
use crate::{Call, Interest, PollSource, SourceKind};

type Filter = BTreeMap<String, Binding>;

impl Checker<'_> {
    pub(super) fn app(&mut self, field: Field<'_>) -> Option<SourceKind> {
        let (catalogue, fields) = (self.catalogue, self.section(field, "app")?);
        let connection = self.required(&fields, "connection", "connection: github");
        let event_field = self.required(&fields, "event", "event: issues.opened")?;
        let name = self.text(event_field)?;
        let unknown = || self.report(event_field, unknown_event(catalogue, name));
        let app = catalogue.app_of(name).or_else(unknown)?;
        let connection = connection.and_then(|field| self.connection(field, &[&app.name]));
        let mut filter = self.app_filter(&fields, name, app.event(name)?);
        filter.extend(self.app_arguments(&fields, app));
        let is_polled = app.poll.is_some();
        let interest =
            Interest { app: app.name.clone(), is_polled, connection, event: name.into(), filter };
        if let Some(polling) = app.poll.clone() {
            let wanted = interest.clone();
            let input = Binding::new(move |renderer| {
                Ok(json!({"event": wanted.event, "filter": wanted.render_filter(renderer)?}))
            });
            let mut call = Call::new(&app.name, interest.connection.clone(), input);
            call.timeout = fields.read("timeout", |it| self.call_timeout(it, Context::POLL));
            let (interest, fingerprint) =
                (Some(interest), fingerprint(field, &app.arguments, None));
            let source =
                PollSource { call, polling, interest, next: None, fail_when: None, fingerprint };
            return self.timed(&fields, Some(source)).map(SourceKind::Poll);
        }
        for option in fields.each(&POLL_OPTIONS) {
            let message =
                format!("`{}` is for polled apps, and {} sends its events", option.name, app.title);
            self.report_key::<()>(option, Flaw::new(message).help("remove it"));
        }
        Some(SourceKind::App(interest))
    }

    fn app_filter(&mut self, fields: &Section<'_>, name: &str, event: &AppEvent) -> Filter {
        let before = self.flaws.len();
        let mut filter = Filter::new();
        for entry in self.entries(fields.get("filter")) {
            let binding = match event.filters.iter().find(|known| known.name == entry.name) {
                Some(known) if known.kind == ArgumentType::Text && entry.elements().is_some() => {
                    let flaw = Flaw::new(format!("the filter `{}` takes one value", known.name));
                    self.report(entry, flaw.help("write a trigger for each, or use `when`"))
                }
                Some(known) => self.argument(entry, known, false, Context::SETTING),
                None => {
                    self.report_key(entry, unknown_filter(self.catalogue, name, event, entry.name))
                }
            };
            filter.extend(binding.map(|binding| (entry.name.into(), binding)));
        }
        let whole = fields.get("filter").unwrap_or(fields.field);
        let lacking = event.filters.iter().find(|it| it.required && !filter.contains_key(&it.name));
        // After another mistake it is probably there, but misspelt or misplaced.
        if let Some(needed) = lacking.filter(|_| self.flaws.len() == before && !fields.has_unknown)
        {
            let flaw = Flaw::new(format!("`{name}` needs the filter `{}`", needed.name));
            self.report_key::<()>(
                whole,
                flaw.help(format!("add `filter: {{{}}}`", needed.as_written())),
            );
        }
        for Argument { name, rules, .. } in &event.filters {
            let Some((other, help)) = &rules.excludes else { continue };
            if filter.contains_key(name) && filter.contains_key(other) {
                let flaw = Flaw::new(format!("no event is about both a `{name}` and a `{other}`"));
                self.report_key::<()>(whole, flaw.help(help));
            }
        }
        filter
    }

    /// The app's own keys beside `event`, which join the filter.
    fn app_arguments(&mut self, fields: &Section<'_>, app: &App) -> Filter {
        let takes = |app: &App, field: &Field| app.arguments.iter().any(|it| it.name == field.name);
        for field in fields.known.iter().filter(|field| !takes(app, field)) {
            let takers = self.catalogue.apps().filter(|other| takes(other, field));
            let titles: Vec<&str> = takers.map(|other| &*other.title).collect();
            if !titles.is_empty() {
                let (name, titles) = (field.name, titles.join(" and "));
                let flaw = Flaw::new(format!("`{name}` is for {titles}, not {}", app.title));
                self.report_key::<()>(
                    *field,
                    flaw.help("remove it; `select` keeps some fields of any event"),
                );
            }
        }
        let read = |argument: &Argument| {
            let field = self.written(fields, argument)?;
            Some((argument.name.clone(), self.argument(field, argument, false, Context::SETTING)?))
        };
        app.arguments.iter().filter_map(read).collect()
    }
}

fn unknown_event(catalogue: &Catalogue, name: &str) -> Flaw {
    let names: Vec<String> = catalogue.events().flat_map(AppEvent::names).collect();
    let (head, tail) = name.split_once('.').unwrap_or((name, ""));
    let has_actions = catalogue.events().any(|it| it.name == head && !it.actions.is_empty());
    let help = match closest(name, names.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if catalogue.app_of(tail).is_some() => format!("write just `{tail}`"),
        None if has_actions => {
            format!(
                "`tripline apps` lists the actions; for another, use `{head}` and test `event.action` in `when`"
            )
        }
        None => "`tripline apps` lists each app's events".into(),
    };
    Flaw::new(format!("no app has the event {}", quoted(name))).help(help)
}

fn unknown_filter(catalogue: &Catalogue, name: &str, event: &AppEvent, key: &str) -> Flaw {
    let known = event.filters.iter().map(|filter| &*filter.name);
    let is_outer = catalogue.apps().flat_map(|app| &app.arguments).any(|it| it.name == key);
    let help = match closest(key, known.clone()) {
        Some(_) => suggestion(key, known),
        None if is_outer => "move it out one level".into(),
        None if event.filters.is_empty() => "test the event with `when`".into(),
        None => format!("{}, or test the event with `when`", suggestion(key, known)),
    };
    Flaw::new(format!("`{name}` has no filter {}", quoted(key))).help(help)
}
