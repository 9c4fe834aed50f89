//! The `Store` port: records, counters and their places in the indexes.

use std::borrow::Cow;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use tripline_ports::{
    Change, Condition, Error, Found, Hit, Index, Key, Order, Range, Record, Revision, Store,
    WriteError, check_limits,
};

use crate::txn::Sql;
use crate::{Local, place, texts};

#[async_trait]
impl Store for Local {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        let key = key.clone();
        self.readers.read(1, move |connection| get(connection, key)).await
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        let keys = keys.to_vec();
        let read = self.readers.read(keys.len(), move |connection| {
            // One snapshot, so that a commit does not empty the page cache between two keys.
            connection.run("BEGIN", [])?;
            let found = keys.into_iter().map(|key| get(connection, key)).collect();
            connection.run("COMMIT", [])?;
            found
        });
        read.await
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        let range = range.clone();
        self.readers.read(range.limit, move |connection| query(connection, &range)).await
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        let range = range.clone();
        self.readers.read(range.limit, move |connection| hits(connection, index, &range)).await
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        check_limits(&changes)?;
        // All that can be done beforehand is, since there is one writer.
        let encode = |change: &Change| match change {
            Change::Put(record, _) => Encoded::of(record),
            _ => Encoded::default(),
        };
        let encoded = Vec::from_iter(changes.iter().map(encode));
        let applied = self.writer.commit(move |txn| write(txn, &changes, &encoded)).await?;
        if applied { Ok(()) } else { Err(WriteError::Conflict) }
    }
}

fn found(key: Key, row: &Row) -> rusqlite::Result<Found> {
    let expires = row.get::<_, Option<i64>>(1)?.and_then(|it| Timestamp::from_second(it).ok());
    let revision = Revision(row.get::<_, i64>(0)?.cast_unsigned());
    let texts = row.get_ref(3)?.as_blob_or_null()?.map(texts::unpack).transpose()?;
    Ok(Found { key, revision, expires, body: row.get(2)?, texts: texts.unwrap_or_default() })
}

fn get(connection: &Connection, key: Key) -> rusqlite::Result<Option<Found>> {
    let sql = "SELECT revision, expires, body, packed
               FROM records LEFT JOIN texts ON texts.id = records.texts
               WHERE partition = ? AND sort = ?";
    connection.first(sql, (&key.partition, &key.sort), |row| found(key.clone(), row))
}

fn query(connection: &Connection, range: &Range) -> rusqlite::Result<Vec<Found>> {
    let sql = in_order(
        "SELECT revision, expires, body, packed, sort
         FROM records LEFT JOIN texts ON texts.id = records.texts
         WHERE partition = ? AND sort > ? AND sort < ? ORDER BY sort",
        range.order,
    );
    // In SQLite any blob sorts after all text.
    let below: &dyn rusqlite::ToSql = range.below.as_ref().map_or(&place::LAST, |below| below);
    let bounds = params![range.partition, range.above.as_deref().unwrap_or(""), below];
    connection.up_to(range.limit, &sql, bounds, |row| {
        found(Key::new(&range.partition, row.get::<_, String>(4)?), row)
    })
}

fn hits(connection: &Connection, index: Index, range: &Range) -> rusqlite::Result<Vec<Hit>> {
    let sql = in_order(
        "SELECT place, partition, sort FROM places CROSS JOIN records ON records.id = record
         WHERE place > ? AND place < ? ORDER BY place",
        range.order,
    );
    let above = range.above.as_ref().map_or(&[][..], String::as_bytes);
    let below = range.below.as_ref().map_or(place::LAST, String::as_bytes);
    let bounds = [above, below].map(|sort| place::encode(index, &range.partition, sort));
    connection.up_to(range.limit, &sql, bounds, |row| {
        let key = Key { partition: row.get(1)?, sort: row.get(2)? };
        Ok(Hit { sort: place::sort_key(row.get_ref(0)?.as_blob()?), key })
    })
}

fn in_order(sql: &str, order: Order) -> String {
    match order {
        Order::Ascending => sql.to_owned(),
        Order::Descending => format!("{sql} DESC"),
    }
}

/// What a write needs to know of a record that exists.
struct Stored {
    id: i64,
    revision: Revision,
    expires: Option<i64>,
    places: Vec<u8>,
    texts: Option<i64>,
}

/// The parts of a record that are stored as bytes.
#[derive(Default)]
struct Encoded {
    places: Vec<u8>,
    texts: Option<Vec<u8>>,
}

impl Encoded {
    fn of(record: &Record) -> Self {
        Self { places: place::join(&record.places), texts: texts::pack(&record.texts) }
    }
}

fn stored(row: &Row) -> rusqlite::Result<Stored> {
    let revision = Revision(row.get::<_, i64>(1)?.cast_unsigned());
    Ok(Stored {
        id: row.get(0)?,
        revision,
        expires: row.get(2)?,
        places: row.get(3)?,
        texts: row.get(4)?,
    })
}

/// Whether every condition held. If one did not, nothing was written.
fn write(
    connection: &Connection,
    changes: &[Change],
    encoded: &[Encoded],
) -> rusqlite::Result<bool> {
    let sql =
        "SELECT id, revision, expires, places, texts FROM records WHERE partition = ? AND sort = ?";
    // Each record that is to change: what it will be, or `None` if it goes, and what it is.
    let mut effects = Vec::with_capacity(changes.len());
    for (change, encoded) in changes.iter().zip(encoded) {
        let old = connection.first(sql, (&change.key().partition, &change.key().sort), stored)?;
        let holds = |condition: &Condition| condition.holds(old.as_ref().map(|old| old.revision));
        match change {
            Change::Put(record, condition) if holds(condition) => {
                effects.push((Some((Cow::Borrowed(record), encoded)), old));
            }
            Change::Delete(_, condition) if holds(condition) => effects.push((None, old)),
            Change::Check(_, condition) if holds(condition) => {}
            Change::Put(..) | Change::Delete(..) | Change::Check(..) => return Ok(false),
            Change::Add { key, amount, cap } => {
                let sum = count(connection, key)?.checked_add(*amount);
                let sum = sum.filter(|sum| cap.is_none_or(|cap| *sum <= cap));
                let Some(sum) = sum else { return Ok(false) };
                effects.push((Some((Cow::Owned(counter(key, sum)), encoded)), old));
            }
        }
    }
    for effect in effects {
        match effect {
            (Some((record, encoded)), old) => put(connection, &record, encoded, old)?,
            (None, Some(old)) => delete(connection, &old)?,
            (None, None) => {}
        }
    }
    Ok(true)
}

fn count(connection: &Connection, key: &Key) -> rusqlite::Result<u64> {
    let body = get(connection, key.clone())?.and_then(|found| found.body.parse().ok());
    Ok(body.and_then(|body: serde_json::Value| body["count"].as_u64()).unwrap_or(0))
}

fn counter(key: &Key, count: u64) -> Record {
    let body = format!(r#"{{"count":{count}}}"#);
    Record::new(key.clone(), Revision(0), body)
}

fn put(
    connection: &Connection,
    record: &Record,
    encoded: &Encoded,
    old: Option<Stored>,
) -> rusqlite::Result<()> {
    let Record { key, body, .. } = record;
    let revision = record.revision.0.cast_signed();
    let expires = record.expires.map(Timestamp::as_second);
    let (places, packed) = (&encoded.places, encoded.texts.as_deref());
    let texts = texts::replace(connection, old.as_ref().and_then(|old| old.texts), packed)?;
    let Some(old) = old else {
        let sql = "INSERT INTO records (partition, sort, revision, expires, places, body, texts)
                   VALUES (?, ?, ?, ?, ?, ?, ?)";
        connection.run(sql, (&key.partition, &key.sort, revision, expires, places, body, texts))?;
        return move_places(connection, connection.last_insert_rowid(), &[], places);
    };
    // SQLite rewrites the index entry of each column that is set, changed or not.
    if old.expires == expires {
        let sql = "UPDATE records SET revision = ?, places = ?, body = ?, texts = ? WHERE id = ?";
        connection.run(sql, (revision, places, body, texts, old.id))?;
    } else {
        let sql = "UPDATE records SET revision = ?, places = ?, body = ?, texts = ?, expires = ?
                   WHERE id = ?";
        connection.run(sql, (revision, places, body, texts, expires, old.id))?;
    }
    move_places(connection, old.id, &old.places, places)
}

fn delete(connection: &Connection, old: &Stored) -> rusqlite::Result<()> {
    connection.run("DELETE FROM records WHERE id = ?", [old.id])?;
    texts::replace(connection, old.texts, None)?;
    move_places(connection, old.id, &old.places, &[])
}

fn move_places(connection: &Connection, id: i64, old: &[u8], new: &[u8]) -> rusqlite::Result<()> {
    let (old, new) = (place::split(old), place::split(new));
    for place in old.iter().filter(|place| !new.contains(place)) {
        connection.run("DELETE FROM places WHERE place = ? AND record = ?", (place, id))?;
    }
    for place in new.iter().filter(|place| !old.contains(place)) {
        connection.run("INSERT OR IGNORE INTO places VALUES (?, ?)", (place, id))?;
    }
    Ok(())
}

/// Deletes up to `limit` expired records, and says how many.
pub(crate) fn purge(
    connection: &Connection,
    now: Timestamp,
    limit: usize,
) -> rusqlite::Result<usize> {
    // Expiry was rounded down to its second, so all of that second must have passed.
    let sql = "SELECT id, revision, expires, places, texts FROM records WHERE expires < ?";
    let expired = connection.up_to(limit, sql, [now.as_second()], stored)?;
    expired.iter().try_for_each(|old| delete(connection, old))?;
    Ok(expired.len())
}
