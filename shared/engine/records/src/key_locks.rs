//! Lets one task of this process at a time change a busy record.
//!
//! Invariant: conditions alone keep commits correct. A lock only saves the writes that lost races
//! would waste, and a change that was built on a commit which fails, fails too.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use futures::poll;
use tokio::sync::{Mutex, MutexGuard, RwLock};
use tripline_ports::{Change, Found, Key, Revision, Store, WriteError};

const STRIPES: usize = 1024;
/// A commit that fails takes along all that were built on it. So after one, this many holders do
/// not read ahead, and a flood of duplicates cannot starve anybody.
const WARY_TURNS: u32 = 256;

pub(crate) struct KeyLocks(Vec<Stripe>);

#[derive(Default)]
struct Stripe {
    turn: Mutex<()>,
    /// Shared by the commits that have let go of `turn` and are still under way.
    under_way: RwLock<()>,
    /// The locked record as the last of those will leave it.
    ahead: parking_lot::Mutex<Option<Box<Found>>>,
    wary_turns: AtomicU32,
}

pub(crate) struct KeyLock<'e> {
    stripe: &'e Stripe,
    turn: MutexGuard<'e, ()>,
    /// The locked key, if its holder may read ahead, and lets the next one.
    shared_key: Option<Key>,
    has_read_ahead: bool,
}

/// Stops showing a write to later holders, however its commit ends.
struct Shown<'e>(&'e Stripe, Revision);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.ahead.lock().take_if(|found| found.revision == self.1);
    }
}

impl KeyLocks {
    pub fn new() -> Self {
        Self((0..STRIPES).map(|_| Stripe::default()).collect())
    }

    pub async fn lock(&self, key: &Key, may_read_ahead: bool) -> KeyLock<'_> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        let stripe = &self.0[hash as usize % STRIPES];
        let turn = stripe.turn.lock().await;
        let is_wary =
            stripe.wary_turns.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1)).is_ok();
        let shared_key = (may_read_ahead && !is_wary).then(|| key.clone());
        let lock = KeyLock { stripe, turn, shared_key, has_read_ahead: false };
        // One record of a stripe is shown at a time.
        if stripe.ahead.lock().as_ref().is_none_or(|it| Some(&it.key) != lock.shared_key.as_ref()) {
            lock.catch_up().await;
        }
        lock
    }
}

impl KeyLock<'_> {
    pub fn read_ahead(&mut self, key: &Key) -> Option<Found> {
        self.shared_key.as_ref().filter(|locked| *locked == key)?;
        let found = self.stripe.ahead.lock().as_deref().filter(|it| it.key == *key).cloned();
        self.has_read_ahead |= found.is_some();
        found
    }

    pub fn has_read_ahead(&self) -> bool {
        self.has_read_ahead
    }

    pub async fn catch_up(&self) {
        drop(self.stripe.under_way.write().await);
    }

    /// Lets go once the write is done or, if the next holder may read ahead, is on its way.
    pub async fn write(self, store: &dyn Store, changes: Vec<Change>) -> Result<(), WriteError> {
        let own = changes.iter().find(|it| Some(it.key()) == self.shared_key.as_ref());
        let _shown = match own {
            Some(Change::Put(record, _)) => {
                *self.stripe.ahead.lock() = Some(record.to_found().into());
                Some(Shown(self.stripe, record.revision))
            }
            Some(Change::Check(..)) => None,
            _ => return store.write(changes).await,
        };
        let (_under_way, mut write) = (self.stripe.under_way.read().await, store.write(changes));
        // The first poll gives it its place in the store's order.
        if let std::task::Poll::Ready(written) = poll!(&mut write) {
            return written;
        }
        drop(self.turn);
        write.await.inspect_err(|_| self.stripe.wary_turns.store(WARY_TURNS, Relaxed))
    }
}
