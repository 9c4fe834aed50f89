//! Puts the guard between DNS and the dialler.
//!
//! The addresses that are checked are the very ones dialled, so a name cannot change its answer
//! in between.

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::{BlockedAddress, Guard};

pub(crate) struct GuardedResolver(pub Arc<Guard>);

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = Arc::clone(&self.0);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(allowed(&guard, name.as_str(), found)?.into_iter()) as Addrs)
        })
    }
}

/// Keeps what the guard passes. It is a refusal only when that leaves nothing.
pub(crate) fn allowed(
    guard: &Guard,
    host: &str,
    found: impl Iterator<Item = SocketAddr>,
) -> Result<Vec<SocketAddr>, BlockedAddress> {
    let (mut allowed, mut refusal) = (Vec::new(), None);
    for address in found {
        match guard.check(host, address.ip()) {
            Ok(()) => allowed.push(address),
            Err(refused) => refusal = refusal.or(Some(refused)),
        }
    }
    refusal.filter(|_| allowed.is_empty()).map_or(Ok(allowed), Err)
}
