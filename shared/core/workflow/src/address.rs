//! A request's URL.
//!
//! Invariant: a value fills its own place in the URL and cannot change the parts around it. No error shows the URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::EvalError;
use crate::problem::Flaw;
use crate::template::{Part, Renderer, Text, into_text};

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// URL parsers read a backslash as a slash.
const SLASHES: [char; 2] = ['/', '\\'];

#[derive(Debug, Clone, Default)]
pub(crate) struct Address(Text);

impl Address {
    pub fn new(text: Text) -> Result<Self, Flaw> {
        let help = "start it with `https://` or with a var, as in `{{ vars.api }}/orders`";
        let sample = match text.0.first() {
            Some(Part::Literal(_)) | None => outline(&text, "1", "1"),
            Some(first) if first.is_settled() || text.is_one_template() => {
                return Ok(Address(text));
            }
            Some(_) => {
                let message = "a value at the start of a URL would be percent-encoded, unless it is a var or the whole URL";
                return Err(Flaw::new(message).help(help));
            }
        };
        // With a template in it, only the scheme is certain.
        let scheme = sample.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match (scheme.as_deref(), text.literal().map(parse)) {
            (Some("http" | "https"), None | Some(Ok(_))) => Ok(Address(text)),
            (Some("http" | "https"), Some(Err(cause))) => Err(Flaw::new(cause)),
            _ => Err(Flaw::new("the URL must start with `http://` or `https://`").help(help)),
        }
    }

    /// A URL, or a path under a connection's base URL.
    pub fn under_connection(mut text: Text) -> Result<Self, Flaw> {
        let sample = outline(&text, "1", "1");
        let has_scheme =
            sample.split_once("://").is_some_and(|(head, _)| !head.contains(['/', '?']));
        match text.0.first_mut() {
            Some(Part::Literal(start)) if !has_scheme => {
                let slash = if start.starts_with('/') { "" } else { "/" };
                start.insert_str(0, slash);
                parse_path(&format!("{slash}{sample}")).map_err(Flaw::new)?;
                Ok(Address(text))
            }
            Some(first) if !first.is_settled() => Err(chosen_host()),
            _ => Some(Address::new(text)?).filter(Address::host_is_settled).ok_or_else(chosen_host),
        }
    }

    /// Whether only the file, vars and secrets decide which host is called.
    pub fn host_is_settled(&self) -> bool {
        const UNSETTLED: &str = "\0";
        let outline = outline(&self.0, "x", UNSETTLED);
        let ends_host = |c| SLASHES.contains(&c) || c == '?' || c == '#';
        let (head, tail) = outline.split_at(outline.find(ends_host).unwrap_or(outline.len()));
        // The first slash ends the scheme or, after a var that holds a base URL, the host.
        let host = tail.trim_start_matches(SLASHES).split(ends_host).next().unwrap_or_default();
        !(head.contains(UNSETTLED) || (head.ends_with(':') && host.contains(UNSETTLED)))
    }

    /// The text, with each value in its place.
    pub fn render(&self, renderer: &Renderer<'_>) -> Result<String, EvalError> {
        let mut url = String::new();
        // Where each value before the query starts.
        let mut places = Vec::new();
        let mut in_query = false;
        for (index, part) in self.0.0.iter().enumerate() {
            let value = renderer.part(part)?;
            if matches!(part, Part::Literal(_)) || index == 0 {
                let Value::String(text) = value else {
                    return Err(misfit(part, "a URL is a string"));
                };
                in_query |= text.contains(['?', '#']);
                url += if matches!(part, Part::Literal(_)) { &text } else { text.trim() };
                continue;
            }
            match value {
                Value::Null if in_query => {}
                Value::Null => {
                    return Err(misfit(
                        part,
                        "it gives null, which cannot be part of a URL's host or path",
                    ));
                }
                value => {
                    places.extend((!in_query).then_some((url.len(), part)));
                    url.extend(encoded(&into_text(value)));
                }
            }
        }
        // Encoding cannot help here: parsers and servers read `%2E%2E` as `..` too.
        if let Some((_, part)) = places.iter().find(|(at, _)| is_hollow(&url, *at)) {
            return Err(misfit(
                part,
                "it makes a segment of the URL empty, `.` or `..`, which would name another resource",
            ));
        }
        Ok(url)
    }
}

pub(crate) fn encoded(text: &str) -> impl Iterator<Item = &str> {
    utf8_percent_encode(text, RESERVED)
}

fn chosen_host() -> Flaw {
    Flaw::new("with a `connection`, a value cannot choose the host")
        .help("write a path under the connection's base URL, such as `/orders/{{ event.id }}`")
}

/// Reads a path and its query, under a host that stands in for the connection's.
pub(crate) fn parse_path(text: &str) -> Result<Url, String> {
    let url = parse(&format!("http://connection.invalid{text}"))?;
    if url.path().starts_with("//") {
        return Err("a path cannot start with `//`, which would name a host".into());
    }
    Ok(url)
}

pub(crate) fn parse(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("the URL must start with `http://` or `https://`".into())
        }
        Err(cause) => Err(format!("the URL is not valid: {cause}")),
    }
}

/// The text with a stand-in for each template, and without the blanks that a URL parser ignores.
fn outline(text: &Text, settled: &str, unsettled: &str) -> String {
    let stand_in = |part: &Part| match part {
        Part::Literal(literal) => literal.replace(['\t', '\n', '\r'], ""),
        _ => if part.is_settled() { settled } else { unsettled }.into(),
    };
    text.0.iter().map(stand_in).collect()
}

/// Whether the segment around `at` is empty or only moves within the path.
fn is_hollow(url: &str, at: usize) -> bool {
    let in_segment = |c: &char| !SLASHES.contains(c) && *c != '?' && *c != '#';
    // Nothing longer than `%2e%2e` can qualify.
    let start = at
        - url[..at].chars().rev().take_while(in_segment).take(7).map(char::len_utf8).sum::<usize>();
    let segment: String = url[start..]
        .chars()
        .take_while(in_segment)
        .filter(|c| !c.is_ascii_whitespace())
        .take(7)
        .collect();
    matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "" | "." | "..")
}

fn misfit(part: &Part, cause: &str) -> EvalError {
    match part {
        Part::Hole(expr) => expr.error(cause),
        Part::Secret(name) => EvalError::new(format!("cannot use the secret `{name}`: {cause}")),
        Part::Link(link) => {
            EvalError::new(format!("cannot use the link `{}`: {cause}", link.checkpoint))
        }
        Part::Literal(_) => EvalError::new(cause),
    }
}
