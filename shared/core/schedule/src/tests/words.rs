//! Schedules in words.

use super::schedule;

#[track_caller]
fn check(keys: &str, want: &str) {
    let schedule = schedule(&format!("{{{keys}, timezone: Europe/Berlin}}"), "2027-01-04T11:35Z");
    assert_eq!(schedule.describe(), format!("{want} (Europe/Berlin)"));
}

#[test]
fn cron() {
    let cron = |text, want| check(&format!("cron: '{text}'"), want);
    cron("* * * * * *", "every second");
    cron("@hourly", "every hour");
    cron("@daily", "at 00:00 every day");
    cron("*/15 9-17 * * MON-FRI", "every 15 minutes from 09:00 to 17:59 on Monday to Friday");
    cron("*/25 * * * *", "every hour at :00, :25 and :50");
    cron("1-20 * * * *", "every hour at second 0 of minute 1 to 20");
    cron("0 0 13 * FRI", "at 00:00 on the 13th of the month or on Friday");
    cron("0 0 1-7 * */7", "at 00:00 on the 1st to 7th of the month if that is Sunday");
    cron("0 0 1-31 * MON", "at 00:00 every day");
    cron("0 18 LW 1-3 *", "at 18:00 on the last weekday of the month in January to March");
    cron("0 8,20 * * 2#2,5L", "at 08:00 and 20:00 on the 2nd Tuesday and the last Friday");
}

#[test]
fn other_forms() {
    check("every: 90m", "every 1 hour and 30 minutes, from 2027-01-04 12:35");
    check(
        "every: 11m, align: hour",
        "every hour at :08, :19, :30, :35, :46 and :57, from 2027-01-04 12:35",
    );
    check("daily: 09:30, jitter: 5m", "at 09:30 every day, up to 5 minutes later");
    check(
        "weekly: {on: [sun, mon], at: 09:30}, interval: 2",
        "at 09:30 on Monday and Sunday every 2 weeks",
    );
    check(
        "monthly: {on: [1, last], at: 09:30}, until: 2027-06-30",
        "at 09:30 on the 1st and last day every month, until 2027-06-30 23:59:59",
    );
    check("once: 2027-03-14 02:30", "once, on 2027-03-14 02:30");
}
