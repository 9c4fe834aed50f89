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

use crate::admit::{Admitted, Admitter, Along, Manner};
use crate::arrival::{Arrival, arrival, listener_origin};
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
    let payload = fire_payload(time, arrival.origin.created_at);
    let id = format!("{time:.0}");
    arrival
        .splitter(&format!("{delivery} {id}"), Some(&id))
        .split(payload.into(), 0, 0)
        .map_err(Error::TooLarge)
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
        let file = self.records.file(&live.file).await?;
        let trigger = file.trigger(&name)?;
        let Some(schedule) = schedule_of(listener, trigger)? else { return Ok(()) };
        let now = self.records.now();
        let step = schedule.catch_up(oldest, now, &timer.seed());
        timer.set(&schedule, step.next);

        let arrival =
            arrival(&self.records, &file, listener_origin(record, live, &name, trigger, now), None)
                .await?;
        let delivery = format!("{} {}", key.partition, key.sort);
        let mut items =
            step.fire.map(|time| items(&arrival, time, &delivery)).transpose()?.unwrap_or_default();
        let along = Along { from: revision, to: Prepared::new(key, &timer)? };
        let last = items.pop();
        for item in &items {
            self.admitter.admit(&arrival, item, Manner::default()).await?;
        }
        let admitted = match last {
            Some(item) => {
                let manner = Manner {
                    lease: Some(self.lifecycle.lease(&file, false)),
                    along: Some(along),
                    ..Manner::default()
                };
                self.admitter.admit(&arrival, &item, manner).await?
            }
            None => self.advance_alone(along).await?,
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

    async fn advance_alone(&self, along: Along) -> Result<Admitted> {
        let mut txn = self.records.txn();
        along.add_to(&mut txn);
        match txn.commit().await {
            Ok(()) => Ok(Admitted::Nothing),
            Err(Error::Contended) => Ok(Admitted::Overtaken),
            Err(error) => Err(error),
        }
    }
}
