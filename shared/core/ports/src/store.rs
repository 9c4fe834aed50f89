//! The record store, shaped like DynamoDB.
//!
//! Invariant: every adapter refuses what DynamoDB would refuse, so what works locally works deployed.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;

/// The newest version of stored records and queue messages. Adapters refuse a newer one.
pub const FORMAT: u32 = 2;
/// What has not changed since is still marked with this, so that the functions of an earlier
/// release can go on with it during a deploy.
pub const FIRST_FORMAT: u32 = 1;
pub const MAX_CHANGES: usize = 100;
/// DynamoDB's 400 KB, less room for the keys and the adapter's own attributes.
pub const MAX_RECORD_BYTES: usize = 380 * 1024;
const MAX_WRITE_BYTES: usize = 3800 * 1024;
const MAX_PARTITION_BYTES: usize = 2048;
const MAX_SORT_BYTES: usize = 1024;

/// A place in the table or in an index. Sort keys are ordered by their UTF-8 bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// Names one write of a record. It is drawn at random, so it doubles as the attempt id by which
/// an author recognises its own write after a lost reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(pub u64);

/// The sparse secondary indexes. They may lag the table: use them to find candidates only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Index {
    Due,
    Time,
    Workflow,
    State,
}

impl Index {
    pub const ALL: [Self; 4] = [Self::Due, Self::Time, Self::Workflow, Self::State];

    pub fn name(self) -> &'static str {
        match self {
            Self::Due => "due",
            Self::Time => "time",
            Self::Workflow => "workflow",
            Self::State => "state",
        }
    }
}

/// The parts of a record that may be long and seldom change, by name and in order of name. They are
/// apart from its body so that a store can pack them, and need not write them again.
pub type Texts = Vec<(Cow<'static, str>, Arc<str>)>;

/// A record to write.
#[derive(Clone, Debug)]
pub struct Record {
    pub key: Key,
    pub revision: Revision,
    /// When the store may delete it, to the second. Until it does, reads still return it.
    pub expires: Option<Timestamp>,
    /// Its place in each index that lists it. No two records share a place.
    pub places: Vec<(Index, Key)>,
    /// A JSON object, whose fields become plain attributes in DynamoDB and may come back in another
    /// order. None is named `pk`, `sk`, `revision`, `format`, `ttl` or `texts`, or ends in `_pk` or
    /// `_sk`.
    pub body: String,
    pub texts: Texts,
    /// The oldest format whose readers understand it.
    pub format: u32,
}

impl Record {
    /// One that has only a body.
    pub fn new(key: Key, revision: Revision, body: String) -> Self {
        let (places, texts) = (Vec::new(), Vec::new());
        Self { key, revision, expires: None, places, body, texts, format: FIRST_FORMAT }
    }

    pub fn bytes(&self) -> usize {
        let texts = self.texts.iter().map(|(name, text)| name.len() + text.len());
        self.body.len() + texts.sum::<usize>()
    }

    /// What a read of it gives.
    pub fn to_found(&self) -> Found {
        let Self { key, revision, expires, body, texts, .. } = self.clone();
        Found { key, revision, expires, body, texts }
    }
}

/// A record as read.
#[derive(Clone, Debug)]
pub struct Found {
    pub key: Key,
    pub revision: Revision,
    pub expires: Option<Timestamp>,
    pub body: String,
    pub texts: Texts,
}

/// An index entry: its sort key there, and the record that it points to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    pub sort: String,
    pub key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Any,
    Absent,
    At(Revision),
}

impl Condition {
    /// `stored` is the record's revision, if the record exists.
    pub fn holds(self, stored: Option<Revision>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => stored.is_none(),
            Self::At(expected) => stored == Some(expected),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Put(Record, Condition),
    Delete(Key, Condition),
    Check(Key, Condition),
    /// Adds to a counter, and is a conflict if the sum would pass `cap`. A counter starts at zero
    /// and reads back with the body `{"count":N}` and revision 0.
    Add {
        key: Key,
        amount: u64,
        cap: Option<u64>,
    },
}

impl Change {
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(record, _) => &record.key,
            Self::Delete(key, _) | Self::Check(key, _) | Self::Add { key, .. } => key,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

/// Up to `limit` entries of one partition, with sort keys strictly between two bounds.
///
/// An answer shorter than `limit` means that the range holds no more. Crossed bounds give nothing.
#[derive(Clone, Debug)]
pub struct Range {
    pub partition: String,
    pub above: Option<String>,
    pub below: Option<String>,
    pub order: Order,
    pub limit: usize,
}

impl Range {
    /// The first entries of a partition.
    pub fn first(partition: impl Into<String>, limit: usize) -> Self {
        let partition = partition.into();
        Self { partition, above: None, below: None, order: Order::Ascending, limit }
    }

    pub fn above(self, above: Option<String>) -> Self {
        Self { above, ..self }
    }

    pub fn below(self, below: Option<String>) -> Self {
        Self { below, ..self }
    }

    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// A condition did not hold, and nothing was written.
    #[error("a condition did not hold")]
    Conflict,
    #[error(transparent)]
    Failed(#[from] Error),
}

#[async_trait]
pub trait Store: Send + Sync {
    /// A consistent read.
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error>;

    /// Consistent reads of any number of keys, repeats included, answered in the order asked.
    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error>;

    /// A consistent read of part of a partition.
    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error>;

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error>;

    /// Applies all of the changes, durably, or none of them.
    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError>;
}

/// Refuses a write that DynamoDB would refuse. Every adapter calls it first.
pub fn check_limits(changes: &[Change]) -> Result<(), Error> {
    let refuse = |reason: String| Err(Error::Refused(reason));
    if !(1..=MAX_CHANGES).contains(&changes.len()) {
        return refuse(format!("a write takes 1 to {MAX_CHANGES} changes, not {}", changes.len()));
    }
    let mut seen = HashSet::new();
    let mut total = 0;
    for change in changes {
        let key = change.key();
        check_key(key)?;
        if changes.len() > 1 && !seen.insert(key) {
            return refuse(format!("a write names {}/{} twice", key.partition, key.sort));
        }
        let Change::Put(record, _) = change else { continue };
        record.places.iter().try_for_each(|(_, place)| check_key(place))?;
        total += record.bytes();
        if record.bytes() > MAX_RECORD_BYTES {
            return refuse(format!("a record may hold {MAX_RECORD_BYTES} bytes at most"));
        }
    }
    if total > MAX_WRITE_BYTES {
        return refuse(format!("a write may hold {MAX_WRITE_BYTES} bytes at most"));
    }
    Ok(())
}

fn check_key(key: &Key) -> Result<(), Error> {
    if (1..=MAX_PARTITION_BYTES).contains(&key.partition.len())
        && (1..=MAX_SORT_BYTES).contains(&key.sort.len())
    {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "a partition key takes 1 to {MAX_PARTITION_BYTES} bytes, and a sort key 1 to {MAX_SORT_BYTES}"
    )))
}
