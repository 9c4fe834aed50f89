//! Many runs enter one checkpoint key while its event arrives, beside as many with a key each.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::rig::Rig;
use crate::Setup;
use crate::report::Report;
use crate::server::Hook;

/// Less than a lease, so that a run which had to wait one out counts as stranded.
const LONGEST_STALL: Duration = Duration::from_secs(20);

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let runs = setup.size(10_000);
    let distinct = cost(setup, report, runs, runs).await?;
    let shared = cost(setup, report, runs, 1).await?;
    for (at, what) in ["ms of CPU a run", "KiB written a run"].into_iter().enumerate() {
        let (one, each) = (shared[at], distinct[at]);
        let value =
            format!("{one:.2} on one key, {each:.2} on distinct keys, {:.2} times", one / each);
        report.verdict(what, value, "at most 2 times", one <= 2.0 * each);
    }
    Ok(())
}

/// The processor time and the bytes written for each run, from its event to its end.
async fn cost(setup: &Setup, report: &mut Report, runs: usize, keys: usize) -> Result<[f64; 2]> {
    let rig = Rig::start(setup).await?;
    let mut file = rig.relay("paid", json!({"items": "$.all[*]"}));
    let hook = json!({"webhook": {"respond": "accepted"}, "items": "$.all[*]", "key": "event.key"});
    file["checkpoints"] = json!({"payment": hook});
    let wait = json!({"name": "wait", "wait": {"for": "payment", "key": "event.key"}});
    file["steps"] = json!([wait, file["steps"][0]]);
    let (enter, pay) =
        (rig.server.publish_hook(&file).await?, rig.server.hook(&file, "payment").await?);
    let spent = || Ok::<_, anyhow::Error>([rig.server.cpu_ms()?, rig.server.written_kib()?]);
    let before = spent()?;

    // Half of them come ahead, so that some wait already. All are accepted before the events are,
    // since a run takes no event from before its own.
    let all = Vec::from_iter((0..runs).map(|n| json!({"n": n, "key": n % keys})));
    let (early, late) = all.split_at(runs / 2);
    send(&rig, &enter, early).await?;
    let sent_at = Instant::now();
    while rig.server.get("/v1/runs?status=waiting&limit=1").await?["items"][0].is_null() {
        ensure!(sent_at.elapsed() < LONGEST_STALL, "no run began to wait");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    send(&rig, &enter, late).await?;
    send(&rig, &pay, &all[..keys]).await?;
    let (paid_at, mut resumed, mut progress_at) = (Instant::now(), 0, Instant::now());
    while resumed < runs && progress_at.elapsed() < LONGEST_STALL {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let called = rig.receiver.calls("paid").len();
        if called > std::mem::replace(&mut resumed, called) {
            progress_at = Instant::now();
        }
    }
    let (after, errors) = (spent()?, rig.log()?.matches("ERROR").count());
    let value =
        format!("{resumed} of {runs} resumed in {:.1?}; {errors} errors logged", paid_at.elapsed());
    let what = if keys == 1 { "one key" } else { "distinct keys" };
    report.verdict(what, value, "all, with no error", resumed == runs && errors == 0);
    rig.judge_delivery(report, "paid", &Vec::from_iter(0..runs as u64)).await?;
    rig.judge_server(report)?;
    Ok([0, 1].map(|at| (after[at] - before[at]) / runs as f64))
}

async fn send(rig: &Rig, hook: &Hook, items: &[Value]) -> Result<()> {
    let deliveries = futures::stream::iter(items.chunks(500)).map(async |items| {
        let answer = rig.send(hook, json!({"all": items}).to_string()).await;
        ensure!(answer.is_success(), "a delivery got {}: {}", answer.status, answer.text);
        Ok(())
    });
    deliveries.buffer_unordered(4).try_collect().await
}
