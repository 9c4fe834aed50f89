//! Decodes bytes in the charset that their sender names.

use std::borrow::Cow;

use encoding_rs::Encoding;
use quick_xml::Reader;
use quick_xml::events::Event;

/// What JSON always says of itself, and XML unless it declares otherwise.
pub const UTF_8: &str = "UTF-8";

#[derive(Debug)]
pub struct Decoded<'a> {
    /// Without a byte order mark, and with U+FFFD for bytes that the charset does not have.
    pub text: Cow<'a, str>,
    pub charset: &'static str,
    /// Some bytes were replaced.
    pub is_damaged: bool,
    /// Charsets were named but none is known, so the text was read as UTF-8.
    pub is_unknown: bool,
}

/// `header` is the charset in `Content-Type`, and `own` the one that the document itself names.
///
/// A byte order mark overrules both. A header is often only a web server's default, so where just
/// one of the two says UTF-8, the bytes settle it.
pub fn decode<'a>(bytes: &'a [u8], header: Option<&str>, own: Option<&str>) -> Decoded<'a> {
    let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    let utf8 = encoding_rs::UTF_8;
    // ASCII is a part of UTF-8, which is what a sender that names it most often means.
    let is_ascii =
        |label: &&str| ["us-ascii", "ascii"].iter().any(|it| it.eq_ignore_ascii_case(label));
    let own = own.or(header.filter(is_ascii).map(|_| UTF_8));
    let named = match (header.and_then(known), own.and_then(known)) {
        (Some(header), Some(own)) if (header == utf8) != (own == utf8) => {
            let other = if header == utf8 { own } else { header };
            let is_utf8 = other.is_ascii_compatible() && str::from_utf8(bytes).is_ok();
            Some(if is_utf8 { utf8 } else { other })
        }
        (header, own) => header.or(own),
    };
    let (text, charset, is_damaged) = named.unwrap_or(utf8).decode(bytes);
    let is_unknown = named.is_none() && header.or(own).is_some();
    Decoded { text, charset: charset.name(), is_damaged, is_unknown }
}

/// For a header or a query, which cannot name a charset: UTF-8, or else HTTP's own Latin-1.
pub fn decode_unlabelled(bytes: &[u8]) -> Cow<'_, str> {
    decode(bytes, Some("ISO-8859-1"), Some(UTF_8)).text
}

/// The charset that an XML document declares, if it declares one.
pub fn xml_charset(bytes: &[u8]) -> Option<String> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(bytes.trim_ascii_start()).read_event()
    else {
        return None;
    };
    let label = String::from_utf8_lossy(&declaration.encoding()?.ok()?).to_ascii_uppercase();
    // .NET declares UTF-16 for any string; a declaration that can be read as ASCII is not in it.
    Some(if label.starts_with("UTF-16") { UTF_8.into() } else { label })
}

/// A parameter of a header such as `Content-Type`, whatever else is wrong with the header.
pub fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let (mut in_quotes, mut is_escaped) = (false, false);
    let ends_pair = |c: char| {
        in_quotes ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        // A header that was sent twice has been joined with a comma.
        !in_quotes && matches!(c, ';' | ',')
    };
    let mut pairs = header.split(ends_pair).skip(1).filter_map(|pair| pair.split_once('='));
    let value = pairs.find(|(found, _)| found.trim().eq_ignore_ascii_case(name))?.1.trim();
    let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
    unquoted.or(Some(value).filter(|value| !value.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_named_charset_is_used_and_the_bytes_settle_a_disagreement() {
        let (latin, utf8) = (Some("ISO-8859-1"), Some(UTF_8));
        for (bytes, header, own, want) in [
            ("Café".as_bytes(), None, None, "Café"),
            ("Café".as_bytes(), latin, None, "CafÃ©"),
            ("Café".as_bytes(), latin, utf8, "Café"),
            ("Café".as_bytes(), utf8, latin, "Café"),
            ("\u{feff}Café".as_bytes(), latin, None, "Café"),
            ("Café".as_bytes(), Some("US-ASCII"), None, "Café"),
            (b"Caf\xE9", latin, utf8, "Café"),
            (b"Caf\xE9", utf8, latin, "Café"),
            (b"Caf\xE9", Some("klingon"), latin, "Café"),
            (b"\xA4", Some("ISO-8859-15"), latin, "€"),
            (b"a\0b\0", Some("UTF-16LE"), utf8, "ab"),
        ] {
            let decoded = decode(bytes, header, own);
            assert_eq!((&*decoded.text, decoded.is_damaged), (want, false), "{header:?} {own:?}");
        }
        let damaged = decode(b"It\x92s", None, utf8);
        assert_eq!((&*damaged.text, damaged.is_damaged), ("It\u{fffd}s", true));
        assert!(decode(b"a", Some("klingon"), None).is_unknown);
    }

    #[test]
    fn a_sloppy_header_still_gives_its_charset() {
        for header in [
            "text/plain;CHARSET=\"latin1\"",
            "text/plain; charset=latin1;",
            "text/plain ; x; charset = latin1",
            "text/plain; charset=latin1, text/plain",
        ] {
            assert_eq!(parameter(header, "charset"), Some("latin1"), "{header}");
        }
        assert_eq!(parameter("text/plain; charset=", "charset"), None);
        assert_eq!(parameter(r#"form-data; filename="a\"; name=b"; name=c"#, "name"), Some("c"));
    }
}
