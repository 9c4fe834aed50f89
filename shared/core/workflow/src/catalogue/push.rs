//! How the deliveries of an app that pushes its events are verified, and which a subscription wants.
//!
//! Invariant: a filter on something that a delivery lacks does not match it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};
use tripline_webhooks::{Preset, preset};

use super::Hooks;

/// Gives the event's JSON if the subscription wants this body, whose types the preset has read.
pub type Select = for<'a> fn(&Wanted<'_>, &[String], &'a str) -> Option<&'a str>;
/// Gives an id from an event's name and JSON, where an app sends one event under several deliveries' ids.
pub type EventId = fn(&str, &str) -> Option<String>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Push {
    /// The webhook preset that verifies and reads its deliveries.
    preset: String,
    /// If all the subscriptions of a connection share one URL: the credential that its deliveries
    /// are signed with. Otherwise each has a URL and a secret of its own.
    pub shared_secret: Option<String>,
    #[serde(skip)]
    select: Option<Select>,
    #[serde(skip)]
    event_id: Option<EventId>,
}

/// What one subscription asks for.
pub struct Wanted<'a> {
    pub event: &'a str,
    pub filter: &'a Map<String, Value>,
    /// What subscribing returned.
    pub remote: &'a Value,
}

impl Push {
    pub(super) fn complete(&mut self, hooks: &Hooks<'_>) -> Result<(), &'static str> {
        (self.select, self.event_id) = (hooks.select, hooks.event_id);
        let is_complete = preset(&self.preset).and(self.select).map(drop);
        is_complete.ok_or("`push` needs a known `preset`, and the hook `select`")
    }

    pub fn preset(&self) -> &'static Preset {
        preset(&self.preset).expect("it was found when the description was read")
    }

    pub fn shares_address(&self) -> bool {
        self.shared_secret.is_some()
    }

    /// The event's JSON, if this verified delivery is one that the subscription wants.
    pub fn select<'a>(&self, wanted: &Wanted, types: &[String], body: &'a str) -> Option<&'a str> {
        self.select?(wanted, types, body)
    }

    /// Whether [`Self::select`] may want this delivery once the filters that `remote` has as null,
    /// because subscribing could not look them up, are known.
    pub fn may_select_later(&self, wanted: &Wanted, types: &[String], body: &str) -> bool {
        let is_unknown = |name: &String| wanted.remote.get(name).is_some_and(Value::is_null);
        wanted.filter.keys().any(is_unknown) && {
            let mut known = wanted.filter.clone();
            known.retain(|name, _| !is_unknown(name));
            self.select(&Wanted { filter: &known, ..*wanted }, types, body).is_some()
        }
    }

    /// The id of a selected event, if the delivery's id will not do.
    pub fn event_id(&self, event: &str, event_json: &str) -> Option<String> {
        self.event_id?(event, event_json)
    }
}

impl Wanted<'_> {
    /// Whether `holds` is true of each filter's name and value.
    pub fn all(&self, holds: impl Fn(&str, &str) -> bool) -> bool {
        let mut given = self.filter.iter().filter(|(_, value)| !value.is_null());
        given.all(|(name, value)| scalar_text(value).is_some_and(|value| holds(name, &value)))
    }
}

/// Ids are numbers in one place and strings in another, so both are compared as text.
pub fn scalar_text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Whether a delivery's value is a filter's, in any letter case.
pub fn is_any_case(found: &Value, wanted: &str) -> bool {
    scalar_text(found).is_some_and(|found| found.eq_ignore_ascii_case(wanted))
}
