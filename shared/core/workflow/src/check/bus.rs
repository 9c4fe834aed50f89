//! Reads an `eventbridge` trigger. A pattern's outline is checked here, and its operands by EventBridge.

use serde_json::Value;

use super::Checker;
use super::expressions::all;
use super::fields::Field;
use super::references::Context;
use crate::binding::Binding;
use crate::problem::{Flaw, quoted, suggestion};
use crate::template::{Part, Text};
use crate::yaml::Kind;
use crate::{EvalError, Interest};

/// EventBridge's ceiling. An account's own quota may be lower.
const MAX_PATTERN_CHARS: usize = 4_096;
const OPERATORS: [&str; 8] = [
    "prefix",
    "suffix",
    "equals-ignore-case",
    "wildcard",
    "cidr",
    "anything-but",
    "numeric",
    "exists",
];

impl Checker<'_> {
    pub(super) fn bus_events(&mut self, field: Field<'_>) -> Option<Interest> {
        let (app, fields) = (field.name.into(), self.section(field, "bus_events")?);
        let bus = self.setting(fields.get("bus"));
        let bus = bus.unwrap_or_else(|| Text(vec![Part::Literal("default".into())]));
        let field = self.required(&fields, "pattern", "pattern: {source: [aws.s3]}")?;
        let size = check_pattern_size(&field.value.to_json());
        self.accept(field, size.map_err(|cause| Flaw::new(cause).help("split it among triggers")))?;
        self.pattern(field);
        let pattern = self.template(field, Context::SETTING)?;
        let pattern = Binding::new(move |renderer| {
            let pattern = renderer.value(&pattern)?;
            check_pattern_size(&pattern).map(|()| pattern).map_err(EvalError::new)
        });
        let filter =
            [("bus".into(), Binding::text("bus", bus, false)), ("pattern".into(), pattern)].into();
        Some(Interest { app, is_polled: false, connection: None, event: String::new(), filter })
    }

    fn pattern(&mut self, field: Field<'_>) {
        if field.value.entries().is_empty() {
            let flaw =
                Flaw::new(format!("{} must be a map that names a field", quoted(field.name)));
            self.report::<()>(field, flaw.help("write it like `{source: [aws.s3]}`"));
        }
        for child in field.children() {
            let flaw = match (child.name, child.elements()) {
                ("$or", Some(patterns)) if patterns.len() > 1 => {
                    patterns.into_iter().for_each(|pattern| self.pattern(pattern));
                    continue;
                }
                ("$or", _) => Flaw::new("`$or` takes a list of two or more patterns"),
                (_, Some(values)) if !values.is_empty() => {
                    all(values.into_iter().map(|value| self.alternative(value)));
                    continue;
                }
                (name, Some(_)) => {
                    Flaw::new(format!("{} is an empty list, which matches nothing", quoted(name)))
                        .help("list at least one, or remove the key")
                }
                _ if matches!(child.value.kind, Kind::Map(_)) => {
                    self.pattern(child);
                    continue;
                }
                (name, _) if OPERATORS.contains(&name) => {
                    Flaw::new("an operator in a pattern must be in a list")
                        .help(format!("write it like `[{{{name}: …}}]`"))
                }
                (name, _) => Flaw::new(format!("the values of {} must be in a list", quoted(name)))
                    .help("put brackets around even one: `source: [aws.s3]`"),
            };
            self.report::<()>(child, flaw);
        }
    }

    /// One of the values that a field may have.
    fn alternative(&mut self, field: Field<'_>) -> Option<()> {
        match field.children().collect::<Vec<_>>().as_slice() {
            _ if matches!(field.value.kind, Kind::Scalar { .. }) => Some(()),
            [operator] if OPERATORS.contains(&operator.name) => Some(()),
            [other] => {
                let flaw = Flaw::new(format!("unknown operator {}", quoted(other.name)));
                self.report_key(*other, flaw.help(suggestion(other.name, OPERATORS)))
            }
            _ => {
                let flaw =
                    Flaw::new("a list in a pattern holds values, or maps of one operator each");
                self.report(field, flaw.help("write it like `[a.csv, {prefix: in/}]`"))
            }
        }
    }
}

fn check_pattern_size(pattern: &Value) -> Result<(), &'static str> {
    match pattern.to_string().chars().count() <= MAX_PATTERN_CHARS {
        true => Ok(()),
        false => Err("`pattern` is longer than EventBridge's limit of 4,096 characters of JSON"),
    }
}
