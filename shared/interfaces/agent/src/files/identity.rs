//! Decides whether a file is new, or has new contents.

use std::fs::Metadata;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;

/// What the system says of a file. Each option is absent where it does not say.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStamp {
    pub size: u64,
    pub modified: Timestamp,
    /// Unix's ctime, which a move sets too and which no copy can carry over.
    changed: Option<Timestamp>,
    born: Option<Timestamp>,
    inode: Option<u64>,
}

/// A file that has been sent, or that was there before the trigger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub stamp: FileStamp,
    /// It seemed to go away, as it does when a share is unmounted.
    pub missed: bool,
    #[serde(default)]
    pub contents: Contents,
}

/// What a known file held when it had its stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    /// From a release that did not follow edits, so the stamp may be long out of date.
    #[default]
    Untracked,
    Unread,
    Read(Fingerprint),
}

impl FileStamp {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let changed = Timestamp::new(metadata.ctime(), metadata.ctime_nsec() as i32);
            (changed.ok(), Some(metadata.ino()))
        };
        #[cfg(not(unix))]
        let (changed, inode) = (None, None);
        let time = |time: std::io::Result<_>| -> Option<Timestamp> {
            std::time::SystemTime::try_into(time.ok()?).ok()
        };
        let modified = time(metadata.modified()).unwrap_or_default();
        Self { size: metadata.len(), modified, changed, born: time(metadata.created()), inode }
    }

    /// The latest time at which the file can have come to its place, as far as the system tells.
    pub fn arrived(&self) -> Timestamp {
        self.changed.unwrap_or(self.modified.max(self.born.unwrap_or_default()))
    }

    /// When the file got its contents, given that it was after `earliest` and by `latest`.
    pub fn changed_between(&self, earliest: Option<Timestamp>, latest: Timestamp) -> Timestamp {
        let by_itself = self.arrived();
        match earliest {
            // A share's clock can be wrong, and on Windows a copy keeps its original's date.
            Some(earliest) if !(earliest..=latest).contains(&by_itself) => earliest,
            None if self.changed.is_none() => latest,
            _ => by_itself.min(latest),
        }
    }

    pub fn is_touched_since(&self, was: &Self) -> bool {
        (was.size, was.modified, was.changed) != (self.size, self.modified, self.changed)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// What stays the same when it is renamed.
    pub fn identity(&self) -> (Option<Timestamp>, Option<u64>) {
        (self.born, self.inode)
    }

    pub fn born(&self) -> Option<Timestamp> {
        self.born
    }

    /// When a folder was last moved, unless its entries have changed since. A change of its owner
    /// or mode looks the same.
    pub fn moved(&self) -> Option<Timestamp> {
        self.changed.filter(|changed| self.modified < *changed)
    }
}

impl Known {
    /// Whether another file now has this one's name. A change to its contents does not count.
    pub fn is_replaced_by(&self, now: &FileStamp) -> bool {
        let was = &self.stamp;
        let touched = now.is_touched_since(was);
        // Some shares number their files afresh at each mount, so a new inode alone proves nothing.
        was.born != now.born || (touched && (self.missed || was.inode != now.inode))
    }

    /// Whether the file has changed by more than an append or a touch. `still_begins_with` says if
    /// its first bytes, as many as it had, have that fingerprint.
    pub fn has_new_contents<E>(
        &self,
        now: &FileStamp,
        still_begins_with: impl FnOnce(Fingerprint) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let was = &self.stamp;
        Ok(match self.contents {
            _ if self.is_replaced_by(now) || now.size < was.size => true,
            _ if was.size == 0 => now.size > 0,
            Contents::Read(fingerprint) => !still_begins_with(fingerprint)?,
            Contents::Untracked | Contents::Unread => {
                (was.size, was.modified) != (now.size, now.modified)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn stamp(born: Option<i64>, inode: u64, changed: i64) -> FileStamp {
        let (changed, born, inode) = (Some(at(changed)), born.map(at), Some(inode));
        FileStamp { size: 1, modified: at(0), changed, born, inode }
    }

    #[test]
    fn tells_a_new_file_from_a_changed_or_remounted_one() {
        for (case, stamp, missed, now, is_new) in [
            ("edited", stamp(Some(1), 7, 1), false, stamp(Some(1), 7, 2), false),
            ("made again, inode reused", stamp(Some(1), 7, 1), false, stamp(Some(2), 7, 2), true),
            ("moved out and back", stamp(Some(1), 7, 1), true, stamp(Some(1), 7, 2), true),
            ("remounted", stamp(None, 7, 1), true, stamp(None, 8, 1), false),
            ("replaced on a share", stamp(None, 7, 1), false, stamp(None, 8, 2), true),
            ("made again on a share", stamp(None, 7, 1), true, stamp(None, 7, 2), true),
        ] {
            let known = Known { stamp, missed, contents: Contents::Unread };
            assert_eq!(known.is_replaced_by(&now), is_new, "{case}");
        }
    }

    #[test]
    fn a_change_is_dated_by_the_file_only_if_that_can_be_right() {
        let undated = FileStamp { changed: None, ..stamp(None, 7, 0) };
        for (stamp, earliest, want) in [
            (stamp(None, 7, 15), Some(10), 15),
            (stamp(None, 7, 99), Some(10), 10),
            (stamp(None, 7, 5), Some(10), 10),
            (stamp(None, 7, 5), None, 5),
            (undated, Some(10), 10),
            (undated, None, 20),
        ] {
            assert_eq!(stamp.changed_between(earliest.map(at), at(20)), at(want));
        }
    }

    #[test]
    fn a_copy_with_an_old_date_arrives_when_it_is_made() {
        assert_eq!(stamp(Some(1), 7, 9).arrived(), at(9));
        assert_eq!(FileStamp { changed: None, ..stamp(Some(5), 7, 9) }.arrived(), at(5));
    }
}
