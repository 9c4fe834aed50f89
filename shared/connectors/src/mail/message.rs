//! Turns a mail's bytes into its event and files, and judges its headers against the filters.
//!
//! Invariant: any bytes give an item that fits in a page, so that no mail can block its folder,
//! and an event within the default `max_payload` of 4 MB.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use mail_parser::{HeaderName, Message, MessageParser};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tripline_ports::{MAX_PAGE_BYTES, Polled};

use crate::common::dates;
use crate::mail::header::{self, MailAddress};
use crate::mail::part::Part;
use crate::mail::parts::{self, Parts};

/// How much is read of a mail that is too large for a page.
pub(crate) const START_BYTES: usize = 1024 * 1024;

const MAX_BODY_BYTES: usize = 1024 * 1024;

// The room for each field as JSON, where one character can take six bytes. It adds up to 3.7 MB.
const BODY_ROOM: usize = MAX_BODY_BYTES / 4 * 5;
const HEADER_ROOM: usize = 64 * 1024;
const ADDRESSES_ROOM: usize = 128 * 1024;
const FILES_ROOM: usize = 512 * 1024;

/// A part costs the parser far more memory than its text.
const MAX_PARTS: usize = 50_000;

/// The headers that a sender writes, and that the servers on the way leave alone.
const OWN_HEADERS: [&str; 5] = ["Date", "From", "To", "Cc", "Subject"];

#[derive(Serialize)]
struct Event<'a> {
    id: &'a str,
    fingerprint: &'a str,
    from: &'a str,
    from_name: &'a str,
    to: Vec<String>,
    cc: Vec<String>,
    reply_to: Vec<String>,
    subject: &'a str,
    date: Option<Timestamp>,
    text: &'a str,
    html: &'a str,
    attachments: Vec<File<'a>>,
    /// Something was left out for its size.
    truncated: bool,
}

#[derive(Serialize)]
struct File<'a> {
    name: &'a str,
    content_type: &'a str,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

/// The senders and the subject, which are what the filters see.
#[derive(Default)]
pub(crate) struct Heading {
    pub from: String,
    pub subject: String,
}

impl Heading {
    /// `start` is a mail's headers, and perhaps more of it.
    pub fn of(start: &[u8]) -> Self {
        let headers = header::mend_words(&parts::split(start).headers);
        let mail = parse(&headers);
        let senders = header::mailboxes(&mail, HeaderName::From).into_iter();
        let senders = senders.map(|MailAddress { name, address }| format!("{name} <{address}>"));
        let subject = mail.subject().unwrap_or_default().into();
        Self { from: senders.collect::<Vec<_>>().join(", "), subject }
    }

    /// Whether the sender and the subject hold these texts, in any letter case.
    pub fn matches(&self, from: &str, subject: &str) -> bool {
        // Upper case, because lower case spells some letters in two ways.
        let holds = |text: &str, part: &str| text.to_uppercase().contains(&part.to_uppercase());
        holds(&self.from, from) && holds(&self.subject, subject)
    }
}

/// The bytes that a mail takes up in a page.
pub fn size(polled: &Polled) -> usize {
    polled.json.len() + polled.attachments.as_ref().map_or(0, String::len)
}

/// Turns an RFC 822 message into its event (`json`), its identity and its files (`attachments`).
///
/// `received` is when the server got it. It orders the item, and stands in for a missing `Date`.
pub fn read_message(raw: &[u8], received: Option<Timestamp>) -> Polled {
    read(raw, raw.len() <= MAX_PAGE_BYTES, received)
}

/// `raw` is the whole mail if `is_whole`, else its start.
pub(crate) fn read(raw: &[u8], is_whole: bool, received: Option<Timestamp>) -> Polled {
    let bearable = first_parts(raw);
    let whole = (is_whole && bearable.len() == raw.len()).then(|| convert(raw, true, received));
    whole
        .filter(|polled| size(polled) <= MAX_PAGE_BYTES)
        .unwrap_or_else(|| convert(&bearable[..bearable.len().min(START_BYTES)], false, received))
}

fn first_parts(raw: &[u8]) -> &[u8] {
    let mut boundaries = memchr::memmem::find_iter(raw, b"\n--");
    &raw[..boundaries.nth(MAX_PARTS).unwrap_or(raw.len())]
}

fn parse(headers: &(impl AsRef<[u8]> + ?Sized)) -> Message<'_> {
    // The parser's own default has no part, and reading a header of it would panic.
    let blank = || Message { parts: vec![Default::default()], ..Message::default() };
    MessageParser::new().parse_headers(headers).unwrap_or_else(blank)
}

fn convert(raw: &[u8], is_whole: bool, received: Option<Timestamp>) -> Polled {
    let parts = parts::split(raw);
    let headers = header::mend_words(&parts.headers);
    // The id is read from the undecoded bytes, so that no guess at a charset can change it.
    let (mail, undecoded) = (parse(&headers), parse(raw));
    let message_id = undecoded.message_id().map(str::trim).filter(|id| !id.is_empty());
    let id = message_id.map_or_else(|| hex::encode(Sha256::digest(raw)), str::to_owned);
    let fingerprint = fingerprint(raw, &mail, &parts);
    let sender = header::mailboxes(&mail, HeaderName::From).into_iter().next().unwrap_or_default();
    let files = if is_whole { &parts.files[..] } else { &[] };
    let mut fit = Fit { is_cut: !is_whole };
    let event = Event {
        id: fit.text(&id, HEADER_ROOM),
        fingerprint: &fingerprint,
        from: fit.text(&sender.address, HEADER_ROOM),
        from_name: fit.text(&sender.name, HEADER_ROOM),
        to: fit.list(addresses(&mail, HeaderName::To), ADDRESSES_ROOM),
        cc: fit.list(addresses(&mail, HeaderName::Cc), ADDRESSES_ROOM),
        reply_to: fit.list(addresses(&mail, HeaderName::ReplyTo), ADDRESSES_ROOM),
        subject: fit.text(mail.subject().unwrap_or_default(), HEADER_ROOM),
        date: mail.header_raw("Date").and_then(dates::parse).or(received),
        text: fit.text(parts.text.trim_end(), BODY_ROOM),
        html: fit.text(parts.html.trim_end(), BODY_ROOM),
        attachments: fit.list(files.iter().map(file).collect(), FILES_ROOM),
        truncated: fit.is_cut,
    };
    let with_bytes = |part| {
        let listed = file(part);
        File { base64: Some(BASE64_STANDARD.encode(&part.bytes)), ..listed }
    };
    let files: Vec<_> = files.iter().map(with_bytes).collect();
    Polled {
        json: json(&event),
        id: Some(event.id.into()),
        fingerprint: message_id.map(|_| fingerprint.clone()),
        // The server's clock, since a sender's may be anywhere.
        date: received,
        attachments: (!files.is_empty()).then(|| json(&files)),
        ..Polled::default()
    }
}

/// The same for a mail that is delivered twice, and different for two that share a Message-ID.
fn fingerprint(raw: &[u8], mail: &Message<'_>, parts: &Parts<'_>) -> String {
    let mut digest = parts.digest.clone();
    for name in OWN_HEADERS {
        let value = mail.header_raw(name).unwrap_or_default();
        digest.update(String::from_iter(value.split_whitespace()));
        digest.update("\n");
    }
    // Only the servers' headers tell apart the alarms of a device that has no clock.
    if mail.header_raw("Date").is_none() {
        digest.update(raw);
    }
    hex::encode(&digest.finalize()[..16])
}

fn addresses(mail: &Message<'_>, name: HeaderName<'_>) -> Vec<String> {
    let all = header::mailboxes(mail, name).into_iter().map(|mailbox| mailbox.address);
    all.filter(|address| !address.is_empty()).collect()
}

fn file<'a>(part: &'a Part<'_>) -> File<'a> {
    let Part { content_type, bytes, .. } = part;
    File { name: part.name(), content_type, size: bytes.len(), base64: None }
}

/// Cuts values to their room in the event.
struct Fit {
    is_cut: bool,
}

impl Fit {
    fn text<'a>(&mut self, text: &'a str, room: usize) -> &'a str {
        let start = &text[..text.floor_char_boundary(MAX_BODY_BYTES)];
        let mut used = 0;
        let over = start.char_indices().find(|(_, c)| {
            used += match c {
                '"' | '\\' | '\n' | '\t' => 2,
                ..' ' => 6,
                c => c.len_utf8(),
            };
            used > room
        });
        let end = over.map_or(start.len(), |(index, _)| index);
        self.is_cut |= end < text.len();
        &text[..end]
    }

    fn list<T: Serialize>(&mut self, mut list: Vec<T>, room: usize) -> Vec<T> {
        let mut used = 0;
        list.retain(|element| {
            used += json(element).len() + 1;
            used <= room
        });
        self.is_cut |= used > room;
        list
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("an event is text, numbers and times")
}
