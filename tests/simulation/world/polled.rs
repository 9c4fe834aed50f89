//! The system that polls read. It lists newest first, in pages. Any page may fail, hang, be empty or
//! be stale, and a failure may come with the status 200.
//!
//! Invariant: an item is never removed, but it may appear later than the time that it carries, and
//! it moves to the top when it changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_ports::{Ask, Clock, Contents, Failure, Listing, Polled, Severity, Source};

use super::process::Process;
use crate::ledger::{Item, Read};
use crate::scenario::{self, Modified, SERVICE, pick, secs};

/// By workflow.
#[derive(Default)]
pub struct Shelves(Mutex<BTreeMap<String, Shelf>>);

#[derive(Default)]
struct Shelf {
    /// Each item's revisions, oldest first, by the time and the serial of the last.
    items: BTreeMap<Place, Vec<Item>>,
    broken_until: Timestamp,
}

type Place = (Timestamp, u64);

impl Shelves {
    fn with<T>(&self, workflow: &str, work: impl FnOnce(&mut Shelf) -> T) -> T {
        work(self.0.lock().entry(workflow.to_owned()).or_default())
    }

    /// Adds an item, or a revision of one.
    pub fn put(&self, workflow: &str, dated: Timestamp, item: Item) {
        self.with(workflow, |shelf| {
            let earlier = shelf.items.extract_if(.., |_, all| all[0].id == item.id).next();
            let (place, mut revisions) = ((dated, item.serial), earlier.unwrap_or_default().1);
            revisions.push(item);
            shelf.items.insert(place, revisions);
        });
    }

    pub fn ids(&self, workflow: &str) -> Vec<String> {
        self.with(workflow, |shelf| shelf.items.values().map(|all| all[0].id.clone()).collect())
    }

    pub fn current(&self, workflow: &str, id: &str) -> Item {
        let find =
            |shelf: &mut Shelf| shelf.items.values().flatten().rfind(|it| it.id == id).cloned();
        self.with(workflow, find).expect("an item on the shelf")
    }

    pub fn break_until(&self, workflow: &str, time: Timestamp) {
        self.with(workflow, |shelf| shelf.broken_until = time);
    }

    fn list(
        &self,
        workflow: &str,
        since: Option<Timestamp>,
        below: Option<Place>,
        at_most: usize,
    ) -> Vec<(Place, Vec<Item>)> {
        self.with(workflow, |shelf| {
            (shelf.items.iter().rev())
                .filter(|(place, _)| below.is_none_or(|below| **place < below))
                .take_while(|((dated, _), _)| since.is_none_or(|since| since <= *dated))
                .take(at_most)
                .map(|(place, revisions)| (*place, revisions.clone()))
                .collect()
        })
    }
}

/// A cursor is a place, or `first`. After an empty page it is the same with a `-` more.
fn place_of(cursor: &str) -> Option<Place> {
    let (micros, serial) = cursor.trim_end_matches('-').split_once('_')?;
    let dated = Timestamp::from_microsecond(micros.parse().expect("a cursor"));
    Some((dated.expect("a cursor"), serial.parse().expect("a cursor")))
}

/// As `http` it answers with a body that names the next page. As `feed` it does its own paging.
pub struct Reader {
    pub process: Arc<Process>,
    pub kind: &'static str,
}

fn response(body: &Value) -> Listing {
    let (headers, body, address, session) = (json!({}), body.to_string(), Value::Null, Value::Null);
    let contents = Contents::Response { status: 200, headers, body, address, session };
    Listing { contents, next: None, memo: None }
}

impl Reader {
    fn failure(&self) -> Result<Listing, Failure> {
        let world = &self.process.world;
        if self.kind == "http" && world.chance(0.3) {
            let bodies =
                [r#"{"ok":false}"#, r#"{"error":"busy"}"#, r#"{"errors":["busy"],"list":null}"#];
            return Ok(response(&world.draw(|rng| pick(rng, &bodies)).parse().expect("JSON")));
        }
        let retry_after = world.chance(0.4).then(|| world.up_to(secs(40)));
        Err(Failure { retry_after, ..Failure::new(Severity::Transient, "the source failed") })
    }

    /// The revision that a stale read shows in place of the last. Only a time that has been seen
    /// can be told from a value that comes back, so it is one that has been an event.
    fn stale<'r>(&self, workflow: &str, revisions: &'r [Item]) -> Option<&'r Item> {
        let world = &self.process.world;
        let (last, earlier) = revisions.split_last()?;
        let older = earlier.iter().rfind(|it| it.updated_at < last.updated_at)?;
        let ledger = &world.oracle.lock().ledger;
        let [era] = &ledger.listening[workflow].eras[..] else { return None };
        let is_timed = matches!(
            era.edition.source,
            scenario::Source::Poll { modified: Some(Modified::Time), .. }
        );
        let was_seen = ledger.items.values().any(|item| item.serial == older.serial);
        (is_timed && was_seen && world.strikes(world.faults.stale_item)).then_some(older)
    }
}

#[async_trait]
impl Source for Reader {
    fn kind(&self) -> &'static str {
        self.kind
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let (process, world) = (&self.process, &self.process.world);
        let path = ask.input["url"].as_str().and_then(|url| url.strip_prefix(SERVICE));
        let path = path.expect("a read of the simulated system");
        let parts: Vec<_> = path.split('/').collect();
        let (workflow, cursor) = (parts[0], parts.get(2).copied().unwrap_or("first"));
        let cursor = ask.resume.as_ref().and_then(Value::as_str).unwrap_or(cursor);

        if world.strikes(world.faults.hanging_page) {
            world.trace(format_args!("p{} reads {path}, which hangs", process.id));
            process.sleep(ask.timeout).await;
            return Err(Failure::new(Severity::Transient, "the source timed out"));
        }
        let longest = if world.chance(0.1) { ask.timeout / 2 } else { Duration::from_millis(100) };
        process.sleep(world.up_to(longest)).await;
        let is_broken = world.shelves.with(workflow, |shelf| world.now() < shelf.broken_until);
        if world.strikes(if is_broken { 1.0 } else { world.faults.failing_page }) {
            world.trace(format_args!("p{} reads {path}, which fails", process.id));
            return self.failure();
        }

        let size =
            if world.strikes(world.faults.empty_page) { 0 } else { world.scenario.page_size };
        let shelved = world.shelves.list(workflow, ask.since, place_of(cursor), size);
        let next = (shelved.len() == size).then(|| match shelved.last() {
            Some(((dated, serial), _)) => format!("{}_{serial}", dated.as_microsecond()),
            None => format!("{cursor}-"),
        });
        let (mut page, mut hidden) = (Vec::new(), Vec::new());
        for ((dated, serial), revisions) in &shelved {
            let stale = self.stale(workflow, revisions);
            hidden.extend(stale.map(|_| *serial));
            page.push((*dated, stale.or(revisions.last()).expect("a revision")));
        }
        let listed = page.iter().map(|(_, item)| item.serial).collect();
        let read = Read { workflow: workflow.to_owned(), at: world.now(), listed, hidden };
        let (id, since, is_baseline) = (process.id, ask.since, ask.is_baseline);
        world.trace(format_args!("p{id} reads {read:?} {since:?} {is_baseline}, next {next:?}"));
        world.oracle.lock().ledger.reads.push(read);
        process.sleep(world.up_to(longest)).await;

        if self.kind == "http" {
            let items: Vec<_> = page.into_iter().map(|(_, item)| item).collect();
            return Ok(response(&json!({"list": items, "next": next})));
        }
        let polled = |(dated, item): (Timestamp, &Item)| Polled {
            json: json!(item).to_string(),
            date: Some(dated),
            ..Polled::default()
        };
        let contents = Contents::Items(page.into_iter().map(polled).collect());
        Ok(Listing { contents, next: next.map(Value::from), memo: None })
    }
}
