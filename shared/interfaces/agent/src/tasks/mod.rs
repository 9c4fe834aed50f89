//! Runs the server's tasks, one at a time.
//!
//! Invariant: a task is on disk before it starts, and its verdict before that is sent.

mod attachments;
mod command;
#[cfg_attr(unix, path = "group_unix.rs")]
#[cfg_attr(windows, path = "group_windows.rs")]
mod group;
mod output;

use std::sync::Arc;

use reqwest::StatusCode;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tripline_protocol::{Task, TaskVerdict, Work};

use crate::client::{RETRY, ServerError};
use crate::context::Context;

const CANCELLED: &str = "the server withdrew the task";
const AGENT_STOPPED: &str = "the agent was shut down";
const INTERRUPTED: &str =
    "the agent was killed or its machine went down during the task, which may be partly done";

pub struct TaskRunner {
    context: Arc<Context>,
    task: Option<String>,
    stop: Option<oneshot::Sender<&'static str>>,
    /// Holds one job at most, and aborts it when dropped.
    job: JoinSet<()>,
}

impl TaskRunner {
    /// `unfinished` is a task of an earlier process, whose verdict the server still lacks.
    pub fn new(context: Arc<Context>, unfinished: Option<String>) -> Self {
        let mut job = JoinSet::new();
        if let Some(id) = unfinished.clone() {
            let context = context.clone();
            job.spawn(async move { deliver(&context, &id, recall(&context, &id).await).await });
        }
        Self { context, task: unfinished, stop: None, job }
    }

    pub fn task(&self) -> Option<&str> {
        self.task.as_deref()
    }

    pub fn follow(&mut self, order: Option<Task>) {
        match (self.task(), order) {
            (Some(held), Some(task)) if held == task.id => {}
            (Some(_), _) => self.stop(CANCELLED),
            (None, Some(task)) => {
                let (context, (stop, stopped)) = (self.context.clone(), oneshot::channel());
                (self.task, self.stop) = (Some(task.id.clone()), Some(stop));
                let stopped = async { stopped.await.unwrap_or(AGENT_STOPPED) };
                self.job.spawn(async move {
                    deliver(&context, &task.id, decide(&context, &task, stopped).await).await;
                });
            }
            (None, None) => {}
        }
    }

    /// Resolves when the held task's verdict is delivered, and so never if none is held.
    pub async fn freed(&mut self) {
        match self.job.join_next().await {
            Some(_) => self.task = None,
            None => std::future::pending().await,
        }
    }

    pub async fn shut_down(mut self) {
        self.stop(AGENT_STOPPED);
        self.job.join_next().await;
    }

    fn stop(&mut self, reason: &'static str) {
        if let Some(stop) = self.stop.take() {
            _ = stop.send(reason);
        }
    }
}

async fn decide(
    context: &Arc<Context>,
    task: &Task,
    stopped: impl Future<Output = &'static str>,
) -> TaskVerdict {
    let id = task.id.clone();
    match context.with_store(move |store| store.begin_task(&id)).await {
        Ok(true) => {}
        Ok(false) => return recall(context, &task.id).await,
        Err(error) => return TaskVerdict::Failed(error.about(&context.settings.state).to_string()),
    }
    tracing::info!("working for the run {}", task.run);
    let verdict = perform(context, task, stopped).await.map_or_else(|end| end, TaskVerdict::Done);
    let (id, kept) = (task.id.clone(), verdict.clone());
    if let Err(error) = context.with_store(move |store| store.keep_verdict(&id, &kept)).await {
        tracing::warn!("cannot save the outcome of the run {}: {error}", task.run);
    }
    verdict
}

async fn perform(
    context: &Arc<Context>,
    task: &Task,
    stopped: impl Future<Output = &'static str>,
) -> Result<serde_json::Value, TaskVerdict> {
    let mut stopped = std::pin::pin!(stopped);
    let work = tokio::select! {
        biased;
        reason = &mut stopped => return Err(TaskVerdict::Failed(format!("not started: {reason}"))),
        work = fetch(context, task) => work?,
    };
    match work {
        Work::Command { argv, stdin, env } => {
            command::run(&context.settings, task, (&argv, env.unwrap_or_default()), stdin, stopped)
                .await
        }
        // Not stopped halfway: a write cannot be interrupted, and must end before the next task.
        Work::SaveAttachments { folder, files } => {
            let (context, key) = (context.clone(), task.idempotency_key.clone());
            let save = move || attachments::save(&context.settings, &folder, &files, &key);
            let saved = tokio::task::spawn_blocking(save).await;
            saved.map_err(|error| TaskVerdict::Failed(error.to_string()))?
        }
    }
}

async fn fetch(context: &Context, task: &Task) -> Result<Work, TaskVerdict> {
    let (mut json, mut part) = (Vec::new(), 0);
    while part < task.parts {
        match context.client.input(&task.id, part).await {
            Ok(bytes) => {
                json.extend(bytes);
                part += 1;
            }
            Err(ServerError::Status(StatusCode::NOT_FOUND)) => {
                return Err(TaskVerdict::Failed(format!("not started: {CANCELLED}")));
            }
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    }
    // The parser's message could quote the input, secrets included.
    serde_json::from_slice(&json).map_err(|_| {
        TaskVerdict::Refused("this agent does not understand the task; update it".into())
    })
}

/// The verdict of a task that was begun before.
async fn recall(context: &Arc<Context>, id: &str) -> TaskVerdict {
    let id = id.to_owned();
    match context.with_store(move |store| store.verdict(&id)).await {
        Ok(verdict) => verdict.unwrap_or_else(|| TaskVerdict::Failed(INTERRUPTED.to_owned())),
        Err(error) => TaskVerdict::Failed(error.about(&context.settings.state).to_string()),
    }
}

async fn deliver(context: &Arc<Context>, id: &str, mut verdict: TaskVerdict) {
    while let Err(failure) = context.client.conclude(id, &verdict).await {
        // The same verdict would be refused for ever, and the agent could take no other task.
        if let ServerError::Status(StatusCode::PAYLOAD_TOO_LARGE) = failure {
            verdict =
                TaskVerdict::Failed(format!("the task ran, but its output is lost: {failure}"));
        }
        tokio::time::sleep(RETRY).await;
    }
    let id = id.to_owned();
    if let Err(error) = context.with_store(move |store| store.mark_delivered(&id)).await {
        tracing::warn!("cannot note that a task is over: {error}");
    }
}
