//! Adds, lists, changes and removes members and keys.

use tripline_records::{Error, Result};
use tripline_rules::{Actor, ApiKey, HOST_OWNER, KeyHolder, Member, Role, Team, digest};

use super::Members;
use super::sign_in::new_key;
use crate::paging::page_by;
use crate::wire::{AddedKey, AddedMember, KeyView, MemberView, NewKey, NewMember, Page, Paging};

const FIRST_KEY_NAME: &str = "first";

/// A cursor cannot hold `@`, and no name has a capital.
fn as_cursor(name: &str) -> String {
    name.replace('@', "A")
}

fn member_view(name: &str, member: &Member) -> MemberView {
    MemberView { name: name.to_owned(), role: member.role, created_at: Some(member.created_at) }
}

fn key_view(team: &Team, id: &str, key: &ApiKey) -> KeyView {
    KeyView {
        id: id.to_owned(),
        name: key.name.clone(),
        member: matches!(key.holder, KeyHolder::Member(_)).then(|| key.user()),
        role: team.role_of_key(key).unwrap_or(Role::Viewer),
        created_at: key.created_at,
        created_by: key.created_by.clone(),
    }
}

impl Members {
    /// In order of name.
    pub async fn list(&self, paging: &Paging) -> Result<Page<MemberView>> {
        let team = self.records.fresh_team().await?;
        let owner = MemberView { name: HOST_OWNER.to_owned(), role: Role::Owner, created_at: None };
        let members = team.members.iter().map(|(name, member)| member_view(name, member));
        page_by(members.chain([owner]), paging, |member| as_cursor(&member.name))
    }

    pub async fn add_member(&self, by: &Actor, new: NewMember) -> Result<AddedMember> {
        let NewMember { name, role } = new;
        let (id, record, key) =
            self.mint(by, FIRST_KEY_NAME, KeyHolder::Member(name.clone())).await?;
        let add = |team: &mut Team| {
            team.add_member(by, &name, Member { role, created_at: record.created_at })?;
            team.insert_key(&id, record.clone())
        };
        self.access.change_team(add).await?;
        Ok(AddedMember { name, role, key })
    }

    pub async fn set_role(&self, by: &Actor, name: &str, role: Role) -> Result<MemberView> {
        Ok(member_view(name, &self.access.change_team(|team| team.set_role(by, name, role)).await?))
    }

    /// Their keys and sessions end, and the triggers that run as them stop.
    pub async fn remove_member(&self, by: &Actor, name: &str) -> Result<()> {
        self.access.change_team(|team| team.remove_member(by, name)).await
    }

    /// Those that `by` may see, in order of holder.
    pub async fn api_keys(&self, by: &Actor, paging: &Paging) -> Result<Page<KeyView>> {
        let team = self.records.fresh_team().await?;
        let shown = team.keys.iter().filter(|(_, key)| Team::shows(by, key));
        page_by(shown.map(|(id, key)| key_view(&team, id, key)), paging, |key| {
            as_cursor(&format!("{}.{}", key.member.as_deref().unwrap_or(""), key.id))
        })
    }

    pub async fn add_key(&self, by: &Actor, new: NewKey) -> Result<AddedKey> {
        let holder = match (new.role, new.member) {
            (Some(role), None) => KeyHolder::Organisation(role),
            (None, member) => KeyHolder::Member(member.unwrap_or_else(|| by.name.clone())),
            (Some(_), Some(_)) => {
                let why = "a personal key has its member's role; give `role` or `member`, not both";
                return Err(Error::invalid(why));
            }
        };
        let (id, record, key) = self.mint(by, &new.name, holder).await?;
        let add = |team: &mut Team| {
            team.add_key(by, &id, record.clone()).map(|()| key_view(team, &id, &record))
        };
        Ok(AddedKey { view: self.access.change_team(add).await?, key })
    }

    /// Once this has returned, the key is dead.
    pub async fn revoke_key(&self, by: &Actor, id: &str) -> Result<()> {
        self.access.change_team(|team| team.revoke_key(by, id)).await
    }

    /// A new key's id, record and text.
    async fn mint(
        &self,
        by: &Actor,
        name: &str,
        holder: KeyHolder,
    ) -> Result<(String, ApiKey, String)> {
        // The triggers of a name's last holder must have stopped before another gets it.
        self.changes.review_triggers().await?;
        let key = new_key(self.records.entropy.as_ref());
        let record = ApiKey {
            name: name.to_owned(),
            holder,
            hash: digest(&[&key]),
            created_at: self.records.now(),
            created_by: by.name.clone(),
        };
        Ok((format!("key_{}", &self.records.nonce()[..12]), record, key))
    }
}
