//! Sends notifications to the webhook and the bus, at least once each.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tripline_ports::{Bus, Connectors, Failure, Key, Severity};
use tripline_records::{Records, Result};
use tripline_rules::{Notice, after};
use tripline_workflow::Request;
use utoipa::ToSchema;

use crate::call::blank_call;
use crate::notify::Notifier;

const TIMEOUT: Duration = Duration::from_secs(15);

impl From<&Notice> for NotificationView {
    fn from(notice: &Notice) -> Self {
        Self {
            id: notice.id.clone(),
            at: notice.at,
            kind: notice.kind.to_string(),
            message: notice.message.clone(),
            workflow: notice.workflow.clone(),
            trigger: notice.trigger.clone(),
            run: notice.run.as_ref().map(ToString::to_string),
            event: notice.event.as_ref().map(ToString::to_string),
            receiver: notice.receiver.clone(),
            count: notice.count,
        }
    }
}

fn payload(notice: &Notice) -> Result<String> {
    let mut payload = serde_json::to_value(NotificationView::from(notice))?;
    payload["text"] = notice.chat_text().into();
    payload["status"] = json!(notice.status);
    payload["hops"] = json!(notice.hops + 1);
    Ok(payload.to_string())
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NotificationView {
    pub id: String,
    pub at: Timestamp,
    /// `run_failed`, `event_dead`, `event_waiting`, `too_large`, `limit_reached`, `silent`,
    /// `events_returned`, `source_failing`, `connection_broken`, `suspended`, `stopped`,
    /// `receiver_down` or `receiver_up`.
    pub kind: String,
    pub message: String,
    pub workflow: Option<String>,
    pub trigger: Option<String>,
    pub run: Option<String>,
    pub event: Option<String>,
    /// The connection or origin that a `receiver_down` or `receiver_up` is about.
    pub receiver: Option<String>,
    /// How many more runs have failed, if a `run_failed` is a count. `run` is then the last.
    pub count: Option<u64>,
}

/// Sends notifications.
#[derive(Clone)]
pub struct Announcer {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) bus: Option<Arc<dyn Bus>>,
    pub(crate) notifier: Notifier,
}

impl Announcer {
    pub(crate) async fn send(&self, key: &Key) -> Result<()> {
        // Moving the due time first is the lease: a second wake-up finds nothing to do.
        let reserve = |notice: &mut Notice| {
            let now = self.records.now();
            notice.send_at.replace(after(now, TIMEOUT * 4)).is_some_and(|at| at <= now)
        };
        let Some(mut notice) = self.records.edit(key, reserve).await? else {
            return Ok(());
        };
        let body = payload(&notice)?;
        if let Some(bus) = self.bus.as_ref().filter(|_| notice.bus_pending) {
            let sent = bus.announce(&notice.kind.to_string(), body.clone()).await;
            notice.bus_pending = sent
                .inspect_err(|error| tracing::warn!(%error, "a notification missed the bus"))
                .is_err();
        }
        let mut retry_after = None;
        if notice.webhook_pending {
            let failure = self.post_to_webhook(&notice, body).await?;
            retry_after = failure.as_ref().and_then(|failure| failure.retry_after);
            notice.webhook_pending =
                failure.as_ref().is_some_and(|f| f.severity == Severity::Transient);
            failure
                .inspect(|failure| tracing::warn!(%failure, "a notification missed its webhook"));
        }
        notice.plan_next_try(retry_after, self.records.now(), self.records.draw());
        self.records.update(key, |_| Some(notice.clone())).await.map(drop)
    }

    async fn post_to_webhook(&self, notice: &Notice, body: String) -> Result<Option<Failure>> {
        let (Some(webhook), Some(http)) =
            (self.records.notification_webhook().await?, self.connectors.action(Request::KIND))
        else {
            return Ok(None);
        };
        let mut call = blank_call(notice.id.clone(), notice.hops, self.records.now(), TIMEOUT);
        call.input = Request::post(&webhook.url, &body, &webhook.secret);
        Ok(http.call(call).await.err())
    }
}
