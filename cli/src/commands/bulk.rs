//! What the commands that act on many runs or events share.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use tripline_engine::wire::BulkCounts;

use crate::client::Client;
use crate::output::{Format, count};
use crate::values::moment;

/// The filters that runs and events have in common.
#[derive(Debug, Serialize, clap::Args)]
pub struct Scope {
    /// Only this workflow's
    #[arg(long, short, value_name = "NAME")]
    workflow: Option<String>,
    /// Only this trigger's
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
    /// From this time: 2027-03-14T09:30:00Z, a local date and time, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
}

/// A command needs an id, one of these or a filter of its own, so that a bare one does nothing.
pub fn target(own_filters: &[&'static str]) -> clap::ArgGroup {
    let shared = ["id", "all", "workflow", "trigger", "since", "until"];
    clap::ArgGroup::new("target").args(shared).args(own_filters).required(true).multiple(true)
}

#[derive(Debug, Serialize, clap::Args)]
pub struct Bulk {
    /// Act on everything, with no filter
    #[arg(long)]
    #[serde(skip)]
    all: bool,
    /// Go at most at this pace, such as 10/1s
    #[arg(long)]
    rate: Option<String>,
    /// Only count
    #[arg(long)]
    dry_run: bool,
}

impl Bulk {
    /// Acts on each `noun` that `request` selects. `done` is the action's past participle.
    pub async fn execute(
        &self,
        (action, done): (&str, &str),
        noun: &str,
        request: &impl Serialize,
        format: Format,
    ) -> Result<()> {
        let counts = Client::connect()?.bulk(&[&format!("{noun}s"), action], request).await?;
        let would = if self.dry_run { "would be " } else { "" };
        format.show(&counts, |&BulkCounts { matched, accepted, skipped, .. }| {
            format!(
                "{} matched: {accepted} {would}{done}, {skipped} skipped.",
                count(matched, noun)
            )
        })
    }
}
