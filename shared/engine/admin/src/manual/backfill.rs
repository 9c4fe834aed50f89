//! Starts a schedule's past times.
//!
//! Invariant: no time runs twice. A time's claim says that it has run, and where a claim may have
//! been forgotten, the backfill is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tripline_ports::Key;
use tripline_records::{Error, Result, keys};
use tripline_rules::{
    Backfills, Coverage, Entry, Item, Level, RETENTION, WorkflowRecord, after, until,
};
use tripline_runtime::arrival::Target;
use tripline_runtime::schedule::items;
use tripline_runtime::timers::schedule_of;
use tripline_schedule::Schedule;

use super::Manual;
use crate::triggers::{check_listening, listener};
use crate::wire::{Backfill, Backfilled};

const MAX_TIMES: usize = 10_000;
/// How long the answer waits for outcomes.
const PATIENCE: Duration = Duration::from_secs(10);
const WATCHED_AT_ONCE: usize = 100;
const UNDECIDED: &str = "accepted";

fn times_in(schedule: &Schedule, range: &Backfill, now: Timestamp) -> Result<Vec<Timestamp>> {
    let to = range.to.min(now);
    if range.from > to {
        return Err(Error::invalid("`from` must be in the past, and no later than `to`"));
    }
    let following =
        |time: &Timestamp| schedule.next(time.checked_add(SignedDuration::from_secs(1)).ok()?);
    let times = std::iter::successors(schedule.next(range.from), following);
    let times: Vec<_> = times.take_while(|time| *time <= to).take(MAX_TIMES + 1).collect();
    if times.len() > MAX_TIMES {
        return Err(Error::invalid("a backfill takes 10,000 times at most; narrow the range"));
    }
    Ok(times)
}

fn claim_key(item: &Item) -> Key {
    keys::claim(&item.id.0.claim())
}

/// `places` are the entries at the item's claim key and at its later key.
fn outcome_of(item: &Item, places: &[Option<Entry>]) -> &'static str {
    let mut events = places.iter().flatten().filter_map(|entry| entry.event.as_ref());
    match events.find(|event| event.id == item.id) {
        Some(event) => event.outcome.as_str(),
        None if places.iter().flatten().any(|entry| entry.claim.is_some()) => "duplicate",
        None => UNDECIDED,
    }
}

impl Manual {
    /// Hands the trigger each of a schedule's past times that has not had a run.
    pub async fn backfill(
        &self,
        workflow: &str,
        name: &str,
        range: &Backfill,
    ) -> Result<Backfilled> {
        let record = self.records.existing_workflow(workflow).await?;
        let (listener, live) = listener(&record, name)?;
        let target = Target::live(&self.records, &record, live, name).await?;
        let arrival = target.arrival(&self.records).await?;
        let vars = self.records.vars_of(arrival.file).await?;
        let schedule =
            schedule_of(listener, arrival.trigger, &vars)?.filter(|_| listener.poll_ms.is_none());
        let schedule =
            schedule.ok_or_else(|| Error::invalid(format!("`{name}` is not a schedule")))?;
        check_listening(&record, listener, "nothing can be backfilled")?;
        let now = target.origin.created_at;
        let times = times_in(&schedule, range, now)?;

        let (delivery, mut all) = (self.records.nonce(), Vec::new());
        for time in &times {
            all.extend(items(&arrival, *time, &delivery)?.into_iter().map(|item| (*time, item)));
        }
        let claims: Vec<_> = all.iter().map(|(_, item)| claim_key(item)).collect();
        // A claim that has run out still says that the time has had its run.
        let has_run = |first: Option<Entry>| first.is_some_and(|first| first.claim.is_some());
        let mut have_run = self.records.peek_many(&claims).await?.into_iter().map(has_run);
        all.retain(|_| have_run.next() == Some(false));
        let twin = |item: &Item| item.twin_claim(&target.origin).map(|twin| keys::claim(&twin));
        let twins: Vec<_> = all.iter().filter_map(|(_, item)| twin(item)).collect();
        let mut have_run = self.records.peek_many(&twins).await?.into_iter().map(has_run);
        all.retain(|(_, item)| twin(item).is_none() || have_run.next() == Some(false));
        let (open, mut all): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        self.refuse_forgotten(&record, name, &open).await?;
        // They are listed, queued and collected in this order.
        (0..).zip(&mut all).for_each(|(position, item)| item.position = position);

        let mut counts = Backfilled {
            times: times.len() as u32,
            queued: all.len() as u32,
            already_run: (claims.len() - all.len()) as u32,
            outcomes: BTreeMap::new(),
        };
        if let Some((from, to)) = open.first().zip(open.last()).filter(|_| !range.dry_run) {
            let add = |stored: Option<Backfills>| {
                let mut backfills = stored.unwrap_or_default();
                backfills.add(*from..=*to, now);
                Some(backfills)
            };
            self.records.update(&Key::new(keys::backfills(&record.id), name), add).await?;
            self.intake.dispatch(&arrival, all.clone()).await?;
            let message = format!("Backfilled {} times, {from} to {to}", counts.queued);
            self.log.write(&record, name, Level::Info, &message).await;
            counts.outcomes = self.await_outcomes(&all).await;
        }
        Ok(counts)
    }

    /// `unclaimed` are times that no claim says have run, oldest first.
    async fn refuse_forgotten(
        &self,
        record: &WorkflowRecord,
        name: &str,
        unclaimed: &[Timestamp],
    ) -> Result<()> {
        let now = self.records.now();
        if unclaimed.first().is_none_or(|oldest| now < after(*oldest, RETENTION)) {
            return Ok(());
        }
        let mut coverage = Coverage { first_published: now, remember: Duration::MAX };
        for version in self.records.all_versions(&record.id).await? {
            if let Some(trigger) = self.records.file(&version.file).await?.workflow.listener(name) {
                coverage.first_published = coverage.first_published.min(version.published_at);
                coverage.remember = coverage.remember.min(trigger.remember);
            }
        }
        let key = Key::new(keys::backfills(&record.id), name);
        let backfills: Backfills = self.records.peek(&key).await?.unwrap_or_default();
        let mut doubtful =
            unclaimed.iter().filter(|time| backfills.may_have_run(**time, coverage, now));
        let Some(first) = doubtful.next() else { return Ok(()) };
        let last = doubtful.next_back().unwrap_or(first);
        Err(Error::conflict(format!(
            "it can no longer be told which of the times from {first:.0} to {last:.0} have run, \
             so nothing was started; backfill a range that leaves those out, or run them by hand"
        )))
    }

    /// The items are queued already, so one that cannot be seen in time is still `accepted`.
    async fn await_outcomes(&self, items: &[Item]) -> BTreeMap<String, u32> {
        let give_up_at = after(self.records.now(), PATIENCE);
        let mut counts = BTreeMap::new();
        for batch in items.chunks(WATCHED_AT_ONCE) {
            let all_decided = || async {
                Ok(Some(self.outcomes(batch).await?).filter(|it| !it.contains(&UNDECIDED)))
            };
            let (patience, mut outcomes) = (until(give_up_at, self.records.now()), None);
            if !patience.is_zero() {
                outcomes = match self.records.watch(patience, all_decided).await {
                    None => self.outcomes(batch).await.ok(),
                    decided => decided,
                };
            }
            for outcome in outcomes.unwrap_or_else(|| vec![UNDECIDED; batch.len()]) {
                *counts.entry(outcome.to_owned()).or_default() += 1;
            }
        }
        counts
    }

    async fn outcomes(&self, items: &[Item]) -> Result<Vec<&'static str>> {
        let keys: Vec<_> = items
            .iter()
            .flat_map(|item| [claim_key(item), keys::later_entry(&item.id.0)])
            .collect();
        let entries = self.records.peek_many::<Entry>(&keys).await?;
        Ok(items.iter().zip(entries.chunks(2)).map(|(item, it)| outcome_of(item, it)).collect())
    }
}
