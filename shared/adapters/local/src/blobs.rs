//! The `Blobs` port.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use rusqlite::Connection;
use tripline_ports::{Blobs, Error, TRANSIT_DAYS, TRANSIT_PREFIX};

use crate::Local;
use crate::txn::Sql;

const TRANSIT_SECONDS: i64 = TRANSIT_DAYS as i64 * 24 * 60 * 60;

#[async_trait]
impl Blobs for Local {
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        let name = name.to_owned();
        let put = self.writer.commit(move |txn| {
            let in_transit = name.starts_with(TRANSIT_PREFIX);
            let expires = in_transit.then(|| txn.now.as_second() + TRANSIT_SECONDS);
            let sql = "REPLACE INTO blobs (name, expires, content) VALUES (?, ?, ?)";
            txn.run(sql, (&name, expires, &content[..]))
        });
        put.await.map(drop)
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Error> {
        let name = name.to_owned();
        // One row, but of any size.
        let read = self.readers.read(usize::MAX, move |connection| {
            let sql = "SELECT content FROM blobs WHERE name = ?";
            connection.first(sql, [name], |row| row.get::<_, Vec<u8>>(0))
        });
        Ok(read.await?.map(Bytes::from))
    }

    async fn delete_under(&self, prefix: &str) -> Result<(), Error> {
        let prefix = prefix.to_owned();
        // No UTF-8 holds the byte FF.
        let sql = "DELETE FROM blobs WHERE name >= ?1 AND name < ?1 || x'FF'";
        self.writer.commit(move |txn| txn.run(sql, [&prefix])).await.map(drop)
    }
}

/// Deletes a few old transit blobs, which may be large, and says how many.
pub(crate) fn purge(connection: &Connection, now: Timestamp) -> rusqlite::Result<usize> {
    let sql = "DELETE FROM blobs WHERE id IN (SELECT id FROM blobs WHERE expires < ? LIMIT 4)";
    connection.run(sql, [now.as_second()])
}
