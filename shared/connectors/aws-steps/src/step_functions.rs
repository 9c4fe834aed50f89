//! The `step_functions` step: starts an execution, then looks at it each time it is called again.
//!
//! Invariant: one attempt starts one execution however often it is repeated, because the name of
//! the execution comes from the idempotency key.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_sfn::Client;
use aws_sdk_sfn::types::ExecutionStatus;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent};

use super::targets::{Arn, Kind};
use super::{Reach, execution_failure, parsed_answer, sdk_failure, sent, settings};
use tripline_aws::sdk::{OPERATION_TIMEOUT, ProvideErrorMetadata};

const STATE_MACHINE: Kind = Kind { service: "states", resource_prefix: "stateMachine:" };
const MISSING: Option<&str> = Some("ExecutionDoesNotExist");
/// Descriptions are eventually consistent, so a new execution may be missing for a while.
const TIME_TO_APPEAR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Deserialize)]
pub struct Settings {
    state_machine: String,
    input: String,
}

/// What the run keeps while it waits.
#[derive(Serialize, Deserialize)]
struct Started {
    state_machine: String,
    name: String,
    at: Timestamp,
}

pub(super) struct Execute(pub Arc<Reach>);

impl Execute {
    fn machine(&self, target: &str) -> Result<Arn, String> {
        let arn = self.0.targets.permit(&STATE_MACHINE, target)?;
        // The step role's right to follow an execution is derived from the machine's plain ARN.
        if machine_name(&arn).contains(':') {
            return Err(format!("{arn} names a version or alias; use the state machine's own ARN"));
        }
        Ok(arn)
    }

    async fn start(&self, call: &ActionCall) -> Result<Progress, Failure> {
        let Settings { state_machine, input } = settings(&call.input)?;
        let machine = self.machine(&state_machine).map_err(permanent)?;
        let name = format!("{}-{}", call.idempotency_key, call.failed_executions);
        let request = Client::new(&self.0.config(&machine.region, call.timeout)).start_execution();
        match request.state_machine_arn(&state_machine).name(&name).input(input).send().await {
            Ok(answer) if answer.execution_arn.split(':').nth(5) == Some("express") => {
                return Err(permanent(format!(
                    "{machine} was started, but it is an Express state machine, whose result \
                     cannot be read; use a Standard one"
                )));
            }
            Err(error) if error.code() != Some("ExecutionAlreadyExists") => {
                return Err(sdk_failure(&machine, &error));
            }
            _ => {}
        }
        Ok(Progress::Pending { state: json!(Started { state_machine, name, at: call.now }) })
    }

    async fn look(&self, call: &ActionCall, state: &Value) -> Result<Progress, Failure> {
        let started: Started = settings(state)?;
        let execution = self.execution(&started)?;
        let pending = Progress::Pending { state: state.clone() };
        let request =
            Client::new(&self.0.config(&execution.region, call.timeout)).describe_execution();
        let is_new = call.now.duration_since(started.at) < TIME_TO_APPEAR;
        let answer = match request.execution_arn(execution.to_string()).send().await {
            Ok(answer) => answer,
            Err(error) if error.code() == MISSING && is_new => return Ok(pending),
            Err(error) => return Err(sdk_failure(&execution, &error)),
        };
        match answer.status() {
            ExecutionStatus::Succeeded => Ok(Progress::Done(
                parsed_answer(answer.output().unwrap_or_default().as_bytes()).await,
            )),
            status @ (ExecutionStatus::Failed
            | ExecutionStatus::TimedOut
            | ExecutionStatus::Aborted) => Err(execution_failure(
                format!("the execution {execution} ended as {status}"),
                [answer.error(), answer.cause()],
            )),
            _ => Ok(pending),
        }
    }

    fn execution(&self, started: &Started) -> Result<Arn, Failure> {
        let machine = self.machine(&started.state_machine).map_err(permanent)?;
        let resource = format!("execution:{}:{}", machine_name(&machine), started.name);
        Ok(Arn { resource, ..machine })
    }
}

fn machine_name(machine: &Arn) -> &str {
    &machine.resource[STATE_MACHINE.resource_prefix.len()..]
}

#[async_trait]
impl Action for Execute {
    fn kind(&self) -> &'static str {
        "step_functions"
    }

    fn check_target(&self, target: Option<&str>) -> Result<(), String> {
        target.map_or(Ok(()), |target| self.machine(target).map(drop))
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let progress = match &call.pending {
            None => self.start(&call).await,
            Some(state) => self.look(&call, state).await,
        };
        // An execution that fails is shown with the call that started it.
        let machine = call.input["state_machine"].as_str().unwrap_or_default();
        progress
            .map_err(|it| it.with_request(sent("StartExecution", machine, &call.input["input"])))
    }

    async fn abandon(&self, state: &Value) -> Result<(), Failure> {
        let execution = self.execution(&settings(state)?)?;
        let request = Client::new(&self.0.config(&execution.region, OPERATION_TIMEOUT))
            .stop_execution()
            .execution_arn(execution.to_string())
            .error("tripline.Abandoned")
            .cause("The run was cancelled, or its step timed out.");
        match request.send().await {
            Err(error) if error.code() != MISSING => Err(sdk_failure(&execution, &error)),
            _ => Ok(()),
        }
    }
}
