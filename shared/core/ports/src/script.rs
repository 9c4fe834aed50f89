//! The engine that runs users' JavaScript.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

/// The longest that a script may run.
pub const SCRIPT_TIME: Duration = Duration::from_secs(5);

/// The values are shared, since a loop gives the same ones to its script for each item.
pub struct ScriptCall {
    /// The body of a function.
    pub source: Arc<str>,
    pub variables: Vec<(&'static str, Arc<Value>)>,
    /// The fields of the variable `steps`, if the script names it.
    pub steps: Option<Vec<(String, Arc<Value>)>>,
    /// What the script's clock shows, and the seed of its random numbers. Absent if it uses neither.
    pub chance: Option<(Timestamp, u64)>,
    /// The scripts of one workflow get only a share of the threads.
    pub workflow: String,
}

#[async_trait]
pub trait Scripts: Send + Sync {
    /// Gives what the script returns, as JSON text, or why it failed. `None` means that no thread
    /// was free for it in the time that it may wait, and that it has not begun.
    async fn run(&self, call: ScriptCall) -> Option<Result<String, String>>;
}
