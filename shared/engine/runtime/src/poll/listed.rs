//! Which items a check has listed so far, in a few bytes each.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tripline_records::Result;
use tripline_rules::Identity;

use super::check::Checker;

#[derive(Default)]
pub(super) struct ListedSoFar {
    /// The items with a `modified`. An id's other values have gone.
    values: BTreeSet<u64>,
    /// Those of them that are in none of the check's blobs.
    unsaved: Vec<u64>,
    /// The records of listed ids that hold several values, of which some may have gone.
    pub shrinking: BTreeSet<String>,
    /// A hash of the text of each item with a default id.
    contents: BTreeMap<u64, u64>,
}

/// The first 60 bits of a digest.
fn short(name: &str) -> u64 {
    u64::from_str_radix(&name[..12], 32).unwrap_or_default()
}

impl ListedSoFar {
    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        32 * (self.values.len() + self.contents.len()) + 96 * self.shrinking.len()
    }

    pub(super) fn add(&mut self, item: &Identity) {
        if item.id_record.is_some() && self.values.insert(short(&item.name)) {
            self.unsaved.push(short(&item.name));
        }
    }

    pub(super) fn has_value(&self, name: &str) -> bool {
        self.values.contains(&short(name))
    }

    /// Whether an item with this name and another text has been listed.
    pub(super) fn has_namesake(&mut self, item: &Identity) -> bool {
        let text = BuildHasherDefault::<DefaultHasher>::default().hash_one(item.payload());
        *self.contents.entry(short(&item.name)).or_insert(text) != text
    }
}

impl Checker<'_> {
    pub(super) async fn save_listed(&mut self) -> Result<()> {
        if !self.listed_so_far.unsaved.is_empty() {
            let part = serde_json::to_string(&self.listed_so_far.unsaved)?.into();
            self.check.listed_values.push(self.poller.records.in_transit("checks", part, 0).await?);
            self.listed_so_far.unsaved = Vec::new();
        }
        Ok(())
    }

    /// Takes over from the process that began the check.
    pub(super) async fn load_listed(&mut self) -> Result<()> {
        for part in &self.check.listed_values {
            let values: Vec<u64> = serde_json::from_str(&self.poller.records.load(part).await?)?;
            self.listed_so_far.values.extend(values);
        }
        Ok(())
    }
}
