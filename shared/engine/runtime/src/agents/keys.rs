//! Recognises agents' keys.

use subtle::ConstantTimeEq;
use tripline_records::{Error, Result, keys};
use tripline_rules::{AgentRecord, digest};

use super::AgentGateway;

pub const KEY_PREFIX: &str = "tla_";

pub fn is_agent_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= 64
        && name.bytes().next().is_some_and(is_plain)
        && name.bytes().all(|byte| is_plain(byte) || b"_-".contains(&byte))
}

pub(super) fn wrong_key() -> Error {
    Error::Unauthorized("the key is not an agent's, or has been revoked".to_owned())
}

/// Whether it has the shape of one.
pub fn is_agent_key(key: &str) -> bool {
    key.starts_with(KEY_PREFIX)
}

impl AgentGateway {
    /// The record of the agent that `key` belongs to.
    pub(super) async fn authenticate_agent(&self, key: &str) -> Result<AgentRecord> {
        let name = key.strip_prefix(KEY_PREFIX).and_then(|rest| rest.rsplit_once('_'));
        let (name, _) = name.filter(|(name, _)| is_agent_name(name)).ok_or_else(wrong_key)?;
        let matches =
            |agent: &AgentRecord| agent.key.as_bytes().ct_eq(digest(&[key]).as_bytes()).into();
        self.records.peek(&keys::agent(name)).await?.filter(matches).ok_or_else(wrong_key)
    }
}
