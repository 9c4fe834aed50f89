//! Finds secrets in text, however JSON or a URL has escaped their punctuation.

use std::cmp::Reverse;
use std::sync::OnceLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Captures, Regex};
use serde_json::Value;

use crate::MASK;

const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn in_url(text: &str) -> String {
    utf8_percent_encode(text, IN_URLS).to_string()
}

/// The runs of letters and digits, which read the same in every spelling.
pub(crate) fn runs(secret: &str) -> impl Iterator<Item = &str> {
    secret.split(|c: char| !c.is_ascii_alphanumeric())
}

#[derive(Clone, Default)]
pub(crate) struct Finder {
    /// Each secret, with its longest run of letters and digits. The longest secret is first, since
    /// one may begin with another.
    secrets: Vec<(String, String)>,
    /// Built only once a run is found, which is hardly ever. `None` if it is too large to build.
    pattern: OnceLock<Option<Regex>>,
}

impl Finder {
    pub fn add(&mut self, secret: &str) {
        let run = runs(secret).max_by_key(|run| run.len()).unwrap_or_default();
        self.secrets.push((secret.to_owned(), run.to_owned()));
        self.secrets.sort_by_key(|(secret, _)| Reverse(secret.len()));
        self.pattern.take();
    }

    pub fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.secrets.iter().any(|(_, run)| memchr::memmem::find(bytes, run.as_bytes()).is_some())
    }

    fn pattern(&self) -> Option<&Regex> {
        let build = || {
            let each =
                self.secrets.iter().map(|(secret, _)| secret.chars().map(spellings).collect());
            // The mask matches too, so that masking twice finds no secret inside it.
            let all: Vec<String> = each.chain([regex::escape(MASK)]).collect();
            Regex::new(&all.join("|")).ok()
        };
        self.pattern.get_or_init(build).as_ref()
    }

    /// Replaces each secret, as it is spelled there, by what `replace` makes of it.
    pub fn rewrite(&self, bytes: Vec<u8>, replace: impl Fn(&str) -> String) -> Vec<u8> {
        if !self.may_be_in(&bytes) {
            return bytes;
        }
        let replace = |found: &[u8]| replace(&String::from_utf8_lossy(found));
        match self.pattern() {
            Some(pattern) => pattern.replace_all(&bytes, |it: &Captures| replace(&it[0])).into(),
            None => replace(&bytes).into(),
        }
    }

    pub fn in_bytes(&self, bytes: Vec<u8>, mask: &str) -> Vec<u8> {
        self.rewrite(bytes, |found| if found == MASK { MASK } else { mask }.to_owned())
    }

    pub fn in_text(&self, text: String, mask: &str) -> String {
        String::from_utf8(self.in_bytes(text.into(), mask)).expect("a match is whole characters")
    }

    pub fn in_value(&self, value: Value) -> Value {
        let is_secret = |text: String| self.secrets.iter().any(|(secret, _)| *secret == text);
        match value {
            _ if self.secrets.is_empty() => value,
            Value::String(text) => self.in_text(text, MASK).into(),
            Value::Number(number) if is_secret(number.to_string()) => MASK.into(),
            Value::Array(items) => items.into_iter().map(|item| self.in_value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(name, field)| (self.in_text(name, MASK), self.in_value(field)))
                .collect(),
            other => other,
        }
    }

    pub fn in_json(&self, json: String) -> String {
        // JSON may write even a letter as an escape.
        if self.secrets.is_empty() || !(self.may_be_in(json.as_bytes()) || json.contains("\\u")) {
            return json;
        }
        let Ok(value) = serde_json::from_str::<Value>(&json) else {
            return self.in_text(json, MASK);
        };
        let masked = self.in_value(value.clone());
        if masked == value { json } else { masked.to_string() }
    }
}

/// A pattern for one character: as it is, escaped once or twice for JSON or for a URL, or escaped
/// for HTML.
fn spellings(c: char) -> String {
    if c.is_ascii_alphanumeric() {
        return c.into();
    }
    let (mut bytes, mut units) = ([0; 4], [0; 2]);
    let in_url = c.encode_utf8(&mut bytes).bytes().map(|byte| format!("%(?:25)?{byte:02x}"));
    let in_json = c.encode_utf16(&mut units).iter().map(|unit| format!(r"\\{{1,2}}u{unit:04x}"));
    let (in_url, in_json): (String, String) = (in_url.collect(), in_json.collect());
    let plain = match c {
        '"' | '\\' | '/' | '\'' => format!(r"\\{{0,3}}\x{{{:x}}}", u32::from(c)),
        ' ' => "[ +]".into(),
        // A shell joins the lines of a variable that has no quotes.
        '\n' => r"[\n ]|\\{1,2}n".into(),
        '\r' => r"\r|\\{1,2}r".into(),
        '\t' => r"\t|\\{1,2}t".into(),
        _ => format!(r"\x{{{:x}}}", u32::from(c)),
    };
    let code = u32::from(c);
    let names = [('&', "|amp"), ('<', "|lt"), ('>', "|gt"), ('"', "|quot"), ('\'', "|apos")];
    let name = names.iter().find(|(named, _)| *named == c).map_or("", |(_, name)| name);
    format!("(?:(?i:{in_url}|{in_json}|&(?:#0*{code}|#x0*{code:x}{name});)|{plain})")
}
