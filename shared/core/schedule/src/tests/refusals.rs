//! Schedules that are refused, and what the refusal says.

use super::{at, schedule, spec};
use crate::{Schedule, Spec};

#[track_caller]
fn check(keys: &str, field: &str, says: &str) {
    let error = spec(&format!("{{{keys}}}")).validate().unwrap_err();
    assert_eq!(error.field, field, "{error}");
    assert!(error.to_string().contains(says), "{error}");
    assert!(error.help.is_some());
}

#[test]
fn malformed_cron() {
    let cron = |text, says| check(&format!("cron: '{text}'"), "cron", says);
    cron("", "found 0");
    cron("* * * *", "found 4");
    cron("0 0 0 * * * 2027", "found 7");
    cron("60 * * * *", "`60` is not a valid minute");
    cron("0 24 * * *", "0 to 23");
    cron("0 0 0 * *", "day of the month");
    cron("0 0 15W * *", "day of the month");
    cron("0 0 * 13 *", "valid month");
    cron("0 0 * * 8", "day of the week");
    cron("0 0 * * L", "day of the week");
    cron("0 0 * * MON#6", "`MON#5`");
    cron("0 0 * * Ünd", "day of the week");
    cron("*/0 * * * *", "step of 1 or more");
    cron("1,,2 * * * *", "valid minute");
    cron("+5 * * * *", "valid minute");
    cron("99999999999999999999 * * * *", "valid minute");
    cron("0 22-2 * * *", "`22-23,0-2`");
    cron("0 12 * * ? *", "Quartz");
    cron("@reboot", "@hourly");
}

#[test]
fn malformed_values() {
    check("", "schedule", "add one of");
    check("daily: 09:00, every: 5m", "daily", "also has `every`");
    check("every: 0s", "every", "`1s` or more");
    for duration in ["30", "500ms", "1.5h", "-5m", "''", "m", "5é"] {
        check(&format!("every: {duration}"), "every", "not a duration");
    }
    check("every: 4000000000d", "every", "100 years");
    check("every: 2h, align: hour", "align", "does not fit");
    check("every: 5m, align: day", "align", "`align: hour`");
    check("daily: 09:00, align: hour", "align", "no meaning");
    check("every: 5m, interval: 2", "interval", "no meaning");
    check("daily: 09:00, interval: 0", "interval", "1 to 366");
    for time in ["24:00", "9", "9:5", "9:30pm", "23:59:60"] {
        check(&format!("daily: '{time}'"), "daily", "24-hour clock");
    }
    check("weekly: {on: [], at: 09:00}", "weekly", "no day");
    check("weekly: {on: [mon, 2], at: 09:00}", "weekly", "unknown day `2`");
    check("monthly: {on: 32, at: 09:00}", "monthly", "1 to 31");
    check("once: 2027-03-14", "once", "time of day is missing");
    check("once: 2027-02-29 09:00", "once", "not a local date");
    check("once: 2027-03-14T09:00:00Z", "once", "no `Z` or offset");
    check("every: 5m, starting: 27-03-14", "starting", "not a local date");
    check("every: 5m, jitter: soon", "jitter", "not a duration");
    check("every: 5m, missed: newest", "missed", "`latest`");
    check(r#"daily: "\e[2J""#, "daily", r"\u{1b}");
}

#[test]
fn unknown_zones() {
    let zone = |name, says| check(&format!("daily: 09:00, timezone: {name}"), "timezone", says);
    zone("Europe/Berln", "did you mean `Europe/Berlin`");
    zone("new york", "did you mean `America/New_York`");
    zone("UTC+2", "IANA name");
    zone("Etc/Unknown", "unknown time zone");
}

#[test]
fn schedules_that_can_never_fire() {
    check("cron: '0 0 30 2 *'", "cron", "never fire");
    check("cron: '0 0 31 4,6 *'", "cron", "never fire");
    check("cron: '0 0 */30 * MON#2'", "cron", "never fire");
    check("cron: '*/5 2 * 3 0L', timezone: Europe/Berlin", "cron", "never fire");
    check("daily: 09:00, starting: 2027-02-01, until: 2027-01-01", "until", "before `starting`");
    check(
        "weekly: {on: mon, at: 09:00}, starting: 2027-01-05, until: 2027-01-09",
        "until",
        "never",
    );
    check("once: 2027-01-01 09:00, starting: 2027-02-01", "starting", "never fire");
}

#[test]
fn a_schedule_that_has_ended_is_refused_only_against_a_clock() {
    let now = "2027-01-04T12:00Z";
    let refusal = |yaml| schedule(yaml, now).check_fires(at(now)).err().map(|error| error.field);
    assert_eq!(refusal("{once: 2027-01-04 12:00, timezone: UTC}"), None);
    assert_eq!(refusal("{once: 2027-01-04 11:59, timezone: UTC}"), Some("once"));
    assert_eq!(refusal("{daily: 09:00, until: 2027-01-04, timezone: UTC}"), Some("until"));
    assert_eq!(refusal("{every: 5m, until: 2027-01-03, timezone: UTC}"), Some("until"));
}

#[test]
fn the_publishers_zone_stands_in_for_a_missing_one() {
    let zone = |yaml, fallback| {
        let schedule = Schedule::new(&spec(yaml), at("2027-01-01T00:00Z"), fallback);
        schedule.map(|it| it.zone().iana_name().unwrap().to_owned()).map_err(|error| error.field)
    };
    assert_eq!(zone("daily: 09:00", Some("Asia/Tokyo")), Ok("Asia/Tokyo".into()));
    assert_eq!(zone("{daily: 09:00, timezone: UTC}", Some("Asia/Tokyo")), Ok("UTC".into()));
    assert_eq!(zone("daily: 09:00", Some("Mars/Base")), Err("timezone"));
    assert_eq!(zone("every: 5m", Some("Mars/Base")), Ok("UTC".into()));
    for yaml in ["daily: 09:00", "{every: 5m, align: hour}", "{every: 5m, starting: 2027-01-01}"] {
        assert!(spec(yaml).needs_zone());
        assert_eq!(spec(yaml).validate(), Ok(()));
        assert_eq!(zone(yaml, None), Err("timezone"));
    }
}

#[test]
fn unknown_keys() {
    for yaml in ["{every: 5m, time_zone: UTC}", "weekly: {on: mon, at: 09:00, every: 2}"] {
        let error = serde_saphyr::from_str::<Spec>(yaml).unwrap_err();
        assert!(error.to_string().contains("unknown field"), "{error}");
    }
}
