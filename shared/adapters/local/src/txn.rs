//! The open transaction that many port calls share.

use std::borrow::Borrow;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use crate::queue::Tails;

pub(crate) struct WriteTxn<'a> {
    pub connection: &'a Connection,
    pub now: Timestamp,
    /// A copy of the writer's, which replaces that only if the transaction commits.
    pub tails: Tails,
}

/// SQL through the connection's statement cache.
///
/// No statement binds its `LIMIT`, because SQLite then compiles it again for each value. Callers
/// stop reading rows instead.
pub(crate) trait Sql: Borrow<Connection> {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.borrow().prepare_cached(sql)?.execute(params)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.borrow().prepare_cached(sql)?.query_row(params, read).optional()
    }

    fn up_to<T>(
        &self,
        limit: usize,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.borrow().prepare_cached(sql)?.query_map(params, read)?.take(limit).collect()
    }
}

impl Sql for Connection {}

impl std::ops::Deref for WriteTxn<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}
