//! The rows of the benchmark. Each is the plain workflow with one thing changed.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures::{StreamExt, TryStreamExt};
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::Cost;
use super::events::{large_order, order};
use crate::faults::rig::{Answer, post};
use crate::faults::trial::Trial;
use crate::server::Hook;

const SENDERS: usize = 32;
/// The workflow, its step and the place that it calls.
const NAME: &str = "out";
const SECRET: &str = "a secret for a benchmark";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Row {
    Plain,
    RespondAccepted,
    RespondResult,
    SignedLarge,
    Enrich,
    OverlapKeys,
    OverlapWide,
    OverlapOne,
    Rate,
    Buckets,
    MonthlyLimit,
    ConnectionLimit,
    ManyTriggers,
    Sleep,
    Checkpoint,
    Failure,
    Steps,
    Loop,
    Poll,
    ApiRun,
    CliSend,
    CliReplay,
}

impl Row {
    fn file(self, trial: &Trial<'_>) -> Value {
        let (sink, call) = (trial.sink, trial.sink.step(NAME, 0));
        let mut file = json!({"name": NAME, "triggers": {"in": {"webhook": {}, "id": "event.n"}}});
        file["steps"] = json!([call]);
        let trigger = &mut file["triggers"]["in"];
        match self {
            Self::RespondAccepted => trigger["webhook"]["respond"] = json!("accepted"),
            Self::RespondResult => trigger["webhook"]["respond"] = json!("result"),
            Self::SignedLarge => {
                trigger["webhook"] = json!({"provider": "github", "secret": "HOOK"})
            }
            Self::Enrich => {
                trigger["enrich"] = json!({"more": format!("{}/more", sink.url)});
                trigger["when"] = json!("event.status == 'paid'");
                trigger["select"] = json!(["n", "more", "customer"]);
            }
            Self::Buckets => {
                trigger["bucket"] = json!({"key": "event.n", "size": 2, "wait": "1s"});
                file["steps"][0]["http"] = json!(format!("{}/{NAME}", sink.url));
            }
            Self::Poll => {
                let poll = json!({"http": format!("{}/list", sink.url), "start": "all"});
                *trigger = json!({"poll": poll, "id": "event.n"});
            }
            Self::OverlapKeys => file["overlap"] = json!({"key": "event.n"}),
            Self::OverlapWide => file["overlap"] = json!({"limit": 1000}),
            Self::OverlapOne => file["overlap"] = json!("queue"),
            Self::Rate => file["overlap"] = json!({"rate": "10000/1d"}),
            Self::ConnectionLimit => {
                let url = format!("/{NAME}?n={{{{ event.n }}}}");
                file["steps"][0]["http"] = json!({"connection": "sink", "url": url});
            }
            Self::ManyTriggers => {
                (1..1000).for_each(|n| file["triggers"][format!("t{n}")] = json!({"webhook": {}}));
            }
            Self::Sleep => file["steps"] = json!([{"name": "nap", "sleep": "1s"}, call]),
            Self::Checkpoint => {
                file["checkpoints"] = json!({"go": {"webhook": {}, "key": "event.n"}});
                file["steps"] =
                    json!([{"name": "hold", "wait": {"for": "go", "key": "event.n"}}, call]);
            }
            Self::Failure => {
                file["steps"] = json!([call, {"name": "bad", "log": "{{ event.none }}"}])
            }
            Self::Steps => {
                let url = format!("{}/{NAME}", sink.url);
                file["steps"] =
                    (0..100).map(|n| json!({"name": format!("s{n}"), "http": url})).collect();
            }
            Self::Loop => {
                let url = format!("{}/{NAME}?n={{{{ item }}}}", sink.url);
                file["steps"] = json!([{"name": NAME, "for_each": "event.all", "http": url}]);
            }
            Self::Plain | Self::MonthlyLimit | Self::ApiRun | Self::CliSend | Self::CliReplay => {}
        }
        file
    }

    /// Sets up what the row's file needs.
    async fn prepare(self, trial: &Trial<'_>) -> Result<()> {
        let url = &trial.sink.url;
        let (path, body) = match self {
            Self::SignedLarge => ("secrets/HOOK", json!({"value": SECRET})),
            Self::MonthlyLimit => ("plan", json!({"runs_per_month": 1_000_000})),
            Self::Failure => {
                ("notifications/webhook", json!({"url": format!("{url}/told"), "secret": SECRET}))
            }
            Self::ConnectionLimit => {
                ("connections/sink", json!({"app": "http", "base_url": url, "concurrency": 100}))
            }
            _ => return Ok(()),
        };
        trial.rig.server.put(&format!("/v1/{path}"), &body).await.map(drop)
    }

    /// The cost of each of `count` calls that reach the sink.
    pub(super) async fn measure(self, trial: &Trial<'_>, count: usize) -> Result<Cost> {
        let (server, file) = (&trial.rig.server, self.file(trial));
        let runs = match self {
            Self::Steps => count.div_ceil(100),
            Self::Loop => 1,
            _ => count,
        };
        self.prepare(trial).await?;
        let cost = match self {
            Self::Poll => {
                trial.sink.serve("list", Value::from_iter((0..count).map(order)).to_string());
                cost(trial, count, async { server.publish(&file).await.map(drop) }).await?
            }
            Self::SignedLarge => {
                let url = server.publish(&file).await?["hooks"]["in"]["url"].take();
                let url = url.as_str().unwrap_or_default();
                cost(trial, count, each(count, async |n| send_signed(trial, url, n).await)).await?
            }
            Self::ApiRun => {
                server.publish(&file).await?;
                let path = format!("/v1/workflows/{NAME}/runs");
                let start =
                    async |n| server.post(&path, &json!({"event": order(n)})).await.map(drop);
                cost(trial, count, each(count, start)).await?
            }
            Self::Checkpoint => {
                let (start, resume) =
                    (trial.publish(&file).await?, server.hook(&file, "go").await?);
                let both = async {
                    send_orders(trial, &start, count).await?;
                    send_orders(trial, &resume, count).await
                };
                cost(trial, count, both).await?
            }
            Self::Loop => {
                let (hook, event) =
                    (trial.publish(&file).await?, json!({"n": 0, "all": Vec::from_iter(0..count)}));
                cost(trial, count, trial.send(&hook, event)).await?
            }
            Self::CliSend => {
                send_filtered(trial, "earlier", &file, count).await?;
                let exported = tempfile::NamedTempFile::new()?;
                std::fs::write(&exported, server.command(&["events", "export"]).await?)?;
                let words = ["send", &exported.path().to_string_lossy(), "--workflow", NAME];
                cost(trial, count, async { server.command(&words).await.map(drop) }).await?
            }
            Self::CliReplay => {
                send_filtered(trial, NAME, &file, count).await?;
                let words = ["replay", "--all"];
                cost(trial, count, async { server.command(&words).await.map(drop) }).await?
            }
            _ => {
                let hook = trial.publish(&file).await?;
                cost(trial, count, send_orders(trial, &hook, runs)).await?
            }
        };
        let status = if self == Self::Failure { "failed" } else { "succeeded" };
        trial.runs_reach(NAME, status, runs).await?;
        Ok(cost)
    }
}

async fn cost(
    trial: &Trial<'_>,
    calls: usize,
    start: impl Future<Output = Result<()>>,
) -> Result<Cost> {
    let work = async {
        start.await?;
        trial.answered(trial.sink, NAME, calls).await
    };
    Cost::of(&trial.rig.server, calls, work).await
}

async fn each(count: usize, send: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    futures::stream::iter(0..count).map(|n| send(n)).buffer_unordered(SENDERS).try_collect().await
}

async fn send_orders(trial: &Trial<'_>, hook: &Hook, count: usize) -> Result<()> {
    each(count, async |n| trial.send(hook, order(n)).await).await
}

/// Has a workflow of this name record events that start nothing, and then publishes `file`.
async fn send_filtered(trial: &Trial<'_>, name: &str, file: &Value, count: usize) -> Result<()> {
    let mut closed = file.clone();
    (closed["name"], closed["triggers"]["in"]["when"]) = (json!(name), json!("event.n < 0"));
    send_orders(trial, &trial.publish(&closed).await?, count).await?;
    trial.rig.server.publish(file).await.map(drop)
}

async fn send_signed(trial: &Trial<'_>, url: &str, n: usize) -> Result<()> {
    let body = large_order(n).to_string();
    let signature = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes())?.chain_update(&body);
    let signature = format!("sha256={}", hex::encode(signature.finalize().into_bytes()));
    let hook = Hook { url: url.to_owned(), token: String::new() };
    let request = post(&trial.rig.client, &hook, body).header("x-hub-signature-256", signature);
    let answer = Answer::of(request.header("x-github-event", "push")).await;
    ensure!(answer.is_success(), "an event got {}: {}", answer.status, answer.text);
    Ok(())
}
