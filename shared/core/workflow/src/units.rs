//! Durations, sizes and rates as the file writes them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::problem::quoted;

const DAY_MS: u64 = 86_400_000;
/// Largest first, in milliseconds.
const UNITS: [(&str, u64); 5] =
    [("d", DAY_MS), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
/// Ten years, so that adding a duration to a date cannot overflow.
const MAX_DAYS: u64 = 3_653;
pub(crate) const LONGEST_DURATION: Duration = Duration::from_millis(MAX_DAYS * DAY_MS);
const MAX_RATE: u32 = 10_000;

/// Reads `500ms`, `30s`, `5m`, `1h30m` or `2d`, up to ten years.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let malformed = || {
        format!("{} is not a duration; write one like 500ms, 30s, 5m, 1h30m or 2d", quoted(text))
    };
    let mut rest = text.trim();
    if rest.is_empty() {
        return Err(malformed());
    }
    // Consuming the table as we go allows each unit once, largest first.
    let mut units = UNITS.iter();
    let mut total = 0u64;
    while !rest.is_empty() {
        let (digits, tail) = split_while(rest, |c| c.is_ascii_digit());
        let (unit, tail) = split_while(tail, |c| c.is_ascii_alphabetic());
        let (_, millis) = units
            .find(|(name, _)| *name == unit)
            .filter(|_| !digits.is_empty())
            .ok_or_else(malformed)?;
        total = total.saturating_add(digits.parse().unwrap_or(u64::MAX).saturating_mul(*millis));
        rest = tail.trim_start();
    }
    if total > MAX_DAYS * DAY_MS {
        return Err(format!("{} is too long; the limit is 10 years ({MAX_DAYS}d)", quoted(text)));
    }
    Ok(Duration::from_millis(total))
}

/// Writes a duration as [`parse_duration`] reads it, to the millisecond.
pub fn format_duration(duration: Duration) -> String {
    let mut left = duration.as_millis();
    let mut text = String::new();
    for (unit, millis) in UNITS {
        let count = left / u128::from(millis);
        left %= u128::from(millis);
        if count > 0 {
            text += &format!("{count}{unit}");
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

/// Writes a size as a file would, in the largest unit that divides it.
pub fn format_size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{}MB", bytes >> 20),
        10.. => format!("{}KB", bytes >> 10),
        _ => format!("{bytes}B"),
    }
}

/// The greatest `max_payload`, and its default.
pub(crate) const LARGEST_PAYLOAD: usize = 4 << 20;

/// Reads a trigger's or a plan's `max_payload`: `512B`, `100KB` or `4MB`, in units of 1,024.
pub fn parse_max_payload(text: &str) -> Result<usize, String> {
    let malformed = || format!("{} is not a size; write one like 512B, 100KB or 4MB", quoted(text));
    let (digits, unit) = split_while(text.trim(), |c| c.is_ascii_digit());
    let bytes: usize = match unit.trim_start().to_ascii_uppercase().as_str() {
        _ if digits.is_empty() => return Err(malformed()),
        "" | "B" => 1,
        "KB" => 1 << 10,
        "MB" => 1 << 20,
        _ => return Err(malformed()),
    };
    match digits.parse().unwrap_or(usize::MAX).saturating_mul(bytes) {
        size @ 1..=LARGEST_PAYLOAD => Ok(size),
        _ => Err("`max_payload` must be from 1B to 4MB".into()),
    }
}

fn split_while(text: &str, keep: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

/// No more than `count` starts in any span of `per`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Rate {
    pub count: u32,
    pub per: Duration,
}

impl FromStr for Rate {
    type Err = String;

    /// Reads `10/1m`, or `10/m`.
    fn from_str(text: &str) -> Result<Self, String> {
        let malformed =
            || format!("{} is not a rate; write a count and a duration, like 10/1m", quoted(text));
        let (count, per) = text.split_once('/').ok_or_else(malformed)?;
        let count: u64 = count.trim().parse().map_err(|_| malformed())?;
        let per = match UNITS.iter().find(|(unit, _)| *unit == per.trim()) {
            Some((_, millis)) => Duration::from_millis(*millis),
            None => parse_duration(per)?,
        };
        if per.is_zero() {
            return Err(malformed());
        }
        match u32::try_from(count) {
            Ok(count @ 1..=MAX_RATE) => Ok(Rate { count, per }),
            _ => Err(format!("the count in the rate {} must be from 1 to 10,000", quoted(text))),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, format_duration(self.per))
    }
}
