//! The store, blobs and secrets in memory. They pass the same contract suite as the real adapters.
//!
//! Invariant: no call waits or depends on chance, so the same calls always give the same answers.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_ports::{
    Blobs, Change, Condition, Error, Found, Hit, Index, Key, MAX_SECRET_BYTES, Order, Range,
    Record, Revision, Secrets, Store, WriteError, check_limits,
};

#[derive(Default)]
pub struct MemoryStore {
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    records: BTreeMap<Key, Record>,
    /// Each place, with the records there. Two may share one in the middle of a write.
    indexes: BTreeMap<Index, BTreeMap<Key, BTreeSet<Key>>>,
}

impl MemoryStore {
    /// Every record with its places, in key order.
    pub fn records(&self) -> Vec<Record> {
        self.tables.lock().records.values().cloned().collect()
    }

    /// Every place in an index, in key order.
    pub fn places(&self, index: Index) -> Vec<Key> {
        self.tables
            .lock()
            .indexes
            .get(&index)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .cloned()
            .collect()
    }

    /// Deletes what has expired, as a real store may at any moment.
    pub fn purge(&self, now: Timestamp) {
        let mut tables = self.tables.lock();
        let expired = tables.records.values().filter(|it| it.expires.is_some_and(|at| at <= now));
        for key in expired.map(|record| record.key.clone()).collect::<Vec<_>>() {
            tables.remove(&key);
        }
    }
}

impl Tables {
    fn holds(&self, change: &Change) -> bool {
        let revision = self.records.get(change.key()).map(|record| record.revision);
        match change {
            Change::Put(_, condition)
            | Change::Delete(_, condition)
            | Change::Check(_, condition) => match condition {
                Condition::Any => true,
                Condition::Absent => revision.is_none(),
                Condition::At(expected) => revision == Some(*expected),
            },
            Change::Add { key, amount, cap } => {
                self.count(key).checked_add(*amount).is_some_and(|sum| sum <= cap.unwrap_or(sum))
            }
        }
    }

    fn count(&self, key: &Key) -> u64 {
        let body = self.records.get(key).and_then(|it| it.body.parse::<Value>().ok());
        body.and_then(|body| body["count"].as_u64()).unwrap_or(0)
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Put(record, _) => self.insert(record),
            Change::Delete(key, _) => self.remove(&key),
            Change::Check(..) => {}
            Change::Add { key, amount, .. } => {
                let body = json!({"count": self.count(&key) + amount}).to_string();
                let revision = Revision(0);
                self.insert(Record::new(key, revision, body));
            }
        }
    }

    fn insert(&mut self, mut record: Record) {
        self.remove(&record.key);
        for (index, place) in &record.places {
            let places = self.indexes.entry(*index).or_default();
            places.entry(place.clone()).or_default().insert(record.key.clone());
        }
        record.expires = record.expires.and_then(|at| Timestamp::from_second(at.as_second()).ok());
        self.records.insert(record.key.clone(), record);
    }

    fn remove(&mut self, key: &Key) {
        for (index, place) in self.records.remove(key).into_iter().flat_map(|it| it.places) {
            let places = self.indexes.entry(index).or_default();
            if let Some(holders) = places.get_mut(&place) {
                holders.remove(key);
                if holders.is_empty() {
                    places.remove(&place);
                }
            }
        }
    }
}

/// The entries of `map` between the bounds of `range`, in its order.
fn within<'a, V>(
    map: &'a BTreeMap<Key, V>,
    range: &Range,
) -> Box<dyn Iterator<Item = (&'a Key, &'a V)> + 'a> {
    // Text followed by a NUL is the very next text in order.
    let first = range.above.as_ref().map_or(String::new(), |above| format!("{above}\0"));
    let start = Key::new(&range.partition, first);
    let end = match &range.below {
        Some(below) => Key::new(&range.partition, below),
        None => Key::new(format!("{}\0", range.partition), ""),
    };
    let entries = map.range(start.clone()..end.max(start));
    match range.order {
        Order::Ascending => Box::new(entries),
        Order::Descending => Box::new(entries.rev()),
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        Ok(self.tables.lock().records.get(key).map(Record::to_found))
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        let tables = self.tables.lock();
        Ok(keys.iter().map(|key| tables.records.get(key).map(Record::to_found)).collect())
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        let tables = self.tables.lock();
        Ok(within(&tables.records, range).take(range.limit).map(|(_, it)| it.to_found()).collect())
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        let tables = self.tables.lock();
        let places = tables.indexes.get(&index).into_iter().flat_map(|it| within(it, range));
        let hits = places.flat_map(|(place, holders)| {
            holders.iter().map(|key| Hit { sort: place.sort.clone(), key: key.clone() })
        });
        Ok(hits.take(range.limit).collect())
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        check_limits(&changes)?;
        let mut tables = self.tables.lock();
        if !changes.iter().all(|change| tables.holds(change)) {
            return Err(WriteError::Conflict);
        }
        changes.into_iter().for_each(|change| tables.apply(change));
        Ok(())
    }
}

#[derive(Default)]
pub struct MemoryBlobs {
    blobs: Mutex<BTreeMap<String, Bytes>>,
}

impl MemoryBlobs {
    /// Every blob's name, in order.
    pub fn names(&self) -> Vec<String> {
        self.blobs.lock().keys().cloned().collect()
    }
}

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        self.blobs.lock().insert(name.to_owned(), content);
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Error> {
        Ok(self.blobs.lock().get(name).cloned())
    }

    async fn delete_under(&self, prefix: &str) -> Result<(), Error> {
        self.blobs.lock().retain(|name, _| !name.starts_with(prefix));
        Ok(())
    }
}

#[derive(Default)]
pub struct MemorySecrets {
    secrets: Mutex<BTreeMap<String, String>>,
}

#[async_trait]
impl Secrets for MemorySecrets {
    async fn get(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.secrets.lock().get(name).cloned())
    }

    async fn put(&self, name: &str, value: &str) -> Result<(), Error> {
        if value.len() > MAX_SECRET_BYTES {
            let reason = format!("a secret may hold {MAX_SECRET_BYTES} bytes at most");
            return Err(Error::Refused(reason));
        }
        self.secrets.lock().insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        self.secrets.lock().remove(name);
        Ok(())
    }
}
