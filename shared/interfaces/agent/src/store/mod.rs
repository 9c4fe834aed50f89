//! The state folder: one SQLite file, which one agent holds at a time.
//!
//! Invariant: a change is on disk when its call returns, and a crash leaves all of it or none.

mod spool;
mod tasks;
mod watches;

use std::fs::{DirBuilder, File, TryLockError};
use std::path::Path;

use parking_lot::Mutex;
use rusqlite::Connection;

use crate::Error;
pub use watches::Findings;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    CREATE TABLE IF NOT EXISTS orders (only INTEGER PRIMARY KEY, watches TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS surveyed (watch TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS files (
        watch TEXT, path TEXT, known TEXT NOT NULL, PRIMARY KEY (watch, path)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS spool (
        position INTEGER PRIMARY KEY AUTOINCREMENT, seen_ms INTEGER NOT NULL,
        workflow TEXT NOT NULL, name TEXT NOT NULL, sighting TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS losses (
        workflow TEXT, name TEXT, count INTEGER NOT NULL, PRIMARY KEY (workflow, name));
    CREATE TABLE IF NOT EXISTS tasks (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, verdict TEXT,
        delivered INTEGER NOT NULL DEFAULT 0);";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub struct Store {
    db: Mutex<Connection>,
    _lock: File,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        match Self::try_open(folder) {
            Ok(Some(store)) => Ok(store),
            Ok(None) => Err(Error::StateInUse(folder.to_owned())),
            Err(error) => Err(error.about(folder)),
        }
    }

    fn try_open(folder: &Path) -> Result<Option<Self>> {
        let mut builder = DirBuilder::new();
        // Commands' output passes through it.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        let lock = File::create(folder.join("agent.lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let db = Connection::open(folder.join("agent.db"))?;
        db.execute_batch(SCHEMA)?;
        Ok(Some(Self { db: Mutex::new(db), _lock: lock }))
    }
}

impl StoreError {
    pub fn about(self, folder: &Path) -> Error {
        Error::State { folder: folder.to_owned(), cause: self.to_string() }
    }
}
