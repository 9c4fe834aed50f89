//! The writer's side of the queues: adding, delaying and removing rows.
//!
//! Times here are Unix microseconds.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use tripline_ports::{MAX_DELAY, Outgoing, Route};

use super::share::{Share, serial};
use crate::txn::{Sql, WriteTxn};

/// Bounds one commit when many delayed messages fall due together.
const PROMOTED_AT_ONCE: usize = 256;
/// How many more each tenant then gets, so that it does not wait for the crowd of another.
const PROMOTED_FOR_EACH: usize = 16;

/// Where the queue tables end.
#[derive(Clone, Default)]
pub(crate) struct Tails {
    /// Ids are counted here because SQLite would reuse a deleted last id, and receivers, which have
    /// read past it, would miss the new row.
    last_serial: i64,
    /// The rows that receivers have yet to be told of.
    pub(super) made_ready: Vec<(Share, i64)>,
    pub next_due: Option<i64>,
}

impl Tails {
    pub fn has_due(&self, now: Timestamp) -> bool {
        self.next_due.is_some_and(|due| due <= now.as_microsecond())
    }
}

/// What became of something that was handed out.
pub(crate) enum Settlement {
    /// An unordered message was deleted or, with a time, released.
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
    // Release 0.1.0 had no shares.
    if !connection.column_exists(None, "delayed", "share")? {
        connection.execute("ALTER TABLE delayed ADD share INTEGER NOT NULL DEFAULT 0", [])?;
    }
    connection
        .execute("CREATE INDEX IF NOT EXISTS delayed_by_share ON delayed (share, due)", [])?;
    connection.execute("UPDATE delayed SET due = 0 WHERE receives > 0", [])?;
    let mut tails = Tails { next_due: next_due(connection)?, ..Tails::default() };
    for (is_ordered, table) in [(false, "work"), (true, "turns")] {
        let find = |sql: &str, id: i64| connection.first(sql, [id], |row| row.get::<_, i64>(0));
        let first_after = format!("SELECT id FROM {table} WHERE id > ? ORDER BY id");
        let last_up_to = format!("SELECT id FROM {table} WHERE id <= ? ORDER BY id DESC");
        let mut last = 0;
        while let Some(first) = find(&first_after, last)? {
            let share = Share::of_row(is_ordered, first);
            last = find(&last_up_to, share.last_id())?.unwrap_or(first);
            tails.made_ready.extend([(share, first), (share, last)]);
            tails.last_serial = tails.last_serial.max(serial(last));
        }
    }
    Ok(tails)
}

fn next_due(connection: &Connection) -> Result<Option<i64>> {
    Ok(connection.first("SELECT min(due) FROM delayed", [], |row| row.get(0))?.flatten())
}

pub(super) fn add(txn: &mut WriteTxn, message: &Outgoing, sent: Timestamp) -> Result<()> {
    let share = Share::new(message.route.lane(), &message.tenant);
    match &message.route {
        Route::Unordered { delay, .. } => {
            let due = (!delay.is_zero()).then(|| due_at(sent, MAX_DELAY.min(*delay)));
            enqueue(txn, share, due, 0, &message.body)
        }
        Route::Ordered { group, .. } => {
            if !has_messages(txn, group)? {
                enqueue(txn, share, None, 0, group)?;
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
    let now = txn.now.as_microsecond();
    let sql = "SELECT id FROM delayed WHERE due <= ? ORDER BY due, id";
    let oldest = txn.up_to(PROMOTED_AT_ONCE, sql, [now], |row| row.get(0))?;
    make_ready(txn, &oldest)?;
    let next_share = "SELECT share, due FROM delayed WHERE share > ? ORDER BY share, due";
    let mut last = -1;
    while oldest.len() == PROMOTED_AT_ONCE
        && let Some((share, due)) =
            txn.first(next_share, [last], |it| <(i64, i64)>::try_from(it))?
    {
        if due <= now {
            let sql = "SELECT id FROM delayed WHERE share = ? AND due <= ? ORDER BY due, id";
            let own = txn.up_to(PROMOTED_FOR_EACH, sql, [share, now], |row| row.get(0))?;
            make_ready(txn, &own)?;
        }
        last = share;
    }
    txn.tails.next_due = next_due(txn)?;
    Ok(())
}

fn make_ready(txn: &mut WriteTxn, delayed: &[i64]) -> Result<()> {
    delayed.iter().try_for_each(|id| {
        let sql = "SELECT is_turn, share, receives, body FROM delayed WHERE id = ?";
        let row = txn.first(sql, [id], |row| <(bool, i64, u32, String)>::try_from(row))?;
        txn.run("DELETE FROM delayed WHERE id = ?", [id])?;
        row.map_or(Ok(()), |(is_ordered, number, receives, body)| {
            enqueue(txn, Share { is_ordered, number }, None, receives, &body)
        })
    })
}

/// Adds a row of `work` or `turns`, at the back of its share or with the delayed ones.
fn enqueue(
    txn: &mut WriteTxn,
    share: Share,
    due: Option<i64>,
    receives: u32,
    body: &str,
) -> Result<()> {
    if let Some(due) = due.filter(|due| *due > txn.now.as_microsecond()) {
        txn.tails.next_due = Some(txn.tails.next_due.map_or(due, |next| next.min(due)));
        let sql =
            "INSERT INTO delayed (due, is_turn, share, receives, body) VALUES (?, ?, ?, ?, ?)";
        return txn.run(sql, (due, share.is_ordered, share.number, receives, body)).map(drop);
    }
    let sql = match share.is_ordered {
        false => "INSERT INTO work VALUES (?, ?, ?)",
        true => "INSERT INTO turns VALUES (?, ?, ?)",
    };
    txn.tails.last_serial += 1;
    let id = share.id(txn.tails.last_serial);
    txn.tails.made_ready.push((share, id));
    txn.run(sql, (id, receives, body)).map(drop)
}

pub(super) fn has_messages(connection: &Connection, group: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM ordered WHERE group_name = ?";
    Ok(connection.first(sql, [group], |_| Ok(()))?.is_some())
}

fn settle_work(txn: &mut WriteTxn, id: i64, again_at: Option<i64>) -> Result<()> {
    let sql = "SELECT receives, body FROM work WHERE id = ?";
    if again_at.is_some()
        && let Some(row) = txn.first(sql, [id], |row| <(u32, String)>::try_from(row))?
    {
        enqueue(txn, Share::of_row(false, id), again_at, row.0.saturating_add(1), &row.1)?;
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
        enqueue(txn, Share::of_row(true, id), due, due.is_some().into(), group)?;
    }
    Ok(())
}
