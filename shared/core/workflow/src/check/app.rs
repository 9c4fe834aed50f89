//! Reads an app trigger against the catalogue, and the `slack` step.

use std::collections::BTreeMap;

use super::Checker;
use super::connection::SLACK;
use super::expressions::all;
use super::fields::{Field, Section, is_identifier};
use super::poll::fingerprint;
use super::references::Place;
use crate::call::Callee;
use crate::interest::Criterion;
use crate::poll::Reader;
use crate::problem::{Flaw, closest, quoted, suggestion};
use crate::slack::SlackPost;
use crate::template::Text;
use crate::{App, AppEvent, AppFilter, Call, Interest, PollSource, Source, app_of, apps};

pub(super) const POLL_OPTIONS: [&str; 6] =
    ["every", "schedule", "lookback", "start", "on_resume", "timeout"];

type Filter = BTreeMap<&'static str, Criterion>;

impl Checker<'_> {
    pub(super) fn app(&mut self, field: Field<'_>) -> Option<Source> {
        let fields = self.section(field, "app")?;
        let connection = self.required(&fields, "connection", "connection: github");
        let event_field = self.required(&fields, "event", "event: issues.opened")?;
        let name = self.text(event_field)?;
        let app = app_of(name).or_else(|| self.report(event_field, unknown_event(name)))?;
        let connection =
            connection.and_then(|field| self.connection(field, std::slice::from_ref(&app.name)));
        let mut filter = self.app_filter(&fields, name, app.event(name)?);
        filter.extend(self.object(&fields, app));
        let interest = Interest { app: Some(app), connection, event: name.into(), filter };
        if app.is_polled() {
            let timeout =
                fields.get("timeout").and_then(|field| self.call_timeout(field, Place::POLL));
            let (reader, fingerprint) = (Reader::App(interest), fingerprint(field, None));
            let source = PollSource { reader, next: None, fail_when: None, timeout, fingerprint };
            return self.timed(&fields, Some(source)).map(Source::Poll);
        }
        for option in POLL_OPTIONS.into_iter().filter_map(|key| fields.get(key)) {
            let message =
                format!("`{}` is for polled apps, and {} sends its events", option.name, app.title);
            self.report_key::<()>(option, Flaw::new(message).help("remove it"));
        }
        Some(Source::App(interest))
    }

    fn app_filter(&mut self, fields: &Section<'_>, name: &str, event: &AppEvent) -> Filter {
        let before = self.flaws.len();
        let mut filter = Filter::new();
        for entry in self.entries(fields.get("filter")) {
            match event.filters.iter().find(|known| known.name == entry.name) {
                Some(known) => {
                    filter.extend(self.criterion(entry, known).map(|it| (known.name, it)))
                }
                None => drop(self.report_key::<()>(entry, unknown_filter(name, event, entry.name))),
            }
        }
        let lacking = event.filters.iter().find(|it| it.required && !filter.contains_key(it.name));
        // After another mistake it is probably there, but misspelt or misplaced.
        if let Some(AppFilter { name: needed, example, .. }) =
            lacking.filter(|_| self.flaws.len() == before && !fields.has_unknown)
        {
            let flaw = Flaw::new(format!("`{name}` needs the filter `{needed}`"))
                .help(format!("add `filter: {{{needed}: {example}}}`"));
            self.report_key::<()>(fields.get("filter").unwrap_or(fields.field), flaw);
        }
        if let Some(field) = fields
            .get("filter")
            .filter(|_| ["branch", "tag"].iter().all(|it| filter.contains_key(it)))
        {
            let flaw = Flaw::new("no event is about both a `branch` and a `tag`");
            self.report_key::<()>(field, flaw.help("write a trigger for each"));
        }
        filter
    }

    fn criterion(&mut self, field: Field<'_>, known: &AppFilter) -> Option<Criterion> {
        if known.is_map {
            let entries = self.entries(Some(field));
            let entry = |entry: Field<'_>| {
                Some((entry.name.into(), self.text_template(entry, Place::SETTING)?))
            };
            return all(entries.into_iter().map(entry)).map(Criterion::Map);
        }
        if field.elements().is_some() {
            let flaw = Flaw::new(format!("the filter `{}` takes one value", known.name));
            return self.report(field, flaw.help("write a trigger for each, or use `when`"));
        }
        let text = self.setting(Some(field))?;
        let is_repository = |text: &str| {
            text.split_once('/').is_some_and(|(owner, name)| {
                is_identifier(owner, 100, "-_") && is_identifier(name, 100, "-_.")
            })
        };
        if known.name == "repository" && !text.literal().is_none_or(is_repository) {
            let flaw = Flaw::new("`repository` must be an owner and a name");
            return self.report(field, flaw.help(format!("write it like `{}`", known.example)));
        }
        Some(Criterion::Text(text))
    }

    /// `object` and `fields`, which join the filter.
    fn object(&mut self, fields: &Section<'_>, app: &App) -> Filter {
        let mut filter = Filter::new();
        if !app.takes_object {
            for field in ["object", "fields"].into_iter().filter_map(|key| fields.get(key)) {
                let flaw =
                    Flaw::new(format!("`{}` is for Salesforce, not {}", field.name, app.title));
                self.report_key::<()>(
                    field,
                    flaw.help("remove it; `select` keeps some fields of any event"),
                );
            }
            return filter;
        }
        let object = self.required(fields, "object", "object: Opportunity");
        let object = object.and_then(|field| self.api_name(field, "_"));
        filter.extend(object.map(|text| ("object", Criterion::Text(text))));
        if let Some(field) = fields.get("fields") {
            let words = self.words(field);
            let names = all(words.into_iter().map(|(field, _)| self.api_name(field, "_.")));
            filter.extend(names.map(|names| ("fields", Criterion::List(names))));
        }
        filter
    }

    fn api_name(&mut self, field: Field<'_>, signs: &str) -> Option<Text> {
        let text = self.setting(Some(field))?;
        let Some(wrong) = text.literal().filter(|name| !is_identifier(name, 255, signs)) else {
            return Some(text);
        };
        let flaw = Flaw::new(format!("{} is not an API name", quoted(wrong)));
        self.report(
            field,
            flaw.help(
                "write names like `Invoice__c`, and several as a list: `[Name, Owner.Email]`",
            ),
        )
    }

    pub(super) fn slack(&mut self, field: Field<'_>, place: Place) -> Option<Call> {
        let fields = self.section(field, "slack")?;
        let connection = self
            .required(&fields, "connection", "connection: slack")
            .and_then(|field| self.connection(field, SLACK));
        let [channel, text] = [("channel", "channel: \"#orders\""), ("text", "text: A new order")]
            .map(|(key, example)| {
                self.required(&fields, key, example)
                    .and_then(|field| self.filled_text(field, place))
            });
        let post = SlackPost { connection: connection?, channel: channel?, text: text? };
        Some(Call(Callee::Slack(post)))
    }
}

fn unknown_event(name: &str) -> Flaw {
    let events = || apps().iter().flat_map(|app| &app.events);
    let names: Vec<String> = events().flat_map(AppEvent::names).collect();
    let (head, tail) = name.split_once('.').unwrap_or((name, ""));
    let has_actions = events().any(|event| event.name == head && !event.actions.is_empty());
    let help = match closest(name, names.iter().map(String::as_str)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if app_of(tail).is_some() => format!("write just `{tail}`"),
        None if has_actions => {
            format!(
                "`tripline apps` lists the actions; for another, use `{head}` and test `event.action` in `when`"
            )
        }
        None => "`tripline apps` lists each app's events".into(),
    };
    Flaw::new(format!("no app has the event {}", quoted(name))).help(help)
}

fn unknown_filter(name: &str, event: &AppEvent, key: &str) -> Flaw {
    let known = event.filters.iter().map(|filter| filter.name);
    let help = match closest(key, known.clone()) {
        Some(_) => suggestion(key, known),
        None if matches!(key, "object" | "fields") => "move it out one level".into(),
        None if event.filters.is_empty() => "test the event with `when`".into(),
        None => format!("{}, or test the event with `when`", suggestion(key, known)),
    };
    Flaw::new(format!("`{name}` has no filter {}", quoted(key))).help(help)
}
