//! Finds the agents of a pool without reading any others.
//!
//! Each group lists its members in a partition. An agent is listed when its groups change, and when
//! it calls, which is how those of release 0.1.0 come to be listed.

use serde::{Deserialize, Serialize};
use tripline_ports::{Key, Range};
use tripline_rules::{AgentRecord, digest};

use crate::{Document, Records, Result, Txn, keys};

#[derive(Serialize, Deserialize)]
struct GroupMember {
    agent: String,
}

impl Document for GroupMember {}

/// By hash, so that a random place in the list is fair to all.
fn member(group: &str, agent: &str) -> Key {
    Key::new(keys::agent_group(group), digest(&[agent]))
}

impl Txn<'_> {
    /// Puts an agent, and makes the groups' lists agree with it.
    pub fn put_agent(&mut self, agent: &mut AgentRecord) -> Result<()> {
        if agent.listed_in != agent.groups {
            for group in std::mem::replace(&mut agent.listed_in, agent.groups.clone()) {
                self.delete(member(&group, &agent.name));
            }
            let listed = GroupMember { agent: agent.name.clone() };
            for group in &agent.groups {
                self.overwrite(&member(group, &agent.name), &listed)?;
            }
        }
        self.put(&keys::agent(&agent.name), agent)
    }
}

impl Records {
    pub async fn all_agents(&self) -> Result<Vec<AgentRecord>> {
        self.all(keys::AGENT).await
    }

    /// Every agent that serves the pool, in order of name.
    pub async fn agents_of(&self, pool: &str) -> Result<Vec<AgentRecord>> {
        self.read_pool(pool, self.all(&keys::agent_group(pool)).await?).await
    }

    /// The same, but of a large group only `at_most`, taken at random.
    pub async fn some_agents_of(&self, pool: &str, at_most: usize) -> Result<Vec<AgentRecord>> {
        let first = Range::first(keys::agent_group(pool), at_most);
        let (mut members, more) = self.peek_range(&first).await?;
        if more.is_some() {
            let (later, _) = self.peek_range(&first.above(Some(self.nonce()))).await?;
            members.splice(..0, later);
        }
        self.read_pool(pool, members.into_iter().take(at_most).map(|(_, it)| it).collect()).await
    }

    async fn read_pool(&self, pool: &str, members: Vec<GroupMember>) -> Result<Vec<AgentRecord>> {
        let names = members.iter().map(|member| member.agent.as_str()).chain([pool]);
        let keys = std::collections::BTreeSet::from_iter(names.map(keys::agent));
        let agents = self.peek_many::<AgentRecord>(&Vec::from_iter(keys)).await?;
        Ok(agents.into_iter().flatten().filter(|agent| agent.serves(pool)).collect())
    }
}
