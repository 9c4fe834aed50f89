//! Reads sections and plain values: names, words, numbers, durations.

use std::time::Duration;

use super::Checker;
use super::references::{Context, Stage};
use super::unknown::{may_start_a_comment, section_name, unknown_key};
use crate::problem::{Flaw, quoted, suggestion};
use crate::template::{Piece, split};
use crate::yaml::{Kind, Node};
use crate::{format_duration, parse_duration};

/// A key and its value. An element of a list takes the name of the list's key.
#[derive(Clone, Copy)]
pub struct Field<'n> {
    pub name: &'n str,
    pub(super) key: &'n Node,
    pub(super) value: &'n Node,
}

impl<'n> Field<'n> {
    pub fn children(self) -> impl Iterator<Item = Field<'n>> {
        self.value.entries().iter().map(|entry| Field {
            name: &entry.name,
            key: &entry.key,
            value: &entry.value,
        })
    }

    /// A scalar as it was written; `None` for any other value.
    pub fn text(self) -> Option<&'n str> {
        self.value.text()
    }

    /// Where the expression of the template with this index starts in the field's text.
    pub fn template_offset(self, index: usize) -> Option<usize> {
        let mut starts = split(self.text()?).ok()?.into_iter().filter_map(|piece| match piece {
            Piece::Source(_, start) => Some(start),
            Piece::Literal(_) => None,
        });
        starts.nth(index)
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
    kind: String,
    /// Its entries whose keys the schema has.
    pub known: Vec<Field<'n>>,
    /// An unknown key is probably the missing one, misspelt, and one report is enough.
    pub has_unknown: bool,
}

impl<'n> Section<'n> {
    pub fn get(&self, name: &str) -> Option<Field<'n>> {
        self.known.iter().find(|field| field.name == name).copied()
    }

    /// Those of `names` that are written, in that order.
    pub fn each(&self, names: &[&str]) -> impl Iterator<Item = Field<'n>> {
        names.iter().filter_map(|name| self.get(name))
    }

    /// What `reader` makes of an optional key. `None` if it is not written, or is reported as wrong.
    pub fn read<T>(&self, name: &str, reader: impl FnOnce(Field<'n>) -> Option<T>) -> Option<T> {
        self.get(name).and_then(reader)
    }
}

impl Checker<'_> {
    /// Reads a map with the keys of the schema's `kind`. No value at all is an empty map.
    pub(super) fn section<'n>(&mut self, field: Field<'n>, kind: &str) -> Option<Section<'n>> {
        let keys = self.catalogue.keys(kind);
        if !matches!(field.value.kind, Kind::Map(_)) && !field.value.is_null() {
            let keys: Vec<String> = keys.iter().take(4).map(|key| format!("{key}: …")).collect();
            let flaw =
                Flaw::new(format!("{} must be a map of keys and values", quoted(field.name)));
            return self
                .report(field, flaw.help(format!("write it like `{{{}}}`", keys.join(", "))));
        }
        let (known, unknown): (_, Vec<_>) =
            field.children().partition(|it| keys.contains(&it.name));
        for child in &unknown {
            self.report_key::<()>(*child, unknown_key(self.catalogue, field, kind, child.name));
        }
        Some(Section { field, kind: kind.into(), known, has_unknown: !unknown.is_empty() })
    }

    pub(super) fn required<'n>(
        &mut self,
        section: &Section<'n>,
        name: &str,
        example: &str,
    ) -> Option<Field<'n>> {
        let field = section.get(name);
        if field.is_none() && !section.has_unknown {
            let flaw = Flaw::new(format!("the {} has no `{name}`", section_name(&section.kind)));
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
        let kind = &*section.kind;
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

    pub fn text<'n>(&mut self, field: Field<'n>) -> Option<&'n str> {
        field.value.text().or_else(|| {
            let name = quoted(field.name);
            let flaw = match field.value.is_null() {
                true if may_start_a_comment(self.catalogue, field.name) => {
                    Flaw::new(format!("{name} has no value"))
                        .help("put quotes around a name that starts with `#`")
                }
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

    /// What `parse` makes of the field's text.
    pub(super) fn parsed<T>(
        &mut self,
        field: Field,
        parse: fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        let result = parse(self.text(field)?);
        self.accept(field, result.map_err(Flaw::new))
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
            let message = format!("`{}` must be a whole number from 1 to {most}", field.name);
            self.report(field, Flaw::new(message))
        })
    }

    pub(super) fn duration_or_zero(&mut self, field: Field<'_>) -> Option<Duration> {
        self.parsed(field, parse_duration)
    }

    pub(super) fn duration(&mut self, field: Field<'_>) -> Option<Duration> {
        Some(self.duration_or_zero(field)?).filter(|duration| !duration.is_zero()).or_else(|| {
            let flaw = Flaw::new(format!("`{}` must be longer than zero", field.name));
            self.report(field, flaw.help("write one like `30s`"))
        })
    }

    /// How long one try of a call may take.
    pub(super) fn call_timeout(&mut self, field: Field<'_>, context: Context) -> Option<Duration> {
        const LONGEST: Duration = Duration::from_secs(300);
        Some(self.duration(field)?).filter(|timeout| *timeout <= LONGEST).or_else(|| {
            let flaw =
                Flaw::new(format!("a call's `timeout` is at most {}", format_duration(LONGEST)));
            let help = match context.stage {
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
