//! The receivers' side of the queues: what has been handed out, and not yet settled.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::watch;
use tripline_ports::{Error, Lane, MAX_MESSAGE_BYTES, Received};

use super::rotation::Rotation;
use super::share::Share;
use super::{Settlement, Tails};
use crate::Local;
use crate::txn::Sql;

/// Bounds a group batch, so that a long group gives up its slot now and then.
const MAX_GROUP_BATCH: usize = 32;

/// What the writer and the receivers share.
#[derive(Default)]
pub(crate) struct LaneStates([LaneState; Lane::ALL.len()]);

#[derive(Default)]
pub(super) struct LaneState {
    rotation: Mutex<Rotation>,
    open_batches: Mutex<HashMap<i64, GroupBatch>>,
    /// When the first delayed row is due. It is sent again whenever more may be handed out.
    pub next_due: watch::Sender<Option<i64>>,
}

impl LaneStates {
    pub(super) fn of(&self, lane: Lane) -> &LaneState {
        &self.0[lane as usize]
    }

    /// Tells receivers what has been committed.
    pub fn publish(&self, tails: &mut Tails) {
        let mut has_more = [false; Lane::ALL.len()];
        for (share, id) in tails.made_ready.drain(..) {
            self.of(share.lane()).rotation.lock().add(share, id);
            has_more[share.lane() as usize] = true;
        }
        for (state, has_more) in self.0.iter().zip(has_more) {
            let new = tails.next_due;
            state.next_due.send_if_modified(|old| std::mem::replace(old, new) != new || has_more);
        }
    }
}

struct GroupBatch {
    group: String,
    unsettled: Vec<i64>,
    settled: Vec<(i64, Option<i64>)>,
}

impl Local {
    /// Hands out up to `max` messages, as far as the lane's `slots` allow.
    pub(super) fn take(
        &self,
        lane: Lane,
        slots: usize,
        max: usize,
    ) -> Result<Vec<Received>, Error> {
        let mut rotation = self.lanes.of(lane).rotation.lock();
        let mut messages = Vec::new();
        while let room @ 1.. = max - messages.len() {
            let turn = rotation.take_turn(slots, room, |ids, count| match lane {
                Lane::Ordered => self.take_batches(ids, count, room, &mut messages),
                _ => self.take_messages(ids, count, &mut messages),
            });
            match turn {
                Ok(true) => {}
                // Those of earlier turns are in flight, and must reach the caller.
                Err(error) if messages.is_empty() => return Err(error),
                _ => break,
            }
        }
        Ok(messages)
    }

    fn take_messages(
        &self,
        ids: RangeInclusive<i64>,
        count: usize,
        messages: &mut Vec<Received>,
    ) -> Result<Vec<i64>, Error> {
        let sql = "SELECT id, receives, body FROM work WHERE id BETWEEN ? AND ? ORDER BY id";
        let rows = self.readers.read_now(|it| it.up_to(count, sql, ids.into_inner(), message))?;
        let ids = rows.iter().map(|row| row.id).collect();
        messages.extend(rows.into_iter().map(|row| received(row.id.to_string(), row, None)));
        Ok(ids)
    }

    fn take_batches(
        &self,
        ids: RangeInclusive<i64>,
        count: usize,
        room: usize,
        messages: &mut Vec<Received>,
    ) -> Result<Vec<i64>, Error> {
        let batches = self.readers.read_now(|it| next_batches(it, ids, count, room))?;
        let ids = batches.iter().map(|(id, ..)| *id).collect();
        let mut open = self.lanes.of(Lane::Ordered).open_batches.lock();
        for (id, group, rows) in batches {
            let unsettled = rows.iter().map(|row| row.id).collect();
            let receive = |row: Message| received(format!("{id}.{}", row.id), row, Some(&group));
            messages.extend(rows.into_iter().map(receive));
            open.insert(id, GroupBatch { group, unsettled, settled: Vec::new() });
        }
        Ok(ids)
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
        let (state, is_ordered) = (self.lanes.of(lane), lane == Lane::Ordered);
        let (id, settlement) = if is_ordered {
            let (batch, message) = handle.split_once('.').ok_or_else(unknown)?;
            let id = number(batch)?;
            (id, state.settle_in_batch(id, number(message)?, again_at))
        } else {
            let id = number(handle)?;
            (id, Some(Settlement::Work { id, again_at }))
        };
        match settlement {
            Some(it) if state.free(Share::of_row(is_ordered, id), id) => self.writer.settle(it),
            _ => Ok(()),
        }
    }
}

impl LaneState {
    /// Frees a row's slot for whoever waits. Returns false if it had none.
    fn free(&self, share: Share, id: i64) -> bool {
        let mut rotation = self.rotation.lock();
        let was_in_flight = rotation.settle(share, id);
        self.next_due.send_if_modified(|_| rotation.has_ready());
        was_in_flight
    }

    fn settle_in_batch(&self, id: i64, message: i64, again_at: Option<i64>) -> Option<Settlement> {
        let mut open = self.open_batches.lock();
        let batch = open.get_mut(&id)?;
        batch.unsettled.swap_remove(batch.unsettled.iter().position(|it| *it == message)?);
        batch.settled.push((message, again_at));
        if !batch.unsettled.is_empty() {
            return None;
        }
        let GroupBatch { group, settled, .. } = open.remove(&id)?;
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

/// The first `count` group batches among `ids`, each with its group and its messages: `room` in all.
fn next_batches(
    connection: &Connection,
    ids: RangeInclusive<i64>,
    count: usize,
    mut room: usize,
) -> rusqlite::Result<Vec<(i64, String, Vec<Message>)>> {
    let sql = "SELECT id, body FROM turns WHERE id BETWEEN ? AND ? ORDER BY id";
    let mut statement = connection.prepare_cached(sql)?;
    let (mut rows, mut batches) = (statement.query(ids.into_inner())?, Vec::new());
    while room > 0
        && batches.len() < count
        && let Some(row) = rows.next()?
    {
        let (id, group): (i64, String) = row.try_into()?;
        let messages = first_of_group(connection, &group, room.min(MAX_GROUP_BATCH))?;
        room -= messages.len();
        batches.push((id, group, messages));
    }
    Ok(batches)
}

/// A batch takes one slot, so it ends once it holds as much as one large message.
fn first_of_group(
    connection: &Connection,
    group: &str,
    max: usize,
) -> rusqlite::Result<Vec<Message>> {
    let sql = "SELECT id, receives, body FROM ordered WHERE group_name = ? ORDER BY id";
    let mut statement = connection.prepare_cached(sql)?;
    let (mut rows, mut messages, mut bytes) = (statement.query([group])?, Vec::new(), 0);
    while messages.len() < max
        && bytes < MAX_MESSAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let message = message(row)?;
        bytes += message.body.len();
        messages.push(message);
    }
    Ok(messages)
}
