//! What the agent was last told to listen for, and the files that each watch knows.
//!
//! Invariant: a file becomes known in the transaction that spools its event.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use tripline_protocol::{AgentEvent, Watch};

use super::{Result, Store, spool};
use crate::files::{Known, watch_key};

#[derive(Default)]
pub struct Findings {
    /// By path. `None` forgets the file.
    pub files: Vec<(String, Option<Known>)>,
    pub events: Vec<AgentEvent>,
    /// The keys that the watch had before its pauses, whose files it has now taken over.
    pub supersedes: Vec<String>,
}

/// The files of this many watches that have ended are kept, since one may only be paused.
const ENDED_KEPT: usize = 1000;

impl Store {
    pub fn watches(&self) -> Result<Vec<Watch>> {
        let db = self.db.lock();
        let text: Option<String> =
            db.query_row("SELECT watches FROM orders", [], |row| row.get(0)).optional()?;
        Ok(serde_json::from_str(text.as_deref().unwrap_or("[]"))?)
    }

    pub fn set_watches(&self, watches: &[Watch]) -> Result<()> {
        let keys: Vec<_> = watches.iter().map(|watch| watch_key(watch, watch.since)).collect();
        let mut db = self.db.lock();
        let change = db.transaction()?;
        change.execute("REPLACE INTO orders VALUES (1, ?1)", [serde_json::to_string(watches)?])?;
        let oldest =
            "SELECT watch FROM surveyed WHERE watch NOT IN (SELECT value FROM json_each(?1))
            ORDER BY rowid DESC LIMIT -1 OFFSET ?2";
        let oldest = change
            .prepare(oldest)?
            .query_map(params![serde_json::to_string(&keys)?, ENDED_KEPT], |row| row.get(0))?
            .collect::<Result<Vec<String>, _>>()?;
        forget(&change, &oldest)?;
        Ok(change.commit()?)
    }

    /// `None` if this watch has never had a look at its folder.
    pub fn known_files(&self, watch: &str) -> Result<Option<HashMap<String, Known>>> {
        let db = self.db.lock();
        if !db.prepare("SELECT 1 FROM surveyed WHERE watch = ?1")?.exists([watch])? {
            return Ok(None);
        }
        let mut query = db.prepare("SELECT path, known FROM files WHERE watch = ?1")?;
        let mut rows = query.query([watch])?;
        let mut files = HashMap::new();
        while let Some(row) = rows.next()? {
            files.insert(row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?);
        }
        Ok(Some(files))
    }

    pub fn record(&self, watch: &str, findings: &Findings, now: Timestamp) -> Result<()> {
        let mut db = self.db.lock();
        let change = db.transaction()?;
        change.execute("INSERT OR IGNORE INTO surveyed VALUES (?1)", [watch])?;
        forget(&change, &findings.supersedes)?;
        for event in &findings.events {
            spool::append(&change, event, now)?;
        }
        for (path, known) in &findings.files {
            match known {
                Some(known) => change
                    .prepare_cached("REPLACE INTO files VALUES (?1, ?2, ?3)")?
                    .execute([watch, path, &serde_json::to_string(known)?])?,
                None => change
                    .prepare_cached("DELETE FROM files WHERE watch = ?1 AND path = ?2")?
                    .execute([watch, path])?,
            };
        }
        Ok(change.commit()?)
    }
}

fn forget(db: &Connection, watches: &[String]) -> Result<()> {
    for watch in watches {
        db.execute("DELETE FROM surveyed WHERE watch = ?1", [watch])?;
        db.execute("DELETE FROM files WHERE watch = ?1", [watch])?;
    }
    Ok(())
}
