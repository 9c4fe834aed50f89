//! `tripline doctor`: sends real work through every part of a server, and says which parts did it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use tripline_engine::wire::{
    CheckStatus, Checked, Decision, EventView, Page, Published, RunView, Status, StatusView,
};
use tripline_ports::SystemEntropy;

use crate::client::Client;
use crate::connection::Connection;
use crate::output::{Format, one_line, table};

/// A new stack's first tick may be a minute away.
const TIMEOUT: Duration = Duration::from_secs(75);
const LATE_SWEEP: jiff::SignedDuration = jiff::SignedDuration::from_mins(3);

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    ok: bool,
    detail: String,
}

/// A workflow and a secret, both of this name, that exist only for the checkup.
struct Checkup {
    client: Client,
    name: String,
    token: String,
    findings: Vec<Finding>,
}

pub async fn doctor(format: Format) -> Result<()> {
    let token = tripline_engine::new_key(&SystemEntropy);
    let name = format!("doctor-{}", &tripline_engine::new_key(&SystemEntropy)[4..12]);
    let mut checkup = Checkup { client: Client::connect()?, name, token, findings: Vec::new() };
    let status: StatusView = checkup.client.get(&["status"]).await?;
    checkup.note("the API and the key", Ok(format!("tripline {}", status.version)));
    let published = checkup.publish(&status).await;
    let hook = published.as_ref().ok().and_then(|it| it.hooks.get("in")).map(|it| it.url.clone());
    checkup.note("the store and the secrets", published.map(|_| "a workflow was published".into()));
    if let Some(hook) = hook {
        checkup.examine(&hook, &status).await;
    }
    let cleaned = checkup.clean_up().await;
    checkup.note("cleaning up", cleaned);

    let row = |it: &Finding| {
        [if it.ok { "ok" } else { "FAILED" }.to_owned(), it.check.to_owned(), one_line(&it.detail)]
    };
    format.show(&checkup.findings, |findings| {
        table(["", "CHECK", "DETAIL"], findings.iter().map(row))
    })?;
    ensure!(checkup.findings.iter().all(|finding| finding.ok), "some checks failed");
    Ok(())
}

impl Checkup {
    fn note(&mut self, check: &'static str, result: Result<String>) {
        let (ok, detail) = (result.is_ok(), result.unwrap_or_else(|error| format!("{error:#}")));
        self.findings.push(Finding { check, ok, detail });
    }

    async fn publish(&self, status: &StatusView) -> Result<Published> {
        let Self { client, name, token, .. } = self;
        let secret = client.request(Method::PUT, &["secrets", name])?;
        client.text(secret.json(&json!({ "value": token }))).await?;
        let mut file = json!({
            "name": name,
            "description": "Made by `tripline doctor`, which deletes it again.",
            "triggers": {
                "in": {"webhook": {"secret": name}, "id": "event.id", "overlap": "queue"},
                "clock": {"schedule": {"every": "1d"}},
            },
            "steps": [{"name": "nap", "sleep": "1s"}, {"name": "done", "log": "done"}],
        });
        // Deployed, polls have a queue and a function of their own.
        if status.deployed {
            let url = format!("{}/healthz", status.public_url);
            file["triggers"]["look"] = json!({"poll": {"http": url, "every": "1d"}});
        }
        client.post(&["workflows", name, "publish"], &file).await
    }

    async fn examine(&mut self, hook: &str, status: &StatusView) {
        let delivered = self.deliver(hook).await;
        self.note("a webhook, both queues and a large payload", delivered);
        let fired = self.run_of("clock").await;
        self.note("a schedule", fired.map(|run| format!("{} succeeded", run.id)));
        if status.deployed {
            let polled = self.poll().await;
            self.note("a poll, and the way out to the internet", polled);
        }
        let swept = self.sweep().await;
        self.note("the minute's sweep", swept);
    }

    /// Sends one event twice, as a sender that retries would.
    async fn deliver(&self, hook: &str) -> Result<String> {
        let sender = Client::to(&Connection { url: hook.to_owned(), key: self.token.clone() })?;
        let started = Instant::now();
        let event = json!({"id": "doctor", "padding": "x".repeat(64 * 1024)});
        for _ in 0..2 {
            let sent = sender.send::<Decision>(sender.post_to_base().json(&event)).await;
            sent.with_context(|| format!("{hook} did not accept it"))?;
        }
        let run = self.run_of("in").await?;
        let path = ["events", run.events.first().context("its run has no event")?];
        let counted = async || {
            Ok(Some(self.client.get::<EventView>(&path).await?).filter(|it| it.duplicates > 0))
        };
        let stored =
            until(counted).await?.context("the second copy was not seen as a duplicate")?;
        ensure!(stored.payload == event, "the payload did not come back as it was sent");
        Ok(format!("sent twice and run once, in {:.1} s", started.elapsed().as_secs_f64()))
    }

    async fn run_of(&self, trigger: &str) -> Result<RunView> {
        let finished = async || {
            let filter = [("workflow", self.name.as_str()), ("trigger", trigger)];
            let request = self.client.request(Method::GET, &["runs"])?.query(&filter);
            let runs: Page<RunView> = self.client.send(request).await?;
            Ok(runs.items.into_iter().find(|run| run.status.is_final()))
        };
        let cure = "see the executor's log, and whether the month's runs are used up";
        let run = until(finished).await?.with_context(|| format!("no run finished; {cure}"))?;
        ensure!(run.status == Status::Succeeded, "{} is {}", run.id, run.status.as_str());
        Ok(run)
    }

    async fn poll(&self) -> Result<String> {
        let path = ["workflows", &self.name, "triggers", "look", "check"];
        let checked: Checked = self.client.act(&path).await?;
        match checked.status {
            CheckStatus::Ok => Ok(checked.message),
            CheckStatus::Failed => bail!("{}", checked.message),
            CheckStatus::Running => bail!("no check ended; see the poll function's log"),
        }
    }

    async fn sweep(&self) -> Result<String> {
        let recent = async || {
            let StatusView { now, swept_at, .. } = self.client.get(&["status"]).await?;
            Ok(swept_at.map(|at| now.duration_since(at)).filter(|age| *age < LATE_SWEEP))
        };
        let cure = "see that the stack's minute rule is enabled, and the tick function's log";
        let age = until(recent).await?.with_context(|| format!("none for 3 minutes; {cure}"))?;
        Ok(format!("{} s ago", age.as_secs()))
    }

    async fn clean_up(&self) -> Result<String> {
        if self.client.find::<Value>(&["workflows", &self.name]).await?.is_some() {
            self.client.delete(&["workflows", &self.name]).await?;
        }
        self.client.delete(&["secrets", &self.name]).await?;
        Ok(format!("{} is deleted; its runs stay listed", self.name))
    }
}

async fn until<T>(look: impl AsyncFn() -> Result<Option<T>>) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        let found = look().await?;
        if found.is_some() || started.elapsed() > TIMEOUT {
            return Ok(found);
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}
