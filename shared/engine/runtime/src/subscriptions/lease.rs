//! Takes and gives back the lease under which a subscription's app is called, and hurries its check.

use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::Failure;
use tripline_records::{Error, Result};
use tripline_rules::{after, backoff, clip};

use super::Subscriptions;
use super::record::SubscriptionRecord;

/// Two calls of 10 s, a token's renewal, and time to spare.
pub(super) const LEASE: Duration = Duration::from_secs(60);

const FIRST_RETRY: Duration = Duration::from_secs(60);
const SLOWEST_RETRY: Duration = Duration::from_secs(3600);

impl SubscriptionRecord {
    /// The time to which its next check can be brought forward, `spacing` after the last one at the
    /// soonest. One that is failing keeps to its backoff.
    fn sooner_check(&self, spacing: Duration, now: Timestamp) -> Option<Timestamp> {
        let at = self.checked_at.map_or(now, |last| after(last, spacing).max(now));
        let is_idle = self.failures == 0 && self.lease.is_none() && !self.users.is_empty();
        (is_idle && at < self.review_at).then_some(at)
    }
}

impl Subscriptions {
    pub(super) fn is_leased(&self, record: &SubscriptionRecord) -> bool {
        record.lease.as_ref().is_some_and(|lease| !self.records.is_dead(lease))
    }

    /// Changes a record under the lease that `held` has. Its `users` may have changed meanwhile.
    pub(super) async fn change_held(
        &self,
        held: &SubscriptionRecord,
        edit: impl Fn(&mut SubscriptionRecord),
    ) -> Result<SubscriptionRecord> {
        let edit_if_held = |stored: &mut SubscriptionRecord| {
            let is_held = stored.lease == held.lease;
            edit(stored);
            is_held
        };
        let lost = || Error::conflict("the app took too long to answer; try again");
        self.change(&held.name(), edit_if_held).await?.ok_or_else(lost)
    }

    /// Has a connection's subscriptions looked at now.
    pub async fn hurry_all(&self, connection: &str) -> Result<()> {
        for record in self.of(connection).await? {
            let hurry = |stored: &mut SubscriptionRecord| {
                stored.review_at = self.records.now();
                !stored.users.is_empty() || !stored.is_active
            };
            self.change(&record.name(), hurry).await?;
        }
        Ok(())
    }

    /// Has it checked soon. However often this is called, checks stay `spacing` apart.
    pub(super) async fn hurry_check(
        &self,
        known: &SubscriptionRecord,
        spacing: Duration,
    ) -> Result<()> {
        let hurry = |stored: &mut SubscriptionRecord| {
            let sooner = stored.sooner_check(spacing, self.records.now());
            sooner.inspect(|at| stored.review_at = *at).is_some()
        };
        if known.sooner_check(spacing, self.records.now()).is_some() {
            self.change(&known.name(), hurry).await?;
        }
        Ok(())
    }

    /// One that has no users stops being active here, so that none can join it while it is removed.
    pub(super) async fn lease_if(
        &self,
        name: &str,
        is_wanted: impl Fn(&SubscriptionRecord) -> bool,
    ) -> Result<Option<SubscriptionRecord>> {
        let lease = |stored: &mut SubscriptionRecord| {
            let is_available = !self.is_leased(stored) && is_wanted(stored);
            stored.is_active &= !stored.users.is_empty();
            stored.lease = Some(self.records.lease(LEASE));
            is_available
        };
        self.change(name, lease).await
    }

    /// Notes the failure, and lets go of the lease until it is time for another try.
    pub(super) async fn postpone(
        &self,
        held: &SubscriptionRecord,
        failure: &Failure,
    ) -> Result<()> {
        let wait = backoff(FIRST_RETRY, held.failures + 1, self.records.draw()).min(SLOWEST_RETRY);
        let review_at =
            after(self.records.now(), wait.max(failure.retry_after.unwrap_or_default()));
        let release = |record: &mut SubscriptionRecord| {
            record.unchecked = Some(clip(&failure.message, 400));
            (record.failures, record.review_at, record.lease) =
                (held.failures + 1, review_at, None);
        };
        self.change_held(held, release).await.map(drop)
    }
}
