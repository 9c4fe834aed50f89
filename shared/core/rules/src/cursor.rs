//! How far an unfinished step has come.
//!
//! Invariant: a loop's list is fixed when its step begins, so a position names one item for good.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Json, after, digest, is_default};

/// A loop goes on past this, but keeps no outputs.
const MAX_LOOP_BYTES: usize = 16 * 1024 * 1024;
/// This many parts are joined into one, so that a long loop's record stays small.
const PARTS_JOINED: usize = 32;
/// `DescribeExecution` has a quota for the whole account, which all waiting runs share.
const LONGEST_POLL_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// A loop's items.
    #[serde(skip_serializing_if = "is_default")]
    pub list: Option<Json>,
    /// The loop item that is next.
    pub item: usize,
    /// Makes the step's idempotency keys differ from those of forgotten steps of the same name.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) generation: u32,
    /// Failed attempts at that item.
    pub(crate) failures: u32,
    pub failed_executions: u32,
    /// Calls for that item that were not taken, and used no attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) untaken: u32,
    /// When that item began to wait for a receiver that is down.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) down_since: Option<Timestamp>,
    /// When it began to wait for its turn at a gate.
    #[serde(skip_serializing_if = "is_default")]
    pub queued_since: Option<Timestamp>,
    /// When its sleep, its wait or its pending work ends.
    pub until: Option<Timestamp>,
    pub pending: Option<Json>,
    /// How many times the status of the pending work has been polled.
    checks: u32,
    /// The finished items' outputs, as JSON lists. Only the last grows, so a long loop does not
    /// rewrite all that it has gathered.
    pub parts: Vec<Json>,
    /// How many of the first parts were made by joining others.
    #[serde(skip_serializing_if = "is_default")]
    joined: usize,
    bytes: usize,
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
    /// What follows the run's id in the idempotency key of the step, or of its current item.
    pub fn key(&self, step: &str) -> String {
        let hash = match self.generation {
            0 => digest(&[step]),
            generation => digest(&[step, &generation.to_string()]),
        };
        format!("{}-{}", &hash[..10], self.item)
    }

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

    pub fn keeps_outputs(&self) -> bool {
        self.bytes <= MAX_LOOP_BYTES
    }

    /// The last parts, once there are enough to join.
    pub fn parts_to_join(&self) -> Option<&[Json]> {
        self.parts.get(self.joined..).filter(|parts| parts.len() >= PARTS_JOINED)
    }

    /// Puts `list` in the place of [`Self::parts_to_join`].
    pub fn join_parts(&mut self, list: Json) {
        self.parts.truncate(self.joined);
        self.parts.push(list);
        self.joined += 1;
    }

    pub(crate) fn finish_item(&mut self, output: &str) {
        *self = Self {
            list: self.list.take(),
            item: self.item + 1,
            generation: self.generation,
            parts: std::mem::take(&mut self.parts),
            joined: self.joined,
            bytes: self.bytes + output.len() + 1,
            passed_over: self.passed_over.take(),
            ..Self::default()
        };
        if !self.keeps_outputs() {
            (self.parts, self.joined) = (Vec::new(), 0);
            return;
        }
        let open = self.parts.pop_if(|part| part.inline().is_some());
        let list = match open.as_ref().and_then(Json::inline) {
            Some(list) => format!("{},{output}]", &list[..list.len() - 1]),
            None => format!("[{output}]"),
        };
        self.parts.push(Json::Inline(list.into()));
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
