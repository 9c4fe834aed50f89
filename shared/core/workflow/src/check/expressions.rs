//! Reads expressions and templates.

use serde_json::Value;

use super::Checker;
use super::fields::Field;
use super::references::Context;
use crate::problem::Flaw;
use crate::template::{Part, Piece, Shape, Text, split};
use crate::yaml::{Kind, Node};
use crate::{Expr, Template};

impl Checker<'_> {
    /// An expression as text, or a YAML list of them.
    pub(super) fn expr(&mut self, field: Field<'_>, context: Context) -> Option<Expr> {
        if let Kind::List(_) | Kind::Map(_) = field.value.kind {
            return self.compile(field, &cel_source(field.value, false), 0, context);
        }
        let text = self.text(field)?;
        let (source, offset) = one_template(text)
            .unwrap_or_else(|| (text.trim(), text.len() - text.trim_start().len()));
        self.compile(field, source, offset, context)
    }

    /// An expression that must give true or false.
    pub(super) fn condition(&mut self, field: Field<'_>, context: Context) -> Option<Expr> {
        if field.elements().is_some() {
            let flaw = Flaw::new(format!("`{}` must be one condition, not a list", field.name));
            return self.report(field, flaw.help("join conditions with `&&` or `||`"));
        }
        let expr = self.expr(field, context)?;
        self.try_constant(field, expr, Expr::eval_bool)
    }

    /// An expression that gives an id or a key.
    pub(super) fn key(&mut self, field: Field<'_>, context: Context) -> Option<Expr> {
        let expr = self.expr(field, context)?;
        self.try_constant(field, expr, Expr::eval_key)
    }

    /// A step's `for_each`. In a YAML list, what is in quotes is text, as it would be in CEL.
    pub(super) fn list_expr(&mut self, field: Field<'_>, context: Context) -> Option<Expr> {
        let expr = match field.value.kind {
            Kind::List(_) => self.compile(field, &cel_source(field.value, true), 0, context),
            _ => self.expr(field, context),
        }?;
        self.try_constant(field, expr, Expr::eval_list)
    }

    /// An expression that reads nothing would fail on every event if it fails now.
    fn try_constant<T>(
        &mut self,
        field: Field<'_>,
        expr: Expr,
        eval: fn(&Expr, &crate::Scope) -> Result<T, crate::EvalError>,
    ) -> Option<Expr> {
        match expr.is_constant().then(|| eval(&expr, &crate::Scope::new())) {
            Some(Err(error)) => self.report(field, Flaw::new(error.to_string())),
            _ => Some(expr),
        }
    }

    /// `offset` is where `source` starts in the field's text.
    fn compile(
        &mut self,
        field: Field<'_>,
        source: &str,
        offset: usize,
        context: Context,
    ) -> Option<Expr> {
        if self.is_full() {
            return None;
        }
        let compiled = self.compiler.compile(source);
        let expr = self.accept(field, compiled.map_err(|flaw| flaw.at(offset)))?;
        let flaws = self.references(&expr, context);
        let is_sound = flaws.is_empty();
        for flaw in flaws {
            self.report::<()>(field, flaw.at(offset));
        }
        is_sound.then_some(expr)
    }

    /// A string with templates. A number or a boolean is taken as it was written.
    pub fn text_template(&mut self, field: Field<'_>, context: Context) -> Option<Text> {
        let text = self.text(field)?;
        self.parts(field, text, context)
    }

    /// Like `text_template`, for a key that must not be empty.
    pub fn filled_text(&mut self, field: Field<'_>, context: Context) -> Option<Text> {
        Some(self.text_template(field, context)?)
            .filter(|text| text.literal() != Some(""))
            .or_else(|| self.report(field, Flaw::new(format!("`{}` is empty", field.name))))
    }

    /// `text` is the field's, perhaps trimmed.
    pub fn parts(&mut self, field: Field<'_>, text: &str, context: Context) -> Option<Text> {
        let pieces = self.accept(field, split(text))?;
        let mut part = |piece| match piece {
            Piece::Literal(text) => Some(Part::Literal(text.into())),
            Piece::Source(source, offset) => {
                let expr = self.compile(field, source, offset, context)?;
                let secret = expr.bare_secret().map(|name| Part::Secret(name.into()));
                Some(
                    secret.or_else(|| expr.bare_link().map(Part::Link)).unwrap_or(Part::Hole(expr)),
                )
            }
        };
        all(pieces.into_iter().map(&mut part)).map(Text)
    }

    /// Any value, with templates in its strings.
    pub(super) fn template(&mut self, field: Field<'_>, context: Context) -> Option<Template> {
        self.shape(field, context, false)
    }

    /// Like `template`, for where all ends as text, so that `1.10` must not become `1.1`.
    pub(super) fn wordy_template(
        &mut self,
        field: Field<'_>,
        context: Context,
    ) -> Option<Template> {
        self.shape(field, context, true)
    }

    fn shape(&mut self, field: Field<'_>, context: Context, as_text: bool) -> Option<Template> {
        let shape = match (&field.value.kind, field.elements()) {
            (_, Some(elements)) => Shape::List(all(elements
                .into_iter()
                .map(|element| self.shape(element, context, as_text)))?),
            (Kind::Map(_), _) => Shape::Map(all(field.children().map(|child| {
                if child.name.contains("{{") {
                    let help = "build the map in one template: `{{ {event.name: event.value} }}`";
                    return self
                        .report_key(child, Flaw::new("a key cannot hold a template").help(help));
                }
                Some((child.name.into(), self.shape(child, context, as_text)?))
            }))?),
            _ => match field.value.to_json() {
                constant @ Value::Null => Shape::Constant(constant),
                constant @ (Value::Bool(_) | Value::Number(_)) if !as_text => {
                    Shape::Constant(constant)
                }
                _ => Shape::Text(self.text_template(field, context)?),
            },
        };
        Some(Template(shape))
    }

    /// Warns of JSON that is written as text, where a value's quotes would not be escaped.
    pub(super) fn warn_of_json_text(&mut self, field: Field<'_>, cure: &str) {
        let opening = field.text().unwrap_or_default().trim_start_matches(['[', ' ']);
        if opening.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
            let name = field.name;
            let warning =
                format!("`{name}` is text that looks like JSON, and is treated as text; {cure}");
            self.warn_at(field, &warning);
        }
    }
}

/// Like collecting into an `Option`, but goes on past a `None`, so that every problem is reported.
pub fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}

/// People write `if: "{{ … }}"` from habit, and it can mean only one thing.
fn one_template(text: &str) -> Option<(&str, usize)> {
    match split(text.trim_end()).ok()?.as_slice() {
        [Piece::Source(source, offset)] => Some((source, *offset)),
        _ => None,
    }
}

/// A YAML list or map of expressions as one expression.
fn cel_source(node: &Node, quotes_are_text: bool) -> String {
    let source_of = |inner| cel_source(inner, quotes_are_text);
    match &node.kind {
        _ if node.is_null() => "null".into(),
        Kind::Scalar { text, plain } => match one_template(text) {
            Some((source, _)) => source.into(),
            None if quotes_are_text && !plain && !text.contains("{{") => {
                Value::from(&**text).to_string()
            }
            None => text.trim().into(),
        },
        Kind::List(items) => {
            format!("[{}]", items.iter().map(source_of).collect::<Vec<_>>().join(", "))
        }
        Kind::Map(entries) => {
            let pairs = entries.iter().map(|it| (Value::from(&*it.name), source_of(&it.value)));
            let pairs: Vec<_> = pairs.map(|(name, value)| format!("{name}: {value}")).collect();
            format!("{{{}}}", pairs.join(", "))
        }
    }
}
