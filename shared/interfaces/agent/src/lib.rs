//! Watches folders and hotkeys, and runs tasks, on a user's machine for tripline.
//!
//! A `session` takes the server's orders and hands them to the `listeners` and the `tasks`.
//! Listeners write events to the `store`, from which the `uploader` sends them.

mod client;
mod context;
mod error;
mod files;
mod hotkeys;
mod listeners;
mod session;
mod settings;
mod skew;
mod store;
mod tasks;
mod uploader;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use client::Client;
pub use client::keyed_client;
use context::Context;
pub use error::Error;
pub use hotkeys::lend_main_thread;
use session::Session;
pub use settings::{Allowed, Settings};
use store::Store;

/// Long enough to stop a stubborn program. Whatever is unsent after it stays on disk.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
const THREADS_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves until `stop` resolves or the server sends the agent away. An outage ends nothing.
pub async fn run(settings: Settings, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let (client, store) = (Client::new(&settings)?, Store::open(&settings.state)?);
    let (_released, released) = oneshot::channel();
    let (spooled, reported, skew) = (Notify::new(), Notify::new(), Mutex::default());
    let context = Arc::new(Context { settings, client, store, spooled, reported, skew, _released });
    let mut session = Session::resume(context.clone()).await?;
    let (stop_uploader, uploader_stopped) = oneshot::channel::<()>();
    let mut uploader = Box::pin(uploader::run(context, uploader_stopped));
    let outcome = tokio::select! {
        () = stop => Ok(()),
        error = session.run() => Err(error),
        () = &mut uploader => unreachable!("the uploader runs until it is stopped"),
    };
    if outcome.is_ok() {
        session.sign_off().await;
    }
    let runner = session.into_runner();
    drop(stop_uploader);
    _ = timeout(STOP_TIMEOUT, async { tokio::join!(runner.shut_down(), uploader) }).await;
    _ = timeout(THREADS_TIMEOUT, released).await;
    outcome
}
