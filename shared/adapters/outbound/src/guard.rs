//! Decides which addresses may be dialled.
//!
//! Invariant: no setting opens a link-local, metadata or multicast address.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use url::Host;

use crate::pool::Pool;
use crate::ranges::{Class, classify, destination};

/// Which addresses may be dialled. The default allows public ones only.
///
/// Clones share one bound on their sockets.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    all_internal: bool,
    ranges: Vec<IpNet>,
    names: Vec<String>,
    pub(crate) pool: Arc<Pool>,
}

/// An address that may not be dialled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BlockedAddress {
    #[error(
        "refused to connect to {host}: {address} is a {kind} address; an operator can allow it \
         by listing the host or its range"
    )]
    NotListed { host: String, address: IpAddr, kind: &'static str },
    #[error("refused to connect to {host}: {address} is a {kind} address, which is never allowed")]
    Forbidden { host: String, address: IpAddr, kind: &'static str },
}

/// An entry of the operator's list that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EntryError {
    #[error(
        "cannot allow {0:?}: write an IP address, a range such as 10.0.0.0/8 or a host name, \
         with no scheme, port or wildcard"
    )]
    Malformed(String),
    #[error("cannot allow {entry:?}: {kind} addresses are never allowed")]
    Forbidden { entry: String, kind: &'static str },
}

impl Guard {
    /// For a developer's machine: loopback and private addresses are allowed too.
    pub fn development() -> Self {
        Self { all_internal: true, ..Self::default() }
    }

    /// Allows public addresses, and the listed IP addresses, CIDR ranges and host names.
    /// Blank entries are ignored, so that an empty setting may be split at its commas.
    pub fn allowing(entries: &[String]) -> Result<Self, EntryError> {
        let mut guard = Self::default();
        for entry in entries.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()) {
            let range = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
            match (range, Host::parse(entry)) {
                (Ok(range), _) => guard.allow_range(entry, range)?,
                (_, Ok(Host::Ipv6(address))) => {
                    guard.allow_range(entry, IpAddr::V6(address).into())?;
                }
                (_, Ok(Host::Domain(name))) if is_host_name(&name) => {
                    guard.names.push(name.trim_end_matches('.').to_owned());
                }
                _ => return Err(EntryError::Malformed(entry.into())),
            }
        }
        Ok(guard)
    }

    /// Has at most `limit` sockets open at once, idle ones included.
    pub fn with_sockets(self, limit: usize) -> Self {
        Self { pool: Arc::new(Pool::new(limit)), ..self }
    }

    /// Judges `address`, which is `host` itself or what DNS gave for it.
    pub fn check(&self, host: &str, address: IpAddr) -> Result<(), BlockedAddress> {
        match classify(address) {
            Class::Public => Ok(()),
            Class::Internal(_) if self.all_internal || self.lists(host, address) => Ok(()),
            Class::Internal(kind) => {
                Err(BlockedAddress::NotListed { host: host.into(), address, kind })
            }
            Class::Forbidden(kind) => {
                Err(BlockedAddress::Forbidden { host: host.into(), address, kind })
            }
        }
    }

    fn lists(&self, host: &str, address: IpAddr) -> bool {
        let (host, destination) = (host.trim_end_matches('.'), destination(address));
        self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
            || self.ranges.iter().any(|net| net.contains(&address) || net.contains(&destination))
    }

    fn allow_range(&mut self, entry: &str, range: IpNet) -> Result<(), EntryError> {
        if let (Class::Forbidden(kind), Class::Forbidden(_)) =
            (classify(range.network()), classify(range.broadcast()))
        {
            return Err(EntryError::Forbidden { entry: entry.into(), kind });
        }
        self.ranges.push(range);
        Ok(())
    }
}

fn is_host_name(name: &str) -> bool {
    !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
