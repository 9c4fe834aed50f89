//! A polled table or query.
//!
//! Invariant: a template in a query becomes a bound parameter, never text. Quotes and comments are followed only
//! to say early where a parameter cannot stand, so a dialect that is misread here cannot let a value escape.

use serde_json::{Value, json};

use crate::call::{optional_text, required_text};
use crate::problem::Flaw;
use crate::template::{Part, Renderer, Text};
use crate::{EvalError, Expr};

#[derive(Debug, Clone)]
pub(crate) struct Sql {
    pub connection: String,
    /// Exactly one of this and `query`.
    pub table: Option<Text>,
    pub query: Option<Query>,
    pub columns: Vec<Text>,
    pub key: Vec<Text>,
    pub created: Option<Text>,
    pub updated: Option<Text>,
}

impl Sql {
    pub fn render(&self, renderer: &Renderer<'_>) -> Result<Value, EvalError> {
        let names = |key: &str, names: &[Text]| -> Result<Vec<String>, EvalError> {
            names.iter().map(|name| required_text(renderer, key, name)).collect()
        };
        let table = self.table.as_ref().map(|table| required_text(renderer, "table", table));
        Ok(json!({
            "table": table.transpose()?,
            "columns": names("columns", &self.columns)?,
            "key": names("key", &self.key)?,
            "created": optional_text(renderer, "created", self.created.as_ref())?,
            "updated": optional_text(renderer, "updated", self.updated.as_ref())?,
            "query": self.query.as_ref().map(|query| query.render(renderer)).transpose()?,
        }))
    }
}

/// SQL text with a parameter between each two of its parts.
#[derive(Debug, Clone)]
pub(crate) struct Query {
    parts: Vec<String>,
    params: Vec<Expr>,
}

impl Query {
    /// The error comes with the number of templates before the one at fault.
    pub fn new(text: &Text) -> Result<Self, (usize, Flaw)> {
        let mut literals = vec![String::new()];
        let mut holes = Vec::new();
        for part in &text.0 {
            match part {
                Part::Literal(literal) => literals[holes.len()] += literal,
                Part::Hole(expr) => {
                    holes.push(expr);
                    literals.push(String::new());
                }
                Part::Secret(_) => {
                    return Err((holes.len(), Flaw::new("a query cannot hold a secret")));
                }
            }
        }
        let mut query = Query { parts: Vec::new(), params: Vec::new() };
        let mut part = std::mem::take(&mut literals[0]);
        let mut scanner = Scanner::default();
        for (index, (hole, after)) in holes.into_iter().zip(&literals[1..]).enumerate() {
            let after = match scanner.context_at_end(&part) {
                // A line that is commented out takes its template with it.
                Context::Comment(_) => {
                    part += " ";
                    part += after;
                    continue;
                }
                Context::Code if part.ends_with(in_word) || after.starts_with(in_word) => {
                    Err(in_name())
                }
                Context::Code => Ok(after.clone()),
                Context::Quoted { close, start } => unquote(&mut part, &close, start, after),
            };
            query.parts.push(std::mem::replace(&mut part, after.map_err(|flaw| (index, flaw))?));
            query.params.push(hole.clone());
            scanner = Scanner::default();
        }
        query.parts.push(part);
        Ok(query)
    }

    fn render(&self, renderer: &Renderer<'_>) -> Result<Value, EvalError> {
        let param = |expr: &Expr| {
            let time = expr.is_path(&["poll", "since"]) || expr.is_path(&["poll", "now"]);
            Ok(json!({"value": renderer.expr(expr)?, "time": time}))
        };
        let params = self.params.iter().map(param).collect::<Result<Vec<_>, EvalError>>()?;
        Ok(json!({"parts": self.parts, "params": params}))
    }
}

/// Takes a template's own single quotes off the end of `before`, where the string opens at `start`, and off the
/// start of `after`, which it gives back.
fn unquote(before: &mut String, close: &str, start: usize, after: &str) -> Result<String, Flaw> {
    if matches!(close, "\"" | "`") {
        return Err(in_name());
    }
    let rest = after.strip_prefix('\'').filter(|rest| !rest.starts_with('\''));
    let Some(rest) = rest.filter(|_| close == "'" && start + 1 == before.len()) else {
        let flaw =
            Flaw::new("a template is a bound parameter, and cannot be part of a quoted string");
        return Err(flaw.help(
            "build the whole string in it, as in `like {{ '%' + vars.word + '%' }}`; write a quote within an earlier string as `''`",
        ));
    };
    before.truncate(start);
    if matches!(last_word(before).as_str(), "n" | "e") {
        before.pop();
    }
    if let kind @ ("timestamp" | "timestamptz" | "date" | "time") =
        last_word(before.trim_end()).as_str()
    {
        let flaw = Flaw::new(format!("`{kind} '…'` takes only a constant, not a parameter"));
        return Err(flaw.help(format!("remove the word, or write `cast({{{{ … }}}} as {kind})`")));
    }
    // The quotes kept the value apart from the words around it.
    before.extend(before.ends_with(in_word).then_some(' '));
    Ok(if rest.starts_with(in_word) { format!(" {rest}") } else { rest.into() })
}

fn in_name() -> Flaw {
    Flaw::new("a template is a bound parameter, and cannot be part of a name")
        .help("for a value, write the template alone; for a table named by a var, use `table`")
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn last_word(text: &str) -> String {
    text[text.trim_end_matches(in_word).len()..].to_ascii_lowercase()
}

#[derive(Clone, Default)]
enum Context {
    #[default]
    Code,
    /// With what ends it.
    Comment(&'static str),
    Quoted {
        close: String,
        start: usize,
    },
}

/// Follows growing SQL text through its strings, quoted names and comments.
#[derive(Default)]
struct Scanner {
    seen: usize,
    context: Context,
}

impl Scanner {
    fn context_at_end(&mut self, text: &str) -> Context {
        while let Some(next) = text[self.seen..].chars().next() {
            let (before, rest) = text.split_at(self.seen);
            let quoted = |close: &str| {
                Some((close.len(), Context::Quoted { close: close.into(), start: before.len() }))
            };
            let change = match &self.context {
                Context::Code if rest.starts_with("--") => Some((2, Context::Comment("\n"))),
                Context::Code if rest.starts_with("/*") => Some((2, Context::Comment("*/"))),
                Context::Code if matches!(next, '\'' | '"' | '`') => quoted(&rest[..1]),
                Context::Code if !before.ends_with(in_word) => dollar_quote(rest).and_then(quoted),
                Context::Comment(close) if rest.starts_with(close) => {
                    Some((close.len(), Context::Code))
                }
                Context::Quoted { close, .. } if close == "'" && rest.starts_with("''") => {
                    Some((2, self.context.clone()))
                }
                Context::Quoted { close, .. } if rest.starts_with(close) => {
                    Some((close.len(), Context::Code))
                }
                _ => None,
            };
            self.seen += change.as_ref().map_or(next.len_utf8(), |(length, _)| *length);
            if let Some((_, context)) = change {
                self.context = context;
            }
        }
        self.context.clone()
    }
}

/// PostgreSQL's `$$` or `$tag$`, if `text` starts with one.
fn dollar_quote(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?.trim_start_matches(in_word).strip_prefix('$')?;
    Some(&text[..text.len() - rest.len()])
}
