//! What a tripline agent and its server say to each other.
//!
//! The agent only calls out, with its own key as the bearer token. Any call may be repeated.
//!
//! | Call | Sends | Gets |
//! |---|---|---|
//! | `POST /v1/agent/sync` | [`Presence`] | [`Orders`]; 409 once a newer process has taken over |
//! | `POST /v1/agent/events` | [`AgentEvents`] | 204 once all are durable, or have nowhere to go |
//! | `GET /v1/agent/tasks/{id}/input/{part}` | | that part's bytes; 404 once the task is over |
//! | `POST /v1/agent/tasks/{id}` | [`TaskVerdict`] | 204, also if the task is over |

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// The most events in one call.
pub const MAX_EVENTS: usize = 500;
/// The size of each part of a task's input but the last. It fits in a Lambda function's answer.
pub const PART_BYTES: usize = 3 * 1024 * 1024;

/// Sent about once a second unless the agent may rest, and at least every 5 s while the server cannot be reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Presence {
    /// Names this process. It is drawn at each start.
    pub session: String,
    /// The last [`Orders::revision`] that this process got. With none, it takes over from any other.
    pub revision: Option<String>,
    /// The operating system, as Rust names it.
    pub system: String,
    /// Each trigger that has a problem now.
    pub problems: Vec<TriggerProblem>,
    /// The task that it is working on, or whose verdict it has yet to deliver.
    pub task: Option<String>,
    /// This is its last call, so it should be given no more runs.
    #[serde(default)]
    pub is_leaving: bool,
    /// It has had nothing to do for a while, and would rest if it may.
    #[serde(default)]
    pub is_idle: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Trouble)]
pub struct TriggerProblem {
    pub workflow: String,
    pub trigger: String,
    pub problem: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Orders {
    /// The name that the agent's key belongs to.
    pub name: String,
    pub revision: String,
    /// Everything to listen for. Absent when the agent already has this revision.
    pub watches: Option<Vec<Watch>>,
    /// What to work on. An agent that holds any other task stops it and sends its verdict.
    pub task: Option<Task>,
    /// The server's clock, which dates [`Watch::since`] and [`AgentEvent::changed_at`].
    pub now: Option<Timestamp>,
    /// How long it may wait before it calls again, in place of the usual second.
    pub rest_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Watch {
    pub workflow: String,
    pub trigger: String,
    /// When the trigger began to listen for this. What came earlier is no event.
    pub since: Timestamp,
    pub subject: Subject,
    /// When it listened before its latest pauses, oldest first. A file that came then, and has not
    /// been sent, is an event after all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Watched>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Watched {
    /// The [`Watch::since`] of that time.
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// `pattern` has `*` and `?`, and is matched against a file's name in any letter case.
    File { folder: String, pattern: Option<String>, recursive: bool, settle_ms: u64 },
    /// Those of `Ctrl`, `Alt`, `Shift` and `Win` that apply, in that order, then a W3C key code,
    /// joined by `+`: `Ctrl+Shift+F9`, `Alt+KeyA`.
    Hotkey { keys: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    /// Letters, digits, `_` and `-`. Each attempt has its own.
    pub id: String,
    pub run: String,
    /// The same on every attempt.
    pub idempotency_key: String,
    /// The parts, from 0, join into the JSON of a [`Work`].
    pub parts: usize,
    pub timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// The output is `{code, stdout, stderr}`.
    #[serde(alias = "command_with_env")]
    Command {
        argv: Vec<String>,
        stdin: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        env: Option<BTreeMap<String, Vec<Piece>>>,
    },
    /// The output is `{files: [{name, path, size}]}`. The files' names are already safe and distinct.
    SaveAttachments { folder: String, files: Vec<File> },
}

/// A part of a variable's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Piece {
    Text(String),
    /// Only its name is stored. The server makes text of it when the agent fetches the task.
    Secret(String),
}

impl Work {
    /// A command with `env` has another name, so that an agent which would ignore that refuses it.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let json = serde_json::to_string(self)?;
        Ok(match self {
            Self::Command { env: Some(_), .. } => json.replacen("command", "command_with_env", 1),
            _ => json,
        })
    }

    pub fn pieces_mut(&mut self) -> impl Iterator<Item = &mut Piece> {
        let env = if let Self::Command { env, .. } = self { env.as_mut() } else { None };
        env.into_iter().flat_map(BTreeMap::values_mut).flatten()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Verdict)]
pub enum TaskVerdict {
    /// With the step's output, of under 1 MB.
    Done(Value),
    /// The work ran and failed, timed out or was stopped.
    Failed(String),
    /// It cannot be done on this agent, for instance because its settings do not allow it.
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Sightings)]
pub struct AgentEvents {
    /// Oldest first.
    pub events: Vec<AgentEvent>,
    /// How many events of each trigger an earlier release of the agent threw away unsent.
    pub dropped: Vec<DroppedCount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Sighting)]
pub struct AgentEvent {
    /// The same however often the event is sent, so that it starts one run.
    pub id: String,
    pub workflow: String,
    pub trigger: String,
    /// The [`Watch::since`] under which it was seen.
    pub since: Timestamp,
    /// `{path, name, size, modified}` for a file, `{keys, pressed_at}` for a hotkey.
    pub event: Value,
    /// Present if the file had other contents before: when they were replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Timestamp>,
    /// It could not be sent for an hour, so it is recorded but starts no run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Loss)]
pub struct DroppedCount {
    pub workflow: String,
    pub trigger: String,
    pub count: u64,
}

#[test]
fn only_a_command_with_env_is_unknown_to_an_earlier_agent() {
    for (env, name) in [(None, "command"), (Some(BTreeMap::new()), "command_with_env")] {
        let work = Work::Command { argv: vec!["ls".into()], stdin: String::new(), env };
        let json = work.to_json().unwrap();
        assert!(json.starts_with(&format!(r#"{{"{name}":"#)), "{json}");
        assert_eq!(serde_json::from_str::<Work>(&json).unwrap(), work);
    }
}
