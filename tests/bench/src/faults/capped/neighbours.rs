//! Loads with which one workflow could take all that the others need.

use anyhow::{Result, ensure};
use serde_json::json;

use super::hot::fail_with_webhook;
use crate::faults::trial::{Trial, workflow};

pub async fn hang(trial: &Trial<'_>, has_keys: bool) -> Result<()> {
    let (sink, count) = (trial.sink, trial.size(2000));
    let mut file = workflow("hangs", [sink.step("hangs", 0)]);
    if has_keys {
        file["overlap"] = json!({"key": "event.n"});
    }
    sink.hang(true);
    trial.send_each(&trial.publish(&file).await?, 0..count).await?;
    trial.reaches("calls that hang", 1, async || Ok(sink.begun("hangs"))).await?;
    trial.probe().await?;
    sink.hang(false);
    trial.delivered(sink, "hangs", count).await
}

pub async fn hang_notices(trial: &Trial<'_>) -> Result<()> {
    trial.sink.hang(true);
    fail_with_webhook(trial, trial.size(3000)).await?;
    trial.probe().await?;
    trial.sink.hang(false);
    trial.answered(trial.sink, "notices", 1).await
}

pub async fn backlog(trial: &Trial<'_>) -> Result<()> {
    let (sink, count) = (trial.sink, trial.size(200_000));
    let hook = trial.publish(&workflow("backlog", [sink.step("backlog", 200)])).await?;
    trial.send_together(&hook, count).await?;
    trial.probe().await?;
    trial.delivered(sink, "backlog", count).await
}

/// Runs that call another workflow on the same server, and wait for its result.
pub async fn results(trial: &Trial<'_>) -> Result<()> {
    let (sink, count) = (trial.sink, trial.size(1000));
    let mut callee =
        workflow("callee", [json!({"name": "say", "end": {"output": {"answer": 42}}})]);
    callee["triggers"]["in"] = json!({"webhook": {"respond": "result"}});
    let callee = trial.publish(&callee).await?;
    let ask = json!({"name": "ask", "http": {"url": callee.url, "query": {"token": callee.token}}});
    let mut wrong = sink.step("wrong", 0);
    wrong["if"] = "!has(steps.ask.body.answer)".into();
    let hook = trial.publish(&workflow("caller", [ask, wrong, sink.step("caller", 0)])).await?;
    trial.send_together(&hook, count).await?;
    trial.delivered(sink, "caller", count).await?;
    ensure!(sink.answered("wrong") == 0, "{} callers got no result", sink.answered("wrong"));
    Ok(())
}
