//! A schedule as it is written in a workflow file.
//!
//! Values stay plain text here, so that a mistake gets this crate's message and not a parser's.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Schedule, SpecError};

/// When to fire: exactly one of `cron`, `every`, `daily`, `weekly`, `monthly` and `once`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Schedule")]
pub struct Spec {
    /// Five cron fields, or six with seconds first, such as `*/15 9-17 * * MON-FRI`.
    pub cron: Option<String>,
    /// Elapsed time between fires, such as `11m`, counted from `starting` or else the publish.
    pub every: Option<String>,
    /// With `every`: `hour` starts the pattern again each hour.
    #[schemars(extend("enum" = ["hour", null]))]
    pub align: Option<String>,
    /// A local time of day, such as `09:30`.
    pub daily: Option<String>,
    /// Days of the week and a time, such as `{on: [mon, thu], at: "09:30"}`.
    pub weekly: Option<OnDays>,
    /// Days of the month and a time, such as `{on: [1, last], at: "09:30"}`.
    pub monthly: Option<OnDays>,
    /// One local date and time, such as `2027-03-14 02:30`.
    pub once: Option<String>,
    /// With `daily`, `weekly` or `monthly`: 2 means every second day, week or month.
    pub interval: Option<i64>,
    /// An IANA zone name, such as `Europe/Berlin`.
    pub timezone: Option<String>,
    /// The first local date, or date and time, on which it may fire.
    pub starting: Option<String>,
    /// The last local date, or date and time, on which it may fire.
    pub until: Option<String>,
    /// Delays each fire by up to this long, such as `30s`.
    pub jitter: Option<String>,
    /// Which missed times fire after an outage: `latest` (default), `all` or `skip`.
    #[schemars(extend("enum" = ["latest", "all", "skip", null]))]
    pub missed: Option<String>,
}

/// Some days, and a time on each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ScheduleDays")]
pub struct OnDays {
    /// A day, or a list of days.
    pub on: OneOrMany,
    /// A local time of day, such as `09:30`.
    pub at: String,
}

/// A day, or a list of days.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a day or a list of days, such as [mon, thu] or [1, last]")]
#[schemars(inline)]
pub enum OneOrMany {
    One(Day),
    Many(Vec<Day>),
}

/// A weekday's name, a day of the month, or `last`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Day {
    Number(i64),
    Name(String),
}

impl OneOrMany {
    pub(crate) fn words(&self) -> impl Iterator<Item = String> {
        let days = match self {
            Self::One(day) => std::slice::from_ref(day),
            Self::Many(days) => days,
        };
        days.iter().map(|day| match day {
            Day::Number(number) => number.to_string(),
            Day::Name(name) => name.trim().to_owned(),
        })
    }
}

impl Spec {
    /// Checks all that can be known without a clock. A missing `timezone` is no error here.
    pub fn validate(&self) -> Result<(), SpecError> {
        Schedule::new(self, Timestamp::UNIX_EPOCH, Some("UTC")).map(drop)
    }

    /// Whether the fire times depend on a zone and none is named.
    pub fn needs_zone(&self) -> bool {
        let only_elapsed = self.every.is_some()
            && self.align.is_none()
            && self.starting.is_none()
            && self.until.is_none();
        self.timezone.is_none() && !only_elapsed
    }
}
