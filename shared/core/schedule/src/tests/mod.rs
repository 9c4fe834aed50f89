//! Tests through the public API, with schedules written as users write them.

mod except;
mod fuzz;
mod missed;
mod oracle;
mod refusals;
mod times;
mod words;

use jiff::Timestamp;

use crate::pattern::SECOND;
use crate::{Schedule, Spec};

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

#[track_caller]
fn spec(yaml: &str) -> Spec {
    serde_saphyr::from_str(yaml).unwrap()
}

#[track_caller]
fn schedule(yaml: &str, published: &str) -> Schedule {
    Schedule::new(&spec(yaml), at(published), None).unwrap()
}

fn fires(schedule: &Schedule, from: Timestamp) -> impl Iterator<Item = Timestamp> {
    std::iter::successors(schedule.next(from), |time| schedule.next(*time + SECOND))
}
