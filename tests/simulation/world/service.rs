//! The service that steps and `enrich` call. It is slow at times, fails, has outages, answers at
//! length, and repeats the secret that it was given.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;
use futures::future::select;
use serde_json::{Map, Value, json};
use tripline_ports::{
    Action, ActionCall, Clock, Connection, ConnectionApp, Failure, Progress, Severity,
};

use super::World;
use super::process::Process;
use crate::ledger::{ConnectionCall, StepCall};
use crate::scenario::{
    BASE_URL, HEALTHY_SERVICE, Large, MAX_OUTPUT, Receiver, SERVICE, pick, secs,
};

/// More than a message's visibility timeout, which is when some leases are taken over.
const LONGEST_FREEZE: Duration = secs(450);

pub const SERVICE_FAILED: &str = "the service failed";

impl World {
    /// The length of the body in an answer to a step, if it is one of the first few and so large.
    fn large_answer(&self) -> Option<usize> {
        match (self.scenario.large?, self.large_answers.fetch_add(1, Relaxed)) {
            (Large::Output, ..2) => Some(MAX_OUTPUT - self.draw(|rng| pick(rng, &[100, 100, 0]))),
            (Large::Loop, ..16) => Some(100_000),
            _ => None,
        }
    }
}

impl Process {
    /// Holds up a run's holder until the worst moment: just as another takes over its lease.
    async fn freeze(&self, run: String) {
        self.world.trace(format_args!("p{} freezes in {run}", self.id));
        let (sender, takeover) = oneshot::channel();
        self.world.frozen.lock().push((run, sender));
        select(pin!(self.world.executor.sleep(LONGEST_FREEZE)), takeover).await;
        self.resume().await;
    }

    /// A process that has crashed makes no call.
    pub(super) async fn dial(&self) {
        if self.replaced_at().is_some() {
            self.resume().await;
        }
    }

    /// Shows a step's call to the oracle, and gives its result once the call has taken its time.
    pub(super) async fn answer(
        &self,
        call: ActionCall,
        path: &str,
        takes: Duration,
        result: Result<Progress, Failure>,
    ) -> Result<Progress, Failure> {
        let world = &self.world;
        world.trace(format_args!("p{} calls {path} for {takes:?} {:?}", self.id, call.run));
        if let Some(run) = call.run.clone() {
            let (step, item) = path.split_once('/').unwrap_or((path, "0"));
            let output = if let Ok(Progress::Done(output)) = &result { Some(output) } else { None };
            let body = output.and_then(|output| output["body"].as_str());
            world.oracle.lock().called(&StepCall {
                process: self.id,
                informed_at: self.informed_at(),
                run,
                step: step.to_owned(),
                item: item.parse().expect("a loop's item"),
                body: call.input["body"].as_str().unwrap_or_default().to_owned(),
                secret: secret_of(&call).map(str::to_owned),
                idempotency_key: call.idempotency_key,
                from: world.now(),
                until: world.now() + takes,
                is_look: call.pending.is_some(),
                succeeds: output.is_some(),
                is_oversized: body.is_some_and(|body| body.len() >= MAX_OUTPUT),
            });
        }
        self.sleep(takes).await;
        if let Some(run) = call.run.filter(|_| world.strikes(world.faults.frozen_holder)) {
            self.freeze(run).await;
        }
        result
    }
}

fn secret_of(call: &ActionCall) -> Option<&str> {
    let mut headers = call.input["headers"].as_array()?.iter();
    headers.find(|pair| pair[0] == "authorization")?[1].as_str()
}

#[async_trait]
impl Action for Process {
    fn kind(&self) -> &'static str {
        "http"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        self.dial().await;
        let (world, secret) = (&self.world, secret_of(&call));
        let url = call.input["url"].as_str().expect("a URL");
        let starts = [
            (SERVICE, Receiver::Origin),
            (HEALTHY_SERVICE, Receiver::Healthy),
            ("/", Receiver::Connection),
        ];
        let found = starts.into_iter().find_map(|(start, it)| Some((url.strip_prefix(start)?, it)));
        let (path, receiver) = found.expect("a call to the simulated service");
        let path = path.to_owned();
        if receiver == Receiver::Healthy {
            let (takes, answer) = (world.up_to(Duration::from_millis(20)), json!({"status": 200}));
            return self.answer(call, &path, takes, Ok(Progress::Done(answer))).await;
        }
        let trouble = world.trouble(receiver, &call.idempotency_key);
        let takes = world.length_of(trouble, call.timeout);
        if receiver == Receiver::Connection {
            let (from, clocks_differ_by) = (world.now(), world.faults.skew * 2);
            let seen =
                ConnectionCall { process: self.id, from, until: from + takes, clocks_differ_by };
            world.oracle.lock().connected(&seen);
        }
        if let Some(failure) = trouble.and_then(|trouble| world.failure_of(trouble)) {
            return self.answer(call, &path, takes, Err(failure)).await;
        }
        let large = call.run.as_ref().and_then(|_| world.large_answer());
        let result = if large.is_none() && world.chance(world.faults.failing_call) {
            let severities = [Severity::Transient, Severity::Execution, Severity::Permanent];
            let message = format!("{SERVICE_FAILED} for {secret:?}");
            Err(Failure::new(world.draw(|rng| pick(rng, &severities)), message))
        } else {
            let size = large.unwrap_or(if world.chance(0.02) { 9000 } else { 1 });
            Ok(Progress::Done(json!({"status": 200, "user": secret, "body": "x".repeat(size)})))
        };
        self.answer(call, &path, takes, result).await
    }
}

/// The connection's app, which needs no credentials.
pub struct App;

#[async_trait]
impl ConnectionApp for App {
    fn name(&self) -> &'static str {
        "http"
    }

    fn accept(&self, settings: Map<String, Value>) -> Result<Connection, String> {
        let (app, address) = (self.name().to_owned(), BASE_URL.to_owned());
        Ok(Connection { app, address, settings, credentials: Map::new() })
    }

    async fn test(&self, _: &Connection) -> Result<String, Failure> {
        unreachable!("no operator tests the connection")
    }
}
