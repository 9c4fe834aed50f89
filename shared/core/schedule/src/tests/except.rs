use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Schedule, Spec};

fn schedule(mut spec: Value) -> Result<Schedule, String> {
    spec["timezone"] = "Europe/Berlin".into();
    Schedule::new(&Spec::deserialize(spec).unwrap(), Timestamp::UNIX_EPOCH, None)
        .map_err(|it| it.to_string())
}

/// The local times of its first fires from 2027-03-26, a Friday. Clocks go forward that Sunday.
#[track_caller]
fn check(spec: Value, wanted: &[&str]) {
    let schedule = schedule(spec).unwrap();
    let after = |time: &Timestamp| schedule.next(*time + jiff::SignedDuration::from_secs(1));
    let times =
        std::iter::successors(schedule.next("2027-03-25T23:00:00Z".parse().unwrap()), after);
    let local =
        times.map(|it| it.to_zoned(schedule.zone().clone()).strftime("%m-%d %H:%M").to_string());
    assert_eq!(Vec::from_iter(local.take(wanted.len())), wanted);
}

#[test]
fn excepted_days_are_left_out() {
    check(
        json!({"cron": "0 9 * * MON-FRI", "except": ["2027-03-26", "2027-03-29"]}),
        &["03-30 09:00"],
    );
    check(json!({"cron": "* * * * * *", "except": "2027-03-26"}), &["03-27 00:00"]);
}

#[test]
fn their_times_move_to_the_nearest_other_day() {
    let weekly = |moves| json!({"cron": "30 2,18 * * FRI", "except": ["2027-03-26", "2027-03-27", "2027-04-02"], "move": moves});
    check(
        weekly("next"),
        &["03-28 03:00", "03-28 18:30", "04-03 02:30", "04-03 18:30", "04-09 02:30"],
    );
    let sundays = json!({"cron": "30 2,18 * * SUN", "except": ["2027-03-28"], "move": "next"});
    check(sundays, &["03-29 02:30", "03-29 18:30", "04-04 02:30"]);
    check(weekly("previous"), &["04-01 02:30", "04-01 18:30", "04-09 02:30"]);
    check(
        json!({"daily": "09:00", "except": ["2027-03-26"], "move": "next"}),
        &["03-27 09:00", "03-28 09:00"],
    );
    check(
        json!({"once": "2027-03-27 09:00", "except": ["2027-03-27"], "move": "previous"}),
        &["03-26 09:00"],
    );
}

#[test]
fn missed_times_do_not_count_the_excepted() {
    let schedule =
        schedule(json!({"daily": "09:00", "except": ["2027-03-02", "2027-03-05"]})).unwrap();
    let [oldest, now, newest] =
        ["03-01T08", "03-05T12", "03-04T08"].map(|it| format!("2027-{it}:00:00Z").parse().unwrap());
    let step = schedule.catch_up(oldest, now, "");
    assert_eq!((step.fire, step.left_out), (Some(newest), 2));
}

#[test]
fn mistakes_are_named() {
    for (keys, words) in [
        (json!({"daily": "09:00", "except": ["2027-02-30"]}), "is not a date"),
        (json!({"daily": "09:00", "except": "{{ event.days }}"}), "one var"),
        (json!({"daily": "09:00", "move": "next"}), "without `except`"),
        (json!({"daily": "09:00", "except": [], "move": "later"}), "`next` or `previous`"),
    ] {
        assert!(schedule(keys).unwrap_err().contains(words), "{words}");
    }
}
