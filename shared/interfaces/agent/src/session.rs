//! Tells the server that the agent is here, and follows the orders that come back.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use reqwest::StatusCode;
use tokio::time::{Instant, sleep_until, timeout};
use tripline_protocol::{Orders, Presence};

use crate::Error;
use crate::client::ServerError;
use crate::context::{Context, random_id};
use crate::listeners::Listeners;
use crate::skew::Skew;
use crate::store::Store;
use crate::tasks::TaskRunner;

const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// Right after a task, when the next is likeliest. It doubles back up to the usual one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// With no task, event or change of triggers for this long, it asks to rest.
const IDLE_AFTER: Duration = Duration::from_secs(120);

pub struct Session {
    context: Arc<Context>,
    id: String,
    revision: Option<String>,
    listeners: Listeners,
    runner: TaskRunner,
    busy_at: Timestamp,
}

impl Session {
    /// Takes up the last orders, so that an agent that starts during an outage listens too.
    pub async fn resume(context: Arc<Context>) -> Result<Self, Error> {
        let stored = |store: &Store| Ok((store.watches()?, store.undelivered_task()?));
        let stored = context.with_store(stored).await;
        let (watches, task) = stored.map_err(|error| error.about(&context.settings.state))?;
        let mut listeners = Listeners::new(context.clone());
        listeners.follow(watches);
        let runner = TaskRunner::new(context.clone(), task);
        let busy_at = context.now();
        Ok(Self { context, id: random_id(), revision: None, listeners, runner, busy_at })
    }

    /// Goes on until the server sends the agent away.
    pub async fn run(&mut self) -> Error {
        let (mut pause, mut was_connected) = (USUAL_PAUSE, None);
        loop {
            let (began, sent) = (Instant::now(), Timestamp::now());
            let answer = self.context.client.sync(&self.presence()).await;
            let changed = was_connected.replace(answer.is_ok()) != Some(answer.is_ok());
            match answer {
                Ok(orders) => {
                    if changed {
                        tracing::info!("connected as the agent `{}`", orders.name);
                    }
                    if let Some(now) = orders.now {
                        *self.context.skew.lock() = Skew::measure(sent, now, Timestamp::now());
                    }
                    let rest = orders.rest_ms.map(Duration::from_millis);
                    self.apply_orders(orders).await;
                    pause = rest.filter(|_| self.is_idle()).unwrap_or(pause);
                }
                Err(ServerError::Status(StatusCode::CONFLICT)) => return Error::Replaced,
                Err(ServerError::Status(StatusCode::UNAUTHORIZED)) => return Error::KeyRefused,
                // Once the key has worked, a 403 is a firewall's or a proxy's, and may pass.
                Err(ServerError::Status(StatusCode::FORBIDDEN)) if self.revision.is_none() => {
                    return Error::KeyRefused;
                }
                Err(error) if changed => tracing::warn!("cannot reach the server: {error}"),
                Err(_) => {}
            }
            pause = tokio::select! {
                () = sleep_until(began + pause) => (pause * 2).min(USUAL_PAUSE),
                () = self.runner.freed() => SHORTEST_PAUSE,
                () = self.context.reported.notified(), if pause > USUAL_PAUSE => {
                    self.busy_at = self.context.now();
                    USUAL_PAUSE
                }
            };
        }
    }

    /// If this call is lost, the server finds out from the silence.
    pub async fn sign_off(&mut self) {
        if self.revision.is_some() {
            let last = Presence { is_leaving: true, ..self.presence() };
            _ = timeout(USUAL_PAUSE, self.context.client.sync(&last)).await;
        }
    }

    /// Stops listening. The task is the caller's to stop.
    pub fn into_runner(self) -> TaskRunner {
        self.runner
    }

    fn is_idle(&self) -> bool {
        self.context.now().duration_since(self.busy_at).unsigned_abs() >= IDLE_AFTER
    }

    fn presence(&self) -> Presence {
        Presence {
            session: self.id.clone(),
            revision: self.revision.clone(),
            system: std::env::consts::OS.to_owned(),
            problems: self.listeners.problems(),
            task: self.runner.task().map(str::to_owned),
            is_leaving: false,
            is_idle: self.is_idle(),
        }
    }

    async fn apply_orders(&mut self, orders: Orders) {
        let has_reported = self.context.reported.notified().now_or_never().is_some();
        if has_reported || orders.watches.is_some() || orders.task.is_some() {
            self.busy_at = self.context.now();
        }
        if let Some(watches) = orders.watches {
            let kept = watches.clone();
            if let Err(error) = self.context.with_store(move |store| store.set_watches(&kept)).await
            {
                tracing::warn!("cannot save the list of triggers: {error}");
            }
            self.listeners.follow(watches);
        }
        self.revision = Some(orders.revision);
        self.runner.follow(orders.task);
    }
}
