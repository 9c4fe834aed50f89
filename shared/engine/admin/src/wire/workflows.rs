//! Workflows, their versions and their triggers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tripline_runtime::stats::LastEvent;
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default)]
pub struct PublishOptions {
    /// The publisher's zone, for schedules that name none.
    pub timezone: Option<String>,
    /// Checks everything and reports the changes, but makes none.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Published {
    pub workflow: String,
    pub version: u32,
    /// What differs from the version that was live, a line each. Empty when nothing changed.
    pub changes: Vec<String>,
    /// The file was live already, and replaced a draft that differed from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draft_replaced: bool,
    pub warnings: Vec<String>,
    /// The address of each webhook, and of each Slack trigger.
    pub hooks: BTreeMap<String, Hook>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hook {
    pub url: String,
    /// Shown only when it is new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Drafted {
    pub workflow: String,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkflowView {
    pub name: String,
    pub description: Option<String>,
    /// The live version; null until the first publish.
    pub version: Option<u32>,
    pub latest_version: Option<u32>,
    pub paused: bool,
    /// The reason, if it is paused because an app's subscription lapsed.
    pub suspended: Option<String>,
    /// Whether its calls wait for a release.
    #[serde(default)]
    pub held: bool,
    pub held_since: Option<Timestamp>,
    /// The rate of a release that is under way.
    pub release_rate: Option<String>,
    /// Whether the draft differs from the live version.
    pub draft_changed: bool,
    /// The next time that one of its schedules fires.
    pub next_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VersionView {
    pub version: u32,
    pub live: bool,
    pub published_at: Timestamp,
    pub published_by: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TriggerState {
    Listening,
    /// The file says `enabled: false`.
    Disabled,
    /// Its Active switch is off.
    Off,
    Paused,
    /// An app said that one of the workflow's subscriptions no longer works.
    Suspended,
    /// Its user has lost access, its connection has been removed, or that of its poll is broken.
    Stopped,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TriggerView {
    pub workflow: String,
    pub name: String,
    pub title: Option<String>,
    /// Its source's key in the file, such as `webhook` or `poll`.
    pub kind: String,
    /// Whether it resumes runs instead of starting them.
    pub checkpoint: bool,
    /// A webhook's address, or its source in words.
    pub listens_to: String,
    /// Whether its senders use a token that tripline made.
    pub has_token: bool,
    /// The connection that its source uses.
    pub connection: Option<String>,
    pub agent: Option<String>,
    /// Who first published it.
    pub run_as: String,
    pub state: TriggerState,
    pub problem: Option<String>,
    /// The other public URL that its app's hook delivers to, until that has been moved.
    pub delivers_to: Option<String>,
    /// How many of its runs are queued.
    pub waiting: u64,
    pub last_event: Option<LastEvent>,
    /// How many runs it has started.
    pub runs: u64,
    pub next_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TriggerFilter {
    pub workflow: Option<String>,
    pub state: Option<TriggerState>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    pub token: String,
}

/// A past range of a schedule, with both ends included.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    #[serde(alias = "since")]
    pub from: Timestamp,
    #[serde(alias = "until")]
    pub to: Timestamp,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Backfilled {
    /// The schedule's times in the range.
    pub times: u32,
    /// Those handed to the trigger now; in a dry run, those that would be.
    pub queued: u32,
    /// Those that had a run already.
    pub already_run: u32,
    /// What became of those handed to the trigger: an event's outcome, `duplicate`, or `accepted`
    /// while it is not yet decided. Absent in a dry run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outcomes: BTreeMap<String, u32>,
}
