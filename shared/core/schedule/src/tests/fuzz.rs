//! A damaged schedule is refused, or else gives times that rise.

use jiff::SignedDuration;
use serde_json::json;
use tripline_test_fuzz::fuzz_text;

use super::{at, fires};
use crate::{Schedule, Spec};

fn is_usable(yaml: &str) -> bool {
    let now = at("2027-03-13T12:00:00Z");
    let Ok(spec) = serde_saphyr::from_str::<Spec>(yaml) else { return false };
    let Ok(schedule) = Schedule::new(&spec, now, Some("America/New_York")) else { return false };
    assert!(!schedule.describe().is_empty());
    let times: Vec<_> = fires(&schedule, now).take(4).collect();
    assert!(times.is_sorted_by(|a, b| a < b) && times.iter().all(|time| *time >= now), "{times:?}");
    let later = now + SignedDuration::from_hours(48);
    assert!(schedule.catch_up(now, later, "seed").fire.is_none_or(|time| time <= later));
    schedule.check_fires(now).is_ok()
}

#[test]
fn cron() {
    let samples = [
        "*/15 9-17 * * MON-FRI",
        "30 0 2 L,15 jan-jun/2 *",
        "0 9 LW * *",
        "0 0 * * 5L,1#2",
        "@daily",
    ];
    fuzz_text("cron", &samples, 1500, |text| is_usable(&json!({"cron": text}).to_string()));
}

#[test]
fn specs() {
    let samples = [
        "every: 11m\nalign: hour\njitter: 30s\nmissed: skip",
        "daily: '02:30'\ninterval: 2\nstarting: 2027-01-01\ntimezone: Europe/Berlin",
        "weekly: {on: [mon, thu], at: '09:30'}\nuntil: 2028-02-29 23:59",
        "monthly: {on: [1, 31, last], at: '09:30'}\nmissed: all",
        "once: 2027-03-14 02:30",
    ];
    fuzz_text("schedules", &samples, 1500, is_usable);
}
