//! Loads whose pages and answers together are larger than the server's memory.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;

use crate::faults::rig::event;
use crate::faults::trial::{Trial, workflow};

const POLLS: usize = 30;
const PAGE_ITEMS: u64 = 10_000;

/// Publishes polls of 29 MB. Every other one has its items inside an object, which is parsed whole.
pub async fn begin_pages(trial: &Trial<'_>) -> Result<()> {
    let fields: String = (0..50).map(|n| format!(r#","field{n}":"{}""#, "x".repeat(45))).collect();
    let items: Vec<_> = (0..PAGE_ITEMS).map(|n| format!(r#"{{"n":{n}{fields}}}"#)).collect();
    let list = format!("[{}]", items.join(","));
    trial.sink.serve("nested", format!(r#"{{"data":{list}}}"#));
    trial.sink.serve("list", list);
    let publish = async |n: usize| {
        let mut file = workflow(&format!("poll{n}"), [json!({"name": "say", "log": "hi"})]);
        let url = format!("{}/{}", trial.sink.url, ["list", "nested"][n % 2]);
        let mut trigger = json!({"poll": {"http": url, "every": "1h"}, "id": "event.n"});
        if n % 2 == 1 {
            trigger["items"] = "$.data".into();
        }
        file["triggers"]["in"] = trigger;
        trial.rig.server.publish(&file).await
    };
    try_join_all((0..trial.size(POLLS)).map(publish)).await.map(drop)
}

pub async fn finish_pages(trial: &Trial<'_>) -> Result<()> {
    let count = trial.size(POLLS);
    let checked = async || {
        let mut checked = 0;
        for n in 0..count {
            let log = format!("/v1/workflows/poll{n}/triggers/in/log");
            if let Some(line) = trial.rig.server.get(&log).await?["items"][0]["message"].as_str() {
                ensure!(line.contains(&format!("{PAGE_ITEMS} existing")), "a check says: {line}");
                checked += 1;
            }
        }
        Ok(checked)
    };
    trial.reaches("checks", count, checked).await
}

/// Runs with three answers of nearly 1 MB each, all of which their last step reads.
pub async fn answers(trial: &Trial<'_>) -> Result<()> {
    let (sink, count) = (trial.sink, trial.size(500));
    let mut steps = Vec::new();
    for place in ["first", "second", "third"] {
        sink.serve(place, event(0, 1_000_000));
        steps.push(sink.step(place, 100));
    }
    steps.push(sink.step("reads", 0));
    steps[3]["if"] = "steps.first.body.n + steps.second.body.n + steps.third.body.n == 0".into();
    trial.send_together(&trial.publish(&workflow("reads", steps)).await?, count).await?;
    trial.delivered(sink, "reads", count).await
}

pub async fn long_loop(trial: &Trial<'_>) -> Result<()> {
    let (sink, count) = (trial.sink, trial.size(2500));
    sink.serve("loops", event(0, 612));
    let url = format!("{}/loops?n={{{{ item }}}}", sink.url);
    let step = json!({"name": "each", "for_each": "event.all", "http": url});
    let hook = trial.publish(&workflow("loops", [step])).await?;
    trial.send(&hook, json!({"n": 0, "all": Vec::from_iter(0..count)})).await?;
    trial.delivered(sink, "loops", count).await
}
