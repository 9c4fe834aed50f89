//! The apps that push their events, and which of their deliveries a subscription wants.
//!
//! Invariant: a filter on something that a delivery lacks does not match it.

mod github;
mod slack;
#[cfg(test)]
mod tests;
mod zendesk;

use std::borrow::Cow;

use serde_json::{Map, Value};

pub use zendesk::zendesk_event_types;

use crate::{Preset, preset};

static APPS: [PushedApp; 3] = [github::APP, slack::APP, zendesk::APP];

#[derive(Debug)]
pub struct PushedApp {
    /// Also the name of its preset.
    name: &'static str,
    shares_address: bool,
    select: for<'a> fn(&Wanted, &[String], &'a str) -> Option<&'a str>,
    event_id: fn(&str, &str) -> Option<String>,
}

/// What one subscription asks for.
struct Wanted<'a> {
    event: &'a str,
    filter: &'a Map<String, Value>,
    remote: &'a Value,
}

/// `None` for an app that is polled, or unknown.
pub fn pushed_app(name: &str) -> Option<&'static PushedApp> {
    APPS.iter().find(|app| app.name == name)
}

impl PushedApp {
    /// What verifies and reads its deliveries.
    pub fn preset(&self) -> &'static Preset {
        preset(self.name).expect("each pushed app has a preset")
    }

    /// Whether all the subscriptions of a connection are delivered to one URL.
    pub fn shares_address(&self) -> bool {
        self.shares_address
    }

    /// The event's JSON, if this verified delivery is one that the subscription wants.
    /// `remote` is what subscribing returned, and `types` is what the preset read.
    pub fn select(
        &self,
        event: &str,
        filter: &Map<String, Value>,
        remote: &Value,
        types: &[String],
        body_json: &str,
    ) -> Option<String> {
        (self.select)(&Wanted { event, filter, remote }, types, body_json).map(str::to_owned)
    }

    /// Whether [`Self::select`] may want this delivery once the filters that `remote` has as null,
    /// because subscribing could not look them up, are known.
    pub fn may_select_later(
        &self,
        event: &str,
        filter: &Map<String, Value>,
        remote: &Value,
        types: &[String],
        body_json: &str,
    ) -> bool {
        let is_unknown = |name: &String| remote.get(name).is_some_and(Value::is_null);
        filter.keys().any(is_unknown) && {
            let mut known = filter.clone();
            known.retain(|name, _| !is_unknown(name));
            self.select(event, &known, remote, types, body_json).is_some()
        }
    }

    /// The id of a selected event, where the app sends one event under several deliveries' ids.
    pub fn event_id(&self, event: &str, event_json: &str) -> Option<String> {
        (self.event_id)(event, event_json)
    }
}

impl Wanted<'_> {
    /// Whether `holds` is true of each filter's name and value.
    fn all(&self, holds: impl Fn(&str, &str) -> bool) -> bool {
        let mut given = self.filter.iter().filter(|(_, value)| !value.is_null());
        given.all(|(name, value)| text(value).is_some_and(|value| holds(name, &value)))
    }
}

/// Ids are numbers in one place and strings in another, so both are compared as text.
fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

fn is_any_case(found: &Value, wanted: &str) -> bool {
    text(found).is_some_and(|found| found.eq_ignore_ascii_case(wanted))
}
