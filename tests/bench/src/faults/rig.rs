//! What each fault is given: a server under a memory cap whose log is kept, and a receiver.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::Router;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Body, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::receiver::{Receiver, Tally};
use crate::Setup;
use crate::report::Report;
use crate::server::{Confinement, Hook, Server};

/// The most that the server may have resident.
const MEMORY_MIB: f64 = 512.0;
/// Past this the kernel refuses it memory. It also counts what is reserved and never used.
const MEMORY_CAP_BYTES: u64 = 1 << 30;
const FEW_FILES: u64 = 1024;

pub struct Rig {
    pub server: Server,
    pub receiver: Receiver,
    pub client: reqwest::Client,
    log: NamedTempFile,
}

/// With no answer, the status is 0 and the text is the cause.
pub struct Answer {
    pub status: u16,
    pub has_retry_after: bool,
    pub text: String,
    pub took: Duration,
}

#[derive(Deserialize)]
pub struct Run {
    pub id: String,
    pub status: String,
    pub error: Value,
}

impl Answer {
    pub async fn of(request: RequestBuilder) -> Self {
        let started = Instant::now();
        let (status, has_retry_after, text) = match request.send().await {
            Ok(response) => (
                response.status().as_u16(),
                response.headers().contains_key(RETRY_AFTER),
                response.text().await.unwrap_or_default(),
            ),
            Err(error) => (0, false, format!("{error:?}")),
        };
        Self { status, has_retry_after, text, took: started.elapsed() }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn asks_to_come_back(&self) -> bool {
        matches!(self.status, 429 | 503) && self.has_retry_after
    }
}

impl Run {
    pub fn is_over(&self) -> bool {
        !["queued", "running", "waiting"].contains(&self.status.as_str())
    }
}

/// JSON of exactly `bytes` bytes, or as few as it takes.
pub fn event(n: u64, bytes: usize) -> String {
    let start = format!(r#"{{"n":{n},"pad":""#);
    format!("{start}{}\"}}", "x".repeat(bytes.saturating_sub(start.len() + 2)))
}

/// Event 0, of about `bytes` bytes, with as many values as they can hold.
pub fn numbers(bytes: usize) -> String {
    format!(r#"{{"n":0,"all":[{}0]}}"#, "0,".repeat(bytes / 2 - 10))
}

pub fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, text.as_bytes())?;
    Ok(packer.finish()?)
}

pub fn post(client: &reqwest::Client, hook: &Hook, body: impl Into<Body>) -> RequestBuilder {
    let request = client.post(&hook.url).bearer_auth(&hook.token);
    request.header(CONTENT_TYPE, "application/json").body(body)
}

impl Rig {
    /// With a receiver that answers at once.
    pub async fn start(setup: &Setup) -> Result<Self> {
        let mut rig = Self::with_receiver_down(setup, &setup.cache).await?;
        rig.receiver.listen(Duration::ZERO, Router::new())?;
        Ok(rig)
    }

    /// The data folder is made in `folder`.
    pub async fn with_receiver_down(setup: &Setup, folder: &Path) -> Result<Self> {
        Self::confined(setup, folder, None).await
    }

    pub async fn with_few_files(setup: &Setup) -> Result<Self> {
        Self::confined(setup, &setup.cache, Some(FEW_FILES)).await
    }

    async fn confined(setup: &Setup, folder: &Path, open_files: Option<u64>) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let confinement =
            Confinement { memory_bytes: MEMORY_CAP_BYTES, open_files, log: log.reopen()? };
        let server = Server::in_folder(setup, folder, Some(confinement)).await?;
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60));
        let receiver = Receiver::reserve([127, 0, 0, 1])?;
        Ok(Self { server, receiver, client: client.build()?, log })
    }

    /// A workflow that forwards what its webhook `in` takes to the place that has its name.
    /// `keys` are the trigger's.
    pub fn relay(&self, name: &str, mut keys: Value) -> Value {
        keys["webhook"] = json!({"respond": "accepted"});
        let step = json!({"name": "forward", "http": format!("{}/{name}", self.receiver.url)});
        json!({"name": name, "triggers": {"in": keys}, "steps": [step]})
    }

    pub async fn send(&self, hook: &Hook, body: impl Into<Body>) -> Answer {
        Answer::of(post(&self.client, hook, body)).await
    }

    /// A workflow's runs, once there are `count` or more and all are over.
    pub async fn finished_runs(&self, workflow: &str, count: usize) -> Result<Vec<Run>> {
        let are_over = |runs: &[Run]| runs.len() >= count && runs.iter().all(Run::is_over);
        self.server.list_when(&format!("/v1/runs?workflow={workflow}"), are_over).await
    }

    /// Each acknowledged event must reach the workflow's place from one run, and the runs that
    /// are listed must be the very ones that called.
    pub async fn judge_delivery(
        &self,
        report: &mut Report,
        workflow: &str,
        acknowledged: &[u64],
    ) -> Result<()> {
        let arrived = self.receiver.tally(workflow, acknowledged).await;
        let listed = self.finished_runs(workflow, arrived.runs.len()).await?;
        // A second run of an event may have called since.
        let Tally { doubled, repeated, runs, .. } = self.receiver.tally(workflow, &[]).await;
        let lost = arrived.lost;
        let good = listed.iter().filter(|run| run.status == "succeeded" && runs.contains(&run.id));
        let (good, count) = (good.count(), acknowledged.len());
        let value = format!(
            "{count} events, {lost} lost, {doubled} in two runs; \
             {good} of {} runs succeeded; {repeated} calls repeated",
            listed.len()
        );
        let met = count > 0 && lost + doubled == 0 && [listed.len(), runs.len()] == [good; 2];
        report.verdict(workflow, value, "none lost, none in two runs", met);
        Ok(())
    }

    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.log.path())?)
    }

    /// The last word on every fault: the server is alive, within its memory, and has not panicked.
    pub fn judge_server(self, report: &mut Report) -> Result<()> {
        let log = self.log()?;
        let is_fatal = |line: &&str| line.contains("panicked") || line.contains("allocation of");
        let panics = log.lines().filter(is_fatal).inspect(|line| report.figure("log", line));
        let (panics, peak) = (panics.count(), self.server.peak_mib().unwrap_or(f64::NAN));
        let value = format!("{peak:.0} MiB at its peak, {panics} panics");
        let target = format!("under {MEMORY_MIB} MiB, no panic");
        report.verdict("server", value, &target, peak < MEMORY_MIB && panics == 0);
        Ok(())
    }
}
