//! One part of a mail: what its headers say, and its bytes as they were before sending.

use std::borrow::Cow;

use mail_parser::{MessageParser, MimeHeaders};

use crate::mail::{charset, header, plain, transfer};

/// For a file that was sent without a name, so that a `pattern` can still pick it.
const NAMES: [(&str, &str); 13] = [
    ("message/rfc822", "message.eml"),
    ("text/calendar", "invite.ics"),
    ("application/json", "attachment.json"),
    ("application/pdf", "attachment.pdf"),
    ("application/xml", "attachment.xml"),
    ("application/zip", "attachment.zip"),
    ("image/gif", "attachment.gif"),
    ("image/jpeg", "attachment.jpg"),
    ("image/png", "attachment.png"),
    ("text/csv", "attachment.csv"),
    ("text/html", "attachment.html"),
    ("text/plain", "attachment.txt"),
    ("text/xml", "attachment.xml"),
];

#[derive(Default)]
pub(crate) struct Part<'a> {
    pub content_type: String,
    pub given_name: Option<String>,
    pub is_attachment: bool,
    pub bytes: Cow<'a, [u8]>,
    charset: Option<String>,
    is_flowed: bool,
    deletes_space: bool,
}

impl<'a> Part<'a> {
    /// `default_type` is for a part that names none.
    pub fn read(headers: &str, sent: &'a [u8], default_type: &str) -> Self {
        let parsed = MessageParser::new().parse_headers(headers);
        let Some(headers) = parsed.as_ref().and_then(|alone| alone.parts.first()) else {
            let content_type = default_type.into();
            return Self { content_type, bytes: sent.into(), ..Self::default() };
        };
        let kind = headers.content_type();
        let content_type = match kind.map(|kind| (kind.ctype(), kind.subtype())) {
            Some((kind, Some(subtype))) => format!("{kind}/{subtype}"),
            Some(("text", None)) => "text/plain".into(),
            Some((_, None)) => "application/octet-stream".into(),
            None => default_type.into(),
        };
        let parameter = |name| kind.and_then(|kind| kind.attribute(name));
        let says = |name, value| parameter(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let decoded =
            transfer::decode(headers.content_transfer_encoding().unwrap_or_default(), sent);
        let name_in = |name| header::file_name(parsed.as_ref()?.header_raw(name)?);
        Self {
            content_type,
            given_name: name_in("Content-Disposition").or_else(|| name_in("Content-Type")),
            is_attachment: headers.content_disposition().is_some_and(|it| it.is_attachment()),
            bytes: decoded.map_or(sent.into(), Cow::Owned),
            charset: parameter("charset").map(str::to_owned),
            is_flowed: says("format", "flowed"),
            deletes_space: says("delsp", "yes"),
        }
    }

    pub fn name(&self) -> &str {
        let by_type = NAMES.iter().find(|(content_type, _)| *content_type == self.content_type);
        self.given_name.as_deref().or(by_type.map(|(_, name)| *name)).unwrap_or("attachment")
    }

    pub fn is_html(&self) -> bool {
        self.content_type == "text/html"
    }

    pub fn text(&self) -> String {
        let own = || charset::of_html(&self.bytes).filter(|_| self.is_html());
        let text = charset::decode(&self.bytes, self.charset.clone().or_else(own).as_deref());
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if self.is_flowed && !self.is_html() {
            plain::unflow(&text, self.deletes_space)
        } else {
            text
        }
    }
}
