//! Reads the small values of a schedule: durations, times, dates and names.

use jiff::civil::{Date, Time};

use crate::error::{SpecError, quoted};

/// Sunday first, as cron numbers them.
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(crate) const UNITS: [(char, &str, i64); 4] =
    [('d', "day", 86_400), ('h', "hour", 3_600), ('m', "minute", 60), ('s', "second", 1)];

const MAX_SECONDS: i64 = 36_500 * 86_400;

/// Digits only: `str::parse` would also take a sign.
pub(crate) fn number(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// The position of the name that `text` spells, in full or by its first three letters or more.
pub(crate) fn position(names: &[&str], text: &str) -> Option<u32> {
    let spells = |name: &&str| name.get(..text.len()).is_some_and(|n| n.eq_ignore_ascii_case(text));
    names.iter().position(spells).filter(|_| text.len() >= 3).map(|index| index as u32)
}

/// A duration such as `1h30m`, in seconds.
pub(crate) fn seconds(field: &'static str, text: &str) -> Result<i64, SpecError> {
    let term = |term: &str| {
        UNITS.iter().find_map(|(letter, _, unit)| {
            Some(i64::from(number(term.strip_suffix(*letter)?.trim())?) * unit)
        })
    };
    let total = text
        .trim()
        .split_inclusive(char::is_alphabetic)
        .try_fold(0_i64, |total, text| Some(total.saturating_add(term(text)?)));
    match total.filter(|_| !text.trim().is_empty()) {
        Some(total @ ..=MAX_SECONDS) => Ok(total),
        Some(_) => Err(SpecError::new(field, "this is over 100 years", "use `36500d` or less")),
        None => Err(SpecError::new(
            field,
            format!("{} is not a duration", quoted(text)),
            "write whole seconds, minutes, hours or days, such as `30s`, `5m`, `1h30m` or `2d`",
        )),
    }
}

pub(crate) fn time(field: &'static str, text: &str) -> Result<Time, SpecError> {
    read_time(text.trim()).ok_or_else(|| {
        SpecError::new(
            field,
            format!("{} is not a time of day", quoted(text)),
            "use the 24-hour clock, from `00:00` to `23:59`, with seconds if you need them",
        )
    })
}

fn read_time(text: &str) -> Option<Time> {
    let part = |text| i8::try_from(number(text)?).ok();
    let (hour, rest) = text.split_once(':')?;
    let (minute, second) = rest.split_once(':').unwrap_or((rest, "00"));
    if minute.len() != 2 || second.len() != 2 {
        return None;
    }
    Time::new(part(hour)?, part(minute)?, part(second)?, 0).ok()
}

/// A local date, with a time if one is written. An offset is refused rather than ignored.
pub(crate) fn date(field: &'static str, text: &str) -> Result<(Date, Option<Time>), SpecError> {
    let read = |text: &str| {
        let (date, time) = match text.split_once([' ', 'T']) {
            Some((date, time)) => (date, Some(read_time(time.trim())?)),
            None => (text, None),
        };
        let date = Date::strptime("%Y-%m-%d", date).ok()?;
        (1970..9999).contains(&date.year()).then_some((date, time))
    };
    read(text.trim()).ok_or_else(|| {
        SpecError::new(
            field,
            format!("{} is not a local date and time between 1970 and 9998", quoted(text)),
            "write it as `2027-03-14 09:30`, with no `Z` or offset: `timezone` gives the zone",
        )
    })
}
