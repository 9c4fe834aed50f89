//! A subscription's record, and the lease under which its app is called.
//!
//! Invariant: the record is written before the app is asked for anything, and is due until it has
//! users or is gone. So nothing is left behind in an app, whenever a process dies.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tripline_mask::Mask;
use tripline_ports::{Failure, Range, Severity, Subscriber, Subscription};
use tripline_records::{Document, Result, keys};
use tripline_rules::{Json, Lease, digest};
use tripline_workflow::{Catalogue, Interest};

use super::Subscriptions;
use crate::connect::CallError;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// What stands for the subscription in an address that all of a connection's share.
pub(super) const SHARED_ADDRESS: &str = "events";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SubscriptionRecord {
    pub id: String,
    pub app: String,
    pub connection: Option<String>,
    pub event: String,
    pub filter: Json,
    /// The workflows that listen to it. It changes in the same commit as they do.
    pub users: BTreeSet<String>,
    /// The app has accepted it, and it has not lapsed or begun to be removed.
    pub is_active: bool,
    /// What the app said when it lapsed.
    pub lapsed: Option<String>,
    pub remote: Option<Json>,
    /// The name of the secret that its deliveries are signed with.
    pub secret: Option<String>,
    pub warnings: Vec<String>,
    /// When its connection had last been set, at the time that it was made.
    pub connected_at: Option<Timestamp>,
    /// Calls in a row that did not reach the app.
    pub failures: u32,
    pub review_at: Timestamp,
    pub lease: Option<Lease>,
    /// When the last call that was answered began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked_at: Option<Timestamp>,
    /// Why the last call failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
    /// The public URL under which its hook delivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivers_to: Option<String>,
    /// The public URL to which an admin has agreed to move its hook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub move_to: Option<String>,
}

impl Document for SubscriptionRecord {
    fn due(&self) -> Option<Timestamp> {
        Some(self.lease.as_ref().map_or(self.review_at, |lease| lease.until))
    }

    fn wants_wake_up(&self) -> bool {
        self.lease.is_none()
    }
}

fn parse<T: Default + serde::de::DeserializeOwned>(json: &Json) -> T {
    json.inline().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl SubscriptionRecord {
    /// Equal interests give one id, which is how triggers come to share a subscription.
    pub(super) fn new(interest: &Interest, filter: Map<String, Value>, now: Timestamp) -> Self {
        let (app, connection, event) = (interest.app(), interest.connection(), interest.event());
        let filter = Value::Object(filter).to_string();
        Self {
            id: digest(&[app, connection.unwrap_or_default(), event, &filter])[..20].to_owned(),
            app: app.to_owned(),
            connection: connection.map(str::to_owned),
            event: event.to_owned(),
            filter: Json::Inline(filter.into()),
            review_at: now,
            ..Self::default()
        }
    }

    /// Its sort key, by which listeners name it.
    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.connection.as_deref().unwrap_or_default(), self.id)
    }

    /// Rules on the stack's own event buses do not count against the plan.
    pub(super) fn is_counted(&self) -> bool {
        !self.is_rule()
    }

    pub(super) fn is_rule(&self) -> bool {
        self.connection.is_none()
    }

    pub(super) fn is_polled(&self, catalogue: &Catalogue) -> bool {
        !self.is_rule() && catalogue.push(&self.app).is_none()
    }

    pub(super) fn has_own_address(&self, catalogue: &Catalogue) -> bool {
        catalogue.push(&self.app).is_some_and(|app| !app.shares_address())
    }

    /// What is wrong with it, and what to do. `here` is the public URL.
    pub fn problem(&self, here: &str) -> Option<String> {
        let unchecked = || self.unchecked.as_deref().map(Self::cannot_be_checked);
        let worst = self.why_elsewhere(here).or_else(|| self.lapsed.clone()).or_else(unchecked);
        worst.or_else(|| self.warnings.first().cloned())
    }

    pub fn cannot_be_checked(why: &str) -> String {
        format!("Its hook cannot be checked, though what it delivers still starts runs: {why}")
    }

    pub(crate) fn filter(&self) -> Map<String, Value> {
        parse(&self.filter)
    }

    pub(super) fn remote(&self) -> Option<Value> {
        self.remote.as_ref().map(parse)
    }
}

impl Subscriptions {
    pub(super) async fn of(&self, connection: &str) -> Result<Vec<SubscriptionRecord>> {
        let mut range = Range::first(keys::SUBSCRIPTION, 200)
            .above(Some(format!("{connection}.")))
            .below(Some(format!("{connection}/")));
        let mut all = Vec::new();
        while range.above.is_some() {
            let (page, next) = self.records.peek_range(&range).await?;
            all.extend(page.into_iter().map(|(_, record)| record));
            range.above = next;
        }
        Ok(all)
    }

    pub(super) fn forget(&self, name: &str) {
        self.cache.forget(name.split('.').next().unwrap_or_default());
    }

    /// Commits `edit` of a record that exists, if it returns true, and returns the result.
    pub(super) async fn change(
        &self,
        name: &str,
        edit: impl Fn(&mut SubscriptionRecord) -> bool,
    ) -> Result<Option<SubscriptionRecord>> {
        let committed = self.records.edit(&keys::subscription(name), edit).await;
        self.forget(name);
        committed
    }

    /// `secret` is the value of the record's, which only a removal can do without.
    pub(super) async fn ask_app<'e, T, F>(
        &'e self,
        record: &SubscriptionRecord,
        secret: Option<&str>,
        call: impl Fn(&'e dyn Subscriber, Subscription) -> F,
    ) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let app = &record.app;
        let Some(subscriber) = self.connectors.subscriber(app) else {
            let message = format!("this build of tripline cannot subscribe to `{app}`");
            return Err(CallError::failed(Severity::Transient, message));
        };
        let (name, here) = (record.connection.as_deref(), self.records.public_url());
        let moving_from = record.elsewhere(here).filter(|_| record.may_move_to(here));
        let subscription = Subscription {
            id: record.id.clone(),
            connection: None,
            event: record.event.clone(),
            filter: record.filter(),
            url: record.url_under(self.records.catalogue(), here),
            former_url: moving_from.map(|there| record.url_under(self.records.catalogue(), there)),
            secret: secret.unwrap_or_default().to_owned(),
            remote: record.remote(),
            now: self.records.now(),
            timeout: CALL_TIMEOUT,
        };
        let mut mask = Mask::new([&subscription.secret].into_iter());
        let ask = |connection: Option<tripline_ports::Connection>, _| {
            // The name may since have been given to another app's credentials.
            let fits = connection.as_ref().is_none_or(|connection| connection.app == *app);
            let asked =
                fits.then(|| call(subscriber, Subscription { connection, ..subscription.clone() }));
            async move {
                let message = || format!("its connection is no longer one to `{app}`");
                asked.ok_or_else(|| Failure::new(Severity::Transient, message()))?.await
            }
        };
        self.connections.through(name, &mut mask, CALL_TIMEOUT, ask).await
    }
}
