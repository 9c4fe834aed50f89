//! A checked step and its action.

use std::time::Duration;

use std::sync::Arc;

use crate::{Call, Expr, Sleep, Template};

#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    /// The triggers that the step runs for; empty means all.
    pub on: Vec<String>,
    /// The step's `if`. It is evaluated once, before `for_each`, and does not see `item`.
    pub condition: Option<Expr>,
    pub for_each: Option<Expr>,
    /// How many items of its loop may be under way at once.
    pub concurrency: usize,
    /// What is kept of the action's `result`.
    pub output: Option<Expr>,
    /// The earlier steps whose outputs it may read. Those of the steps inside it are not included.
    pub reads: Vec<String>,
    /// As written. Without it a call's transient failures follow [`Retry::default`].
    pub retry: Option<Retry>,
    /// Only calls and `workflow` have one.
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

/// Each step, followed by those inside it.
pub fn each_step(steps: &[Step]) -> impl Iterator<Item = &Step> {
    let mut levels = vec![steps.iter()];
    std::iter::from_fn(move || {
        loop {
            let Some(step) = levels.last_mut()?.next() else {
                levels.pop();
                continue;
            };
            levels.extend(step.inner().map(<[Step]>::iter));
            return Some(step);
        }
    })
}

impl Step {
    /// The steps of a group, or the branches of a `parallel`.
    pub fn inner(&self) -> Option<&[Step]> {
        match &self.action {
            StepKind::Group(steps) | StepKind::Parallel(steps) => Some(steps),
            _ => None,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        if let StepKind::Call(call) = &self.action { Some(call) } else { None }
    }

    /// Whether its action may be a task for the run's agent.
    pub fn uses_agent(&self) -> bool {
        self.call().is_some_and(|call| call.capabilities.on_agent)
    }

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
    Set(Template),
    Fail(Template),
    Sleep(Sleep),
    End { output: Option<Template> },
    Wait(Wait),
    Script(Script),
    Workflow(Box<ChildRun>),
    Call(Call),
    Group(Vec<Step>),
    Parallel(Vec<Step>),
}

impl StepKind {
    /// The action's key in the file.
    pub fn kind(&self) -> &str {
        match self {
            StepKind::Log(_) => "log",
            StepKind::Set(_) => "set",
            StepKind::Fail(_) => "fail",
            StepKind::Script(_) => "script",
            StepKind::Workflow(_) => "workflow",
            StepKind::Group(_) => "steps",
            StepKind::Parallel(_) => "parallel",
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

/// The body of a JavaScript function.
#[derive(Debug, Clone)]
pub struct Script {
    pub source: Arc<str>,
    /// The variables that it names.
    pub variables: Vec<&'static str>,
    /// It may read the clock or draw a number, so a second try could give another result.
    pub may_vary: bool,
}

/// A run of another workflow, which a step starts.
#[derive(Debug, Clone)]
pub struct ChildRun {
    pub workflow: String,
    /// It may be left out if that workflow has only one.
    pub trigger: Option<String>,
    /// By default what a call would send.
    pub event: Option<Template>,
    pub inputs: Option<Template>,
    pub is_awaited: bool,
}
