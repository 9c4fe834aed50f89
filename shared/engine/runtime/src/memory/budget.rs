//! Takes room in a budget, waits for it, and gives it back.

use std::future::poll_fn;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use async_trait::async_trait;
use parking_lot::Mutex;
use tripline_ports::{Meter, metered};

use super::ledger::Ledger;

/// Up to this size, the host's limit on how many messages it handles at once bounds memory.
pub(super) const SMALL_BYTES: usize = 64 * 1024;

pub(crate) struct Budget(Mutex<Ledger>);

/// One piece of work's room in a budget, which is given back when this is dropped.
pub(crate) struct Room<B: Deref<Target = Budget>> {
    budget: B,
    workflow: String,
    /// What it has asked for in all.
    bytes: AtomicUsize,
    /// Its number in the ledger, from when it is no longer small.
    number: OnceLock<u64>,
    has_waited: AtomicBool,
}

/// Room for work whose size is known before it begins.
pub(crate) type Permit<'b> = Room<&'b Budget>;
/// Room that grows as answers arrive.
pub(crate) type Account = Room<Arc<Budget>>;

impl Budget {
    pub(super) fn new(capacity: usize, overdrafts: usize) -> Self {
        Self(Mutex::new(Ledger::new(capacity, overdrafts)))
    }

    /// `None` when there is no room now.
    pub(crate) fn try_reserve(&self, workflow: &str, bytes: usize) -> Option<Permit<'_>> {
        let permit = Room::new(self, workflow, bytes);
        permit.has(bytes, Waker::noop()).then_some(permit)
    }

    /// Waits for room. `None` when too many are waiting already.
    pub(crate) async fn reserve(&self, workflow: &str, bytes: usize) -> Option<Permit<'_>> {
        let permit = Room::new(self, workflow, bytes);
        if !permit.has(bytes, Waker::noop()) && self.0.lock().has_too_many_waiting(workflow) {
            return None;
        }
        permit.wait_for(bytes).await;
        Some(permit)
    }

    /// `permit` if it is for `bytes` or more, and otherwise as [`Self::try_reserve`].
    pub(crate) fn keep_or_reserve<'b>(
        &'b self,
        permit: Option<Permit<'b>>,
        workflow: &str,
        bytes: usize,
    ) -> Option<Permit<'b>> {
        let enough = permit.filter(|permit| bytes <= permit.bytes.load(Relaxed).max(SMALL_BYTES));
        enough.or_else(|| self.try_reserve(workflow, bytes))
    }

    pub(crate) fn account(self: &Arc<Self>, workflow: &str) -> Arc<Account> {
        Arc::new(Room::new(self.clone(), workflow, 0))
    }
}

impl<B: Deref<Target = Budget>> Room<B> {
    fn new(budget: B, workflow: &str, bytes: usize) -> Self {
        let (workflow, bytes) = (workflow.to_owned(), bytes.into());
        Self { budget, workflow, bytes, number: OnceLock::new(), has_waited: false.into() }
    }

    pub(crate) fn is_for_large_work(&self) -> bool {
        self.number.get().is_some()
    }

    fn has(&self, bytes: usize, waker: &Waker) -> bool {
        if bytes <= SMALL_BYTES {
            return true;
        }
        let mut ledger = self.budget.0.lock();
        let number = *self.number.get_or_init(|| ledger.open(&self.workflow));
        ledger.ask(&self.workflow, number, bytes, waker)
    }

    async fn wait_for(&self, bytes: usize) {
        let ask = poll_fn(|context| {
            if self.has(bytes, context.waker()) {
                return Poll::Ready(());
            }
            self.has_waited.store(true, Relaxed);
            Poll::Pending
        });
        ask.await;
    }
}

impl Account {
    /// Runs `work`, and counts here the answers that it reads.
    pub(crate) fn count<F: Future>(self: &Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        metered(self.clone(), work)
    }

    /// Whether it has had to wait for room since it was last shrunk.
    pub(crate) fn has_waited(&self) -> bool {
        self.has_waited.load(Relaxed)
    }

    /// Gives back all but `bytes`.
    pub(crate) fn shrink(&self, bytes: usize) {
        self.bytes.fetch_min(bytes, Relaxed);
        self.has_waited.store(false, Relaxed);
        if let Some(number) = self.number.get() {
            let kept = if bytes <= SMALL_BYTES { 0 } else { bytes };
            self.budget.0.lock().shrink(&self.workflow, *number, kept);
        }
    }

    /// Gives back or waits for the difference, so that it holds `bytes`.
    pub(crate) async fn resize(&self, bytes: usize) {
        self.shrink(bytes);
        self.bytes.store(bytes, Relaxed);
        self.wait_for(bytes).await;
    }
}

#[async_trait]
impl Meter for Account {
    async fn hold(&self, bytes: usize) {
        self.wait_for(self.bytes.fetch_add(bytes, Relaxed) + bytes).await;
    }
}

impl<B: Deref<Target = Budget>> Drop for Room<B> {
    fn drop(&mut self) {
        if let Some(number) = self.number.get() {
            self.budget.0.lock().close(&self.workflow, *number);
        }
    }
}
