//! Says what each trigger listens to, and what is wrong with it.

use tripline_records::{File, Result, StackSettings, keys};
use tripline_rules::{Backlog, Listener, ListenerState, Outcome, PollState, WorkflowRecord};
use tripline_runtime::stats::Stats;
use tripline_runtime::subscriptions::SubscriptionRecord;
use tripline_runtime::timers::{Purpose, schedule_of, timer_key};
use tripline_runtime::workflows::why_stopped;
use tripline_workflow::{Interest, Scope, SourceKind, Trigger, format_duration};

use super::Triggers;
use super::list::QueuedRuns;
use crate::wire::{TriggerState, TriggerView};

fn last_event_problem(stats: &Stats) -> Option<String> {
    let problem = match stats.last_event.as_ref()?.outcome {
        Outcome::Failed => "Its last event had a trigger error",
        Outcome::Error | Outcome::Dead => "Its last event could not be started",
        Outcome::TooLarge => "Its last event was too large",
        Outcome::LimitReached => "Its last event came after the month's runs were used up",
        Outcome::Dropped => "Its last event's run was dropped",
        _ => return None,
    };
    Some(problem.to_owned())
}

/// What the trigger needs that has been deleted since it was published.
fn unset(settings: &StackSettings, file: &File, trigger: &Trigger) -> Option<String> {
    if let SourceKind::Webhook(hook) = &trigger.source
        && let Some(name) = hook.secrets.first()
        && !hook.secrets.iter().any(|name| settings.has_secret(name))
    {
        return Some(format!("The secret `{name}` is not set, so every delivery is refused"));
    }
    let var = file.workflow.vars.iter().find(|name| !settings.has_var(name))?;
    Some(format!("The var `{var}` is not set"))
}

fn in_words(interest: &Interest, vars: &Scope) -> String {
    let criterion = |(name, value): (String, serde_json::Value)| {
        format!("{name}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    let filter: Vec<_> = interest.filter(vars).into_iter().flatten().map(criterion).collect();
    let what = format!("{} {}", interest.app(), interest.event());
    let what = what.trim_end();
    if filter.is_empty() { what.to_owned() } else { format!("{what} ({})", filter.join(", ")) }
}

impl Triggers {
    /// The trigger's state and, if it is stopped or suspended, the reason. Absent when it is gone.
    pub(super) async fn trigger_state(
        &self,
        record: &WorkflowRecord,
        listener: &Listener,
    ) -> Result<Option<(TriggerState, Option<String>)>> {
        let Some(state) = listener.state(record.paused) else { return Ok(None) };
        Ok(Some(match state {
            ListenerState::Listening => {
                let connection = listener.connection.as_deref();
                let stopped = match listener.poll_ms {
                    Some(_) => self.connections.stopped_by(connection).await?,
                    None => self.connections.deliveries_stopped_by(connection).await?,
                };
                match stopped {
                    Some(why) => (TriggerState::Stopped, Some(why)),
                    None => (TriggerState::Listening, None),
                }
            }
            ListenerState::Stopped => {
                (TriggerState::Stopped, listener.stopped.as_deref().map(why_stopped))
            }
            ListenerState::Disabled => (TriggerState::Disabled, None),
            ListenerState::Off => (TriggerState::Off, None),
            ListenerState::Paused if record.suspended.is_some() => {
                (TriggerState::Suspended, record.suspended.clone())
            }
            ListenerState::Paused => (TriggerState::Paused, None),
        }))
    }

    pub(super) async fn views(
        &self,
        record: &WorkflowRecord,
        names: &[&str],
        queued: &QueuedRuns,
    ) -> Result<Vec<TriggerView>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let timers = self.timers.of(record).await?;
        let mut views = Vec::new();
        for (name, stats) in names.iter().zip(self.stats.of_triggers(&record.id, names).await?) {
            let Some((listener, live)) = record.listener(name) else { continue };
            let Some((state, mut problem)) = self.trigger_state(record, listener).await? else {
                continue;
            };
            let file = self.records.file(&live.file).await?;
            let trigger = file.trigger(name)?;
            let timer = |purpose| timers.get(&timer_key(&record.id, name, listener.epoch, purpose));
            let subscription = self.pushing_subscription(listener).await?;
            if state == TriggerState::Listening {
                let deleted = unset(&*self.records.stack_settings().await?, &file, trigger);
                problem = deleted.or(match &subscription {
                    Some(subscription) => self.subscription_problem(subscription).await?,
                    None => self.source_problem(record, name).await?,
                });
            }
            if file.workflow.agent.is_some() {
                let backlog =
                    self.records.peek::<Backlog>(&keys::backlog(&record.id, name)).await?;
                let waiting = backlog.and_then(|backlog| backlog.problem(self.records.now()));
                problem =
                    [waiting, problem].into_iter().flatten().reduce(|a, b| format!("{a}. {b}"));
            }
            let silent_since = timer(Purpose::Silence).and_then(|timer| timer.silent_since);
            let silence = silent_since.map(|since| format!("Silent since {since:.0}"));
            let next = timer(Purpose::Schedule).or(timer(Purpose::Poll));
            views.push(TriggerView {
                workflow: record.name.clone(),
                name: (*name).to_owned(),
                title: trigger.title.clone(),
                kind: trigger.source.kind().to_owned(),
                checkpoint: listener.checkpoint,
                listens_to: self.listens_to(record, name, &file).await?,
                has_token: Listener::uses_token(trigger),
                connection: listener.connection.clone(),
                agent: listener.agent.clone().or_else(|| file.workflow.agent.clone()),
                run_as: listener.run_as.clone(),
                state,
                problem: problem.or(silence).or_else(|| last_event_problem(&stats)),
                delivers_to: subscription
                    .and_then(|it| it.elsewhere(self.records.public_url()).map(str::to_owned)),
                waiting: queued.of(record, name),
                last_event: stats.last_event,
                runs: stats.runs,
                next_at: next.filter(|timer| timer.lease.is_none()).and_then(|timer| timer.due),
            });
        }
        Ok(views)
    }

    /// A polled app's subscription has nothing to say that its poll does not.
    async fn pushing_subscription(
        &self,
        listener: &Listener,
    ) -> Result<Option<SubscriptionRecord>> {
        match listener.subscription.as_ref().filter(|_| listener.poll_ms.is_none()) {
            Some(name) => self.records.peek(&keys::subscription(name)).await,
            None => Ok(None),
        }
    }

    async fn subscription_problem(
        &self,
        subscription: &SubscriptionRecord,
    ) -> Result<Option<String>> {
        // Another call through the connection may have been refused since the last check.
        let broken = self.connections.stopped_by(subscription.connection.as_deref()).await?;
        let unchecked = broken.as_deref().map(SubscriptionRecord::cannot_be_checked);
        Ok(subscription.problem(self.records.public_url()).or(unchecked))
    }

    /// What a listening trigger's poll or agent has to report.
    async fn source_problem(&self, record: &WorkflowRecord, name: &str) -> Result<Option<String>> {
        let listener = &record.listeners[name];
        if listener.poll_ms.is_some()
            && let Some(state) =
                self.records.peek::<PollState>(&keys::poll(&record.id, name)).await?
            && let Some(problem) = state.problem()
        {
            return Ok(Some(problem.to_owned()));
        }
        let Some(pool) = &listener.agent else { return Ok(None) };
        let (agents, now) = (self.records.agents_of(pool).await?, self.records.now());
        let mut present = agents.iter().filter(|agent| agent.is_present(now)).peekable();
        if present.peek().is_none() {
            return Ok(Some(format!("The agent `{pool}` is not connected")));
        }
        let mut reported = present.flat_map(|agent| &agent.problems);
        let own = reported.find(|it| it.workflow == record.name && it.trigger == name);
        Ok(own.map(|it| it.problem.clone()))
    }

    async fn listens_to(&self, record: &WorkflowRecord, name: &str, file: &File) -> Result<String> {
        let trigger = file.trigger(name)?;
        let mut vars = Scope::new();
        let values = self.records.vars_of(file).await?;
        let schedule =
            schedule_of(&record.listeners[name], trigger, &values)?.map(|it| it.describe());
        vars.set("vars", values);
        Ok(match &trigger.source {
            SourceKind::Link { choices } => format!("waits for a click: {}", choices.join(", ")),
            SourceKind::Manual => "runs by hand or through the API".to_owned(),
            SourceKind::Webhook(_) => self.records.hook_url(&record.name, name),
            SourceKind::Schedule(_) => schedule.unwrap_or_default(),
            SourceKind::Poll(poll) => {
                let kind = || poll.source.call.kind().to_owned();
                let what = trigger.interest().map_or_else(kind, |it| in_words(it, &vars));
                let every = || format!("every {}", format_duration(poll.every));
                format!("{what}, {}", schedule.unwrap_or_else(every))
            }
            SourceKind::App(interest) | SourceKind::EventBridge(interest) => {
                in_words(interest, &vars)
            }
            SourceKind::File { folder, pattern, .. } => {
                let folder = folder.render_text(&vars).unwrap_or_default();
                format!("{} in {folder}", pattern.as_deref().unwrap_or("files"))
            }
            SourceKind::Hotkey { keys, .. } => keys.to_string(),
        })
    }

    /// The address that a person has to give the sender, if there is one.
    pub(crate) fn address_of(
        &self,
        workflow: &str,
        name: &str,
        trigger: &Trigger,
    ) -> Option<String> {
        match &trigger.source {
            SourceKind::Webhook(_) => Some(self.records.hook_url(workflow, name)),
            SourceKind::App(interest)
                if self.records.catalogue().push(interest.app())?.shares_address() =>
            {
                Some(self.subscriptions.delivery_url(interest.connection()?, None))
            }
            _ => None,
        }
    }
}
