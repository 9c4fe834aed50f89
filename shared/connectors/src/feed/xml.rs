//! Reads the entries of RSS and Atom, of any version, in one pass.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use tripline_text::json::MAX_DEPTH;
use url::Url;

use super::entry::{Enclosure, Entry};
use super::markup::{Element, Inner, Markup, Tag};
use crate::common::dates;

pub(super) const NOT_A_FEED: &str = "something other than RSS, Atom or JSON Feed; check the URL";

/// Past this many, a feed's entries would take far more memory than its text.
const MAX_ENTRIES: usize = 100_000;

/// A part of each namespace that is read, and the prefix that its elements go by here.
const NAMESPACES: [(&str, &str); 7] = [
    ("purl.org/rss/1.0/modules/content", "content"),
    ("purl.org/dc/elements", "dc"),
    ("search.yahoo.com/mrss", "media"),
    ("w3.org/2005/Atom", ""),
    ("purl.org/atom/ns", ""),
    ("purl.org/rss/1.0", ""),
    ("netscape.com/rdf/simple", ""),
];

/// An element whose end has not been reached.
struct Open {
    name: String,
    /// Its `xml:base`, if it has one.
    base: Option<Url>,
    /// Its children may be fields of the entry: it groups media, or its end tag is missing.
    holds_fields: bool,
}

struct Feed<'a> {
    markup: Markup<'a>,
    url: &'a Url,
    is_atom: bool,
    /// What each declared prefix stands for, among [`NAMESPACES`].
    prefixes: HashMap<String, &'static str>,
    open: Vec<Open>,
    entries: Vec<Entry>,
    /// Where in `open` the last of `entries` is, until it ends.
    entry_at: Option<usize>,
    /// The address by which RSS 1.0 names that entry.
    about: Option<String>,
}

pub(super) fn entries(text: &str, url: &Url) -> Result<Vec<Entry>, String> {
    let mut feed = Feed {
        markup: Markup(text),
        url,
        is_atom: false,
        prefixes: HashMap::new(),
        open: Vec::new(),
        entries: Vec::new(),
        entry_at: None,
        about: None,
    };
    loop {
        match feed.markup.next_tag().map_err(malformed)? {
            Some(Tag::Start(element)) => feed.start(&element)?,
            Some(Tag::End(name)) if !feed.open.is_empty() => feed.end(&name),
            _ if feed.open.is_empty() => return Err(NOT_A_FEED.into()),
            _ => return Err(malformed("it ends too soon")),
        }
        // Some hosts append a script to everything that they serve.
        if feed.open.is_empty() {
            return Ok(feed.entries);
        }
    }
}

impl Feed<'_> {
    fn start(&mut self, element: &Element) -> Result<(), String> {
        let name = self.usual_name(element);
        if self.open.is_empty() {
            self.is_atom = is_atom(&name)?;
        }
        let is_entry = name == if self.is_atom { "entry" } else { "item" };
        // An entry whose end tag is missing ends where the next begins.
        if is_entry && self.is_among_fields() {
            self.end(&element.name);
        }
        let is_field = self.is_among_fields();
        let base = element.attribute("xml:base").and_then(|base| self.base().join(&base).ok());
        self.open.push(Open { name: element.name.clone(), base, holds_fields: is_field });
        if is_field {
            self.field(&name, element);
        } else if is_entry && self.entry_at.is_none() {
            self.entry_at = Some(self.open.len() - 1);
            self.about = element.attribute("rdf:about");
            self.entries.push(Entry::default());
        }
        if element.is_empty {
            self.end(&element.name);
        }
        if self.open.len() > MAX_DEPTH {
            return Err(format!("XML nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        if self.entries.len() > MAX_ENTRIES {
            return Err(format!("more than the limit of {MAX_ENTRIES} entries"));
        }
        Ok(())
    }

    /// Whether an element that starts here is a field of an entry.
    fn is_among_fields(&self) -> bool {
        self.entry_at.is_some_and(|at| self.open[at + 1..].iter().all(|open| open.holds_fields))
    }

    /// Also ends whatever was left open within the element.
    fn end(&mut self, name: &str) {
        let Some(at) = self.open.iter().rposition(|open| open.name == name) else { return };
        self.open.truncate(at);
        if self.entry_at.take_if(|entry_at| *entry_at >= at).is_none() || self.is_atom {
            return;
        }
        let Some(entry) = self.entries.last_mut() else { return };
        if entry.id.is_empty() && entry.link.is_none() {
            entry.id = self.about.take().unwrap_or_default();
        }
        let is_permalink = ["http://", "https://"].iter().any(|start| entry.id.starts_with(start));
        entry.link = entry.link.take().or_else(|| is_permalink.then(|| entry.id.clone()));
        entry.updated = entry.updated.or(entry.published);
    }

    /// The name with the usual prefix of its namespace. A feed's own elements have none.
    fn usual_name(&mut self, element: &Element) -> String {
        let known =
            |uri: &str| NAMESPACES.iter().find(|(part, _)| uri.contains(part)).map(|it| it.1);
        let mut default = "";
        for (name, uri) in element.attributes() {
            if let Some(prefix) = name.strip_prefix("xmlns:") {
                self.prefixes.insert(prefix.into(), known(&uri).unwrap_or("other"));
            } else if name == "xmlns" {
                default = known(&uri).unwrap_or_default();
            }
        }
        let (prefix, local) = match element.name.split_once(':') {
            Some((prefix, local)) => (self.prefixes.get(prefix).copied().unwrap_or(prefix), local),
            None => (default, element.name.as_str()),
        };
        if prefix.is_empty() { local.into() } else { format!("{prefix}:{local}") }
    }

    fn base(&self) -> &Url {
        self.open.iter().rev().find_map(|open| open.base.as_ref()).unwrap_or(self.url)
    }

    fn resolve(&self, address: String) -> String {
        Url::parse(&address).or_else(|_| self.base().join(&address)).map_or(address, String::from)
    }

    fn field(&mut self, name: &str, element: &Element) {
        let mut entry = self.entries.pop().unwrap_or_default();
        let address = |name| {
            let given = element.attribute(name).filter(|it| !it.trim().is_empty());
            given.map(|address| self.resolve(address))
        };
        let enclosure = |url, length| {
            let size = element.attribute(length).and_then(|size| size.trim().parse().ok());
            Some(Enclosure { url: address(url)?, content_type: element.attribute("type"), size })
        };
        match (name, element.attribute("rel").as_deref()) {
            ("enclosure", _) => entry.enclose(enclosure("url", "length")),
            ("media:content", _) => entry.enclose(enclosure("url", "fileSize")),
            ("link", Some("enclosure")) => entry.enclose(enclosure("href", "length")),
            ("link", None | Some("alternate")) if self.is_atom => {
                entry.link = entry.link.or_else(|| address("href"));
            }
            ("media:group", _) => {}
            _ if element.is_empty => {}
            // A field that is not wanted is read too, which passes over all that it holds.
            _ => self.text_field(&mut entry, name, element),
        }
        self.entries.push(entry);
    }

    fn text_field(&mut self, entry: &mut Entry, name: &str, element: &Element) {
        let is_xhtml = element.attribute("type").is_some_and(|kind| kind.contains("xhtml"));
        let inner = match name {
            "id" | "guid" | "link" | "pubDate" | "published" | "updated" => Inner::None,
            _ if is_xhtml => Inner::Xhtml,
            _ => Inner::Html,
        };
        let entry_name = self.entry_at.map_or("", |at| &self.open[at].name);
        let mut content = |inner| self.markup.content(&element.name, entry_name, inner);
        let mut text = content(inner).or_else(|| content(Inner::None)).unwrap_or_default();
        if is_xhtml {
            text = unwrapped(&text).unwrap_or(&text).into();
        }
        // Atom 0.3 may encode any text so.
        if element.attribute("mode").is_some_and(|mode| mode == "base64")
            && let Ok(bytes) = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>())
        {
            text = String::from_utf8_lossy(&bytes).into();
        }
        if text.trim().is_empty() {
            return;
        }
        match (name, self.is_atom) {
            ("id", true) | ("guid", false) => entry.id = text.trim().into(),
            ("title", _) => entry.title = Some(text),
            ("link", false) if entry.link.is_none() => entry.link = Some(self.resolve(text)),
            ("published" | "issued", true) | ("pubDate", _) | ("dc:date", false) => {
                entry.published = dates::parse(&text);
            }
            ("updated", _) | ("modified", true) => entry.updated = dates::parse(&text),
            ("summary", true) | ("description", false) => entry.summary = Some(text),
            ("dc:description", false) if entry.summary.is_none() => entry.summary = Some(text),
            ("content", true) | ("content:encoded", false) => entry.content = Some(text),
            ("media:description", _) => entry.media_description = Some(text),
            _ => {}
        }
    }
}

/// Atom puts XHTML in a `div` that is no part of it.
fn unwrapped(xhtml: &str) -> Option<&str> {
    let (start, rest) = xhtml.trim().split_once('>')?;
    let name = start.strip_prefix('<')?.split_whitespace().next()?;
    rest.strip_suffix(&format!("</{name}>")).filter(|_| name.ends_with("div"))
}

/// Tells the format from the root element's name.
fn is_atom(root: &str) -> Result<bool, String> {
    match root.rsplit(':').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "feed" | "entry" => Ok(true),
        "rss" | "rdf" => Ok(false),
        "html" => Err("an HTML page, not a feed; use the address of its feed".into()),
        _ => Err(NOT_A_FEED.into()),
    }
}

fn malformed(cause: impl ToString) -> String {
    let cause: String = cause.to_string().chars().filter(|c| !c.is_control()).take(200).collect();
    format!("a feed that is not well formed: {cause}")
}
