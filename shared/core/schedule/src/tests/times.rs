//! Fire times of each form.

use jiff::Timestamp;
use serde::Deserialize;

use super::{at, fires, schedule, spec};
use crate::{Schedule, Spec};

/// The schedule, published at `from`, begins with these fires.
#[track_caller]
fn check(yaml: &str, from: &str, want: &[&str]) {
    let got: Vec<_> = fires(&schedule(yaml, from), at(from)).take(want.len()).collect();
    assert_eq!(got, want.iter().map(|time| at(time)).collect::<Vec<_>>());
}

#[test]
fn reference_cases() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        schedule: Spec,
        from: Timestamp,
        next: Vec<Timestamp>,
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../../shared/data/schedules.json");
    let Ok(text) = std::fs::read_to_string(path) else {
        return eprintln!("skipped: {path} is absent");
    };
    let cases: Vec<Case> = serde_json::from_str(&text).unwrap();
    assert!(!cases.is_empty());
    for case in &cases {
        assert_eq!(case.schedule.validate(), Ok(()), "{}", case.name);
        let schedule = Schedule::new(&case.schedule, case.from, None).unwrap();
        // A case lists six times, or fewer if the schedule ends.
        let got: Vec<_> = fires(&schedule, case.from).take(case.next.len().max(6)).collect();
        assert_eq!(got, case.next, "{}", case.name);
    }
    eprintln!("{} cases", cases.len());
}

#[test]
fn f1_a_daily_time_that_is_skipped_or_repeated_fires_once() {
    let yaml = "{cron: '30 2 * * *', timezone: Europe/Berlin}";
    check(yaml, "2027-03-27T12:00Z", &["2027-03-28T01:00Z", "2027-03-29T00:30Z"]);
    check(yaml, "2027-10-30T12:00Z", &["2027-10-31T00:30Z", "2027-11-01T01:30Z"]);
}

#[test]
fn f4_an_interval_need_not_divide_the_hour_or_day() {
    let from = "2027-01-01T00:00Z";
    check("every: 35m", from, &[from, "2027-01-01T00:35Z", "2027-01-01T01:10Z"]);
    let after_restart = schedule("every: 35m", from);
    assert_eq!(after_restart.next(at("2027-01-01T01:11Z")), Some(at("2027-01-01T01:45Z")));
    check(
        "every: 7h",
        from,
        &[from, "2027-01-01T07:00Z", "2027-01-01T14:00Z", "2027-01-01T21:00Z", "2027-01-02T04:00Z"],
    );
}

#[test]
fn f5_weekday_numbers_are_debians() {
    let weekday = |days, want| {
        check(&format!("{{cron: '0 9 * * {days}', timezone: UTC}}"), "2027-01-01T12:00Z", &[want]);
    };
    weekday("1-5", "2027-01-04T09:00Z");
    weekday("0", "2027-01-03T09:00Z");
    weekday("7", "2027-01-03T09:00Z");
    weekday("SUN", "2027-01-03T09:00Z");
    weekday("SAT-SUN", "2027-01-02T09:00Z");
}

#[test]
fn interval_counts_periods_from_the_anchor() {
    check(
        "{daily: 9:30, interval: 3, starting: 2027-02-27, timezone: UTC}",
        "2027-03-01T00:00Z",
        &["2027-03-02T09:30Z", "2027-03-05T09:30Z"],
    );
    // 6 January is a Wednesday, so that week's Monday is already gone.
    check(
        "{weekly: {on: [mon, sun], at: 09:30}, interval: 2, starting: 2027-01-06, timezone: UTC}",
        "2027-01-01T00:00Z",
        &["2027-01-10T09:30Z", "2027-01-18T09:30Z", "2027-01-24T09:30Z"],
    );
    check(
        "{monthly: {on: 31, at: 09:30}, interval: 2, timezone: UTC}",
        "2027-12-05T00:00Z",
        &["2027-12-31T09:30Z", "2028-02-29T09:30Z", "2028-04-30T09:30Z"],
    );
    check(
        "{monthly: {on: 1, at: 00:00}, interval: 366, timezone: UTC}",
        "2027-01-02T00:00Z",
        &["2057-07-01T00:00Z"],
    );
}

#[test]
fn a_publish_within_a_second_never_fires_early() {
    check(
        "every: 1h30m",
        "2027-01-01T00:00:00.2Z",
        &["2027-01-01T00:00:01Z", "2027-01-01T01:30:01Z"],
    );
    check(
        "{every: 11m, align: hour, timezone: UTC}",
        "2027-01-01T12:35:17Z",
        &["2027-01-01T12:46Z"],
    );
}

#[test]
fn an_aligned_interval_may_have_seconds() {
    check(
        "{every: 25m30s, align: hour, timezone: UTC}",
        "2027-01-01T00:20Z",
        &["2027-01-01T00:20Z", "2027-01-01T00:45:30Z", "2027-01-01T01:11Z", "2027-01-01T01:20Z"],
    );
}

#[test]
fn rare_dates_are_found_past_2100() {
    check("{cron: '0 0 29 2 *', timezone: UTC}", "2096-03-01T00:00Z", &["2104-02-29T00:00Z"]);
    check("{cron: '0 0 */28 2 SUN#5', timezone: UTC}", "2088-03-01T00:00Z", &["2128-02-29T00:00Z"]);
}

#[test]
fn a_day_that_a_zone_skipped_fires_at_the_gaps_end() {
    check(
        "{daily: 09:00, timezone: Pacific/Apia}",
        "2011-12-29T20:00Z",
        &["2011-12-30T10:00Z", "2011-12-30T19:00Z"],
    );
}

#[test]
fn only_every_is_bounded_by_its_publish() {
    let (published, earlier) = ("2027-01-10T00:00Z", at("2027-01-01T00:00Z"));
    let first = |yaml| schedule(yaml, published).next(earlier);
    assert_eq!(first("{daily: 00:00, timezone: UTC}"), Some(earlier));
    assert_eq!(first("every: 1h"), Some(at(published)));
    assert_eq!(first("{every: 7m, align: hour, timezone: UTC}"), Some(at(published)));
}

#[test]
fn the_ends_of_time_do_not_panic() {
    for form in ["every: 36500d", "cron: '* * * * * *'", "daily: 09:00", "every: 1s, align: hour"] {
        let spec = spec(&format!("{{{form}, jitter: 36500d, timezone: Pacific/Auckland}}"));
        for published in [Timestamp::MIN, Timestamp::MAX] {
            let schedule = Schedule::new(&spec, published, None).unwrap();
            assert_eq!(schedule.next(Timestamp::MAX), None);
            assert!(schedule.check_fires(Timestamp::MAX).is_err());
            let step = schedule.catch_up(at("9999-01-01T00:00Z"), Timestamp::MAX, "seed");
            assert!(step.fire.is_none_or(|time| time >= at("9999-01-01T00:00Z")));
        }
    }
}

#[test]
fn a_spec_survives_being_stored() {
    for yaml in ["weekly: {on: mon, at: 09:30}", "monthly: {on: [1, last], at: 09:30}"] {
        let stored = serde_json::to_string(&spec(yaml)).unwrap();
        assert_eq!(serde_json::from_str::<Spec>(&stored).unwrap(), spec(yaml));
    }
}
