//! Who may change the team, and how.
//!
//! Invariant: nobody grants, or touches a holder of, a role above their own, and nobody but an
//! owner obtains a key to what they may not use.

use std::collections::BTreeSet;

use super::{Actor, ApiKey, Asset, HOST_OWNER, KeyHolder, Member, Role, Team};
use crate::clip;

const MAX_MEMBERS: usize = 300;
const MAX_KEYS: usize = 800;
const MAX_PERSONAL_KEYS: usize = 20;
const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
}

/// Names are in lower case only, so that nobody can pass for another member, or for `API` or
/// `Schedule`.
fn check_name(kind: &str, name: &str) -> Result<(), Denial> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_name = name.len() <= MAX_NAME_BYTES
        && name.bytes().next().is_some_and(is_plain)
        && name.bytes().all(|byte| is_plain(byte) || b"_-.@".contains(&byte));
    is_name.then_some(()).ok_or_else(|| {
        Denial::Invalid(format!(
            "a {kind}'s name is 1 to {MAX_NAME_BYTES} lower-case letters, digits, `_`, `-`, `.` and \
             `@`, and starts with a letter or digit"
        ))
    })
}

fn no_such_member(name: &str) -> Denial {
    Denial::NotFound(format!("there is no member `{}`", clip(name, MAX_NAME_BYTES)))
}

impl Team {
    pub fn add_member(&mut self, by: &Actor, name: &str, member: Member) -> Result<(), Denial> {
        by.require(member.role.max(Role::Admin), "to add such a member")?;
        check_name("member", name)?;
        if self.role_of(name).is_some() {
            return Err(Denial::Conflict(format!("there is a member `{name}` already")));
        }
        if self.members.len() >= MAX_MEMBERS {
            return Err(Denial::Conflict(format!(
                "a stack may have {MAX_MEMBERS} members at most"
            )));
        }
        self.members.insert(name.to_owned(), member);
        Ok(())
    }

    fn member_under(&mut self, by: &Actor, name: &str) -> Result<&mut Member, Denial> {
        if name == HOST_OWNER {
            by.require(Role::Owner, "to change an owner")?;
            let why = "`owner` is the server's own key, and stays so that there is always a way in";
            return Err(Denial::Conflict(why.to_owned()));
        }
        let member = self.members.get_mut(name).ok_or_else(|| no_such_member(name))?;
        by.require(member.role.max(Role::Admin), "to change this member")?;
        Ok(member)
    }

    pub fn set_role(&mut self, by: &Actor, name: &str, role: Role) -> Result<Member, Denial> {
        by.require(role, "to grant it")?;
        let member = self.member_under(by, name)?;
        let was_owner = std::mem::replace(&mut member.role, role) == Role::Owner;
        let member = member.clone();
        // A former owner is no longer exempt from limits, so they may have lost access.
        self.losses += u64::from(was_owner);
        Ok(member)
    }

    pub fn remove_member(&mut self, by: &Actor, name: &str) -> Result<(), Denial> {
        self.member_under(by, name)?;
        self.members.remove(name);
        self.keys.retain(|_, key| key.user() != name);
        self.forget(name);
        Ok(())
    }

    /// Takes the user out of every limit, so that whoever gets the name next inherits no access.
    fn forget(&mut self, user: &str) {
        for users in self.limits.values_mut().flat_map(|limits| limits.values_mut()) {
            users.remove(user);
        }
        self.losses += 1;
    }

    pub fn add_key(&mut self, by: &Actor, id: &str, key: ApiKey) -> Result<(), Denial> {
        match &key.holder {
            KeyHolder::Organisation(role) => {
                by.require((*role).max(Role::Admin), "to make such an organisation key")?;
            }
            KeyHolder::Member(name) if *name != by.name => {
                by.require(Role::Owner, "to make a key for another member")?;
            }
            KeyHolder::Member(_) => {}
        }
        self.insert_key(id, key)
    }

    /// For a member's first key, which goes to whoever added them.
    pub fn insert_key(&mut self, id: &str, key: ApiKey) -> Result<(), Denial> {
        check_name("key", &key.name)?;
        if let KeyHolder::Member(name) = &key.holder {
            if name.starts_with(super::KEY_MARK) {
                let why = "an organisation key has no personal keys; give `role` to make another";
                return Err(Denial::Invalid(why.to_owned()));
            }
            self.role_of(name).ok_or_else(|| no_such_member(name))?;
        }
        let user = key.user();
        let siblings: Vec<_> = self.keys.values().filter(|other| other.user() == user).collect();
        let conflict = if siblings.iter().any(|other| other.name == key.name) {
            format!("there is a key `{}` already; choose another name, or revoke it", key.name)
        } else if siblings.len() >= MAX_PERSONAL_KEYS {
            format!("a member may have {MAX_PERSONAL_KEYS} keys at most; revoke one")
        } else if self.keys.len() >= MAX_KEYS {
            format!("a stack may have {MAX_KEYS} keys at most; revoke one")
        } else {
            self.keys.insert(id.to_owned(), key);
            return Ok(());
        };
        Err(Denial::Conflict(conflict))
    }

    /// Admins see every key, and others their own.
    pub fn shows(by: &Actor, key: &ApiKey) -> bool {
        by.role >= Role::Admin || key.user() == by.name
    }

    pub fn revoke_key(&mut self, by: &Actor, id: &str) -> Result<(), Denial> {
        let unknown = || Denial::NotFound("there is no key with that id".to_owned());
        let key = self.keys.get(id).filter(|key| Self::shows(by, key)).ok_or_else(unknown)?;
        by.require(self.role_of_key(key).unwrap_or(Role::Viewer), "to revoke this key")?;
        if let KeyHolder::Organisation(_) = key.holder {
            // Its triggers would stop, which is an admin's to decide.
            by.require(Role::Admin, "to revoke an organisation key")?;
            self.forget(&key.user());
        }
        self.keys.remove(id);
        Ok(())
    }

    /// With no `users`, everyone may use it.
    pub fn set_limit(
        &mut self,
        by: &Actor,
        (asset, name): (Asset, &str),
        users: Option<&BTreeSet<String>>,
    ) -> Result<(), Denial> {
        by.require(Role::Admin, "to change a limit")?;
        self.check_asset(&by.name, asset, name)?;
        let Some(users) = users else {
            self.drop_limit(asset, name);
            return Ok(());
        };
        users.iter().try_for_each(|user| self.check_user(user))?;
        self.limits.entry(asset).or_default().insert(name.to_owned(), users.clone());
        self.losses += 1;
        Ok(())
    }

    pub fn drop_limit(&mut self, asset: Asset, name: &str) {
        self.limits.entry(asset).or_default().remove(name);
    }

    pub fn check_user(&self, user: &str) -> Result<(), Denial> {
        self.role_of(user).map(drop).ok_or_else(|| {
            Denial::Invalid(format!(
                "`{}` is neither a member nor, written as `key:NAME`, an organisation key",
                clip(user, 2 * MAX_NAME_BYTES)
            ))
        })
    }
}
