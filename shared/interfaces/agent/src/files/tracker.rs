//! Follows each file of one watch from its first sight until it is complete.
//!
//! It reads files only through a [`Disk`]. What it learns gathers in `findings`, for the caller to
//! save.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::fingerprint::{Depth, Fingerprint};
use super::identity::{Contents, FileStamp, Known};
use super::listing::DirListing;

const REOPEN_PAUSE: Duration = Duration::from_secs(1);

pub trait Disk {
    /// The stamp of the file at `path`, if there is one and it can be opened.
    fn open(&self, path: &str) -> io::Result<FileStamp>;
    fn fingerprint(&self, path: &str, size: u64, depth: Depth) -> io::Result<Fingerprint>;
}

/// A file to send.
pub struct ReadyFile {
    pub path: String,
    pub stamp: FileStamp,
    /// Present if it has been there all along, and only its contents are new.
    pub changed_at: Option<Timestamp>,
}

struct Unsettled {
    stamp: FileStamp,
    changed_at: Timestamp,
    since: Instant,
    wait: Duration,
    /// Why the file could not be opened, unless another program was only using it.
    open_error: Option<String>,
}

pub struct Tracker {
    settle: Duration,
    known: HashMap<String, Known>,
    unsettled: HashMap<String, Unsettled>,
    /// Known files that have no fingerprint yet.
    unread: Vec<String>,
    /// When the last whole scan began. Any change that is seen from now on came later.
    pub scanned_at: Option<Timestamp>,
    /// Changes to `known` that are not saved yet.
    pub findings: Vec<(String, Option<Known>)>,
}

impl Tracker {
    pub fn new(known: HashMap<String, Known>, settle: Duration) -> Self {
        let unread = known.iter().filter(|(_, known)| known.contents == Contents::Unread);
        let unread = unread.map(|(path, _)| path.clone()).collect();
        let (unsettled, findings) = (HashMap::new(), Vec::new());
        Self { settle, known, unsettled, unread, scanned_at: None, findings }
    }

    /// At a watch's first look, takes as known the files that came while it was not listening.
    /// The others are compared with what it knew `before` its last pause.
    pub fn skip_unwatched(
        &mut self,
        listing: &DirListing,
        mut was_watched: impl FnMut(&str, &FileStamp) -> bool,
        before: &HashMap<String, Known>,
    ) {
        let (watched, mut older): (Vec<_>, Vec<_>) =
            listing.files.iter().partition(|(path, stamp)| was_watched(path, stamp));
        for (path, known) in watched.iter().filter_map(|(path, _)| before.get_key_value(path)) {
            self.remember(path, *known);
            self.unread.push(path.clone());
        }
        // Fingerprints are taken from the end of the list. The newest files go there, as they are
        // the likeliest to change.
        older.sort_by_key(|(_, stamp)| stamp.modified);
        for (path, stamp) in older {
            self.mark_known(path, *stamp);
        }
    }

    /// Takes the fingerprints that are lacking until `deadline`, and says whether any are still
    /// lacking.
    pub fn read_some(&mut self, disk: &impl Disk, deadline: Instant) -> bool {
        while Instant::now() < deadline
            && let Some(path) = self.unread.pop()
        {
            let Some(&known) = self.known.get(&path) else { continue };
            let is_same = || disk.open(&path).is_ok_and(|now| !now.is_touched_since(&known.stamp));
            if known.contents == Contents::Unread
                && is_same()
                && let Ok(fingerprint) = disk.fingerprint(&path, known.stamp.size, Depth::Quick)
                && is_same()
            {
                self.remember(&path, Known { contents: Contents::Read(fingerprint), ..known });
            }
        }
        !self.unread.is_empty()
    }

    pub fn compare(&mut self, listing: &DirListing, now: Instant) {
        let present: HashSet<&String> = listing.files.iter().map(|(path, _)| path).collect();
        let unread: HashSet<&Path> = listing.unread.iter().map(AsRef::as_ref).collect();
        let is_gone = |path: &&String| {
            !present.contains(path) && !Path::new(path).ancestors().any(|up| unread.contains(up))
        };
        for path in self.known.keys().filter(is_gone).cloned().collect::<Vec<_>>() {
            // A bare folder may be the mount point of a share, whose files will be back.
            if listing.has_entries { self.forget(&path) } else { self.miss(&path) }
        }
        for (path, stamp) in &listing.files {
            self.see(path, *stamp, now);
        }
    }

    pub fn see(&mut self, path: &str, stamp: FileStamp, now: Instant) {
        match self.known.get(path).copied() {
            Some(known) if known.is_replaced_by(&stamp) && known.missed => self.forget(path),
            Some(known) if known.is_replaced_by(&stamp) => {}
            Some(Known { contents: Contents::Untracked, .. }) => {
                return self.mark_known(path, stamp);
            }
            Some(known) if !stamp.is_touched_since(&known.stamp) => {
                if known.missed {
                    self.remember(path, Known { stamp, missed: false, ..known });
                }
                return;
            }
            _ => {}
        }
        if self.unsettled.get(path).is_none_or(|file| file.stamp != stamp) {
            let changed_at = stamp.changed_between(self.scanned_at, Timestamp::now());
            let file =
                Unsettled { stamp, changed_at, since: now, wait: self.settle, open_error: None };
            self.unsettled.insert(path.to_owned(), file);
        }
    }

    pub fn miss(&mut self, path: &str) {
        if let Some(known) = self.known.get(path).filter(|known| !known.missed) {
            self.remember(path, Known { missed: true, ..*known });
        }
    }

    /// The files that have stopped changing, can be read and are new or changed, oldest first. They
    /// become known.
    pub fn take_complete(&mut self, now: Instant, disk: &impl Disk) -> Vec<ReadyFile> {
        let due: Vec<_> = self.unsettled.extract_if(|_, file| file.left(now).is_zero()).collect();
        let mut complete = Vec::new();
        for (path, file) in due {
            let (stamp, known) = (file.stamp, self.known.get(&path).copied());
            match examine(disk, &path, stamp, known) {
                Ok(Examined::Still { is_new, fingerprint }) => {
                    let contents = Contents::Read(fingerprint);
                    self.remember(&path, Known { stamp, missed: false, contents });
                    let changed_at = known.filter(|known| !known.missed).map(|_| file.changed_at);
                    complete.extend(is_new.then_some(ReadyFile { path, stamp, changed_at }));
                }
                // Timed from now rather than `now`, which opening thousands of files leaves behind.
                Ok(Examined::Changing(stamp)) => self.see(&path, stamp, now.max(Instant::now())),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    let open_error =
                        (!is_in_use(&error)).then(|| format!("cannot open `{path}`: {error}"));
                    let file = Unsettled { since: now, wait: REOPEN_PAUSE, open_error, ..file };
                    self.unsettled.insert(path, file);
                }
            }
        }
        if self.unsettled.is_empty() {
            self.unsettled.shrink_to_fit();
        }
        complete.sort_by(|a, b| (a.stamp.arrived(), &a.path).cmp(&(b.stamp.arrived(), &b.path)));
        complete
    }

    pub fn next_due(&self, now: Instant) -> Option<Duration> {
        self.unsettled.values().map(|file| file.left(now)).min()
    }

    pub fn problem(&self) -> Option<String> {
        self.unsettled.values().filter_map(|file| file.open_error.as_ref()).min().cloned()
    }

    fn mark_known(&mut self, path: &str, stamp: FileStamp) {
        self.remember(path, Known { stamp, missed: false, contents: Contents::Unread });
        self.unread.push(path.to_owned());
    }

    fn remember(&mut self, path: &str, known: Known) {
        self.known.insert(path.to_owned(), known);
        self.findings.push((path.to_owned(), Some(known)));
    }

    fn forget(&mut self, path: &str) {
        self.known.remove(path);
        self.findings.push((path.to_owned(), None));
    }
}

enum Examined {
    Still { is_new: bool, fingerprint: Fingerprint },
    Changing(FileStamp),
}

/// Reads a file that is thought to have `stamp`, and compares it with what is `known` of it.
fn examine(
    disk: &impl Disk,
    path: &str,
    stamp: FileStamp,
    known: Option<Known>,
) -> io::Result<Examined> {
    let before = disk.open(path)?;
    if before != stamp {
        return Ok(Examined::Changing(before));
    }
    let is_new = known.map_or(Ok(true), |known| {
        known.has_new_contents(&stamp, |was| {
            disk.fingerprint(path, known.stamp.size, was.depth).map(|now| now == was)
        })
    })?;
    let fingerprint = match known.map(|known| (known.contents, known.stamp.size)) {
        _ if is_new => disk.fingerprint(path, stamp.size, Depth::Thorough)?,
        Some((Contents::Read(same), size)) if size == stamp.size => same,
        _ => disk.fingerprint(path, stamp.size, Depth::Quick)?,
    };
    let after = disk.open(path)?;
    Ok(if after == stamp {
        Examined::Still { is_new, fingerprint }
    } else {
        Examined::Changing(after)
    })
}

/// Another program is not done with the file, which is nobody's fault.
fn is_in_use(error: &io::Error) -> bool {
    // ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION.
    (cfg!(windows) && matches!(error.raw_os_error(), Some(32 | 33)))
        || matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::WouldBlock)
}

impl Unsettled {
    fn left(&self, now: Instant) -> Duration {
        self.wait.saturating_sub(now.duration_since(self.since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Every file on it opens with this outcome, and is empty.
    impl Disk for Result<FileStamp, ErrorKind> {
        fn open(&self, _: &str) -> io::Result<FileStamp> {
            Ok((*self)?)
        }

        fn fingerprint(&self, _: &str, size: u64, depth: Depth) -> io::Result<Fingerprint> {
            Fingerprint::read(tempfile::NamedTempFile::new()?.path().to_str().unwrap(), size, depth)
        }
    }

    fn with_one_file() -> (Tracker, DirListing, FileStamp, Instant) {
        let stamp = FileStamp::of(&tempfile::tempfile().unwrap().metadata().unwrap());
        let files = vec![("/in/a".to_owned(), stamp)];
        let listing = DirListing { files, has_entries: true, ..DirListing::default() };
        let (mut tracker, start) = (Tracker::new(HashMap::new(), SECOND), Instant::now());
        tracker.compare(&listing, start);
        (tracker, listing, stamp, start)
    }

    #[test]
    fn a_file_that_cannot_be_opened_waits_and_is_a_problem_until_it_can() {
        let (mut tracker, _, stamp, start) = with_one_file();
        assert!(tracker.take_complete(start + SECOND / 2, &Ok(stamp)).is_empty());
        let denied = &Err(ErrorKind::PermissionDenied);
        assert!(tracker.take_complete(start + SECOND, denied).is_empty());
        assert!(tracker.problem().unwrap().starts_with("cannot open `/in/a`"));
        assert_eq!(tracker.take_complete(start + SECOND * 2, &Ok(stamp)).len(), 1);
        assert_eq!(tracker.problem(), None);
    }

    #[test]
    fn files_that_were_only_out_of_sight_are_not_sent_again() {
        let unread =
            DirListing { has_entries: true, unread: vec!["/in".into()], ..DirListing::default() };
        let removed = DirListing { has_entries: true, ..DirListing::default() };
        for (between, again) in [(DirListing::default(), 0), (unread, 0), (removed, 1)] {
            let (mut tracker, listing, stamp, start) = with_one_file();
            assert_eq!(tracker.take_complete(start + SECOND, &Ok(stamp)).len(), 1);
            tracker.compare(&between, start + SECOND);
            tracker.compare(&listing, start + SECOND);
            assert_eq!(tracker.take_complete(start + SECOND * 9, &Ok(stamp)).len(), again);
        }
    }
}
