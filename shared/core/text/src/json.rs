//! Checks JSON text without building it, and mends the one fault that is common in it.
//!
//! Invariant: `serde_json` can parse whatever [`check`] or [`salvage`] returns into a `Value`.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr2};
use serde::de::IgnoredAny;
use serde_json::Value;

/// The deepest nesting that is taken. Inside a run's record, more might be too deep to read back.
pub const MAX_DEPTH: usize = 64;

/// `serde_json` reads an object with such a name as a wrapper of its own, not as data.
pub const RESERVED_PREFIX: &str = "$serde_json::private::";

/// The longest reserved name, with each character escaped.
const MAX_RESERVED_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("names that begin with `{RESERVED_PREFIX}` are reserved")]
    Reserved,
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

/// The text as it is, but [mended](mend), if it is JSON of at most [`MAX_DEPTH`] levels.
pub fn check(text: &str) -> Result<Cow<'_, str>, Error> {
    check_within(text, MAX_DEPTH)
}

pub fn check_within(text: &str, levels: usize) -> Result<Cow<'_, str>, Error> {
    if let Some((_, flaw)) = flaws(text, levels).next() {
        return Err(flaw);
    }
    serde_json::from_str::<IgnoredAny>(text)?;
    Ok(mend(text))
}

/// As [`check`] for a listing, where one odd item must not stop the others. What is nested too
/// deeply becomes a string of its own text, and a reserved name gets a `_` before it.
pub fn salvage(text: &str) -> serde_json::Result<String> {
    serde_json::from_str::<IgnoredAny>(text)?;
    let text = mend(text);
    let (mut whole, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, flaw) in flaws(&text, MAX_DEPTH) {
        whole += &text[copied..range.start];
        copied = range.end;
        whole += &match flaw {
            Error::TooDeep => Value::from(&text[range]).to_string(),
            _ => text[range].replacen('"', "\"_", 1),
        };
    }
    Ok(whole + &text[copied..])
}

/// The value in an API's answer, which is always meant to be UTF-8.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_str(&salvage(&crate::decode(bytes, None, None).text)?)
}

/// Each list or object past `levels`, and each reserved name outside those.
fn flaws(text: &str, levels: usize) -> impl Iterator<Item = (Range<usize>, Error)> {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0_usize);
    std::iter::from_fn(move || {
        let mut deep_from = None;
        while let Some(byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b'[' | b'{' => {
                    deep_from = deep_from.or((depth == levels).then_some(start));
                    depth += 1;
                }
                b']' | b'}' => {
                    depth = depth.saturating_sub(1);
                    if deep_from.is_some() && depth == levels {
                        break;
                    }
                }
                b'"' => {
                    let Some(end) = closing_quote(bytes, at) else { break };
                    at = end + 1;
                    let is_name = || text[at..].trim_start().starts_with(':');
                    if deep_from.is_none() && is_reserved(&text[start..at]) && is_name() {
                        return Some((start..at, Error::Reserved));
                    }
                }
                _ => {}
            }
        }
        deep_from.map(|start| (start..at, Error::TooDeep))
    })
}

fn closing_quote(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

fn is_reserved(string: &str) -> bool {
    string[1..].starts_with(['$', '\\'])
        && string.len() <= MAX_RESERVED_BYTES
        && serde_json::from_str::<String>(string).is_ok_and(|it| it.starts_with(RESERVED_PREFIX))
}

/// Puts U+FFFD for each half of a surrogate pair that stands alone.
///
/// JavaScript, Java and Python all write one when they cut a string in the middle of an emoji.
pub fn mend(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.as_bytes().get(at..).and_then(|rest| memchr(b'\\', rest)) {
        at += found;
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn half_an_emoji_becomes_a_replacement_character() {
        for (text, want) in [
            (r#""cut short \ud83d""#, "cut short \u{fffd}"),
            (r#""\uDE80 \ud83d\ud83d\ude80 é""#, "\u{fffd} \u{fffd}🚀 é"),
            (r#""\\ud83d \ud83d\n""#, "\\ud83d \u{fffd}\n"),
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), want, "{text}");
        }
        assert_eq!(parse(br#"{"\ud83d": 1}"#).unwrap(), json!({"\u{fffd}": 1}));
        assert!(matches!(mend(r#""\ud83d\ude80""#), Cow::Borrowed(_)));
    }

    #[test]
    fn what_a_value_would_misread_is_refused() {
        for name in ["$serde_json::private::Number", r"\u0024serde_json::private::RawValue"] {
            assert!(matches!(check(&format!(r#"[{{"{name}" : "1"}}]"#)), Err(Error::Reserved)));
            assert!(check(&format!(r#"{{"a": "{name}"}}"#)).is_ok());
        }
        let nested = |levels| "[".repeat(levels) + r#""[\"[", 1.5"# + &"]".repeat(levels);
        assert!(check(&nested(MAX_DEPTH)).is_ok());
        assert!(matches!(check(&nested(MAX_DEPTH + 1)), Err(Error::TooDeep)));
    }

    #[test]
    fn a_listing_loses_nothing_to_one_odd_item() {
        let deep = "[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH);
        let listing = format!(r#"[{deep}, {{"{RESERVED_PREFIX}Number": "x"}}, 7]"#);
        let value = parse(listing.as_bytes()).unwrap();
        assert_eq!(value.pointer(&"/0".repeat(MAX_DEPTH)).unwrap(), "[]");
        assert_eq!(
            [&value[1]["_$serde_json::private::Number"], &value[2]],
            [&json!("x"), &json!(7)]
        );
    }
}
