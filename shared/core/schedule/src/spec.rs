//! A schedule as it is written in a workflow file.
//!
//! Values stay plain text here, so that a mistake gets this crate's message and not a parser's.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::except::Exceptions;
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
    /// Local dates on which it does not fire, or a var that holds them: `"{{ vars.holidays }}"`.
    pub except: Option<Except>,
    /// With `except`: fires on the `next` or the `previous` day that is not excepted instead.
    #[serde(rename = "move")]
    #[schemars(extend("enum" = ["next", "previous", null]))]
    pub moves: Option<String>,
}

/// A list of dates, one date, or a var.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of dates, such as [2027-12-24, 2027-12-25]")]
#[schemars(inline)]
pub enum Except {
    Dates(Vec<String>),
    Word(String),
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

    /// The var that `except` names. Until its dates are put in its place, no day is excepted.
    pub fn var(&self) -> Option<&str> {
        let Some(Except::Word(word)) = &self.except else { return None };
        let inner = word.trim().strip_prefix("{{").and_then(|it| it.strip_suffix("}}"));
        let field = inner.unwrap_or(word).trim().strip_prefix("vars")?;
        let name =
            field.strip_prefix('.').or_else(|| field.strip_prefix("['")?.strip_suffix("']"))?;
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        (is_name && !name.is_empty()).then_some(name)
    }

    /// With the value of that var in its place.
    pub fn with_var<'de>(&self, value: impl Deserializer<'de>) -> Result<Self, SpecError> {
        let dates = Vec::deserialize(value).map_err(|_| {
            let message =
                format!("the var `{}` is not a list of dates", self.var().unwrap_or_default());
            SpecError::new(
                "except",
                message,
                r#"give it JSON such as ["2027-12-24", "2027-12-25"]"#,
            )
        })?;
        let spec = Self { except: Some(Except::Dates(dates)), ..self.clone() };
        Exceptions::new(&spec).map(|_| spec)
    }

    /// Whether the fire times depend on a zone and none is named.
    pub fn needs_zone(&self) -> bool {
        let only_elapsed = self.every.is_some()
            && self.align.is_none()
            && self.starting.is_none()
            && self.until.is_none()
            && self.except.is_none();
        self.timezone.is_none() && !only_elapsed
    }
}
