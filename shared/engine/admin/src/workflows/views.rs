//! Shows, pauses, holds and deletes workflows.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use tripline_ports::Range;
use tripline_records::{Result, keys};
use tripline_rules::{Level, Subject, WorkflowRecord};
use tripline_runtime::subscriptions::Enrolment;
use tripline_runtime::timers::Purpose;

use super::Workflows;
use super::versions::leave_version;
use crate::paging::page;
use crate::wire::{Page, Paging, ReleaseOptions, WorkflowView};

fn gate_of(record: &WorkflowRecord) -> Subject {
    Subject::workflow(&record.id, &record.name)
}

impl Workflows {
    pub async fn set_paused(&self, name: &str, paused: bool) -> Result<WorkflowView> {
        let pause = |record: &mut WorkflowRecord| {
            record.suspended = None;
            Ok(std::mem::replace(&mut record.paused, paused))
        };
        let (record, was_paused) = self.changes.commit(name, pause).await?;
        if was_paused != paused {
            let message = if paused { "Paused" } else { "Resumed" };
            self.log.write(&record, keys::WHOLE_WORKFLOW, Level::Info, message).await;
        }
        self.workflow_view(record).await
    }

    pub async fn hold(&self, name: &str) -> Result<WorkflowView> {
        let record = self.records.existing_workflow(name).await?;
        self.receivers.hold(&gate_of(&record)).await?;
        self.workflow_view(record).await
    }

    pub async fn release(&self, name: &str, options: &ReleaseOptions) -> Result<WorkflowView> {
        let record = self.records.existing_workflow(name).await?;
        self.receivers.release(&gate_of(&record), options).await?;
        self.workflow_view(record).await
    }

    pub async fn get(&self, name: &str) -> Result<WorkflowView> {
        self.workflow_view(self.records.existing_workflow(name).await?).await
    }

    /// In order of name.
    pub async fn list(&self, paging: &Paging) -> Result<Page<WorkflowView>> {
        let Page { items, next } =
            page(&self.records, Range::first(keys::WORKFLOW, 0), paging).await?;
        let views: Vec<_> = items.into_iter().map(|record| self.workflow_view(record)).collect();
        Ok(Page { items: try_join_all(views).await?, next })
    }

    async fn workflow_view(&self, record: WorkflowRecord) -> Result<WorkflowView> {
        let shown = record.live.as_ref().map_or(&record.draft, |live| &live.file);
        let timers = self.timers.of(&record).await?;
        let schedules = timers.iter().filter(|(_, timer)| timer.purpose == Purpose::Schedule);
        let holds = self.receivers.holds(&gate_of(&record)).await?;
        Ok(WorkflowView {
            held: holds.is_held(),
            held_since: holds.held_since(),
            release_rate: holds.pace().map(|rate| rate.to_string()),
            description: self.records.file(shown).await?.workflow.description.clone(),
            version: record.live.as_ref().map(|live| live.version),
            latest_version: Some(record.latest).filter(|latest| *latest > 0),
            paused: record.paused,
            suspended: record.suspended.clone(),
            draft_changed: record.live.as_ref().is_none_or(|live| live.file != record.draft),
            next_at: schedules.filter_map(|(_, timer)| timer.due).min(),
            created_at: record.created_at,
            updated_at: record.updated_at,
            name: record.name,
        })
    }

    pub async fn draft_source(&self, name: &str) -> Result<String> {
        let record = self.records.existing_workflow(name).await?;
        Ok(self.records.file(&record.draft).await?.text.to_string())
    }

    /// What it accepted still finishes, and its runs and events stay listed.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.receivers
            .refuse_if_held(&gate_of(&self.records.existing_workflow(name).await?))
            .await?;
        let enrolment = Enrolment::default();
        let deleted = self.records.retrying(|| async {
            let (mut txn, key) = (self.records.txn(), keys::workflow(name));
            let Some(record) = txn.get::<WorkflowRecord>(&key).await? else { return Ok(None) };
            let mut emptied = WorkflowRecord { listeners: BTreeMap::new(), ..record.clone() };
            self.subscriptions.enrol(&mut txn, &record, &mut emptied, &enrolment).await?;
            leave_version(&mut txn, &record).await?;
            txn.delete(key);
            self.tombstones.put_tombstone(&mut txn, &record).await?;
            txn.commit().await.map(|()| Some(record))
        });
        let deleted = deleted.await;
        self.records.forget_workflow(name);
        self.subscriptions.remove_unused(enrolment).await;
        let Some(record) = deleted? else { return Ok(()) };
        let changed_at = self.records.now();
        // A check that is under way stops when its timer is gone.
        self.records.delete_partition(&keys::timers(&record.id)).await?;
        self.records.outlast_caches(changed_at).await;
        Ok(())
    }
}
