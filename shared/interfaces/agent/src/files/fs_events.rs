//! The operating system's notifications of changes in a folder. They only make the agent react
//! sooner: its periodic scans find every file without them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// Past this many paths, one scan stands in for the rest.
const MAX_PATHS: usize = 50_000;

#[derive(Default)]
pub struct Changes {
    /// Each changed path, and whether that name was removed or renamed, rather than written to or
    /// renamed over.
    pub paths: HashMap<PathBuf, bool>,
    pub incomplete: bool,
}

pub struct FsEvents {
    changes: Arc<Mutex<Changes>>,
    _watcher: Option<RecommendedWatcher>,
}

impl FsEvents {
    /// Each notification unparks the calling thread.
    pub fn subscribe(root: &Path, recursive: bool) -> Self {
        let changes = Arc::new(Mutex::new(Changes::default()));
        let (shared, thread) = (changes.clone(), std::thread::current());
        let handler = move |event| {
            shared.lock().add(event);
            thread.unpark();
        };
        // Reads are not reported, or each scan would set off the next.
        let config =
            Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mode = if recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        let watcher = RecommendedWatcher::new(handler, config)
            .and_then(|mut watcher| watcher.watch(root, mode).map(|()| watcher))
            .inspect_err(|error| {
                tracing::warn!(
                    "`{}` gives no notices, so is only scanned: {error}",
                    root.display()
                );
            });
        Self { changes, _watcher: watcher.ok() }
    }

    pub fn take(&self) -> Changes {
        std::mem::take(&mut self.changes.lock())
    }
}

impl Changes {
    fn add(&mut self, event: notify::Result<Event>) {
        match event {
            Ok(event) if !event.need_rescan() && self.paths.len() < MAX_PATHS => {
                let moved = match event.kind {
                    // `Both` repeats a `From` and a `To`.
                    EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Both)) => false,
                    EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => true,
                    _ => false,
                };
                for path in event.paths {
                    *self.paths.entry(path).or_default() |= moved;
                }
            }
            _ => self.incomplete = true,
        }
    }
}
