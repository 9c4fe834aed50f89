//! A workflow's numbered versions, and what each remembers of the time when it was live.

use std::collections::BTreeMap;
use std::sync::Arc;

use tripline_ports::{Order, Range};
use tripline_records::{Error, File, PastSource, Result, Txn, VersionRecord, keys};
use tripline_rules::{Listener, WorkflowRecord};
use tripline_workflow::Workflow;

use super::Workflows;
use crate::paging::page;
use crate::wire::{Page, Paging, VersionView};

/// Call it in the commit in which the record's live version stops being live.
pub(super) async fn leave_version(txn: &mut Txn<'_>, record: &WorkflowRecord) -> Result<()> {
    let source = |(name, listener): (&String, &Listener)| {
        let basis = listener.poll_ms.and(listener.basis.clone());
        let is_kept = !listener.removed && (listener.timing.is_some() || basis.is_some());
        is_kept.then(|| (name.clone(), PastSource { timing: listener.timing.clone(), basis }))
    };
    let sources: BTreeMap<_, _> = record.listeners.iter().filter_map(source).collect();
    let Some(live) = record.live.as_ref().filter(|_| !sources.is_empty()) else { return Ok(()) };
    let key = keys::version(&record.id, live.version);
    match txn.get::<VersionRecord>(&key).await? {
        Some(version) => txn.put(&key, &VersionRecord { sources, ..version }),
        None => Ok(()),
    }
}

/// Gives the schedules of an earlier version that name no zone the timing that they had in it.
/// Going live then keeps that, as it does for any schedule that has not changed.
pub(super) async fn recall_zones(
    txn: &mut Txn<'_>,
    record: &mut WorkflowRecord,
    workflow: &Workflow,
    number: u32,
    publisher: &str,
) -> Result<()> {
    let version = txn.get::<VersionRecord>(&keys::version(&record.id, number)).await?;
    for (name, source) in version.into_iter().flat_map(|version| version.sources) {
        let spec = workflow.listener(&name).and_then(Listener::spec);
        if spec.is_some_and(|spec| spec.needs_zone()) {
            let first = || Listener { run_as: publisher.to_owned(), ..Listener::default() };
            record.listeners.entry(name).or_insert_with(first).timing = source.timing;
        }
    }
    Ok(())
}

impl Workflows {
    pub async fn versions(&self, name: &str, paging: &Paging) -> Result<Page<VersionView>> {
        let record = self.records.existing_workflow(name).await?;
        let range = Range::first(keys::versions(&record.id), 0).order(Order::Descending);

        let view = |VersionRecord { version, published_at, published_by, .. }| {
            let live = record.live.as_ref().is_some_and(|live| live.version == version);
            VersionView { version, live, published_at, published_by }
        };
        Ok(page(&self.records, range, paging).await?.map(view))
    }

    pub async fn version_source(&self, name: &str, version: u32) -> Result<String> {
        Ok(self.version_file(name, version).await?.text.to_string())
    }

    pub(super) async fn version_file(&self, name: &str, version: u32) -> Result<Arc<File>> {
        let record = self.records.existing_workflow(name).await?;
        let stored =
            self.records.peek::<VersionRecord>(&keys::version(&record.id, version)).await?;
        let missing = || Error::NotFound(format!("`{name}` has no version {version}"));
        self.records.file(&stored.ok_or_else(missing)?.file).await
    }
}
