//! Turns a request body of any type into the JSON of an event.
//!
//! Invariant: `serde_json` can parse every [`Body::json`] made here into a `Value`.

mod coding;
mod error;
pub(crate) mod form;
pub(crate) mod json;
mod media;
mod multipart;
mod xml;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Map, Value, json};
use tripline_text::UTF_8;

pub use coding::unpacker;
pub use error::BodyError;
use media::undamaged;
pub(crate) use media::{Kind, Media};

/// The largest body, before and after decompression.
pub const MAX_BODY: usize = 4 * 1024 * 1024;

/// The deepest nesting of JSON or XML.
pub const MAX_DEPTH: usize = tripline_text::json::MAX_DEPTH;

/// A decoded body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// JSON text. For a JSON body in UTF-8, the bytes that were sent, less a byte order mark
    /// and with any half of a surrogate pair replaced.
    pub json: Arc<str>,
    /// The exact text of an XML body.
    pub text: Option<String>,
    /// How many bytes of `json` are the content of attachments.
    pub attachment_bytes: usize,
}

impl Body {
    fn plain(json: &str) -> Self {
        Self { json: json.into(), text: None, attachment_bytes: 0 }
    }

    fn of_text(text: &str) -> Self {
        Self::plain(&json!({ "text": text }).to_string())
    }

    fn of_bytes(bytes: &[u8]) -> Self {
        Self::plain(&json!({ "base64": BASE64_STANDARD.encode(bytes) }).to_string())
    }

    /// For an object whose names and shape the sender chose.
    fn of_fields(fields: Map<String, Value>) -> Result<Self, BodyError> {
        let text = Value::Object(fields).to_string();
        json::check_converted(&text)?;
        Ok(Self::plain(&text))
    }
}

/// Decodes a body as its `Content-Encoding` and `Content-Type` say.
pub fn decode(headers: &HeaderMap, raw: Bytes) -> Result<Body, BodyError> {
    let bytes = coding::unpack(headers, raw)?;
    if bytes.is_empty() {
        return Ok(Body::plain("{}"));
    }
    let media = Media::of(headers);
    match media.kind() {
        Kind::Json => json::decode(&undamaged(media.decode(&bytes, Some(UTF_8)))?),
        Kind::Form => form::decode(&media, &bytes),
        Kind::Multipart => multipart::decode(&media, bytes),
        Kind::Xml => xml::decode(&media, &bytes),
        kind @ (Kind::Text | Kind::Unlabelled) => {
            let decoded = media.decode(&bytes, None);
            if decoded.is_unknown || decoded.is_damaged && media.parameter("charset").is_none() {
                return Ok(Body::of_bytes(&bytes));
            }
            let text = undamaged(decoded)?;
            let json = (kind == Kind::Unlabelled).then(|| json::decode_if_json(&text)).flatten();
            json.unwrap_or_else(|| Ok(Body::of_text(&text)))
        }
        Kind::Other => Ok(Body::of_bytes(&bytes)),
    }
}

/// Adds a value that is not itself a list. A name that comes again becomes a list.
pub(crate) fn add_field(fields: &mut Map<String, Value>, name: String, value: Value) {
    match fields.get_mut(&name) {
        Some(Value::Array(values)) => values.push(value),
        Some(first) => *first = Value::Array(vec![first.take(), value]),
        None => drop(fields.insert(name, value)),
    }
}
