//! The days on which a schedule does not fire, and where their times go instead.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use crate::error::{SpecError, quoted};
use crate::pattern::SECOND;
use crate::{Except, Spec, literal, zone};

const MAX_DATES: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Exceptions {
    pub dates: BTreeSet<Date>,
    /// For each day that times are moved to, the days that they come from.
    moved: BTreeMap<Date, Vec<Date>>,
}

fn date(text: &str) -> Result<Date, SpecError> {
    let help =
        "write it as `2027-12-24`, or name one var that holds a list: `\"{{ vars.holidays }}\"`";
    match literal::date("except", text) {
        Ok((date, None)) => Ok(date),
        _ => Err(SpecError::new("except", format!("{} is not a date", quoted(text)), help)),
    }
}

impl Exceptions {
    pub fn new(spec: &Spec) -> Result<Self, SpecError> {
        let written = match &spec.except {
            Some(Except::Dates(dates)) => &dates[..],
            Some(Except::Word(word)) if spec.var().is_none() => std::slice::from_ref(word),
            _ => &[],
        };
        if written.len() > MAX_DATES {
            return Err(SpecError::new(
                "except",
                "it has more than 1,000 dates",
                "remove those that are past",
            ));
        }
        let dates = written.iter().map(|text| date(text)).collect::<Result<BTreeSet<_>, _>>()?;
        let step: fn(Date) -> Result<Date, jiff::Error> = match spec.moves.as_deref() {
            None => return Ok(Self { dates, moved: BTreeMap::new() }),
            Some(_) if spec.except.is_none() => {
                return Err(SpecError::new(
                    "move",
                    "it has no meaning without `except`",
                    "remove it, or add that",
                ));
            }
            Some("next") => Date::tomorrow,
            Some("previous") => Date::yesterday,
            Some(other) => {
                let message = format!("unknown direction {}", quoted(other));
                return Err(SpecError::new("move", message, "use `next` or `previous`"));
            }
        };
        let mut moved = BTreeMap::<_, Vec<_>>::new();
        for from in &dates {
            let mut days = std::iter::successors(Some(*from), |day| step(*day).ok());
            days.find(|day| !dates.contains(day))
                .into_iter()
                .for_each(|to| moved.entry(to).or_default().push(*from));
        }
        Ok(Self { dates, moved })
    }

    pub fn moves(&self) -> bool {
        !self.moved.is_empty()
    }

    /// The first time at or after `from`, where `usual` gives those of the schedule with no exceptions.
    /// It `follows_zone` if it works them out from the zone that it is given.
    /// A time that is moved onto one of those is the same fire.
    pub fn next(
        &self,
        (zone, follows_zone): (&TimeZone, bool),
        from: Timestamp,
        usual: impl Fn(&TimeZone, Timestamp) -> Option<Timestamp>,
    ) -> Option<Timestamp> {
        let mut kept = usual(zone, from);
        if self.dates.is_empty() {
            return kept;
        }
        while let Some(day) =
            kept.map(|time| zone.to_datetime(time).date()).filter(|it| self.dates.contains(it))
        {
            kept = usual(zone, zone::resolve(zone, day.tomorrow().ok()?.into())?);
        }
        let start = zone.to_datetime(from);
        let first_moved = |to: Date, source: Date| {
            let earliest = if to == start.date() { start.time() } else { Time::midnight() };
            // A clock change on that day has no bearing on the times of another.
            let fixed = zone.to_offset(zone::resolve(zone, source.into())?).to_time_zone();
            let steady = if follows_zone { &fixed } else { zone };
            let first = usual(steady, zone::resolve(steady, source.to_datetime(earliest))?);
            let times =
                std::iter::successors(first, |time| usual(steady, time.checked_add(SECOND).ok()?));
            let local =
                times.map(|time| steady.to_datetime(time)).take_while(|it| it.date() == source);
            local
                .filter_map(|it| zone::resolve(zone, to.to_datetime(it.time())))
                .find(|time| from <= *time)
        };
        let last_day = kept.map_or(Date::MAX, |time| zone.to_datetime(time).date());
        let mut days = self.moved.range(start.date()..).take_while(|(to, _)| **to <= last_day);
        let moved = days
            .find_map(|(to, sources)| sources.iter().filter_map(|it| first_moved(*to, *it)).min());
        kept.into_iter().chain(moved).min()
    }
}
