//! Checks the queries and the names of columns of `sql` in a workflow file.
//!
//! Invariant: a template in a query becomes a bound parameter, never text. Quotes and comments are followed only
//! to say early where a parameter cannot stand, so a dialect that is misread here cannot let a value escape.

use serde_json::{Value, json};
use tripline_workflow::syntax::{
    Binding, Checker, Context, Field, Flaw, Part, Renderer, Text, all,
};
use tripline_workflow::{EvalError, Expr};

pub(super) fn query(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    let query = QueryTemplate::new(&checker.filled_text(field, context)?);
    let placed = |(index, flaw): (_, Flaw)| flaw.at(field.template_offset(index).unwrap_or(0));
    let query = checker.accept(field, query.map_err(placed))?;
    Some(Binding::new(move |renderer| query.render(renderer)))
}

/// Like [`key`], but `*` alone means all.
pub(super) fn columns(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    match field.elements().unwrap_or_else(|| vec![field]).as_slice() {
        [only] if only.text() == Some("*") => Some(Binding::list(Vec::new())),
        _ => key(checker, field, context),
    }
}

/// One name, or a list of them.
pub(super) fn key(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    if field.text().is_some_and(|text| text.contains(',') && !text.contains("{{")) {
        let flaw = Flaw::new(format!("`{}` is one name with a comma in it", field.name));
        checker.report::<()>(field, flaw.help("put brackets around a list: `[id, total]`"));
    }
    let name = |it| Some(Binding::text(field.name, checker.filled_text(it, context)?, false));
    all(field.elements().unwrap_or_else(|| vec![field]).into_iter().map(name)).map(Binding::list)
}

/// SQL text with a parameter between each two of its parts.
struct QueryTemplate {
    parts: Vec<String>,
    params: Vec<Expr>,
}

impl QueryTemplate {
    /// The error comes with the number of templates before the one at fault.
    fn new(text: &Text) -> Result<Self, (usize, Flaw)> {
        let mut literals = vec![String::new()];
        let mut holes = Vec::new();
        for part in &text.0 {
            match part {
                Part::Literal(literal) => literals[holes.len()] += literal,
                Part::Hole(expr) => {
                    holes.push(expr);
                    literals.push(String::new());
                }
                Part::Secret(_) | Part::Link(_) => {
                    return Err((holes.len(), Flaw::new("a query cannot hold a secret or a link")));
                }
            }
        }
        let mut query = QueryTemplate { parts: Vec::new(), params: Vec::new() };
        let mut part = std::mem::take(&mut literals[0]);
        let mut scanner = Scanner::default();
        for (index, (hole, after)) in holes.into_iter().zip(&literals[1..]).enumerate() {
            let after = match scanner.within_at_end(&part) {
                // A line that is commented out takes its template with it.
                Within::Comment(_) => {
                    part += " ";
                    part += after;
                    continue;
                }
                Within::Code if part.ends_with(in_word) || after.starts_with(in_word) => {
                    Err(in_name())
                }
                Within::Code => Ok(after.clone()),
                Within::Quoted { close, start } => unquote(&mut part, &close, start, after),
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

/// The words of a statement that are outside its strings, quoted names and comments, in lower case.
pub(super) fn words_of_code(sql: &str) -> Vec<String> {
    let (mut scanner, mut words) = (Scanner::default(), Vec::new());
    let starts = sql.char_indices().filter(|(at, c)| in_word(*c) && !sql[..*at].ends_with(in_word));
    for (at, _) in starts {
        if matches!(scanner.within_at_end(&sql[..at]), Within::Code) {
            words.extend(sql[at..].split(|c| !in_word(c)).next().map(str::to_ascii_lowercase));
        }
    }
    words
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
enum Within {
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
    within: Within,
}

impl Scanner {
    fn within_at_end(&mut self, text: &str) -> Within {
        while let Some(next) = text[self.seen..].chars().next() {
            let (before, rest) = text.split_at(self.seen);
            let quoted = |close: &str| {
                Some((close.len(), Within::Quoted { close: close.into(), start: before.len() }))
            };
            let change = match &self.within {
                Within::Code if rest.starts_with("--") => Some((2, Within::Comment("\n"))),
                Within::Code if rest.starts_with("/*") => Some((2, Within::Comment("*/"))),
                Within::Code if matches!(next, '\'' | '"' | '`') => quoted(&rest[..1]),
                Within::Code if !before.ends_with(in_word) => dollar_quote(rest).and_then(quoted),
                Within::Comment(close) if rest.starts_with(close) => {
                    Some((close.len(), Within::Code))
                }
                Within::Quoted { close, .. } if close == "'" && rest.starts_with("''") => {
                    Some((2, self.within.clone()))
                }
                Within::Quoted { close, .. } if rest.starts_with(close) => {
                    Some((close.len(), Within::Code))
                }
                _ => None,
            };
            self.seen += change.as_ref().map_or(next.len_utf8(), |(length, _)| *length);
            if let Some((_, within)) = change {
                self.within = within;
            }
        }
        self.within.clone()
    }
}

/// PostgreSQL's `$$` or `$tag$`, if `text` starts with one.
fn dollar_quote(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('$')?.trim_start_matches(in_word).strip_prefix('$')?;
    Some(&text[..text.len() - rest.len()])
}
