//! What tripline adds to CEL's timestamps: more forms to read, and patterns to write.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::TimeZone;

use super::Cause;
use super::meter::{Meter, OPERATION};
use super::value::Val;
use crate::problem::quoted;
use crate::sleep::zone_named;

/// As RFC 3339 text in UTC: a date, a date and time with no zone, or one with an offset such as
/// `+0200`. `None` for any other text.
pub(super) fn as_utc(text: &str) -> Option<String> {
    let pieces = Pieces::parse(text).ok().filter(|_| text.get(4..5) == Some("-"))?;
    match (pieces.offset(), pieces.time_zone_annotation()) {
        (None, None) => text.parse::<DateTime>().ok().map(|time| format!("{time}Z")),
        (Some(_), None) if text.rfind(['+', '-']) > text.rfind(':') => {
            text.parse::<Timestamp>().ok().map(|time| time.to_string())
        }
        _ => None,
    }
}

/// `zone` is a name, or an offset such as `+02:00`.
pub(super) fn format<'a>(
    time: &cel::Value,
    pattern: &str,
    zone: &str,
    meter: &Meter,
) -> Result<Val<'a>, Cause> {
    let cel::Value::Timestamp(time) = time else {
        return Err("`format` works on a string or a timestamp".into());
    };
    // One directive may be padded to 255 characters. Finding a zone that is misspelt is slow.
    meter.charge(10 * OPERATION + pattern.len() * 64)?;
    let zone: TimeZone = match zone.starts_with(['+', '-']) {
        true => DateTimeParser::new()
            .parse_time_zone(zone)
            .map_err(|_| format!("{} is not an offset", quoted(zone))),
        false => zone_named(zone).inspect_err(|_| drop(meter.charge(10_000 * OPERATION))),
    }?;
    let time =
        Timestamp::new(time.timestamp(), time.timestamp_subsec_nanos().min(999_999_999) as i32);
    let written = time.and_then(|time| strtime::format(pattern, &time.to_zoned(zone)));
    written.map(Val::text).map_err(|error| format!("`format` failed: {error}"))
}
