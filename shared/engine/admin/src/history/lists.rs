//! Pages of runs, events and other records.

use serde::Serialize;
use tripline_ports::Hit;
use tripline_records::{KeyedEntry, ListKey, Result};
use tripline_rules::Status;

use super::History;
use super::large::bytes_of;
use super::merge::order_of;
use super::scan::EntryPage;
use super::views::Extent;
use crate::paging::page_by;
use crate::wire::{EventFilter, EventView, Page, Paging, RunFilter, RunView};

/// A page ends early past this size, to fit in a Lambda's answer.
const MAX_PAGE_BYTES: usize = 3 * 1024 * 1024;
const IN_LISTS: Extent = Extent { events: 100, bytes: MAX_PAGE_BYTES };

/// Shows entries until the page is full.
pub(crate) async fn fill<'f, T: Serialize, F: Future<Output = Result<T>>>(
    found: &'f EntryPage,
    view: impl Fn(&'f KeyedEntry) -> F,
) -> Result<Page<T>> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    for (position, keyed) in found.items.iter().enumerate() {
        let item = view(keyed).await?;
        bytes += bytes_of(&item)?;
        if bytes > MAX_PAGE_BYTES && position > 0 {
            return Ok(Page { items, next: Some(found.cursors[position - 1].clone()) });
        }
        items.push(item);
    }
    Ok(Page { items, next: found.next.clone() })
}

fn place_in_queue(hit: &Hit) -> String {
    let ListKey { place, order, .. } = ListKey::parse(&hit.sort);
    format!("{place}{order}")
}

impl History {
    pub async fn runs(&self, filter: &RunFilter, paging: &Paging) -> Result<Page<RunView>> {
        let found = self.page(self.run_search(filter).await?, paging).await?;
        fill(&found, |keyed| self.run_view(keyed, IN_LISTS)).await
    }

    pub async fn events(&self, filter: &EventFilter, paging: &Paging) -> Result<Page<EventView>> {
        let found = self.page(self.event_search(filter).await?, paging).await?;
        fill(&found, |keyed| self.event_view(keyed)).await
    }

    /// A workflow's queued runs. Those of one overlap key are in the order in which they will start.
    pub async fn queue(&self, workflow: &str, paging: &Paging) -> Result<Page<RunView>> {
        let record = self.records.existing_workflow(workflow).await?;
        let mut queued = self.records.all_in_state(Status::Queued.as_str()).await?;
        queued.retain(|hit| ListKey::parse(&hit.sort).workflow == workflow);
        let Page { items: hits, next } = page_by(queued, paging, place_in_queue)?;
        let mut found = EntryPage { next, ..EntryPage::default() };
        for (hit, keyed) in self.read_hits(&hits).await? {
            if keyed.entry.origin.workflow_id == record.id
                && keyed.entry.arrival_order() == order_of(hit)
                && keyed.run().is_ok_and(|run| run.status == Status::Queued)
            {
                found.cursors.push(place_in_queue(hit));
                found.items.push(keyed);
            }
        }
        fill(&found, |keyed| self.run_view(keyed, IN_LISTS)).await
    }
}
