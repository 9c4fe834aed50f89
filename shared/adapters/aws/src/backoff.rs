//! The bounded, jittered retry for what the SDK does not retry itself.

use std::time::Duration;

use tokio::time::Instant;

use crate::sdk::OPERATION_TIMEOUT;

const RETRIES: u32 = 8;
const FIRST_CEILING_MS: u64 = 20;
const LAST_CEILING_MS: u64 = 1000;

pub(crate) struct Backoff {
    retries: u32,
    started: Instant,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self { retries: 0, started: Instant::now() }
    }

    /// Waits before the next try, or says at once that there is none.
    pub(crate) async fn again(&mut self) -> bool {
        if self.retries == RETRIES || self.started.elapsed() > OPERATION_TIMEOUT / 2 {
            return false;
        }
        let ceiling = (FIRST_CEILING_MS << self.retries).min(LAST_CEILING_MS);
        self.retries += 1;
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..=ceiling))).await;
        true
    }
}
