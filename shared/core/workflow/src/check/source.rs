//! Reads what a trigger listens to.

use serde::Deserialize;
use serde_json::{Value, json};
use tripline_schedule::Spec;

use super::Checker;
use super::fields::{Field, Section};
use super::trigger::Role;
use crate::SourceKind;
use crate::problem::{Flaw, shortened};

/// A checkpoint can have any but the first, and a trigger any but the last.
pub(crate) const SOURCES: [&str; 9] =
    ["manual", "webhook", "schedule", "poll", "app", "eventbridge", "file", "hotkey", "link"];

impl Checker<'_> {
    pub(super) fn source(&mut self, fields: &Section<'_>, role: Role) -> Option<SourceKind> {
        let sources = if role == Role::Trigger { &SOURCES[..8] } else { &SOURCES[1..] };
        let field = self.exactly_one(fields, "source", sources)?;
        match field.name {
            "manual" => self.section(field, "manual").map(|_| SourceKind::Manual),
            "webhook" => self.webhook(field, role).map(SourceKind::Webhook),
            "link" => self.link(field),
            "poll" => self.poll(field).map(SourceKind::Poll),
            "app" => self.app(field),
            "eventbridge" => self.bus_events(field).map(SourceKind::EventBridge),
            "file" => self.file(field),
            "hotkey" => self.hotkey(fields.field.name, field),
            _ => self.schedule(field).map(SourceKind::Schedule),
        }
    }

    pub(super) fn schedule(&mut self, field: Field<'_>) -> Option<Spec> {
        let before = self.flaws.len();
        let fields = self.section(field, "Schedule")?;
        for (key, example) in [("weekly", "on: [mon, thu]"), ("monthly", "on: [1, last]")] {
            if let Some(days) = fields.read(key, |field| self.section(field, "ScheduleDays")) {
                self.required(&days, "on", example);
                self.required(&days, "at", "at: \"09:30\"");
            }
        }
        if self.flaws.len() > before || self.is_full() {
            return None;
        }
        // A number where text is wanted (`every: 5`) becomes text, to get the schedule's own message and cure.
        let mut written = json!({});
        for child in field.children() {
            let readable = |value: &Value| Spec::deserialize(json!({child.name: value}));
            let value = child.value.to_json();
            written[child.name] = match (readable(&value), child.text().map(Value::from)) {
                (Ok(_), _) => value,
                (Err(_), Some(text)) if readable(&text).is_ok() => text,
                (Err(error), _) => {
                    let cause = shortened(&error.to_string(), 200);
                    let flaw = Flaw::new(format!("`{}` cannot be read: {cause}", child.name));
                    return self.report(child, flaw);
                }
            };
        }
        let spec = Spec::deserialize(written).map_err(|error| Flaw::new(error.to_string()));
        let spec = self.accept(field, spec)?;
        self.vars.extend(spec.var().map(str::to_owned));
        let Err(error) = spec.validate() else { return Some(spec) };
        let culprit = error
            .field
            .split('.')
            .fold(field, |at, key| at.children().find(|child| child.name == key).unwrap_or(at));
        self.report(culprit, Flaw { message: error.message, help: error.help, offset: 0 })
    }
}
