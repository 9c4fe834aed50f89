//! Deliveries that hold several events.

use super::{ids, narrowing};
use crate::fields::Fields;

/// Where a provider's list is, and what it says of each item.
pub struct List {
    /// A JSON pointer into the body.
    pub pointer: &'static str,
    id: fn(&Fields) -> Option<String>,
    types: fn(&Fields) -> Vec<String>,
}

impl List {
    /// The provider's id for an item, the same in whichever delivery it comes.
    pub fn id_of(&self, item: &str) -> Option<String> {
        (self.id)(&Fields::of(item))
    }

    /// The names for an item that `types` may use, besides those of its delivery.
    pub fn types_of(&self, item: &str) -> Vec<String> {
        (self.types)(&Fields::of(item))
    }
}

pub(super) const ASANA: List = List {
    pointer: "/events",
    // A trigger's own `items` may pick a part that holds no time.
    id: |item| item.json("created_at").and_then(|_| ids::content(item)),
    types: |item| narrowing([item.text("resource.resource_type"), item.text("action")]),
};

pub(super) const GRAPH: List = List {
    pointer: "/value",
    id: ids::graph,
    types: |item| item.text("changeType").into_iter().chain(item.text("lifecycleEvent")).collect(),
};

pub(super) const HUBSPOT: List = List {
    pointer: "",
    // `eventId` alone is not promised to be unique.
    id: |item| {
        let others = ["portalId", "subscriptionId", "objectId", "occurredAt"];
        let mut parts = vec![item.text("eventId")?];
        parts.extend(others.iter().filter_map(|name| item.text(name)));
        Some(parts.join("/"))
    },
    types: |item| item.text("subscriptionType").into_iter().collect(),
};

pub(super) const META: List = List {
    pointer: "/entry",
    // A trigger's own `items` may pick a part of an entry, which need not hold a time.
    id: |item| {
        let is_entry = ["time", "changes", "messaging"].iter().any(|it| item.json(it).is_some());
        is_entry.then(|| ids::content(item)).flatten()
    },
    types: |entry| {
        let messaging = entry.json("messaging").map(|_| "messaging".to_owned());
        entry.list("changes").filter_map(|change| change.text("field")).chain(messaging).collect()
    },
};

pub(super) const SENDGRID: List = List {
    pointer: "",
    id: |item| item.text("sg_event_id"),
    types: |item| item.text("event").into_iter().collect(),
};
