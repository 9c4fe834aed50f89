//! `kill -9`, again and again, while six kinds of workflow are at work.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::routing::get;
use axum::{Json, Router};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::rig::{Answer, Rig, event, post};
use crate::Setup;
use crate::report::Report;
use crate::server::Hook;

/// How long each process lives, in milliseconds. The shortest die while they take up old work.
const LIVES: [u64; 20] = [
    1500, 900, 30, 1200, 450, 2100, 5, 700, 1100, 150, 1800, 60, 1300, 600, 300, 1700, 15, 1000,
    800, 1400,
];
/// Sender `k` of the ordered workflow sends the numbers that leave `k` when divided by this.
const KEYS: u64 = 4;

/// Senders that go on until told to stop, and repeat each request until it is acknowledged.
struct Load {
    client: reqwest::Client,
    pause: Duration,
    is_over: Cell<bool>,
    unanswered: Cell<usize>,
    refused: Cell<usize>,
}

impl Load {
    /// Each number goes to each of `hooks` in turn, and every tenth twice. Returns the numbers.
    async fn drive(&self, hooks: &[&Hook], senders: u64) -> Vec<u64> {
        let sender = async |first: u64| {
            let mut sent = Vec::new();
            while !self.is_over.get() {
                let n = first + senders * sent.len() as u64;
                for hook in hooks.repeat(if n.is_multiple_of(10) { 2 } else { 1 }) {
                    self.deliver(hook, n).await;
                }
                sent.push(n);
                sleep(self.pause).await;
            }
            sent
        };
        join_all((0..senders).map(sender)).await.concat()
    }

    async fn deliver(&self, hook: &Hook, n: u64) {
        loop {
            let answer = Answer::of(post(&self.client, hook, event(n, 1000))).await;
            if answer.status != 0 {
                return self.refused.update(|count| count + usize::from(!answer.is_success()));
            }
            self.unanswered.update(|count| count + 1);
            sleep(Duration::from_millis(20)).await;
        }
    }
}

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let mut rig = Rig::with_receiver_down(setup, &setup.cache).await?;
    let listed = Arc::new(AtomicU64::new(0));
    rig.receiver.listen(Duration::ZERO, source(listed.clone()))?;
    let [plain, ordered, bucket, start, resume] = publish(&rig).await?;
    let load = Load {
        client: rig.client.clone(),
        pause: Duration::from_millis(10) * setup.shrink.into(),
        is_over: Cell::new(false),
        unanswered: Cell::new(0),
        refused: Cell::new(0),
    };
    let kill = async {
        // Many kills come closer together, so that the load stays of a size that can be checked.
        let haste = setup.kills.div_ceil(LIVES.len()).min(8) as u64;
        for life in LIVES.into_iter().cycle().take(setup.kills) {
            listed.fetch_add(setup.size(2000).div_ceil(setup.kills) as u64, Ordering::Relaxed);
            sleep(Duration::from_millis(life / haste)).await;
            rig.server.kill().await?;
            rig.server.start().await?;
        }
        load.is_over.set(true);
        anyhow::Ok(())
    };
    let drive = async |hooks: Vec<&Hook>, senders| Ok(load.drive(&hooks, senders).await);
    let ((), plain, ordered, bucket, checkpoint) = tokio::try_join!(
        kill,
        drive(vec![&plain], 16),
        drive(vec![&ordered], KEYS),
        drive(vec![&bucket], 4),
        drive(vec![&start, &resume], 2),
    )?;
    let (unanswered, refused) = (load.unanswered.get(), load.refused.get());
    ensure!(unanswered > 0, "no kill came while events were sent");
    let value =
        format!("{}, with {unanswered} requests unanswered, {refused} refused", setup.kills);
    report.verdict("kills", value, "none refused", refused == 0);

    let polled = (0..listed.load(Ordering::Relaxed)).collect();
    let sent = [plain, ordered, bucket, checkpoint, polled];
    for (workflow, numbers) in ["plain", "ordered", "bucket", "checkpoint", "poll"].iter().zip(sent)
    {
        rig.judge_delivery(report, workflow, &numbers).await?;
    }
    judge_order(&rig, report);
    judge_schedule(&rig, report).await?;
    rig.judge_server(report)
}

/// An API that lists the numbers below `listed`.
fn source(listed: Arc<AtomicU64>) -> Router {
    let list = async move || {
        Json((0..listed.load(Ordering::Relaxed)).map(|n| json!({"n": n})).collect::<Value>())
    };
    Router::new().route("/source/items", get(list))
}

async fn publish(rig: &Rig) -> Result<[Hook; 5]> {
    let (server, by_id) = (&rig.server, json!({"id": "event.n"}));
    let plain = server.publish_hook(&rig.relay("plain", by_id.clone())).await?;

    let mut file = rig.relay("ordered", by_id.clone());
    file["overlap"] = json!({"policy": "queue", "key": format!("event.n % {KEYS}")});
    let ordered = server.publish_hook(&file).await?;

    let keys = json!({"id": "event.n", "bucket": {"size": 25, "wait": "1s"}});
    let bucket = server.publish_hook(&rig.relay("bucket", keys)).await?;

    let mut file = rig.relay("checkpoint", by_id);
    let webhook = json!({"respond": "accepted"});
    file["checkpoints"] = json!({"go": {"webhook": webhook, "id": "event.n", "key": "event.n"}});
    let wait = json!({"name": "hold", "wait": {"for": "go", "key": "event.n"}});
    file["steps"] = json!([wait, file["steps"][0]]);
    let hooks = &server.publish(&file).await?["hooks"];
    let (start, resume) = (Hook::deserialize(&hooks["in"])?, Hook::deserialize(&hooks["go"])?);

    let mut file = rig.relay("poll", json!({}));
    let url = format!("{}/source/items", rig.receiver.url);
    let poll = json!({"every": "1s", "start": "all", "http": {"url": url}});
    file["triggers"]["in"] = json!({"poll": poll, "id": "event.n"});
    server.publish(&file).await?;

    let mut file = rig.relay("schedule", json!({}));
    file["triggers"]["in"] = json!({"schedule": {"every": "1s", "missed": "all"}});
    let second = json!({"n": "{{ int(timestamp(event.scheduled_at)) }}"});
    file["steps"][0]["http"] = json!({"url": file["steps"][0]["http"], "json": second});
    server.publish(&file).await?;
    Ok([plain, ordered, bucket, start, resume])
}

/// A call may be repeated, but never after a later one of its key.
fn judge_order(rig: &Rig, report: &mut Report) {
    let mut latest = [0; KEYS as usize];
    let numbers = rig.receiver.calls("ordered").into_iter().flat_map(|call| call.numbers);
    let late = numbers.filter(|n| std::mem::replace(&mut latest[(n % KEYS) as usize], *n) > *n);
    let late = late.count();
    report.verdict("order", format!("{late} calls out of their key's order"), "none", late == 0);
}

/// Every second must have fired, from the first until after the last kill.
async fn judge_schedule(rig: &Rig, report: &mut Report) -> Result<()> {
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    rig.receiver.tally("schedule", &[now]).await;
    rig.server.post("/v1/workflows/schedule/pause", &json!({})).await?;
    let calls = rig.receiver.calls("schedule");
    let first = calls.iter().flat_map(|call| &call.numbers).min().copied().unwrap_or(now);
    rig.judge_delivery(report, "schedule", &(first..=now).collect::<Vec<_>>()).await
}
