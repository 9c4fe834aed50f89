//! Suspends the workflows of a subscription that has lapsed.
//!
//! They keep all their subscriptions, so that what is delivered meanwhile can be replayed.

use tripline_records::{Result, keys};
use tripline_rules::{Level, Notice, NoticeKind, WorkflowRecord};

use super::SubscriptionMonitor;
use super::record::SubscriptionRecord;

impl SubscriptionMonitor {
    pub(super) async fn suspend_users(
        &self,
        lapsed: &SubscriptionRecord,
        reason: &str,
    ) -> Result<()> {
        for workflow in &lapsed.users {
            let suspended = self.records.retrying(|| self.suspend(workflow, lapsed, reason)).await;
            self.records.forget_workflow(workflow);
            if let Some(record) = suspended? {
                self.timers.take_effect(&record).await;
            }
        }
        Ok(())
    }

    /// The log entry and the notification commit with the suspension.
    async fn suspend(
        &self,
        name: &str,
        lapsed: &SubscriptionRecord,
        reason: &str,
    ) -> Result<Option<WorkflowRecord>> {
        let (mut txn, key) = (self.records.txn(), keys::workflow(name));
        let Some(before) = txn.get::<WorkflowRecord>(&key).await?.filter(|record| !record.paused)
        else {
            return Ok(None);
        };
        let subscription = Some(lapsed.name());
        let using = before.listeners.iter().filter(|(_, l)| l.subscription == subscription);
        // A transaction has room for only so many lines.
        let triggers: Vec<_> = using.map(|(trigger, _)| trigger).take(20).collect();
        let Some(first) = triggers.first() else { return Ok(None) };

        let said = format!("{} says: {reason}", lapsed.app);
        let mut record =
            WorkflowRecord { paused: true, suspended: Some(said.clone()), ..before.clone() };
        record.conclude(&before, txn.now);
        let message = format!("Workflow deactivated: {said}");
        for trigger in &triggers {
            self.log.write_in(&mut txn, &record, trigger, Level::Error, &message)?;
        }
        let occasion = [record.id.as_str(), &record.epoch.to_string(), &txn.now.to_string()];
        let text = format!("{name}/{first}: {message}");
        let notice = Notice::new(NoticeKind::Suspended, &occasion, text, txn.now);
        self.notifier.notify(&mut txn, notice.about(name, first)).await?;
        txn.put(&key, &record)?;
        txn.commit().await.map(|()| Some(record))
    }
}
