//! The commands for members, keys and the audit log.

use anyhow::Result;
use serde_json::json;
use tripline_engine::wire::{
    AddedKey, AddedMember, AuditEntry, AuditFilter, KeyView, Me, MemberView, NewKey, NewMember,
    Role,
};

use super::{ListOr, delete};
use crate::client::Client;
use crate::output::{Format, note, plain, time};
use crate::values::{Window, word};

pub async fn whoami(format: Format) -> Result<()> {
    let me: Me = Client::connect()?.get(&["me"]).await?;
    format.show(&me, |me| format!("{} has the role {}.", me.name, me.role))
}

#[derive(Debug, clap::Subcommand)]
pub enum MemberChange {
    /// Add a member, and print their first key
    Add {
        name: String,
        /// owner, admin, developer, operator or viewer
        #[arg(long, value_parser = word::<Role>)]
        role: Role,
    },
    /// Give a member another role
    Role {
        name: String,
        /// owner, admin, developer, operator or viewer
        #[arg(value_parser = word::<Role>)]
        role: Role,
    },
    /// Remove a member. Their keys end, and the triggers that run as them stop
    Remove { name: String },
}

impl ListOr<MemberChange> {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        match self.change {
            None => {
                let page = client.list(&["members"], &(), self.window.all()).await?;
                format.list(&page, "members", ["MEMBER", "ROLE", "ADDED"], |it: &MemberView| {
                    [it.name.clone(), plain(&it.role), time(it.created_at)]
                })
            }
            Some(MemberChange::Add { name, role }) => {
                let added: AddedMember =
                    client.post(&["members"], &NewMember { name, role }).await?;
                note(&format!("Added {}. Their key is shown only now.", added.name));
                format.show(&added, |added| added.key.clone())
            }
            Some(MemberChange::Role { name, role }) => {
                let member: MemberView =
                    client.put(&["members", &name], &json!({"role": role})).await?;
                format.show(&member, |it| format!("{} has the role {}.", it.name, it.role))
            }
            Some(MemberChange::Remove { name }) => delete(&client, "member", &name, format).await,
        }
    }
}

#[derive(Debug, clap::Subcommand)]
pub enum KeyChange {
    /// Make a key and print it. With no option it is a personal key of yours
    Add {
        name: String,
        /// Make an organisation key with this role
        #[arg(long, value_parser = word::<Role>, conflicts_with = "member")]
        role: Option<Role>,
        /// Make a personal key for this member
        #[arg(long, value_name = "NAME")]
        member: Option<String>,
    },
    /// End a key, and the sessions that were opened with it
    Revoke {
        /// As `tripline keys` lists it
        id: String,
    },
}

impl ListOr<KeyChange> {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        match self.change {
            None => {
                let page = client.list(&["keys"], &(), self.window.all()).await?;
                let heads = ["KEY", "NAME", "HOLDER", "ROLE", "MADE", "BY"];
                format.list(&page, "keys", heads, |key: &KeyView| {
                    let KeyView { id, name, member, role, created_at, created_by } = key.clone();
                    let holder = member.unwrap_or_else(|| "(organisation)".to_owned());
                    [id, name, holder, plain(&role), time(created_at), created_by]
                })
            }
            Some(KeyChange::Add { name, role, member }) => {
                let added: AddedKey =
                    client.post(&["keys"], &NewKey { name, role, member }).await?;
                note(&format!("Made {}. The key is shown only now.", added.view.id));
                format.show(&added, |added| added.key.clone())
            }
            Some(KeyChange::Revoke { id }) => delete(&client, "key", &id, format).await,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Audit {
    /// Only what this member, or key:NAME, did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only this action, such as secret.set, or those that begin with a word, such as secret
    #[arg(long)]
    action: Option<String>,
    /// Only what was done to this workflow, secret, member or other thing
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl Audit {
    pub async fn execute(self, format: Format) -> Result<()> {
        let filter = AuditFilter { actor: self.actor, action: self.action, target: self.target };
        let page = Client::connect()?.list(&["audit"], &filter, self.window.recent()).await?;
        let heads = ["AT", "ACTOR", "ACTION", "TARGET", "DETAILS"];
        format.list(&page, "audit entries", heads, |it: &AuditEntry| {
            let details: Vec<_> =
                it.details.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let doubt = if it.unconfirmed { " (unconfirmed)" } else { "" };
            [
                time(it.at),
                it.actor.clone(),
                format!("{}{doubt}", it.action),
                plain(&it.target),
                details.join(" "),
            ]
        })
    }
}
