//! How a connector tells the engine of the memory that an answer takes, and waits for room.
//!
//! The meter belongs to the future that makes the call, so it reaches every client that the call
//! uses without being passed along. The engine counts the bytes until it has done with the answer.

use std::sync::Arc;

use async_trait::async_trait;

/// An answer is at once in a buffer that grows by doubling, in decoded text and in its items.
const COPIES: usize = 4;
/// A parsed JSON value, with its name and its place in a map.
const VALUE_BYTES: usize = 128;

#[async_trait]
pub trait Meter: Send + Sync {
    /// Counts `bytes` more, and returns once there is room for them.
    async fn hold(&self, bytes: usize);
}

tokio::task_local! {
    static METER: Arc<dyn Meter>;
}

/// Runs `work`, and counts on `meter` what it holds.
pub fn metered<F: Future>(meter: Arc<dyn Meter>, work: F) -> impl Future<Output = F::Output> {
    METER.scope(meter, work)
}

/// Waits for room for `bytes` more. Outside [`metered`] work it returns at once.
pub async fn hold_bytes(bytes: usize) {
    if let Ok(meter) = METER.try_with(Arc::clone) {
        meter.hold(bytes).await;
    }
}

/// Waits for room for a piece of an answer, and for what may be parsed from it.
pub async fn hold_text(piece: &[u8]) {
    let values = piece.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    hold_bytes(COPIES * piece.len() + VALUE_BYTES * values).await;
}
