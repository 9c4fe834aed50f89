//! A service like Step Functions: a call starts an execution, and later calls look at it.
//!
//! Invariant: a name starts one execution, however often it is asked for.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tripline_ports::{Action, ActionCall, Failure, Progress, Severity};

use super::SERVICE_FAILED;
use super::process::Process;
use crate::ledger::Execution;
use crate::scenario::{pick, secs};

pub const EXECUTION_FAILED: &str = "the execution failed";

pub struct Executions(pub Arc<Process>);

impl Executions {
    fn start(&self, call: &ActionCall, step: &str) -> Result<Progress, Failure> {
        let world = &self.0.world;
        if world.chance(world.faults.failing_call / 2.0) {
            return Err(Failure::new(Severity::Transient, SERVICE_FAILED));
        }
        let name = format!("{}-{}", call.idempotency_key, call.failed_executions);
        let execution = Execution {
            run: call.run.clone().expect("a step's call"),
            step: step.to_owned(),
            ends_at: world.now() + world.up_to(secs(world.draw(|rng| pick(rng, &[3, 20, 90])))),
            succeeds: !world.chance(world.faults.failing_call),
            is_stopped: false,
        };
        world.oracle.lock().ledger.executions.entry(name.clone()).or_insert(execution);
        Ok(Progress::Pending { state: json!(name) })
    }

    fn look(&self, state: &Value) -> Result<Progress, Failure> {
        let world = &self.0.world;
        if world.strikes(world.faults.failing_look) {
            return Err(Failure::new(Severity::Transient, "the look was throttled"));
        }
        let oracle = world.oracle.lock();
        match &oracle.ledger.executions[state.as_str().expect("a name")] {
            it if !it.is_stopped && world.now() < it.ends_at => {
                Ok(Progress::Pending { state: state.clone() })
            }
            it if !it.is_stopped && it.succeeds => Ok(Progress::Done(json!("done"))),
            _ => Err(Failure::new(Severity::Execution, EXECUTION_FAILED)),
        }
    }
}

#[async_trait]
impl Action for Executions {
    fn kind(&self) -> &'static str {
        "step_functions"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        self.0.dial().await;
        let step = call.input["state_machine"].as_str().expect("a step's name").to_owned();
        let result = match &call.pending {
            None => self.start(&call, &step),
            Some(state) => self.look(state),
        };
        let takes = self.0.world.length_of(None, call.timeout);
        self.0.answer(call, &step, takes, result).await
    }

    async fn abandon(&self, state: &Value) -> Result<(), Failure> {
        self.0.dial().await;
        let (world, name) = (&self.0.world, state.as_str().expect("a name"));
        world.trace(format_args!("p{} stops {name}", self.0.id));
        world.oracle.lock().ledger.executions.get_mut(name).expect("its name").is_stopped = true;
        Ok(())
    }
}
