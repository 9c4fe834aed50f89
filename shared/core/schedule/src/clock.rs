//! The times of day at which a pattern fires, as seconds since midnight.
//!
//! The `cron` crate sees only lists of numbers that were checked here, and one day with no zone:
//! its own dialect, day rules and handling of clock changes all differ from Debian's.

use std::collections::BTreeSet;

use chrono::DateTime;
use cron::TimeUnitSpec;
use jiff::civil::Time;

use crate::SpecError;

pub(crate) const HOUR: u32 = 3_600;
pub(crate) const DAY: u32 = 24 * HOUR;

#[derive(Clone, Debug)]
pub(crate) enum TimesOfDay {
    /// Each combination of some hours, minutes and seconds.
    Fields(Box<cron::Schedule>),
    /// The same seconds of each hour, in order. Cron cannot say "every 90 seconds".
    Hourly(Vec<u32>),
}

impl TimesOfDay {
    pub(crate) fn fields(
        hours: &BTreeSet<u32>,
        minutes: &BTreeSet<u32>,
        seconds: &BTreeSet<u32>,
    ) -> Result<Self, SpecError> {
        let list =
            |set: &BTreeSet<u32>| set.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        format!("{} {} {} * * *", list(seconds), list(minutes), list(hours))
            .parse()
            .map(|fields| Self::Fields(Box::new(fields)))
            .map_err(|error| SpecError { field: "cron", message: error.to_string(), help: None })
    }

    pub(crate) fn at(time: Time) -> Result<Self, SpecError> {
        let only = |value: i8| BTreeSet::from([value as u32]);
        Self::fields(&only(time.hour()), &only(time.minute()), &only(time.second()))
    }

    /// Each `step` seconds from `minute`, starting again when the hour comes round.
    pub(crate) fn hourly(minute: u32, step: u32) -> Self {
        let mut marks: Vec<_> =
            (0..HOUR).step_by(step as usize).map(|since| (minute * 60 + since) % HOUR).collect();
        marks.sort_unstable();
        Self::Hourly(marks)
    }

    /// The day's first time at or after `second`.
    pub(crate) fn first_from(&self, second: u32) -> Option<u32> {
        let found = match self {
            Self::Fields(fields) => {
                // The second day of 1970, so that the second before its midnight is in range.
                let before = DateTime::from_timestamp(i64::from(DAY + second) - 1, 0)?;
                u32::try_from(fields.after(&before).next()?.timestamp()).ok()? - DAY
            }
            Self::Hourly(marks) => {
                let index = self.count_before(second) as usize;
                (index / marks.len()) as u32 * HOUR + marks[index % marks.len()]
            }
        };
        (found < DAY).then_some(found)
    }

    /// How many of the day's times are before `second`.
    pub(crate) fn count_before(&self, second: u32) -> u32 {
        match self {
            Self::Fields(fields) => {
                let count = rank(fields.seconds(), second % 60, 1, 0);
                let per_minute = fields.seconds().count();
                let count = rank(fields.minutes(), second / 60 % 60, per_minute, count);
                rank(fields.hours(), second / HOUR, per_minute * fields.minutes().count(), count)
            }
            Self::Hourly(marks) => {
                let this_hour = marks.partition_point(|mark| *mark < second % HOUR);
                second / HOUR * marks.len() as u32 + this_hour as u32
            }
        }
    }
}

/// Counts `each` time for every earlier value of a field, and `within` for the current one.
fn rank(field: &impl TimeUnitSpec, current: u32, each: u32, within: u32) -> u32 {
    let earlier = field.iter().take_while(|value| *value < current).count() as u32;
    earlier * each + if field.includes(current) { within } else { 0 }
}

pub(crate) fn second_of_day(time: Time) -> u32 {
    time.duration_since(Time::midnight()).as_secs() as u32
}
