//! Says a schedule in words, from what it will do rather than from how it was written.

use cron::TimeUnitSpec;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::Schedule;
use crate::clock::TimesOfDay;
use crate::days::{CronDays, Days, MonthDay, Period, WeekDay};
use crate::literal::{MONTHS, UNITS, WEEKDAYS};
use crate::pattern::Pattern;
use crate::rule::Rule;

/// The most times that are worth listing one by one.
const LISTED: usize = 6;

impl Schedule {
    /// The schedule in words, with its zone.
    pub fn describe(&self) -> String {
        let zone = &self.zone;
        let mut parts = vec![match &self.rule {
            Rule::Once(time) => format!("once, on {}", instant(zone, *time)),
            Rule::Elapsed { seconds, .. } => every(*seconds),
            Rule::Pattern(rule) => pattern(rule),
        }];
        parts.extend(self.starting.map(|time| format!("from {}", instant(zone, time))));
        parts.extend(self.until.map(|time| format!("until {}", instant(zone, time))));
        match (self.exceptions.dates.len(), self.exceptions.moves()) {
            (0, _) => {}
            (count, moves) => parts.push(format!(
                "{} {count} date{}",
                if moves { "moved from" } else { "except on" },
                if count == 1 { "" } else { "s" }
            )),
        }
        if self.jitter_seconds > 0 {
            parts.push(format!("up to {} later", duration(self.jitter_seconds)));
        }
        format!("{} ({})", parts.join(", "), zone_name(zone))
    }
}

pub(crate) fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("UTC")
}

pub(crate) fn instant(zone: &TimeZone, time: Timestamp) -> String {
    let local = zone.to_datetime(time);
    let format = if local.second() == 0 { "%Y-%m-%d %H:%M" } else { "%Y-%m-%d %H:%M:%S" };
    local.strftime(format).to_string()
}

fn pattern(pattern: &Pattern) -> String {
    let clock = match &pattern.clock {
        TimesOfDay::Fields(fields) => clock(fields),
        TimesOfDay::Hourly(marks) => hourly(marks),
    };
    match days(&pattern.days) {
        Some(days) => format!("{clock} {days}"),
        None if clock.starts_with("at") => format!("{clock} every day"),
        None => clock,
    }
}

fn clock(fields: &cron::Schedule) -> String {
    let hours: Vec<u32> = fields.hours().iter().collect();
    let minutes: Vec<u32> = fields.minutes().iter().collect();
    let seconds: Vec<u32> = fields.seconds().iter().collect();
    let marks: Vec<u32> =
        minutes.iter().flat_map(|minute| seconds.iter().map(move |s| minute * 60 + s)).collect();
    if hours.len() * marks.len() <= LISTED {
        let times = hours.iter().flat_map(|hour| {
            marks.iter().map(move |mark| format!("{hour:02}{}", past_the_hour(*mark)))
        });
        return format!("at {}", and(times));
    }
    let step = 3_600 / marks.len();
    let within_hour = if marks.iter().copied().eq((0..3_600).step_by(step)) {
        every(step as i64)
    } else if marks.len() <= 2 * LISTED {
        hourly(&marks)
    } else {
        let [seconds, minutes] = [seconds, minutes].map(|all| and(runs(&all, |it| it.to_string())));
        format!("every hour at second {seconds} of minute {minutes}")
    };
    if hours.len() == 24 {
        return within_hour;
    }
    let spans = hours
        .chunk_by(|a, b| a + 1 == *b)
        .map(|run| format!("from {:02}:00 to {:02}:59", run[0], run[run.len() - 1]));
    format!("{within_hour} {}", and(spans))
}

fn hourly(marks: &[u32]) -> String {
    let shown = marks.iter().take(2 * LISTED).map(|mark| past_the_hour(*mark));
    let more = marks.len().saturating_sub(2 * LISTED);
    format!("every hour at {}", and(shown.chain((more > 0).then(|| format!("{more} more times")))))
}

fn past_the_hour(mark: u32) -> String {
    match (mark / 60, mark % 60) {
        (minute, 0) => format!(":{minute:02}"),
        (minute, second) => format!(":{minute:02}:{second:02}"),
    }
}

/// `None` for every day.
fn days(days: &Days) -> Option<String> {
    let (period, interval) = match days {
        Days::Cron(days) => return cron_days(days),
        Days::Calendar { period, interval, .. } => (period, *interval),
    };
    let each = |unit| match interval {
        1 => format!("every {unit}"),
        _ => format!("every {interval} {unit}s"),
    };
    match period {
        Period::Day => (interval > 1).then(|| each("day")),
        Period::Week(days) => {
            Some(format!("on {} {}", and(weekdays(days.iter().copied())), each("week")))
        }
        Period::Month(days) => {
            let day = |day: &u32| if *day == 31 { "last".into() } else { ordinal(*day) };
            Some(format!("on the {} day {}", and(days.iter().map(day)), each("month")))
        }
    }
}

fn cron_days(days: &CronDays) -> Option<String> {
    let on = match (of_month(days), of_week(days)) {
        (Some(month), Some(week)) if days.either => Some(format!("on {month} or on {week}")),
        (Some(month), Some(week)) => Some(format!("on {month} if that is {week}")),
        _ if days.either => None,
        (month, week) => month.or(week).map(|days| format!("on {days}")),
    };
    if days.months.len() == 12 {
        return on;
    }
    let months: Vec<u32> = days.months.iter().copied().collect();
    let months = and(runs(&months, |month| MONTHS[month as usize - 1].into()));
    Some(format!("{} in {months}", on.as_deref().unwrap_or("on each day")))
}

fn of_month(days: &CronDays) -> Option<String> {
    let (mut numbers, mut others) = (Vec::new(), Vec::new());
    for day in &days.of_month {
        match day {
            MonthDay::Number(day) => numbers.push(*day),
            MonthDay::Last => others.push("last day".into()),
            MonthDay::LastWorkday => others.push("last weekday".into()),
        }
    }
    (numbers.len() < 31)
        .then(|| format!("the {} of the month", and(runs(&numbers, ordinal).chain(others))))
}

fn of_week(days: &CronDays) -> Option<String> {
    let (mut each, mut others) = (Vec::new(), Vec::new());
    for day in &days.of_week {
        match *day {
            WeekDay::Each(day) => each.push(day),
            WeekDay::Nth(day, nth) => others.push(format!("the {} {}", ordinal(nth), weekday(day))),
            WeekDay::Last(day) => others.push(format!("the last {}", weekday(day))),
        }
    }
    (each.len() < 7).then(|| and(weekdays(each.into_iter()).into_iter().chain(others)))
}

/// Monday first.
fn weekdays(days: impl Iterator<Item = u32>) -> Vec<String> {
    let mut days: Vec<u32> = days.map(|day| if day == 0 { 7 } else { day }).collect();
    days.sort_unstable();
    runs(&days, weekday).collect()
}

fn weekday(day: u32) -> String {
    WEEKDAYS[day as usize % 7].into()
}

fn ordinal(day: u32) -> String {
    let suffix = match day {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    format!("{day}{suffix}")
}

/// Names sorted values, three or more in a row as a range.
fn runs(values: &[u32], name: fn(u32) -> String) -> impl Iterator<Item = String> {
    values.chunk_by(|a, b| a + 1 == *b).flat_map(move |run| match run {
        [first, _, .., last] => vec![format!("{} to {}", name(*first), name(*last))],
        _ => run.iter().map(|value| name(*value)).collect(),
    })
}

fn and(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match &items[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

fn every(seconds: i64) -> String {
    match UNITS.iter().find(|(.., unit)| *unit == seconds) {
        // Not "every day", which would suggest the same local time.
        Some(('d', ..)) => "every 24 hours".into(),
        Some((_, name, _)) => format!("every {name}"),
        None => format!("every {}", duration(seconds)),
    }
}

fn duration(mut seconds: i64) -> String {
    and(UNITS.iter().filter_map(|(_, name, unit)| {
        let count = seconds / unit;
        seconds %= unit;
        (count > 0).then(|| format!("{count} {name}{}", if count == 1 { "" } else { "s" }))
    }))
}
