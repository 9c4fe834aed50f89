//! The tasks that were begun, so that none begins twice, and the verdict of the last.

use rusqlite::OptionalExtension;
use tripline_protocol::TaskVerdict;

use super::{Result, Store};

const REMEMBERED_TASKS: i64 = 1000;

impl Store {
    /// False if the task was begun before.
    pub fn begin_task(&self, id: &str) -> Result<bool> {
        let mut db = self.db.lock();
        let change = db.transaction()?;
        if change.execute("INSERT OR IGNORE INTO tasks (id) VALUES (?1)", [id])? == 0 {
            return Ok(false);
        }
        let forgotten = change.last_insert_rowid() - REMEMBERED_TASKS;
        change.execute("DELETE FROM tasks WHERE position <= ?1", [forgotten])?;
        change
            .execute("UPDATE tasks SET verdict = NULL WHERE delivered AND verdict NOTNULL", [])?;
        change.commit()?;
        Ok(true)
    }

    pub fn keep_verdict(&self, id: &str, verdict: &TaskVerdict) -> Result<()> {
        let text = serde_json::to_string(verdict)?;
        self.db.lock().execute("UPDATE tasks SET verdict = ?2 WHERE id = ?1", [id, &text])?;
        Ok(())
    }

    pub fn verdict(&self, id: &str) -> Result<Option<TaskVerdict>> {
        let query = "SELECT verdict FROM tasks WHERE id = ?1 AND verdict NOTNULL";
        let text: Option<String> =
            self.db.lock().query_row(query, [id], |row| row.get(0)).optional()?;
        Ok(text.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub fn mark_delivered(&self, id: &str) -> Result<()> {
        self.db.lock().execute("UPDATE tasks SET delivered = 1 WHERE id = ?1", [id])?;
        Ok(())
    }

    pub fn undelivered_task(&self) -> Result<Option<String>> {
        let query = "SELECT id FROM tasks WHERE NOT delivered ORDER BY position DESC";
        Ok(self.db.lock().query_row(query, [], |row| row.get(0)).optional()?)
    }
}
