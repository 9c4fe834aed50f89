//! What the loads are written with.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::rig::Rig;
use super::sink::Sink;
use crate::Setup;
use crate::server::Hook;

/// How long a load may make no progress. It outlasts a lease and the sweep after it.
const STALL: Duration = Duration::from_secs(150);
const ITEMS_A_DELIVERY: usize = 10_000;

pub struct Trial<'a> {
    pub setup: &'a Setup,
    pub rig: &'a Rig,
    pub sink: &'a Sink,
}

/// A file whose webhook `in` takes an event, or a list of them.
pub fn workflow(name: &str, steps: impl Into<Value>) -> Value {
    let trigger = json!({"webhook": {"respond": "accepted"}, "items": "$", "id": "event.n"});
    json!({"name": name, "triggers": {"in": trigger}, "steps": steps.into()})
}

impl Trial<'_> {
    pub fn size(&self, full: usize) -> usize {
        self.setup.size(full).max(1)
    }

    pub async fn publish(&self, file: &Value) -> Result<Hook> {
        self.rig.server.publish_hook(file).await
    }

    /// Sends each event in a request of its own, again for as long as it is asked to come back.
    pub async fn send_each(&self, hook: &Hook, numbers: impl Iterator<Item = usize>) -> Result<()> {
        let sends = numbers.map(|n| self.send(hook, json!({"n": n})));
        futures::stream::iter(sends).buffer_unordered(64).try_collect().await
    }

    /// Sends the events from 0 to `count` in as few requests as will hold them.
    pub async fn send_together(&self, hook: &Hook, count: usize) -> Result<()> {
        for first in (0..count).step_by(ITEMS_A_DELIVERY) {
            let numbers = first..count.min(first + ITEMS_A_DELIVERY);
            self.send(hook, numbers.map(|n| json!({"n": n})).collect()).await?;
        }
        Ok(())
    }

    pub async fn send(&self, hook: &Hook, body: Value) -> Result<()> {
        let started = Instant::now();
        loop {
            let answer = self.rig.send(hook, body.to_string()).await;
            if !answer.asks_to_come_back() || started.elapsed() > STALL {
                ensure!(answer.is_success(), "an event got {}: {}", answer.status, answer.text);
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Waits until `so_far` reaches `count`, and fails once it no longer rises.
    pub async fn reaches(
        &self,
        what: &str,
        count: usize,
        so_far: impl AsyncFn() -> Result<usize>,
    ) -> Result<()> {
        let (mut most, mut risen_at) = (0, Instant::now());
        loop {
            let asked_at = Instant::now();
            match so_far().await? {
                now if now >= count => return Ok(()),
                now if now > most => (most, risen_at) = (now, Instant::now()),
                _ if risen_at.elapsed() > STALL => bail!("{what}: only {most} of {count}"),
                _ => ensure!(self.rig.server.peak_mib().is_ok(), "the server has died"),
            }
            // A count that is costly to make must not become a load of its own.
            tokio::time::sleep((2 * asked_at.elapsed()).max(Duration::from_millis(100))).await;
        }
    }

    pub async fn answered(&self, sink: &Sink, place: &str, count: usize) -> Result<()> {
        self.reaches(place, count, async || Ok(sink.answered(place))).await
    }

    pub async fn runs_reach(&self, workflow: &str, status: &str, count: usize) -> Result<()> {
        let path = format!("/v1/runs?workflow={workflow}&status={status}");
        let listed = async || Ok(self.rig.server.list::<serde::de::IgnoredAny>(&path).await?.len());
        self.reaches(&format!("{status} runs"), count, listed).await
    }

    /// Waits until `count` events have come to the workflow's place, and every run has succeeded.
    pub async fn delivered(&self, sink: &Sink, workflow: &str, count: usize) -> Result<()> {
        self.answered(sink, workflow, count).await?;
        let first = async |status| {
            let path = format!("/v1/runs?workflow={workflow}&status={status}&limit=1");
            anyhow::Ok(self.rig.server.get(&path).await?["items"][0].clone())
        };
        for status in ["queued", "waiting", "running"] {
            let has_none = async || Ok(usize::from(first(status).await?.is_null()));
            self.reaches(&format!("the end of {status} runs"), 1, has_none).await?;
        }
        let failed = first("failed").await?;
        ensure!(failed.is_null(), "a run failed: {}", failed["error"]);
        Ok(())
    }

    /// Has another workflow of each kind do its work, with a receiver of its own.
    pub async fn probe(&self) -> Result<()> {
        let sink = Sink::start().await?;
        let mut ordered = workflow("ordered", [sink.step("ordered", 0)]);
        ordered["overlap"] = "queue".into();
        let sleeps = [json!({"name": "nap", "sleep": "2s"}), sink.step("sleeps", 0)];
        for file in
            [workflow("plain", [sink.step("plain", 0)]), ordered, workflow("sleeps", sleeps)]
        {
            self.send(&self.publish(&file).await?, json!({"n": 0})).await?;
        }
        let poll = json!({"poll": {"http": format!("{}/polled", sink.url), "every": "1s"}});
        let timed = json!({
            "name": "timed",
            "triggers": {"poll": poll, "clock": {"schedule": {"every": "1s"}}},
            "steps": [{"name": "call", "http": format!("{}/scheduled", sink.url)}],
        });
        self.rig.server.publish(&timed).await?;
        for place in ["plain", "ordered", "sleeps"] {
            self.delivered(&sink, place, 1).await?;
        }
        self.answered(&sink, "polled", 3).await?;
        self.answered(&sink, "scheduled", 3).await?;
        self.rig.server.post("/v1/workflows/timed/pause", &json!({})).await.map(drop)
    }
}
