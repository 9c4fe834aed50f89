//! Reads dates as feeds and mail write them: RFC 3339, RFC 822 and the usual departures from both.
//!
//! A time with no zone is UTC. One that could be read in two ways is no date at all, which is why
//! `jiff`'s RFC 2822 parser is not used: it takes any zone that it does not know for UTC.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::Offset;

/// For text in upper case. `%y` comes first, since `%Y` would take `27` for the year 27.
const DAYS: [&str; 10] = [
    "%d %b %y",
    "%d %b %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%Y-%m-%d",
    "%b %d %Y",
    "%b %dST %Y",
    "%b %dND %Y",
    "%b %dRD %Y",
    "%b %dTH %Y",
];
const TIMES: [&str; 5] = [" %H:%M:%S%.f", " %H:%M", " %I:%M %p", " %I:%M:%S %p", ""];
const OFFSETS: [&str; 2] = [" %z", ""];
/// As C's `asctime` writes it.
const YEAR_LAST: [&str; 2] = ["%b %d %H:%M:%S %z %Y", "%b %d %H:%M:%S %Y"];

static FORMATS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let with = |day| TIMES.map(|time| OFFSETS.map(|offset| format!("{day}{time}{offset}")));
    DAYS.into_iter().flat_map(with).flatten().chain(YEAR_LAST.map(String::from)).collect()
});

/// RFC 822's names, and others that have one usual meaning.
const ZONES: [(&str, &[&str]); 14] = [
    ("-0800", &["PST"]),
    ("-0700", &["PDT", "MST"]),
    ("-0600", &["MDT", "CST"]),
    ("-0500", &["CDT", "EST"]),
    ("-0400", &["EDT"]),
    ("+0000", &["GMT", "UTC", "UT", "Z"]),
    ("+0100", &["CET", "BST", "WEST"]),
    ("+0200", &["CEST", "EET"]),
    ("+0300", &["EEST", "MSK"]),
    ("+0900", &["JST", "KST"]),
    ("+1000", &["AEST"]),
    ("+1100", &["AEDT"]),
    ("+1200", &["NZST"]),
    ("+1300", &["NZDT"]),
];

/// Longer text is no date, and is not worth trying.
const MAX_LENGTH: usize = 100;

pub fn parse(text: &str) -> Option<Timestamp> {
    let text = Some(text.trim()).filter(|text| text.len() <= MAX_LENGTH)?;
    let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc).or_else(|| {
        let text = text.to_ascii_uppercase();
        let words = text.split('(').next()?.split(|c: char| c == ',' || c.is_whitespace());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).map(usual).collect();
        // The first word may be the day's name, in any language, and is often wrong.
        let has_name = words.first()?.starts_with(char::is_alphabetic);
        let without_name = has_name.then(|| read(&words[1..].join(" "))).flatten();
        without_name.or_else(|| read(&words.join(" ")))
    })
}

fn read(text: &str) -> Option<Timestamp> {
    let read = FORMATS.iter().find_map(|format| strtime::parse(format, text).ok())?;
    read.offset().unwrap_or(Offset::UTC).to_timestamp(read.to_datetime().ok()?).ok()
}

/// A month as three letters, and a zone as `+HHMM`.
fn usual(word: &str) -> String {
    if let Some((offset, _)) = ZONES.iter().find(|(_, names)| names.contains(&word)) {
        return (*offset).into();
    }
    let offset = word.trim_start_matches("GMT").trim_start_matches("UTC").replace(':', "");
    let is_month = |start: &&str| {
        word.chars().all(|c| c.is_alphabetic() || c == '.') && strtime::parse("%b", start).is_ok()
    };
    match offset.split_at_checked(1) {
        Some((sign @ ("+" | "-"), hours)) if hours.len() <= 2 => format!("{sign}{hours:0>2}00"),
        Some((sign @ ("+" | "-"), clock)) => format!("{sign}{clock:0>4}"),
        _ => word.get(..3).filter(is_month).unwrap_or(word).into(),
    }
}
