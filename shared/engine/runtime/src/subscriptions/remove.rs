//! Removes the subscriptions that no trigger uses.

use tripline_ports::{Failure, Severity};
use tripline_records::{Result, keys};

use super::Subscriptions;
use super::record::SubscriptionRecord;
use crate::connect::CallError;

/// About three days of tries. An app that is gone for longer keeps a hook that gets 404s.
const MAX_REMOVAL_FAILURES: u32 = 75;

impl Subscriptions {
    /// A hook that is known to exist may be waiting for a new token, or for its connection to be set
    /// again. One that was never made can fail to be removed for the reason that it was refused.
    fn is_worth_another_try(&self, record: &SubscriptionRecord, failure: &Failure) -> bool {
        let has_hook = record.has_own_address(self.records.catalogue()) && record.remote.is_some();
        (failure.severity == Severity::Transient || has_hook)
            && record.failures < MAX_REMOVAL_FAILURES
    }

    pub(super) async fn remove_if_unused(&self, name: &str) -> Result<()> {
        match self.lease_if(name, |record| record.users.is_empty()).await? {
            Some(held) => self.remove(held).await,
            None => Ok(()),
        }
    }

    pub(super) async fn remove(&self, held: SubscriptionRecord) -> Result<()> {
        if held.elsewhere(self.records.public_url()).is_none() {
            let asked = self
                .ask_app(&held, None, |app, unused| async move { app.unsubscribe(&unused).await });
            match asked.await.err().map(CallError::failure).transpose()? {
                Some(failure) if self.is_worth_another_try(&held, &failure) => {
                    return self.postpone(&held, &failure).await;
                }
                Some(failure) if held.remote.is_some() => {
                    tracing::warn!(%failure, app = held.app, "a subscription is left behind in its app");
                }
                _ => {}
            }
        }
        self.records.discard_secret(held.secret.clone()).await;
        let name = held.name();
        let deleted = self.records.retrying(|| async {
            let (mut txn, key) = (self.records.txn(), keys::subscription(&name));
            let stored: Option<SubscriptionRecord> = txn.get(&key).await?;
            if stored.is_some_and(|stored| stored.lease == held.lease) {
                txn.delete(key);
            }
            txn.commit().await
        });
        let deleted = deleted.await;
        self.forget(&name);
        deleted
    }
}
