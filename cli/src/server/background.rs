//! The tasks that the engine starts for itself: runs that were admitted within their requests.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tripline_ports::{Background, BackgroundTask};

pub(super) struct Tasks {
    runtime: Handle,
    /// Absent once the server is stopping.
    running: Mutex<Option<JoinSet<()>>>,
}

impl Tasks {
    pub fn new() -> Self {
        Self { runtime: Handle::current(), running: Mutex::new(Some(JoinSet::new())) }
    }

    /// Takes no more, and ends those that outlast `grace`. Their runs go on at the next start.
    pub async fn stop(&self, grace: Duration) {
        let Some(mut running) = self.running.lock().take() else { return };
        let finished = async { while running.join_next().await.is_some() {} };
        if tokio::time::timeout(grace, finished).await.is_err() {
            running.shutdown().await;
        }
    }

    pub fn abort(&self) {
        let running = self.running.lock().take();
        drop(running);
    }
}

impl Background for Tasks {
    fn spawn(&self, task: BackgroundTask) {
        if let Some(running) = self.running.lock().as_mut() {
            while running.try_join_next().is_some() {}
            running.spawn_on(task, &self.runtime);
        }
    }
}
