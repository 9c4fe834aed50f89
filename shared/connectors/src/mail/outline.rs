//! Finds where a mail's parts are.
//!
//! `mail-parser` reads the headers, but does not divide the body: it takes a boundary in the middle
//! of a line for a delimiter, and opens mails within mails until the stack overflows.

use mail_parser::parsers::MessageStream;
use mail_parser::{MessageParser, MessagePart, MimeHeaders};

use crate::mail::charset;

/// A multipart below this many others is not divided.
const MAX_DEPTH: usize = 50;

pub(crate) struct Node<'a> {
    pub head: &'a [u8],
    pub body: &'a [u8],
    /// Has only the headers.
    pub parsed: MessagePart<'a>,
    pub children: Vec<Node<'a>>,
    pub is_too_deep: bool,
}

impl<'a> Node<'a> {
    pub fn read(raw: &'a [u8], depth: usize) -> Self {
        let (mut stream, mut parsed) = (MessageStream::new(raw), MessagePart::default());
        stream.parse_headers(&MessageParser::new(), &mut parsed.headers);
        let (head, body) = raw.split_at(stream.offset().min(raw.len()));
        let kind = parsed.content_type().filter(|kind| kind.ctype() == "multipart");
        let boundary = kind.and_then(|kind| kind.attribute("boundary"));
        let is_too_deep = boundary.is_some() && depth >= MAX_DEPTH;
        let pieces = boundary.filter(|_| !is_too_deep).map(|boundary| divide(body, boundary));
        let children = pieces.into_iter().flatten().map(|it| Self::read(it, depth + 1)).collect();
        Self { head, body, parsed, children, is_too_deep }
    }

    /// The first label that says how to read headers with raw 8-bit text.
    pub fn charset(&self) -> Option<&str> {
        let own = self.parsed.content_type().and_then(|kind| kind.attribute("charset"));
        own.filter(|label| charset::suits_headers(label))
            .or_else(|| self.children.iter().find_map(Self::charset))
    }
}

/// A delimiter is a whole line, and owns the line break before it. The search goes on past a
/// closing one, since some programs give nested multiparts the same boundary.
fn divide<'a>(body: &'a [u8], boundary: &str) -> Vec<&'a [u8]> {
    let delimiter = format!("--{}", boundary.trim_end());
    let (mut pieces, mut open) = (Vec::new(), None);
    let found = memchr::memmem::find_iter(body, &delimiter);
    for start in found.filter(|start| *start == 0 || body[start - 1] == b'\n') {
        let after = start + delimiter.len();
        let next = memchr::memchr(b'\n', &body[after..]).map_or(body.len(), |end| after + end + 1);
        let rest = body[after..next].trim_ascii_end();
        if rest.is_empty() || rest == b"--" {
            let piece = open.and_then(|open: usize| body.get(open..start));
            let piece = piece.and_then(|it| it.strip_suffix(b"\n"));
            pieces.extend(piece.map(|it| it.strip_suffix(b"\r").unwrap_or(it)));
            open = rest.is_empty().then_some(next);
        }
    }
    pieces.extend(open.map(|open| &body[open..]));
    pieces
}
