//! Reads a page of triggers, and no more workflows than that takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tripline_ports::Range;
use tripline_records::{ListKey, Result, keys};
use tripline_rules::{Status, WorkflowRecord, after, parse_stamp};

use super::Triggers;
use crate::wire::{Page, Paging, TriggerFilter, TriggerView};

/// Workflows are read in growing batches, since the first few may fill the page.
const FIRST_BATCH: usize = 8;
const LARGEST_BATCH: usize = 128;
/// A page that a filter leaves short ends once this many workflows have been read.
const MAX_WORKFLOWS: usize = 1000;
/// A count of more queued runs than this is used again for a while, as by a list's later pages.
const MANY_QUEUED: usize = 1000;
const COUNT_KEPT: Duration = Duration::from_secs(10);

/// When each queued run arrived, by workflow and trigger.
pub(crate) struct QueuedRuns {
    read_at: Timestamp,
    arrivals: BTreeMap<(String, String), Vec<Timestamp>>,
}

impl QueuedRuns {
    pub(super) fn of(&self, record: &WorkflowRecord, trigger: &str) -> u64 {
        let arrivals = self.arrivals.get(&(record.name.clone(), trigger.to_owned()));
        // An older run belongs to an earlier workflow of that name.
        arrivals.into_iter().flatten().filter(|at| record.created_at <= **at).count() as u64
    }
}

impl Triggers {
    /// In order of workflow and name. A cursor names a trigger or, with no dot, a whole workflow.
    pub async fn list(&self, filter: &TriggerFilter, paging: &Paging) -> Result<Page<TriggerView>> {
        let (size, cursor) = (paging.size()?, paging.position()?.unwrap_or_default());
        let after = cursor.split_once('.').unwrap_or((&cursor, "~"));
        let (first, mut unread) = match &filter.workflow {
            Some(name) => (self.history.check_scope(Some(name), None).await?, None),
            None => (self.records.find_workflow(after.0).await?, Some(after.0.to_owned())),
        };
        self.stats.flush().await?;
        let queued = self.queued_runs().await?;
        let (mut records, mut read, mut items) = (Vec::from_iter(first), 0, Vec::new());
        loop {
            for record in &records {
                let mut names = Vec::new();
                for (name, listener) in &record.listeners {
                    if (record.name.as_str(), name.as_str()) > after
                        && items.len() + names.len() <= size
                        && let Some((state, _)) = self.trigger_state(record, listener).await?
                        && filter.state.is_none_or(|wanted| wanted == state)
                    {
                        names.push(name.as_str());
                    }
                }
                items.extend(self.views(record, &names, &queued).await?);
            }
            if items.len() > size {
                return Ok(Page::first(items, size, |it| format!("{}.{}", it.workflow, it.name)));
            }
            if unread.is_none() || read >= MAX_WORKFLOWS {
                return Ok(Page { items, next: unread });
            }
            let batch = read.clamp(FIRST_BATCH, LARGEST_BATCH);
            let range = Range::first(keys::WORKFLOW, batch).above(unread);
            let (found, next) = self.records.peek_range(&range).await?;
            records = found.into_iter().map(|(_, record)| record).collect();
            (read, unread) = (read + batch, next);
        }
    }

    pub(super) async fn queued_runs(&self) -> Result<Arc<QueuedRuns>> {
        let now = self.records.now();
        let is_recent =
            |it: &Arc<QueuedRuns>| (it.read_at..after(it.read_at, COUNT_KEPT)).contains(&now);
        if let Some(queued) = self.queued.get("").filter(is_recent) {
            return Ok(queued);
        }
        self.queued.forget("");
        let hits = self.records.all_in_state(Status::Queued.as_str()).await?;
        let mut arrivals = BTreeMap::<_, Vec<_>>::new();
        for hit in &hits {
            let ListKey { order, workflow, trigger, .. } = ListKey::parse(&hit.sort);
            let of_trigger = arrivals.entry((workflow.to_owned(), trigger.to_owned())).or_default();
            of_trigger.extend(parse_stamp(order));
        }
        let queued = Arc::new(QueuedRuns { read_at: now, arrivals });
        if hits.len() > MANY_QUEUED {
            self.queued.keep("", queued.clone());
        }
        Ok(queued)
    }
}
