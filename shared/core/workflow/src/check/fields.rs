//! Reads sections and plain values: names, words, numbers, durations.

use std::time::Duration;

use super::Checker;
use super::references::{Place, Stage};
use crate::problem::{Flaw, closest, quoted, suggestion};
use crate::yaml::{Kind, Node};
use crate::{apps, format_duration, parse_duration, schema};

/// A key and its value. An element of a list takes the name of the list's key.
#[derive(Clone, Copy)]
pub(super) struct Field<'n> {
    pub name: &'n str,
    pub key: &'n Node,
    pub value: &'n Node,
}

impl<'n> Field<'n> {
    pub fn children(self) -> impl Iterator<Item = Field<'n>> {
        self.value.entries().iter().map(|entry| Field {
            name: &entry.name,
            key: &entry.key,
            value: &entry.value,
        })
    }

    /// A list's elements; `None` for any other value.
    pub fn elements(self) -> Option<Vec<Field<'n>>> {
        let Kind::List(items) = &self.value.kind else { return None };
        Some(items.iter().map(|value| Field { name: self.name, key: value, value }).collect())
    }
}

/// A map whose keys have been checked against the schema.
pub(super) struct Section<'n> {
    pub field: Field<'n>,
    kind: &'static str,
    /// An unknown key is probably the missing one, misspelt, and one report is enough.
    pub has_unknown: bool,
}

impl<'n> Section<'n> {
    pub fn get(&self, name: &str) -> Option<Field<'n>> {
        self.field
            .children()
            .find(|field| field.name == name)
            .filter(|_| schema::keys(self.kind).any(|key| key == name))
    }
}

impl Checker<'_> {
    /// Reads a map with the keys of the schema's `kind`. No value at all is an empty map.
    pub(super) fn section<'n>(
        &mut self,
        field: Field<'n>,
        kind: &'static str,
    ) -> Option<Section<'n>> {
        if !matches!(field.value.kind, Kind::Map(_)) && !field.value.is_null() {
            let keys: Vec<String> =
                schema::keys(kind).take(4).map(|key| format!("{key}: …")).collect();
            let flaw =
                Flaw::new(format!("{} must be a map of keys and values", quoted(field.name)));
            return self
                .report(field, flaw.help(format!("write it like `{{{}}}`", keys.join(", "))));
        }
        let mut has_unknown = false;
        for child in
            field.children().filter(|child| !schema::keys(kind).any(|key| key == child.name))
        {
            has_unknown = true;
            self.report_key::<()>(child, unknown_key(field, kind, child.name));
        }
        Some(Section { field, kind, has_unknown })
    }

    pub(super) fn required<'n>(
        &mut self,
        section: &Section<'n>,
        name: &str,
        example: &str,
    ) -> Option<Field<'n>> {
        let field = section.get(name);
        if field.is_none() && !section.has_unknown {
            let flaw = Flaw::new(format!("the {} has no `{name}`", section_name(section.kind)));
            return self
                .report_key(section.field, flaw.help(format!("add one, such as `{example}`")));
        }
        field
    }

    /// The one key of `keys` that is written, if any. A second is reported.
    pub(super) fn at_most_one<'n>(
        &mut self,
        section: &Section<'n>,
        keys: &[&str],
        help: &str,
    ) -> Option<Field<'n>> {
        let mut written = section.field.children().filter(|field| keys.contains(&field.name));
        let first = written.next()?;
        for extra in written {
            let flaw =
                Flaw::new(format!("`{}` cannot be combined with `{}`", extra.name, first.name));
            self.report_key::<()>(extra, flaw.help(help));
        }
        Some(first)
    }

    /// The one key of `keys`, which are the choices of `what`.
    pub(super) fn exactly_one<'n>(
        &mut self,
        section: &Section<'n>,
        what: &str,
        keys: &[&str],
    ) -> Option<Field<'n>> {
        let kind = section.kind;
        let owner = if kind == "poll" { "trigger" } else { kind };
        let field = self.at_most_one(
            section,
            keys,
            &format!("a {kind} has one {what}; put the other in a {owner} of its own"),
        );
        if field.is_none() && !section.has_unknown {
            let flaw = Flaw::new(format!("the {kind} has no {what}"))
                .help(format!("add one of `{}`", keys.join("`, `")));
            return self.report_key(section.field, flaw);
        }
        field
    }

    /// The entries of a map whose keys are the user's own names.
    pub(super) fn entries<'n>(&mut self, field: Option<Field<'n>>) -> Vec<Field<'n>> {
        let Some(field) = field else { return Vec::new() };
        if !matches!(field.value.kind, Kind::Map(_)) && !field.value.is_null() {
            let flaw =
                Flaw::new(format!("{} must be a map of names and values", quoted(field.name)));
            self.report::<()>(
                field,
                flaw.help("write each as `its-name: …`, with no `-` before it"),
            );
        }
        field.children().collect()
    }

    pub(super) fn text<'n>(&mut self, field: Field<'n>) -> Option<&'n str> {
        field.value.text().or_else(|| {
            let name = quoted(field.name);
            let flaw = match field.value.is_null() {
                true if field.name == "channel" => Flaw::new("`channel` has no value")
                    .help("put quotes around a name that starts with `#`"),
                true => {
                    Flaw::new(format!("{name} has no value")).help("give it one, or remove the key")
                }
                false => Flaw::new(format!("{name} must be text, not a list or a map"))
                    .help("put quotes around text that starts with `[` or `{`"),
            };
            self.report(field, flaw)
        })
    }

    pub(super) fn string(&mut self, field: Field<'_>) -> Option<String> {
        self.text(field).map(String::from)
    }

    /// A list of words, or a single one.
    pub(super) fn words<'n>(&mut self, field: Field<'n>) -> Vec<(Field<'n>, &'n str)> {
        let elements = field.elements().unwrap_or_else(|| vec![field]);
        if elements.is_empty() {
            let flaw =
                Flaw::new(format!("`{}` is an empty list, which matches nothing", field.name));
            self.report::<()>(field, flaw.help("list at least one, or remove the key"));
        }
        elements.into_iter().filter_map(|element| Some((element, self.text(element)?))).collect()
    }

    pub(super) fn choice<T: Copy>(&mut self, field: Field<'_>, choices: &[(&str, T)]) -> Option<T> {
        let word = self.text(field)?;
        choices.iter().find(|(known, _)| *known == word).map(|(_, choice)| *choice).or_else(|| {
            let flaw = Flaw::new(format!("`{}` cannot be {}", field.name, quoted(word)));
            self.report(field, flaw.help(suggestion(word, choices.iter().map(|(known, _)| *known))))
        })
    }

    pub(super) fn flag(&mut self, field: Field<'_>) -> Option<bool> {
        field.value.to_json().as_bool().or_else(|| {
            let flaw = Flaw::new(format!("`{}` must be true or false", field.name));
            self.report(field, flaw.help("write `true` or `false`, without quotes; `yes`, `no`, `on` and `off` are words"))
        })
    }

    pub(super) fn count(&mut self, field: Field<'_>, most: u32) -> Option<u32> {
        self.text(field)?.parse().ok().filter(|count| (1..=most).contains(count)).or_else(|| {
            self.report(
                field,
                Flaw::new(format!("`{}` must be a whole number from 1 to {most}", field.name)),
            )
        })
    }

    pub(super) fn duration_or_zero(&mut self, field: Field<'_>) -> Option<Duration> {
        let parsed = parse_duration(self.text(field)?);
        self.accept(field, parsed.map_err(Flaw::new))
    }

    pub(super) fn duration(&mut self, field: Field<'_>) -> Option<Duration> {
        Some(self.duration_or_zero(field)?).filter(|duration| !duration.is_zero()).or_else(|| {
            self.report(
                field,
                Flaw::new(format!("`{}` must be longer than zero", field.name))
                    .help("write one like `30s`"),
            )
        })
    }

    /// How long one try of a call may take.
    pub(super) fn call_timeout(&mut self, field: Field<'_>, place: Place) -> Option<Duration> {
        const LONGEST: Duration = Duration::from_secs(300);
        Some(self.duration(field)?).filter(|timeout| *timeout <= LONGEST).or_else(|| {
            let flaw =
                Flaw::new(format!("a call's `timeout` is at most {}", format_duration(LONGEST)));
            let help = match place.stage {
                Stage::Poll { .. } => "it is for one page, not the whole check",
                _ => "for longer work, start it with the call and `wait` for a checkpoint",
            };
            self.report(field, flaw.help(help))
        })
    }

    /// The name of a workflow, a trigger, a checkpoint or a step.
    pub(super) fn name(&mut self, field: Field<'_>) -> Option<String> {
        let name = self.text(field)?;
        let allowed =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '-';
        if name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(allowed)
        {
            return Some(name.into());
        }
        let mended: String = name
            .to_lowercase()
            .replace(|c| !allowed(c), "-")
            .trim_matches(['-', '_'])
            .chars()
            .take(64)
            .collect();
        let example = if mended.is_empty() { "new-order" } else { &mended };
        let help =
            format!("use up to 64 lower-case letters, digits, `-` and `_`, such as `{example}`");
        self.report(field, Flaw::new(format!("{} is not a valid name", quoted(name))).help(help))
    }

    /// Checks a key that becomes a field of `inputs` or `event`.
    pub(super) fn field_name(&mut self, field: Field<'_>) {
        if !is_identifier(field.name, 64, "_-") {
            let flaw = Flaw::new(format!("{} is not a valid name", quoted(field.name)));
            self.report_key::<()>(field, flaw.help("use up to 64 letters, digits, `-` and `_`"));
        }
    }

    /// The name of a secret, which joins the workflow's secrets.
    pub(super) fn secret_name(&mut self, field: Field<'_>) -> Option<String> {
        let name = self.text(field)?;
        if !is_setting_name(name) {
            // What is written may be the secret itself, so it stays out of the message.
            let flaw = Flaw::new(format!(
                "`{}` takes the name of a secret, not a template or a value",
                field.name
            ));
            return self.report(
                field,
                flaw.help(
                    "store the value with `tripline secret set NAME`, and write just NAME here",
                ),
            );
        }
        self.secrets.insert(name.into());
        Some(name.into())
    }
}

/// Whether a var or a secret can have this name.
pub(super) fn is_setting_name(name: &str) -> bool {
    is_identifier(name, 128, "_-.")
}

pub(super) fn is_identifier(name: &str, longest: usize, signs: &str) -> bool {
    (1..=longest).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}

fn section_name(kind: &str) -> String {
    match kind {
        "workflow" | "trigger" | "checkpoint" | "step" | "request" | "input" | "bucket"
        | "webhook" | "poll" => kind.into(),
        "http" | "polled_request" => "request".into(),
        "bus_events" => "`eventbridge` section".into(),
        "Schedule" | "ScheduleDays" => "schedule".into(),
        _ => format!("`{kind}` section"),
    }
}

fn unknown_key(section: Field<'_>, kind: &'static str, key: &str) -> Flaw {
    let misplaced = |why: &str, help: &str| {
        Flaw::new(format!("`{key}` does not work on a {kind}: {why}")).help(help)
    };
    match (kind, key) {
        ("app", _)
            if apps()
                .iter()
                .flat_map(|app| &app.events)
                .flat_map(|event| &event.filters)
                .any(|filter| filter.name == key) =>
        {
            Flaw::new(format!("`{key}` is a filter")).help("move it inside `filter`")
        }
        ("step", "agent") => misplaced("a run holds one agent", "move it to the top of the file"),
        ("checkpoint", "bucket" | "overlap" | "inputs") => {
            misplaced("it resumes runs and starts none", "move it to a trigger")
        }
        ("checkpoint", "manual") => misplaced("nothing would resume the run", "use `webhook: {}`"),
        ("trigger", "key") => misplaced(
            "only checkpoints have one",
            "use `id` to drop repeats, or the `key` of `overlap` or `bucket`",
        ),
        _ => {
            let synonym = match key {
                "if" | "filter" | "condition" if kind != "step" => "when",
                "when" | "condition" => "if",
                "on" => "triggers",
                "concurrency" => "overlap",
                "batch" | "debounce" => "bucket",
                "interval" if kind == "poll" => "every",
                "rss" | "atom" => "feed",
                "imap" | "email" => "mail",
                "retries" => "retry",
                _ => key,
            };
            let written = ["poll", "sql", "mail", "app", "file", "hotkey", "slack"]
                .into_iter()
                .filter(|inner| section.value.get(inner).is_some());
            let owner = written
                .chain(["webhook", "Schedule", "hmac", "http", "wait", "filter"])
                .filter(|inner| schema::keys(kind).any(|known| known.eq_ignore_ascii_case(inner)))
                .find(|inner| schema::keys(inner).any(|known| known == key));
            let outer = match kind {
                "webhook" | "manual" | "Schedule" | "poll" | "app" | "bus_events" | "file"
                | "hotkey" => Some("trigger"),
                "polled_request" | "sql" | "mail" => Some("poll"),
                "http" | "save_attachments" | "slack" => Some("step"),
                _ => None,
            };
            let outer = outer.filter(|outer| schema::keys(outer).any(|known| known == key));
            let help = match (closest(synonym, schema::keys(kind)), owner, outer) {
                (_, Some(inner), _) => format!("move it inside `{}`", inner.to_lowercase()),
                (_, _, Some(outer)) => {
                    format!("it is a key of the {outer}: move it out one level")
                }
                (Some(meant), ..) => format!("did you mean `{meant}`?"),
                (None, ..) => suggestion(key, schema::keys(kind)),
            };
            Flaw::new(format!("unknown key {} in the {}", quoted(key), section_name(kind)))
                .help(help)
        }
    }
}
