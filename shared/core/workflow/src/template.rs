//! JSON-shaped values with `{{ expression }}` in their strings.
//!
//! Invariant: a value is put in after the structure is fixed, and is never read as a template itself.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::expr::{Meter, closing_braces};
use crate::problem::Flaw;
use crate::{EvalError, Expr, Link, Scope};

/// Any JSON-shaped value with templates in its strings.
#[derive(Debug, Clone)]
pub struct Template(pub(crate) Shape);

#[derive(Debug, Clone)]
pub(crate) enum Shape {
    Constant(Value),
    Text(Text),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

/// A string with templates in it.
#[derive(Debug, Clone, Default)]
pub struct Text(pub Vec<Part>);

#[derive(Debug, Clone)]
pub enum Part {
    Literal(String),
    Hole(Expr),
    /// Kept out of expressions, so that no error can hold a secret's value.
    Secret(String),
    /// An address that is kept out of expressions too, and is a value like any other where it lands.
    Link(Link),
}

impl Template {
    fn parts(&self) -> &[Part] {
        if let Shape::Text(Text(parts)) = &self.0 { parts } else { &[] }
    }

    /// A string's text as written, but for the spaces inside its braces.
    pub fn source(&self) -> String {
        let written = |part: &Part| match part {
            Part::Literal(literal) => literal.clone(),
            Part::Hole(expr) => format!("{{{{ {} }}}}", expr.source()),
            Part::Secret(name) => format!("{{{{ secrets.{name} }}}}"),
            Part::Link(it) => format!("{{{{ links.{}.{} }}}}", it.checkpoint, it.choice),
        };
        match &self.0 {
            Shape::Constant(value) => into_text(value.clone()),
            _ => self.parts().iter().map(written).collect(),
        }
    }

    /// The names of the vars that a string reads.
    pub fn vars(&self) -> impl Iterator<Item = &str> {
        let reads = self.parts().iter().flat_map(|part| match part {
            Part::Hole(expr) => expr.reads(),
            _ => &[],
        });
        reads.filter(|path| path[0] == "vars").filter_map(|path| Some(path.get(1)?.as_str()))
    }

    /// The value. A string that is one template keeps the type of what it gives.
    pub fn render(&self, scope: &Scope) -> Result<Value, EvalError> {
        Renderer::new(scope, &BTreeMap::new(), "").value(self)
    }

    /// The value as text: a string as it is, anything else as JSON.
    pub fn render_text(&self, scope: &Scope) -> Result<String, EvalError> {
        self.render(scope).map(into_text)
    }
}

impl From<Text> for Template {
    fn from(text: Text) -> Self {
        Template(Shape::Text(text))
    }
}

impl Text {
    /// The string, if it has no template.
    pub fn literal(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub fn is_one_template(&self) -> bool {
        matches!(self.0.as_slice(), [Part::Hole(_) | Part::Secret(_) | Part::Link(_)])
    }

    /// Whether a stack's settings and secrets are all that it depends on.
    pub fn is_settled(&self) -> bool {
        self.0.iter().all(Part::is_settled)
    }
}

impl Part {
    pub fn is_settled(&self) -> bool {
        match self {
            Part::Hole(expr) => expr.reads_only_vars(),
            Part::Link(_) => false,
            Part::Literal(_) | Part::Secret(_) => true,
        }
    }
}

/// A stretch of a string: plain text, or the source of an expression and its offset.
pub(crate) enum Piece<'a> {
    Literal(&'a str),
    Source(&'a str, usize),
}

pub(crate) fn split(text: &str) -> Result<Vec<Piece<'_>>, Flaw> {
    let mut pieces = Vec::new();
    let mut at = 0;
    while let Some(found) = text[at..].find("{{") {
        let start = at + found + 2;
        let Some(length) = closing_braces(&text[start..]) else {
            let help = "close it with `}}`; for the two characters themselves write `{{ '{{' }}`";
            return Err(Flaw::new("this `{{` is never closed").help(help).at(at + found));
        };
        pieces.extend((found > 0).then(|| Piece::Literal(&text[at..at + found])));
        let source = text[start..start + length].trim_start();
        pieces.push(Piece::Source(source.trim_end(), start + length - source.len()));
        at = start + length + 2;
    }
    pieces.extend((at < text.len()).then(|| Piece::Literal(&text[at..])));
    Ok(pieces)
}

pub fn into_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Renders the templates of one step or request under one bound on work.
pub struct Renderer<'a> {
    scope: &'a Scope,
    secrets: &'a BTreeMap<String, String>,
    /// What a step sends where no body is written, as JSON text: its event, items or loop item.
    pub default_body: &'a str,
    meter: Meter,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(
        scope: &'a Scope,
        secrets: &'a BTreeMap<String, String>,
        body: &'a str,
    ) -> Self {
        Renderer { scope, secrets, default_body: body, meter: Meter::new() }
    }

    pub fn value(&self, template: &Template) -> Result<Value, EvalError> {
        match &template.0 {
            Shape::Constant(value) => Ok(value.clone()),
            Shape::Text(text) => self.typed(text),
            Shape::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Shape::Map(fields) => {
                fields.iter().map(|(name, field)| Ok((name.as_str(), self.value(field)?))).collect()
            }
        }
    }

    /// A string, unless `text` is one template.
    pub fn typed(&self, text: &Text) -> Result<Value, EvalError> {
        match text.0.as_slice() {
            [only] => self.part(only),
            _ => self.escaped(text, |_, value| into_text(value)).map(Value::String),
        }
    }

    /// Joins the parts, passing each value through `escape` with the text before it.
    pub fn escaped(
        &self,
        text: &Text,
        mut escape: impl FnMut(&str, Value) -> String,
    ) -> Result<String, EvalError> {
        let mut out = String::new();
        for part in &text.0 {
            match part {
                Part::Literal(literal) => out += literal,
                _ => out += &escape(&out, self.part(part)?),
            }
        }
        Ok(out)
    }

    pub fn part(&self, part: &Part) -> Result<Value, EvalError> {
        match part {
            Part::Literal(text) => Ok(text.as_str().into()),
            Part::Hole(expr) => self.expr(expr),
            Part::Secret(name) => self.secret(name).map(Value::from),
            Part::Link(link) => self.secret(&link.secret_name()).map(Value::from),
        }
    }

    pub fn expr(&self, expr: &Expr) -> Result<Value, EvalError> {
        expr.eval_metered(self.scope, &self.meter)
    }

    pub fn secret(&self, name: &str) -> Result<&'a str, EvalError> {
        self.secrets
            .get(name)
            .map(String::as_str)
            .ok_or_else(|| EvalError::new(format!("the secret `{name}` is not set")))
    }
}
