//! A request to a webhook address, and why a trigger may take no events.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::Value;
use tripline_records::{Error, Result};
use tripline_rules::screening::{body_as_read, reads_query, reads_request};
use tripline_rules::{ListenerState, Obstacle, Outcome};
use tripline_webhooks::{Body, Delivery, DeliveryKind, Reply, Verified};
use tripline_workflow::{Trigger, Workflow};

pub(crate) const MAX_HOPS: u32 = 16;

pub struct HookRequest<'a> {
    pub workflow: &'a str,
    pub trigger: &'a str,
    pub method: &'a Method,
    pub headers: &'a HeaderMap,
    pub query: &'a str,
    pub body: Bytes,
}

pub type HookAnswer = Reply;

impl HookRequest<'_> {
    pub(crate) fn delivery(&self) -> Delivery<'_> {
        Delivery { method: self.method, headers: self.headers, query: self.query, raw: &self.body }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok().filter(|value| !value.is_empty())
    }

    pub(crate) fn hops(&self) -> Result<u32> {
        let hops = self.header("tripline-hops").and_then(|hops| hops.parse().ok()).unwrap_or(0);
        if hops > MAX_HOPS {
            return Err(Error::invalid(format!(
                "this delivery has passed through {hops} workflows, and the limit is {MAX_HOPS} hops"
            )));
        }
        Ok(hops)
    }

    pub(crate) fn read(&self, sender: Option<Verified>) -> Result<DeliveryKind> {
        let body = tripline_webhooks::decode(self.headers, self.body.clone())?;
        match sender {
            Some(sender) => Ok(sender.read(body)?),
            None => Ok(DeliveryKind::Event { body, delivery_id: None, types: Vec::new() }),
        }
    }

    /// The `request` variable, and how many of its bytes came from the body.
    pub(crate) fn describe(
        &self,
        workflow: &Workflow,
        trigger: &Trigger,
        body: &Body,
    ) -> (Arc<str>, usize) {
        let is_read = |name: &str| {
            reads_query(trigger, name) || workflow.steps_read(&["request", "query", name])
        };
        let mut request = tripline_webhooks::describe_request(&self.delivery(), is_read);
        let keeps_text = trigger.items.is_none()
            || reads_request(trigger, "text")
            || workflow.steps_read(&["request", "text"]);
        let text = body.text.clone().filter(|_| keeps_text).map(Value::String);
        let mut from_body = 0;
        for (name, part) in [("text", text), ("body", body_as_read(trigger, &body.json))] {
            let Some(part) = part else { continue };
            from_body += part.to_string().len();
            request.insert(name.to_owned(), part);
        }
        (Value::Object(request).to_string().into(), from_body)
    }
}

/// Why a trigger takes no events, in the present tense and in the past.
fn reasons(state: ListenerState) -> Option<[&'static str; 2]> {
    Some(match state {
        ListenerState::Listening => return None,
        ListenerState::Disabled => {
            ["the trigger has `enabled: false`", "the trigger had `enabled: false`"]
        }
        ListenerState::Off => ["the trigger is switched off", "the trigger was switched off"],
        ListenerState::Paused => ["the workflow is paused", "the workflow was paused"],
        ListenerState::Stopped => [
            "the trigger is stopped, as whoever it runs as has lost access",
            "the trigger was stopped, as whoever it runs as had lost access",
        ],
    })
}

pub fn why_not_listening(state: ListenerState) -> Option<&'static str> {
    reasons(state).map(|[now, _]| now)
}

/// What becomes of an event that is kept although its trigger is not listening.
pub(crate) fn paused_obstacle(state: ListenerState) -> Option<Obstacle> {
    let [_, then] = reasons(state)?;
    Some(Obstacle { outcome: Outcome::Paused, reason: format!("It came while {then}.") })
}

/// Also the answer to a wrong token, so that addresses cannot be probed.
pub fn unknown_hook() -> Error {
    Error::NotFound("there is no webhook at this address, or the token is wrong".to_owned())
}
