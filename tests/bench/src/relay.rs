//! Webhooks are durably accepted, deduplicated and forwarded to a sink: tripline beside Restate.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::driver::{Load, Relay, load_restate};
use crate::report::{Report, percentile};
use crate::server::Server;
use crate::{Setup, history};

/// As in `restate.sh`.
const WARM_UP: usize = 1000;
const EVENTS: usize = 30_000;
const SHORT_EVENTS: usize = 5000;

pub async fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let paced = format!("--events {} --rate 200", setup.size(4000));
    let ours = load_tripline(setup, WARM_UP, &closed_loop(setup)).await?;
    judge(report, "tripline, closed loop", &ours);
    let ours_paced = load_tripline(setup, WARM_UP, &paced).await?;
    judge(report, "tripline, 200 a second", &ours_paced);
    judge_memory(report, &ours, 48.0);
    start_and_long_delivery(setup, report).await?;

    let theirs = load_restate(setup, &closed_loop(setup)).await?;
    report.figure("Restate, closed loop", &theirs);
    // A long backlog slows Restate, and the comparison is with its best.
    let short = load_restate(setup, &format!("--events {}", setup.size(SHORT_EVENTS))).await?;
    report.figure("Restate, short closed loop", &short);
    let theirs_paced = load_restate(setup, &paced).await?;
    report.figure("Restate, 200 a second", &theirs_paced);
    let finished = theirs.is_complete() && short.is_complete();
    ensure!(finished, "Restate did not finish, so there is nothing to compare with");
    let ratio = ours.delivered_per_s / theirs.delivered_per_s.max(short.delivered_per_s);
    report.verdict("throughput", format!("{ratio:.2} times Restate's"), "at least 8", ratio >= 8.0);
    let (ours, theirs) = (ours_paced.p99_to_sink_ms(), theirs_paced.p99_to_sink_ms());
    report.verdict(
        "p99 to the sink",
        format!("{ours} ms, {:.2} of Restate's", ours / theirs),
        "at most 0.25",
        ours <= theirs / 4.0,
    );
    Ok(())
}

async fn start_and_long_delivery(setup: &Setup, report: &mut Report) -> Result<()> {
    let (mut starts, mut answers) = (Vec::new(), Vec::new());
    let file = json!({
        "name": "many",
        "triggers": {"in": {"webhook": {"respond": "accepted"}, "items": "$", "id": "event.id"}},
        "steps": [{"name": "note", "log": "x"}],
    });
    let items: Value = (0..10_000).map(|id| json!({"id": id, "pad": "x".repeat(200)})).collect();
    for _ in 0..5 {
        let began = Instant::now();
        let server = Server::new(setup).await?;
        server.get("/healthz").await?;
        starts.push(began.elapsed().as_secs_f64() * 1e3);
        let (hook, began) = (server.publish_hook(&file).await?, Instant::now());
        server.deliver(&hook, &items).await?;
        answers.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let (start, answer) = (percentile(starts, 0.5), percentile(answers, 0.5));
    report.verdict(
        "start to first answer",
        format!("{start:.0} ms"),
        "at most 100",
        start <= 100.0,
    );
    let within = answer <= 1000.0;
    report.verdict("answer to 10,000 items", format!("{answer:.0} ms"), "at most 1,000", within);
    Ok(())
}

pub async fn run_stored(setup: &Setup, report: &mut Report) -> Result<()> {
    let (stored, flags) = (setup.size(setup.events), closed_loop(setup));
    let full = match setup.data {
        Some(_) => load_on(history::filled(setup, report).await?, setup, WARM_UP, &flags).await?,
        None => load_tripline(setup, stored, &flags).await?,
    };
    judge(report, &format!("closed loop after {stored} events"), &full);
    judge_memory(report, &full, 64.0);
    let empty = load_tripline(setup, WARM_UP, &flags).await?;
    judge(report, "closed loop on an empty store", &empty);
    let share = 100.0 * full.delivered_per_s / empty.delivered_per_s;
    report.verdict(
        "throughput",
        format!("{share:.0}% of an empty store's"),
        "at least 80",
        share >= 80.0,
    );
    Ok(())
}

fn closed_loop(setup: &Setup) -> String {
    format!("--events {} --timeout 300", setup.size(EVENTS))
}

fn judge_memory(report: &mut Report, load: &Load, most: f64) {
    let memory = load.rss_mib.unwrap_or(f64::NAN);
    report.verdict("peak memory", format!("{memory} MiB"), &format!("under {most}"), memory < most);
}

/// Measures a new server, after `before` events that are not measured.
async fn load_tripline(setup: &Setup, before: usize, flags: &str) -> Result<Load> {
    load_on(Server::new(setup).await?, setup, before, flags).await
}

async fn load_on(server: Server, setup: &Setup, before: usize, flags: &str) -> Result<Load> {
    let relay = Relay::publish(setup, &server).await?;
    let warm_up = relay.load(&format!("--events {before} --retry --timeout 3600")).await?;
    ensure!(warm_up.is_complete(), "the warm-up did not finish: {warm_up}");
    relay.load(&format!("{flags} --pids {}", server.pid()?)).await
}

fn judge(report: &mut Report, what: &str, load: &Load) {
    report.verdict(what, load, "each delivered once", load.is_complete() && load.doubled == 0);
}
