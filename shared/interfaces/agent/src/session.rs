//! Tells the server that the agent is here, and follows the orders that come back.

use std::sync::Arc;
use std::time::Duration;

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

pub struct Session {
    context: Arc<Context>,
    id: String,
    revision: Option<String>,
    listeners: Listeners,
    runner: TaskRunner,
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
        Ok(Self { context, id: random_id(), revision: None, listeners, runner })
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
                    self.apply_orders(orders).await;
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

    fn presence(&self) -> Presence {
        Presence {
            session: self.id.clone(),
            revision: self.revision.clone(),
            system: std::env::consts::OS.to_owned(),
            problems: self.listeners.problems(),
            task: self.runner.task().map(str::to_owned),
            is_leaving: false,
        }
    }

    async fn apply_orders(&mut self, orders: Orders) {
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
