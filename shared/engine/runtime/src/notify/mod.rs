//! Records notifications.
//!
//! Invariant: a notification is written in the commit that causes it, under an id made from its
//! occasion, so it is neither lost nor recorded twice.

mod storms;

use std::sync::Arc;

use jiff::Timestamp;
use tripline_ports::Bus;
use tripline_records::{Cache, Records, Result, Txn, keys};
use tripline_rules::{Entry, Notice, NoticeKind, Outcome, Status, Version};
use tripline_workflow::Announce;

/// Records notifications.
#[derive(Clone)]
pub struct Notifier {
    pub(crate) records: Arc<Records>,
    pub(crate) bus: Option<Arc<dyn Bus>>,
    /// By workflow id, the time until which its failures are sure to be counted.
    pub(crate) windows: Arc<Cache<Timestamp>>,
}

impl Notifier {
    /// Does nothing if the occasion has had its notification.
    pub(crate) async fn notify(&self, txn: &mut Txn<'_>, mut notice: Notice) -> Result<()> {
        let key = keys::notice(&notice.id);
        if txn.get::<Notice>(&key).await?.is_some() {
            txn.forget(&key);
            return Ok(());
        }
        notice.bus_pending = self.bus.is_some() && notice.count.is_none();
        notice.webhook_pending =
            notice.is_listed() && self.records.stack_settings().await?.has_webhook();
        notice.send_at = (notice.bus_pending || notice.webhook_pending).then_some(txn.now);
        txn.put(&key, &notice)
    }

    /// A flood of such events makes one notification for each trigger and period.
    pub(crate) async fn of_event(&self, txn: &mut Txn<'_>, entry: &Entry) -> Result<()> {
        let (origin, Some(event)) = (&entry.origin, &entry.event) else { return Ok(()) };
        let (kind, what, period) = match event.outcome {
            Outcome::TooLarge => (NoticeKind::TooLarge, "was too large", "%F"),
            Outcome::Dead => (NoticeKind::EventDead, "could not be started", "%F %H"),
            Outcome::Error if event.waits_long(origin.created_at) => {
                (NoticeKind::EventWaiting, "is waiting, with the later ones of its key", "%F")
            }
            _ => return Ok(()),
        };
        let message =
            format!("{}/{}: an event {what}. {}", origin.workflow, origin.trigger, event.reason);
        let period = txn.now.strftime(period).to_string();
        let notice =
            Notice::new(kind, &[&origin.workflow_id, &origin.trigger, &period], message, txn.now);
        let notice = Notice { event: Some(event.id.clone()), hops: origin.hops, ..notice };
        self.notify(txn, notice.about(&origin.workflow, &origin.trigger)).await
    }

    pub(crate) async fn of_run(&self, txn: &mut Txn<'_>, entry: &Entry) -> Result<()> {
        let origin = &entry.origin;
        let Some(run) = entry.run.as_ref().filter(|_| origin.version != Version::Draft) else {
            return Ok(());
        };
        let kind = if run.status == Status::Failed {
            NoticeKind::RunFailed
        } else if self.bus.is_some()
            && self.records.file(&origin.file).await?.workflow.announce == Announce::All
        {
            NoticeKind::RunFinished
        } else {
            return Ok(());
        };
        // Boxed, so that a plain run's task stays small.
        let is_counted =
            kind == NoticeKind::RunFailed && Box::pin(self.join_storm(txn, origin, run)).await?;
        if is_counted && self.bus.is_none() {
            return Ok(());
        }
        let cause =
            run.error.as_ref().map_or(String::new(), |error| format!(": {}", error.message));
        let message = format!("A run of {} {}{cause}", origin.workflow, run.status.as_str());
        let occasion = format!("{} {} {}", run.id, run.fence, txn.now);
        let notice = Notice::new(kind, &[&occasion], message, txn.now);
        let notice = Notice {
            run: Some(run.id.clone()),
            status: Some(run.status),
            hops: origin.hops,
            is_counted,
            ..notice
        };
        self.notify(txn, notice.about(&origin.workflow, &origin.trigger)).await
    }
}
