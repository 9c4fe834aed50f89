//! Work that outlives the request which began it. Only a host that runs as one process offers it.

use std::pin::Pin;

pub type BackgroundTask = Pin<Box<dyn Future<Output = ()> + Send>>;

pub trait Background: Send + Sync {
    /// Runs `task` to its end, unless the process stops first.
    fn spawn(&self, task: BackgroundTask);
}
