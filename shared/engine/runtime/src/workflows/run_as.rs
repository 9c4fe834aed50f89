//! Stops the triggers whose users have lost access, and gives them to others.
//!
//! Invariant: the stop is in the workflow's own record, so an event reads nothing more to meet it.
//! Whatever commits a trigger's user or version depends on the team's record: either it sees a loss
//! of access, or the review that follows the loss sees it.

use tripline_records::{Error, Result, Txn, keys};
use tripline_rules::{Level, Notice, NoticeKind, Team, WorkflowRecord};
use tripline_workflow::Workflow;

use super::WorkflowChanges;
use super::change::no_such_trigger;
use crate::subscriptions::Enrolment;

/// A transaction has room for only so many lines.
const MAX_LOGGED: usize = 10;

/// A stopped trigger's problem, with its cure.
pub fn why_stopped(cause: &str) -> String {
    format!("{cause}; an admin has to reassign this trigger")
}

impl WorkflowChanges {
    /// Stops what has to stop in `record`, whose live version is `workflow`, and tells people.
    pub async fn stop_triggers(
        &self,
        txn: &mut Txn<'_>,
        record: &mut WorkflowRecord,
        workflow: &Workflow,
    ) -> Result<()> {
        let team: Team = txn.get(&keys::team()).await?.unwrap_or_default();
        let stopped = team.stop_triggers(record, workflow);
        for (position, name) in stopped.iter().take(MAX_LOGGED).enumerate() {
            let cause = record.listeners[name].stopped.as_deref().unwrap_or_default();
            let message = format!("Stopped: {}", why_stopped(cause));
            self.log.write_in(txn, record, name, Level::Error, &message)?;
            if position == 0 {
                let occasion = [record.id.as_str(), &record.epoch.to_string()];
                let text = format!("{}/{name}: {message}", record.name);
                let notice = Notice::new(NoticeKind::Stopped, &occasion, text, txn.now);
                self.notifier.notify(txn, notice.about(&record.name, name)).await?;
            }
        }
        Ok(())
    }

    /// Checks every trigger, if access has been lost since that was last done.
    pub async fn review_triggers(&self) -> Result<()> {
        let reviewed = self.records.fresh_team().await?;
        if reviewed.review_at.is_none() {
            return Ok(());
        }
        for mut record in self.records.all::<WorkflowRecord>(keys::WORKFLOW).await? {
            let Some(live) = &record.live else { continue };
            let file = self.records.file(&live.file).await?;
            if !reviewed.stop_triggers(&mut record, &file.workflow).is_empty()
                && let Some(record) = self.change_users(&record.name, None).await?
            {
                self.timers.sync(&record).await?;
            }
        }
        let mark =
            |team: &mut Team| team.review_at.take().is_some() && team.losses == reviewed.losses;
        self.records.edit(&keys::team(), mark).await.map(drop)
    }

    /// Commits the stops, after giving a trigger to a user. Absent when no version is live.
    pub async fn change_users(
        &self,
        name: &str,
        assignment: Option<(&str, &str)>,
    ) -> Result<Option<WorkflowRecord>> {
        let enrolment = Enrolment::default();
        let committed = self.records.retrying(|| async {
            let (mut txn, key) = (self.records.txn(), keys::workflow(name));
            let Some(before) = txn.get::<WorkflowRecord>(&key).await? else { return Ok(None) };
            let Some(live) = &before.live else { return Ok(None) };
            let (file, mut record) = (self.records.file(&live.file).await?, before.clone());
            if let Some((trigger, user)) = assignment {
                let team: Team = txn.get(&keys::team()).await?.unwrap_or_default();
                let listener = record.listeners.get_mut(trigger).filter(|it| !it.removed);
                let listener = listener.ok_or_else(|| no_such_trigger(name, trigger))?;
                team.check_user(user)?;
                if let Some(cause) = team.stop_reason(user, &file.workflow) {
                    return Err(Error::Conflict(cause));
                }
                (listener.run_as, listener.stopped) = (user.to_owned(), None);
                let message = format!("Runs as {user}");
                self.log.write_in(&mut txn, &record, trigger, Level::Info, &message)?;
            }
            self.stop_triggers(&mut txn, &mut record, &file.workflow).await?;
            record.conclude(&before, txn.now);
            self.subscriptions.enrol(&mut txn, &before, &mut record, &enrolment).await?;
            txn.put(&key, &record)?;
            txn.commit().await.map(|()| Some(record))
        });
        let committed = committed.await;
        self.records.forget_workflow(name);
        // Taking someone's access away must not wait for an app.
        self.subscriptions.remove_unused_later(enrolment);
        committed
    }
}
