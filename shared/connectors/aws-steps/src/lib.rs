//! The steps that call AWS services, one module each.
//!
//! Invariant: a step reaches only an ARN that [`Targets`] permits, whatever its role could reach.

pub mod eventbridge;
pub mod lambda;
mod save_attachments;
pub mod sqs;
pub mod step_functions;
mod targets;

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tripline_aws::{SetupError, Stack};
use tripline_outbound::could_not_connect;
use tripline_ports::{
    Action, ActionCall, Answered, Content, Failure, Sent, Severity, hold_text, permanent,
};

use self::targets::Arn;
pub use self::targets::Targets;
use tripline_aws::sdk::{CONNECT_TIMEOUT, ProvideErrorMetadata, SdkError, SdkFault, describe};

/// How much of a target's own account of its failure is kept.
const MAX_CAUSE_CHARS: usize = 1000;
const DEFAULT_REGION: &str = "us-east-1";

/// Every step that calls AWS, with the credentials of `config`.
pub fn steps(config: &SdkConfig, targets: Targets) -> Vec<Arc<dyn Action>> {
    let reach = Arc::new(Reach { config: config.clone(), targets });
    vec![
        Arc::new(lambda::Invoke(reach.clone())),
        Arc::new(step_functions::Execute(reach.clone())),
        Arc::new(sqs::SendMessage(reach.clone())),
        Arc::new(eventbridge::PutEvent(reach.clone())),
        Arc::new(save_attachments::SaveToS3(reach)),
    ]
}

/// The steps of a deployed stack. Their role is assumed at the first call, not here.
pub async fn stack_steps(stack: &Stack) -> Result<Vec<Arc<dyn Action>>, SetupError> {
    let targets = Targets::new(stack.step_targets()).except(stack.own_resources()?);
    Ok(steps(&stack.step_config().await?, targets))
}

/// The same steps outside a stack, with the caller's own credentials, found at the first call.
pub async fn local_steps(allowed_arns: Vec<String>) -> Vec<Arc<dyn Action>> {
    // Each call goes to the region in its ARN. A region here saves looking for one at start-up.
    let region = allowed_arns.iter().find_map(|arn| Arn::parse(arn).map(|arn| arn.region));
    let region = Region::new(region.unwrap_or_else(|| DEFAULT_REGION.into()));
    steps(&tripline_aws::config_loader().region(region).load().await, Targets::new(allowed_arns))
}

/// What the steps may reach, and as whom.
struct Reach {
    config: SdkConfig,
    targets: Targets,
}

impl Reach {
    fn home_region(&self) -> &str {
        self.config.region().map_or(DEFAULT_REGION, Region::as_ref)
    }

    /// One attempt only: the engine counts attempts, and a function may not be safe to repeat.
    fn config(&self, region: &str, timeout: Duration) -> SdkConfig {
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .disable_read_timeout()
            .operation_timeout(timeout);
        self.config
            .to_builder()
            .region(Region::new(region.to_owned()))
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts.build())
            .build()
    }
}

/// The partition of a region, and the domain of its endpoints.
fn home(region: &str) -> (&'static str, &'static str) {
    match region {
        _ if region.starts_with("cn-") => ("aws-cn", "amazonaws.com.cn"),
        _ if region.starts_with("us-gov-") => ("aws-us-gov", "amazonaws.com"),
        _ => ("aws", "amazonaws.com"),
    }
}

fn settings<T: DeserializeOwned>(value: &Value) -> Result<T, Failure> {
    // Serde's message could quote a value, and a value could be a secret.
    T::deserialize(value).map_err(|_| permanent("the step's settings are not of the right types"))
}

/// Where a call comes from, for a target that wants to drop repeats or carry the hop count on.
fn origin(call: &ActionCall) -> Map<String, Value> {
    let ActionCall { idempotency_key, hops, run, trigger, .. } = call;
    let mut origin = Map::new();
    origin.insert("idempotency_key".into(), idempotency_key.as_str().into());
    origin.insert("hops".into(), (*hops).into());
    origin.extend(run.as_deref().map(|run| ("run".into(), run.into())));
    origin.extend(trigger.as_deref().map(|trigger| ("trigger".into(), trigger.into())));
    origin
}

/// The same as pairs of text, for the services whose metadata is flat.
fn flat_origin(call: &ActionCall) -> impl Iterator<Item = (String, String)> {
    origin(call).into_iter().map(|(name, value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        (format!("tripline_{name}"), text)
    })
}

/// A target's result: JSON if it is JSON, null if it is nothing, and otherwise text.
fn parsed(result: &[u8]) -> Value {
    if result.is_empty() {
        return Value::Null;
    }
    tripline_text::json::parse(result).unwrap_or_else(|_| String::from_utf8_lossy(result).into())
}

/// Parses a result once there is room for it in memory.
async fn parsed_answer(result: &[u8]) -> Value {
    hold_text(result).await;
    parsed(result)
}

fn call_failure(target: &Arn, fault: SdkFault, why: &str) -> Failure {
    let failure = Failure::new(fault.severity(), format!("could not call {target}: {why}"));
    Failure { is_unavailable: fault == SdkFault::Throttled, ..failure }
}

fn sdk_failure<E>(target: &Arn, error: &SdkError<E>) -> Failure
where
    E: ProvideErrorMetadata + StdError + 'static,
{
    judged(call_failure(target, SdkFault::of(error), &describe(error)), error)
}

/// Adds whether the call was taken, and its answer. The body is left out: the message has its code
/// and its text, and the rest may quote the signed request.
fn judged<E>(failure: Failure, error: &SdkError<E>) -> Failure
where
    E: ProvideErrorMetadata + StdError + 'static,
{
    let failure = Failure { is_unavailable: was_not_taken(error), ..failure };
    let Some(answer) = error.raw_response() else { return failure };
    let headers = answer.headers().iter().map(|(name, value)| (name.into(), value.into()));
    let content = Content { headers: headers.collect(), body: String::new() };
    failure.with_response(Answered { status: answer.status().as_u16(), content })
}

/// A call that failed, for the run's list of attempts. `body` is one of the step's settings.
fn sent(operation: &str, target: impl ToString, body: &Value) -> Sent {
    let body = body.as_str().unwrap_or_default().to_owned();
    let content = Content { body, ..Content::default() };
    Sent { method: operation.into(), url: target.to_string(), content }
}

fn was_not_taken<E: ProvideErrorMetadata + StdError + 'static>(error: &SdkError<E>) -> bool {
    SdkFault::of(error) == SdkFault::Throttled
        || error.raw_response().is_some_and(|it| matches!(it.status().as_u16(), 429 | 503))
        || could_not_connect(error)
}

/// The user's code ran and failed, for the reasons that it gave.
fn execution_failure(what: String, reasons: [Option<&str>; 2]) -> Failure {
    let cause = reasons.into_iter().flatten().flat_map(|reason| ": ".chars().chain(reason.chars()));
    let cause: String = cause.take(MAX_CAUSE_CHARS).collect();
    Failure::new(Severity::Execution, what + &cause)
}
