//! Gives an id to each entry that has none.
//!
//! Invariant: an id does not depend on an entry's place in the feed, nor on its text while a link,
//! title or date sets it apart. It stays the same when other entries with its link come and go.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};

use super::entry::Entry;

/// How many entries are remembered from one check to the next. A source's memo is a few KB.
const MAX_REMEMBERED: usize = 150;

/// What could stand for a missing id, the least likely to be edited first: the link; the link,
/// title and date; those and the text; those and the enclosure.
type StandIns = [Option<String>; 4];
const LINK: usize = 0;
const HEADING: usize = 1;
const TEXT: usize = 2;
const FILE: usize = 3;

/// Short hashes of an entry's link, title, date, text and enclosure. What it lacks is empty.
type Marks<'a> = [&'a str; 5];

/// The link, title, date, summary, content and enclosure.
fn parts(entry: &Entry) -> [String; 6] {
    let published = entry.published.map(|at| at.to_string());
    // A query may hold a signature that is new at each fetch.
    let file =
        entry.enclosure.as_ref().and_then(|file| file.url.split('?').next()).map(str::to_owned);
    [&entry.link, &entry.title, &published, &entry.summary, &entry.content, &file]
        .map(|it| it.clone().unwrap_or_default())
}

fn stand_ins(entry: &Entry) -> StandIns {
    let [link, title, published, summary, content, file] = &parts(entry);
    let has_heading = !title.is_empty() || !published.is_empty();
    [
        entry.link.clone(),
        has_heading.then(|| digest(&[link, title, published])),
        Some(digest(&[link, title, published, summary, content])),
        (!file.is_empty()).then(|| digest(&[link, title, published, file])),
    ]
}

fn marks(entry: &Entry) -> [String; 5] {
    let [link, title, published, summary, content, file] = parts(entry);
    [(link, 8), (title, 4), (published, 4), (summary + &content, 4), (file, 4)].map(
        |(text, length)| if text.is_empty() { text } else { digest(&[&text])[..length].into() },
    )
}

/// Reads what [`give_ids`] returned: each entry's marks, and which stand-in it got.
fn recall(remembered: &str) -> Vec<(Marks<'_>, usize)> {
    let read = remembered.split(' ').filter_map(|entry| {
        let (marks, kind) = entry.rsplit_once('.')?;
        Some((Vec::from_iter(marks.split('.')).try_into().ok()?, kind.parse().ok()?))
    });
    read.collect()
}

/// Whether an entry that has the link of an earlier one is that one, edited.
fn is_edit([_, old @ .., _]: Marks, [_, new @ .., _]: Marks) -> bool {
    let has_same_date = !new[1].is_empty() && old[1] == new[1];
    has_same_date || old.iter().zip(new).filter(|(old, new)| *old != new).count() <= 1
}

/// The stand-in that an entry had at the last check, or else the first that it may take.
fn first_choice(marks: Marks, earlier: &[(Marks, usize)], is_link_shared: bool) -> usize {
    let with_link = || earlier.iter().filter(|(old, _)| old[0] == marks[0]);
    let with_heading = || with_link().filter(|(old, _)| old[..3] == marks[..3]);
    let has_its_file = |old: &Marks| old[4] == marks[4] || old[4].is_empty() || marks[4].is_empty();
    let same = with_heading().find(|(old, _)| *old == marks);
    if let Some((_, kind)) = same.or_else(|| with_heading().find(|(old, _)| has_its_file(old))) {
        *kind
    } else if with_heading().next().is_some() {
        FILE
    } else if !is_link_shared
        && with_link().all(|(old, kind)| *kind == LINK && is_edit(*old, marks))
    {
        LINK
    } else {
        HEADING
    }
}

/// Returns what to pass as `remembered` at the next check.
pub(super) fn give_ids(entries: &mut [Entry], remembered: &str) -> String {
    let earlier = recall(remembered);
    let unnamed = entries.iter_mut().filter(|entry| entry.id.is_empty());
    let unnamed: Vec<_> = unnamed.map(|entry| (stand_ins(entry), entry)).collect();
    // An entry that is listed twice counts once.
    let distinct: HashSet<_> = unnamed.iter().map(|(ids, _)| ids).collect();
    let mut uses = HashMap::<String, usize>::new();
    for id in distinct.into_iter().flatten().flatten() {
        *uses.entry(id.clone()).or_default() += 1;
    }
    let mut remember = Vec::new();
    for (ids, entry) in unnamed {
        let is_shared = |kind: usize| ids[kind].as_ref().is_none_or(|id| uses[id] > 1);
        let marks = marks(entry);
        let kind =
            match first_choice(marks.each_ref().map(String::as_str), &earlier, is_shared(LINK)) {
                LINK if !is_shared(LINK) || !is_shared(HEADING) => LINK,
                HEADING if !is_shared(HEADING) => HEADING,
                FILE if !is_shared(FILE) => FILE,
                _ if is_shared(TEXT) && !is_shared(FILE) => FILE,
                _ => TEXT,
            };
        entry.id = ids[kind..].iter().flatten().next().cloned().unwrap_or_default();
        entry.former_id = ids[TEXT].clone().filter(|_| kind == FILE);
        if remember.len() < MAX_REMEMBERED {
            remember.push(format!("{}.{kind}", marks.join(".")));
        }
    }
    remember.join(" ")
}

pub(super) fn digest(parts: &[&str]) -> String {
    let hash =
        parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hex::encode(&hash.finalize()[..16])
}
