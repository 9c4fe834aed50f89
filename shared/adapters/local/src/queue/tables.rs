//! The writer's side of the queues: adding, delaying and removing rows.
//!
//! Times here are Unix microseconds.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use tripline_ports::{Lane, MAX_DELAY, Outgoing, Route};

use crate::batch::{Batch, Sql};

/// Bounds one commit when many delayed messages fall due together.
const PROMOTED_AT_ONCE: usize = 256;

/// Where the queue tables end.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    /// SQLite would use a deleted last id again, behind the receivers' backs.
    pub last_work: i64,
    pub last_turn: i64,
    pub next_due: Option<i64>,
}

impl Ends {
    pub fn has_due(&self, now: Timestamp) -> bool {
        self.next_due.is_some_and(|due| due <= now.as_microsecond())
    }
}

/// What became of something that was handed out.
pub(crate) enum Settlement {
    /// A work message was deleted or, with a time, released.
    Work { id: i64, again_at: Option<i64> },
    /// All the messages of a group's turn were, each in one of those ways.
    Turn { id: i64, group: String, messages: Vec<(i64, Option<i64>)> },
}

impl Settlement {
    /// Whether a message may be waiting on it.
    pub fn is_urgent(&self) -> bool {
        !matches!(self, Self::Work { again_at: None, .. })
    }

    pub fn apply(&self, batch: &mut Batch) -> Result<()> {
        match self {
            Self::Work { id, again_at } => settle_work(batch, *id, *again_at),
            Self::Turn { id, group, messages } => settle_turn(batch, *id, group, messages),
        }
    }
}

pub(super) fn due_at(now: Timestamp, delay: Duration) -> i64 {
    let delay = i64::try_from(delay.as_nanos().div_ceil(1000)).unwrap_or(i64::MAX);
    now.as_microsecond().saturating_add(delay)
}

/// Finds the ends after a restart, and makes what had been released due at once: whatever it was
/// waiting out belonged to the process that has gone.
pub(crate) fn recover(connection: &Connection) -> Result<Ends> {
    connection.execute("UPDATE delayed SET due = 0 WHERE receives > 0", [])?;
    let sql = "SELECT (SELECT coalesce(max(id), 0) FROM work),
                      (SELECT coalesce(max(id), 0) FROM turns),
                      (SELECT min(due) FROM delayed)";
    connection.query_row(sql, [], |row| {
        Ok(Ends { last_work: row.get(0)?, last_turn: row.get(1)?, next_due: row.get(2)? })
    })
}

pub(super) fn add(batch: &mut Batch, message: &Outgoing, sent: Timestamp) -> Result<()> {
    match &message.route {
        Route::Work { delay } | Route::Check { delay } => {
            let due = (!delay.is_zero()).then(|| due_at(sent, MAX_DELAY.min(*delay)));
            enqueue(batch, Lane::Work, due, 0, &message.body)
        }
        Route::Ordered { group, .. } => {
            if !has_messages(batch, group)? {
                enqueue(batch, Lane::Ordered, None, 0, group)?;
            }
            let sql = "INSERT INTO ordered (group_name, receives, body) VALUES (?, 0, ?)";
            batch.run(sql, [group, &message.body]).map(drop)
        }
    }
}

/// Makes ready the delayed rows that are due.
pub(crate) fn promote(batch: &mut Batch) -> Result<()> {
    if !batch.ends.has_due(batch.now) {
        return Ok(());
    }
    let sql = "SELECT id FROM delayed WHERE due <= ? ORDER BY due, id";
    let due = batch.up_to(PROMOTED_AT_ONCE, sql, [batch.now.as_microsecond()], |row| row.get(0))?;
    due.into_iter().try_for_each(|id: i64| {
        let sql = "SELECT is_turn, receives, body FROM delayed WHERE id = ?";
        let row = batch.first(sql, [id], |row| <(bool, u32, String)>::try_from(row))?;
        batch.run("DELETE FROM delayed WHERE id = ?", [id])?;
        row.map_or(Ok(()), |(is_turn, receives, body)| {
            enqueue(batch, if is_turn { Lane::Ordered } else { Lane::Work }, None, receives, &body)
        })
    })?;
    let next_due = batch.first("SELECT min(due) FROM delayed", [], |row| row.get(0))?;
    batch.ends.next_due = next_due.flatten();
    Ok(())
}

/// Adds a work message or a turn, at the back of its lane or with the delayed ones.
fn enqueue(
    batch: &mut Batch,
    lane: Lane,
    due: Option<i64>,
    receives: u32,
    body: &str,
) -> Result<()> {
    if let Some(due) = due.filter(|due| *due > batch.now.as_microsecond()) {
        batch.ends.next_due = Some(batch.ends.next_due.map_or(due, |next| next.min(due)));
        let sql = "INSERT INTO delayed (due, is_turn, receives, body) VALUES (?, ?, ?, ?)";
        return batch.run(sql, (due, lane == Lane::Ordered, receives, body)).map(drop);
    }
    let (sql, last) = match lane {
        Lane::Work => ("INSERT INTO work VALUES (?, ?, ?)", &mut batch.ends.last_work),
        Lane::Ordered => ("INSERT INTO turns VALUES (?, ?, ?)", &mut batch.ends.last_turn),
    };
    *last += 1;
    batch.connection.run(sql, (*last, receives, body)).map(drop)
}

fn has_messages(connection: &Connection, group: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM ordered WHERE group_name = ?";
    Ok(connection.first(sql, [group], |_| Ok(()))?.is_some())
}

fn settle_work(batch: &mut Batch, id: i64, again_at: Option<i64>) -> Result<()> {
    let sql = "SELECT receives, body FROM work WHERE id = ?";
    if again_at.is_some()
        && let Some(row) = batch.first(sql, [id], |row| <(u32, String)>::try_from(row))?
    {
        enqueue(batch, Lane::Work, again_at, row.0.saturating_add(1), &row.1)?;
    }
    batch.run("DELETE FROM work WHERE id = ?", [id]).map(drop)
}

fn settle_turn(
    batch: &mut Batch,
    id: i64,
    group: &str,
    messages: &[(i64, Option<i64>)],
) -> Result<()> {
    for (message, again_at) in messages {
        let sql = match again_at {
            Some(_) => "UPDATE ordered SET receives = receives + 1 WHERE id = ?",
            None => "DELETE FROM ordered WHERE id = ?",
        };
        batch.run(sql, [message])?;
    }
    batch.run("DELETE FROM turns WHERE id = ?", [id])?;
    if has_messages(batch, group)? {
        let due = messages.iter().filter_map(|(_, again_at)| *again_at).max();
        enqueue(batch, Lane::Ordered, due, due.is_some().into(), group)?;
    }
    Ok(())
}
