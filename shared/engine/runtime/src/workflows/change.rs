//! Commits a change to a workflow's record, together with its subscriptions and timers.

use tripline_records::{Error, ListKey, Result, keys};
use tripline_rules::{Entry, Status, Version, WorkflowRecord, after};

use super::WorkflowChanges;
use crate::subscriptions::Enrolment;

pub fn no_such_trigger(workflow: &str, trigger: &str) -> Error {
    Error::NotFound(format!("the live version of `{workflow}` has no trigger `{trigger}`"))
}

impl WorkflowChanges {
    /// Commits `edit`, and returns once every process acts on it.
    pub async fn commit<T>(
        &self,
        name: &str,
        edit: impl Fn(&mut WorkflowRecord) -> Result<T>,
    ) -> Result<(WorkflowRecord, T)> {
        self.records.existing_workflow(name).await?;
        let enrolment = Enrolment::default();
        let committed = self.records.retrying(|| async {
            let (mut txn, key) = (self.records.txn(), keys::workflow(name));
            let deleted = || Error::NotFound(format!("`{name}` has just been deleted"));
            let before: WorkflowRecord = txn.get(&key).await?.ok_or_else(deleted)?;
            let mut record = before.clone();
            let result = edit(&mut record)?;
            record.conclude(&before, txn.now);
            self.subscriptions.enrol(&mut txn, &before, &mut record, &enrolment).await?;
            txn.put(&key, &record)?;
            txn.commit().await.map(|()| (record, result))
        });
        let committed = committed.await;
        self.records.forget_workflow(name);
        self.subscriptions.remove_unused(enrolment).await;
        let (record, result) = committed?;
        self.timers.take_effect(&record).await;
        Ok((record, result))
    }

    pub(crate) async fn wake(&self, name: &str) -> Result<()> {
        let Some(record) = self.records.find_workflow(name).await? else {
            return Ok(());
        };
        self.timers.sync(&record).await?;
        let now = self.records.now();
        if record.listeners.values().any(|l| l.retired.as_ref().is_some_and(|r| r.review_at <= now))
        {
            self.review_retired(&record).await?;
        }
        Ok(())
    }

    /// Stops the removed checkpoints that no unfinished run can still wait for.
    async fn review_retired(&self, record: &WorkflowRecord) -> Result<()> {
        let mut oldest_in_use = u32::MAX;
        for status in [Status::Queued, Status::Running, Status::Waiting] {
            let hits = self.records.all_in_state(status.as_str()).await?.into_iter();
            let own = hits.filter(|hit| ListKey::parse(&hit.sort).workflow == record.name);
            for keys in own.map(|hit| hit.key).collect::<Vec<_>>().chunks(100) {
                for entry in self.records.peek_many::<Entry>(keys).await?.into_iter().flatten() {
                    if let Version::Number(version) = entry.origin.version
                        && entry.origin.workflow_id == record.id
                    {
                        oldest_in_use = oldest_in_use.min(version);
                    }
                }
            }
        }
        let now = self.records.now();
        let review = |record: &mut WorkflowRecord| {
            for listener in record.listeners.values_mut() {
                let Some(mut retired) = listener.retired.take_if(|r| r.review_at <= now) else {
                    continue;
                };
                retired.review_at = after(now, WorkflowRecord::REVIEW_RETIRED_EVERY);
                listener.retired =
                    Some(retired).filter(|retired| oldest_in_use <= retired.last.version);
            }
            Ok(())
        };
        self.commit(&record.name, review).await.map(drop)
    }
}
