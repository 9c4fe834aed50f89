//! A polled source, and the JSON that its connector is given.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::catalogue::Polling;
use crate::{Call, EvalError, Expr, Interest, Scope};

#[derive(Debug, Clone)]
pub struct Poll {
    /// At least a second. It does not apply when there is a `schedule`.
    pub every: Duration,
    pub schedule: Option<tripline_schedule::Spec>,
    pub lookback: Duration,
    pub start: Start,
    pub on_resume: OnResume,
    pub source: PollSource,
}

/// What the first check does with what exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// Only notes it.
    #[default]
    Now,
    All,
}

/// What becomes of the items that came during a pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnResume {
    #[default]
    Skip,
    CatchUp,
}

/// How an API's answer leads to its next page: an expression over `response`, `poll` and `vars`.
#[derive(Debug, Clone)]
pub enum NextPage {
    Url(Expr),
    /// The request is rendered again, with the value as `poll.cursor`.
    Cursor(Expr),
}

/// What a poll reads.
#[derive(Debug, Clone)]
pub struct PollSource {
    /// Its kind is the source's key under `poll`, or the app's name. Its timeout may be the poll's.
    pub call: Call,
    pub polling: Polling,
    /// Present for an app.
    pub(crate) interest: Option<Interest>,
    /// Only a paged source can have one.
    pub next: Option<NextPage>,
    /// Says that an answer with a good status reports an error.
    pub(crate) fail_when: Option<Expr>,
    /// Text that changes when the file names another source or pages it differently. Layout, the order of keys,
    /// the poll's timing, `fail_when` and arguments with `keeps_seen` do not count, and nor do the values of vars.
    pub fingerprint: String,
}

impl PollSource {
    /// The connector's input. `scope` holds `poll` and `vars`.
    pub fn render(
        &self,
        scope: &Scope,
        secrets: &BTreeMap<String, String>,
    ) -> Result<Value, EvalError> {
        self.call.render(scope, secrets, "null")
    }
}
