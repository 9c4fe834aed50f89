//! Prints a list's rows as they come and as they change.
//!
//! A row is listed under the time that it was accepted, but appears only once it is decided, so new
//! rows can turn up behind the newest. Each poll therefore goes back over rows that it has seen.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tripline_engine::wire::{Page, Paging};

use crate::client::Client;
use crate::output::{Format, cell, note, stream};

const PAUSE: Duration = Duration::from_millis(500);
/// A poll reads at least this many rows, and every row within this span before the newest.
type Lookback = (usize, Duration);
const NEAR: Lookback = (20, Duration::from_secs(5));
const FAR: Lookback = (200, Duration::from_secs(300));
const FAR_EVERY: Duration = Duration::from_secs(10);
const ROWS_REMEMBERED: usize = 2_000_000;

pub trait Row: Serialize + DeserializeOwned {
    fn id(&self) -> &str;
    fn at(&self) -> Timestamp;
    /// A row is printed again when this changes.
    fn state(&self) -> &'static str;
    fn cells(&self) -> [String; 6];
}

#[derive(Default)]
struct Printed {
    states: HashMap<String, &'static str>,
    oldest_first: VecDeque<String>,
}

impl Printed {
    fn is_new(&mut self, row: &impl Row) -> bool {
        let earlier = self.states.insert(row.id().to_owned(), row.state());
        if earlier.is_none() {
            self.oldest_first.push_back(row.id().to_owned());
        }
        if self.oldest_first.len() > ROWS_REMEMBERED {
            self.oldest_first.pop_front().map(|id| self.states.remove(&id));
        }
        earlier != Some(row.state())
    }
}

struct Follower<'a> {
    client: Client,
    list: &'a str,
    filter: Value,
    /// The start, or the time of the newest row if that is later.
    newest: Timestamp,
}

impl Follower<'_> {
    /// Oldest first.
    async fn poll<T: Row>(&mut self, (least, span): Lookback) -> Result<Vec<T>> {
        let paging = Paging { limit: Some(least), cursor: None };
        let Page::<T> { mut items, next } =
            self.client.page(&[self.list], &self.filter, &paging).await?;
        if next.is_some() {
            let asked = serde_json::from_value(self.filter["since"].clone()).unwrap_or(None);
            let mut filter = self.filter.clone();
            filter["since"] = json!(asked.max(self.newest.checked_sub(span).ok()));
            let rest = Paging { limit: None, cursor: next };
            items.extend(self.client.list(&[self.list], &filter, rest).await?.items);
        }
        self.newest = items.iter().map(T::at).fold(self.newest, Timestamp::max);
        items.reverse();
        Ok(items)
    }
}

/// Begins with the newest `first.limit` rows, and ends only when nobody reads its output any more.
pub async fn follow<T: Row>(
    list: &str,
    filter: &impl Serialize,
    first: Paging,
    format: Format,
) -> Result<()> {
    let first = first.limit.unwrap_or_default();
    let (client, mut filter) = (Client::connect()?, serde_json::to_value(filter)?);
    filter.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
    let mut follower = Follower { client, list, filter, newest: Timestamp::now() };
    let mut rows: Vec<T> = follower.poll((FAR.0.max(first).min(1000), FAR.1)).await?;
    let (mut printed, mut polled_far, mut failing) = (Printed::default(), Instant::now(), false);
    for row in rows.drain(..rows.len().saturating_sub(first)) {
        printed.is_new(&row);
    }
    note(&format!("Following {list}; stop with Ctrl+C."));
    loop {
        for row in rows.drain(..).filter(|row| printed.is_new(row)) {
            let text = || row.cells().map(|text| cell(&text)).join("  ");
            if !stream(&if format.json { serde_json::to_string(&row)? } else { text() })? {
                return Ok(());
            }
        }
        tokio::time::sleep(PAUSE).await;
        let is_far = polled_far.elapsed() >= FAR_EVERY;
        match follower.poll(if is_far { FAR } else { NEAR }).await {
            Ok(found) => (rows, failing) = (found, false),
            Err(error) if !std::mem::replace(&mut failing, true) => {
                note(&format!("warning: {error:#} (still trying)"));
            }
            Err(_) => {}
        }
        if is_far {
            polled_far = Instant::now();
        }
    }
}
