//! Reads triggers and checkpoints.

use std::collections::BTreeSet;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::Checker;
use super::fields::{Field, Section};
use super::references::Context;
use crate::problem::{Flaw, quoted};
use crate::units::{LARGEST_PAYLOAD, parse_max_payload};
use crate::{Call, ItemsPath, Respond, Selection, SourceKind, Trigger};

const DEFAULT_REMEMBER: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Trigger,
    Checkpoint,
}

impl Checker<'_> {
    pub(super) fn listeners(
        &mut self,
        fields: &[Field<'_>],
        role: Role,
    ) -> IndexMap<String, Trigger> {
        let mut listener = |field: &Field<'_>| {
            let name = self.name(Field { value: field.key, ..*field });
            let trigger = self.listener(*field, role);
            name.zip(trigger)
        };
        fields.iter().filter_map(&mut listener).collect()
    }

    fn listener(&mut self, field: Field<'_>, role: Role) -> Option<Trigger> {
        let fields =
            self.section(field, if role == Role::Trigger { "trigger" } else { "checkpoint" })?;
        let source = self.source(&fields, role);
        let context = Context::trigger(matches!(source, None | Some(SourceKind::Webhook(_))));

        self.reads.clear();
        let id = fields.read("id", |field| self.key(field, context));
        let modified = fields.read("modified", |field| self.key(field, context));
        let key = match source {
            Some(SourceKind::Link { .. }) => self.link_key(&fields),
            _ => fields.read("key", |field| self.key(field, context)),
        };
        let bucket = fields.read("bucket", |field| self.bucket(field, context));
        let overlap = fields.read("overlap", |field| self.overlap(field, context));
        if role == Role::Trigger && overlap.is_none() {
            self.reads.extend(self.overlap_reads.iter().cloned());
        }
        if role == Role::Trigger {
            self.reads.extend(self.cancel_reads.iter().cloned());
        }
        let key_reads = self.reads.clone();
        let enrich = self.enrich(fields.get("enrich"), context, &key_reads);
        let when = fields.read("when", |field| self.condition(field, context));
        let request_reads = request_paths(&self.reads);

        // A schedule's time is its id, and must not run again when a backfill and a fire meet.
        let is_known_by_time = matches!(source, Some(SourceKind::Schedule(_))) && id.is_none();
        let least_remembered = if is_known_by_time { DEFAULT_REMEMBER } else { Duration::ZERO };

        let trigger = Trigger {
            title: fields.read("title", |field| self.string(field)),
            enabled: fields.read("enabled", |field| self.flag(field)).unwrap_or(true),
            items: fields.read("items", |field| self.items(field)),
            max_payload: fields
                .read("max_payload", |field| self.parsed(field, parse_max_payload))
                .unwrap_or(LARGEST_PAYLOAD),
            remember: fields
                .read("remember", |field| self.duration(field))
                .map_or(DEFAULT_REMEMBER, |remember| remember.max(least_remembered)),
            select: fields.get("select").map(|field| self.selection(field)),
            inputs: self.fixed_inputs(fields.get("inputs")),
            expect: fields.read("expect", |field| self.duration(field)),
            id,
            modified,
            enrich,
            enrich_as_written: fields.get("enrich").map(|field| field.value.to_json()),
            when,
            bucket,
            overlap,
            key,
            request_reads,
            source: source?,
        };
        self.review(&fields, &trigger, role);
        Some(trigger)
    }

    /// Looks for keys that are each fine but do not work together.
    fn review(&mut self, fields: &Section<'_>, trigger: &Trigger, role: Role) {
        let is_manual = matches!(trigger.source, SourceKind::Manual);
        let lacking = self
            .needed_inputs
            .iter()
            .find(|name| trigger.inputs.get(*name).is_none_or(Value::is_null));
        if let Some(input) =
            lacking.filter(|_| role == Role::Trigger && trigger.enabled && !is_manual)
        {
            let message = format!(
                "the trigger {} gives no value for the required input {}",
                quoted(fields.field.name),
                quoted(input)
            );
            let help = format!(
                "add {} to the trigger, or give the input a `default`",
                quoted(&format!("inputs: {{{input}: …}}"))
            );
            self.report_key::<()>(fields.field, Flaw::new(message).help(help));
        }
        let skipped_by_hand = ["items", "id", "modified", "remember", "bucket"];
        for field in fields.each(&skipped_by_hand).filter(|_| is_manual) {
            self.warn_at(field, &format!("`{}` has no effect on a manual trigger", field.name));
        }
        let is_constant = trigger.id.as_ref().is_some_and(|id| id.reads().is_empty());
        if let Some(field) = fields.get("id").filter(|_| is_constant) {
            let warning = "`id` is the same for every event, so all but the first are duplicates";
            self.warn_at(field, warning);
        }
        let wants_result = matches!(&trigger.source, SourceKind::Webhook(webhook) if webhook.respond == Respond::Result);
        if let Some(field) = fields.get("bucket").filter(|_| wants_result) {
            self.warn_at(field, "an item that is collected has no run yet, so `respond: result` has no output to answer with");
        }
    }

    fn items(&mut self, field: Field<'_>) -> Option<ItemsPath> {
        let path = ItemsPath::parse(self.text(field)?);
        self.accept(field, path)
    }

    fn selection(&mut self, field: Field<'_>) -> Selection {
        let mut selection = Selection::default();
        for (element, path) in self.words(field) {
            let added = selection.add(path);
            self.accept(element, added);
            if path.starts_with("event.") {
                self.warn_at(element, "`select` paths start inside the event, so this one looks for a field named `event`");
            }
        }
        selection
    }

    fn enrich(
        &mut self,
        field: Option<Field<'_>>,
        context: Context,
        key_reads: &BTreeSet<Vec<String>>,
    ) -> IndexMap<String, Call> {
        let mut requests = IndexMap::new();
        for entry in self.entries(field) {
            self.field_name(entry);
            let request = self.request(entry, "request", context);
            requests.extend(request.map(|request| (entry.name.into(), request)));
            let added = vec!["event".to_owned(), entry.name.to_owned()];
            if key_reads.range(added.clone()..).next().is_some_and(|path| path.starts_with(&added))
            {
                let name = quoted(entry.name);
                self.warn_at(entry, &format!("`id` and keys see the event before `enrich`, so they cannot read the answer {name}"));
            }
        }
        requests
    }

    fn fixed_inputs(&mut self, field: Option<Field<'_>>) -> Map<String, Value> {
        let mut inputs = Map::new();
        for entry in self.entries(field) {
            let value = entry.value.to_json();
            if value.as_str().is_some_and(|text| text.contains("{{")) {
                self.warn_at(
                    entry,
                    "a trigger's `inputs` are fixed values, so this template is passed on as text",
                );
            }
            match self.inputs.get(entry.name) {
                Some(input) if !value.is_null() => {
                    let accepted = input.accept(entry.name, &value);
                    self.accept(entry, accepted.map_err(Flaw::new));
                }
                None if !self.inputs.is_empty() => {
                    let message = format!("the workflow declares no input {}", quoted(entry.name));
                    let help = self.cure(entry.name, self.inputs.keys());
                    self.report_key::<()>(entry, Flaw::new(message).help(help));
                }
                _ => {}
            }
            inputs.insert(entry.name.into(), value);
        }
        inputs
    }
}

/// The paths under `request`, without those that lie within another.
fn request_paths(reads: &BTreeSet<Vec<String>>) -> Vec<Vec<String>> {
    let mut paths: Vec<Vec<String>> =
        reads.iter().filter(|path| path[0] == "request").map(|path| path[1..].to_vec()).collect();
    // In sorted order, the paths within a path follow it directly.
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
