//! Holds a check's new items until all of its pages are read, then queues them oldest first.
//!
//! Only their order is kept in memory. The items are in blobs, and come back a window at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tripline_records::Result;
use tripline_rules::screening::MAX_ITEMS;
use tripline_rules::{Outcome, PolledItem, Rank};

use super::check::{Checker, Halt};

pub(super) const PART_BYTES: usize = 4 * 1024 * 1024;
const WINDOW_BYTES: usize = 16 * 1024 * 1024;
/// What an item takes besides its payload.
const ITEM_OVERHEAD: usize = 300;
const MAX_NEW_ITEMS: usize = 1_000_000;
const MAX_NEW_BYTES: usize = 1024 * 1024 * 1024;
const TIME_TO_QUEUE: Duration = Duration::from_secs(30);
const QUEUED_AT_ONCE: usize = 495;
/// Items that are being queued are in a part's text, a window, a batch and its messages.
const COPIES: usize = 4;
/// What an item takes while all are put in order.
const RANK_BYTES: usize = 200;
/// Less than is left of a lease that has just been kept.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(20);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Staged {
    #[serde(rename = "sighting")]
    pub new: PolledItem,
    pub mark: Option<Value>,
}

impl Staged {
    fn bytes(&self) -> usize {
        self.new.item.payload.len() + ITEM_OVERHEAD
    }
}

/// Where a staged item is: its part, with the items still in memory as the last, and its position.
type Place = (usize, usize);

impl Checker<'_> {
    pub(super) fn stage(&mut self, staged: Staged) -> Result<(), Halt> {
        self.check.staged_items += 1;
        self.check.staged_bytes += staged.bytes();
        self.staged.push(staged);
        if self.check.staged_items > MAX_NEW_ITEMS || self.check.staged_bytes > MAX_NEW_BYTES {
            return Err(Halt::refused(
                "the new items are over the limit of 1,000,000 or 1 GB a check; narrow the source",
            ));
        }
        Ok(())
    }

    pub(super) fn staged_bytes(&self) -> usize {
        self.staged.iter().map(Staged::bytes).sum()
    }

    /// Moves the items in memory to a new part.
    pub(super) async fn save_staged(&mut self) -> Result<()> {
        if !self.staged.is_empty() {
            let part = serde_json::to_string(&self.staged)?.into();
            self.check.parts.push(self.poller.records.in_transit("checks", part, 0).await?);
            self.staged = Vec::new();
        }
        self.save_listed().await
    }

    pub(super) async fn emit(&mut self) -> Result<(), Halt> {
        // A checkpoint's items resume a run together only if they are queued together.
        let at_once = if self.listener.checkpoint { MAX_ITEMS } else { QUEUED_AT_ONCE };
        let is_small = self.check.parts.is_empty() && self.staged.len() <= at_once;
        if !is_small {
            self.save().await?;
        }
        self.make_room().await?;
        let order = self.order().await?;
        let mut rest = order.get(self.check.taken..).unwrap_or_default();
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|(_, size)| {
                bytes += size;
                bytes <= WINDOW_BYTES
            });
            let window;
            (window, rest) = rest.split_at(fitting.count().max(1));
            self.make_time(TIME_TO_QUEUE).await?;
            let mut items = self.fetch(window).await?.into_iter().peekable();
            while items.peek().is_some() {
                self.queue(items.by_ref().take(at_once).collect()).await?;
                if !is_small {
                    self.save().await?;
                    self.make_time(TIME_TO_QUEUE).await?;
                }
            }
        }
        self.drop_gone_values().await?;
        self.acknowledge().await
    }

    /// Exchanges the last page's room in memory for what queueing takes.
    async fn make_room(&mut self) -> Result<(), Halt> {
        self.keep_lease().await?;
        let in_hand = self.check.staged_bytes.min(WINDOW_BYTES + 2 * PART_BYTES);
        let ranks = RANK_BYTES * self.check.staged_items;
        let room = pin!(self.memory.resize(COPIES * in_hand + ranks + self.listed_so_far.bytes()));
        let patience = pin!(async { self.poller.records.clock.sleep(WAIT_FOR_ROOM).await });
        match select(room, patience).await {
            Either::Left(_) => Ok(()),
            Either::Right(_) => Err(Halt::OutOfTime),
        }
    }

    async fn part(&self, number: usize) -> Result<Vec<Staged>> {
        Ok(serde_json::from_str(&self.poller.records.load(&self.check.parts[number]).await?)?)
    }

    /// Each distinct item's place and size, oldest first. Items of one age stay as listed.
    async fn order(&mut self) -> Result<Vec<(Place, usize)>, Halt> {
        let (mut ranked, mut distinct) = (Vec::new(), BTreeSet::new());
        let mut add = |number: usize, part: &[Staged]| {
            for (position, staged) in part.iter().enumerate() {
                // Pages that shift while they are read list an item twice.
                if distinct.insert(staged.new.mark.name.clone()) {
                    ranked.push((Rank::of(&staged.new.age), (number, position), staged.bytes()));
                }
            }
        };
        for number in 0..self.check.parts.len() {
            self.keep_lease().await?;
            add(number, &self.part(number).await?);
        }
        add(self.check.parts.len(), &self.staged);
        ranked.sort_unstable();
        Ok(ranked.into_iter().map(|(_, place, bytes)| (place, bytes)).collect())
    }

    async fn fetch(&mut self, window: &[(Place, usize)]) -> Result<Vec<Staged>, Halt> {
        let wanted: BTreeMap<Place, usize> =
            window.iter().enumerate().map(|(turn, (place, _))| (*place, turn)).collect();
        let numbers: BTreeSet<_> = wanted.keys().map(|(number, _)| *number).collect();
        let mut found = BTreeMap::new();
        for number in numbers {
            self.keep_lease().await?;
            let in_memory = number == self.check.parts.len();
            let part = if in_memory { self.staged.clone() } else { self.part(number).await? };
            for (position, staged) in part.into_iter().enumerate() {
                found.extend(wanted.get(&(number, position)).map(|turn| (*turn, staged)));
            }
        }
        Ok(found.into_values().collect())
    }

    async fn queue(&mut self, batch: Vec<Staged>) -> Result<()> {
        let (mut items, mut seen) = (Vec::new(), Vec::new());
        for (position, Staged { new, mark }) in (0..).zip(batch) {
            items.push(tripline_rules::Item { position, ..new.item });
            seen.push(new.mark);
            self.marks.extend(mark);
        }
        // Lists sort by this time and then by position, so each batch must be later than the last.
        let origin = &mut self.arrival.origin;
        let after_last = tripline_rules::after(origin.created_at, Duration::from_micros(1));
        origin.created_at = self.poller.records.now().max(after_last);
        let obstacles = items.iter().filter_map(|item| item.obstacle.as_ref());
        let (taken, kept) =
            (items.len(), obstacles.filter(|it| it.outcome == Outcome::Paused).count());
        self.drop_replaced_values(&seen).await?;
        self.poller.intake.dispatch(&self.arrival, items).await?;
        self.mark_seen(seen).await?;
        self.check.taken += taken;
        self.check.kept += kept;
        Ok(())
    }
}
