//! Walks the lists of entries in order of arrival.
//!
//! Indexes only suggest candidates: each entry is read, and judged as it is now.

use futures::future::try_join_all;
use jiff::Timestamp;
use tripline_ports::{Hit, Index, Order};
use tripline_records::{EntryList, KeyedEntry, ListKey, Result, keys};
use tripline_rules::{ClaimId, Entry, Origin, Outcome, Status, stamp};

use super::History;
use super::merge::{Bounds, Chunk, Slice, end_of, order_of, slices};
use super::replayed::{list_name, received_order};
use super::text::Needle;
use crate::wire::{EventFilter, Paging, RunFilter};

/// One call looks at no more index entries than this, and reads no more records.
const MAX_HITS: usize = 12_000;
const MAX_READS: usize = 2_000;
/// Records read at once, and index entries.
const BATCH: usize = 200;
const HITS_AT_ONCE: usize = 1_600;
const MAX_WITH_SOURCE_ID: usize = 20_000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Wanted {
    Runs,
    Events,
    #[default]
    Either,
}

/// A search for runs or for events.
#[derive(Clone, Default)]
pub(crate) struct Search<'a> {
    wanted: Wanted,
    workflow: Option<&'a str>,
    /// The id of the workflow that has that name now, which leaves out the history of a deleted
    /// workflow of the same name.
    workflow_id: Option<String>,
    trigger: Option<&'a str>,
    status: Option<Status>,
    outcome: Option<Outcome>,
    source_id: Option<&'a str>,
    text: Option<Needle>,
    bounds: Bounds,
}

/// A page of entries.
#[derive(Default)]
pub(crate) struct EntryPage {
    pub items: Vec<KeyedEntry>,
    /// For each item, the cursor that goes on after it.
    pub cursors: Vec<String>,
    pub next: Option<String>,
}

impl<'a> Search<'a> {
    /// Everything under these names, whichever workflow had them.
    pub(super) fn anything(workflow: Option<&'a str>, trigger: Option<&'a str>) -> Self {
        Self { workflow, trigger, ..Self::default() }
    }

    fn between(mut self, since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        self.bounds.above = since.map(stamp);
        self.bounds.below = until.map(|until| end_of(&stamp(until)));
        self
    }

    pub(crate) fn with_source_id(self, source_id: &'a str) -> Self {
        Self { source_id: Some(source_id), ..self }
    }

    pub(crate) fn with_text(self, text: &str) -> Self {
        Self { text: Some(Needle::new(text)), ..self }
    }

    /// Oldest first, and nothing that arrived after `until`.
    pub(crate) fn oldest_first(mut self, until: Timestamp) -> Self {
        self.bounds.order = Order::Ascending;
        self.bounds.end_before(end_of(&stamp(until)));
        self
    }

    /// Goes on after the entry that `cursor` names.
    pub(crate) fn after(mut self, cursor: Option<&str>) -> Result<Self> {
        match cursor {
            Some(cursor) if !ListKey::is_order(cursor) => return Err(Paging::bad_cursor()),
            Some(cursor) => self.bounds.skip_past(cursor),
            None => {}
        }
        Ok(self)
    }

    /// The partitions of the state index that together list every match. Empty if none do.
    fn states(&self) -> Vec<String> {
        let states: &[&str] = match (self.status, self.outcome) {
            (Some(Status::Succeeded), _) | (None, None | Some(Outcome::Started)) => &[],
            (Some(status), _) => &[status.as_str()],
            (None, Some(outcome @ (Outcome::Queued | Outcome::Failed))) => &[outcome.as_str()],
            (None, Some(Outcome::Dropped)) => &["dropped", "cancelled"],
            // A retry after a trigger error leaves a dropped run beside such an outcome.
            (None, Some(outcome)) => &[outcome.as_str(), "dropped"],
        };
        states.iter().map(ToString::to_string).collect()
    }

    /// The lists that together hold every match: in the time index or, given a workflow, in the
    /// workflow index.
    fn list_names(&self, workflow: Option<&str>) -> Vec<String> {
        let only_runs = self.wanted == Wanted::Runs || self.outcome == Some(Outcome::Started);
        let list_names = [Some(EntryList::Runs), (!only_runs).then_some(EntryList::OtherEvents)];
        let names = list_names.into_iter().flatten().map(|list_name| list_name.name(workflow));
        names.chain(self.markers(workflow)).collect()
    }

    /// The list that has replayed events at the time when they were received.
    fn markers(&self, workflow: Option<&str>) -> Option<String> {
        (self.wanted == Wanted::Events).then(|| list_name(workflow))
    }

    /// Alternative lists to read, each of which holds every match. `own` is the workflow's own
    /// slices, if they are known.
    fn lists(&self, own: Option<Vec<Slice>>) -> Vec<Vec<Slice>> {
        let mut lists = Vec::from_iter(own);
        let mut by_state = slices(Index::State, &self.states(), "");
        if !by_state.is_empty() {
            by_state.extend(slices(Index::Time, self.markers(None).as_slice(), ""));
            lists.insert(0, by_state);
        }
        if lists.is_empty() { vec![slices(Index::Time, &self.list_names(None), "")] } else { lists }
    }

    fn names_fit(&self, workflow: &str, trigger: &str) -> bool {
        self.workflow.is_none_or(|wanted| wanted == workflow)
            && self.trigger.is_none_or(|wanted| wanted == trigger)
    }

    fn fits(&self, entry: &Entry) -> bool {
        let run_fits =
            entry.run.as_ref().is_some_and(|run| self.status.is_none_or(|s| s == run.status));
        let event_fits = entry.event.as_ref().is_some_and(|event| {
            self.outcome.is_none_or(|outcome| outcome == event.outcome)
                && self.source_id.is_none_or(|id| event.source_id.as_deref() == Some(id))
        });
        self.names_fit(&entry.origin.workflow, &entry.origin.trigger)
            && self.workflow_id.as_ref().is_none_or(|id| *id == entry.origin.workflow_id)
            && match self.wanted {
                Wanted::Runs => run_fits,
                Wanted::Events => event_fits,
                Wanted::Either => true,
            }
    }
}

impl History {
    pub(crate) async fn run_search<'a>(&self, filter: &'a RunFilter) -> Result<Search<'a>> {
        let RunFilter { workflow, trigger, status, since, until } = filter;
        let search = self.scoped(workflow.as_deref(), trigger.as_deref()).await?;
        Ok(Search { wanted: Wanted::Runs, status: *status, ..search.between(*since, *until) })
    }

    pub(crate) async fn event_search<'a>(&self, filter: &'a EventFilter) -> Result<Search<'a>> {
        let EventFilter { workflow, trigger, outcome, since, until, source_id, q } = filter;
        let search = self.scoped(workflow.as_deref(), trigger.as_deref()).await?;
        let (source_id, text) = (source_id.as_deref(), q.as_deref().map(Needle::new));
        let search = search.between(*since, *until);
        Ok(Search { wanted: Wanted::Events, outcome: *outcome, source_id, text, ..search })
    }

    async fn scoped<'a>(
        &self,
        workflow: Option<&'a str>,
        trigger: Option<&'a str>,
    ) -> Result<Search<'a>> {
        let workflow_id = self.check_scope(workflow, trigger).await?.map(|record| record.id);
        Ok(Search { workflow_id, ..Search::anything(workflow, trigger) })
    }

    pub(crate) async fn page(&self, search: Search<'_>, paging: &Paging) -> Result<EntryPage> {
        self.search(search.after(paging.position()?.as_deref())?, paging.size()?).await
    }

    /// Up to `size` entries that fit, and where to go on if there may be more.
    pub(crate) async fn search(&self, mut search: Search<'_>, size: usize) -> Result<EntryPage> {
        let (mut found, mut cost, mut reads) = (EntryPage::default(), 0, 0);
        // Nothing has so long a name, and the store might refuse it as a key.
        if [search.workflow, search.trigger].iter().flatten().any(|name| name.len() > 64) {
            return Ok(found);
        }
        let own_list_names = search.workflow.map(|workflow| search.list_names(Some(workflow)));
        let own = own_list_names.as_ref().zip(search.trigger).map(|(list_names, trigger)| {
            slices(Index::Workflow, list_names, &ListKey::trigger_prefix(trigger))
        });
        // Finding a workflow's triggers takes extra queries, so it is put off until the first chunk
        // has failed to fill the page.
        let mut unexplored = own_list_names.filter(|_| own.is_none());
        let (mut lists, mut batch) = (search.lists(own), (size + 1).min(BATCH));
        loop {
            let mut chunk = self.candidates(&search, &lists, batch).await?;
            cost += chunk.cost;
            chunk.hits.retain(|hit| {
                let listing = ListKey::parse(&hit.sort);
                search.names_fit(listing.workflow, listing.trigger)
            });
            let mut hits = chunk.hits.as_slice();
            while !hits.is_empty() {
                let (these, rest) = hits.split_at(batch.min(hits.len()));
                for (hit, keyed) in self.read_hits(these).await? {
                    if !self.is_match(&search, order_of(hit), &keyed).await? {
                        continue;
                    }
                    if found.items.len() == size {
                        return Ok(EntryPage { next: found.cursors.last().cloned(), ..found });
                    }
                    found.items.push(keyed);
                    found.cursors.push(order_of(hit).to_owned());
                }
                (hits, reads, batch) = (rest, reads + these.len(), BATCH);
                if reads >= MAX_READS && !hits.is_empty() {
                    let next = these.last().map(|it| order_of(it).to_owned());
                    return Ok(EntryPage { next, ..found });
                }
            }
            match chunk.reached {
                Some(order) if cost < MAX_HITS && reads < MAX_READS => {
                    search.bounds.skip_past(&order)
                }
                next => return Ok(EntryPage { next, ..found }),
            }
            if let Some(list_names) = unexplored.take() {
                lists = search.lists(self.trigger_slices(&list_names).await?);
            }
            batch = BATCH;
        }
    }

    /// The entries that are still listed, each with its hit.
    pub(super) async fn read_hits<'h>(
        &self,
        hits: &'h [Hit],
    ) -> Result<Vec<(&'h Hit, KeyedEntry)>> {
        let keys: Vec<_> = hits.iter().map(|hit| hit.key.clone()).collect();
        let (entries, now) = (self.records.peek_many::<Entry>(&keys).await?, self.records.now());
        let listed = |(hit, entry): (&'h Hit, Option<Entry>)| {
            let entry = entry.filter(|entry| entry.is_listed(now) && !entry.is_brief)?;
            Some((hit, KeyedEntry { key: hit.key.clone(), entry }))
        };
        Ok(hits.iter().zip(entries).filter_map(listed).collect())
    }

    /// Whether the entry fits, and belongs at the order where an index has it.
    async fn is_match(&self, search: &Search<'_>, order: &str, keyed: &KeyedEntry) -> Result<bool> {
        if !search.fits(&keyed.entry) {
            return Ok(false);
        }
        let is_in_place = match search.wanted {
            Wanted::Events => self.lists_event_at(keyed, order).await?,
            Wanted::Runs | Wanted::Either => order == keyed.entry.arrival_order(),
        };
        match search.text.as_ref().filter(|_| is_in_place) {
            Some(text) => Ok(text.is_in(&self.records.load(&keyed.event()?.payload).await?)),
            None => Ok(is_in_place),
        }
    }

    /// Reads the next chunk of each list and keeps the one that reaches furthest, since that list
    /// has the fewest entries that do not match.
    async fn candidates(
        &self,
        search: &Search<'_>,
        lists: &[Vec<Slice>],
        batch: usize,
    ) -> Result<Chunk> {
        let bounds = &search.bounds;
        if let Some(source_id) = search.source_id {
            let hits = self.with_source_id(bounds, source_id).await?;
            return Ok(Chunk { hits, reached: None, cost: 0 });
        }
        let mut best = Chunk::default();
        for (position, slices) in lists.iter().enumerate() {
            let limit = (HITS_AT_ONCE / slices.len().max(1)).clamp(1, batch);
            let chunk = self.read_chunk(slices, bounds, limit).await?;
            let cost = best.cost + chunk.cost;
            let ends = best.reached.as_deref().zip(chunk.reached.as_deref());
            if position == 0 || ends.is_none_or(|(best, this)| bounds.is_before(best, this)) {
                best = chunk;
            }
            best.cost = cost;
            if best.reached.is_none() {
                break;
            }
        }
        Ok(best)
    }

    /// Needs no index: all events with one source id are in one partition or, if it is a time, a few.
    async fn with_source_id(&self, bounds: &Bounds, source_id: &str) -> Result<Vec<Hit>> {
        let partitions =
            Vec::from_iter(ClaimId::source_parts(source_id).iter().map(|it| keys::entries(it)));
        let mut reading = Vec::new();
        for partition in &partitions {
            reading.push(self.records.peek_all::<Entry>(partition, MAX_WITH_SOURCE_ID));
        }
        let entries = try_join_all(reading).await?.into_iter().flatten();
        let hit = |(key, entry): (_, Entry)| {
            let Origin { workflow, trigger, .. } = &entry.origin;
            let sort = format!("{}#{workflow}#{trigger}", received_order(&entry));
            bounds.contains(&sort).then_some(Hit { sort, key })
        };
        let mut hits: Vec<_> = entries.filter_map(hit).collect();
        bounds.sort(&mut hits);
        Ok(hits)
    }
}
