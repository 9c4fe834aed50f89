//! Reads the times that polled items carry.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Rank;

/// The years 2001 to 2096, in nanoseconds. A number outside them is no Unix time.
const UNIX_TIMES: std::ops::Range<i128> = 10_i128.pow(18)..4 * 10_i128.pow(18);
#[rustfmt::skip]
const CREATED_FIELDS: [&str; 7] = [
    "created_at", "createdAt", "created", "created_time", "createdTime", "createdDateTime",
    "date_created",
];

fn latest(rank: Rank, of_text: fn(&str) -> Option<Timestamp>) -> Option<Timestamp> {
    match rank {
        Rank::Time(time) => Some(time),
        Rank::Number(billionths) => {
            // It counts seconds or milliseconds.
            let nanos =
                [billionths, billionths / 1000].into_iter().find(|it| UNIX_TIMES.contains(it));
            Timestamp::from_nanosecond(nanos?).ok()
        }
        Rank::Text(text) => of_text(&text),
        Rank::List(parts) => parts.into_iter().filter_map(|part| latest(part, of_text)).max(),
        Rank::Unknown => None,
    }
}

pub(super) fn instant(value: &Value) -> Option<Timestamp> {
    latest(Rank::of(value), |_| None)
}

/// A time with no zone is read as UTC, so it compares only with others of its source.
pub(super) fn instant_or_local(value: &Value) -> Option<Timestamp> {
    latest(Rank::of(value), |text| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

/// The value with each time that is text written in one way.
pub(super) fn normalized(value: &Value) -> Value {
    match value {
        Value::Array(parts) => parts.iter().map(normalized).collect(),
        Value::String(_) if !matches!(Rank::of(value), Rank::Number(_)) => {
            instant_or_local(value).map_or_else(|| value.clone(), |time| time.to_string().into())
        }
        _ => value.clone(),
    }
}

pub(super) fn created(payload: &str) -> Option<Timestamp> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(payload).ok()?;
    let field = CREATED_FIELDS.iter().find_map(|name| fields.get(*name))?;
    instant(&serde_json::from_str(field.get()).ok()?)
}
