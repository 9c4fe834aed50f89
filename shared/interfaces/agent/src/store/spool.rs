//! Events that the server has yet to acknowledge, oldest first.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use tripline_protocol::{AgentEvent, AgentEvents, DroppedCount, MAX_EVENTS};

use super::{Result, Store};

const LATE_AFTER_MS: i64 = 60 * 60 * 1000;
const BATCH_BYTES: usize = 512 * 1024;

pub struct Batch {
    pub body: AgentEvents,
    last_position: i64,
}

impl Store {
    pub fn spool(&self, event: &AgentEvent, now: Timestamp) -> Result<()> {
        append(&self.db.lock(), event, now)
    }

    pub fn next_batch(&self, now: Timestamp) -> Result<Option<Batch>> {
        let db = self.db.lock();
        let dropped = db
            .prepare("SELECT workflow, name, count FROM losses")?
            .query_map([], |row| {
                Ok(DroppedCount { workflow: row.get(0)?, trigger: row.get(1)?, count: row.get(2)? })
            })?
            .collect::<Result<Vec<_>, _>>()?;
        let mut query =
            db.prepare("SELECT position, sighting, seen_ms FROM spool ORDER BY position LIMIT ?1")?;
        let mut rows = query.query([MAX_EVENTS])?;
        let (mut events, mut bytes, mut last_position) = (Vec::new(), 0, 0);
        while bytes < BATCH_BYTES
            && let Some(row) = rows.next()?
        {
            let text: String = row.get(1)?;
            last_position = row.get(0)?;
            bytes += text.len();
            let is_late = row.get::<_, i64>(2)? < now.as_millisecond() - LATE_AFTER_MS;
            events.push(AgentEvent { is_late, ..serde_json::from_str(&text)? });
        }
        let is_empty = events.is_empty() && dropped.is_empty();
        Ok((!is_empty).then_some(Batch { body: AgentEvents { events, dropped }, last_position }))
    }

    /// Deletes the batch's events. It empties `losses` too: only an earlier release wrote to that
    /// table, so the batch had all of its rows.
    pub fn acknowledge(&self, batch: &Batch) -> Result<()> {
        let mut db = self.db.lock();
        let change = db.transaction()?;
        change.execute("DELETE FROM spool WHERE position <= ?1", [batch.last_position])?;
        change.execute("DELETE FROM losses", [])?;
        Ok(change.commit()?)
    }
}

pub(super) fn append(db: &Connection, event: &AgentEvent, now: Timestamp) -> Result<()> {
    let text = serde_json::to_string(event)?;
    db.prepare_cached("INSERT INTO spool (seen_ms, workflow, name, sighting) VALUES (?, ?, ?, ?)")?
        .execute(params![now.as_millisecond(), event.workflow, event.trigger, text])?;
    Ok(())
}
