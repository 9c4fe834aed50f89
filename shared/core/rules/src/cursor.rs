//! How far an unfinished step has come.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Json, OpenItem, RunId, after, is_default};

/// `DescribeExecution` has a quota for the whole account, which all waiting runs share.
const LONGEST_POLL_PAUSE: Duration = Duration::from_secs(300);

/// A loop uses the fields from `list` on. Each of its open items has a cursor of its own for the rest.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// The present holder of the run has found that the step is not to be skipped.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub(crate) is_entered: bool,
    /// Makes the step's idempotency keys differ from those of forgotten steps of the same name.
    pub(crate) generation: u32,
    pub(crate) failures: u32,
    pub failed_executions: u32,
    /// Calls that were not taken, and used no attempt.
    pub(crate) untaken: u32,
    /// When it began to wait for a receiver that is down.
    pub(crate) down_since: Option<Timestamp>,
    /// When it began to wait for its turn at a gate.
    pub queued_since: Option<Timestamp>,
    /// It does not call before this, even if another branch wakes the run.
    pub calls_at: Option<Timestamp>,
    /// When its sleep, its wait or its pending work ends.
    pub until: Option<Timestamp>,
    pub pending: Option<Json>,
    /// How many times the status of the pending work has been polled.
    pub(crate) checks: u32,
    /// The run that a `workflow` step has started. Another attempt goes on with that one.
    pub child: Option<RunId>,
    /// The `status` and `body` of the answer that failed it.
    pub answer: Option<Json>,
    /// What its action gave, if its `output` then failed. The action is not repeated.
    pub result: Option<Json>,
    pub list: Option<Json>,
    /// The length of that list, as the present holder of the run has found.
    #[serde_with(skip_apply)]
    #[serde(skip)]
    pub(crate) count: usize,
    /// How many items have finished.
    pub item: usize,
    /// Those that have begun and not finished, in order.
    pub open: Vec<OpenItem>,
    /// Its items may finish in any order, so each output in `parts` is `[index, output]`.
    pub is_indexed: bool,
    /// The finished items' outputs, as JSON lists. Only the last grows, so a long loop does not
    /// rewrite all that it has gathered.
    pub parts: Vec<Json>,
    /// How many of the first parts were made by joining others.
    pub(crate) joined: usize,
    pub(crate) bytes: usize,
    /// The latest error of an item that `on_error: continue` passed over.
    pub(crate) passed_over: Option<String>,
}

/// Where a step's pending work goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remote {
    /// On an agent. Polling the task is also how a lost agent is noticed, so it stays frequent.
    Agent,
    /// In another service. `chance` adds jitter, so that runs that began together do not poll
    /// together.
    Service { chance: u64 },
}

impl Cursor {
    /// Notes that the work goes on elsewhere, and says when to poll its status.
    pub fn follow(&mut self, state: &Value, remote: Remote, now: Timestamp) -> Timestamp {
        self.checks = if self.pending.is_some() { self.checks + 1 } else { 0 };
        self.pending = Some(Json::of(state));
        let mut wait = Duration::from_secs(1 << self.checks.min(5));
        if let Remote::Service { chance } = remote {
            wait += Duration::from_secs(8) * self.checks.saturating_sub(5);
            wait = wait.min(LONGEST_POLL_PAUSE);
            wait -= Duration::from_secs(chance % (wait.as_secs() / 8 + 1));
        }
        let next = after(now, wait);
        self.until.map_or(next, |until| until.min(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::at;
    use crate::until;

    /// The seconds between one look and the next.
    fn waits(remote: Remote) -> Vec<u64> {
        let mut cursor = Cursor::default();
        let mut look = || until(cursor.follow(&Value::Bool(true), remote, at(0)), at(0)).as_secs();
        (0..100).map(|_| look()).collect()
    }

    #[test]
    fn looks_at_a_service_slow_down_to_minutes() {
        let waits = waits(Remote::Service { chance: 0 });
        assert_eq!((&waits[..8], waits[99]), (&[1, 2, 4, 8, 16, 32, 40, 48][..], 300));
    }

    #[test]
    fn looks_at_an_agent_stay_frequent() {
        assert_eq!(waits(Remote::Agent).into_iter().max(), Some(32));
    }
}
