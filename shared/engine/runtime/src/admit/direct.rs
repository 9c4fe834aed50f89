//! Decides an event within the request that brought it, and starts its run with no message.
//!
//! Only a host that is one process can. The entry's commit is then what makes the event durable.
//! Whatever could hold a sender up, or overtake an earlier event, goes by the queue instead.
//!
//! Invariant: a run that is leased here has no due time. A restart finds it among those that are
//! running, and if its task ends early, it is given one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tripline_ports::{Background, Change, Condition, Lane};
use tripline_records::{Deadline, INLINE_BYTES, Records, Result, WakeUp, keys};
use tripline_rules::{EntryId, Item, Lease, Outcome};

use super::{AdmitMode, Admitted, Direct};
use crate::arrival::Arrival;
use crate::intake::Decision;

/// How many events may be decided, or have their runs worked on, at once. One workflow gets half.
const PLACES: usize = 512;
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Places {
    records: Arc<Records>,
    background: Arc<dyn Background>,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    all: usize,
    by_workflow: BTreeMap<String, usize>,
}

struct Place {
    places: Arc<Places>,
    workflow: String,
}

/// Sees to it that an entry's run goes on, should it be dropped before it is `released`.
struct Charge(Option<(Place, EntryId)>);

impl Places {
    pub(crate) fn new(records: Arc<Records>, background: Arc<dyn Background>) -> Arc<Self> {
        Arc::new(Self { records, background, taken: Mutex::default() })
    }

    fn take(self: &Arc<Self>, workflow: &str) -> Option<Place> {
        let mut taken = self.taken.lock();
        let held = taken.by_workflow.get(workflow).copied().unwrap_or(0);
        if Lane::allowance(held, PLACES - taken.all) == 0 {
            return None;
        }
        taken.all += 1;
        taken.by_workflow.insert(workflow.to_owned(), held + 1);
        Some(Place { places: self.clone(), workflow: workflow.to_owned() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.places.taken.lock();
        taken.all -= 1;
        match taken.by_workflow.get_mut(&self.workflow) {
            Some(held @ 2..) => *held -= 1,
            _ => drop(taken.by_workflow.remove(&self.workflow)),
        }
    }
}

impl Charge {
    fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let Some((place, id)) = self.0.take() else { return };
        place.places.background.clone().spawn(Box::pin(async move {
            let records = &place.places.records;
            while let Err(error) = records.retrying(|| time_lease(records, &id)).await {
                tracing::debug!(%error, "could not give an interrupted run its due time yet");
                records.clock.sleep(RETRY).await;
            }
        }));
    }
}

/// Has the entry's run, if it is leased, woken when that lease ends.
async fn time_lease(records: &Records, id: &EntryId) -> Result<()> {
    // A commit that was abandoned may still be under way, and this one waits its turn behind it.
    records.store.write(vec![Change::Check(keys::claim(&id.claim()), Condition::Any)]).await?;
    let mut txn = records.txn();
    let Some(mut keyed) = txn.entry(id).await? else { return Ok(()) };
    let Some(lease) = keyed.entry.run.as_mut().and_then(|run| run.lease.as_mut()) else {
        return Ok(());
    };
    lease.timed_by_message = false;
    records.put_entry(&mut txn, &mut keyed).await?;
    txn.commit().await?;
    records.send_wake_ups(Vec::from_iter(WakeUp::of(&keyed.key, &keyed.entry))).await
}

impl Direct {
    /// Returns once every item is durable: queued, or decided. In that case it may know the decision.
    pub async fn submit(
        &self,
        arrival: &Arrival<'_>,
        items: Vec<Item>,
    ) -> Result<Option<Decision>> {
        if let [item] = items.as_slice()
            && let Some(place) = self.place_for(arrival, item).await?
        {
            match self.decide(arrival, item, place).await {
                Ok(decision) => return Ok(decision),
                Err(error) => tracing::debug!(%error, "an event is queued, to be decided later"),
            }
        }
        // Boxed, so that a plain request's task stays small.
        Box::pin(self.intake.dispatch(arrival, items)).await.map(|()| None)
    }

    async fn place_for(&self, arrival: &Arrival<'_>, item: &Item) -> Result<Option<Place>> {
        let Some(places) = &self.places else { return Ok(None) };
        let bytes = item.payload.len().max(arrival.request.as_deref().map_or(0, str::len));
        let is_quick = arrival.trigger.enrich.is_empty()
            && bytes <= INLINE_BYTES
            && !self.runner.gates.is_crowded(&arrival.origin.workflow_id);
        if !is_quick || self.intake.has_queued_rivals(arrival, item).await? {
            return Ok(None);
        }
        Ok(places.take(&arrival.origin.workflow))
    }

    async fn decide(
        &self,
        arrival: &Arrival<'_>,
        item: &Item,
        place: Place,
    ) -> Result<Option<Decision>> {
        let background = place.places.background.clone();
        let charge = Charge(Some((place, item.id.0.clone())));
        let lease = Lease { timed_by_message: true, ..self.lifecycle.lease(arrival.file) };
        let admitting = Box::pin(self.admitter.admit(arrival, item, AdmitMode::Leased(&lease)));
        let (keyed, revision) = match admitting.await? {
            Admitted::Recorded(keyed, revision) => (keyed, revision),
            // The commit that decided it may be one of this very admission's.
            Admitted::Known(_) => return Ok(None),
            Admitted::Nothing | Admitted::Overtaken => {
                charge.release();
                return Ok(None);
            }
        };
        // A checkpoint's event may be about to resume a run.
        let event = Some(keyed.event()?).filter(|event| event.outcome != Outcome::NoListener);
        let decision = event.map(|event| Decision::on(event, &keyed.entry));
        if keyed.entry.run.as_ref().is_none_or(|run| run.lease.is_none()) {
            charge.release();
            return Ok(decision);
        }
        let runner = self.runner.clone();
        background.spawn(Box::pin(async move {
            match runner.drive(keyed, revision, None, Deadline(None)).await {
                Ok(()) => charge.release(),
                Err(error) => tracing::error!(%error, "a run will go on when its lease ends"),
            }
        }));
        Ok(decision)
    }
}
