//! Hands each kind of queue message to whoever handles it.

use jiff::Timestamp;
use tripline_records::{Deadline, Error, Handled, Message, Result};

use super::Worker;
use crate::intake::workflow_of_stored;
use crate::memory::{Permit, RETRY_SOON};

impl Worker {
    /// Handles one queue message. After an error the host must deliver it again.
    pub async fn handle(&self, body: &str, deadline: Option<Timestamp>) -> Result<Handled> {
        let deadline = Deadline(deadline);
        let Some((message, permit)) = self.unpack(body).await? else { return Ok(RETRY_SOON) };
        let done = match message {
            Message::EventBatch(batch) => {
                return self.batches.handle(*batch, &permit, deadline).await;
            }
            Message::Wake { key, due, lane } => return self.wake(&key, due, lane, deadline).await,
            Message::Sweep { shard, sent_at } => self.sweeper.sweep(shard, sent_at, deadline).await,
            Message::BusEvent { subscription, event } => {
                Box::pin(self.deliveries.receive_from_bus(&subscription, event.get())).await
            }
            Message::Undecided(held) => Box::pin(self.deliveries.decide_held(*held)).await,
            Message::StoredBatch(_) => Err(Error::Damaged("a stored parcel names another".into())),
        };
        done.map(|()| Handled::Done)
    }

    /// Gives a message that failed too often a last try, then records its events as `dead`.
    pub async fn handle_dead_letter(
        &self,
        body: &str,
        deadline: Option<Timestamp>,
    ) -> Result<Handled> {
        let cause = match self.handle(body, deadline).await {
            Err(cause) => cause,
            handled => return handled,
        };
        tracing::error!(%cause, "giving up on a message");
        let Some((message, _permit)) = self.unpack(body).await? else { return Ok(RETRY_SOON) };
        match message {
            Message::EventBatch(batch) => self.batches.mark_dead(&batch, &cause).await,
            // Nothing else holds it, so it stays in the queue until it can be handled.
            Message::BusEvent { .. } | Message::Undecided(_) => Err(cause),
            // Their work is in the due index, where a sweep finds it.
            _ => Ok(Handled::Done),
        }
    }

    /// `None` when there is no room for it.
    async fn unpack(&self, body: &str) -> Result<Option<(Message, Permit<'_>)>> {
        let message = Message::decode(body)?;
        let (workflow, bytes) = match &message {
            Message::StoredBatch(stored) => (workflow_of_stored(stored), stored.weight()),
            Message::EventBatch(batch) => (batch.origin.workflow.as_str(), body.len()),
            _ => ("", 0),
        };
        let Some(permit) = self.memory.events.reserve(workflow, bytes).await else {
            return Ok(None);
        };
        Ok(Some(match message {
            Message::StoredBatch(stored) => {
                (Message::decode(&self.records.load(&stored).await?)?, permit)
            }
            message => (message, permit),
        }))
    }
}
