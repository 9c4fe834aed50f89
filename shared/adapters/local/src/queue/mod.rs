//! The `Queue` and `Inbox` ports.
//!
//! Two tables hold only what may be handed out now: `work` has the messages of the unordered lanes,
//! and `turns` a row for each group that has messages. Such a row is handed out as a *group batch*:
//! the first few messages of its group. Each tenant of each lane has its own range of ids, which
//! only rise. Receiving reads on from the last id handed out there, so it never passes over a
//! delayed message, a blocked group, a message in flight or another tenant's backlog.
//!
//! Invariant: only memory knows what is in flight, so after a restart all of it comes again.

mod in_flight;
mod rotation;
mod share;
mod tables;

use std::time::Duration;

use async_trait::async_trait;
use tripline_ports::{Error, Inbox, Lane, Outgoing, Queue, Received};

pub(crate) use in_flight::LaneStates;
pub(crate) use tables::{Settlement, Tails, promote, recover};

use crate::Local;

#[async_trait]
impl Queue for Local {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        messages.iter().try_for_each(Outgoing::check)?;
        if messages.is_empty() {
            return Ok(());
        }
        let sent = self.clock.now();
        let send = self.writer.commit(move |txn| {
            messages.iter().try_for_each(|message| tables::add(txn, message, sent))
        });
        send.await
    }

    async fn is_drained(&self, group: &str) -> Result<bool, Error> {
        self.readers.read_now(|it| tables::has_messages(it, group)).map(|has| !has)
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
    /// The lane's `slots` are shared fairly among tenants. A message takes one until it is settled,
    /// and so do a group's messages together.
    ///
    /// Dropping the call loses nothing, because it never waits once it has taken a message.
    pub async fn receive(
        &self,
        lane: Lane,
        slots: usize,
        max: usize,
        wait: Duration,
    ) -> Result<Vec<Received>, Error> {
        let mut changes = self.lanes.of(lane).next_due.subscribe();
        let mut timeout = self.clock.sleep(wait);
        loop {
            let next_due = *changes.borrow_and_update();
            let messages = self.take(lane, slots, max)?;
            if !messages.is_empty() {
                return Ok(messages);
            }
            tokio::select! {
                biased;
                _ = changes.changed() => {}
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
