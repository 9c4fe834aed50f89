//! Sends the events that are spooled on disk to the server.
//!
//! Invariant: one batch is under way at a time, and leaves the disk only once it is acknowledged.

use std::error::Error;
use std::sync::Arc;

use crate::client::RETRY;
use crate::context::Context;

/// Once `stop` resolves it finishes the batch under way, and makes one last try with the rest.
pub async fn run(context: Arc<Context>, stop: impl Future) {
    let mut stop = std::pin::pin!(stop);
    let mut failing = false;
    loop {
        let failure = drain(&context).await.err();
        if let Some(error) = failure.as_ref().filter(|_| !failing) {
            tracing::warn!("cannot send events, and will keep them: {error}");
        }
        failing = failure.is_some();
        tokio::select! {
            () = tokio::time::sleep(RETRY), if failing => {}
            () = context.spooled.notified(), if !failing => {}
            _ = &mut stop => break,
        }
    }
    _ = drain(&context).await;
}

async fn drain(context: &Arc<Context>) -> Result<(), Box<dyn Error + Send + Sync>> {
    loop {
        let now = context.now();
        let next = context.with_store(move |store| store.next_batch(now)).await?;
        let Some(batch) = next else { return Ok(()) };
        context.client.report(&batch.body).await?;
        context.reported.notify_one();
        let late = batch.body.events.iter().filter(|event| event.is_late).count();
        if late > 0 {
            tracing::warn!("{late} events waited for over an hour, so they start only if replayed");
        }
        context.with_store(move |store| store.acknowledge(&batch)).await?;
    }
}
