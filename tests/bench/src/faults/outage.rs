//! A receiver that is down for longer than runs try, then back, and a bulk retry.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::Router;
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::rig::{Rig, Run, event};
use crate::Setup;
use crate::report::Report;
use crate::server::Hook;

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let mut rig = Rig::with_receiver_down(setup, &setup.cache).await?;
    let mut file = rig.relay("retried", json!({"id": "event.n"}));
    // Once its calls have stopped, a run uses no attempt, and fails only at the end of `for`.
    file["steps"][0]["retry"] = json!({"attempts": 3, "delay": "100ms", "for": "2s"});
    let retried = send(&rig, &rig.server.publish_hook(&file).await?, setup.size(5000)).await?;
    let count = retried.len();
    let failed = rig.finished_runs("retried", count).await?;
    let says_why = |run: &&Run| run.status == "failed" && run.error["message"].is_string();
    let explained = failed.iter().filter(says_why).count();
    let value = format!("{explained} of {count} runs failed, with a cause");
    report.verdict("while down", value, "all", [explained, failed.len()] == [count; 2]);

    // These are still waiting when the receiver is back.
    let hook = rig.server.publish_hook(&rig.relay("patient", json!({}))).await?;
    let patient = send(&rig, &hook, setup.size(500)).await?;
    let have_tried = |runs: &[Run]| runs.len() == patient.len();
    rig.server.list_when("/v1/runs?workflow=patient&status=waiting", have_tried).await?;
    rig.receiver.listen(Duration::ZERO, Router::new())?;
    rig.judge_delivery(report, "patient", &patient).await?;

    let counted = retry(&rig, true).await?;
    let unasked = rig.receiver.calls("retried").len();
    let value = format!("counts {counted}; {unasked} calls so far");
    report.verdict("dry run", value, "all, no call", (counted, unasked) == (count, 0));

    let since = Instant::now();
    let accepted = retry(&rig, false).await?;
    let called = rig.receiver.tally("retried", &retried).await.runs;
    let is_same = called == failed.into_iter().map(|run| run.id).collect::<BTreeSet<_>>();
    let value = format!("{accepted} runs in {:.1?}; the same ids: {is_same}", since.elapsed());
    report.verdict("bulk retry", value, "all, under their ids", accepted == count && is_same);
    rig.judge_delivery(report, "retried", &retried).await?;
    rig.judge_server(report)
}

async fn send(rig: &Rig, hook: &Hook, count: usize) -> Result<Vec<u64>> {
    let deliveries = futures::stream::iter(0..count as u64).map(async |n| {
        let answer = rig.send(hook, event(n, 1000)).await;
        ensure!(answer.is_success(), "an event got {}: {}", answer.status, answer.text);
        Ok(n)
    });
    deliveries.buffer_unordered(32).try_collect().await
}

/// Returns how many runs were accepted.
async fn retry(rig: &Rig, dry_run: bool) -> Result<usize> {
    let mut request = json!({"workflow": "retried", "status": "failed", "dry_run": dry_run});
    let mut accepted = 0;
    loop {
        let mut counts = rig.server.post("/v1/runs/retry", &request).await?;
        accepted += counts["accepted"].as_u64().unwrap_or(0) as usize;
        request["cursor"] = counts["next"].take();
        if request["cursor"].is_null() {
            return Ok(accepted);
        }
    }
}
