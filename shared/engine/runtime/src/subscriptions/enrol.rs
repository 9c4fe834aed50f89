//! Makes a workflow's subscriptions part of the commit that changes it.
//!
//! Invariant: a workflow commits only with every subscription that it newly needs active, and
//! itself among their users. Whatever was made for a commit that never came has no user, and goes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tripline_records::{Document, Error, File, Result, Txn, keys};
use tripline_rules::{Listener, ListenerState, WorkflowRecord, after};
use tripline_workflow::Scope;

use super::Subscriptions;
use super::record::SubscriptionRecord;

/// With as many given up, a commit stays within a transaction's 100 records.
const MAX_FOR_A_WORKFLOW: usize = 40;
/// Apps limit how many calls may be under way.
const ASKED_AT_ONCE: usize = 5;
/// Whoever leaves a subscription unused removes it at once. After this long, another does.
const REMOVAL_GRACE: Duration = Duration::from_secs(10);

/// What the tries at one change of a workflow have done to subscriptions.
#[derive(Default)]
pub struct Enrolment {
    /// Checks the plan's cap, but asks no app.
    pub is_dry_run: bool,
    /// The file that is being published, which is not stored until just before the commit.
    incoming: Option<Arc<File>>,
    touched: Mutex<BTreeSet<String>>,
}

impl Enrolment {
    pub fn publishing(file: &Arc<File>, is_dry_run: bool) -> Self {
        Self { is_dry_run, incoming: Some(file.clone()), ..Self::default() }
    }
}

/// How many subscriptions to apps have users.
#[derive(Default, Serialize, Deserialize)]
struct InUse {
    subscriptions: u64,
}

impl Document for InUse {}

fn used_by(record: &WorkflowRecord) -> BTreeSet<String> {
    record.listeners.values().filter_map(|listener| listener.subscription.clone()).collect()
}

/// A stop and a suspension are faults and not choices, so events are still wanted during them.
fn wants_events(record: &WorkflowRecord, listener: &Listener) -> bool {
    let is_paused_by_hand = record.paused && record.suspended.is_none();
    matches!(
        listener.state(is_paused_by_hand),
        Some(ListenerState::Listening | ListenerState::Stopped)
    )
}

impl Subscriptions {
    /// Adds the changes of subscriptions to `txn`, and returns warnings. If it first has to ask an
    /// app, it then has the caller start over.
    pub async fn enrol(
        &self,
        txn: &mut Txn<'_>,
        before: &WorkflowRecord,
        record: &mut WorkflowRecord,
        enrolment: &Enrolment,
    ) -> Result<Vec<String>> {
        // A pause or a switch-off must succeed whatever has become of the other subscriptions.
        let insists = before.live != record.live || (before.paused && !record.paused);
        let fresh = self.choose_subscriptions(before, record, insists, enrolment).await?;
        let (had, has) = (used_by(before), used_by(record));
        if has.len() > MAX_FOR_A_WORKFLOW {
            return Err(Error::invalid("a workflow may use 40 subscriptions at most"));
        }
        let (mut missing, mut warnings, mut growth) = (Vec::new(), Vec::new(), 0);
        for (name, wanted) in &fresh {
            let key = keys::subscription(name);
            let mut subscription = txn.get(&key).await?.unwrap_or_else(|| wanted.clone());
            growth += i64::from(subscription.is_counted() && subscription.users.is_empty());
            if !subscription.is_active {
                missing.push(wanted);
            } else if subscription.users.insert(record.name.clone()) {
                if subscription.users.len() == 1 {
                    subscription.reschedule(self.records.catalogue(), txn.now);
                }
                txn.put(&key, &subscription)?;
            }
            warnings.extend(subscription.why_elsewhere(self.records.public_url()));
            warnings.extend(subscription.warnings.iter().cloned().chain(self.unreachable(wanted)));
        }
        for name in had.difference(&has) {
            let key = keys::subscription(name);
            let Some(mut left) = txn.get::<SubscriptionRecord>(&key).await? else { continue };
            if left.users.remove(&record.name) && left.users.is_empty() {
                growth -= i64::from(left.is_counted());
                (left.review_at, left.failures) = (after(txn.now, REMOVAL_GRACE), 0);
            }
            txn.put(&key, &left)?;
        }
        self.count_subscriptions(txn, growth).await?;
        warnings.sort();
        warnings.dedup();
        if enrolment.is_dry_run {
            return Ok(warnings);
        }
        enrolment.touched.lock().extend(had.difference(&has).chain(fresh.keys()).cloned());
        for batch in missing.chunks(ASKED_AT_ONCE) {
            let making: Vec<_> = batch.iter().map(|wanted| self.make(wanted)).collect();
            // Each is waited for, so that none is still being made when the rest are undone.
            join_all(making).await.into_iter().collect::<Result<()>>()?;
        }
        if missing.is_empty() { Ok(warnings) } else { Err(Error::StartOver) }
    }

    /// Gives each trigger that wants events its subscription's name. Returns those chosen anew.
    async fn choose_subscriptions(
        &self,
        before: &WorkflowRecord,
        record: &mut WorkflowRecord,
        all_anew: bool,
        enrolment: &Enrolment,
    ) -> Result<BTreeMap<String, SubscriptionRecord>> {
        let (mut fresh, mut chosen) = (BTreeMap::new(), BTreeMap::new());
        for (name, listener) in &record.listeners {
            let live = record.listener(name).filter(|_| listener.subscribes);
            let Some((_, live)) = live.filter(|_| wants_events(record, listener)) else {
                continue;
            };
            if let Some(kept) = listener.subscription.clone().filter(|_| !all_anew) {
                chosen.insert(name.clone(), kept);
                continue;
            }
            // One that is stopped or suspended without a subscription gets it when it listens again,
            // so that no app is asked for it in the course of another change.
            let wanted_before =
                before.listeners.get(name).is_some_and(|it| wants_events(before, it));
            if !all_anew && wanted_before && !listener.listens(record.paused) {
                continue;
            }
            let file = match enrolment.incoming.clone().filter(|file| file.hash == live.file) {
                Some(incoming) => incoming,
                None => self.records.file(&live.file).await?,
            };
            let Some(interest) = file.trigger(name)?.interest() else { continue };
            let mut scope = Scope::new();
            scope.set("vars", self.records.fresh_settings().await?.vars_of(&file.workflow)?);
            let wrong = |error| Error::invalid(format!("trigger `{name}`: {error}"));
            let filter = interest.filter(&scope).map_err(wrong)?;
            let wanted = SubscriptionRecord::new(interest, filter, self.records.now());
            chosen.insert(name.clone(), wanted.name());
            fresh.insert(wanted.name(), wanted);
        }
        for (name, listener) in &mut record.listeners {
            listener.subscription = chosen.remove(name);
        }
        Ok(fresh)
    }

    async fn count_subscriptions(&self, txn: &mut Txn<'_>, growth: i64) -> Result<()> {
        if growth == 0 {
            return Ok(());
        }
        let key = keys::subscriptions_in_use();
        let in_use = txn.get::<InUse>(&key).await?.unwrap_or_default().subscriptions;
        let subscriptions = in_use.saturating_add_signed(growth);
        let cap = self.records.fresh_settings().await?.plan.subscriptions;
        if let Some(cap) = cap.filter(|cap| growth > 0 && subscriptions > *cap) {
            return Err(Error::conflict(format!(
                "the plan's cap on subscriptions is {cap}, and this would make {subscriptions}; \
                 pause another workflow, or raise the cap"
            )));
        }
        txn.put(&key, &InUse { subscriptions })
    }

    pub async fn in_use(&self) -> Result<u64> {
        let in_use = self.records.peek::<InUse>(&keys::subscriptions_in_use()).await?;
        Ok(in_use.unwrap_or_default().subscriptions)
    }

    fn unreachable(&self, wanted: &SubscriptionRecord) -> Option<String> {
        let url = &self.records.settings.public_url;
        let host = url.parse::<http::Uri>().ok()?.host()?.to_owned();
        let is_local = ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str());
        (is_local && self.records.catalogue().push(&wanted.app).is_some()).then(|| {
            format!(
                "{} may not be able to reach {url}; give it an address with --public-url",
                wanted.app
            )
        })
    }

    /// Ends a change, committed or not: removes the subscriptions that it left without a user.
    pub async fn remove_unused(&self, enrolment: Enrolment) {
        let touched: Vec<_> = enrolment.touched.into_inner().into_iter().collect();
        for batch in touched.chunks(ASKED_AT_ONCE) {
            batch.iter().for_each(|name| self.forget(name));
            let removing: Vec<_> = batch.iter().map(|name| self.remove_if_unused(name)).collect();
            for error in join_all(removing).await.into_iter().filter_map(Result::err) {
                tracing::warn!(%error, "an unused subscription will be removed a little later");
            }
        }
    }

    /// Ends a change whose unused subscriptions can wait for their due time.
    pub(crate) fn remove_unused_later(&self, enrolment: Enrolment) {
        enrolment.touched.into_inner().iter().for_each(|name| self.forget(name));
    }

    /// Each trigger that uses the subscription, with its workflow.
    pub(super) async fn listeners_of(
        &self,
        subscription: &SubscriptionRecord,
    ) -> Result<Vec<(Arc<WorkflowRecord>, String)>> {
        let (name, mut found) = (Some(subscription.name()), Vec::new());
        for workflow in &subscription.users {
            let Some(record) = self.records.cached_workflow(workflow).await? else { continue };
            let using =
                record.listeners.iter().filter(|(_, listener)| listener.subscription == name);
            found.extend(using.map(|(trigger, _)| (record.clone(), trigger.clone())));
        }
        Ok(found)
    }
}
