//! Records notifications.
//!
//! Invariant: a notification is written in the commit that causes it, under an id made from its
//! occasion, so it is neither lost nor recorded twice.

use std::sync::Arc;

use tripline_ports::Bus;
use tripline_records::{Records, Result, Txn, keys};
use tripline_rules::{Entry, Notice, NoticeKind, Outcome, Status, Version};
use tripline_workflow::Announce;

/// Records notifications.
#[derive(Clone)]
pub struct Notifier {
    pub(crate) records: Arc<Records>,
    pub(crate) bus: Option<Arc<dyn Bus>>,
}

impl Notifier {
    /// Does nothing if the occasion has had its notification.
    pub(crate) async fn notify(&self, txn: &mut Txn<'_>, mut notice: Notice) -> Result<()> {
        let key = keys::notice(&notice.id);
        if txn.get::<Notice>(&key).await?.is_some() {
            txn.forget(&key);
            return Ok(());
        }
        notice.bus_pending = self.bus.is_some();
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
        let cause =
            run.error.as_ref().map_or(String::new(), |error| format!(": {}", error.message));
        let message = format!("A run of {} {}{cause}", origin.workflow, run.status.as_str());
        let occasion = format!("{} {} {}", run.id, run.fence, txn.now);
        let notice = Notice::new(kind, &[&occasion], message, txn.now);
        let notice = Notice {
            run: Some(run.id.clone()),
            status: Some(run.status),
            hops: origin.hops,
            ..notice
        };
        self.notify(txn, notice.about(&origin.workflow, &origin.trigger)).await
    }
}
