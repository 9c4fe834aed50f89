//! Reads XML into nested objects of strings.
//!
//! Invariant: only character references and the five predefined entities are expanded, and a
//! DTD is never read, so a document can neither grow nor fetch anything.

use std::fmt::Display;

use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape_with};
use quick_xml::events::{BytesRef, BytesStart, Event};
use serde_json::{Map, Value};
use tripline_text::{UTF_8, xml_charset};

use super::media::undamaged;
use super::{Body, BodyError, MAX_DEPTH, Media, add_field};

/// An element whose end has not been reached.
#[derive(Default)]
struct Element {
    name: String,
    fields: Map<String, Value>,
    text: String,
}

pub(super) fn decode(media: &Media, bytes: &[u8]) -> Result<Body, BodyError> {
    let decoded = media.decode(bytes, Some(xml_charset(bytes).as_deref().unwrap_or(UTF_8)));
    if decoded.is_unknown {
        return Ok(Body::of_bytes(bytes));
    }
    let text = undamaged(decoded)?;
    let body = Body::of_fields(parse(&text)?)?;
    Ok(Body { text: Some(text.into_owned()), ..body })
}

fn parse(text: &str) -> Result<Map<String, Value>, BodyError> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut parents, mut current) = (Vec::new(), Element::default());
    loop {
        let event = reader.read_event().map_err(|error| {
            malformed(format_args!("at byte {}, {error}", reader.error_position()))
        })?;
        match event {
            Event::Start(_) if parents.len() == MAX_DEPTH => return Err(BodyError::TooDeep),
            Event::Start(_) if parents.is_empty() && !current.fields.is_empty() => {
                return Err(malformed("it has more than one root element"));
            }
            Event::Start(tag) => parents.push(std::mem::replace(&mut current, open(&tag)?)),
            Event::End(_) => {
                let parent = parents.pop().ok_or_else(|| malformed("an end tag has no start"))?;
                let (name, value) = std::mem::replace(&mut current, parent).close();
                add_field(&mut current.fields, name, value);
            }
            Event::Text(text) => current.text += &text.xml10_content().map_err(malformed)?,
            Event::CData(text) => current.text += &text.xml10_content().map_err(malformed)?,
            Event::GeneralRef(reference) => expand(&reference, &mut current.text)?,
            Event::Eof => break,
            Event::Empty(_)
            | Event::Comment(_)
            | Event::Decl(_)
            | Event::PI(_)
            | Event::DocType(_) => {}
        }
    }
    if !parents.is_empty() {
        Err(malformed(format_args!("`<{}>` is never closed", current.name)))
    } else if current.fields.is_empty() {
        Err(malformed("it has no root element"))
    } else if !current.text.trim().is_empty() {
        Err(malformed("it has text outside the root element"))
    } else {
        Ok(current.fields)
    }
}

fn open(tag: &BytesStart) -> Result<Element, BodyError> {
    let name = String::from_utf8_lossy(tag.name().as_ref()).into_owned();
    // This also keeps an element from posing as `@attribute` or `#text`.
    if !name.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == ':') {
        return Err(malformed(format_args!("`<{name}>` is not a valid tag")));
    }
    let mut fields = Map::new();
    // The parser's own search for duplicates takes quadratic time.
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(malformed)?;
        let key = format!("@{}", String::from_utf8_lossy(attribute.key.as_ref()));
        let value = String::from_utf8_lossy(&attribute.value)
            .replace("\r\n", " ")
            .replace(['\t', '\r', '\n'], " ");
        let value = unescape_with(&value, resolve_xml_entity).map_err(malformed)?;
        if fields.insert(key, value.into()).is_some() {
            return Err(malformed(format_args!("`<{name}>` has the same attribute twice")));
        }
    }
    Ok(Element { name, fields, text: String::new() })
}

fn expand(reference: &BytesRef, text: &mut String) -> Result<(), BodyError> {
    if let Some(character) = reference.resolve_char_ref().map_err(malformed)? {
        text.push(character);
        return Ok(());
    }
    let name = reference.decode().map_err(malformed)?;
    text.push_str(resolve_xml_entity(&name).ok_or_else(|| {
        malformed(format_args!("`&{name};` is not a predefined entity; send the text itself"))
    })?);
    Ok(())
}

impl Element {
    fn close(mut self) -> (String, Value) {
        if self.fields.is_empty() {
            return (self.name, self.text.into());
        }
        if !self.text.trim().is_empty() {
            self.fields.insert("#text".into(), self.text.into());
        }
        (self.name, self.fields.into())
    }
}

fn malformed(cause: impl Display) -> BodyError {
    BodyError::malformed("XML", cause)
}
