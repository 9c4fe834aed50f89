//! Jitter, and what fires after an outage.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{at, fires, schedule};
use crate::{CatchUp, Schedule};

fn minutely(missed: &str) -> Schedule {
    schedule(
        &format!("{{cron: '* * * * *', timezone: UTC, missed: {missed}}}"),
        "2027-01-01T00:00Z",
    )
}

/// Times are on 4 January, and 08:01 is the oldest unfired one.
#[track_caller]
fn check(missed: &str, now: &str, fire: Option<&str>, left_out: u64, next: &str) {
    let at = |time: &str| at(&format!("2027-01-04T{time}Z"));
    let want = CatchUp { fire: fire.map(at), left_out, next: Some(at(next)) };
    assert_eq!(minutely(missed).catch_up(at("08:01"), at(now), "seed"), want);
}

#[test]
fn f2_a_long_outage() {
    check("skip", "16:00:30", None, 480, "16:01");
    check("latest", "16:00:30", Some("16:00"), 479, "16:01");

    let (all, first) = (minutely("all"), at("2027-01-04T08:01Z"));
    let (mut oldest, mut fired) = (first, Vec::new());
    while let CatchUp { fire: Some(time), left_out: 0, next: Some(next) } =
        all.catch_up(oldest, at("2027-01-04T16:00:30Z"), "seed")
    {
        fired.push(time);
        oldest = next;
    }
    assert_eq!(fired, (0..480).map(|n| first + SignedDuration::from_mins(n)).collect::<Vec<_>>());
    assert_eq!(oldest, at("2027-01-04T16:01Z"));
}

#[test]
fn f3_resuming_fires_nothing_for_the_past() {
    let fridays = schedule("{cron: '0 18 * * FRI', timezone: UTC}", "2027-01-01T00:00Z");
    let resumed = at("2027-01-11T09:00Z");
    let want = CatchUp { fire: None, left_out: 0, next: Some(at("2027-01-15T18:00Z")) };
    assert_eq!(fridays.catch_up(fridays.next(resumed).unwrap(), resumed, "seed"), want);
}

#[test]
fn a_time_is_missed_only_past_three_minutes() {
    check("skip", "08:00:59.999", None, 0, "08:01");
    check("skip", "08:01:00", Some("08:01"), 0, "08:02");
    check("skip", "08:04:00", Some("08:01"), 0, "08:02");
    check("skip", "08:04:00.001", None, 4, "08:05");
    check("latest", "08:04:00.001", Some("08:04"), 3, "08:05");
}

#[test]
fn a_schedule_may_end_during_the_outage() {
    let (from, now) = ("2027-01-01T00:00Z", at("2027-06-01T00:00Z"));
    let step = |yaml| schedule(yaml, from).catch_up(at(from), now, "seed");
    assert_eq!(
        step("{daily: 09:00, until: 2027-01-03, timezone: UTC}"),
        CatchUp { fire: Some(at("2027-01-03T09:00Z")), left_out: 2, next: None }
    );
    assert_eq!(
        step("{once: 2027-01-02 09:00, missed: skip, timezone: UTC}"),
        CatchUp { fire: None, left_out: 1, next: None }
    );
}

#[test]
fn a_year_of_seconds_is_counted_without_walking_it() {
    let (from, now) = ("2027-01-01T00:00:00Z", at("2028-01-01T00:00:00Z"));
    let year = 365 * 86_400;
    for (form, left_out) in [
        ("every: 1s", year),
        ("every: 1s, align: hour", year),
        ("cron: '* * * * * *'", year),
        // Fixed times: the gap's hour merges into its end, and the repeated hour fires once.
        ("cron: '0-59 0-59 0-23 * * *'", year - 3_600),
    ] {
        let schedule = schedule(&format!("{{{form}, timezone: Europe/Berlin}}"), from);
        let want = CatchUp { fire: Some(now), left_out, next: Some(at("2028-01-01T00:00:01Z")) };
        assert_eq!(schedule.catch_up(at(from), now, "seed"), want, "{form}");
    }
}

#[test]
fn jitter_is_spread_over_its_window() {
    let nominal = at("2027-01-01T00:00Z");
    let hourly = schedule("{every: 1h, jitter: 30s}", "2027-01-01T00:00Z");
    let delay = |seed: u32| hourly.fire_at(nominal, &seed.to_string()).duration_since(nominal);
    let seconds: BTreeSet<_> =
        (0..1_000).map(|seed| delay(seed).as_millis().div_euclid(1_000)).collect();
    assert_eq!(seconds, (0..30).collect());
}

#[test]
fn jitter_is_the_same_in_every_release() {
    let hourly = schedule("{every: 1h, jitter: 30s}", "2027-01-01T00:00Z");
    assert_eq!(hourly.fire_at(at("2027-01-01T00:00Z"), "orders"), at("2027-01-01T00:00:05.125Z"));
}

#[test]
fn jitter_longer_than_the_interval_loses_no_time() {
    let from = "2027-01-01T00:00Z";
    let schedule = schedule("{every: 10m, jitter: 2h, missed: skip}", from);
    for nominal in fires(&schedule, at(from)).take(200) {
        let (due, next) =
            (schedule.fire_at(nominal, "seed"), nominal + SignedDuration::from_mins(10));
        assert!((nominal..next).contains(&due));
        let step = |now| schedule.catch_up(nominal, now, "seed");
        assert_eq!(step(due - SignedDuration::from_millis(1)).fire, None);
        assert_eq!(step(due), CatchUp { fire: Some(nominal), left_out: 0, next: Some(next) });
    }
}
