//! Decides whether new contents of a file that an agent has sent before start another run.
//!
//! Invariant: a run that rewrites its own file does not start itself again.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Entry, EventId, Obstacle, Outcome, after};

/// An event that has no record after this long was a duplicate, or has been forgotten.
const LONGEST_IN_QUEUE: Duration = Duration::from_secs(15 * 60);

/// The last time that a path was sent and not skipped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentFile {
    /// The agent's id for the event.
    #[serde(rename = "sighting")]
    pub agent_event: String,
    pub event: EventId,
    pub was_empty: bool,
    pub accepted_at: Timestamp,
}

impl SentFile {
    /// Whether `next` counts even if this one's run is unfinished: it is the same event, sent again
    /// after a lost answer, or the contents that a scanner writes after making an empty file.
    pub fn gives_way_to(&self, next: &Self) -> bool {
        self.agent_event == next.agent_event || (self.was_empty && !next.was_empty)
    }

    /// Why a change starts nothing. `entry` holds the event's run if it has one, and else the event.
    pub fn obstacle(
        &self,
        entry: Option<&Entry>,
        changed_at: Timestamp,
        now: Timestamp,
    ) -> Option<Obstacle> {
        let was_unfinished = match entry.map(|entry| (&entry.run, &entry.event)) {
            None => now < after(self.accepted_at, LONGEST_IN_QUEUE),
            Some((Some(run), _)) => run.finished_at.is_none_or(|end| changed_at <= end),
            Some((None, event)) => event
                .as_ref()
                .is_some_and(|event| matches!(event.outcome, Outcome::Collected | Outcome::Error)),
        };
        was_unfinished.then(|| Obstacle {
            outcome: Outcome::Skipped,
            reason: format!("The file changed before the run of {} had finished.", self.event),
        })
    }
}
