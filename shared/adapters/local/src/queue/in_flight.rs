//! The receivers' side of the queues: what has been handed out, and not yet settled.

use std::collections::HashMap;

use parking_lot::Mutex;
use rusqlite::Connection;
use tripline_ports::{Error, Lane, Received};

use super::Settlement;
use crate::Local;
use crate::txn::Sql;

/// Bounds a group batch, so that one long group cannot take all of a receiver's room.
const MAX_GROUP_BATCH: usize = 32;

#[derive(Default)]
pub(crate) struct InFlight {
    /// The last id handed out.
    last_work: Mutex<i64>,
    batches: Mutex<GroupBatches>,
}

#[derive(Default)]
struct GroupBatches {
    last: i64,
    open: HashMap<i64, GroupBatch>,
}

struct GroupBatch {
    group: String,
    unsettled: Vec<i64>,
    settled: Vec<(i64, Option<i64>)>,
}

impl Local {
    /// Hands out the work messages that come next, of the rows up to `last_ready`.
    pub(super) fn take_work(&self, last_ready: i64, max: usize) -> Result<Vec<Received>, Error> {
        let mut last = self.in_flight.last_work.lock();
        if *last >= last_ready {
            return Ok(Vec::new());
        }
        let sql = "SELECT id, receives, body FROM work WHERE id > ? ORDER BY id";
        let rows = self.readers.read_now(|it| it.up_to(max, sql, [*last], message))?;
        *last = rows.last().map_or(*last, |row| row.id);
        Ok(rows.into_iter().map(|row| received(row.id.to_string(), row, None)).collect())
    }

    /// The same for group batches.
    pub(super) fn take_batches(&self, last_ready: i64, max: usize) -> Result<Vec<Received>, Error> {
        let mut batches = self.in_flight.batches.lock();
        if batches.last >= last_ready {
            return Ok(Vec::new());
        }
        let mut messages = Vec::new();
        for (id, group, rows) in self.readers.read_now(|it| next_batches(it, batches.last, max))? {
            let unsettled = rows.iter().map(|row| row.id).collect();
            let receive = |row: Message| received(format!("{id}.{}", row.id), row, Some(&group));
            messages.extend(rows.into_iter().map(receive));
            batches.open.insert(id, GroupBatch { group, unsettled, settled: Vec::new() });
            batches.last = id;
        }
        Ok(messages)
    }

    /// Notes that a message was deleted or, with a time, released. A handle that was already
    /// settled changes nothing.
    pub(super) fn settle(
        &self,
        lane: Lane,
        handle: &str,
        again_at: Option<i64>,
    ) -> Result<(), Error> {
        let unknown = || Error::Refused(format!("{handle:?} is not a handle of this queue"));
        let number = |text: &str| text.parse::<i64>().map_err(|_| unknown());
        let settlement = match lane {
            Lane::Work => Some(Settlement::Work { id: number(handle)?, again_at }),
            Lane::Ordered => {
                let (batch, message) = handle.split_once('.').ok_or_else(unknown)?;
                self.in_flight.batches.lock().settle(number(batch)?, number(message)?, again_at)
            }
        };
        settlement.map_or(Ok(()), |settlement| self.writer.settle(settlement))
    }
}

impl GroupBatches {
    fn settle(&mut self, id: i64, message: i64, again_at: Option<i64>) -> Option<Settlement> {
        let batch = self.open.get_mut(&id)?;
        batch.unsettled.swap_remove(batch.unsettled.iter().position(|it| *it == message)?);
        batch.settled.push((message, again_at));
        if !batch.unsettled.is_empty() {
            return None;
        }
        let GroupBatch { group, settled, .. } = self.open.remove(&id)?;
        Some(Settlement::GroupBatch { id, group, messages: settled })
    }
}

struct Message {
    id: i64,
    earlier_receives: u32,
    body: String,
}

fn message(row: &rusqlite::Row) -> rusqlite::Result<Message> {
    Ok(Message { id: row.get(0)?, earlier_receives: row.get(1)?, body: row.get(2)? })
}

fn received(handle: String, message: Message, group: Option<&str>) -> Received {
    let receives = message.earlier_receives.saturating_add(1);
    Received { handle, body: message.body, group: group.map(String::from), receives }
}

/// The group batches with ids after `last`, each with its group and its messages: `max` in all.
fn next_batches(
    connection: &Connection,
    last: i64,
    max: usize,
) -> rusqlite::Result<Vec<(i64, String, Vec<Message>)>> {
    let mut statement =
        connection.prepare_cached("SELECT id, body FROM turns WHERE id > ? ORDER BY id")?;
    let mut rows = statement.query([last])?;
    let (mut batches, mut room) = (Vec::new(), max);
    while room > 0
        && let Some(row) = rows.next()?
    {
        let (id, group): (i64, String) = row.try_into()?;
        let sql = "SELECT id, receives, body FROM ordered WHERE group_name = ? ORDER BY id";
        let messages = connection.up_to(room.min(MAX_GROUP_BATCH), sql, [&group], message)?;
        room -= messages.len();
        batches.push((id, group, messages));
    }
    Ok(batches)
}
