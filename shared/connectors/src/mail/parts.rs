//! Splits a mail into its headers, its text and its files.
//!
//! Invariant: a file has the bytes that were sent, whatever its charset. A mail within a mail is a
//! file and is never opened.

use mail_parser::MimeHeaders;
use sha2::{Digest, Sha256};

use crate::mail::outline::Node;
use crate::mail::part::Part;
use crate::mail::{charset, html, plain};

/// Further forms of what another part holds: the body for a watch or for Gmail's AMP, and the
/// resource fork that a Mac sends under the name of its file.
const REPEATS: [&str; 3] = ["text/watch-html", "text/x-amp-html", "application/applefile"];

#[derive(Default)]
pub(crate) struct Parts<'a> {
    pub headers: String,
    /// As plain text, even where the mail has only HTML.
    pub text: String,
    pub html: String,
    pub files: Vec<Part<'a>>,
    /// Of every part's bytes, and so the same whatever boundaries and encodings a server chooses.
    pub digest: Sha256,
}

/// What a reader sees of a part, in order.
#[derive(Default)]
struct Body {
    text: Vec<String>,
    html: Vec<String>,
}

/// What its place in a multipart says about a part.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Text here is the body even if it has a file's name.
    Lead,
    Follower,
    /// Something that the body refers to, such as an image or a style sheet.
    Resource,
    /// A mail in a digest.
    Entry,
}

struct Walk<'a, 'o> {
    /// For headers with raw 8-bit text.
    charset: Option<&'o str>,
    found: Parts<'a>,
}

pub(crate) fn split(raw: &[u8]) -> Parts<'_> {
    let root = Node::read(raw, 0);
    let mut walk = Walk { charset: root.charset(), found: Parts::default() };
    let (headers, body) = (walk.headers(&root), walk.body(&root, Role::Lead));
    let mut found = walk.found;
    drop_repeated_invitation(&mut found.files);
    Parts { headers, text: body.text.join("\n"), html: body.html.join("\n"), ..found }
}

/// Calendars send an invitation both as a form of the body and as a named file.
fn drop_repeated_invitation(files: &mut Vec<Part<'_>>) {
    let is_unnamed =
        |file: &Part| file.content_type == "text/calendar" && file.given_name.is_none();
    let Some(index) = files.iter().position(is_unnamed) else { return };
    let bytes = files[index].bytes.trim_ascii();
    if files.iter().any(|file| file.given_name.is_some() && file.bytes.trim_ascii() == bytes) {
        files.remove(index);
    }
}

impl<'a> Walk<'a, '_> {
    fn headers(&self, node: &Node<'_>) -> String {
        // The parser drops a last header that has no line break.
        charset::decode_headers(node.head, self.charset) + "\n"
    }

    fn body(&mut self, node: &Node<'a>, role: Role) -> Body {
        let default_type = if role == Role::Entry { "message/rfc822" } else { "text/plain" };
        let headers = self.headers(node);
        if node.children.is_empty() {
            let role = if node.is_too_deep { Role::Resource } else { role };
            return self.leaf(Part::read(&headers, node.body, default_type), role);
        }
        let kind = Part::read(&headers, b"", default_type).content_type;
        let start = node.parsed.content_type().and_then(|kind| kind.attribute("start"));
        let is_start = |child: &Node| {
            let own = child.parsed.content_id();
            own.is_some() && own == start.map(|start| start.trim_matches(['<', '>']))
        };
        let lead = node.children.iter().position(is_start).unwrap_or(0);
        let bodies = node.children.iter().enumerate().map(|(index, child)| {
            let role = match &*kind {
                "multipart/digest" => Role::Entry,
                _ if index == lead => role,
                "multipart/related" => Role::Resource,
                _ => Role::Follower,
            };
            self.body(child, role)
        });
        if kind == "multipart/alternative" { choose(bodies) } else { join(bodies) }
    }

    fn leaf(&mut self, part: Part<'a>, role: Role) -> Body {
        self.found.digest.update(Sha256::digest(&part.bytes));
        // A multipart comes here if its boundary is nowhere to be found.
        let is_text = matches!(&*part.content_type, "text/plain" | "text/html")
            || part.content_type.starts_with("multipart/");
        let is_named = part.given_name.is_some();
        let is_shown = is_text
            && !part.is_attachment
            && role != Role::Resource
            && (!is_named || role == Role::Lead);
        let body = match is_shown.then(|| part.text()) {
            Some(page) if part.is_html() => {
                Body { text: vec![html::to_text(&page)], html: vec![page] }
            }
            text => Body { text: Vec::from_iter(text), html: Vec::new() },
        };
        if (!is_shown || is_named) && !REPEATS.contains(&&*part.content_type) {
            self.found.files.push(part);
        }
        body
    }
}

fn join(bodies: impl Iterator<Item = Body>) -> Body {
    let mut whole = Body::default();
    for Body { text, html } in bodies {
        whole.text.extend(text.into_iter().filter(|text| !text.trim().is_empty()));
        whole.html.extend(html);
    }
    whole
}

/// Of several forms of one body, the sender's own plain text and the richest HTML.
fn choose(forms: impl Iterator<Item = Body>) -> Body {
    let (plain, mut rich): (Vec<_>, Vec<_>) = forms.partition(|form| form.html.is_empty());
    let (plain, rich) = (join(plain.into_iter()), join(rich.pop().into_iter()));
    let is_void = !rich.text.is_empty() && plain::is_placeholder(&plain.text.join("\n"));
    Body { text: if is_void { rich.text } else { plain.text }, html: rich.html }
}
