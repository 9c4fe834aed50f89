//! Bounds the large payloads that are in memory at once. Small ones pass without being counted.
//!
//! Invariant: nobody waits for room while holding a permit or a lease, so waiting can neither
//! deadlock nor lose a run.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tripline_records::Handled;

/// Up to this size, the host's limit on how many messages it handles at once bounds memory.
const SMALL_BYTES: usize = 64 * 1024;
/// Fewer than the messages that a host handles at once, so that small ones still get through.
const MAX_WAITING: usize = 128;

const SOONEST_RETURN: Duration = Duration::from_secs(1);
const WIDEST_SPREAD: Duration = Duration::from_secs(60);

/// The answer to a message for which there is no room, and no place among those that wait.
pub(crate) const RETRY_SOON: Handled = Handled::Later(SOONEST_RETURN);

/// The same for work that is `late` already. A long backlog comes back rarely, and not all at once.
pub(crate) fn retry_later(late: Duration, chance: u64) -> Handled {
    let spread = (late / 2).min(WIDEST_SPREAD);
    Handled::Later(SOONEST_RETURN + spread * (chance % 1000) as u32 / 1000)
}

pub(crate) struct MemoryBudget {
    capacity: u32,
    bytes: Semaphore,
    places_to_wait: Semaphore,
}

/// Gives its bytes back when it is dropped.
pub(crate) struct Permit<'g>(Option<SemaphorePermit<'g>>);

impl Permit<'_> {
    pub(crate) fn is_for_large_work(&self) -> bool {
        self.0.is_some()
    }
}

impl MemoryBudget {
    pub(crate) fn new(capacity: u32) -> Self {
        let bytes = Semaphore::new(capacity as usize);
        Self { capacity, bytes, places_to_wait: Semaphore::new(MAX_WAITING) }
    }

    /// `None` when there is no room now.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Permit<'_>> {
        if bytes <= SMALL_BYTES {
            return Some(Permit(None));
        }
        self.bytes.try_acquire_many(self.weight(bytes)).ok().map(|permit| Permit(Some(permit)))
    }

    /// Waits for room. `None` when too many are waiting already.
    pub(crate) async fn reserve(&self, bytes: usize) -> Option<Permit<'_>> {
        if let Some(permit) = self.try_reserve(bytes) {
            return Some(permit);
        }
        let _place = self.places_to_wait.try_acquire().ok()?;
        self.bytes.acquire_many(self.weight(bytes)).await.ok().map(|permit| Permit(Some(permit)))
    }

    /// A payload counts for three quarters of the budget at most. So even the largest gets room,
    /// and leaves some for others.
    fn weight(&self, bytes: usize) -> u32 {
        u32::try_from(bytes).unwrap_or(u32::MAX).min(self.capacity / 4 * 3)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MB: usize = 1 << 20;

    #[test]
    fn large_work_waits_for_room_and_small_work_never_does() {
        let budget = MemoryBudget::new(4 << 20);
        let huge = budget.try_reserve(100 * MB).unwrap();
        let _beside_it = budget.try_reserve(MB).unwrap();
        assert!(budget.try_reserve(SMALL_BYTES + 1).is_none());

        let mut waiting: Vec<_> =
            (0..MAX_WAITING).map(|_| Box::pin(budget.reserve(2 * MB))).collect();
        assert!(waiting.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        assert!(matches!(budget.reserve(MB).now_or_never(), Some(None)));
        assert!(matches!(budget.reserve(SMALL_BYTES).now_or_never(), Some(Some(_))));

        drop(huge);
        assert!((&mut waiting[1]).now_or_never().is_none());
        assert!(matches!((&mut waiting[0]).now_or_never(), Some(Some(_))));
        assert!(matches!((&mut waiting[1]).now_or_never(), Some(Some(_))));
    }
}
