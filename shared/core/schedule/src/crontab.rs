//! Reads a cron expression as Debian's cron does, with seconds, `L`, `LW` and `#` added.

use std::collections::BTreeSet;

use crate::clock::TimesOfDay;
use crate::days::{CronDays, Days, MonthDay, WeekDay};
use crate::error::{SpecError, quoted};
use crate::literal::{self, MONTHS, WEEKDAYS};
use crate::pattern::{ClockChange, Pattern};

const SHORTHANDS: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

struct Field {
    title: &'static str,
    min: u32,
    max: u32,
    names: &'static [&'static str],
    /// What the field takes beside numbers, for messages.
    extras: &'static str,
}

const SECOND: Field = Field { title: "second", min: 0, max: 59, names: &[], extras: "" };
const MINUTE: Field = Field { title: "minute", ..SECOND };
const HOUR: Field = Field { title: "hour", max: 23, ..SECOND };
const MONTH_DAY: Field =
    Field { title: "day of the month", min: 1, max: 31, names: &[], extras: ", `L`, `LW`" };
const MONTH: Field = Field { title: "month", min: 1, max: 12, names: &MONTHS, extras: ", `JAN`" };
const WEEKDAY: Field = Field {
    title: "day of the week",
    min: 0,
    max: 7,
    names: &WEEKDAYS,
    extras: ", `MON`, `5L`, `MON#1` to `MON#5`",
};

pub(crate) fn parse(text: &str) -> Result<Pattern, SpecError> {
    let text = expand_shorthand(text.trim())?.to_ascii_uppercase();
    let mut fields: Vec<&str> = text.split_whitespace().collect();
    if fields.len() == 5 {
        fields.insert(0, "0");
    }
    let [second, minute, hour, of_month, month, of_week] = fields[..] else {
        return Err(SpecError::new(
            "cron",
            format!("expected five or six fields, found {}", fields.len()),
            "write minute, hour, day of the month, month and day of the week, such as \
             `30 9 * * MON-FRI`; a sixth field, for seconds, goes first",
        ));
    };
    if text.contains('?') {
        return Err(SpecError::new(
            "cron",
            "`?` belongs to the Quartz and EventBridge dialects, which read the fields differently",
            "write `*`, leave out the year, and note that 1 is Monday here",
        ));
    }
    let starred = |a: &str, b: &str| a.starts_with('*') || b.starts_with('*');
    Ok(Pattern {
        clock: TimesOfDay::fields(&HOUR.list(hour)?, &MINUTE.list(minute)?, &SECOND.list(second)?)?,
        days: Days::Cron(CronDays {
            months: MONTH.list(month)?,
            of_month: list(of_month, month_days)?,
            of_week: list(of_week, week_days)?,
            either: !starred(of_month, of_week),
        }),
        change: if starred(minute, hour) { ClockChange::Follow } else { ClockChange::Once },
    })
}

fn expand_shorthand(text: &str) -> Result<&str, SpecError> {
    if !text.starts_with('@') {
        return Ok(text);
    }
    let known = SHORTHANDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    known.map(|(_, fields)| *fields).ok_or_else(|| {
        let help = format!("use {}", SHORTHANDS.map(|(name, _)| name).join(", "));
        SpecError::new("cron", format!("unknown shorthand {}", quoted(text)), help)
    })
}

/// All that the comma-separated terms stand for.
fn list<T: Ord>(
    text: &str,
    read: impl Fn(&str) -> Result<Vec<T>, SpecError>,
) -> Result<BTreeSet<T>, SpecError> {
    let terms: Vec<_> = text.split(',').map(read).collect::<Result<_, _>>()?;
    Ok(terms.into_iter().flatten().collect())
}

fn month_days(term: &str) -> Result<Vec<MonthDay>, SpecError> {
    Ok(match term {
        "L" => vec![MonthDay::Last],
        "LW" => vec![MonthDay::LastWorkday],
        _ => MONTH_DAY.term(term)?.into_iter().map(MonthDay::Number).collect(),
    })
}

fn week_days(term: &str) -> Result<Vec<WeekDay>, SpecError> {
    let weekday = |text| WEEKDAY.value(text).map(|day| day % 7);
    let single = if let Some((day, nth)) = term.split_once('#') {
        let nth = literal::number(nth).filter(|nth| (1..=5).contains(nth));
        weekday(day).zip(nth).map(|(day, nth)| WeekDay::Nth(day, nth))
    } else if let Some(day) = term.strip_suffix('L') {
        weekday(day).map(WeekDay::Last)
    } else {
        return Ok(WEEKDAY.term(term)?.into_iter().map(|day| WeekDay::Each(day % 7)).collect());
    };
    single.map(|day| vec![day]).ok_or_else(|| WEEKDAY.invalid(term))
}

impl Field {
    fn list(&self, text: &str) -> Result<BTreeSet<u32>, SpecError> {
        list(text, |term| self.term(term))
    }

    /// `*`, a value or a range, each with an optional step.
    fn term(&self, term: &str) -> Result<Vec<u32>, SpecError> {
        let value = |text| self.value(text).ok_or_else(|| self.invalid(term));
        let (range, step) = match term.split_once('/') {
            Some((range, step)) => {
                let step = literal::number(step).filter(|step| *step > 0);
                (range, Some(step.ok_or_else(|| self.invalid(term))?))
            }
            None => (term, None),
        };
        let (first, mut last) = match range.split_once('-') {
            Some((first, last)) => (value(first)?, value(last)?),
            None if range == "*" => (self.min, self.max),
            None if step.is_some() => (value(range)?, self.max),
            None => (value(range)?, value(range)?),
        };
        // In `SAT-SUN`, Sunday is the 7.
        if self.names == WEEKDAYS && first > 0 && last == 0 {
            last = 7;
        }
        if first > last {
            return Err(SpecError::new(
                "cron",
                format!("the {} range {} runs backwards", self.title, quoted(term)),
                format!("write it as two: `{first}-{},{}-{last}`", self.max, self.min),
            ));
        }
        Ok((first..=last).step_by(step.unwrap_or(1) as usize).collect())
    }

    fn value(&self, text: &str) -> Option<u32> {
        literal::number(text)
            .or_else(|| Some(literal::position(self.names, text)? + self.min))
            .filter(|value| (self.min..=self.max).contains(value))
    }

    fn invalid(&self, term: &str) -> SpecError {
        let Self { title, min, max, extras, .. } = self;
        SpecError::new(
            "cron",
            format!("{} is not a valid {title}", quoted(term)),
            format!("use {min} to {max}{extras}, `*`, a range, a list, or a step of 1 or more"),
        )
    }
}
