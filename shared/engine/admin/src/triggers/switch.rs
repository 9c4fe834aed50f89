//! Switches triggers, and rotates their tokens.

use tripline_ports::{Order, Range};
use tripline_records::{Error, Result, keys};
use tripline_rules::{Actor, Level, Listener, Live, WorkflowRecord, digest};
use tripline_runtime::intake::why_not_listening;
use tripline_runtime::log::LogLine;
use tripline_runtime::timers::Checked;
use tripline_runtime::workflows::no_such_trigger;

use super::Triggers;
use crate::paging::page;
use crate::wire::{NewToken, Page, Paging, TriggerView};

/// A trigger that is in use, and the version that defines it.
pub(crate) fn listener<'r>(
    record: &'r WorkflowRecord,
    name: &str,
) -> Result<(&'r Listener, &'r Live)> {
    record.listener(name).ok_or_else(|| no_such_trigger(&record.name, name))
}

/// `refusal` begins the message, as in "nothing is checked while the workflow is paused".
pub(crate) fn check_listening(
    record: &WorkflowRecord,
    listener: &Listener,
    refusal: &str,
) -> Result<()> {
    let why = listener.state(record.paused).and_then(why_not_listening);
    why.map_or(Ok(()), |why| Err(Error::conflict(format!("{refusal} while {why}"))))
}

fn listener_mut<'r>(record: &'r mut WorkflowRecord, name: &str) -> Result<&'r mut Listener> {
    let listener =
        record.listeners.get_mut(name).filter(|listener| listener.state(false).is_some());
    listener.ok_or_else(|| no_such_trigger(&record.name, name))
}

impl Triggers {
    pub async fn set_active(
        &self,
        workflow: &str,
        trigger: &str,
        active: bool,
    ) -> Result<TriggerView> {
        let switch = |record: &mut WorkflowRecord| {
            Ok(std::mem::replace(&mut listener_mut(record, trigger)?.off, !active))
        };
        let (record, was_off) = self.changes.commit(workflow, switch).await?;
        if was_off == active {
            let message = if active { "Switched on" } else { "Switched off" };
            self.log.write(&record, trigger, Level::Info, message).await;
        }
        self.view(&record, trigger).await
    }

    async fn view(&self, record: &WorkflowRecord, trigger: &str) -> Result<TriggerView> {
        self.stats.flush().await?;
        let view = self.views(record, &[trigger], &*self.queued_runs().await?).await?.pop();
        view.ok_or_else(|| no_such_trigger(&record.name, trigger))
    }

    /// Polls a trigger's source, or checks its subscription, now.
    pub async fn check_now(&self, workflow: &str, trigger: &str) -> Result<Checked> {
        let record = self.records.existing_workflow(workflow).await?;
        let (listener, _) = listener(&record, trigger)?;
        check_listening(&record, listener, "nothing is checked")?;
        match (listener.poll_ms, &listener.subscription) {
            (Some(_), _) => self.timers.poll_now(&record, trigger).await,
            (None, Some(subscription)) => self.monitor.check_now(subscription).await,
            (None, None) => Err(Error::invalid(format!(
                "`{trigger}` has no source to poll and no subscription"
            ))),
        }
    }

    /// Gives a webhook a new token, of which only the hash is kept.
    pub(crate) fn issue_token(&self, listener: &mut Listener) -> String {
        let token = format!("tlh_{}", self.records.nonce());
        listener.token = Some(digest(&[&token]));
        token
    }

    /// Once this has returned, the old token is dead.
    pub async fn rotate_token(
        &self,
        actor: &Actor,
        workflow: &str,
        trigger: &str,
    ) -> Result<NewToken> {
        let record = self.records.existing_workflow(workflow).await?;
        let (_, live) = listener(&record, trigger)?;
        let file = self.records.file(&live.file).await?;
        // Whoever has the token can start runs.
        self.access.check_use(actor, &file.workflow).await?;
        if !Listener::uses_token(file.trigger(trigger)?) {
            return Err(Error::conflict(format!(
                "tripline makes no token for `{trigger}`; if it names a `secret`, set that instead"
            )));
        }
        let rotate =
            |record: &mut WorkflowRecord| Ok(self.issue_token(listener_mut(record, trigger)?));
        let (record, token) = self.changes.commit(workflow, rotate).await?;
        self.log.write(&record, trigger, Level::Info, "The token was replaced").await;
        Ok(NewToken { token })
    }

    pub async fn trigger_log(
        &self,
        workflow: &str,
        trigger: &str,
        paging: &Paging,
    ) -> Result<Page<LogLine>> {
        let record = self.records.existing_workflow(workflow).await?;
        listener(&record, trigger)?;
        let range =
            Range::first(keys::trigger_log(&record.id, trigger), 0).order(Order::Descending);
        page(&self.records, range, paging).await
    }

    /// Has a trigger run as `user`, by default the caller. A stopped one listens again.
    pub async fn reassign(
        &self,
        by: &Actor,
        workflow: &str,
        trigger: &str,
        user: Option<&str>,
    ) -> Result<TriggerView> {
        self.records.existing_workflow(workflow).await?;
        let user = user.unwrap_or(&by.name);
        let record = self.changes.change_users(workflow, Some((trigger, user))).await?;
        let record = record.ok_or_else(|| no_such_trigger(workflow, trigger))?;
        self.timers.take_effect(&record).await;
        self.view(&record, trigger).await
    }
}
