//! Reads what `mail-parser` gets wrong in headers: encoded words, file names and careless addresses.
//!
//! Invariant: pieces are joined as bytes before their charset is decoded, since senders cut them
//! in the middle of a character.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::Encoding;
use mail_parser::{HeaderName, Message};
use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::mail::{charset, transfer};

/// RFC 2047: the charset, perhaps a language, the encoding and the text.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"=\?([^?*\s]+)(?:\*[^?\s]*)?\?([BbQq])\?(.*?)\?="));

/// RFC 2231: a name's section number, its `*` and its value. Other quoted text is passed over.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""((?:\\.|[^"])*)"?"#;
    pattern(&format!(
        r"(?i)(?:^|[;\s])(?:file)?name(?:\*(\d+))?(\*)?\s*=\s*(?:{quoted}|([^;]*))|{quoted}"
    ))
});

/// A backslash before a letter is that of a Windows path.
static ESCAPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\([[:punct:] ])"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// Makes each run of encoded words one well-formed word. It stays encoded, so that a comma or a
/// line break in it is still only text.
pub(crate) fn mend_words(headers: &str) -> String {
    replace_words(headers, |text| format!("=?utf-8?B?{}?=", BASE64_STANDARD.encode(text)))
}

fn replace_words(text: &str, write: impl Fn(String) -> String) -> String {
    let (mut whole, mut end) = (String::new(), 0);
    let mut run: Vec<(String, Vec<u8>)> = Vec::new();
    let finish = |run: &mut Vec<(String, Vec<u8>)>| {
        let texts = run.drain(..).map(|(label, bytes)| charset::decode(&bytes, Some(&label)));
        texts.reduce(|all, next| all + &next).map(&write).unwrap_or_default()
    };
    for word in WORD.captures_iter(text) {
        let (span, (_, [label, encoding, sent])) = (word.get_match().range(), word.extract());
        let gap = &text[end..span.start];
        if run.is_empty() || !gap.trim_ascii().is_empty() {
            whole.extend([&finish(&mut run), gap]);
        }
        end = span.end;
        let bytes = match encoding {
            "B" | "b" => transfer::from_base64(sent.as_bytes()),
            _ => transfer::from_quoted_printable(sent.replace(['_', ' '], "=20").as_bytes()),
        };
        let bytes = bytes.unwrap_or_else(|| sent.into());
        // ISO-2022-JP forbids two escapes in a row, which joining whole words would make.
        let starts_anew =
            bytes.starts_with(&[charset::ESCAPE]) || Encoding::for_bom(&bytes).is_some();
        match run.last_mut() {
            Some((last, all)) if last.eq_ignore_ascii_case(label) && !starts_anew => {
                all.extend(bytes)
            }
            _ => run.push((label.into(), bytes)),
        }
    }
    whole + &finish(&mut run) + &text[end..]
}

/// From the raw value of a `Content-Disposition` or `Content-Type`.
pub(crate) fn file_name(header: &str) -> Option<String> {
    let header = header.replace("\n\t", " ").replace(['\r', '\n'], "");
    let (mut plain, mut label, mut sections) = (None, None, BTreeMap::new());
    for found in NAME.captures_iter(&header) {
        let quoted = found.get(3).map(|it| ESCAPED.replace_all(it.as_str(), "$1"));
        let Some(value) = quoted.or(found.get(4).map(|it| it.as_str().trim().into())) else {
            continue;
        };
        let number = found.get(1).and_then(|it| it.as_str().parse::<u32>().ok());
        if found.get(2).is_some() {
            let number = number.unwrap_or(0);
            let text = match value.splitn(3, '\'').collect::<Vec<_>>()[..] {
                [charset, _language, text] if number == 0 => {
                    label = Some(charset.to_owned());
                    text
                }
                _ => &*value,
            };
            sections.insert(number, percent_decode_str(text).collect::<Vec<_>>());
        } else if let Some(number) = number {
            sections.insert(number, value.as_bytes().to_vec());
        } else {
            plain.get_or_insert(value.into_owned());
        }
    }
    let bytes: Vec<_> = sections.into_values().flatten().collect();
    // A plain name beside the other form is a stand-in for old readers.
    let name = if bytes.is_empty() { plain? } else { charset::decode(&bytes, label.as_deref()) };
    Some(replace_words(&name, |text| text)).filter(|name| !name.is_empty())
}

#[derive(Default)]
pub(crate) struct MailAddress {
    pub name: String,
    /// Empty if the header ends in a name alone.
    pub address: String,
}

/// Those of every header of this name, with each group's members in its place.
pub(crate) fn mailboxes(mail: &Message<'_>, name: HeaderName<'_>) -> Vec<MailAddress> {
    let headers = mail.headers().iter().filter(|header| header.name == name);
    let (mut all, mut names) = (Vec::new(), Vec::new());
    for entry in headers.filter_map(|header| header.value.as_address()).flat_map(|it| it.iter()) {
        let address = match (entry.name(), entry.address()) {
            // The parser takes the quoted half of `"a b"@x` for a name.
            (Some(local), Some(domain)) if domain.rfind('@') == Some(0) => {
                Some(format!("\"{}\"{domain}", local.replace('\\', r"\\").replace('"', "\\\"")))
            }
            (name, address) => {
                names.extend(name);
                address.map(str::to_owned)
            }
        };
        // Without an address, this was a name up to an unquoted comma.
        if let Some(address) = address {
            all.push(MailAddress { name: std::mem::take(&mut names).join(", "), address });
        }
    }
    if !names.is_empty() {
        all.push(MailAddress { name: names.join(", "), address: String::new() });
    }
    all
}
