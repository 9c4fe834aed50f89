//! What the agent was last told to listen for, and the files that each watch knows.
//!
//! Invariant: a file becomes known in the transaction that spools its event.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::OptionalExtension;
use tripline_protocol::{AgentEvent, Watch};

use super::{Result, Store, spool};
use crate::files::{Known, watch_key};

#[derive(Default)]
pub struct Findings {
    /// By path. `None` forgets the file.
    pub files: Vec<(String, Option<Known>)>,
    pub events: Vec<AgentEvent>,
}

impl Store {
    pub fn watches(&self) -> Result<Vec<Watch>> {
        let db = self.db.lock();
        let text: Option<String> =
            db.query_row("SELECT watches FROM orders", [], |row| row.get(0)).optional()?;
        Ok(serde_json::from_str(text.as_deref().unwrap_or("[]"))?)
    }

    /// Also forgets the files of every other watch.
    pub fn set_watches(&self, watches: &[Watch]) -> Result<()> {
        let keys = serde_json::to_string(&watches.iter().map(watch_key).collect::<Vec<_>>())?;
        let mut db = self.db.lock();
        let change = db.transaction()?;
        change.execute("REPLACE INTO orders VALUES (1, ?1)", [serde_json::to_string(watches)?])?;
        for table in ["surveyed", "files"] {
            let others = "watch NOT IN (SELECT value FROM json_each(?1))";
            change.execute(&format!("DELETE FROM {table} WHERE {others}"), [&keys])?;
        }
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
