//! The settings of an `sql` poll, as the workflow renders them.

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Input {
    pub table: Option<String>,
    pub query: Option<Query>,
    pub columns: Vec<String>,
    pub key: Vec<String>,
    pub created: Option<String>,
    pub updated: Option<String>,
}

/// SQL text with a parameter between each two of its parts.
#[derive(Debug, Deserialize)]
pub(crate) struct Query {
    pub parts: Vec<String>,
    pub params: Vec<Param>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Param {
    pub value: Value,
    /// It is `poll.since` or `poll.now`.
    pub time: bool,
}

/// Splits `schema.table` at its dots. A part may be quoted in any of the three dialects' ways.
pub(crate) fn table_path(table: &str) -> Result<Vec<String>, String> {
    let malformed = || format!("`table` must look like orders or sales.orders, not {table:?}");
    let mut path = Vec::new();
    let mut chars = table.trim().chars().peekable();
    loop {
        let mut name = String::new();
        if let Some(open) = chars.next_if(|c| matches!(c, '"' | '`' | '[')) {
            let close = if open == '[' { ']' } else { open };
            loop {
                match chars.next().ok_or_else(malformed)? {
                    c if c == close && chars.next_if_eq(&close).is_none() => break,
                    c => name.push(c),
                }
            }
        } else {
            name.extend(std::iter::from_fn(|| chars.next_if(|c| *c != '.')));
        }
        if name.is_empty() {
            return Err(malformed());
        }
        path.push(name);
        match chars.next() {
            None => return Ok(path),
            Some('.') => {}
            Some(_) => return Err(malformed()),
        }
    }
}
