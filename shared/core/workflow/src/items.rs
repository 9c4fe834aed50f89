//! A trigger's `items`: the JSONPath that splits a delivery into events.
//!
//! Invariant: an accepted path parses on a small stack, and its work grows in step with the body.

use serde_json::Value;
use serde_json_path::JsonPath;

use crate::long_integers::kept_apart;
use crate::problem::Flaw;

const MAX_BYTES: usize = 1024;
/// The parser backtracks, so its time doubles with each level.
const MAX_DEPTH: usize = 8;
const MAX_DESCENTS: usize = 2;
/// How often unions such as `[0,0]` may multiply the matches.
const MAX_FAN_OUT: usize = 64;

#[derive(Debug, Clone)]
pub struct ItemsPath {
    source: String,
    path: JsonPath,
    singular: bool,
}

impl ItemsPath {
    pub(crate) fn parse(source: &str) -> Result<Self, Flaw> {
        let source = source.trim();
        let outline = outline(source);
        if source.len() > MAX_BYTES {
            return Err(Flaw::new("the JSONPath is longer than 1 KB"));
        }
        check_cost(&outline).map_err(|flaw| {
            flaw.help("use a simpler path, and choose among its items with `when`")
        })?;
        let path = JsonPath::parse(source).map_err(|error| {
            let help = match source.starts_with('$') {
                true => "write a path such as `$.orders[*]` or `$['line-items']`".into(),
                false => format!(
                    "a JSONPath starts with `$`, as in `$.{}`",
                    source.trim_start_matches("event.")
                ),
            };
            // Where the parser knows no cause, it says just this.
            let cause = error.message().replace("parser error", "it cannot be read from here on");
            Flaw::new(format!("this is not a JSONPath: {cause}")).help(help).at(error.position())
        })?;
        let singular =
            outline.strip_prefix('$').is_some_and(|segments| after_singular(segments).is_empty());
        Ok(ItemsPath { source: source.into(), path, singular })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Each match in `body`. A singular path that names a list gives the list's elements, and one that names null
    /// gives nothing.
    pub fn split<'a>(&self, body: &'a Value) -> Vec<&'a Value> {
        let matches = self.filtered_exactly(body).unwrap_or_else(|| self.path.query(body).all());
        match matches.as_slice() {
            [Value::Array(items)] if self.singular => items.iter().collect(),
            [Value::Null] if self.singular => Vec::new(),
            _ => matches,
        }
    }

    /// `None` unless a filter would take two long integers for one.
    fn filtered_exactly<'a>(&self, body: &'a Value) -> Option<Vec<&'a Value>> {
        let (path, copy) = self.source.contains('?').then(|| kept_apart(&self.source, body))??;
        let found = JsonPath::parse(&path).ok()?.query_located(&copy);
        found.locations().map(|place| body.pointer(&place.to_json_pointer())).collect()
    }
}

/// The path without blanks, and with each quoted string reduced to one letter.
fn outline(source: &str) -> String {
    let mut outline = String::new();
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        if c == '\'' || c == '"' {
            while let Some(inner) = chars.next().filter(|inner| *inner != c) {
                if inner == '\\' {
                    chars.next();
                }
            }
            outline.push('s');
        } else if !c.is_ascii_whitespace() {
            outline.push(c);
        }
    }
    outline
}

/// What follows the leading segments that each name one field or index.
fn after_singular(mut segments: &str) -> &str {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii();
    loop {
        let field = segments.strip_prefix('.').filter(|rest| rest.starts_with(in_name));
        let index = || {
            segments
                .strip_prefix('[')?
                .trim_start_matches(|c| in_name(c) || c == '-')
                .strip_prefix(']')
        };
        match field.map(|rest| rest.trim_start_matches(in_name)).or_else(index) {
            Some(rest) => segments = rest,
            None => return segments,
        }
    }
}

fn check_cost(outline: &str) -> Result<(), Flaw> {
    // For each open bracket, how many selectors it holds.
    let mut open: Vec<usize> = Vec::new();
    let mut fan_out = 1usize;
    for (at, c) in outline.char_indices() {
        match c {
            '[' | '(' if open.len() == MAX_DEPTH => {
                return Err(Flaw::new(format!(
                    "the JSONPath is nested more than {MAX_DEPTH} deep"
                )));
            }
            '[' | '(' => open.push(1),
            ',' => open.last_mut().into_iter().for_each(|selectors| *selectors += 1),
            ']' => fan_out = fan_out.saturating_mul(open.pop().unwrap_or(1)),
            ')' => drop(open.pop()),
            '$' if !open.is_empty()
                && after_singular(&outline[at + 1..]).starts_with(['.', '[']) =>
            {
                return Err(Flaw::new("inside a filter, a path from `$` must name a single value"));
            }
            _ => {}
        }
    }
    if outline.matches("..").count() > MAX_DESCENTS {
        return Err(Flaw::new(format!("the JSONPath uses `..` more than {MAX_DESCENTS} times")));
    }
    if fan_out > MAX_FAN_OUT {
        return Err(Flaw::new(format!(
            "the JSONPath's unions make more than {MAX_FAN_OUT} combinations"
        )));
    }
    Ok(())
}
