//! Says how the records that `tripline_rules` defines are stored: when each is due, when it
//! expires, and in which indexes it is.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_ports::{Index, Key};
use tripline_rules::{
    AgentRecord, Backfills, Backlog, Bucket, Collected, FailedAttempt, Gate, Lock, Notice,
    PollState, RETENTION, RunId, SeenRecord, SentFile, Storm, Team, Untold, WorkflowRecord, after,
    stamp,
};

use crate::{Document, Tenant};

pub const WATCHING: &str = "watching";

pub const RECEIVER_LIST: &str = "receivers";

pub const NOTICE_LIST: &str = "notifications";

impl Document for WorkflowRecord {
    fn due(&self) -> Option<Timestamp> {
        self.due()
    }

    fn tenant(&self) -> Tenant {
        Tenant::Workflow(self.name.clone())
    }

    fn places(&self) -> Vec<(Index, Key)> {
        watching_place(self).into_iter().collect()
    }
}

pub fn watching_place(record: &WorkflowRecord) -> Option<(Index, Key)> {
    let is_watched = record.listeners.values().any(|listener| record.is_watched(listener));
    let live = record.live.as_ref().filter(|_| is_watched)?;
    let sort = format!("{}#{}#{}#{}", record.name, record.id, record.epoch, live.version);
    Some((Index::State, Key::new(WATCHING, sort)))
}

impl Document for Bucket {
    fn due(&self) -> Option<Timestamp> {
        Some(self.closes_at)
    }

    fn tenant(&self) -> Tenant {
        Tenant::Workflow(self.origin.workflow.clone())
    }
}

impl Document for Collected {}

/// Stands for a run in a queue or another list.
#[derive(Serialize, Deserialize)]
pub struct RunPointer {
    pub run: RunId,
}

impl Document for RunPointer {}

impl Document for Lock {
    fn due(&self) -> Option<Timestamp> {
        self.due
    }

    fn tenant(&self) -> Tenant {
        self.owner.as_ref().map_or(Tenant::Shared, |it| Tenant::Workflow(it.workflow.clone()))
    }

    fn expires(&self) -> Option<Timestamp> {
        self.expires
    }
}

impl Document for Gate {
    fn due(&self) -> Option<Timestamp> {
        self.due
    }

    fn expires(&self) -> Option<Timestamp> {
        self.expires
    }

    fn places(&self) -> Vec<(Index, Key)> {
        let place = (Index::State, Key::new(RECEIVER_LIST, &self.subject.id));
        self.is_in_trouble().then_some(place).into_iter().collect()
    }
}

impl Document for AgentRecord {
    fn due(&self) -> Option<Timestamp> {
        self.offer_at
    }
}

impl Document for Backlog {}

impl Document for SentFile {
    fn expires(&self) -> Option<Timestamp> {
        Some(after(self.accepted_at, RETENTION))
    }
}

impl Document for PollState {}

impl Document for SeenRecord {
    fn expires(&self) -> Option<Timestamp> {
        Some(self.keep_until)
    }
}

impl Document for Notice {
    fn due(&self) -> Option<Timestamp> {
        self.send_at
    }

    fn expires(&self) -> Option<Timestamp> {
        Some(after(self.at, RETENTION))
    }

    fn places(&self) -> Vec<(Index, Key)> {
        let place = (Index::Time, Key::new(NOTICE_LIST, stamp(self.at) + &self.id));
        self.is_listed().then_some(place).into_iter().collect()
    }
}

impl Document for Storm {
    fn due(&self) -> Option<Timestamp> {
        Some(self.review_at)
    }

    fn tenant(&self) -> Tenant {
        Tenant::Workflow(self.workflow.clone())
    }
}

impl Document for Untold {
    fn expires(&self) -> Option<Timestamp> {
        Some(after(self.last_at, RETENTION))
    }
}

/// It has no expiry of its own, as a run's is not known until it ends, and moves with each retry.
impl Document for FailedAttempt {}

impl Document for Team {
    fn due(&self) -> Option<Timestamp> {
        self.review_at
    }
}

impl Document for Backfills {}
