//! An agent's record, and a run's claim on an agent.
//!
//! Invariant: an agent names at most one run, and that run names it. Both change in one commit.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_workflow::Overlap;

use crate::{Json, RunId, after, is_default};

/// An agent calls each second, but `seen_at` is written only this often, to save writes.
const PRESENCE_WRITTEN_EVERY: Duration = Duration::from_secs(5);
const ABSENT_AFTER: Duration = Duration::from_secs(20);
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(3600);
const DEFAULT_MAX_QUEUED: u32 = 1000;
const DROPS_SHOWN_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRecord {
    pub name: String,
    pub groups: Vec<String>,
    /// The groups whose lists of members have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listed_in: Vec<String>,
    /// The hash of its key.
    pub key: String,
    pub created_at: Timestamp,
    pub session: Option<String>,
    /// That session has said that it is stopping.
    pub has_left: bool,
    /// It calls only every [`Self::REST`], so runs wait in its queue until it does.
    #[serde(skip_serializing_if = "is_default")]
    pub is_resting: bool,
    pub system: Option<String>,
    pub seen_at: Option<Timestamp>,
    pub problems: Vec<AgentProblem>,
    pub run: Option<RunId>,
    /// That run's latest task.
    pub task: Option<TaskRecord>,
    /// When to offer the agent to queued runs. Set while it is free and some may be queued, so that
    /// a new run cannot take it ahead of them.
    pub offer_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentProblem {
    pub workflow: String,
    pub trigger: String,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    pub id: String,
    pub idempotency_key: String,
    pub input: Json,
    /// With its secrets filled in.
    pub input_bytes: usize,
    /// The names of those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: BTreeSet<String>,
    pub timeout_ms: u64,
    /// The run has had another task done on this agent.
    pub follows_another: bool,
    /// The session that it was given to.
    pub taken_by: Option<String>,
    pub is_withdrawn: bool,
    pub verdict: Option<Json>,
}

/// `pool` is the agent or group that the workflow names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentClaim {
    Queued {
        pool: String,
        place: String,
    },
    /// `hold` is unique to this claim, since a run may hold an agent more than once.
    Holding {
        pool: String,
        hold: String,
    },
}

/// One trigger's runs that wait for an agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    pub waiting: u32,
    dropped: u32,
    dropped_at: Option<Timestamp>,
}

impl AgentRecord {
    /// Between an idle agent's calls, where each is billed.
    pub const REST: Duration = Duration::from_secs(20);

    /// Its own name, then its groups.
    pub fn pools(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.groups)
    }

    pub fn serves(&self, pool: &str) -> bool {
        self.pools().any(|own| own == pool)
    }

    pub fn is_present(&self, now: Timestamp) -> bool {
        !self.has_left
            && self.seen_at.is_some_and(|at| now < after(at, ABSENT_AFTER + 2 * self.rest()))
    }

    pub fn rest(&self) -> Duration {
        if self.is_resting { Self::REST } else { Duration::ZERO }
    }

    pub fn is_free(&self, now: Timestamp) -> bool {
        self.run.is_none() && !self.is_resting && self.is_present(now)
    }

    pub fn note_presence(&mut self, now: Timestamp) {
        if self
            .seen_at
            .is_none_or(|at| after(at, PRESENCE_WRITTEN_EVERY + self.rest()) <= now || now < at)
        {
            self.seen_at = Some(now);
        }
    }

    /// The task that has yet to end.
    pub fn open_task(&mut self) -> Option<&mut TaskRecord> {
        self.task.as_mut().filter(|task| task.verdict.is_none())
    }
}

impl Backlog {
    pub fn max_wait(overlap: Option<&Overlap>) -> Duration {
        overlap.and_then(|overlap| overlap.max_wait).unwrap_or(DEFAULT_MAX_WAIT)
    }

    /// Why one more run cannot wait, if it cannot.
    pub fn overflow(&self, overlap: Option<&Overlap>) -> Option<String> {
        let max = overlap.and_then(|overlap| overlap.max_queued).unwrap_or(DEFAULT_MAX_QUEUED);
        (self.waiting >= max)
            .then(|| format!("Too many runs were waiting for an agent: `max_queued` is {max}."))
    }

    pub fn count_drop(&mut self, now: Timestamp) {
        self.dropped = self.recent_drops(now) + 1;
        self.dropped_at = Some(now);
    }

    fn recent_drops(&self, now: Timestamp) -> u32 {
        let is_recent = self.dropped_at.is_some_and(|at| now < after(at, DROPS_SHOWN_FOR));
        if is_recent { self.dropped } else { 0 }
    }

    pub fn problem(&self, now: Timestamp) -> Option<String> {
        let waiting = format!("Waiting for an agent ({} queued)", self.waiting);
        let dropped = |count| match count {
            1 => "1 run was dropped for want of an agent".to_owned(),
            _ => format!("{count} runs were dropped for want of an agent"),
        };
        match (self.waiting, self.recent_drops(now)) {
            (0, 0) => None,
            (_, 0) => Some(waiting),
            (0, count) => Some(dropped(count)),
            (_, count) => Some(format!("{waiting}; {}", dropped(count))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::at;

    #[test]
    fn a_trigger_tells_of_dropped_runs_for_a_day() {
        let mut backlog = Backlog { waiting: 1000, ..Backlog::default() };
        assert!(backlog.overflow(None).is_some());
        backlog.count_drop(at(0));
        backlog.count_drop(at(5));
        assert_eq!(
            backlog.problem(at(6)).unwrap(),
            "Waiting for an agent (1000 queued); 2 runs were dropped for want of an agent"
        );
        backlog.waiting = 0;
        assert_eq!((backlog.overflow(None), backlog.problem(at(90_000))), (None, None));
    }
}
