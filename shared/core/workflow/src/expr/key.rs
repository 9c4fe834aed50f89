//! Turns a value into the text of an id or a key.
//!
//! Invariant: two values share a key only if they are equal once numbers and booleans are read as text.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Cause, MAX_EXACT_DOUBLE, digits};

pub(super) fn canonical(value: Value) -> Result<String, Cause> {
    let empty = |what: &str| Err(format!("it gives {what}, which cannot be an id or a key"));
    match as_texts(value)? {
        Value::String(text) if text.is_empty() => empty("an empty string"),
        Value::Array(items) if items.is_empty() => empty("an empty list"),
        Value::Object(fields) if fields.is_empty() => empty("an empty map"),
        Value::String(text) if !could_pass_for_json(&text) => Ok(text),
        other => Ok(other.to_string()),
    }
}

/// The keys that release 0.1.0 may have made in this one's place, if it rounded a number in it.
pub fn rounded_keys(key: &str) -> Vec<String> {
    static LONG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("-?[0-9][0-9.]{16,}([eE][+-]?[0-9]+)?").expect("it is valid"));
    if key.bytes().filter(u8::is_ascii_digit).count() <= 15 {
        return Vec::new();
    }
    let rounded = |write: fn(f64) -> String| {
        let round = |number: &Captures| {
            let text = &number[0];
            match text.parse::<f64>() {
                Ok(double) if text.parse::<u64>().is_err() && text.parse::<i64>().is_err() => {
                    write(double)
                }
                _ => text.to_owned(),
            }
        };
        LONG.replace_all(key, round).into_owned()
    };
    // `string()` wrote no exponent, and a bare number had one if it was small.
    let bare = |it: f64| if it.abs() < 1.0 { Value::from(it).to_string() } else { it.to_string() };
    let mut keys = vec![rounded(|it| it.to_string()), rounded(bare)];
    keys.dedup();
    keys.retain(|rounded| rounded != key);
    keys
}

/// Such a string is quoted, which keeps it apart from the list or map that it spells.
fn could_pass_for_json(text: &str) -> bool {
    text.starts_with(['[', '{', '"']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The value with each number and boolean as a string, and each map sorted.
fn as_texts(value: Value) -> Result<Value, Cause> {
    Ok(match value {
        Value::Null => {
            return Err(
                "it gives null, or something that holds null, which cannot be an id or a key"
                    .into(),
            );
        }
        Value::Bool(flag) => flag.to_string().into(),
        Value::Number(number) => {
            let double = digits::nearest_double(&number);
            match digits::beyond_a_double(&number) {
                Some(text) => text.into(),
                // It may be the result of arithmetic, or have been rounded by its sender.
                None if double.abs() > MAX_EXACT_DOUBLE => {
                    return Err(
                        "it gives a number too large to be exact; have it sent as a string".into(),
                    );
                }
                None if double.fract() == 0.0 => (double as i64).to_string().into(),
                None => Value::from(double).to_string().into(),
            }
        }
        Value::String(_) => value,
        Value::Array(items) => items.into_iter().map(as_texts).collect::<Result<_, _>>()?,
        Value::Object(mut fields) => {
            fields.sort_keys();
            fields
                .into_iter()
                .map(|(name, field)| Ok((name, as_texts(field)?)))
                .collect::<Result<_, Cause>>()?
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_number_has_the_spellings_that_the_release_gave_it() {
        let cases: [(&str, &[&str]); 9] = [
            ("1798880000.123456789", &["1798880000.1234567"]),
            (r#"["a","-1798880000.123456789"]"#, &[r#"["a","-1798880000.1234567"]"#]),
            ("0.000001234567890123456789", &["0.0000012345678901234567", "1.2345678901234567e-6"]),
            ("1.2345678901234567891e+3", &["1234.567890123457"]),
            ("1.2345678901234567891E25", &["12345678901234568000000000"]),
            ("-9223372036854775809", &["-9223372036854776000"]),
            ("-9223372036854775808", &[]),
            ("18446744073709551615", &[]),
            ("19.9", &[]),
        ];
        for (key, want) in cases {
            assert_eq!(rounded_keys(key), want, "{key}");
        }
    }
}
