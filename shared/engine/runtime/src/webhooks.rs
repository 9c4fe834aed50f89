//! Accepts a webhook delivery.
//!
//! Invariant: no success is answered before every item is durable: queued, or decided.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tripline_records::{Error, File, Records, Result};
use tripline_rules::{
    Item, Listener, ListenerState, Live, Obstacle, Outcome, RunId, Status, WorkflowRecord, after,
    clip, digest, until,
};
use tripline_webhooks::{
    Delivery, DeliveryKind, Endpoint, List, Preset, Reply, SignatureError, Verified,
};
use tripline_workflow::{Provider, Respond, SourceKind, Trigger, Webhook};

use crate::admit::Direct;
use crate::arrival::{Arrival, arrival, live_origin};
use crate::intake::{
    Decision, HookAnswer, HookRequest, Incoming, Intake, paused_obstacle, unknown_hook,
    why_not_listening,
};
use crate::log::TriggerLog;
use crate::subscriptions::Deliveries;

const DECISION_PATIENCE: Duration = Duration::from_secs(3);
const RESULT_PATIENCE: Duration = Duration::from_secs(25);

/// The webhook trigger at a request's address.
struct Hook<'a> {
    record: &'a WorkflowRecord,
    listener: &'a Listener,
    live: &'a Live,
    state: ListenerState,
    file: &'a File,
    trigger: &'a Trigger,
    webhook: &'a Webhook,
}

/// Why an item from a provider starts nothing, though it is answered with success.
fn obstacle(hook: &Hook, types: &[String], list: Option<&List>, item: &Item) -> Option<Obstacle> {
    let wanted = &hook.webhook.types;
    if !wanted.is_empty() {
        let own = list.map(|list| list.types_of(&item.payload)).unwrap_or_default();
        if !types.iter().chain(&own).any(|name| wanted.contains(name)) {
            let name = clip(own.last().or(types.last()).map_or("unknown", String::as_str), 200);
            let reason = format!("Its type, `{name}`, is not among the trigger's `types`.");
            return Some(Obstacle { outcome: Outcome::Filtered, reason });
        }
    }
    paused_obstacle(hook.state)
}

fn preset(name: &str) -> Result<&'static Preset> {
    let unknown = || Error::Damaged(format!("there is no provider `{name}`"));
    tripline_webhooks::preset(name).ok_or_else(unknown)
}

fn unauthorized(error: SignatureError) -> Error {
    Error::Unauthorized(error.to_string())
}

/// Checks the token or the signature. A signature also tells which provider sent it, and so how
/// to read the body and what to answer.
fn authenticate<'a>(
    hook: &Hook,
    delivery: &Delivery<'a>,
    endpoint: &Endpoint<'a>,
) -> Result<Option<Verified<'a>>> {
    match &hook.webhook.provider {
        Provider::None => Ok(None),
        Provider::Hmac(hmac) => hmac.verify(delivery, endpoint).map(Some).map_err(unauthorized),
        Provider::Preset(name) => {
            preset(name)?.verify(delivery, endpoint).map(Some).map_err(unauthorized)
        }
        Provider::Token => {
            let made = hook.listener.token.clone().filter(|_| hook.webhook.secrets.is_empty());
            let expected: Vec<_> =
                endpoint.secrets.iter().map(|secret| digest(&[secret])).chain(made).collect();
            let matches = |token: &String| {
                let presented = digest(&[token]);
                expected.iter().any(|right| presented.as_bytes().ct_eq(right.as_bytes()).into())
            };
            let tokens = tripline_webhooks::presented_tokens(delivery);
            tokens.iter().any(matches).then_some(None).ok_or_else(unknown_hook)
        }
    }
}

#[derive(Clone)]
pub struct Webhooks {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) intake: Intake,
    pub(crate) direct: Direct,
    pub(crate) deliveries: Deliveries,
}

impl Webhooks {
    pub async fn receive(&self, request: HookRequest<'_>) -> Result<HookAnswer> {
        if let Some(connection) = request.workflow.strip_prefix('_') {
            // Boxed, so that a plain webhook's task stays small.
            return Box::pin(self.deliveries.receive_from_app(connection, &request)).await;
        }
        let result = self.verify_and_accept(&request).await;
        self.noting_refusal(&request, result).await
    }

    /// Answers a request that is no POST, if it is a provider's handshake or a test of the address.
    pub async fn greet(&self, request: HookRequest<'_>) -> Result<Option<HookAnswer>> {
        match self.verify_and_accept(&request).await {
            Err(Error::NotFound(_)) => Ok(None),
            result => self.noting_refusal(&request, result).await.map(Some),
        }
    }

    async fn noting_refusal(
        &self,
        request: &HookRequest<'_>,
        result: Result<HookAnswer>,
    ) -> Result<HookAnswer> {
        let refusal = match &result {
            Err(Error::Port(_) | Error::Damaged(_) | Error::Contended) | Ok(_) => return result,
            // Only a webhook that exists has a log.
            Err(Error::NotFound(_)) => "its token was wrong or missing".to_owned(),
            Err(error) => error.to_string(),
        };
        self.log.note_refusal(request.workflow, request.trigger, &refusal).await;
        result
    }

    async fn verify_and_accept(&self, request: &HookRequest<'_>) -> Result<HookAnswer> {
        // Some tolerances are seconds, which a cold start's reads must not use up.
        let now = self.records.now();
        let record =
            self.records.cached_workflow(request.workflow).await?.ok_or_else(unknown_hook)?;
        let (listener, live) = record.listener(request.trigger).ok_or_else(unknown_hook)?;
        let state = listener.state(record.paused).ok_or_else(unknown_hook)?;
        let file = self.records.file(&live.file).await?;
        let trigger = file.trigger(request.trigger)?;
        let SourceKind::Webhook(webhook) = &trigger.source else { return Err(unknown_hook()) };
        let hook = Hook { record: &record, listener, live, state, file: &file, trigger, webhook };

        let mut secrets = Vec::new();
        for name in &webhook.secrets {
            secrets.extend(self.records.secret(name).await?);
        }
        if let (Some(name), []) = (webhook.secrets.first(), secrets.as_slice()) {
            let cause = format!("the secret `{name}` is not set");
            self.log.note_refusal(request.workflow, request.trigger, &cause).await;
        }
        let url = self.records.hook_url(request.workflow, request.trigger);
        let tolerance = webhook.tolerance.map(|it| it.as_secs().try_into().unwrap_or(u32::MAX));
        let (delivery, endpoint) =
            (request.delivery(), Endpoint { url: &url, secrets: &secrets, now, tolerance });
        if let Provider::Preset(name) = &webhook.provider
            && let Some(reply) = preset(name)?.greet(&delivery, &endpoint).map_err(unauthorized)?
        {
            return Ok(reply);
        }
        let is_probe = matches!(webhook.provider, Provider::Token | Provider::None)
            && tripline_webhooks::is_probe(&delivery);
        if request.method != Method::POST && !is_probe {
            return Err(unknown_hook());
        }
        let sender = authenticate(&hook, &delivery, &endpoint)?;
        if let (None, Some(why)) = (sender, why_not_listening(state)) {
            return Err(Error::conflict(format!("this webhook takes no events while {why}")));
        }
        if is_probe {
            return Ok(Reply::json(200, json!({"status": "listening"})));
        }
        if let Some(cause) = sender.and_then(|sender| sender.refused_items()) {
            let cause = format!("some of its items were left out, as {cause}");
            self.log.note_refusal(request.workflow, request.trigger, &cause).await;
        }
        self.queue_delivery(request, &hook, sender).await
    }

    async fn queue_delivery(
        &self,
        request: &HookRequest<'_>,
        hook: &Hook<'_>,
        sender: Option<Verified<'_>>,
    ) -> Result<HookAnswer> {
        let (body, delivery_id, types) = match request.read(sender)? {
            DeliveryKind::Handshake(reply) => return Ok(reply),
            DeliveryKind::Event { body, delivery_id, types } => (body, delivery_id, types),
        };
        let Hook { record, live, file, trigger, webhook, .. } = *hook;
        let mut origin = live_origin(record, live, (request.trigger, trigger), self.records.now());
        origin.hops = request.hops()?;
        let (described, request_bytes) = request.describe(&file.workflow, trigger, &body);
        let list = sender.and_then(|sender| sender.list());
        let incoming = Incoming {
            name: &self.records.nonce(),
            id: delivery_id.as_deref().or(request.header("idempotency-key")),
            body: body.json,
            attachment_bytes: body.attachment_bytes,
            request_bytes,
            list,
            obstacle: Some(&|item| obstacle(hook, &types, list, item)),
            is_never_refused: false,
        };
        let arrival = arrival(&self.records, file, origin, Some(described)).await?;
        let items = arrival.split(&incoming)?;
        // Only a sender that waits for a decision is told of its events.
        let awaited = items.split_first().filter(|_| webhook.respond != Respond::Accepted);
        let awaited = awaited.map(|(first, others)| {
            (first.clone(), others.iter().map(|item| item.id.to_string()).collect())
        });
        let decided = self.direct.submit(&arrival, items).await?;

        let acknowledge = |json| match sender {
            Some(sender) => sender.acknowledge(json),
            None => Reply::json(202, json),
        };
        let Some((first, others)) = awaited else {
            return Ok(acknowledge(json!({"status": "accepted"})));
        };
        self.answer(&arrival, (&first, decided), others, webhook.respond, acknowledge).await
    }

    async fn answer(
        &self,
        arrival: &Arrival<'_>,
        (first, decided): (&Item, Option<Decision>),
        other_events: Vec<String>,
        respond: Respond,
        acknowledge: impl FnOnce(Value) -> Reply,
    ) -> Result<HookAnswer> {
        let patience = if respond == Respond::Result { RESULT_PATIENCE } else { DECISION_PATIENCE };
        let give_up_at = after(self.records.now(), patience);
        // The waits are boxed, so that a plain webhook's task stays small.
        let decision = match decided {
            Some(decision) => decision,
            None => Box::pin(self.intake.await_decision_for_sender(arrival, first, patience)).await,
        };
        // Other reasons quote the workflow, which is not the sender's to see.
        let reason = decision.reason.filter(|_| decision.status == Outcome::TooLarge.as_str());
        let events = [decision.events, other_events].concat();
        let mut decision = Decision { reason, events, ..decision };

        if respond == Respond::Result
            && let Some(id) = decision.run.as_deref().and_then(RunId::parse)
            && let Some(entry) =
                Box::pin(self.intake.await_finish(&id, until(give_up_at, self.records.now()))).await
            && let Some(run) = entry.run
        {
            if matches!(run.status, Status::Succeeded | Status::Ended) {
                let output = self.records.load_value(run.output()).await?;
                return Ok(Reply::json(200, output));
            }
            decision.status = run.status.as_str().to_owned();
            return Ok(Reply::json(502, serde_json::to_value(decision)?));
        }
        Ok(acknowledge(serde_json::to_value(decision)?))
    }
}
