//! Fires a schedule.
//!
//! Invariant: a fire's event and its timer's advance are one commit, conditional on the timer. So
//! each time fires once, and none does after a pause has deleted the timer.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tripline_ports::{Key, Revision};
use tripline_records::{Deadline, Error, Prepared, Records, Result};
use tripline_rules::{Item, Level, WorkflowRecord};

use crate::admit::{AdmitMode, Admitted, Admitter, SourceUpdate};
use crate::arrival::{Arrival, Target};
use crate::intake::Incoming;
use crate::lifecycle::Lifecycle;
use crate::log::TriggerLog;
use crate::run::Runner;
use crate::timers::{Timer, schedule_of};

pub fn fire_payload(scheduled_at: Timestamp, fired_at: Timestamp) -> String {
    json!({"scheduled_at": format!("{scheduled_at:.0}"), "fired_at": format!("{fired_at:.3}")})
        .to_string()
}

/// The time is the delivery's id, so that a backfill and a fire never both start it.
pub fn items(arrival: &Arrival, time: Timestamp, delivery: &str) -> Result<Vec<Item>> {
    let (body, id) = (fire_payload(time, arrival.origin.created_at).into(), format!("{time:.0}"));
    let name = &format!("{delivery} {id}");
    arrival.split(&Incoming { name, id: Some(&id), body, ..Incoming::default() })
}

#[derive(Clone)]
pub struct Scheduler {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) runner: Runner,
    pub(crate) admitter: Admitter,
}

impl Scheduler {
    /// Whether deciding a fire takes a request, which the lane of time must not wait for.
    pub(crate) async fn calls_out(&self, record: &WorkflowRecord, timer: &Timer) -> Result<bool> {
        let Some((_, live)) = record.listener(&timer.trigger) else { return Ok(false) };
        Ok(!self.records.file(&live.file).await?.trigger(&timer.trigger)?.enrich.is_empty())
    }

    pub(crate) async fn fire(
        &self,
        record: &WorkflowRecord,
        (key, revision): (&Key, Revision),
        mut timer: Timer,
        deadline: Deadline,
    ) -> Result<()> {
        let name = timer.trigger.clone();
        let (Some((listener, live)), Some(oldest)) = (record.listener(&name), timer.next) else {
            return Ok(());
        };
        let target = Target::live(&self.records, record, live, &name).await?;
        let arrival = target.arrival(&self.records).await?;
        let vars = self.records.vars_of(arrival.file).await?;
        let Some(schedule) = schedule_of(listener, arrival.trigger, &vars)? else { return Ok(()) };

        let step = schedule.catch_up(oldest, target.origin.created_at, &timer.seed());
        timer.set(&schedule, step.next);

        let delivery = format!("{} {}", key.partition, key.sort);
        let mut items =
            step.fire.map(|time| items(&arrival, time, &delivery)).transpose()?.unwrap_or_default();
        let update = SourceUpdate { from: revision, to: Prepared::new(key, &timer)? };
        let last = items.pop();
        for item in &items {
            self.admitter.admit(&arrival, item, AdmitMode::Plain).await?;
        }
        let admitted = match last {
            Some(item) => {
                // On AWS a step would hold one of the few instances that keep time, so the run is
                // left to its wake-up. One process has more slots for time than for inline calls.
                let runs_here = self.records.settings.sole_process;
                let lease = runs_here.then(|| self.lifecycle.lease(arrival.file));
                let mode = AdmitMode::Fired(&update, lease.as_ref());
                self.admitter.admit(&arrival, &item, mode).await?
            }
            None => self.advance_alone(update).await?,
        };
        if step.left_out > 0 && !matches!(admitted, Admitted::Overtaken) {
            let message =
                format!("Left out {} missed times, the oldest {oldest:.0}", step.left_out);
            self.log.write(record, &name, Level::Warn, &message).await;
        }
        match admitted {
            Admitted::Recorded(keyed, revision) => {
                self.runner.drive(keyed, revision, None, deadline).await
            }
            _ => Ok(()),
        }
    }

    async fn advance_alone(&self, update: SourceUpdate) -> Result<Admitted> {
        let mut txn = self.records.txn();
        update.add_to(&mut txn);
        match txn.commit().await {
            Ok(()) => Ok(Admitted::Nothing),
            Err(Error::Contended) => Ok(Admitted::Overtaken),
            Err(error) => Err(error),
        }
    }
}
