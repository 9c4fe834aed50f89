//! What a sender is answered. No form of it is HTML.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub content: Content,
    /// A name in lower case, and its value.
    pub header: Option<(&'static str, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Empty,
    Json(Value),
    /// It may be the sender's own, so a browser must be kept from taking it for anything else.
    Text(String),
    Xml(&'static str),
}

impl Reply {
    pub fn json(status: u16, json: Value) -> Self {
        Self::new(status, Content::Json(json))
    }

    pub(crate) fn new(status: u16, content: Content) -> Self {
        Self { status, content, header: None }
    }

    pub(crate) fn with_header(status: u16, name: &'static str, value: impl Into<String>) -> Self {
        Self { status, content: Content::Empty, header: Some((name, value.into())) }
    }
}
