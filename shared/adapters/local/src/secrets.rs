//! The `Secrets` port. Values are not encrypted: the file's mode is what keeps them private.

use async_trait::async_trait;
use tripline_ports::{Error, MAX_SECRET_BYTES, Secrets};

use crate::Local;
use crate::txn::Sql;

#[async_trait]
impl Secrets for Local {
    async fn get(&self, name: &str) -> Result<Option<String>, Error> {
        let sql = "SELECT value FROM secrets WHERE name = ?";
        self.readers.read_now(|connection| connection.first(sql, [name], |row| row.get(0)))
    }

    async fn put(&self, name: &str, value: &str) -> Result<(), Error> {
        if value.len() > MAX_SECRET_BYTES {
            let reason = format!("a secret may hold {MAX_SECRET_BYTES} bytes at most");
            return Err(Error::Refused(reason));
        }
        let (name, value) = (name.to_owned(), value.to_owned());
        let sql = "REPLACE INTO secrets VALUES (?, ?)";
        self.writer.commit(move |txn| txn.run(sql, [&name, &value])).await.map(drop)
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        let name = name.to_owned();
        let sql = "DELETE FROM secrets WHERE name = ?";
        self.writer.commit(move |txn| txn.run(sql, [&name])).await.map(drop)
    }
}
