//! Finds zones by name, and settles what a fixed local time means when clocks change.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};

use crate::error::{SpecError, quoted};

pub fn find(name: &str) -> Result<TimeZone, SpecError> {
    // Not the system's data, which may differ between the machine that checks and the one that fires.
    let database = TimeZoneDatabase::bundled();
    database.get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let help = match closest(&database, name) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "use an IANA name such as `Europe/Berlin`, `America/New_York` or `UTC`".into(),
        };
        SpecError::new("timezone", format!("unknown time zone {}", quoted(name)), help)
    })
}

fn closest(database: &TimeZoneDatabase, name: &str) -> Option<String> {
    // `UTC+2` resembles `Etc/GMT+2`, which means the opposite.
    if name.len() > 64 || name.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let wanted = name.trim().to_lowercase().replace(' ', "_");
    let city = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
    database
        .available()
        .map(|known| {
            let lower = known.as_str().to_lowercase();
            let distance = strsim::damerau_levenshtein(&city(&wanted), &city(&lower));
            (distance, strsim::damerau_levenshtein(&wanted, &lower), known.to_string())
        })
        .min()
        .filter(|(distance, ..)| *distance <= city(&wanted).len() / 4)
        .map(|(.., known)| known)
}

/// A time in a gap is the gap's end; a repeated one is its first occurrence.
pub fn resolve(zone: &TimeZone, local: DateTime) -> Option<Timestamp> {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
            offset.to_timestamp(local).ok()
        }
        AmbiguousOffset::Gap { after, .. } => next_change(zone, after.to_timestamp(local).ok()?),
    }
}

/// The first change of the zone's clocks strictly after `time`.
pub(crate) fn next_change(zone: &TimeZone, time: Timestamp) -> Option<Timestamp> {
    zone.following(time).next().map(|transition| transition.timestamp())
}
