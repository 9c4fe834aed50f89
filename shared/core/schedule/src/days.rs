//! The dates on which a pattern fires.

use std::collections::BTreeSet;

use jiff::civil::{Date, Weekday, date};

/// Longer than the widest gap of any rule: 40 years, between two Mondays that are 29 February.
const SEARCH_DAYS: usize = 41 * 366;

/// Keeps the widest `interval`, in months, inside the search.
pub(crate) const MAX_INTERVAL: i64 = 366;

#[derive(Clone, Debug)]
pub(crate) enum Days {
    Cron(CronDays),
    /// Those days of each `interval`-th period, counted from the period that holds `anchor`.
    Calendar {
        period: Period,
        interval: i64,
        anchor: Date,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Period {
    Day,
    /// Weekdays, from 0 for Sunday. A week begins on Monday.
    Week(BTreeSet<u32>),
    /// Days of the month. One that a month lacks falls on its last, so `last` is 31.
    Month(BTreeSet<u32>),
}

#[derive(Clone, Debug)]
pub(crate) struct CronDays {
    pub months: BTreeSet<u32>,
    pub of_month: BTreeSet<MonthDay>,
    pub of_week: BTreeSet<WeekDay>,
    /// Whether one of the two day fields is enough.
    pub either: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MonthDay {
    Number(u32),
    Last,
    LastWorkday,
}

/// A weekday, from 0 for Sunday, and which of them in the month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WeekDay {
    Each(u32),
    Nth(u32, u32),
    Last(u32),
}

impl Days {
    pub(crate) fn first_from(&self, from: Date) -> Option<Date> {
        dates_from(from).take(SEARCH_DAYS).find(|date| self.includes(*date))
    }

    pub(crate) fn includes(&self, date: Date) -> bool {
        match self {
            Self::Cron(days) => days.includes(date),
            Self::Calendar { period, interval, anchor } => {
                period.includes(date)
                    && (period.index(date) - period.index(*anchor)) % interval == 0
            }
        }
    }
}

impl Period {
    fn includes(&self, date: Date) -> bool {
        let day = date.day() as u32;
        match self {
            Self::Day => true,
            Self::Week(weekdays) => weekdays.contains(&weekday(date)),
            Self::Month(days) if date == date.last_of_month() => days.last() >= Some(&day),
            Self::Month(days) => days.contains(&day),
        }
    }

    /// Numbers the periods in order.
    fn index(&self, day: Date) -> i64 {
        const A_MONDAY: Date = date(2001, 1, 1);
        let days = day.duration_since(A_MONDAY).as_hours() / 24;
        match self {
            Self::Day => days,
            Self::Week(_) => days.div_euclid(7),
            Self::Month(_) => i64::from(day.year()) * 12 + i64::from(day.month()),
        }
    }
}

impl CronDays {
    fn includes(&self, date: Date) -> bool {
        if !self.months.contains(&(date.month() as u32)) {
            return false;
        }
        let (day, weekday) = (date.day() as u32, weekday(date));
        let days_left = date.days_in_month() - date.day();
        let last_workday = match date.weekday() {
            Weekday::Saturday | Weekday::Sunday => false,
            Weekday::Friday => days_left <= 2,
            _ => days_left == 0,
        };
        let of_month = self.of_month.contains(&MonthDay::Number(day))
            || (days_left == 0 && self.of_month.contains(&MonthDay::Last))
            || (last_workday && self.of_month.contains(&MonthDay::LastWorkday));
        let of_week = self.of_week.contains(&WeekDay::Each(weekday))
            || self.of_week.contains(&WeekDay::Nth(weekday, day.div_ceil(7)))
            || (days_left < 7 && self.of_week.contains(&WeekDay::Last(weekday)));
        if self.either { of_month || of_week } else { of_month && of_week }
    }
}

pub(crate) fn dates_from(first: Date) -> impl Iterator<Item = Date> {
    std::iter::successors(Some(first), |date| date.tomorrow().ok())
}

fn weekday(date: Date) -> u32 {
    date.weekday().to_sunday_zero_offset() as u32
}
