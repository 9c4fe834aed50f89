//! All that the client commands print.
//!
//! Invariant: no control character from a server, a file or an event reaches the terminal.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::Table;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::Value;
use tripline_engine::wire::Page;

/// The most characters in a table's cell. `--json` has the whole text.
const WIDEST_CELL: usize = 160;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// Print the API's JSON instead of text
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

impl Format {
    pub fn show<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        say(&if self.json { serde_json::to_string(value)? } else { text(value) })
    }

    /// Shows a page as a table. `what` names its items, as in "runs".
    pub fn list<T: Serialize, const N: usize>(
        self,
        page: &Page<T>,
        what: &str,
        heads: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(page, |page| match page.items.as_slice() {
            [] => format!("No {what}."),
            items => table(heads, items.iter().map(row)),
        })?;
        if let Some(next) = page.next.as_ref().filter(|_| !self.json) {
            note(&format!("There may be more: raise --limit, or go on with --cursor {next}"));
        }
        Ok(())
    }

    pub fn deleted(self, what: &str, name: &str) -> Result<()> {
        let answer = serde_json::json!({what: name, "deleted": true});
        self.show(&answer, |_| format!("Deleted the {what} {name}."))
    }
}

/// Writes a line to standard output. A reader that has left, as `head` does, is no failure, and
/// the command still finishes its work.
pub fn say(text: &str) -> Result<()> {
    stream(text).map(drop)
}

/// As [`say`], for output that may have no end. Returns whether there is still a reader.
pub fn stream(text: &str) -> Result<bool> {
    match writeln!(std::io::stdout().lock(), "{}", sanitize(text)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("could not write the output"),
    }
}

/// Writes a line to standard error, where a failure has nowhere left to be reported.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr().lock(), "{}", sanitize(text));
}

pub fn warn(about: &str, warnings: &[String]) {
    for warning in warnings {
        note(&format!("warning: {about}: {}", one_line(warning)));
    }
}

/// Escapes as JSON does, so JSON text keeps its meaning.
fn sanitize(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (c.is_control() && !matches!(c, '\n' | '\t')) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Text that cannot pass itself off as another row.
pub fn one_line(text: &str) -> String {
    sanitize(text).replace('\n', "\\n").replace('\t', "\\t")
}

pub fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(heads);
    table.add_rows(rows.map(|row| row.map(|text| cell(&text))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 1));
    }
    table.trim_fmt()
}

pub fn cell(text: &str) -> String {
    match text.char_indices().nth(WIDEST_CELL) {
        Some((end, _)) => one_line(&text[..end]) + "…",
        None if text.is_empty() => "-".into(),
        None => one_line(text),
    }
}

/// A record, a field a line. Empty fields are left out.
pub fn fields(fields: &[(&str, String)]) -> String {
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let filled = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines = filled.map(|(name, value)| format!("{name:width$}  {}", one_line(value)));
    lines.collect::<Vec<_>>().join("\n")
}

/// In this machine's zone; empty for none.
pub fn time(at: impl Into<Option<Timestamp>>) -> String {
    let local = at.into().map(|at| at.to_zoned(TimeZone::system()));
    local.map(|at| at.strftime("%F %T %Z").to_string()).unwrap_or_default()
}

/// A value as the API writes it, but text without its quotes, and nothing for null.
pub fn plain(value: &impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// "1 run", "2 runs".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_one_harmless_line() {
        let check = |text: &str, want: &str| assert_eq!(cell(text), want);
        check("caf\u{e9} \u{65e5}", "caf\u{e9} \u{65e5}");
        check("\u{1b}[2J\r\n\u{9b}\u{202e}", r"\u001b[2J\u000d\n\u009b\u202e");
        check("", "-");
        check(&"\u{e9}".repeat(WIDEST_CELL + 1), &("\u{e9}".repeat(WIDEST_CELL) + "…"));
    }

    #[test]
    fn harmless_json_means_the_same() {
        let value = serde_json::json!({"a\u{7f}": "\\\u{9b}\u{1b}\u{2066}\n"});
        let printed = sanitize(&value.to_string());
        assert!(printed.is_ascii(), "{printed}");
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), value);
    }
}
