//! Adds, lists and removes agents.

use std::sync::Arc;

use tripline_ports::Range;
use tripline_records::{Error, Records, Result, keys};
use tripline_rules::{AgentRecord, digest};
use tripline_runtime::agents::{KEY_PREFIX, is_agent_name};

use crate::paging::page;
use crate::wire::{AgentKey, AgentState, AgentView, NewAgent, Page, Paging};

const MAX_GROUPS: usize = 16;

fn check_groups(groups: &[String]) -> Result<()> {
    if groups.len() > MAX_GROUPS {
        return Err(Error::invalid("an agent may be in 16 groups at most"));
    }
    groups.iter().try_for_each(|group| check_name("a group", group))
}

fn check_name(kind: &str, name: &str) -> Result<()> {
    let rule = "1 to 64 lower-case letters, digits, `_` and `-`, and starts with a letter or digit";
    let invalid = || Error::invalid(format!("{kind}'s name is {rule}"));
    is_agent_name(name).then_some(()).ok_or_else(invalid)
}

fn no_such_agent(name: &str) -> Error {
    Error::NotFound(format!("there is no agent `{name}`"))
}

#[derive(Clone)]
pub struct Roster {
    pub(crate) records: Arc<Records>,
}

impl Roster {
    pub async fn add(&self, new: NewAgent) -> Result<AgentKey> {
        check_name("an agent", &new.name)?;
        check_groups(&new.groups)?;
        let (mut txn, name) = (self.records.txn(), new.name);
        let key = self.agent_key(&name);
        let mut record = AgentRecord {
            name: name.clone(),
            groups: new.groups,
            key: digest(&[&key]),
            created_at: txn.now,
            ..AgentRecord::default()
        };
        txn.put_agent(&mut record)?;
        match txn.commit().await {
            Err(Error::Contended) => Err(Error::conflict(format!(
                "there is an agent `{name}` already; give it a new key with `tripline agents key {name}`"
            ))),
            committed => committed.map(|()| AgentKey { name, key }),
        }
    }

    fn agent_key(&self, name: &str) -> String {
        format!("{KEY_PREFIX}{name}_{}", self.records.nonce())
    }

    /// Once this has returned, the old key is dead.
    pub async fn replace_agent_key(&self, name: &str) -> Result<AgentKey> {
        let key = self.agent_key(name);
        self.change_agent(name, |agent| agent.key = digest(&[&key])).await?;
        Ok(AgentKey { name: name.to_owned(), key })
    }

    pub async fn set_agent_groups(&self, name: &str, groups: Vec<String>) -> Result<AgentView> {
        check_groups(&groups)?;
        let agent = self.change_agent(name, |agent| agent.groups.clone_from(&groups)).await?;
        Ok(self.agent_view(agent))
    }

    async fn change_agent(
        &self,
        name: &str,
        edit: impl Fn(&mut AgentRecord),
    ) -> Result<AgentRecord> {
        if !is_agent_name(name) {
            return Err(no_such_agent(name));
        }
        let attempt = || async {
            let mut txn = self.records.txn();
            let mut agent =
                txn.get(&keys::agent(name)).await?.ok_or_else(|| no_such_agent(name))?;
            edit(&mut agent);
            txn.put_agent(&mut agent)?;
            txn.commit().await.map(|()| agent)
        };
        self.records.retrying(attempt).await
    }

    /// A run that holds it finds that out when it next looks at its task.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let retire = |agent: &mut AgentRecord| {
            agent.key.clear();
            agent.groups.clear();
        };
        self.change_agent(name, retire).await?;
        self.records.delete([keys::agent(name)]).await
    }

    pub async fn get(&self, name: &str) -> Result<AgentView> {
        let found =
            if is_agent_name(name) { self.records.peek(&keys::agent(name)).await? } else { None };
        Ok(self.agent_view(found.ok_or_else(|| no_such_agent(name))?))
    }

    pub async fn list(&self, paging: &Paging) -> Result<Page<AgentView>> {
        let agents = page(&self.records, Range::first(keys::AGENT, 0), paging).await?;
        Ok(agents.map(|agent| self.agent_view(agent)))
    }

    fn agent_view(&self, agent: AgentRecord) -> AgentView {
        let state = match &agent.run {
            _ if !agent.is_present(self.records.now()) => AgentState::Offline,
            Some(_) => AgentState::Busy,
            None => AgentState::Idle,
        };
        AgentView {
            name: agent.name,
            groups: agent.groups,
            state,
            system: agent.system,
            seen_at: agent.seen_at,
            run: agent.run.map(|run| run.to_string()),
            created_at: agent.created_at,
        }
    }
}
