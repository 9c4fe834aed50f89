//! Puts the guard between DNS and the dialler.
//!
//! The addresses that are checked are the very ones dialled, so a name cannot change its answer
//! in between.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{BlockedAddress, Guard};

type Lookup = OnceCell<Result<Vec<SocketAddr>, String>>;

/// The lookups under way. Each takes a thread, so a burst of calls to one name shares one.
static LOOKUPS: Mutex<BTreeMap<(String, u16), Weak<Lookup>>> = Mutex::new(BTreeMap::new());

pub(crate) async fn look_up(name: &str, port: u16) -> Result<Vec<SocketAddr>, String> {
    let lookup = {
        let mut lookups = LOOKUPS.lock();
        lookups.retain(|_, lookup| lookup.upgrade().is_some_and(|it| !it.initialized()));
        let known = lookups.entry((name.to_owned(), port)).or_default();
        let lookup = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&lookup);
        lookup
    };
    let ask = async || match tokio::net::lookup_host((name, port)).await {
        Ok(found) => Ok(found.collect()),
        Err(error) => Err(error.to_string()),
    };
    lookup.get_or_init(ask).await.clone()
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
