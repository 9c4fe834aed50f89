//! Finds entries by id, and says where each is listed.

use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use tripline_ports::{Hit, Index, Key, Order, Range, Texts};
use tripline_rules::{Collected, Entry, EntryId, Event, Json, Run, RunId, Status};

use crate::{Document, Error, Records, Result, Tenant, Txn, keys};

/// Each list is spread over this many index partitions, so that none is hot.
pub const LIST_SHARDS: u8 = 4;
/// Entries that arrive this close together share a partition, and so a page of a local file. Over a
/// second, by which DynamoDB limits a partition, they are spread evenly.
const SHARD_TURN_MS: i64 = 16;
const PAYLOAD: &str = "payload";
const REQUEST: &str = "request";
/// Longer than a live run's entry stays brief.
const WAIT_FOR_WHOLE: Duration = Duration::from_secs(3);
const ORDER_LEN: usize = 28;
/// For each shard of a state, where all of its entries are wanted.
const MAX_IN_STATE: usize = 25_000;

/// An entry and where it is.
#[derive(Clone, Debug)]
pub struct KeyedEntry {
    pub key: Key,
    pub entry: Entry,
}

impl KeyedEntry {
    pub fn run(&self) -> Result<&Run> {
        self.entry.run.as_ref().ok_or_else(|| lacks(&self.key, "run"))
    }

    pub fn run_mut(&mut self) -> Result<&mut Run> {
        self.entry.run.as_mut().ok_or_else(|| lacks(&self.key, "run"))
    }

    pub fn event(&self) -> Result<&Event> {
        self.entry.event.as_ref().ok_or_else(|| lacks(&self.key, "event"))
    }

    pub fn event_mut(&mut self) -> Result<&mut Event> {
        self.entry.event.as_mut().ok_or_else(|| lacks(&self.key, "event"))
    }
}

fn lacks(key: &Key, part: &str) -> Error {
    Error::Damaged(format!("{}/{} has no {part}", key.partition, key.sort))
}

/// Entries with a run are listed apart, so that many filtered events cannot hide a few runs.
#[derive(Clone, Copy)]
pub enum EntryList {
    Runs,
    OtherEvents,
}

impl EntryList {
    /// The name of its partitions in the time index or, given a workflow, in the workflow index.
    pub fn name(self, workflow: Option<&str>) -> String {
        let list_name = match self {
            Self::Runs => "runs",
            Self::OtherEvents => "events",
        };
        workflow.map_or_else(|| list_name.to_owned(), |workflow| format!("{workflow}#{list_name}"))
    }
}

/// An entry's sort key in the lists, which tells enough to filter by without reading the entry.
pub struct ListKey<'a> {
    pub order: &'a str,
    pub workflow: &'a str,
    pub trigger: &'a str,
    /// A queued run's place, in the state index.
    pub place: &'a str,
}

impl<'a> ListKey<'a> {
    pub fn parse(sort: &'a str) -> Self {
        let mut parts = sort.split('#');
        let mut next = || parts.next().unwrap_or_default();
        Self { order: next(), workflow: next(), trigger: next(), place: next() }
    }

    /// What comes before it in the workflow index, so that a busy trigger cannot hide a quiet one.
    pub fn trigger_prefix(trigger: &str) -> String {
        format!("{trigger}#")
    }

    pub fn is_order(text: &str) -> bool {
        text.len() == ORDER_LEN && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}

impl Document for Entry {
    const FORMAT: u32 = 2;

    fn decode(body: &str, texts: &Texts) -> serde_json::Result<Self> {
        let mut entry = Self::decode(body)?;
        for (name, text) in texts {
            match (&mut entry.event, &**name) {
                (Some(event), PAYLOAD) => event.payload = Json::Inline(text.clone()),
                (Some(event), REQUEST) => event.request = Some(Json::Inline(text.clone())),
                _ => {}
            }
        }
        Ok(entry)
    }

    fn texts(&self) -> Texts {
        let Some(event) = self.event.as_ref().filter(|_| !self.is_brief) else { return Vec::new() };
        let named = [(PAYLOAD, Some(&event.payload)), (REQUEST, event.request.as_ref())];
        let inline = |(name, json): (&'static str, Option<&Json>)| {
            Some((name.into(), json?.inline()?.clone()))
        };
        named.into_iter().filter_map(inline).collect()
    }

    fn due(&self) -> Option<Timestamp> {
        self.due_work().map(|(_, at)| at)
    }

    fn wants_wake_up(&self) -> bool {
        self.run.as_ref().is_none_or(|run| run.lease.is_none())
    }

    fn tenant(&self) -> Tenant {
        // A cancelled run is wound up without waiting for a turn.
        let unfinished = self.run.as_ref().filter(|run| !run.status.is_final());
        match unfinished.and_then(|run| run.calls_next.clone()) {
            Some(receiver) => Tenant::Receiver(receiver),
            None => Tenant::Workflow(self.origin.workflow.clone()),
        }
    }

    fn expires(&self) -> Option<Timestamp> {
        self.expires()
    }

    fn places(&self) -> Vec<(Index, Key)> {
        if self.id().is_none() || self.is_brief {
            return Vec::new();
        }
        let position = self.event.as_ref().map_or(0, |event| event.position);
        let turn = self.origin.created_at.as_millisecond() / SHARD_TURN_MS + i64::from(position);
        let shard = turn.rem_euclid(LIST_SHARDS.into());
        let place = |name: &str, sort: &str| Key::new(format!("{name}#{shard}"), sort);
        let (workflow, trigger) = (&self.origin.workflow, &self.origin.trigger);
        let sort = format!("{}#{workflow}#{trigger}", self.arrival_order());
        let by_trigger = ListKey::trigger_prefix(trigger) + &sort;
        let list_name = if self.run.is_some() { EntryList::Runs } else { EntryList::OtherEvents };
        let mut places = vec![
            (Index::Time, place(&list_name.name(None), &sort)),
            (Index::Workflow, place(&list_name.name(Some(workflow)), &by_trigger)),
        ];
        // Most runs succeed, so those are found by time and cost no further index entry.
        let state = match (&self.run, &self.event) {
            (Some(run), _) => (run.status != Status::Succeeded).then(|| run.status.as_str()),
            (None, event) => event.as_ref().map(|event| event.outcome.as_str()),
        };
        places.extend(state.map(|state| match self.run.as_ref().and_then(Run::place) {
            Some(queued_at) => (Index::State, place(state, &format!("{sort}#{queued_at}"))),
            None => (Index::State, place(state, &sort)),
        }));
        places
    }
}

impl Txn<'_> {
    /// Reads the entry with this id, and depends on it.
    pub async fn entry(&mut self, id: &EntryId) -> Result<Option<KeyedEntry>> {
        for key in [keys::claim(&id.claim()), keys::later_entry(id)] {
            let was_read = self.has_read(&key);
            match self.get::<Entry>(&key).await? {
                Some(entry) if entry.id() == Some(id) => {
                    return Ok(Some(KeyedEntry { key, entry }));
                }
                _ if !was_read => self.forget(&key),
                _ => {}
            }
        }
        Ok(None)
    }

    /// The same with its payload and every step, for whoever shows or changes it.
    pub async fn whole_entry(&mut self, id: &EntryId) -> Result<Option<KeyedEntry>> {
        let mut keyed = self.entry_once_complete(id).await?;
        if let Some(run) = keyed.as_mut().and_then(|keyed| keyed.entry.run.as_mut()) {
            self.records.read_step_pages(run).await?;
        }
        Ok(keyed)
    }

    async fn entry_once_complete(&mut self, id: &EntryId) -> Result<Option<KeyedEntry>> {
        let key = match self.entry(id).await? {
            Some(keyed) if keyed.entry.is_brief => keyed.key,
            found => return Ok(found),
        };
        let (records, is_whole) = (self.records, |entry: &Entry| !entry.is_brief);
        let look = || async { Ok(records.peek::<Entry>(&key).await?.filter(is_whole)) };
        if records.watch_entry(id, (Duration::ZERO, WAIT_FOR_WHOLE), look).await.is_none() {
            let cause = "its run has begun, and is not yet recorded in full; try again";
            return Err(
                tripline_ports::Error::unavailable("could not read the event", cause).into()
            );
        }
        self.forget(&key);
        self.now = records.now();
        self.entry_at(&key).await
    }

    pub async fn entry_at(&mut self, key: &Key) -> Result<Option<KeyedEntry>> {
        Ok(self.get(key).await?.map(|entry| KeyedEntry { key: key.clone(), entry }))
    }
}

impl Records {
    pub async fn last_collected(&self, run: &RunId) -> Result<Option<Collected>> {
        let range = Range::first(keys::collected(run), 1).order(Order::Descending);
        Ok(self.peek_range(&range).await?.0.pop().map(|(_, item)| item))
    }

    /// A bucket's first items, in arrival order.
    pub async fn collected(&self, run: &RunId, at_most: usize) -> Result<Vec<Collected>> {
        let items = self.peek_all(&keys::collected(run), at_most).await?;
        Ok(items.into_iter().map(|(_, item)| item).collect())
    }

    pub async fn query_all(&self, index: Index, ranges: &[Range]) -> Result<Vec<Hit>> {
        let queries: Vec<_> = ranges.iter().map(|it| self.store.query_index(index, it)).collect();
        Ok(try_join_all(queries).await?.concat())
    }

    /// Every entry whose run has this status, or whose event this outcome, up to a bound.
    pub async fn all_in_state(&self, state: &str) -> Result<Vec<Hit>> {
        let ranges: Vec<_> = (0..LIST_SHARDS)
            .map(|shard| Range::first(format!("{state}#{shard}"), MAX_IN_STATE))
            .collect();
        self.query_all(Index::State, &ranges).await
    }
}
