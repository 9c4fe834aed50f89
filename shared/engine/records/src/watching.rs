//! Waits for something to show in the store.

use std::pin::pin;
use std::time::Duration;

use futures::future::select;
use tokio::sync::Notify;
use tripline_ports::Change;
use tripline_rules::{EntryId, after, until};

use crate::{Records, Result, keys};

const FIRST_LOOK: Duration = Duration::from_millis(1);
/// Between looks at an entry. Each is a billed read or, with one process, only a safety net.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_millis(200);
const STRIPES: usize = 1024;

/// Tells the tasks that wait for an entry that this process has written it, or another of its stripe.
pub(crate) struct Watchers(Vec<Notify>);

impl Watchers {
    pub fn new() -> Self {
        Self((0..STRIPES).map(|_| Notify::new()).collect())
    }

    /// An event and its duplicates have one source part.
    fn of(&self, source_part: &str) -> &Notify {
        let step = |hash: usize, byte| hash.wrapping_mul(31).wrapping_add(usize::from(byte));
        &self.0[source_part.bytes().fold(0, step) % STRIPES]
    }
}

impl Records {
    /// Looks, more and more slowly, until `look` finds something or `patience` runs out.
    pub async fn watch<T, F>(&self, patience: Duration, look: impl Fn() -> F) -> Option<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let give_up_at = after(self.now(), patience);
        let mut pause = FIRST_LOOK;
        loop {
            self.clock.sleep(pause).await;
            if let Ok(Some(seen)) = look().await {
                return Some(seen);
            }
            pause = (pause * 2).min(LONGEST_BETWEEN_LOOKS).min(until(give_up_at, self.now()));
            if pause.is_zero() {
                return None;
            }
        }
    }

    /// The same for a change to an entry, with fewer looks: the first after `delay`, and one as soon
    /// as this process writes the entry.
    pub async fn watch_entry<T, F>(
        &self,
        id: &EntryId,
        (delay, patience): (Duration, Duration),
        look: impl Fn() -> F,
    ) -> Option<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let (give_up_at, mut pause) = (after(self.now(), patience), FIRST_PAUSE);
        let watchers = self.watchers.of(id.claim().split().0);
        if !delay.is_zero() {
            self.clock.sleep(delay.min(patience)).await;
        }
        loop {
            let written = pin!(watchers.notified());
            if let Ok(Some(seen)) = look().await {
                return Some(seen);
            }
            let left = until(give_up_at, self.now());
            if left.is_zero() {
                return None;
            }
            select(written, self.clock.sleep(pause.min(left))).await;
            pause = (pause * 2).min(LONGEST_BETWEEN_LOOKS);
        }
    }

    pub(crate) fn watchers_of(&self, changes: &[Change]) -> Vec<&Notify> {
        let parts = changes.iter().map(|change| keys::parts(change.key()));
        parts.filter(|(kind, _)| *kind == keys::ENTRY).map(|(_, id)| self.watchers.of(id)).collect()
    }
}
