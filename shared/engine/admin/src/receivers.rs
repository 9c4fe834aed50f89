//! Holds and releases workflows and connections, and lists the receivers that are in trouble.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::{Map, Value};
use tripline_ports::{Index, Key, Range};
use tripline_records::{Error, RECEIVER_LIST, Records, Result};
use tripline_rules::{Gate, Holds, Limits, MAX_CONCURRENCY, Subject};
use tripline_runtime::gates::{Gates, HOLD_GRACE};
use tripline_workflow::Rate;

use crate::wire::{Page, Paging, ReceiverView, ReleaseOptions};

#[derive(Clone)]
pub struct Receivers {
    pub(crate) records: Arc<Records>,
    pub(crate) gates: Gates,
}

pub(crate) fn parse_rate(text: Option<&str>) -> Result<Option<Rate>> {
    text.map(str::parse).transpose().map_err(|error| Error::invalid(format!("`rate`: {error}")))
}

/// Takes `rate` and `concurrency` out of a connection's fields. The command line sends both as text.
pub(crate) fn take_limits(fields: &mut Map<String, Value>) -> Result<Limits> {
    let mut take = |name| match fields.shift_remove(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let read = |text: String| {
        let count = text.parse().ok().filter(|count| (1..=MAX_CONCURRENCY).contains(count));
        count.ok_or_else(|| Error::invalid("`concurrency` must be a number from 1 to 1,000"))
    };
    Ok(Limits::new(
        parse_rate(take("rate").as_deref())?,
        take("concurrency").map(read).transpose()?,
    ))
}

impl Receivers {
    /// Returns once no process can begin another call.
    pub(crate) async fn hold(&self, subject: &Subject) -> Result<()> {
        self.gates.edit(subject, |gate, now| gate.holds.hold(now)).await?;
        self.records.outlast_caches(self.records.now()).await;
        self.records.clock.sleep(HOLD_GRACE).await;
        Ok(())
    }

    pub(crate) async fn release(&self, subject: &Subject, options: &ReleaseOptions) -> Result<()> {
        let pace = parse_rate(options.rate.as_deref())?;
        self.gates.edit(subject, |gate, now| gate.release(pace, now)).await
    }

    pub(crate) async fn holds(&self, subject: &Subject) -> Result<Holds> {
        let gate = self.records.peek::<Gate>(&tripline_records::keys::gate(&subject.id)).await?;
        Ok(gate.map(|gate| gate.holds).unwrap_or_default())
    }

    /// Nothing could release its runs afterwards, and to release them unasked would make their calls.
    pub(crate) async fn refuse_if_held(&self, subject: &Subject) -> Result<()> {
        match self.holds(subject).await?.held_since() {
            Some(_) => Err(Error::conflict(format!(
                "{subject} is held; release it first, after cancelling the runs that are not to go on"
            ))),
            None => Ok(()),
        }
    }

    /// A connection that has been set or deleted has other limits, and is worth testing at once.
    pub(crate) async fn reconnected(&self, name: &str, limits: Limits) -> Result<()> {
        let update = |gate: &mut Gate, now| {
            gate.limits = limits;
            gate.breaker.move_probe(now);
        };
        let subject = Subject::connection(name);
        self.gates.edit(&subject, update).await?;
        self.gates.end_back_offs(&subject.id).await
    }

    pub async fn list(&self, paging: &Paging) -> Result<Page<ReceiverView>> {
        let range = Range::first(RECEIVER_LIST, paging.size()? + 1).above(paging.position()?);
        let mut hits = self.records.store.query_index(Index::State, &range).await?;
        let has_more = hits.len() == range.limit;
        hits.truncate(range.limit - 1);
        let next = hits.last().filter(|_| has_more).map(|hit| hit.sort.clone());
        let keys: Vec<Key> = hits.into_iter().map(|hit| hit.key).collect();
        let gates = self.records.peek_many::<Gate>(&keys).await?;
        let views: Vec<_> = gates.into_iter().flatten().map(|gate| self.view(gate)).collect();
        Ok(Page { items: try_join_all(views).await?.into_iter().flatten().collect(), next })
    }

    async fn view(&self, gate: Gate) -> Result<Option<ReceiverView>> {
        let Some(state) = gate.closure() else { return Ok(None) };
        Ok(Some(ReceiverView {
            state,
            since: gate.closed_since(),
            waiting: self.gates.count_waiters(&gate.subject.id).await?,
            error: gate.breaker.down().map(|trouble| trouble.cause.clone()),
            next_try_at: gate.next_probe(self.records.now()),
            kind: gate.subject.kind,
            name: gate.subject.name,
        }))
    }
}
