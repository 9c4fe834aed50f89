//! What has been sent, and what has been committed, for the checks to look things up in.
//!
//! Invariant: records are read as plain JSON. None of the engine's own types or rules judge it.

mod facts;
mod holds;
mod listening;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use facts::{ConnectionCall, Execution, Item, Read, Rotation, Sent, StepCall, Way};
use futures::FutureExt;
use holds::Holds;
pub use holds::Request;
use jiff::Timestamp;
pub use listening::{Era, Listening, Span};
pub use records::{Commit, Entry, Event, StepRecord, Transition, kind};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tripline_ports::{Blobs, Change};

use crate::scenario::{CHECKPOINT, CHILD, EDITION_STEP, Edition, Flow, Scenario, Source};
use tripline_memory::MemoryBlobs;

/// How an event was last taken through its trigger. A retry on the live version leaves it alone.
pub struct Decision {
    pub edition: Edition,
    /// What the event shares with its copies, if it can have any.
    pub identity: Option<String>,
}

pub struct Ledger {
    pub scenario: Arc<Scenario>,
    blobs: Arc<MemoryBlobs>,
    /// By serial.
    pub sent: BTreeMap<u64, Sent>,
    pub reads: Vec<Read>,
    /// Each list that the var was given.
    pub lists: Vec<Vec<u64>>,
    /// From when each publish or rollback was asked for, until it was answered.
    pub publishes: Vec<std::ops::Range<Timestamp>>,
    pub rotations: Vec<Rotation>,
    pub holds: Holds,
    /// By name.
    pub executions: BTreeMap<String, Execution>,
    pub prioritized: BTreeSet<String>,
    /// The serials of the items whose message has had a last try.
    pub last_tried: BTreeSet<u64>,
    /// The serials of the items whose message has been moved to the dead-letter queue.
    pub dead_letters: BTreeSet<u64>,
    /// The payload with which each event was first queued, as a brief entry leaves that out.
    queued: BTreeMap<String, Value>,
    /// Each file's edition, by its hash.
    files: BTreeMap<String, usize>,
    /// By workflow.
    pub listening: BTreeMap<String, Listening>,
    pub events: BTreeMap<String, Arc<Entry>>,
    pub runs: BTreeMap<String, Arc<Entry>>,
    /// The runs of [`CHILD`], which are not among those.
    pub children: BTreeMap<String, Entry>,
    /// By event.
    pub items: BTreeMap<String, Item>,
    /// By event.
    pub decisions: BTreeMap<String, Decision>,
    /// The events that say they were collected, by run.
    pub collected: BTreeMap<String, Vec<String>>,
}

impl Ledger {
    pub fn new(scenario: Arc<Scenario>, blobs: Arc<MemoryBlobs>) -> Self {
        Self {
            scenario,
            blobs,
            sent: BTreeMap::new(),
            reads: Vec::new(),
            lists: Vec::new(),
            publishes: Vec::new(),
            rotations: Vec::new(),
            holds: Holds::default(),
            executions: BTreeMap::new(),
            prioritized: BTreeSet::new(),
            last_tried: BTreeSet::new(),
            dead_letters: BTreeSet::new(),
            queued: BTreeMap::new(),
            files: BTreeMap::new(),
            listening: BTreeMap::new(),
            events: BTreeMap::new(),
            runs: BTreeMap::new(),
            children: BTreeMap::new(),
            items: BTreeMap::new(),
            decisions: BTreeMap::new(),
            collected: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, at: Timestamp, informed_at: Timestamp, changes: &[Change]) -> Commit {
        let mut commit = Commit { at, informed_at, ..Commit::default() };
        for change in changes {
            match change {
                Change::Put(record, _) if kind(&record.key) == "event" => {
                    let mut entry: Entry = serde_json::from_str(&record.body).expect("an entry");
                    if entry.workflow == CHILD {
                        self.children.extend(entry.run_id.clone().map(|run| (run, entry)));
                        continue;
                    }
                    if let Some(event) = entry.event.as_mut().filter(|it| it.payload.is_null()) {
                        let text = record.texts.iter().find(|(name, _)| name == "payload");
                        event.payload = match text {
                            None if entry.is_brief => self.queued[&event.id].clone(),
                            text => text.expect("a payload").1.as_ref().into(),
                        };
                    }
                    for page in entry.step_pages.iter().rev() {
                        let id = &entry.run_id.as_ref().expect("a run")["run_".len()..];
                        let blob = json!({"blob": format!("entries/{id}/{page}")});
                        entry.steps.splice(..0, self.load::<Vec<StepRecord>>(&blob));
                    }
                    commit.entries.push(self.note_entry(Entry { written_at: at, ..entry }));
                }
                Change::Put(record, _) => {
                    commit.written.push((record.key.clone(), record.body.parse().expect("JSON")));
                }
                Change::Add { key, .. } => commit.written.push((key.clone(), Value::Null)),
                Change::Delete(..) | Change::Check(..) => {}
            }
        }
        for (key, file) in commit.written("file") {
            let text = self.text(&file["text"]);
            let number = text.split_once(EDITION_STEP).and_then(|(_, rest)| rest[..1].parse().ok());
            let hash = key.partition.trim_start_matches("file#").to_owned();
            self.files.insert(hash, number.expect("an edition's number"));
        }
        for (key, workflow) in commit.written("workflow").filter(|(key, _)| key.sort != CHILD) {
            let file = workflow["live"]["file"].as_str().expect("a live version");
            let edition = self.scenario.flow(&key.sort).editions[self.files[file]];
            let listening = self.listening.entry(key.sort.clone()).or_default();
            listening.note_workflow(at, workflow, edition);
        }
        for (key, state) in commit.written("poll") {
            let owner = self.listening.values_mut().find(|it| key.partition.ends_with(&it.id));
            owner.expect("the poll's workflow").note_check(at, state);
        }
        commit.written("gate").for_each(|(_, gate)| self.holds.note_gate(at, gate));
        commit
    }

    fn note_entry(&mut self, entry: Entry) -> Transition {
        let after = Arc::new(entry);
        let mut before = after.run_id.clone().and_then(|run| self.runs.insert(run, after.clone()));
        if let Some(event) = &after.event {
            before = self.events.insert(event.id.clone(), after.clone());
            if before.is_none() {
                self.items.insert(event.id.clone(), self.load(&event.payload));
            }
            if before.as_ref().is_none_or(|before| before.real_run().is_none()) {
                self.decisions.insert(event.id.clone(), self.decision(&after, event));
            }
            if let Some(run) = after.real_run().filter(|_| event.outcome == "collected") {
                let events = self.collected.entry(run.clone()).or_default();
                if !events.contains(&event.id) {
                    events.push(event.id.clone());
                }
            }
        }
        Transition { before, after }
    }

    /// A replay evaluates a webhook's `id` again, and otherwise keeps the id that the event had.
    fn decision(&self, entry: &Entry, event: &Event) -> Decision {
        let (edition, item) = (*self.edition(entry), &self.items[&event.id]);
        let is_hook = edition.source == Source::Webhook || entry.trigger == CHECKPOINT;
        let (workflow, trigger) = (&entry.workflow, &entry.trigger);
        let identity = match (self.decisions.get(&event.id), item.scheduled_at) {
            _ if entry.supplied.is_some() => None,
            (_, Some(time)) => Some(format!("{workflow}/{trigger}/{time}")),
            (Some(earlier), _) if !is_hook || edition.id.is_none() => earlier.identity.clone(),
            _ => self.delivered_as(&self.sent[&item.serial], &edition).filter(|_| is_hook),
        };
        Decision { edition, identity }
    }

    /// What an item shares with its copies when it is delivered to a webhook of this edition.
    pub fn delivered_as(&self, sent: &Sent, edition: &Edition) -> Option<String> {
        let Sent { workflow, trigger, item, .. } = sent;
        match edition.id {
            Some(field) => Some(format!("{workflow}/{trigger}/{}", item.id(field))),
            None if self.scenario.flow(workflow).sends_key => {
                Some(format!("{workflow}/{trigger}/header {}", item.id))
            }
            None => None,
        }
    }

    fn items_of(&self, body: &str) -> Vec<Value> {
        let mut envelope: Value = body.parse().expect("JSON");
        if let Some(stored) = envelope["message"].get("freight") {
            envelope = self.load(stored);
        }
        envelope["message"]["parcel"]["items"].as_array().expect("items").clone()
    }

    pub fn note_queued(&mut self, body: &str) {
        for mut item in self.items_of(body) {
            let id = item["id"].as_str().expect("an id").to_owned();
            self.queued.entry(id).or_insert(item["payload"].take());
        }
    }

    /// Notes the items of a message that has a last try, in its place or after it was moved.
    pub fn note_last_try(&mut self, body: &str, is_moved: bool) {
        for item in self.items_of(body) {
            let serial = self.load::<Item>(&item["payload"]).serial;
            self.last_tried.insert(serial);
            self.dead_letters.extend(is_moved.then_some(serial));
        }
    }

    /// Reads what a record holds as text, or as the name of a blob.
    fn text(&self, json: &Value) -> String {
        let Some(name) = json["blob"].as_str() else {
            return json.as_str().expect("JSON text").to_owned();
        };
        let blob = self.blobs.get(name).now_or_never().and_then(|blob| blob.ok()?);
        String::from_utf8(blob.expect("a record names a blob that exists").into()).expect("text")
    }

    pub fn load<T: DeserializeOwned>(&self, json: &Value) -> T {
        serde_json::from_str(&self.text(json)).expect("JSON")
    }

    pub fn flow(&self, entry: &Entry) -> &Flow {
        self.scenario.flow(&entry.workflow)
    }

    pub fn edition(&self, entry: &Entry) -> &Edition {
        &self.flow(entry).editions[self.files[&entry.file]]
    }

    /// The entry's own item or, for a bucket's run, its last.
    pub fn item(&self, entry: &Entry) -> Option<&Item> {
        let last = || self.collected.get(entry.run_id.as_ref()?)?.last();
        self.items.get(entry.event.as_ref().map(|event| &event.id).or_else(last)?)
    }

    /// What the entry's event shares with its copies, and until when it keeps them out once used.
    pub fn claim(&self, entry: &Entry) -> Option<(String, Timestamp)> {
        let Decision { edition, identity } = &self.decisions[&entry.event.as_ref()?.id];
        Some((identity.clone()?, entry.created_at + edition.remember))
    }

    pub fn children_of(&self, run: &str) -> impl Iterator<Item = &Entry> {
        self.children.values().filter(move |child| child.parent["run"] == run)
    }

    pub fn each_event(&self) -> impl Iterator<Item = (&Entry, &Event, &Item)> {
        self.events.iter().filter_map(|(id, it)| Some((&**it, it.event.as_ref()?, &self.items[id])))
    }
}
