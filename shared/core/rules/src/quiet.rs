//! What a poll's last check listed, if it found nothing to do. The next check then reads no record
//! for a batch of items that is listed again.
//!
//! Invariant: it is kept only from one check to the next, and only if that check wrote no record of
//! an item. So the records still say what they said then.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Identity, digest};

/// Keeps its record small. Later batches are looked up as usual.
const MAX_BATCHES: usize = 2000;
const NAME_LEN: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuietListing {
    /// The names of its batches, sorted.
    batches: Vec<String>,
    /// When the first of its items' records has to be written anew.
    until: Timestamp,
}

impl Default for QuietListing {
    fn default() -> Self {
        Self { batches: Vec::new(), until: Timestamp::MAX }
    }
}

impl QuietListing {
    /// Names a batch by its items' ids and `modified` values, in any order. `rules` names all else
    /// that decides what becomes of them.
    pub fn name(rules: &str, items: &[Identity]) -> String {
        let mut parts = Vec::from_iter(items.iter().map(|item| item.name.as_str()));
        parts.sort_unstable();
        parts.push(rules);
        digest(&parts)[..NAME_LEN].to_owned()
    }

    /// The name of a batch with an item that `when` holds back, since any change may let that pass.
    pub fn name_with_contents(name: &str, items: &[Identity]) -> String {
        let contents = items.iter().map(|item| item.payload().as_ref());
        digest(&Vec::from_iter(contents.chain([name])))[..NAME_LEN].to_owned()
    }

    /// Until when this batch needs no look, if it needs none at `now`.
    pub fn covers(&self, name: &String, now: Timestamp) -> Option<Timestamp> {
        (now < self.until && self.batches.binary_search(name).is_ok()).then_some(self.until)
    }

    pub fn add(&mut self, name: String, until: Timestamp) {
        if let Err(position) = self.batches.binary_search(&name)
            && self.batches.len() < MAX_BATCHES
        {
            self.batches.insert(position, name);
        }
        self.until = self.until.min(until);
    }
}
