//! File triggers. Each has a thread, so that a slow share holds up no other.

mod fingerprint;
mod first_look;
mod fs_events;
mod identity;
mod listing;
mod side_files;
mod tracker;
mod watcher;

use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tripline_protocol::{Subject, Watch};

use crate::context::{Context, hashed_id};
use crate::listeners::Listener;
pub use identity::Known;
pub use listing::{UNFINISHED, WatchRules};
use watcher::Watcher;

/// Lets notifications gather, so that a flood of files is handled in a few large steps.
const DEBOUNCE: Duration = Duration::from_millis(50);
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// Unpark the thread after retiring its listener.
pub fn spawn(context: Arc<Context>, listener: Arc<Listener>, rules: WatchRules) -> Option<Thread> {
    let shared = listener.clone();
    thread::Builder::new()
        .spawn(move || watch(&context, &shared, &rules))
        .inspect_err(|error| listener.set_problem(Some(format!("cannot start watching: {error}"))))
        .ok()
        .map(|handle| handle.thread().clone())
}

/// The key under which the files are stored that a watch knows while it listens from `since`. It
/// leaves out `settle`, so that changing that alone forgets no file.
pub fn watch_key(watch: &Watch, since: Timestamp) -> String {
    let mut watch = Watch { since, earlier: Vec::new(), ..watch.clone() };
    if let Subject::File { settle_ms, .. } = &mut watch.subject {
        *settle_ms = 0;
    }
    hashed_id(&json!(watch))
}

fn watch(context: &Context, listener: &Listener, rules: &WatchRules) {
    while !listener.is_retired() {
        // After a failure to save, starting afresh from the disk finds the unsaved files again.
        let outcome = Watcher::load(context, listener, rules).and_then(|mut watcher| {
            while !listener.is_retired() {
                let pause = watcher.step()?;
                thread::sleep(DEBOUNCE);
                thread::park_timeout(pause.saturating_sub(DEBOUNCE));
            }
            Ok(())
        });
        if let Err(error) = outcome {
            listener.set_problem(Some(error.about(&context.settings.state).to_string()));
            thread::sleep(RESTART_PAUSE);
        }
    }
}
