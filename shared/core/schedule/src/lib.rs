//! Schedules and their fire times.
//!
//! A [`Spec`] is a schedule as written; a [`Schedule`] is one with its zone and anchor settled.
//! Nothing here reads a clock, and zone data is bundled, so every machine gives the same answers.

mod clock;
mod crontab;
mod days;
mod describe;
mod error;
mod except;
mod literal;
mod pattern;
mod rule;
mod schedule;
mod spec;
mod zone;

pub use error::SpecError;
pub use schedule::{CatchUp, Schedule};
pub use spec::{Day, Except, OnDays, OneOrMany, Spec};
pub use zone::{find as find_zone, resolve as local_time};

#[cfg(test)]
mod tests;
