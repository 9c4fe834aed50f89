//! Runs the `script` step on QuickJS. Each run has an engine of its own, with no way out of it.

mod engine;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tripline_ports::{SCRIPT_TIME, ScriptCall, Scripts};

pub use engine::check;

/// Each may take 64 MB.
const THREADS: usize = 4;
/// So that one whose scripts all hang leaves threads, and processor time, for the others.
const THREADS_OF_A_WORKFLOW: usize = 1;
const WAIT_FOR_THREAD: Duration = Duration::from_secs(8);
/// The engine stops a script between operations, and one may take a moment.
const GRACE: Duration = Duration::from_secs(1);

/// Runs scripts on threads that may block.
pub(crate) struct Threads {
    all: Arc<Semaphore>,
    shares: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Default for Threads {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(THREADS)), shares: Mutex::default() }
    }
}

impl Threads {
    fn share_of(&self, workflow: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.get(workflow).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(THREADS_OF_A_WORKFLOW));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(workflow.to_owned(), Arc::downgrade(&share));
            share
        })
    }
}

#[async_trait]
impl Scripts for Threads {
    async fn run(&self, call: ScriptCall) -> Option<Result<String, String>> {
        let share = self.share_of(&call.workflow);
        let turn = async { (share.acquire_owned().await, self.all.clone().acquire_owned().await) };
        // One that is stuck in a built-in function then holds up only its own workflow.
        let (own, _shared) = timeout(WAIT_FOR_THREAD, turn).await.ok()?;
        let running = tokio::task::spawn_blocking(move || {
            let _own = own;
            engine::run(&call, SCRIPT_TIME)
        });
        Some(match timeout(SCRIPT_TIME + GRACE, running).await {
            Ok(Ok(returned)) => returned,
            Ok(Err(_)) => Err("the script engine failed".to_owned()),
            Err(_) => Err(engine::too_slow(SCRIPT_TIME)),
        })
    }
}

/// Runs each script on the caller's thread, for a host whose time is not real.
pub struct InPlace;

#[async_trait]
impl Scripts for InPlace {
    async fn run(&self, call: ScriptCall) -> Option<Result<String, String>> {
        Some(engine::run(&call, SCRIPT_TIME))
    }
}
