//! The regular expressions of `matches`.

use regex::{Regex, RegexBuilder};

use super::Cause;
use crate::problem::quoted;

/// Bounds on the compiled size, in bytes, tried in turn.
const SMALL: usize = 32 << 10;
const MEDIUM: usize = 256 << 10;
pub(super) const LARGE: usize = 2 << 20;
const MAX_SOURCE_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct Pattern {
    pub regex: Regex,
    /// A bound on its memory, and a measure of the time that it took to compile.
    pub size: usize,
}

impl Pattern {
    pub fn compile(source: &str) -> Result<Self, Cause> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err("the pattern is longer than 4 KB".into());
        }
        let ascii = with_ascii_classes(source);
        let build = |size| {
            RegexBuilder::new(&ascii)
                .size_limit(size)
                .nest_limit(32)
                .build()
                .map(|regex| Pattern { regex, size })
        };
        build(SMALL).or_else(|_| build(MEDIUM)).or_else(|_| build(LARGE)).map_err(|error| {
            // A syntax error ends with its cause, after a drawing of the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{} is not a usable pattern: {cause}", quoted(source))
        })
    }
}

/// CEL's patterns are RE2's, whose `\d`, `\s`, `\w` and `\b` know only ASCII. That also keeps them small.
fn with_ascii_classes(source: &str) -> String {
    let mut out = String::new();
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        match if c == '\\' { chars.next() } else { None } {
            Some('d') => out += "[[:digit:]]",
            Some('D') => out += "[[:^digit:]]",
            Some('s') => out += "[[:space:]]",
            Some('S') => out += "[[:^space:]]",
            Some('w') => out += "[[:word:]]",
            Some('W') => out += "[[:^word:]]",
            Some('b') => out += r"(?-u:\b)",
            escaped => out.extend([c].into_iter().chain(escaped)),
        }
    }
    out
}
