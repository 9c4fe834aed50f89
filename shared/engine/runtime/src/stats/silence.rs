//! Notices when a trigger with `expect` falls silent, and when its events return.

use tripline_records::Result;
use tripline_rules::{Level, Notice, NoticeKind, WorkflowRecord, after};
use tripline_workflow::format_duration;

use super::Statistics;
use crate::timers::{Purpose, Timer, timer_key};

impl Statistics {
    pub(crate) async fn check_silence(&self, record: &WorkflowRecord, trigger: &str) -> Result<()> {
        self.flush().await?;
        self.review_silence(record, trigger, true).await
    }

    /// Compares the trigger's last event with its `expect`. It runs when the timer is due, and
    /// after events have been counted, so that their return is noticed at once.
    pub(super) async fn review_silence(
        &self,
        record: &WorkflowRecord,
        name: &str,
        is_due: bool,
    ) -> Result<()> {
        let Some(listener) = record.listeners.get(name) else { return Ok(()) };
        let Some(expect) = listener.expect() else { return Ok(()) };
        let key = timer_key(&record.id, name, listener.epoch, Purpose::Silence);
        let attempt = || async {
            let mut txn = self.records.txn();
            let is_watched = |timer: &Timer| is_due || timer.silent_since.is_some();
            let Some(mut timer) = txn.get(&key).await?.filter(is_watched) else { return Ok(None) };
            let stats = self.of_triggers(&record.id, &[name]).await?.pop().unwrap_or_default();
            let heard_at =
                stats.last_event.map_or(listener.since, |event| event.at.max(listener.since));
            let (quiet_until, now) = (after(heard_at, expect), txn.now);
            let told = match timer.silent_since {
                None if quiet_until <= now => {
                    let (expect, last) = (format_duration(expect), format!("{heard_at:.0}"));
                    timer.silent_since = Some(heard_at);
                    Some((NoticeKind::Silent, format!("No event for over {expect}, since {last}")))
                }
                Some(since) if since < heard_at => {
                    timer.silent_since = None;
                    Some((NoticeKind::EventsReturned, "Events are arriving again".to_owned()))
                }
                _ => None,
            };
            // A silent trigger is still looked at, in case its return was not noticed.
            timer.due = Some(timer.silent_since.map_or(quiet_until, |_| after(now, expect)));
            txn.put(&key, &timer)?;
            if let Some((kind, message)) = &told {
                let message = format!("{}/{name}: {message}.", record.name);
                let occasion = format!("{} {} {heard_at}", key.partition, key.sort);
                let notice = Notice::new(*kind, &[&occasion], message, now);
                self.notifier.notify(&mut txn, notice.about(&record.name, name)).await?;
            }
            txn.commit().await.map(|()| told)
        };
        if let Some((kind, message)) = self.records.retrying(attempt).await? {
            let level = if kind == NoticeKind::Silent { Level::Warn } else { Level::Info };
            self.log.write(record, name, level, &message).await;
        }
        Ok(())
    }
}
