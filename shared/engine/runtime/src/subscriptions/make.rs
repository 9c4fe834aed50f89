//! Asks an app for a subscription.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::{Severity, Subscribed};
use tripline_records::{Error, Result, keys};
use tripline_rules::{Json, after, clip};
use tripline_workflow::Catalogue;

use super::Subscriptions;
use super::lease::LEASE;
use super::record::SubscriptionRecord;
use crate::connect::CallError;

/// How long a new subscription waits for the commit that uses it, before it counts as abandoned.
const UNUSED_GRACE: Duration = Duration::from_secs(60);
/// For a hook or a rule, whose check finds failed deliveries and damage that loses events.
const CHECK_OFTEN: Duration = Duration::from_secs(15 * 60);
const CHECK_DAILY: Duration = Duration::from_secs(24 * 3600);
const PATIENCE: Duration = Duration::from_secs(12);

/// An app's word that a subscription works.
pub(super) struct Confirmed {
    pub subscribed: Subscribed,
    /// The value of the record's secret.
    pub secret: Option<String>,
    /// When the app was asked.
    pub began_at: Timestamp,
    /// Failed deliveries may be waiting, so the next check is due at once.
    pub is_behind: bool,
}

impl SubscriptionRecord {
    /// Sets when it is next looked at, now that it works.
    pub(super) fn reschedule(&mut self, catalogue: &Catalogue, now: Timestamp) {
        let wait = if self.users.is_empty() {
            UNUSED_GRACE
        } else if self.has_own_address(catalogue) || self.is_rule() || !self.warnings.is_empty() {
            CHECK_OFTEN
        } else {
            CHECK_DAILY
        };
        self.review_at = after(now, wait);
    }

    /// It also lets go of the lease.
    pub(super) fn mark_working(&mut self, catalogue: &Catalogue, now: Timestamp) {
        (self.is_active, self.lapsed, self.unchecked) = (true, None, None);
        (self.failures, self.lease) = (0, None);
        self.reschedule(catalogue, now);
    }
}

impl Subscriptions {
    /// Returns once the subscription is active, or with the app's refusal.
    pub(super) async fn make(&self, wanted: &SubscriptionRecord) -> Result<()> {
        let name = wanted.name();
        let key = keys::subscription(&name);
        let lease = |stored: Option<SubscriptionRecord>| {
            let record = stored.unwrap_or_else(|| wanted.clone());
            let is_free = !record.is_active && !self.is_leased(&record);
            is_free.then(|| SubscriptionRecord { lease: Some(self.records.lease(LEASE)), ..record })
        };
        let turn = self.records.watch(PATIENCE, || async {
            let stored = self.records.peek::<SubscriptionRecord>(&key).await?;
            if stored.is_some_and(|stored| stored.is_active) {
                return Ok(Some(None));
            }
            let leased = self.records.update(&key, &lease).await;
            self.forget(&name);
            Ok(leased?.map(Some))
        });
        let busy =
            || Error::conflict("one of its subscriptions is being changed; try again shortly");
        let Some(held) = turn.await.ok_or_else(busy)? else { return Ok(()) };
        let Err(error) = self.subscribe(&held).await else { return Ok(()) };
        self.change_held(&held, |record| record.lease = None).await?;
        let (failure, app) = (error.failure()?, &wanted.app);
        Err(match failure.severity {
            Severity::Transient => {
                Error::Unreachable(format!("could not subscribe to {app}: {failure}"))
            }
            _ => Error::invalid(format!("{app} refused the subscription: {failure}")),
        })
    }

    fn secret_name(&self, record: &SubscriptionRecord) -> String {
        format!("-subscription-{}-{}", record.id, &self.records.nonce()[..10])
    }

    /// Lets go of the lease if it succeeds.
    pub(super) async fn subscribe(&self, held: &SubscriptionRecord) -> Result<(), CallError> {
        let (mut held, began_at) = (held.clone(), self.records.now());
        let secret = self.secret_to_subscribe_with(&mut held).await?;
        held.connected_at = self.connected_at(&held).await?;
        let asked = self.ask_app(&held, secret.as_deref(), |app, wanted| async move {
            app.subscribe(&wanted).await
        });
        let subscribed = asked.await?;
        let is_behind = held.may_move_to(self.records.public_url());
        let confirmed = Confirmed { subscribed, secret, began_at, is_behind };
        Ok(self.keep_subscribed(&held, confirmed).await?)
    }

    /// A new secret is used as it was made and not read back, since the secret store may lag. For
    /// the same reason one that cannot be read is replaced under a new name, and not overwritten.
    async fn secret_to_subscribe_with(
        &self,
        held: &mut SubscriptionRecord,
    ) -> Result<Option<String>> {
        if !held.has_own_address(self.records.catalogue()) {
            return Ok(None);
        }
        if let Some(name) = &held.secret
            && let Some(secret) = self.records.internal_secret(name).await?
        {
            return Ok(Some(secret));
        }
        let (name, secret) = (self.secret_name(held), self.records.nonce() + &self.records.nonce());
        self.change_held(held, |record| record.secret = Some(name.clone())).await?;
        self.records.put_secret(&name, &secret).await?;
        self.records.discard_secret(held.secret.replace(name)).await;
        Ok(Some(secret))
    }

    pub(super) async fn connected_at(
        &self,
        record: &SubscriptionRecord,
    ) -> Result<Option<Timestamp>> {
        let name = record.connection.as_deref().unwrap_or_default();
        Ok(self.connections.find(name).await?.map(|connection| connection.updated_at))
    }

    /// Records that the subscription works, and lets go of the lease.
    pub(super) async fn keep_subscribed(
        &self,
        held: &SubscriptionRecord,
        Confirmed { subscribed, secret: known, began_at, is_behind }: Confirmed,
    ) -> Result<()> {
        let mut secret = held.secret.clone();
        if let Some(chosen) = subscribed.secret.as_ref().filter(|_| subscribed.secret != known) {
            let name = secret.insert(self.secret_name(held));
            self.records.put_secret(name, chosen).await?;
        }
        let (catalogue, here) = (self.records.catalogue(), self.records.public_url());
        self.change_held(held, |record| {
            record.remote = Some(Json::of(&subscribed.remote));
            record.warnings = subscribed.warnings.iter().map(|text| clip(text, 400)).collect();
            record.secret.clone_from(&secret);
            (record.connected_at, record.checked_at) = (held.connected_at, Some(began_at));
            record.delivers_to = record.has_own_address(catalogue).then(|| here.to_owned());
            record.move_to = None;
            record.mark_working(catalogue, self.records.now());
            if is_behind && !record.users.is_empty() {
                record.review_at = self.records.now();
            }
        })
        .await?;
        let replaced = held.secret.clone().filter(|_| held.secret != secret);
        self.records.discard_secret(replaced).await;
        Ok(())
    }
}
