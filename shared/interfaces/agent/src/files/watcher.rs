//! Keeps one watch in touch with its folder, which may come, go or be swapped at any time.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use tripline_protocol::{AgentEvent, Watch};

use super::first_look::{came_while_listening, listened_since};
use super::fs_events::FsEvents;
use super::identity::{FileStamp, Known};
use super::listing::{DirListing, RealDisk, WatchRules};
use super::tracker::{ReadyFile, Tracker};
use super::watch_key;
use crate::context::{Context, hashed_id};
use crate::listeners::Listener;
use crate::settings::resolve;
use crate::store::{self, Findings};

const LOOK_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_SCAN_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_SCAN_PAUSE: Duration = Duration::from_secs(60);
/// A large folder rests this many times as long as its scan took, to keep an idle agent idle.
const REST_PER_SCAN: u32 = 300;
/// The same, for a scan that notifications ask for.
const REST_PER_URGENT_SCAN: u32 = 4;
/// How long one step spends on the fingerprints of old files, while new files wait.
const READING_TIME: Duration = Duration::from_millis(200);

struct Folder {
    root: PathBuf,
    stamp: FileStamp,
    fs_events: FsEvents,
    next_scan: Instant,
    earliest_scan: Instant,
    problem: Option<String>,
}

pub struct Watcher<'a> {
    context: &'a Context,
    listener: &'a Listener,
    rules: &'a WatchRules,
    key: String,
    /// The agent's own files are no events.
    state: PathBuf,
    has_baseline: bool,
    /// What it knew when it was last paused. Only its first look needs that.
    known_before: HashMap<String, Known>,
    tracker: Tracker,
    folder: Option<Folder>,
}

impl<'a> Watcher<'a> {
    pub fn load(
        context: &'a Context,
        listener: &'a Listener,
        rules: &'a WatchRules,
    ) -> store::Result<Self> {
        let key = watch_key(&listener.watch, listener.watch.since);
        let state = resolve(&context.settings.state)?;
        let known = context.store.known_files(&key)?;
        let has_baseline = known.is_some();
        let tracker = Tracker::new(known.unwrap_or_default(), rules.settle);
        let earlier = earlier_keys(&listener.watch).rev().filter(|_| !has_baseline);
        let mut before = earlier.filter_map(|key| context.store.known_files(&key).transpose());
        let (known_before, folder) = (before.next().transpose()?.unwrap_or_default(), None);
        Ok(Self {
            context,
            listener,
            rules,
            key,
            state,
            has_baseline,
            known_before,
            tracker,
            folder,
        })
    }

    /// Catches up with the folder, and returns how long to wait if no notification comes.
    pub fn step(&mut self) -> store::Result<Duration> {
        let (had_baseline, mut has_unread) = (self.has_baseline, false);
        let (complete, problem) = match self.look() {
            Ok(problem) => {
                let complete = self.tracker.take_complete(Instant::now(), &RealDisk);
                has_unread = self.tracker.read_some(&RealDisk, Instant::now() + READING_TIME);
                (complete, problem.or_else(|| self.tracker.problem()))
            }
            Err(problem) => {
                self.tracker.compare(&DirListing::default(), Instant::now());
                (Vec::new(), Some(problem))
            }
        };
        let is_first_look = self.has_baseline != had_baseline;
        let findings = Findings {
            supersedes: earlier_keys(&self.listener.watch).take_while(|_| is_first_look).collect(),
            files: std::mem::take(&mut self.tracker.findings),
            events: complete.iter().map(|file| self.event(file)).collect(),
        };
        let has_changes = !findings.files.is_empty() || is_first_look;
        if has_changes && !self.listener.is_retired() {
            self.context.store.record(&self.key, &findings, self.context.now())?;
            self.context.spooled.notify_one();
        }
        self.listener.set_problem(problem);
        let due = self.folder.as_ref().and_then(|_| self.tracker.next_due(Instant::now()));
        let pause = if has_unread { READING_TIME } else { LOOK_PAUSE };
        Ok(due.map_or(pause, |due| due.min(pause)))
    }

    /// Fails with the reason if the folder cannot be watched. A lesser problem is returned.
    fn look(&mut self) -> Result<Option<String>, String> {
        let last = self.folder.take();
        let root = self.context.settings.folder(&self.rules.folder)?;
        let metadata = root.metadata().map_err(|error| unreadable(&root, &error))?;
        if !metadata.is_dir() {
            return Err(format!("`{}` is not a folder", root.display()));
        }
        let (stamp, now) = (FileStamp::of(&metadata), Instant::now());
        let mut folder = match last {
            Some(last) if last.root == root && last.stamp.is_same_file(&stamp) => last,
            // Subscribe before scanning, so that a file that arrives between the two is not missed.
            _ => {
                let fs_events = FsEvents::subscribe(&root, self.rules.recursive);
                Folder { root, stamp, fs_events, next_scan: now, earliest_scan: now, problem: None }
            }
        };
        if folder.next_scan <= now {
            self.scan(&mut folder).map_err(|error| unreadable(&folder.root, &error))?;
        }
        self.apply_fs_events(&mut folder);
        Ok(self.folder.insert(folder).problem.clone())
    }

    fn scan(&mut self, folder: &mut Folder) -> io::Result<()> {
        let (began, began_at) = (Instant::now(), Timestamp::now());
        let listing = self.rules.list(&folder.root, &self.state)?;
        if !std::mem::replace(&mut self.has_baseline, true) {
            let (skew, watch) = (*self.context.skew.lock(), &self.listener.watch);
            let before = std::mem::take(&mut self.known_before);
            let was_watched = came_while_listening((watch, skew), &folder.root, &before);
            self.tracker.skip_unwatched(&listing, was_watched, &before);
        }
        self.tracker.compare(&listing, Instant::now());
        self.tracker.scanned_at = Some(began_at);
        let (took, now) = (began.elapsed(), Instant::now());
        let rest = (took * REST_PER_SCAN).clamp(SHORTEST_SCAN_PAUSE, LONGEST_SCAN_PAUSE);
        folder.next_scan = now + rest;
        folder.earliest_scan = now + rest.min(took * REST_PER_URGENT_SCAN);
        folder.problem = listing.problem;
        Ok(())
    }

    fn apply_fs_events(&mut self, folder: &mut Folder) {
        let changes = folder.fs_events.take();
        let mut needs_scan = changes.incomplete;
        for (path, moved) in changes.paths {
            if path == folder.root && moved {
                // A folder made in its place may look the same, but gives the old watch no
                // notifications.
                folder.fs_events = FsEvents::subscribe(&folder.root, self.rules.recursive);
                needs_scan = true;
            }
            if !self.covers(&folder.root, &path) {
                continue;
            }
            let Some(text) = path.to_str() else {
                needs_scan = true;
                continue;
            };
            if moved {
                self.tracker.miss(text);
            }
            match path.symlink_metadata() {
                Ok(found) if found.is_file() && self.rules.wants(&path) => {
                    self.tracker.see(text, FileStamp::of(&found), Instant::now());
                }
                // A folder that is moved in brings no notifications of its files.
                Ok(found) if found.is_dir() => needs_scan |= self.rules.recursive,
                _ => {}
            }
        }
        if needs_scan {
            folder.next_scan = folder.earliest_scan;
        }
    }

    fn covers(&self, root: &Path, path: &Path) -> bool {
        let Some(parent) = path.parent() else { return false };
        let is_within = parent.starts_with(root) && !path.starts_with(&self.state);
        let mut between = parent.ancestors().take_while(|folder| *folder != root);
        parent == root || (is_within && between.all(|folder| self.rules.enters(folder)))
    }

    fn event(&self, ReadyFile { path, stamp, changed_at }: &ReadyFile) -> AgentEvent {
        let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
        let event =
            json!({"path": path, "name": name, "size": stamp.size, "modified": stamp.modified});
        let (skew, watch) = (*self.context.skew.lock(), &self.listener.watch);
        let changed_at = changed_at.map(|time| skew.earliest_there(time));
        // A file from before a pause has the id that it had then, in case it was sent after all.
        let since = listened_since(watch, skew, stamp.arrived()).unwrap_or(watch.since);
        let id = hashed_id(&json!([watch_key(watch, since), path, stamp]));
        AgentEvent { changed_at, ..self.listener.event(id, event) }
    }
}

fn earlier_keys(watch: &Watch) -> impl DoubleEndedIterator<Item = String> {
    watch.earlier.iter().map(|span| watch_key(watch, span.since))
}

fn unreadable(folder: &Path, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => format!("the folder `{}` does not exist", folder.display()),
        _ => format!("cannot read the folder `{}`: {error}", folder.display()),
    }
}
