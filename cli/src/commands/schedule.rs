//! `tripline schedule next`: a schedule's fire times, worked out here.

use std::iter::successors;

use anyhow::{Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use tripline_schedule::{Schedule, Spec};

use crate::output::{Format, table, warn};
use crate::values::{moment, shell_zone};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the next fire times
    Next {
        /// A schedule as YAML or JSON: '{daily: "09:30", timezone: Europe/Berlin}'
        spec: String,
        /// List times at or after this one, and take the schedule as published then
        #[arg(long, value_name = "TIME", default_value = "now", value_parser = moment)]
        from: Timestamp,
        /// How many times to list, up to 100000
        #[arg(long, value_name = "N", default_value_t = 5)]
        #[arg(value_parser = clap::value_parser!(u32).range(0..=100_000))]
        count: u32,
    },
}

impl Command {
    pub fn execute(self, format: Format) -> Result<()> {
        let Self::Next { spec, from, count } = self;
        let spec = parse(&spec)?;
        anyhow::ensure!(
            spec.var().is_none(),
            "this command knows no vars; write the dates of `except` out"
        );
        let zone = shell_zone();
        let schedule = Schedule::new(&spec, from, zone.as_deref())?;
        if let Some(zone) = zone.filter(|_| spec.needs_zone()) {
            warn("timezone", &[format!("none is named, so this shell's is used: {zone}")]);
        }
        let after =
            |time: &Timestamp| schedule.next(time.checked_add(SignedDuration::from_secs(1)).ok()?);
        let times: Vec<_> = successors(schedule.next(from), after).take(count as usize).collect();
        format.show(&times, |times| describe(&schedule, from, times))
    }
}

fn parse(text: &str) -> Result<Spec> {
    serde_saphyr::from_str(text).map_err(|error| {
        anyhow!(
            "the schedule cannot be read; write it as in a file, such as \
             '{{cron: \"0 9 * * MON\", timezone: UTC}}'\n{error}"
        )
    })
}

fn describe(schedule: &Schedule, from: Timestamp, times: &[Timestamp]) -> String {
    let row = |time: &Timestamp| {
        [
            time.to_zoned(schedule.zone().clone()).strftime("%a %F %T %Z").to_string(),
            time.to_string(),
        ]
    };
    let listing = match schedule.check_fires(from) {
        Ok(()) => table(["LOCAL", "UTC"], times.iter().map(row)),
        Err(ended) => format!("It has ended: {}.", ended.message),
    };
    format!("{}\n\n{listing}", schedule.describe())
}
