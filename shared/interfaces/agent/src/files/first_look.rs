//! Tells, at a watch's first look, which files came while its trigger was listening.
//!
//! Nobody saw them come, so this goes by their times. Where those leave a doubt, a file is sent.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use tripline_protocol::{Watch, Watched};

use super::identity::{FileStamp, Known};
use crate::skew::Skew;

/// When the trigger had begun to listen, if it was listening at this machine's `time`.
pub fn listened_since(watch: &Watch, skew: Skew, time: Timestamp) -> Option<Timestamp> {
    let present = Watched { since: watch.since, until: Timestamp::MAX };
    let holds = |span: &&Watched| {
        skew.earliest_here(span.since) <= time && skew.earliest_there(time) < span.until
    };
    watch.earlier.iter().chain([&present]).rfind(holds).map(|span| span.since)
}

/// Returns the test. `before` is what the watch knew when it was last paused.
pub fn came_while_listening<'a>(
    (watch, skew): (&'a Watch, Skew),
    root: &'a Path,
    before: &'a HashMap<String, Known>,
) -> impl FnMut(&str, &FileStamp) -> bool {
    let known: HashSet<_> = before.values().map(|known| known.stamp.identity()).collect();
    let mut moves = HashMap::new();
    let was_listening = move |time| listened_since(watch, skew, time).is_some();
    move |path, stamp| {
        // Moving a folder leaves the times of its files as they were.
        let folders = Path::new(path).ancestors().skip(1).take_while(|folder| *folder != root);
        let moved = folders.filter_map(|folder| {
            let look = || FileStamp::of(&folder.metadata().ok()?).moved();
            *moves.entry(folder.to_owned()).or_insert_with(look)
        });
        let arrived = moved.fold(stamp.arrived(), Timestamp::max);
        // A copy that began before a pause may have gone on during it.
        let began_before = stamp.born().is_some_and(was_listening);
        was_listening(arrived) || (began_before && !known.contains(&stamp.identity()))
    }
}
