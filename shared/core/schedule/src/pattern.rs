//! Turns local dates and times of day into instants, across clock changes.
//!
//! Invariant: a pattern is only ever searched at one fixed offset, between two changes.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::clock::{DAY, TimesOfDay, second_of_day};
use crate::days::{Days, dates_from};
use crate::zone::{next_change, resolve};

pub(crate) const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// Ends the search for a pattern that only ever matches inside a gap: 50 years of summer time.
const SEARCH_CHANGES: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub clock: TimesOfDay,
    pub days: Days,
    pub change: ClockChange,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ClockChange {
    /// A skipped time fires at the gap's end, and a repeated one the first time.
    Once,
    /// Fires whenever the local clock matches: never in a gap, twice in a repeated hour.
    Follow,
}

impl Pattern {
    /// The first fire at or after `from`, a whole second.
    pub(crate) fn next(&self, zone: &TimeZone, from: Timestamp) -> Option<Timestamp> {
        match self.change {
            ClockChange::Once => self.next_once(zone, from),
            ClockChange::Follow => self.next_following(zone, from),
        }
    }

    fn next_once(&self, zone: &TimeZone, from: Timestamp) -> Option<Timestamp> {
        // The offset is that of a second earlier, so that a search from the very end of a gap still
        // finds the local times that were skipped.
        let first_on_old_clock = |time: Timestamp| {
            let offset = zone.to_offset(time.checked_sub(SECOND).ok()?);
            resolve(zone, self.next_local(offset.to_datetime(time))?)
        };
        let found = first_on_old_clock(from)?;
        if found >= from {
            return Some(found);
        }
        // `from` is in the second pass of a repeated hour, whose times have already fired.
        first_on_old_clock(next_change(zone, found)?)
    }

    fn next_following(&self, zone: &TimeZone, mut from: Timestamp) -> Option<Timestamp> {
        for _ in 0..SEARCH_CHANGES {
            let offset = zone.to_offset(from);
            let found = offset.to_timestamp(self.next_local(offset.to_datetime(from))?).ok()?;
            match next_change(zone, from) {
                Some(change) if change <= found => from = change,
                _ => return Some(found),
            }
        }
        None
    }

    fn next_local(&self, from: DateTime) -> Option<DateTime> {
        let today = Some(from.date())
            .filter(|date| self.days.includes(*date))
            .and_then(|date| Some((date, self.clock.first_from(second_of_day(from.time()))?)));
        let (date, second) = today.or_else(|| {
            self.days.first_from(from.date().tomorrow().ok()?).zip(self.clock.first_from(0))
        })?;
        DateTime::from(date).checked_add(SignedDuration::from_secs(second.into())).ok()
    }

    /// How many fires lie in `from..end`. The cost follows the days, not the fires.
    pub(crate) fn count(&self, zone: &TimeZone, mut from: Timestamp, end: Timestamp) -> u64 {
        let mut count = 0;
        // Only the first fire after a change is special; the rest, up to the next, are plain.
        while let Some(first) = self.next(zone, from).filter(|first| *first < end) {
            from = next_change(zone, first).map_or(end, |change| change.min(end));
            let offset = zone.to_offset(first);
            count +=
                1 + self.count_local(offset.to_datetime(first + SECOND), offset.to_datetime(from));
        }
        count
    }

    fn count_local(&self, from: DateTime, end: DateTime) -> u64 {
        let on_day = |date| {
            let first = if date == from.date() { second_of_day(from.time()) } else { 0 };
            let end = if date == end.date() { second_of_day(end.time()) } else { DAY };
            u64::from(self.clock.count_before(end) - self.clock.count_before(first))
        };
        dates_from(from.date())
            .take_while(|date| *date <= end.date())
            .filter(|date| self.days.includes(*date))
            .map(on_day)
            .sum()
    }
}
