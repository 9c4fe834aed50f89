//! What each feature adds to the cost of an event, and whether that grows with their number.

mod events;
mod rows;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;

pub use self::rows::Row;
use crate::Setup;
use crate::faults::rig::Rig;
use crate::faults::sink::Sink;
use crate::faults::trial::Trial;
use crate::report::Report;
use crate::server::Server;

const SMALL: usize = 500;
/// A server that has written nothing for this long has recorded all its work.
const QUIET: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
struct Cost {
    cpu_ms: f64,
    written_kib: f64,
}

impl Cost {
    fn so_far(server: &Server) -> Result<Self> {
        Ok(Self { cpu_ms: server.cpu_ms()?, written_kib: server.written_kib()? })
    }

    /// What `work` costs the server for each of its `units`.
    async fn of(
        server: &Server,
        units: usize,
        work: impl Future<Output = Result<()>>,
    ) -> Result<Self> {
        let before = Self::when_quiet(server).await?;
        work.await?;
        let after = Self::when_quiet(server).await?;
        Ok(Self {
            cpu_ms: (after.cpu_ms - before.cpu_ms) / units as f64,
            written_kib: (after.written_kib - before.written_kib) / units as f64,
        })
    }

    async fn when_quiet(server: &Server) -> Result<Self> {
        loop {
            let earlier = Self::so_far(server)?;
            tokio::time::sleep(QUIET).await;
            let now = Self::so_far(server)?;
            if now.written_kib - earlier.written_kib < 1.0 {
                return Ok(now);
            }
        }
    }
}

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let small = setup.size(SMALL);
    println!("  Each with {small} and {} events, or calls where a run makes many.", 10 * small);
    let is_wanted =
        |row: &&Row| **row == Row::Plain || setup.row.is_empty() || setup.row.contains(row);
    let mut plain = None;
    for row in Row::value_variants().iter().filter(is_wanted) {
        let name = row.to_possible_value().context("a row has no name")?;
        let name = name.get_name();
        let few = measure(setup, *row, small).await.with_context(|| name.to_owned())?;
        let many = measure(setup, *row, 10 * small).await.with_context(|| name.to_owned())?;
        let plain = *plain.get_or_insert(many);
        let (times, growth) = (many.cpu_ms / plain.cpu_ms, many.cpu_ms / few.cpu_ms);
        let value = format!(
            "{:.2} and {:.2} ms of CPU, {:.0} and {:.0} KiB written; {times:.1} times plain",
            few.cpu_ms, many.cpu_ms, few.written_kib, many.written_kib
        );
        report.verdict(name, value, "at most 2, and no growth", times <= 2.0 && growth <= 1.25);
    }
    Ok(())
}

async fn measure(setup: &Setup, row: Row, count: usize) -> Result<Cost> {
    let (rig, sink) = (Rig::start(setup).await?, Sink::start().await?);
    row.measure(&Trial { setup, rig: &rig, sink: &sink }, count).await
}
