//! `tripline run`: starts a run by hand, and can wait for its end.

use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::Method;
use reqwest::header::HeaderValue;
use serde_json::Value;
use tripline_engine::wire::{Decision, EventView, Outcome, RunRequest, RunView, Status};

use super::{events, runs};
use crate::client::Client;
use crate::output::{Format, note, one_line, plain};
use crate::values::{assignment, json_from};

#[derive(Debug, clap::Args)]
pub struct Start {
    workflow: String,
    /// Run the draft instead of the live version
    #[arg(long)]
    draft: bool,
    /// Wait for the run's end, show it, and fail unless it succeeded
    #[arg(long)]
    wait: bool,
    /// The trigger to start, if there are several
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
    /// A sample event: JSON, @FILE, or - for standard input
    #[arg(long, value_name = "JSON")]
    event: Option<String>,
    /// An input; may be repeated. VALUE is JSON if it reads as JSON, else text
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = assignment)]
    inputs: Vec<(String, Value)>,
    /// Start at most one run for this key, however often the command is repeated
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<HeaderValue>,
}

impl Start {
    pub async fn execute(self, format: Format) -> Result<()> {
        let body = RunRequest {
            trigger: self.trigger,
            event: self.event.as_deref().map(json_from).transpose()?,
            inputs: self.inputs.into_iter().collect(),
            draft: self.draft,
        };
        let client = Client::connect()?;
        let mut request = client.request(Method::POST, &["workflows", &self.workflow, "runs"])?;
        if let Some(key) = self.idempotency_key {
            request = request.header("Idempotency-Key", key);
        }
        let mut decision: Decision = client.send(request.json(&body)).await?;
        if self.wait {
            decision = decided(&client, decision).await?;
            if let Some(id) = &decision.run {
                return wait_for(&client, id, format).await;
            }
        }
        format.show(&decision, events::describe_decision)?;
        if decision.status == Outcome::Failed.as_str() {
            bail!("the run failed in its trigger");
        } else if decision.run.is_none() && !is_undecided(&decision) {
            bail!("no run was started");
        }
        Ok(())
    }
}

fn is_undecided(decision: &Decision) -> bool {
    matches!(decision.status.as_str(), "accepted" | "error")
}

/// Follows an event that is still in the queue, or whose start is being retried.
async fn decided(client: &Client, mut decision: Decision) -> Result<Decision> {
    let mut backoff = Backoff::default();
    while let Some(id) = decision.events.first().filter(|_| is_undecided(&decision)) {
        backoff.pause().await;
        if let Some(EventView { outcome, run, reason, .. }) = client.find(&["events", id]).await? {
            decision = Decision { status: plain(&outcome), run, reason: Some(reason), ..decision };
        }
    }
    Ok(decision)
}

async fn wait_for(client: &Client, id: &str, format: Format) -> Result<()> {
    let (mut backoff, mut told) = (Backoff::default(), None);
    let run = loop {
        let run: RunView = client.get(&["runs", id]).await?;
        if run.status.is_final() {
            break run;
        }
        if let Some(what) = run.waiting_for.filter(|what| told.as_ref() != Some(what)) {
            note(&format!("{id} is {}: {}", run.status.as_str(), one_line(&what)));
            told = Some(what);
        }
        backoff.pause().await;
    };
    let run = runs::complete(client, run).await?;
    format.show(&run, runs::describe)?;
    match run.status {
        Status::Succeeded | Status::Ended => Ok(()),
        status => bail!("the run finished as {}", status.as_str()),
    }
}

/// Asks often at first, as most runs are short.
#[derive(Default)]
struct Backoff(Duration);

impl Backoff {
    async fn pause(&mut self) {
        self.0 = (self.0 * 3 / 2).clamp(Duration::from_millis(25), Duration::from_secs(2));
        tokio::time::sleep(self.0).await;
    }
}
