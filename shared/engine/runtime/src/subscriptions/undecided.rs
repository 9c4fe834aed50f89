//! Holds a delivery until its subscription can tell whether it is wanted.
//!
//! A filter may name something, such as a private channel, whose id tripline learns only later.
//! The first sign of that is a message from a channel that nobody knows.

use std::time::Duration;

use tripline_ports::{Lane, MAX_DELAY, Route};
use tripline_records::{INLINE_BYTES, Message, Result, Undecided, keys};
use tripline_rules::until;

use super::Deliveries;
use super::deliver::Pushed;
use super::record::SubscriptionRecord;

/// Apps allow few look-ups, and a misspelt name makes every delivery undecided.
const LOOK_UP_SPACING: Duration = Duration::from_secs(60);
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
/// How long it waits for a check to succeed.
const PATIENCE: Duration = Duration::from_secs(3 * 24 * 3600);

impl Deliveries {
    /// Returns once it is durably queued.
    pub(super) async fn hold_undecided(
        &self,
        subscription: &SubscriptionRecord,
        pushed: &Pushed<'_>,
    ) -> Result<()> {
        let body = self.records.in_transit("parcels", pushed.body.into(), INLINE_BYTES).await?;
        let undecided = Undecided {
            subscription: subscription.name(),
            received_at: self.records.now(),
            delivery: pushed.delivery.to_owned(),
            id: pushed.id.map(str::to_owned),
            types: pushed.types.to_vec(),
            body,
        };
        self.send_held(undecided, Duration::ZERO).await
    }

    async fn send_held(&self, held: Undecided, delay: Duration) -> Result<()> {
        let (route, tenant) =
            (Route::Unordered { lane: Lane::Work, delay }, held.subscription.clone());
        let message = Message::Undecided(Box::new(held)).by(route, tenant)?;
        Ok(self.records.queue.send(vec![message]).await?)
    }

    pub(crate) async fn decide_held(&self, held: Undecided) -> Result<()> {
        let key = keys::subscription(&held.subscription);
        let Some(subscription) = self.records.peek::<SubscriptionRecord>(&key).await? else {
            return Ok(());
        };
        let body = self.records.load(&held.body).await?;
        let (id, types) = (held.id.as_deref(), &held.types);
        let pushed = Pushed { body: &body, delivery: &held.delivery, id, types };
        let is_decided = self.offer(&subscription, &pushed).await?;
        let has_looked = subscription.checked_at.is_some_and(|at| at >= held.received_at);
        let waited = until(self.records.now(), held.received_at);
        if is_decided || has_looked || waited > PATIENCE {
            return Ok(());
        }
        self.subscriptions.hurry_check(&subscription, LOOK_UP_SPACING).await?;
        // A new message, since a queue gives up on one that comes back too often.
        self.send_held(held, (waited / 4).clamp(SHORTEST_WAIT, MAX_DELAY)).await
    }
}
