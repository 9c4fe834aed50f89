//! Lets calls through to their receivers, or has their runs wait: for a hold, an outage or a limit.

mod clearance;
mod entry;
mod passes;
mod traffic;
mod waitlist;

use std::sync::Arc;

use jiff::Timestamp;
use tripline_records::{Cache, File, Records, Result, Txn, keys};
use tripline_rules::{Gate, Holds, Notice, NoticeKind, Origin, Subject};
use tripline_workflow::format_duration;

use crate::notify::Notifier;

pub(crate) use clearance::Clearance;
pub use clearance::HOLD_GRACE;
pub(crate) use entry::{Entrance, Permission};
pub(crate) use waitlist::leave_waitlists;

#[derive(Clone)]
pub struct Gates {
    pub(crate) records: Arc<Records>,
    pub(crate) notifier: Notifier,
    pub(crate) cache: Arc<Cache<Option<Arc<Gate>>>>,
    pub(crate) traffic: Arc<traffic::Traffic>,
}

impl Gates {
    pub async fn cached(&self, id: &str) -> Result<Option<Arc<Gate>>> {
        let load = async { Ok(self.records.peek(&keys::gate(id)).await?.map(Arc::new)) };
        self.cache.recent(&self.records, id, load).await
    }

    /// Commits `edit`, if it changes anything, with the notifications that the change calls for.
    pub async fn edit<T>(
        &self,
        subject: &Subject,
        edit: impl Fn(&mut Gate, Timestamp) -> T,
    ) -> Result<T> {
        let edited = self.records.retrying(|| async {
            let mut txn = self.records.txn();
            txn.lock_key_ahead(&keys::gate(&subject.id)).await;
            let stored = self.read(&mut txn, subject).await?;
            let mut gate = stored.clone();
            gate.take_over(self.records.sole_process(), txn.now);
            let result = edit(&mut gate, txn.now);
            if gate != stored {
                self.put(&mut txn, gate).await?;
            }
            txn.commit().await.map(|()| result)
        });
        let edited = edited.await;
        self.cache.forget(&subject.id);
        edited
    }

    async fn read(&self, txn: &mut Txn<'_>, subject: &Subject) -> Result<Gate> {
        let key = keys::gate(&subject.id);
        txn.lock_key(&key).await;
        Ok(txn.get(&key).await?.unwrap_or_else(|| Gate::new(subject.clone())))
    }

    async fn put(&self, txn: &mut Txn<'_>, mut gate: Gate) -> Result<()> {
        let (subject, now) = (gate.subject.clone(), txn.now);
        gate.take_over(self.records.sole_process(), now);
        gate.sole_process = self.records.sole_process().map(str::to_owned);
        let news = if gate.has_returned() {
            gate.breaker.tell_of_end().map(|(since, lasted)| {
                let lasted = format_duration(std::time::Duration::from_secs(lasted.as_secs()));
                (
                    NoticeKind::ReceiverUp,
                    since,
                    format!("Calls to {subject} work again, after {lasted}."),
                )
            })
        } else {
            gate.breaker.tell_of_outage(now).map(|trouble| {
                let message = format!(
                    "Calls to {subject} have stopped, and its runs wait: {}",
                    trouble.cause
                );
                (NoticeKind::ReceiverDown, trouble.since, message)
            })
        };
        if let Some((kind, since, message)) = news {
            let notice = Notice::new(kind, &[&subject.id, &since.to_string()], message, now);
            self.notifier.notify(txn, Notice { receiver: Some(subject.name), ..notice }).await?;
        }
        gate.reschedule(now);
        let (cache, key) = (self.cache.clone(), keys::gate(&subject.id));
        txn.on_commit(move |_| cache.forget(&subject.id));
        txn.put(&key, &gate)
    }

    /// The holds of a workflow, and of each connection that its steps call.
    pub(crate) async fn holds_of(&self, origin: &Origin, file: &File) -> Result<Vec<Holds>> {
        let calls = file.workflow.all_steps().filter_map(|step| step.call()?.connection());
        let connections = calls.map(|name| Subject::connection(name).id);
        let ids: Vec<_> = connections.chain([origin.workflow_id.clone()]).collect();
        let mut holds = Vec::new();
        for id in ids {
            holds.extend(self.cached(&id).await?.map(|gate| gate.holds.clone()));
        }
        Ok(holds)
    }
}
