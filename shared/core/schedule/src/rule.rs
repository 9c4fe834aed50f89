//! Reduces the six written forms of a schedule to three kinds of rule.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::clock::{HOUR, TimesOfDay};
use crate::days::{Days, MAX_INTERVAL, Period};
use crate::error::{SpecError, quoted};
use crate::literal::{self, WEEKDAYS};
use crate::pattern::{ClockChange, Pattern};
use crate::{OnDays, Spec, crontab, zone};

#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Once(Timestamp),
    Elapsed { anchor: Timestamp, seconds: i64 },
    Pattern(Pattern),
}

/// The one form that a schedule is written in.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Form<'a> {
    Cron(&'a str),
    Every(&'a str),
    Daily(&'a str),
    Weekly(&'a OnDays),
    Monthly(&'a OnDays),
    Once(&'a str),
}

impl<'a> Form<'a> {
    pub(crate) fn of(spec: &'a Spec) -> Result<Self, SpecError> {
        let written = [
            spec.cron.as_deref().map(Self::Cron),
            spec.every.as_deref().map(Self::Every),
            spec.daily.as_deref().map(Self::Daily),
            spec.weekly.as_ref().map(Self::Weekly),
            spec.monthly.as_ref().map(Self::Monthly),
            spec.once.as_deref().map(Self::Once),
        ];
        let mut written = written.into_iter().flatten();
        match (written.next(), written.next()) {
            (None, _) => Err(SpecError::new(
                "schedule",
                "it does not say when to fire",
                "add one of `cron`, `every`, `daily`, `weekly`, `monthly` and `once`",
            )),
            (Some(first), Some(second)) => Err(SpecError::new(
                second.key(),
                format!("a schedule has one form, and this one also has `{}`", first.key()),
                "remove one, or give each a trigger of its own",
            )),
            (Some(form), None) => form.check_options(spec).map(|()| form),
        }
    }

    pub(crate) fn key(self) -> &'static str {
        self.into()
    }

    fn check_options(self, spec: &Spec) -> Result<(), SpecError> {
        let misplaced = |option, forms| {
            let message = format!("it has no meaning with `{}`", self.key());
            Err(SpecError::new(option, message, format!("remove it, or use {forms}")))
        };
        let calendar = matches!(self, Self::Daily(_) | Self::Weekly(_) | Self::Monthly(_));
        if spec.align.is_some() && !matches!(self, Self::Every(_)) {
            return misplaced("align", "`every`");
        }
        match spec.interval {
            Some(_) if !calendar => misplaced("interval", "`daily`, `weekly` or `monthly`"),
            None | Some(1..=MAX_INTERVAL) => Ok(()),
            Some(interval) => Err(SpecError::new(
                "interval",
                format!("{interval} is out of range"),
                format!("use 1 to {MAX_INTERVAL}"),
            )),
        }
    }
}

impl Rule {
    pub(crate) fn new(
        form: Form,
        spec: &Spec,
        zone: &TimeZone,
        anchor: Timestamp,
    ) -> Result<Self, SpecError> {
        let calendar = |period, at| {
            let interval = spec.interval.unwrap_or(1);
            Ok(Self::Pattern(Pattern {
                clock: TimesOfDay::at(literal::time(form.key(), at)?)?,
                days: Days::Calendar { period, interval, anchor: zone.to_datetime(anchor).date() },
                change: ClockChange::Once,
            }))
        };
        match form {
            Form::Cron(text) => crontab::parse(text).map(Self::Pattern),
            Form::Every(text) => every(text, spec.align.as_deref(), zone, anchor),
            Form::Daily(at) => calendar(Period::Day, at),
            Form::Weekly(days) => calendar(Period::Week(weekdays(days)?), &days.at),
            Form::Monthly(days) => calendar(Period::Month(month_days(days)?), &days.at),
            Form::Once(text) => once(text, zone),
        }
    }

    /// The first fire at or after `from`, a whole second.
    pub(crate) fn next(&self, zone: &TimeZone, from: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Once(time) => (*time >= from).then_some(*time),
            Self::Elapsed { anchor, seconds } => {
                let steps = steps_before(*anchor, *seconds, from) as i64;
                Timestamp::from_second(anchor.as_second() + steps * seconds).ok()
            }
            Self::Pattern(pattern) => pattern.next(zone, from),
        }
    }

    /// How many fires lie in `from..end`, both whole seconds.
    pub(crate) fn count(&self, zone: &TimeZone, from: Timestamp, end: Timestamp) -> u64 {
        match self {
            Self::Once(time) => (from..end).contains(time).into(),
            Self::Elapsed { anchor, seconds } => {
                steps_before(*anchor, *seconds, end) - steps_before(*anchor, *seconds, from)
            }
            Self::Pattern(pattern) => pattern.count(zone, from, end),
        }
    }
}

fn steps_before(anchor: Timestamp, seconds: i64, time: Timestamp) -> u64 {
    let elapsed = (time.as_second() - anchor.as_second()).max(0);
    elapsed.unsigned_abs().div_ceil(seconds.unsigned_abs())
}

fn every(
    text: &str,
    align: Option<&str>,
    zone: &TimeZone,
    anchor: Timestamp,
) -> Result<Rule, SpecError> {
    let seconds = literal::seconds("every", text)?;
    if seconds == 0 {
        return Err(SpecError::new("every", "the interval is zero", "use `1s` or more"));
    }
    match align {
        None => Ok(Rule::Elapsed { anchor, seconds }),
        Some("hour") if seconds <= HOUR.into() => {
            let local = zone.to_datetime(anchor);
            Ok(Rule::Pattern(Pattern {
                clock: TimesOfDay::hourly(local.minute() as u32, seconds as u32),
                days: Days::Calendar { period: Period::Day, interval: 1, anchor: local.date() },
                change: ClockChange::Follow,
            }))
        }
        Some("hour") => Err(SpecError::new(
            "align",
            format!("{} does not fit in an hour", quoted(text)),
            "remove `align`, or use a cron pattern such as `0 */2 * * *`",
        )),
        Some(other) => Err(SpecError::new(
            "align",
            format!("cannot align to {}", quoted(other)),
            "write `align: hour`",
        )),
    }
}

fn once(text: &str, zone: &TimeZone) -> Result<Rule, SpecError> {
    let (date, time) = literal::date("once", text)?;
    time.and_then(|time| zone::resolve(zone, date.to_datetime(time))).map(Rule::Once).ok_or_else(
        || SpecError::new("once", "the time of day is missing", format!("write `{date} 09:30`")),
    )
}

fn weekdays(days: &OnDays) -> Result<BTreeSet<u32>, SpecError> {
    let help = "use mon, tue, wed, thu, fri, sat or sun, as in `on: [mon, thu]`";
    day_set("weekly", days, help, |word| literal::position(&WEEKDAYS, word))
}

fn month_days(days: &OnDays) -> Result<BTreeSet<u32>, SpecError> {
    day_set("monthly", days, "use 1 to 31 or `last`, as in `on: [1, last]`", |word| {
        let last = word.eq_ignore_ascii_case("last").then_some(31);
        last.or(literal::number(word)).filter(|day| (1..=31).contains(day))
    })
}

fn day_set(
    field: &'static str,
    days: &OnDays,
    help: &str,
    read: impl Fn(&str) -> Option<u32>,
) -> Result<BTreeSet<u32>, SpecError> {
    let unknown = |word: &str| SpecError::new(field, format!("unknown day {}", quoted(word)), help);
    let days = days.on.words().map(|word| read(&word).ok_or_else(|| unknown(&word)));
    let days = days.collect::<Result<BTreeSet<_>, _>>()?;
    if days.is_empty() {
        return Err(SpecError::new(field, "`on` lists no day", help));
    }
    Ok(days)
}
