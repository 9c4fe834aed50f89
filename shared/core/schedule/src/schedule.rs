//! A schedule with its zone and anchor settled: its fire times, their jitter, and missed ones.
//!
//! Invariant: nominal times are whole seconds, and jitter never changes their order.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};

use crate::error::{SpecError, quoted};
use crate::except::Exceptions;
use crate::pattern::SECOND;
use crate::rule::{Form, Rule};
use crate::{Spec, describe, literal, zone};

/// A time that is later than this has been missed.
const GRACE: SignedDuration = SignedDuration::from_mins(3);

const MOST_COUNTED: usize = 100_000;

/// 2030, from when a pattern is tried to see whether it ever fires under today's zone rules.
const TRIAL_START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// A checked schedule.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub(crate) rule: Rule,
    pub(crate) zone: TimeZone,
    pub(crate) starting: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) jitter_seconds: i64,
    pub(crate) exceptions: Exceptions,
    missed: Missed,
    form: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Missed {
    Latest,
    All,
    Skip,
}

/// One step through the times that are due. All times are nominal, without jitter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CatchUp {
    /// The time to fire now, if any.
    pub fire: Option<Timestamp>,
    /// How many due times will never fire.
    pub left_out: u64,
    /// The oldest unfired time after this step; `None` when the schedule has ended.
    pub next: Option<Timestamp>,
}

impl Schedule {
    /// `published` is the anchor unless there is a `starting`, and `fallback_zone` the zone unless
    /// there is a `timezone`. A schedule that has ended is accepted: see [`Self::check_fires`].
    pub fn new(
        spec: &Spec,
        published: Timestamp,
        fallback_zone: Option<&str>,
    ) -> Result<Self, SpecError> {
        let form = Form::of(spec)?;
        let zone = choose_zone(spec, fallback_zone)?;
        let starting = starting(spec, &zone)?;
        let anchor = starting.or(whole_second(published)).unwrap_or(published);
        let jitter = spec.jitter.as_deref().map(|text| literal::seconds("jitter", text));
        let mut schedule = Self {
            rule: Rule::new(form, spec, &zone, anchor)?,
            starting,
            until: until(spec, &zone)?,
            jitter_seconds: jitter.transpose()?.unwrap_or(0),
            exceptions: Exceptions::default(),
            missed: missed(spec)?,
            form: form.key(),
            zone,
        };
        schedule.check_possible()?;
        schedule.exceptions = Exceptions::new(spec)?;
        if let Form::Every(_) = form {
            schedule.starting = Some(anchor);
        }
        Ok(schedule)
    }

    /// The first nominal time at or after the given one.
    pub fn next(&self, at_or_after: Timestamp) -> Option<Timestamp> {
        let started = |time: Timestamp| self.starting.map_or(time, |starting| starting.max(time));
        let is_in_time = |time: &Timestamp| self.until.is_none_or(|end| *time <= end);
        let usual = |zone: &_, from| self.rule.next(zone, started(from)).filter(is_in_time);
        self.exceptions
            .next(
                (&self.zone, matches!(self.rule, Rule::Pattern(_))),
                started(whole_second(at_or_after)?),
                usual,
            )
            .filter(is_in_time)
    }

    /// Refuses a schedule with no fire at or after `now`.
    pub fn check_fires(&self, now: Timestamp) -> Result<(), SpecError> {
        if self.next(now).is_some() {
            return Ok(());
        }
        let local = |time| describe::instant(&self.zone, time);
        let (field, message) = match (&self.rule, self.until) {
            (Rule::Once(time), _) if now <= *time => {
                ("except", format!("it leaves out {}", local(*time)))
            }
            (Rule::Once(time), _) => ("once", format!("{} is already past", local(*time))),
            (_, Some(end)) => ("until", format!("no time is left to fire by {}", local(end))),
            (_, None) => (self.form, "it will never fire again".into()),
        };
        let now = format!("{} in {}", local(now), describe::zone_name(&self.zone));
        Err(SpecError::new(field, message, format!("choose a later time: it is now {now}")))
    }

    /// The zone of its local times; UTC if it needs none and was given none.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// When a nominal time really fires: never early, before the next nominal time, and the same
    /// for the same `seed` on any machine.
    pub fn fire_at(&self, nominal: Timestamp, seed: &str) -> Timestamp {
        if self.jitter_seconds == 0 {
            return nominal;
        }
        // A delay past the next time would hold that one up until it counted as missed.
        let gap =
            self.after(nominal).map_or(i64::MAX, |next| next.duration_since(nominal).as_secs());
        let window = self.jitter_seconds.min(gap).unsigned_abs() * 1_000;
        let delay = SignedDuration::from_millis((stable_hash(seed, nominal) % window) as i64);
        nominal.checked_add(delay).unwrap_or(nominal)
    }

    /// Decides what to do at `now` about the oldest time that has not fired. If that is not due
    /// yet, nothing fires and it stays `next`.
    pub fn catch_up(&self, oldest_unfired: Timestamp, now: Timestamp, seed: &str) -> CatchUp {
        let oldest = self.next(oldest_unfired);
        let Some(oldest) = oldest.filter(|time| self.fire_at(*time, seed) <= now) else {
            return CatchUp { fire: None, left_out: 0, next: oldest };
        };
        if self.missed == Missed::All || now.duration_since(self.fire_at(oldest, seed)) <= GRACE {
            return CatchUp { fire: Some(oldest), left_out: 0, next: self.after(oldest) };
        }
        let newest = self.newest_due(oldest, now, seed);
        let fire = (self.missed == Missed::Latest).then_some(newest);
        let left_out = self.count(oldest, newest) + u64::from(fire.is_none());
        CatchUp { fire, left_out, next: self.after(newest) }
    }

    /// The times from `oldest` up to `newest`, without that one. It is only for a log line, so with
    /// exceptions, where they have to be walked, it stops at a bound.
    fn count(&self, oldest: Timestamp, newest: Timestamp) -> u64 {
        if self.exceptions.dates.is_empty() {
            return self.rule.count(&self.zone, oldest, newest);
        }
        let times = std::iter::successors(Some(oldest), |time| self.after(*time));
        times.take_while(|time| *time < newest).take(MOST_COUNTED).count() as u64
    }

    fn after(&self, nominal: Timestamp) -> Option<Timestamp> {
        self.next(nominal.checked_add(SECOND).ok()?)
    }

    /// Bisects, since walking would take as long as the outage has times.
    fn newest_due(&self, oldest: Timestamp, now: Timestamp, seed: &str) -> Timestamp {
        let (mut newest, mut none_due_from) = (oldest, now.as_second() + 1);
        while newest.as_second() + 1 < none_due_from {
            let middle = newest.as_second().midpoint(none_due_from);
            let found = Timestamp::from_second(middle).ok().and_then(|middle| self.next(middle));
            match found.filter(|time| self.fire_at(*time, seed) <= now) {
                Some(due) => newest = due,
                None => none_due_from = middle,
            }
        }
        newest
    }

    /// Refuses what could not fire whenever it was published.
    fn check_possible(&self) -> Result<(), SpecError> {
        if self.starting.zip(self.until).is_some_and(|(starting, until)| until < starting) {
            return Err(SpecError::new("until", "it is before `starting`", "swap the two"));
        }
        if let Rule::Pattern(pattern) = &self.rule
            && pattern.next(&self.zone, TRIAL_START).is_none()
        {
            return Err(SpecError::new(
                self.form,
                "it can never fire, because no date and local time match it",
                "check the day against the month; `L` is a month's last day",
            ));
        }
        let first = match self.rule {
            Rule::Once(time) => Some(time),
            Rule::Elapsed { .. } | Rule::Pattern(_) => self.starting,
        };
        if first.is_some_and(|first| self.next(first).is_none()) {
            return Err(SpecError::new(
                if self.until.is_some() { "until" } else { "starting" },
                "it can never fire, because `starting` and `until` leave out all of its times",
                "widen the range",
            ));
        }
        Ok(())
    }
}

fn choose_zone(spec: &Spec, fallback: Option<&str>) -> Result<TimeZone, SpecError> {
    match (spec.timezone.as_deref(), fallback) {
        (Some(name), _) => zone::find(name),
        _ if !spec.needs_zone() => {
            Ok(fallback.and_then(|name| zone::find(name).ok()).unwrap_or(TimeZone::UTC))
        }
        (None, Some(name)) => zone::find(name),
        (None, None) => Err(SpecError::new(
            "timezone",
            "this schedule follows a local clock and names no zone",
            "add one, such as `timezone: Europe/Berlin` or `timezone: UTC`",
        )),
    }
}

fn starting(spec: &Spec, zone: &TimeZone) -> Result<Option<Timestamp>, SpecError> {
    let Some(text) = &spec.starting else { return Ok(None) };
    let (date, time) = literal::date("starting", text)?;
    Ok(zone::resolve(zone, date.to_datetime(time.unwrap_or(Time::midnight()))))
}

fn until(spec: &Spec, zone: &TimeZone) -> Result<Option<Timestamp>, SpecError> {
    let Some(text) = &spec.until else { return Ok(None) };
    Ok(match literal::date("until", text)? {
        (date, Some(time)) => zone::resolve(zone, date.to_datetime(time)),
        // Counted back from the next day, as 23:59:59 may come twice.
        (date, None) => {
            date.tomorrow().ok().and_then(|day| Some(zone::resolve(zone, day.into())? - SECOND))
        }
    })
}

fn missed(spec: &Spec) -> Result<Missed, SpecError> {
    match spec.missed.as_deref() {
        None | Some("latest") => Ok(Missed::Latest),
        Some("all") => Ok(Missed::All),
        Some("skip") => Ok(Missed::Skip),
        Some(other) => Err(SpecError::new(
            "missed",
            format!("unknown policy {}", quoted(other)),
            "use `latest`, `all` or `skip`",
        )),
    }
}

fn whole_second(time: Timestamp) -> Option<Timestamp> {
    time.round(TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil)).ok()
}

/// FNV-1a with a final mix. The standard library's hashers may change between releases.
fn stable_hash(seed: &str, nominal: Timestamp) -> u64 {
    let bytes = seed.bytes().chain(nominal.as_second().to_le_bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 32)
}
