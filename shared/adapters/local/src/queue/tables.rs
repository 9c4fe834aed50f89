//! The writer's side of the queues: adding, delaying and removing rows.
//!
//! Times here are Unix microseconds.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use tripline_ports::{Lane, MAX_DELAY, Outgoing, Route};

use crate::txn::{Sql, WriteTxn};

/// Bounds one commit when many delayed messages fall due together.
const PROMOTED_AT_ONCE: usize = 256;

/// Where the queue tables end.
#[derive(Clone, Copy)]
pub(crate) struct Tails {
    /// Ids are counted here because SQLite would reuse a deleted last id, and receivers, which have
    /// read past it, would miss the new row.
    pub last_work: i64,
    pub last_batch: i64,
    pub next_due: Option<i64>,
}

impl Tails {
    pub fn has_due(&self, now: Timestamp) -> bool {
        self.next_due.is_some_and(|due| due <= now.as_microsecond())
    }
}

/// What became of something that was handed out.
pub(crate) enum Settlement {
    /// A work message was deleted or, with a time, released.
    Work { id: i64, again_at: Option<i64> },
    /// Every message of a group batch was deleted or released.
    GroupBatch { id: i64, group: String, messages: Vec<(i64, Option<i64>)> },
}

impl Settlement {
    /// Whether a message may be waiting on it.
    pub fn is_urgent(&self) -> bool {
        !matches!(self, Self::Work { again_at: None, .. })
    }

    pub fn apply(&self, txn: &mut WriteTxn) -> Result<()> {
        match self {
            Self::Work { id, again_at } => settle_work(txn, *id, *again_at),
            Self::GroupBatch { id, group, messages } => settle_batch(txn, *id, group, messages),
        }
    }
}

pub(super) fn due_at(now: Timestamp, delay: Duration) -> i64 {
    let delay = i64::try_from(delay.as_nanos().div_ceil(1000)).unwrap_or(i64::MAX);
    now.as_microsecond().saturating_add(delay)
}

/// Finds the tails after a restart, and makes what had been released due at once: whatever it was
/// waiting out belonged to the process that has gone.
pub(crate) fn recover(connection: &Connection) -> Result<Tails> {
    connection.execute("UPDATE delayed SET due = 0 WHERE receives > 0", [])?;
    let sql = "SELECT (SELECT coalesce(max(id), 0) FROM work),
                      (SELECT coalesce(max(id), 0) FROM turns),
                      (SELECT min(due) FROM delayed)";
    connection.query_row(sql, [], |row| {
        Ok(Tails { last_work: row.get(0)?, last_batch: row.get(1)?, next_due: row.get(2)? })
    })
}

pub(super) fn add(txn: &mut WriteTxn, message: &Outgoing, sent: Timestamp) -> Result<()> {
    match &message.route {
        Route::Work { delay } | Route::Check { delay } => {
            let due = (!delay.is_zero()).then(|| due_at(sent, MAX_DELAY.min(*delay)));
            enqueue(txn, Lane::Work, due, 0, &message.body)
        }
        Route::Ordered { group, .. } => {
            if !has_messages(txn, group)? {
                enqueue(txn, Lane::Ordered, None, 0, group)?;
            }
            let sql = "INSERT INTO ordered (group_name, receives, body) VALUES (?, 0, ?)";
            txn.run(sql, [group, &message.body]).map(drop)
        }
    }
}

/// Makes ready the delayed rows that are due.
pub(crate) fn promote(txn: &mut WriteTxn) -> Result<()> {
    if !txn.tails.has_due(txn.now) {
        return Ok(());
    }
    let sql = "SELECT id FROM delayed WHERE due <= ? ORDER BY due, id";
    let due = txn.up_to(PROMOTED_AT_ONCE, sql, [txn.now.as_microsecond()], |row| row.get(0))?;
    due.into_iter().try_for_each(|id: i64| {
        let sql = "SELECT is_turn, receives, body FROM delayed WHERE id = ?";
        let row = txn.first(sql, [id], |row| <(bool, u32, String)>::try_from(row))?;
        txn.run("DELETE FROM delayed WHERE id = ?", [id])?;
        row.map_or(Ok(()), |(is_ordered, receives, body)| {
            enqueue(txn, if is_ordered { Lane::Ordered } else { Lane::Work }, None, receives, &body)
        })
    })?;
    let next_due = txn.first("SELECT min(due) FROM delayed", [], |row| row.get(0))?;
    txn.tails.next_due = next_due.flatten();
    Ok(())
}

/// Adds a work message or a row of `turns`, at the back of its lane or with the delayed ones.
fn enqueue(
    txn: &mut WriteTxn,
    lane: Lane,
    due: Option<i64>,
    receives: u32,
    body: &str,
) -> Result<()> {
    if let Some(due) = due.filter(|due| *due > txn.now.as_microsecond()) {
        txn.tails.next_due = Some(txn.tails.next_due.map_or(due, |next| next.min(due)));
        let sql = "INSERT INTO delayed (due, is_turn, receives, body) VALUES (?, ?, ?, ?)";
        return txn.run(sql, (due, lane == Lane::Ordered, receives, body)).map(drop);
    }
    let (sql, last) = match lane {
        Lane::Work => ("INSERT INTO work VALUES (?, ?, ?)", &mut txn.tails.last_work),
        Lane::Ordered => ("INSERT INTO turns VALUES (?, ?, ?)", &mut txn.tails.last_batch),
    };
    *last += 1;
    txn.connection.run(sql, (*last, receives, body)).map(drop)
}

fn has_messages(connection: &Connection, group: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM ordered WHERE group_name = ?";
    Ok(connection.first(sql, [group], |_| Ok(()))?.is_some())
}

fn settle_work(txn: &mut WriteTxn, id: i64, again_at: Option<i64>) -> Result<()> {
    let sql = "SELECT receives, body FROM work WHERE id = ?";
    if again_at.is_some()
        && let Some(row) = txn.first(sql, [id], |row| <(u32, String)>::try_from(row))?
    {
        enqueue(txn, Lane::Work, again_at, row.0.saturating_add(1), &row.1)?;
    }
    txn.run("DELETE FROM work WHERE id = ?", [id]).map(drop)
}

fn settle_batch(
    txn: &mut WriteTxn,
    id: i64,
    group: &str,
    messages: &[(i64, Option<i64>)],
) -> Result<()> {
    for (message, again_at) in messages {
        let sql = match again_at {
            Some(_) => "UPDATE ordered SET receives = receives + 1 WHERE id = ?",
            None => "DELETE FROM ordered WHERE id = ?",
        };
        txn.run(sql, [message])?;
    }
    txn.run("DELETE FROM turns WHERE id = ?", [id])?;
    if has_messages(txn, group)? {
        let due = messages.iter().filter_map(|(_, again_at)| *again_at).max();
        enqueue(txn, Lane::Ordered, due, due.is_some().into(), group)?;
    }
    Ok(())
}
