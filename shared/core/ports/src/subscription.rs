//! Asking another system to send its events.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::{Connection, Failure};

/// One kind of event of one connection. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Subscription {
    /// 20 lower-case letters and digits, the same for as long as the subscription exists.
    pub id: String,
    /// Absent for `eventbridge`.
    pub connection: Option<Connection>,
    pub event: String,
    /// The trigger's `filter` with its templates filled in, and Salesforce's `object` and `fields`.
    /// For `eventbridge`, its `pattern` and `bus`.
    pub filter: Map<String, Value>,
    /// Where to deliver. No other subscription has it, unless the app has one for each connection.
    pub url: String,
    /// Where it has delivered so far, if an admin has agreed to move it. A hook at any other URL
    /// than these two is someone else's, whatever `remote` says, and is never changed or removed.
    pub former_url: Option<String>,
    /// What to sign deliveries with, for an app that lets tripline choose. Empty for a removal.
    pub secret: String,
    /// The last [`Subscribed::remote`]. Absent if none was recorded, as after a crash.
    pub remote: Option<Value>,
    pub now: Timestamp,
    /// How long a call may take.
    pub timeout: Duration,
}

#[derive(Clone, Default)]
pub struct Subscribed {
    /// What later calls and the matching of deliveries need to know. It is not secret, and small.
    pub remote: Value,
    /// What deliveries will be signed with, if the app chose that itself.
    pub secret: Option<String>,
    /// What a person should do about it, a sentence each.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub enum Health {
    /// With the subscription as it is now, renewed if need be, and what was done, for the log.
    Working { subscribed: Subscribed, done: Vec<String>, catch_up: MissedDeliveries },
    /// The app shows that it is gone or no longer sends the event, in these words.
    Lapsed(String),
    /// Its hook delivers to this other URL.
    Elsewhere(String),
}

/// What a check fetched of the deliveries that failed, from an app that will not send them again.
#[derive(Clone, Default)]
pub struct MissedDeliveries {
    /// Oldest first.
    pub missed: Vec<Missed>,
    /// The time ran out, and the next check goes on from here.
    pub has_more: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missed {
    /// The id that the delivery itself would have had.
    pub id: String,
    /// JSON.
    pub body: String,
}

impl Subscription {
    /// Whether a hook that delivers to `url` is this subscription's.
    pub fn owns(&self, url: &str) -> bool {
        url == self.url || self.former_url.as_deref() == Some(url)
    }
}

impl Health {
    /// It works, and nothing had to be done.
    pub fn working(subscribed: Subscribed) -> Self {
        Self::Working { subscribed, done: Vec::new(), catch_up: MissedDeliveries::default() }
    }
}

/// A failure's message is the app's own, where it gave one.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// The app's name, or `eventbridge`.
    fn kind(&self) -> &'static str;

    /// Takes over what an interrupted call left behind, instead of making a second one. A polled app
    /// only confirms that it can be read.
    async fn subscribe(&self, subscription: &Subscription) -> Result<Subscribed, Failure>;

    /// Finds it by `url` when `remote` is absent, and succeeds if there is nothing to remove.
    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), Failure>;

    /// An app that cannot be reached, or refuses to answer, is a failure and not [`Health::Lapsed`].
    async fn check(&self, subscription: &Subscription) -> Result<Health, Failure>;
}
