//! The time of a deployment. It passes only when it is told to, and whoever sleeps is billed.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tripline_ports::Clock;

/// A timer this long is one that a call races against, and calls take no time here.
const NEVER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct SteppedClock {
    pub now: Mutex<Timestamp>,
    /// How long its functions have slept.
    pub slept: Mutex<Duration>,
    /// Set while only the administrator is at work, who may sleep for any time.
    pub is_setting_up: Mutex<bool>,
}

#[async_trait]
impl Clock for SteppedClock {
    fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    async fn sleep(&self, duration: Duration) {
        if duration >= NEVER && !*self.is_setting_up.lock() {
            return std::future::pending().await;
        }
        *self.now.lock() += duration;
        *self.slept.lock() += duration;
    }
}

/// The clock of the function that waits for decisions. A sender that has slept until its event would
/// have been decided is held, so that the executor can have its turn.
pub struct SendersClock {
    pub shared: Arc<SteppedClock>,
    pub decided_after: Duration,
    /// Of the latest sender.
    pub waited: Mutex<Duration>,
    pub is_held: Notify,
    pub let_go: Notify,
}

#[async_trait]
impl Clock for SendersClock {
    fn now(&self) -> Timestamp {
        self.shared.now()
    }

    async fn sleep(&self, duration: Duration) {
        *self.waited.lock() += duration;
        if *self.waited.lock() >= self.decided_after {
            let let_go = self.let_go.notified();
            self.is_held.notify_one();
            let_go.await;
        }
    }
}
