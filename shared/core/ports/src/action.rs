//! The calls that steps make, and the stack's own event bus.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;

use crate::{Answered, Connection, Error, Exchange, Sent};

/// One attempt at a step. It may hold secrets, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct ActionCall {
    /// The step's settings, with every template filled in.
    pub input: Value,
    /// The one that the step names.
    pub connection: Option<Connection>,
    /// The same on every attempt, and different for each step and loop item.
    /// Up to 72 letters, digits, `_` and `-`.
    pub idempotency_key: String,
    /// How many earlier attempts ended as [`Severity::Execution`]. A service that remembers work
    /// by name needs a new name after each of them.
    pub failed_executions: u32,
    /// What the last [`Progress::Pending`] of this attempt asked to be given back.
    pub pending: Option<Value>,
    /// Absent when the call is not a step's: an `enrich` request or a notification.
    pub run: Option<String>,
    pub trigger: Option<String>,
    /// The name of the step, or of the `enrich` request.
    pub step: String,
    /// How many workflows the chain has passed through, this one included.
    pub hops: u32,
    pub now: Timestamp,
    /// The action must return within this time, because the run's lease ends soon after.
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Done(Value),
    /// The work goes on elsewhere. The run waits without a lease, then calls again with `state`.
    Pending {
        state: Value,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It may go away by itself, and is retried.
    Transient,
    /// The user's code ran and failed. It is retried only if the step has `retry`.
    Execution,
    Permanent,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub severity: Severity,
    pub message: String,
    /// How long the other side asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The connection's token was turned down. The engine renews it if it can, and calls again.
    pub signed_out: bool,
    /// The call was not taken: no connection could be made, or the other side said to come back
    /// later, as with 429 or 503. Only a transient failure has it.
    pub is_unavailable: bool,
    /// For the run's list of attempts.
    pub exchange: Option<Box<Exchange>>,
}

impl Failure {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            severity,
            message,
            retry_after: None,
            signed_out: false,
            is_unavailable: false,
            exchange: None,
        }
    }

    pub fn signed_out(message: impl Into<String>) -> Self {
        Self { signed_out: true, ..permanent(message) }
    }

    pub fn with_request(mut self, request: Sent) -> Self {
        self.exchange.get_or_insert_default().request = Some(request);
        self
    }

    pub fn with_response(mut self, response: Answered) -> Self {
        self.exchange.get_or_insert_default().response = Some(response);
        self
    }
}

/// A failure that trying again will not cure.
pub fn permanent(message: impl Into<String>) -> Failure {
    Failure::new(Severity::Permanent, message)
}

/// A failure that may go away by itself.
pub fn transient(message: impl Into<String>) -> Failure {
    Failure::new(Severity::Transient, message)
}

/// The failure of a call that was surely not taken.
pub fn unavailable(message: impl Into<String>) -> Failure {
    Failure { is_unavailable: true, ..transient(message) }
}

#[async_trait]
pub trait Action: Send + Sync {
    /// The step's key in the workflow file.
    fn kind(&self) -> &'static str;

    /// Says, at publish, why a step may not reach `target`. It calls nothing.
    fn check_target(&self, _target: Option<&str>) -> Result<(), String> {
        Ok(())
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure>;

    /// Stops work that was left pending, when its run is cancelled or its step times out.
    async fn abandon(&self, _state: &Value) -> Result<(), Failure> {
        Ok(())
    }
}

/// The stack's own event bus, for notifications and finished runs.
#[async_trait]
pub trait Bus: Send + Sync {
    /// `detail` is the text of a JSON object.
    async fn announce(&self, detail_type: &str, detail: String) -> Result<(), Error>;
}
