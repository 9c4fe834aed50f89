//! Heavy loads under hard limits of 1 GiB and 1,024 open files. Each must finish, and `/healthz`
//! must answer all along.

mod connections;
mod hot;
mod large;
mod neighbours;
mod watch;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::watch::Watch;
use super::rig::Rig;
use super::sink::Sink;
use super::trial::Trial;
use crate::Setup;
use crate::report::Report;

/// The harness is at the other end of every connection, and holds thousands of idle ones.
const OWN_OPEN_FILES: u64 = 8192;
const SIGNS_OF_EXHAUSTION: [&str; 4] =
    ["panicked", "allocation of", "Too many open files", "unable to open database"];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Load {
    Hang,
    HangKeys,
    HangNotices,
    Backlog,
    Results,
    Checkpoint,
    Burst,
    Duplicates,
    KeepAlive,
    Idle,
    Pages,
    Answers,
    Loop,
    Others,
    Storm,
    Triggers,
}

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    rlimit::increase_nofile_limit(OWN_OPEN_FILES)?;
    let loads = if setup.load.is_empty() { Load::value_variants() } else { &setup.load };
    for load in loads {
        let name = load.to_possible_value().context("a load has no name")?.get_name().to_owned();
        let (mut rig, started) = (Rig::with_few_files(setup).await?, Instant::now());
        let mut watch = Watch::default();
        let outcome = load.run(setup, &mut rig, &mut watch).await;
        let log = rig.log()?;
        let is_sign = |line: &&str| SIGNS_OF_EXHAUSTION.iter().any(|sign| line.contains(sign));
        let sign = log.lines().find(is_sign).inspect(|line| report.figure("log", line));
        let result = match &outcome {
            Ok(()) => format!("finished in {:.0?}", started.elapsed()),
            Err(error) => format!("DID NOT FINISH ({error:#})"),
        };
        let met = outcome.is_ok() && watch.has_always_answered() && sign.is_none();
        report.verdict(&name, format!("{result}; {watch}"), "finishes, and always answers", met);
    }
    Ok(())
}

impl Load {
    async fn run(self, setup: &Setup, rig: &mut Rig, watch: &mut Watch) -> Result<()> {
        let sink = Sink::start().await?;
        if self == Self::Pages {
            // At the next start all of the checks are due at once.
            watch
                .during(&rig.server, large::begin_pages(&Trial { setup, rig, sink: &sink }))
                .await?;
            rig.server.kill().await?;
            rig.server.start().await?;
        }
        let trial = &Trial { setup, rig, sink: &sink };
        let work = async {
            match self {
                Self::Hang => neighbours::hang(trial, false).await,
                Self::HangKeys => neighbours::hang(trial, true).await,
                Self::HangNotices => neighbours::hang_notices(trial).await,
                Self::Backlog => neighbours::backlog(trial).await,
                Self::Results => neighbours::results(trial).await,
                Self::Checkpoint => hot::checkpoint(trial).await,
                Self::Burst => hot::burst(trial).await,
                Self::Duplicates => hot::duplicates(trial).await,
                Self::KeepAlive => connections::keep_alive(trial).await,
                Self::Idle => connections::idle(trial).await,
                Self::Pages => large::finish_pages(trial).await,
                Self::Answers => large::answers(trial).await,
                Self::Loop => large::long_loop(trial).await,
                Self::Others => hot::others(trial).await,
                Self::Storm => hot::storm(trial).await,
                Self::Triggers => hot::triggers(trial).await,
            }
        };
        watch.during(&trial.rig.server, work).await
    }
}
