//! What a `Content-Type` header says: the kind of body and its charset.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use tripline_text::{Decoded, UTF_8};

use super::BodyError;

pub(crate) struct Media<'a>(Cow<'a, str>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Json,
    Form,
    Multipart,
    Xml,
    Text,
    Other,
    Unlabelled,
}

/// The fields in which a form names its own charset: HTML's, and the one that PayPal made common.
pub(super) const CHARSET_FIELDS: [&str; 2] = ["_charset_", "charset"];

impl<'a> Media<'a> {
    pub(crate) fn of(headers: &'a HeaderMap) -> Self {
        let value = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
        Self(String::from_utf8_lossy(value.unwrap_or_default()))
    }

    /// Goes by the type alone, so that a sloppy parameter cannot turn JSON into opaque bytes.
    pub(crate) fn kind(&self) -> Kind {
        let essence = self.0.split([';', ',']).next().unwrap_or_default();
        match essence.trim().to_ascii_lowercase().as_str() {
            "" => Kind::Unlabelled,
            "application/json" | "text/json" => Kind::Json,
            "application/x-www-form-urlencoded" => Kind::Form,
            "multipart/form-data" => Kind::Multipart,
            "application/xml" | "text/xml" => Kind::Xml,
            other if other.ends_with("+json") => Kind::Json,
            other if other.ends_with("+xml") => Kind::Xml,
            other if other.starts_with("text/") => Kind::Text,
            _ => Kind::Other,
        }
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        tripline_text::parameter(&self.0, name).filter(|value| !value.is_empty())
    }

    /// `own` is the charset that the body itself names.
    pub(super) fn decode<'b>(&self, bytes: &'b [u8], own: Option<&str>) -> Decoded<'b> {
        tripline_text::decode(bytes, self.parameter("charset"), own)
    }

    /// As [`Self::decode`] for a form's field. A form is UTF-8 by default, and its `charset` may
    /// be plain data, so that field counts only for bytes that are not UTF-8.
    pub(super) fn decode_field<'b>(&self, bytes: &'b [u8], own: Option<&str>) -> Decoded<'b> {
        tripline_text::decode(bytes, self.parameter("charset").or(Some(UTF_8)), own)
    }
}

/// The sender is there to be told, so a wrong charset is refused rather than papered over.
pub(super) fn undamaged(decoded: Decoded<'_>) -> Result<Cow<'_, str>, BodyError> {
    if decoded.is_damaged {
        Err(BodyError::WrongCharset(decoded.charset))
    } else {
        Ok(decoded.text)
    }
}
