//! Splits a feed's XML into tags and text, as publishers really write it.
//!
//! `quick_xml` reads each tag. The content of a text field is taken as it stands up to its end tag,
//! as a browser takes a `<title>`, so that stray HTML in one entry cannot swallow the next.

use mail_parser::decoders::html::html_to_text;
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

/// HTML's elements that have no end tag.
const VOID: [&str; 5] = ["br", "hr", "img", "input", "wbr"];

/// The longest of HTML's entities is a little shorter.
const MAX_ENTITY: usize = 40;

pub(super) enum Tag<'a> {
    Start(Element<'a>),
    End(String),
}

pub(super) struct Element<'a> {
    /// With its prefix.
    pub name: String,
    /// It has no content and no end tag.
    pub is_empty: bool,
    start: BytesStart<'a>,
}

impl Element<'_> {
    pub fn attributes(&self) -> impl Iterator<Item = (String, String)> {
        // The parser's own search for duplicates takes quadratic time.
        let mut attributes = self.start.html_attributes();
        attributes.with_checks(false);
        attributes.map_while(Result::ok).map(|attribute| {
            let value = unescape(&String::from_utf8_lossy(&attribute.value));
            (String::from_utf8_lossy(attribute.key.as_ref()).into_owned(), value)
        })
    }

    pub fn attribute(&self, name: &str) -> Option<String> {
        self.attributes().find(|(found, _)| found == name).map(|(_, value)| value)
    }
}

/// The part of a document that is still to be read.
pub(super) struct Markup<'a>(pub &'a str);

impl<'a> Markup<'a> {
    pub fn next_tag(&mut self) -> Result<Option<Tag<'a>>, quick_xml::Error> {
        while let Some(at) = self.0.find('<') {
            let (tag, after) = (&self.0[at..], &self.0[at + 1..]);
            if !after.starts_with(|c: char| c.is_alphabetic() || "_/!?".contains(c)) {
                self.0 = after;
                continue;
            }
            let mut reader = Reader::from_str(tag);
            reader.config_mut().allow_unmatched_ends = true;
            let event = reader.read_event()?;
            let length = tag.len() - reader.get_ref().len();
            self.0 = &tag[length..];
            let is_empty = matches!(event, Event::Empty(_));
            match event {
                // Text such as `a<b` has run into the tag that follows it.
                Event::Start(start)
                    if start.windows(2).any(|it| it == b"</") && !start.contains(&b'=') =>
                {
                    self.0 = after;
                }
                Event::Start(start) | Event::Empty(start) => {
                    let name = String::from_utf8_lossy(start.name().as_ref()).into_owned();
                    let is_empty = is_empty || VOID.contains(&name.as_str());
                    return Ok(Some(Tag::Start(Element { name, is_empty, start })));
                }
                Event::End(end) => {
                    return Ok(Some(Tag::End(String::from_utf8_lossy(end.name().as_ref()).into())));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The content of the element `name`, up to its end tag, which is left to be read. `None`, with
    /// nothing read, if the end tag of `parent` comes first.
    pub fn content(&mut self, name: &str, parent: &str, markup: Inner) -> Option<String> {
        let (mut content, mut rest, mut has_comments) = (String::new(), self.0, true);
        let end = format!("</{name}>");
        loop {
            let (text, tag) = rest.split_at(rest.find('<')?);
            content += &if markup == Inner::Xhtml { text.into() } else { unescape(text) };
            rest = if let Some(data) = tag.strip_prefix("<![CDATA[") {
                let (data, after) = split_cdata(data, &end);
                content += data;
                after
            } else if ends(tag, name) || markup == Inner::None && !tag.starts_with("<!--") {
                self.0 = tag;
                return Some(content);
            } else if ends(tag, parent) {
                return None;
            } else if let Some(comment) = tag.strip_prefix("<!--").filter(|_| has_comments) {
                let after = after_comment(comment, [name, parent]);
                has_comments = after.is_some();
                after.unwrap_or(tag)
            } else {
                content.push('<');
                &tag[1..]
            };
        }
    }
}

/// What tags within an element's content are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inner {
    /// It holds none, so the first one ends it.
    None,
    /// HTML that was not escaped, and stays as it is.
    Html,
    /// They stay as they are, and so do entities, which are part of the markup.
    Xhtml,
}

fn ends(tag: &str, name: &str) -> bool {
    let after = tag.strip_prefix("</").and_then(|rest| rest.strip_prefix(name));
    after.is_some_and(|after| after.starts_with(|c: char| c == '>' || c.is_whitespace()))
}

/// A section's data, and what follows it. One that is not closed before the next opens, as when a
/// publisher cuts a text short, ends at `end`.
fn split_cdata<'a>(data: &'a str, end: &str) -> (&'a str, &'a str) {
    let own = &data[..data.find("<![CDATA[").unwrap_or(data.len())];
    let cut_short = if own.contains("]]>") { None } else { own.find(end) };
    cut_short.map(|at| data.split_at(at)).or_else(|| data.split_once("]]>")).unwrap_or((data, ""))
}

/// `None` if one of the elements ends first, and it was no comment.
fn after_comment<'a>(comment: &'a str, within: [&str; 2]) -> Option<&'a str> {
    let mut marks = comment.match_indices(['-', '<']).map(|(at, _)| &comment[at..]);
    marks
        .find(|it| it.starts_with("-->") || within.iter().any(|name| ends(it, name)))?
        .strip_prefix("-->")
}

/// Reads XML's entities and HTML's. An ampersand that begins neither is itself.
fn unescape(text: &str) -> String {
    let mut pieces = text.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    let mut high = None;
    for piece in pieces {
        let is_name = |name: &str| {
            name.len() <= MAX_ENTITY && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '#')
        };
        let Some((name, rest)) = piece.split_once(';').filter(|(name, _)| is_name(name)) else {
            plain.extend(["&", piece]);
            high = None;
            continue;
        };
        let unit = match name.strip_prefix("#x") {
            Some(digits) => u16::from_str_radix(digits, 16).ok(),
            None => name.strip_prefix('#').and_then(|digits| digits.parse().ok()),
        };
        // Some publishers write an emoji as the two halves of a surrogate pair.
        let pair =
            high.take().zip(unit).and_then(|(high, low)| String::from_utf16(&[high, low]).ok());
        high = unit.filter(|unit| (0xD800..0xDC00).contains(unit) && rest.is_empty());
        match (BytesRef::new(name).resolve_char_ref(), resolve_xml_entity(name)) {
            _ if let Some(pair) = pair => {
                plain.pop();
                plain += &pair;
            }
            (Ok(Some(character)), _) => plain.push(character),
            (Err(_), _) => plain.push(char::REPLACEMENT_CHARACTER),
            (_, Some(text)) => plain += text,
            _ => plain += &html_to_text(&format!("&{name};")),
        }
        plain += rest;
    }
    plain
}
