//! Loads that meet at one record, or whose cost could grow with their square.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::faults::trial::{Trial, workflow};
use crate::server::Hook;

/// The hooks that start a run that waits, and that resume all such runs.
async fn publish_waiter(trial: &Trial<'_>) -> Result<(Hook, Hook)> {
    let wait = json!({"name": "wait", "wait": {"for": "go", "key": "'all'", "timeout": "1h"}});
    let mut file = workflow("waits", [wait, trial.sink.step("waits", 0)]);
    file["checkpoints"] = json!({"go": {"webhook": {"respond": "accepted"}, "key": "'all'"}});
    Ok((trial.publish(&file).await?, trial.rig.server.hook(&file, "go").await?))
}

/// The checkpoint's event comes while runs are still entering it.
pub async fn checkpoint(trial: &Trial<'_>) -> Result<()> {
    let ((start, go), count) = (publish_waiter(trial).await?, trial.size(10_000));
    trial.send_together(&start, count).await?;
    trial.runs_reach("waits", "waiting", count / 4).await?;
    trial.send(&go, json!({})).await?;
    trial.delivered(trial.sink, "waits", count).await
}

pub async fn burst(trial: &Trial<'_>) -> Result<()> {
    let ((start, go), count) = (publish_waiter(trial).await?, trial.size(3000));
    trial.send_each(&start, 0..count).await?;
    trial.runs_reach("waits", "waiting", count).await?;
    trial.send(&go, json!({})).await?;
    trial.delivered(trial.sink, "waits", count).await
}

pub async fn duplicates(trial: &Trial<'_>) -> Result<()> {
    let hook = trial.publish(&workflow("once", [trial.sink.step("once", 2000)])).await?;
    // The last event is behind all of the copies in the queue.
    trial.send_each(&hook, std::iter::repeat_n(0, trial.size(3000))).await?;
    trial.send(&hook, json!({"n": 1})).await?;
    trial.delivered(trial.sink, "once", 2).await?;
    ensure!(trial.sink.begun("once") == 2, "two ids made {} calls", trial.sink.begun("once"));
    Ok(())
}

pub async fn others(trial: &Trial<'_>) -> Result<()> {
    let count = trial.size(3000);
    let steps = [
        json!({"name": "count", "log": "{{ run.others }}"}),
        json!({"name": "nap", "sleep": "3s"}),
        trial.sink.step("counts", 0),
    ];
    trial.send_each(&trial.publish(&workflow("counts", steps)).await?, 0..count).await?;
    trial.delivered(trial.sink, "counts", count).await
}

/// Has `count` runs fail, with notifications going to the place `notices`.
pub async fn fail_with_webhook(trial: &Trial<'_>, count: usize) -> Result<()> {
    let webhook = json!({"url": format!("{}/notices", trial.sink.url), "secret": "for a test"});
    trial.rig.server.put("/v1/notifications/webhook", &webhook).await?;
    let file = workflow("fails", [json!({"name": "fail", "log": "{{ event.missing.field }}"})]);
    trial.send_together(&trial.publish(&file).await?, count).await?;
    trial.runs_reach("fails", "failed", count).await?;
    trial.reaches("notifications", 1, async || Ok(trial.sink.begun("notices"))).await
}

pub async fn storm(trial: &Trial<'_>) -> Result<()> {
    fail_with_webhook(trial, trial.size(20_000)).await
}

pub async fn triggers(trial: &Trial<'_>) -> Result<()> {
    let (server, count) = (&trial.rig.server, trial.size(10_000));
    let publish = async |n| {
        let mut file = workflow(&format!("w{n}"), [json!({"name": "say", "log": "hi"})]);
        file["triggers"]["by-hand"] = json!({"manual": {}});
        server.publish(&file).await.map(drop)
    };
    futures::stream::iter(0..count).map(publish).buffer_unordered(16).try_collect::<()>().await?;
    let listed = server.list::<IgnoredAny>("/v1/triggers").await?.len();
    ensure!(listed == 2 * count, "{listed} of {} triggers were listed", 2 * count);
    Ok(())
}
