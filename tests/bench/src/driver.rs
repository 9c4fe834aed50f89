//! The load driver, `load.mjs`, which is both the sender and the sink of the relay workflow.

use std::fmt;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use crate::Setup;
use crate::server::{Hook, Server};

/// The driver's line of output.
#[derive(Deserialize)]
pub struct Load {
    pub events: usize,
    pub acknowledged: usize,
    pub delivered: usize,
    pub lost: usize,
    pub doubled: usize,
    pub foreign: usize,
    pub retried: usize,
    pub delivered_per_s: f64,
    pub rss_mib: Option<f64>,
    cpu_ms_per_event: Option<f64>,
    ack_ms: Latency,
    send_to_sink_ms: Latency,
}

#[derive(Deserialize)]
struct Latency {
    p50: Option<f64>,
    p99: Option<f64>,
}

impl Load {
    pub fn p99_to_sink_ms(&self) -> f64 {
        self.send_to_sink_ms.p99.unwrap_or(f64::NAN)
    }

    /// Whether every event was acknowledged, and reached the sink unchanged.
    pub fn is_complete(&self) -> bool {
        (self.acknowledged, self.delivered, self.foreign) == (self.events, self.events, 0)
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_nan = |value: Option<f64>| value.unwrap_or(f64::NAN);
        let latency = |it: &Latency| format!("{}/{}", or_nan(it.p50), or_nan(it.p99));
        write!(
            f,
            "{} of {} at {:.0} a second; p50/p99 {} ms to answer, {} ms to the sink; \
             {} ms of CPU an event; {} MiB",
            self.delivered,
            self.events,
            self.delivered_per_s,
            latency(&self.ack_ms),
            latency(&self.send_to_sink_ms),
            or_nan(self.cpu_ms_per_event),
            or_nan(self.rss_mib),
        )
    }
}

/// The relay workflow on a server, and what the driver needs to reach it.
pub struct Relay {
    script: PathBuf,
    hook: Hook,
    sink_port: u16,
}

impl Relay {
    pub async fn publish(setup: &Setup, server: &Server) -> Result<Self> {
        let script = script(setup, "load.mjs")?;
        let sink_port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let file = json!({
            "name": "relay",
            "triggers": {"in": {"webhook": {}, "id": "event.id"}},
            "steps": [{"name": "forward", "http": {"url": format!("http://127.0.0.1:{sink_port}/")}}],
        });
        Ok(Self { script, hook: server.publish_hook(&file).await?, sink_port })
    }

    pub async fn load(&self, flags: &str) -> Result<Load> {
        let mut command = Command::new("node");
        command.arg(&self.script).args(["--url", &self.hook.url]);
        command.args(["--header", &format!("x-tripline-token: {}", self.hook.token)]);
        command.args(["--sink-port", &self.sink_port.to_string()]);
        run(&mut command, flags).await.context("the driver failed; it needs Node 20 or later")
    }
}

/// The same job on Restate, at its best for few cores.
pub async fn load_restate(setup: &Setup, flags: &str) -> Result<Load> {
    let mut command = Command::new("bash");
    command.arg(script(setup, "restate.sh")?);
    command.env("RESTATE_DEFAULT_NUM_PARTITIONS", "1").env("BENCH_CACHE", &setup.cache);
    let needs = "restate.sh failed; it needs Linux, Node 20, npm, curl, ip and unshare";
    run(&mut command, flags).await.context(needs)
}

fn script(setup: &Setup, name: &str) -> Result<PathBuf> {
    let path = setup.driver.join(name);
    ensure!(path.is_file(), "there is no {}; set BENCH_DRIVER to its folder", path.display());
    Ok(path)
}

async fn run(command: &mut Command, flags: &str) -> Result<Load> {
    command.args(flags.split_whitespace()).stdout(Stdio::piped()).kill_on_drop(true);
    // A run that timed out or lost events fails, but still prints the figures that say so.
    let output = command.spawn()?.wait_with_output().await?;
    serde_json::from_slice(&output.stdout)
        .with_context(|| format!("no figures ({})", output.status))
}
