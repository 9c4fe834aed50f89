//! The `Queue` and `Inbox` ports.
//!
//! Each lane has a table that holds only what may be handed out now, with ids that only rise: the
//! work messages themselves or, in the table `turns`, a row for each group that has messages. Such
//! a row is handed out as a *group batch*: the first few messages of its group. Receiving reads on
//! from the last id handed out, so it never passes over a delayed message, a blocked group or a
//! message in flight.
//!
//! Invariant: only memory knows what is in flight, so after a restart all of it comes again.

mod in_flight;
mod tables;

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tripline_ports::{Error, Inbox, Lane, MAX_MESSAGE_BYTES, Outgoing, Queue, Received};

pub(crate) use in_flight::InFlight;
pub(crate) use tables::{Settlement, Tails, promote, recover};

use crate::Local;

/// How the writer tells receivers what it has committed.
#[derive(Default)]
pub(crate) struct LaneStates {
    work: watch::Sender<LaneState>,
    ordered: watch::Sender<LaneState>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct LaneState {
    last_ready: i64,
    next_due: Option<i64>,
}

impl LaneStates {
    fn of(&self, lane: Lane) -> &watch::Sender<LaneState> {
        match lane {
            Lane::Work => &self.work,
            Lane::Ordered => &self.ordered,
        }
    }

    pub fn publish(&self, tails: &Tails) {
        for (lane, last) in [(Lane::Work, tails.last_work), (Lane::Ordered, tails.last_batch)] {
            let new = LaneState { last_ready: last, next_due: tails.next_due };
            self.of(lane).send_if_modified(|old| std::mem::replace(old, new) != new);
        }
    }
}

#[async_trait]
impl Queue for Local {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        if messages.iter().any(|message| message.body.len() > MAX_MESSAGE_BYTES) {
            let reason = format!("a message may hold {MAX_MESSAGE_BYTES} bytes at most");
            return Err(Error::Refused(reason));
        }
        if messages.is_empty() {
            return Ok(());
        }
        let sent = self.clock.now();
        let send = self.writer.commit(move |txn| {
            messages.iter().try_for_each(|message| tables::add(txn, message, sent))
        });
        send.await
    }
}

#[async_trait]
impl Inbox for Local {
    async fn delete(&self, lane: Lane, handle: &str) -> Result<(), Error> {
        self.settle(lane, handle, None)
    }

    async fn release(&self, lane: Lane, handle: &str, after: Duration) -> Result<(), Error> {
        self.settle(lane, handle, Some(tables::due_at(self.clock.now(), after)))
    }
}

impl Local {
    /// Waits up to `wait` for at most `max` messages. One group's messages come in order, and no
    /// more of that group come until these are deleted or released.
    ///
    /// Dropping the call loses nothing, because it never waits once it has taken a message.
    pub async fn receive(
        &self,
        lane: Lane,
        max: usize,
        wait: Duration,
    ) -> Result<Vec<Received>, Error> {
        let mut lanes = self.lanes.of(lane).subscribe();
        let mut timeout = self.clock.sleep(wait);
        loop {
            let LaneState { last_ready, next_due } = *lanes.borrow_and_update();
            let messages = match lane {
                Lane::Work => self.take_work(last_ready, max)?,
                Lane::Ordered => self.take_batches(last_ready, max)?,
            };
            if !messages.is_empty() {
                return Ok(messages);
            }
            tokio::select! {
                biased;
                _ = lanes.changed() => {}
                error = self.promote_at(next_due) => return Err(error),
                () = &mut timeout => return Ok(Vec::new()),
            }
        }
    }

    /// Has the writer move delayed messages when the first is due. Returns only if that fails.
    async fn promote_at(&self, due: Option<i64>) -> Error {
        if let Some(due) = due {
            while let Ok(left @ 1..) = u64::try_from(due - self.clock.now().as_microsecond()) {
                self.clock.sleep(Duration::from_micros(left)).await;
            }
            if let Err(error) = self.writer.request_commit() {
                return error;
            }
        }
        std::future::pending().await
    }
}
