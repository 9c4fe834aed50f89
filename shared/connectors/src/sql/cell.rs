//! One value, as a database gives it or is given it, and its form in an event.
//!
//! Invariant: no digit is lost, here or in whatever reads the event's numbers as doubles.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cell {
    Null,
    Bool(bool),
    /// An integer or a decimal, in the database's digits.
    Exact(String),
    Text(String),
    Bytes(Vec<u8>),
    /// JSON text. Floats come this way too.
    Json(String),
    Date(Date),
    /// A time with no zone.
    Local(DateTime),
    Instant(Timestamp),
}

impl Cell {
    pub fn from_json(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => Self::Exact(number.to_string()),
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(_) | Value::Object(_) => Self::Json(value.to_string()),
        }
    }

    pub fn float(value: impl Serialize) -> Self {
        Self::Json(serde_json::to_string(&value).unwrap_or_default())
    }

    /// What a database reads back as this value. Bytes are in base64.
    pub fn text(&self) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(flag) => flag.to_string(),
            Self::Exact(text) | Self::Text(text) | Self::Json(text) => text.clone(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Self::Date(date) => date.to_string(),
            Self::Local(time) => time.to_string(),
            Self::Instant(time) => time.to_string(),
        })
    }

    pub fn write_json(&self, json: &mut String) {
        match self {
            Self::Bool(flag) => json.push_str(if *flag { "true" } else { "false" }),
            Self::Json(text) => json.push_str(text),
            Self::Exact(digits) if is_safe_number(digits) => json.push_str(digits),
            other => json.push_str(&Value::from(other.text()).to_string()),
        }
    }

    /// As a row's id or version. A fraction has a double's spelling, so that the row stays the
    /// same one whether its column writes 19.9 or 19.90.
    pub fn identity(&self) -> Value {
        let mut json = String::new();
        self.write_json(&mut json);
        match serde_json::from_str(&json).unwrap_or(Value::String(json)) {
            Value::Number(number) if number.is_f64() => number.as_f64().into(),
            value => value,
        }
    }

    /// `offset` is that of times with no zone.
    pub fn instant(&self, offset: Offset) -> Option<Timestamp> {
        match self {
            Self::Date(date) => offset.to_timestamp((*date).into()).ok(),
            Self::Local(time) => offset.to_timestamp(*time).ok(),
            Self::Instant(time) => Some(*time),
            _ => None,
        }
    }
}

/// Whether `digits` is a 64-bit integer, or a decimal that a double gives back unchanged.
fn is_safe_number(digits: &str) -> bool {
    let Ok(number) = digits.parse::<Number>() else { return false };
    if !digits.contains(['.', 'e', 'E']) {
        return number.is_i64() || number.is_u64();
    }
    let shortest = if digits.contains('.') { digits.trim_end_matches('0') } else { digits };
    let significant = shortest.trim_start_matches(['-', '0', '.']);
    significant.bytes().filter(u8::is_ascii_digit).count() <= f64::DIGITS as usize
        && (significant.is_empty() || number.as_f64().is_some_and(f64::is_normal))
}
