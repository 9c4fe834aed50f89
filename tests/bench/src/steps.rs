//! What a long loop, `concurrency` and a script cost.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::Setup;
use crate::faults::rig::Rig;
use crate::faults::sink::Sink;
use crate::faults::trial::Trial;
use crate::report::Report;

const NAME: &str = "out";
const SCRIPT: &str = "return {total: event.lines.reduce((sum, line) => sum + line.cents, 0)}";

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let many = setup.size(10_000);
    for concurrency in [1, 20] {
        let short = Loop { runs: many / 100, items: 100, concurrency, delay_ms: 0 };
        let long = Loop { runs: 1, items: many, ..short };
        let (short, long) = (short.time(setup).await?, long.time(setup).await?);
        let what = format!("ms for an item in loops of 100 and of {many}, {concurrency} at once");
        report.same_cost(&what, ms(short) / many as f64, ms(long) / many as f64);
    }

    let slow = Loop { runs: 1, items: setup.size(400), concurrency: 1, delay_ms: 50 };
    let (one, twenty) =
        (slow.time(setup).await?, Loop { concurrency: 20, ..slow }.time(setup).await?);
    let times = one.div_duration_f64(twenty);
    let value = format!("{one:.2?} and {twenty:.2?}: {times:.1} times");
    report.verdict("a 50 ms receiver, with 1 and 20 at once", value, "at least 15", times >= 15.0);

    let (runs, event) = (setup.size(3000), json!({"lines": [{"cents": 1990}, {"cents": 250}]}));
    let with = async |first: Value| {
        let steps =
            |sink: &Sink| json!([first, {"name": NAME, "http": format!("{}/{NAME}", sink.url)}]);
        time(setup, steps, &event, runs).await
    };
    let plain = with(json!({"name": "total", "set": {"total": 2240}})).await?;
    let scripted = with(json!({"name": "total", "script": SCRIPT})).await?;
    let added = (ms(scripted) - ms(plain)) / runs as f64;
    report.verdict("ms that a small script adds", format!("{added:.2}"), "under 0.5", added < 0.5);
    Ok(())
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

#[derive(Clone, Copy)]
struct Loop {
    runs: usize,
    items: usize,
    concurrency: usize,
    delay_ms: u64,
}

impl Loop {
    async fn time(self, setup: &Setup) -> Result<Duration> {
        let steps = |sink: &Sink| {
            let url = format!("{}/{NAME}?delay_ms={}", sink.url, self.delay_ms);
            json!([{"name": NAME, "for_each": "event.all", "concurrency": self.concurrency, "http": url}])
        };
        time(setup, steps, &json!({"all": Vec::from_iter(0..self.items)}), self.runs).await
    }
}

/// How long a new server takes for these runs, each sent when the last has given its result.
async fn time(
    setup: &Setup,
    steps: impl FnOnce(&Sink) -> Value,
    event: &Value,
    runs: usize,
) -> Result<Duration> {
    let (rig, sink) = (Rig::start(setup).await?, Sink::start().await?);
    let trial = Trial { setup, rig: &rig, sink: &sink };
    let triggers = json!({"in": {"webhook": {"respond": "result"}}});
    let hook =
        trial.publish(&json!({"name": NAME, "triggers": triggers, "steps": steps(&sink)})).await?;
    let (began_at, calls) = (Instant::now(), event["all"].as_array().map_or(1, Vec::len));
    for done in 1..=runs {
        trial.send(&hook, event.clone()).await?;
        // A long run outlasts the wait for its result.
        if sink.answered(NAME) < done * calls {
            trial.answered(&sink, NAME, done * calls).await?;
        }
    }
    let took = began_at.elapsed();
    trial.runs_reach(NAME, "succeeded", runs).await.map(|()| took)
}
