//! Who belongs to the stack, and what each of them may use.
//!
//! A *user* is a member's name, or `key:` and an organisation key's name.
//!
//! Invariant: the member `owner` is the host's own key and is in no record, so no change can remove
//! the last way in.

mod changes;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use tripline_workflow::{SourceKind, Workflow};
use utoipa::ToSchema;

pub use self::changes::Denial;
use crate::{StartedBy, WorkflowRecord};

pub const HOST_OWNER: &str = "owner";
const KEY_MARK: &str = "key:";

/// Each may do all that those before it may.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    Developer,
    Admin,
    Owner,
}

/// What can be limited to named users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Asset {
    Secret,
    Connection,
}

/// Whoever an API key belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor {
    /// The user.
    pub name: String,
    pub role: Role,
    /// The key's id. The host's own key has none.
    pub key: Option<String>,
}

impl Actor {
    pub fn host_owner() -> Self {
        Self { name: HOST_OWNER.to_owned(), role: Role::Owner, key: None }
    }

    pub fn is_member(&self) -> bool {
        !self.name.starts_with(KEY_MARK)
    }

    pub fn started_by(&self) -> StartedBy {
        let (kind, name) = if self.is_member() { ("member", &*self.name) } else { ("api", "API") };
        StartedBy { kind: kind.to_owned(), name: name.to_owned() }
    }

    /// `action` completes "this takes the role", as in "to add an owner".
    pub fn require(&self, role: Role, action: &str) -> Result<(), Denial> {
        if self.role >= role {
            return Ok(());
        }
        let Self { name, role: held, .. } = self;
        let above = if role == Role::Owner { "" } else { " or above" };
        Err(Denial::Forbidden(format!(
            "it takes the role `{role}`{above} {action}, and `{name}` has the role `{held}`"
        )))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub role: Role,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyHolder {
    Member(String),
    Organisation(Role),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiKey {
    pub name: String,
    pub holder: KeyHolder,
    pub hash: String,
    pub created_at: Timestamp,
    pub created_by: String,
}

impl ApiKey {
    pub fn user(&self) -> String {
        match &self.holder {
            KeyHolder::Member(name) => name.clone(),
            KeyHolder::Organisation(_) => format!("{KEY_MARK}{}", self.name),
        }
    }
}

/// One record holds it all, so each change is decided on the whole of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Team {
    pub members: BTreeMap<String, Member>,
    /// By id.
    pub keys: BTreeMap<String, ApiKey>,
    limits: BTreeMap<Asset, BTreeMap<String, BTreeSet<String>>>,
    /// How many changes may have taken a user's access away.
    pub losses: u64,
    /// When the triggers are due to be checked against such a change. Absent once all have been.
    pub review_at: Option<Timestamp>,
}

impl Team {
    /// Hashes are compared, so how long that takes says nothing about a key.
    pub fn actor_with(&self, hash: &str) -> Option<Actor> {
        let (id, key) = self.keys.iter().find(|(_, key)| key.hash == hash)?;
        Some(Actor { name: key.user(), role: self.role_of_key(key)?, key: Some(id.clone()) })
    }

    pub fn role_of_key(&self, key: &ApiKey) -> Option<Role> {
        match &key.holder {
            KeyHolder::Member(name) => self.role_of(name),
            KeyHolder::Organisation(role) => Some(*role),
        }
    }

    /// Absent when there is no such user.
    pub fn role_of(&self, user: &str) -> Option<Role> {
        match user.strip_prefix(KEY_MARK) {
            Some(name) => self.keys.values().find_map(|key| match key.holder {
                KeyHolder::Organisation(role) if key.name == name => Some(role),
                _ => None,
            }),
            None if user == HOST_OWNER => Some(Role::Owner),
            None => self.members.get(user).map(|member| member.role),
        }
    }

    /// Absent when everyone may use it.
    pub fn limit(&self, asset: Asset, name: &str) -> Option<&BTreeSet<String>> {
        self.limits.get(&asset)?.get(name)
    }

    pub fn has_limits(&self) -> bool {
        self.limits.values().any(|limits| !limits.is_empty())
    }

    /// Refuses a user whom the asset's limit leaves out. Owners are exempt, as they could lift it.
    pub fn check_asset(&self, user: &str, asset: Asset, name: &str) -> Result<(), Denial> {
        let is_left_out = self.limit(asset, name).is_some_and(|users| !users.contains(user));
        if is_left_out && self.role_of(user) != Some(Role::Owner) {
            return Err(Denial::Forbidden(format!(
                "`{user}` may not use the {asset} `{name}`, which is limited to others"
            )));
        }
        Ok(())
    }

    /// Refuses a workflow that names what the user may not use.
    pub fn check_use(&self, user: &str, workflow: &Workflow) -> Result<(), Denial> {
        let secrets = workflow.secrets.iter().map(|name| (Asset::Secret, name));
        let connections = workflow.connections.keys().map(|name| (Asset::Connection, name));
        secrets.chain(connections).try_for_each(|(asset, name)| self.check_asset(user, asset, name))
    }

    /// Refuses a user who could not run the workflow by hand.
    pub fn check_start(&self, user: &str, workflow: &Workflow) -> Result<(), Denial> {
        if let Some(why) = self.stop_reason(user, workflow) {
            return Err(Denial::Forbidden(why));
        }
        let role = self.role_of(user).unwrap_or(Role::Viewer);
        Actor { name: user.to_owned(), role, key: None }.require(Role::Operator, "to start a run")
    }

    /// Why a trigger of the workflow cannot run as the user.
    pub fn stop_reason(&self, user: &str, workflow: &Workflow) -> Option<String> {
        match self.role_of(user) {
            Some(_) => self.check_use(user, workflow).err().map(|denial| denial.to_string()),
            None if user.starts_with(KEY_MARK) => Some(format!("`{user}` has been revoked")),
            None => Some(format!("`{user}` is no longer a member")),
        }
    }

    /// Stops the triggers of the live `workflow` whose users have lost access, and names them.
    ///
    /// A run by hand is the caller's own, and a checkpoint only lets accepted work finish, so manual
    /// triggers and checkpoints are left alone.
    pub fn stop_triggers(&self, record: &mut WorkflowRecord, workflow: &Workflow) -> Vec<String> {
        let (mut reasons, mut stopped) = (BTreeMap::new(), Vec::new());
        for (name, trigger) in workflow.listeners() {
            let Some(listener) = record.listeners.get_mut(name) else { continue };
            if listener.checkpoint || matches!(trigger.source, SourceKind::Manual) {
                listener.stopped = None;
            } else if listener.stopped.is_none() {
                let user = &listener.run_as;
                let why =
                    reasons.entry(user.clone()).or_insert_with(|| self.stop_reason(user, workflow));
                listener.stopped.clone_from(why);
                stopped.extend(why.as_ref().map(|_| name.clone()));
            }
        }
        stopped
    }
}
