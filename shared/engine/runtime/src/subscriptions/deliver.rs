//! Hands what an app or an event bus has sent to each trigger that subscribes to it.
//!
//! Invariant: no success is answered before the event is durably queued for all of them.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tripline_ports::Missed;
use tripline_records::{Error, Result, unreadable_secret};
use tripline_rules::{Listener, ListenerState, Obstacle, Outcome, WorkflowRecord, digest};
use tripline_webhooks::{DeliveryKind, Endpoint};
use tripline_workflow::catalogue::{Push, Wanted};

use super::Deliveries;
use super::record::{SHARED_ADDRESS, SubscriptionRecord};
use crate::arrival::Target;
use crate::intake::{HookAnswer, HookRequest, Incoming, MAX_HOPS, paused_obstacle, unknown_hook};

/// A wrong signature may mean that the hook's secret was changed in the app, which a check mends.
/// Anyone can send one, so it brings a check forward no more often than this.
const REFUSAL_CHECK_SPACING: Duration = Duration::from_secs(5 * 60);

/// A verified delivery of a pushed app.
pub(super) struct Pushed<'a> {
    pub body: &'a str,
    /// Unique to this acceptance.
    pub delivery: &'a str,
    /// The app's id for the delivery.
    pub id: Option<&'a str>,
    pub types: &'a [String],
}

/// Who is behind an address, and what they sign with.
struct AppSender<'c> {
    app: &'c Push,
    secret: Option<String>,
    subscriptions: Vec<SubscriptionRecord>,
}

/// Why an event is only kept for a trigger that has the subscription but does not listen.
fn kept_for_later(record: &WorkflowRecord, listener: &Listener) -> Option<Obstacle> {
    match listener.state(record.paused)? {
        ListenerState::Paused if record.suspended.is_some() => Some(Obstacle {
            outcome: Outcome::Paused,
            reason: "It came while the workflow was suspended.".to_owned(),
        }),
        state => paused_obstacle(state),
    }
}

impl Deliveries {
    async fn cached_subscriptions(&self, connection: &str) -> Result<Arc<Vec<SubscriptionRecord>>> {
        let load = async { self.subscriptions.of(connection).await.map(Arc::new) };
        self.subscriptions.cache.recent(&self.records, connection, load).await
    }

    async fn subscription_with(
        &self,
        connection: &str,
        id: &str,
    ) -> Result<Option<SubscriptionRecord>> {
        let all = self.cached_subscriptions(connection).await?;
        Ok(all.iter().find(|subscription| subscription.id == id).cloned())
    }

    async fn app_sender(&self, connection: &str, id: &str) -> Result<Option<AppSender<'_>>> {
        if id == SHARED_ADDRESS {
            let Some((_, opened)) = self.connections.open(connection).await? else {
                return Ok(None);
            };
            let Some(app @ Push { shared_secret: Some(field), .. }) =
                self.records.catalogue().push(&opened.app)
            else {
                return Ok(None);
            };
            let secret = opened.credentials.get(field).and_then(Value::as_str);
            let mut subscriptions = self.cached_subscriptions(connection).await?.to_vec();
            subscriptions.retain(|subscription| subscription.app == opened.app);
            return Ok(Some(AppSender { app, secret: secret.map(str::to_owned), subscriptions }));
        }
        if !(1..=64).contains(&connection.len()) {
            return Ok(None);
        }
        let Some(subscription) = self.subscription_with(connection, id).await? else {
            return Ok(None);
        };
        let (Some(app), Some(secret)) =
            (self.records.catalogue().push(&subscription.app), &subscription.secret)
        else {
            return Ok(None);
        };
        // The store may not have caught up with a new secret, so the sender is told to try again.
        let late = || unreadable_secret("the store does not have the hook's yet");
        let secret = Some(self.records.internal_secret(secret).await?.ok_or_else(late)?);
        Ok(Some(AppSender { app, secret, subscriptions: vec![subscription] }))
    }

    /// A delivery to `/hooks/_{connection}/{subscription}`.
    pub(crate) async fn receive_from_app(
        &self,
        connection: &str,
        request: &HookRequest<'_>,
    ) -> Result<HookAnswer> {
        let now = self.records.now();
        let app_sender =
            self.app_sender(connection, request.trigger).await?.ok_or_else(unknown_hook)?;
        let url = self.records.hook_url(request.workflow, request.trigger);
        let endpoint =
            Endpoint { url: &url, secrets: app_sender.secret.as_slice(), now, tolerance: None };
        let result = self.accept_from_app(request, &app_sender, &endpoint).await;
        if let Err(refusal @ (Error::Unauthorized(_) | Error::Body(_) | Error::TooLarge(_))) =
            &result
        {
            for subscription in &app_sender.subscriptions {
                for (workflow, trigger) in self.subscriptions.listeners_of(subscription).await? {
                    self.log.note_refusal(&workflow.name, &trigger, &refusal.to_string()).await;
                }
                if matches!(refusal, Error::Unauthorized(_))
                    && subscription.has_own_address(self.records.catalogue())
                {
                    self.subscriptions.hurry_check(subscription, REFUSAL_CHECK_SPACING).await?;
                }
            }
        }
        result
    }

    async fn accept_from_app(
        &self,
        request: &HookRequest<'_>,
        app_sender: &AppSender<'_>,
        endpoint: &Endpoint<'_>,
    ) -> Result<HookAnswer> {
        let delivery = request.delivery();
        let verified = app_sender.app.preset().verify(&delivery, endpoint);
        let sender = verified.map_err(|error| Error::Unauthorized(error.to_string()))?;
        let (body, id, types) = match request.read(Some(sender))? {
            DeliveryKind::Handshake(reply) => return Ok(reply),
            DeliveryKind::Event { body, delivery_id, types } => (body, delivery_id, types),
        };
        for subscription in &app_sender.subscriptions {
            let (delivery, id) = (&self.records.nonce(), id.as_deref());
            let pushed = Pushed { body: &body.json, delivery, id, types: &types };
            if !self.offer(subscription, &pushed).await? {
                self.hold_undecided(subscription, &pushed).await?;
            }
        }
        Ok(sender.acknowledge(json!({"status": "accepted"})))
    }

    /// Queues the delivery's event if the subscription wants it. False if that cannot be told yet.
    pub(super) async fn offer(
        &self,
        subscription: &SubscriptionRecord,
        &Pushed { body, delivery, id, types }: &Pushed<'_>,
    ) -> Result<bool> {
        let Some(app) = self.records.catalogue().push(&subscription.app) else { return Ok(true) };
        let (kind, filter) = (&subscription.event, subscription.filter());
        let remote = subscription.remote().unwrap_or_default();
        let wanted = Wanted { event: kind, filter: &filter, remote: &remote };
        let Some(event) = app.select(&wanted, types, body) else {
            return Ok(!app.may_select_later(&wanted, types, body));
        };
        let stopped =
            self.connections.deliveries_stopped_by(subscription.connection.as_deref()).await?;
        let obstacle = stopped.map(|why| Obstacle {
            outcome: Outcome::Paused,
            reason: format!("It came while the trigger was stopped: {why}."),
        });
        let own_id = app.event_id(kind, event);
        let id = own_id.as_deref().or(id);
        let incoming = Incoming { name: delivery, id, body: event.into(), ..Incoming::default() };
        self.accept_for_all(subscription, &incoming, 0, obstacle).await.map(|()| true)
    }

    /// Takes in what a check has fetched from the app's log of failed deliveries.
    pub(super) async fn accept_missed(
        &self,
        subscription: &SubscriptionRecord,
        missed: &[Missed],
    ) -> Result<()> {
        for Missed { id, body } in missed {
            // Another check may fetch it again, which must be a redelivery.
            let delivery = &digest(&["missed", id]);
            self.offer(subscription, &Pushed { body, delivery, id: Some(id), types: &[] }).await?;
        }
        Ok(())
    }

    /// An event that one of the stack's rules has put on its queue.
    pub(crate) async fn receive_from_bus(&self, id: &str, event: &str) -> Result<()> {
        let mut subscription = self.subscription_with("", id).await?;
        if subscription.as_ref().is_none_or(|subscription| subscription.users.is_empty()) {
            // The rule may be newer than the cache.
            self.subscriptions.cache.forget("");
            subscription = self.subscription_with("", id).await?;
        }
        let Some(subscription) = subscription else { return Ok(()) };
        let event = &*tripline_text::json::mend(event);
        let envelope: Value = serde_json::from_str(event)?;
        let detail = &envelope["detail"];
        let is_own = envelope["source"] == "tripline";
        let hops = if is_own { &detail["hops"] } else { &detail["tripline"]["hops"] };
        let hops = hops.as_u64().map_or(0, |hops| hops.min(u64::from(MAX_HOPS) + 1) as u32);
        let obstacle = (hops > MAX_HOPS).then(|| Obstacle {
            outcome: Outcome::Dropped,
            reason: format!(
                "It has passed through more workflows than the limit of {MAX_HOPS} hops."
            ),
        });
        // The queue may deliver the message again, which must be a redelivery.
        let id = envelope["id"].as_str();
        let name = &digest(&[id.unwrap_or(event)]);
        let incoming = Incoming { name, id, body: event.into(), ..Incoming::default() };
        self.accept_for_all(&subscription, &incoming, hops, obstacle).await
    }

    async fn accept_for_all(
        &self,
        subscription: &SubscriptionRecord,
        sent: &Incoming<'_>,
        hops: u32,
        obstacle: Option<Obstacle>,
    ) -> Result<()> {
        for (record, name) in self.subscriptions.listeners_of(subscription).await? {
            let Some((listener, live)) = record.listener(&name) else { continue };
            let mut target = Target::live(&self.records, &record, live, &name).await?;
            target.origin.hops = hops;
            let obstacle = obstacle.clone().or_else(|| kept_for_later(&record, listener));
            let incoming = Incoming {
                name: &format!("{} {} {name}", sent.name, record.id),
                body: sent.body.clone(),
                obstacle: Some(&|_| obstacle.clone()),
                // One trigger's `items` must not cost the others their event.
                is_never_refused: true,
                ..*sent
            };
            self.intake.accept(&target.arrival(&self.records).await?, &incoming).await?;
        }
        Ok(())
    }
}
