//! Benchmarks of the real `tripline` binary, driven over HTTP. Start them with `tests/bench/run`.

mod agent;
mod crash;
mod driver;
mod faults;
mod history;
mod ordered;
mod polls;
mod relay;
mod report;
mod schedules;
mod server;
mod steps;
mod width;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};

use crate::report::Report;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// Webhooks forwarded to a sink, beside Restate
    Relay,
    /// Processor time and bytes written for an event, feature by feature
    Width,
    /// Long loops, `concurrency` and scripts
    Steps,
    /// kill -9 under load
    Crash,
    /// How late 10,000 schedules fire, and what a tick costs
    Schedules,
    /// One ordered key, and long queues and buckets
    Ordered,
    /// The first check of 10,000 and 100,000 rows of PostgreSQL
    Polls,
    /// 10,000 runs at one checkpoint key, beside as many with a key each
    Checkpoint,
    /// An idle agent, and 10,000 files at once
    Agent,
    /// Lists, the dashboard and `why`, with a million events stored (about 3 GB of disk)
    History,
    /// The relay again, with a million events stored (about 5 GB of disk)
    Stored,
    /// Another workflow and a schedule, beside 100,000 events for a receiver that hangs
    Isolation,
    /// This and the rest are run by `tests/faults`.
    #[value(hide = true)]
    Kills,
    #[value(hide = true)]
    Disk,
    #[value(hide = true)]
    Outage,
    #[value(hide = true)]
    Overload,
    #[value(hide = true)]
    Limits,
    #[value(hide = true)]
    Capped,
}

/// Runs benchmarks. Exits with 1 if one misses a target or cannot run.
#[derive(Debug, Parser)]
#[command(override_usage = "tests/bench/run [OPTIONS] [NAME]...")]
struct Setup {
    #[arg(value_name = "NAME", default_values = ["relay", "crash", "schedules", "ordered", "polls", "agent"])]
    benchmarks: Vec<Benchmark>,
    /// How many times `kills` ends the server
    #[arg(long, default_value_t = 20, value_name = "N")]
    kills: usize,
    /// The tripline binary
    #[arg(long, hide = true)]
    binary: PathBuf,
    /// The folder that holds load.mjs and restate.sh
    #[arg(long, env = "BENCH_DRIVER", default_value = "../shared/bench", value_name = "FOLDER")]
    driver: PathBuf,
    /// Where tripline and Restate keep their data; it should be on a real disk
    #[arg(long, env = "BENCH_CACHE", value_name = "FOLDER")]
    cache: PathBuf,
    /// How many events `history` and `stored` begin with
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    events: usize,
    /// A data folder that `history` and `stored` fill once, keep and share
    #[arg(long, value_name = "FOLDER")]
    data: Option<PathBuf>,
    /// The rows of `width`, beside the plain one; by default all
    #[arg(long, value_name = "ROW")]
    row: Vec<width::Row>,
    /// The loads of `capped`; by default all
    #[arg(long, hide = true)]
    load: Vec<faults::capped::Load>,
    /// Divides every size by this, to try the benchmarks out
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=100))]
    shrink: u8,
}

impl Setup {
    fn size(&self, full: usize) -> usize {
        full / usize::from(self.shrink)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let setup = Setup::parse();
    if setup.shrink > 1 {
        println!("Sizes are divided by {}; the targets are meant for full sizes.", setup.shrink);
    }
    let mut report = Report::default();
    for benchmark in &setup.benchmarks {
        println!("{benchmark:?}");
        let result = match benchmark {
            Benchmark::Relay => relay::run(&setup, &mut report).await,
            Benchmark::Width => width::run(&setup, &mut report).await,
            Benchmark::Steps => steps::run(&setup, &mut report).await,
            Benchmark::Crash => crash::run(&setup, &mut report).await,
            Benchmark::Schedules => schedules::run(&setup, &mut report).await,
            Benchmark::Ordered => ordered::run(&setup, &mut report).await,
            Benchmark::Polls => polls::run(&setup, &mut report).await,
            Benchmark::Checkpoint => faults::checkpoint::run(&setup, &mut report).await,
            Benchmark::Agent => agent::run(&setup, &mut report).await,
            Benchmark::History => history::run(&setup, &mut report).await,
            Benchmark::Stored => relay::run_stored(&setup, &mut report).await,
            Benchmark::Isolation => faults::isolation::run(&setup, &mut report).await,
            Benchmark::Kills => faults::kills::run(&setup, &mut report).await,
            Benchmark::Disk => faults::disk::run(&setup, &mut report).await,
            Benchmark::Outage => faults::outage::run(&setup, &mut report).await,
            Benchmark::Overload => faults::overload::run(&setup, &mut report).await,
            Benchmark::Limits => faults::limits::run(&setup, &mut report).await,
            Benchmark::Capped => faults::capped::run(&setup, &mut report).await,
        };
        if let Err(error) = result {
            report.could_not_run(&error);
        }
    }
    report.exit_code()
}
