//! A checked step and its action.

use std::time::Duration;

use crate::{Call, Expr, Template};

#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    /// The triggers that the step runs for; empty means all.
    pub on: Vec<String>,
    /// The step's `if`. It is evaluated once, before `for_each`, and does not see `item`.
    pub condition: Option<Expr>,
    pub for_each: Option<Expr>,
    /// As written. Without it a call's transient failures follow [`Retry::default`].
    pub retry: Option<Retry>,
    /// Calls only.
    pub timeout: Option<Duration>,
    pub on_error: OnError,
    pub action: StepKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retry {
    /// Tries in all, the first included, if that is written.
    pub attempts: Option<u32>,
    /// Before the second try.
    pub delay: Duration,
    /// The longest wait between two tries.
    pub max_delay: Option<Duration>,
    /// `for`: how long the step waits for a receiver that is down.
    pub patience: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        let (delay, patience) = (Duration::from_secs(1), Duration::from_secs(3 * 86_400));
        Retry { attempts: None, delay, max_delay: None, patience }
    }
}

impl Step {
    /// Whether a call that was not taken uses none of its attempts.
    pub fn waits_out_outages(&self) -> bool {
        self.on_error == OnError::Fail && self.retry.is_none_or(|retry| retry.attempts.is_none())
    }
}

/// What the run does when a step fails, or a wait times out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum OnError {
    #[default]
    Fail,
    Continue,
}

#[derive(Debug, Clone)]
pub enum StepKind {
    Log(Template),
    Sleep(Duration),
    End { output: Option<Template> },
    Wait(Wait),
    Call(Call),
}

impl StepKind {
    /// The action's key in the file.
    pub fn kind(&self) -> &str {
        match self {
            StepKind::Log(_) => "log",
            StepKind::Sleep(_) => "sleep",
            StepKind::End { .. } => "end",
            StepKind::Wait(_) => "wait",
            StepKind::Call(call) => call.kind(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Wait {
    pub checkpoint: String,
    /// Present exactly when the checkpoint has a `key`.
    pub key: Option<Expr>,
    pub timeout: Duration,
    pub on_timeout: OnError,
}
