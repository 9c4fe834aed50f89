//! The server's periodic jobs.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tripline_engine::Engine;
use tripline_local::Local;
use tripline_ports::Clock;

const MINUTE: Duration = Duration::from_secs(60);
const TICK_RETRY: Duration = Duration::from_secs(5);
const FLUSH_EVERY: Duration = Duration::from_millis(250);

pub fn start(engine: &Arc<Engine>, local: &Arc<Local>, clock: &Arc<dyn Clock>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn(keep_ticking(engine.clone(), clock.clone()));
    tasks.spawn(keep_flushing(engine.clone()));
    tasks.spawn(keep_purging(local.clone(), clock.clone()));
    tasks
}

pub async fn flush(engine: &Engine) {
    if let Err(error) = engine.runtime.stats.flush().await {
        tracing::warn!(%error, "could not write statistics");
    }
}

async fn keep_ticking(engine: Arc<Engine>, clock: Arc<dyn Clock>) {
    loop {
        // Counted from before the tick, so that a jump of the clock during it brings another.
        let started = clock.now();
        let result = engine.runtime.sweeper.tick().await;
        let result =
            result.inspect_err(|error| tracing::error!(%error, "the minute's tick failed"));
        let pause = if result.is_ok() { MINUTE } else { TICK_RETRY };
        let spent = Duration::try_from(clock.now().duration_since(started)).unwrap_or_default();
        clock.sleep(pause.saturating_sub(spent)).await;
    }
}

/// Paced by real time: it only saves what is in memory, whatever the clock says.
async fn keep_flushing(engine: Arc<Engine>) {
    loop {
        tokio::time::sleep(FLUSH_EVERY).await;
        flush(&engine).await;
    }
}

async fn keep_purging(local: Arc<Local>, clock: Arc<dyn Clock>) {
    loop {
        if let Err(error) = local.purge(clock.now()).await {
            tracing::warn!(%error, "could not delete expired records");
        }
        clock.sleep(MINUTE).await;
    }
}
