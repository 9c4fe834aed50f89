//! What the engine tells people: notifications, and lines of a trigger's log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::{EventId, RunId, digest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    RunFailed,
    /// From `announce: all`. It goes only to the bus.
    RunFinished,
    EventDead,
    TooLarge,
    LimitReached,
    Silent,
    EventsReturned,
    SourceFailing,
    ConnectionBroken,
    Suspended,
    /// A trigger's user has lost access.
    Stopped,
    /// A receiver's calls have been stopped, and its runs wait.
    ReceiverDown,
    ReceiverUp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub at: Timestamp,
    pub kind: NoticeKind,
    pub message: String,
    pub workflow: Option<String>,
    pub trigger: Option<String>,
    pub run: Option<RunId>,
    pub status: Option<crate::Status>,
    pub event: Option<EventId>,
    /// A connection's name, or an origin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<String>,
    pub hops: u32,
    pub bus_pending: bool,
    pub webhook_pending: bool,
    pub failures: u32,
    pub send_at: Option<Timestamp>,
}

impl Notice {
    /// There is only ever one notice of a kind for an `occasion`.
    pub fn new(kind: NoticeKind, occasion: &[&str], message: String, at: Timestamp) -> Self {
        Self {
            id: format!("ntf_{}", &digest(&[&[&*kind.to_string()], occasion].concat())[..24]),
            at,
            kind,
            message,
            workflow: None,
            trigger: None,
            run: None,
            status: None,
            event: None,
            receiver: None,
            hops: 0,
            bus_pending: false,
            webhook_pending: false,
            failures: 0,
            send_at: None,
        }
    }

    pub fn about(self, workflow: &str, trigger: &str) -> Self {
        Self { workflow: Some(workflow.to_owned()), trigger: Some(trigger.to_owned()), ..self }
    }

    pub fn is_listed(&self) -> bool {
        self.kind != NoticeKind::RunFinished
    }
}
