//! Compares random schedules with a model that watches a wall clock minute by minute.
//!
//! The model shares no code with the crate: it parses nothing, and never turns a local time into
//! an instant.

use fastrand::Rng;
use jiff::civil::{Date, DateTime};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::{at, fires, spec};
use crate::{CatchUp, Schedule};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const WATCHED_MINUTES: i32 = 4 * 24 * 60;

/// Changes at midnight, of half an hour and of two hours, in both hemispheres, and none.
const ZONES: [&str; 12] = [
    "Africa/Casablanca",
    "America/Havana",
    "America/New_York",
    "America/Nuuk",
    "America/Santiago",
    "Antarctica/Troll",
    "Asia/Beirut",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "Europe/Dublin",
    "Pacific/Chatham",
    "UTC",
];

struct Model {
    keys: String,
    follows_clock: bool,
    matches: Box<dyn Fn(DateTime) -> bool>,
}

impl Model {
    fn watch(&self, zone: &TimeZone, from: Timestamp, end: Timestamp) -> Vec<Timestamp> {
        let mut time = from - MINUTE * 180;
        let (mut furthest, mut fired) = (zone.to_datetime(time), Vec::new());
        while time < end {
            time += MINUTE;
            let local = zone.to_datetime(time);
            let mut passed_a_match = false;
            while furthest < local {
                furthest += MINUTE;
                passed_a_match |= (self.matches)(furthest);
            }
            let fires = if self.follows_clock { (self.matches)(local) } else { passed_a_match };
            fired.extend((fires && time >= from).then_some(time));
        }
        fired
    }
}

/// A cron field's text and its values.
fn field(rng: &mut Rng, min: i8, max: i8) -> (String, Vec<i8>) {
    let (a, b, step) = (rng.i8(min..=max), rng.i8(min..=max), rng.i8(1..=max / 2));
    let (low, high) = (a.min(b), a.max(b));
    let stepped = |from: i8, to: i8| (from..=to).filter(|n| (n - from) % step == 0).collect();
    match rng.u8(..6) {
        0 => ("*".into(), (min..=max).collect()),
        1 => (format!("*/{step}"), stepped(min, max)),
        2 => (format!("{min}-{max}"), (min..=max).collect()),
        3 => (format!("{low}-{high}/{step}"), stepped(low, high)),
        4 => (format!("{a},{b}"), vec![a, b]),
        _ => (format!("{min}-{low},{max}"), (min..=low).chain([max]).collect()),
    }
}

fn cron(rng: &mut Rng) -> Model {
    let [minute, hour, mut day, month, mut weekday] =
        [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)].map(|(min, max)| field(rng, min, max));
    let (last_day, last_sunday, second_sunday) = (rng.bool(), rng.bool(), rng.bool());
    day.0 += if last_day { ",L" } else { "" };
    weekday.0 += if last_sunday { ",7L" } else { "" };
    weekday.0 += if second_sunday { ",sun#2" } else { "" };
    let both = day.0.starts_with('*') || weekday.0.starts_with('*');
    Model {
        keys: format!("cron: '{} {} {} {} {}'", minute.0, hour.0, day.0, month.0, weekday.0),
        follows_clock: minute.0.starts_with('*') || hour.0.starts_with('*'),
        matches: Box::new(move |local| {
            if !minute.1.contains(&local.minute()) || !hour.1.contains(&local.hour()) {
                return false;
            }
            let date = local.date();
            let sunday =
                |nth| date.nth_weekday_of_month(nth, jiff::civil::Weekday::Sunday).unwrap();
            let by_day = day.1.contains(&date.day()) || (last_day && (date + 1.day()).day() == 1);
            let by_weekday =
                weekday.1.iter().any(|n| n % 7 == date.weekday().to_sunday_zero_offset())
                    || (last_sunday && date == sunday(-1))
                    || (second_sunday && date == sunday(2));
            month.1.contains(&date.month())
                && if both { by_day && by_weekday } else { by_day || by_weekday }
        }),
    }
}

fn calendar(rng: &mut Rng, near: Date) -> Model {
    let (hour, minute) = (rng.choice([0, 1, 2, 3, 23]).unwrap(), rng.i8(0..60));
    let (interval, starting) = (rng.i32(1..=3), near - rng.i32(2..400).days());
    let (at, day) = (format!("'{hour}:{minute:02}'"), (near.day() + rng.i8(0..4)).min(31));
    let monday = |date: Date| date - date.weekday().to_monday_zero_offset().days();
    let (form, on): (_, Box<dyn Fn(Date) -> bool>) = match rng.u8(..3) {
        0 => (
            format!("daily: {at}"),
            Box::new(move |date| (date - starting).get_days() % interval == 0),
        ),
        1 => (
            format!("weekly: {{on: [sat, sun, mon], at: {at}}}"),
            Box::new(move |date| {
                [6, 7, 1].contains(&date.weekday().to_monday_one_offset())
                    && (monday(date) - monday(starting)).get_days() % (7 * interval) == 0
            }),
        ),
        _ => (
            format!("monthly: {{on: {day}, at: {at}}}"),
            Box::new(move |date| {
                let mut months = starting.first_of_month().series(interval.months()).take(20);
                date.day() == day.min(date.days_in_month())
                    && months.any(|month| month == date.first_of_month())
            }),
        ),
    };
    Model {
        keys: format!("{form}, interval: {interval}, starting: {starting}"),
        follows_clock: false,
        matches: Box::new(move |t| (t.hour(), t.minute()) == (hour, minute) && on(t.date())),
    }
}

fn aligned(rng: &mut Rng, anchor: DateTime) -> Model {
    let step = rng.i8(1..=60);
    Model {
        keys: format!("every: {step}m, align: hour"),
        follows_clock: true,
        matches: Box::new(move |local| {
            (local.minute() - anchor.minute()).rem_euclid(60) % step == 0
        }),
    }
}

/// Returns how many fires were compared.
fn check(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let name = rng.choice(ZONES).unwrap();
    let zone = TimeZoneDatabase::bundled().get(name).unwrap();
    let sometime = at("2020-01-01T00:00Z") + MINUTE * rng.i32(0..30 * 365 * 24 * 60);
    let change = zone.following(sometime).next().map_or(sometime, |change| change.timestamp());
    let from = change + MINUTE * if rng.bool() { rng.i32(-90..90) } else { rng.i32(-3_000..0) };
    let end = from + MINUTE * WATCHED_MINUTES;
    let model = match rng.u8(..5) {
        0 => aligned(rng, zone.to_datetime(from)),
        1 | 2 => calendar(rng, zone.to_datetime(from).date()),
        _ => cron(rng),
    };
    let yaml = format!("{{{}, timezone: {name}}}", model.keys);
    let case = format!("seed {seed}: {yaml} from {from}");
    let want = model.watch(&zone, from, end);

    let schedule = Schedule::new(&spec(&yaml), from, None).expect(&case);
    let got: Vec<_> = fires(&schedule, from).take_while(|time| *time <= end).collect();
    assert_eq!(got, want, "{case}");

    if let [oldest, .., newest] = want[..]
        && oldest + MINUTE * 3 < end
    {
        let CatchUp { fire, left_out, .. } = schedule.catch_up(oldest, end, "seed");
        assert_eq!((fire, left_out), (Some(newest), want.len() as u64 - 1), "{case}");
    }
    want.len()
}

#[test]
fn agrees_with_a_watched_clock() {
    let compared: usize = (0..600).map(check).sum();
    assert!(compared > 10_000, "the schedules hardly fire: {compared}");
}
