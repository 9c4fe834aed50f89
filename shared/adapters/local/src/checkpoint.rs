//! Copies the write-ahead log into the main file without holding up commits.
//!
//! SQLite starts its log over only when all of it has been copied, which never happens behind a busy
//! writer. So a second thread copies the bulk, and the writer then copies the little that is new.
//!
//! Invariant: that thread starts only on a log with uncopied pages, and the writer copies nothing
//! meanwhile, so the log never starts over under it. SQLite before 3.51.3 mishandles that race.

use std::cell::Cell;
use std::fs::File;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use rusqlite::Connection;

use crate::file::{self, Cause, DataFile};

/// 32 MB. A longer log copies a busy page less often, and makes each read search more of it.
const START_AT_PAGES: i32 = 8192;
/// Past this the writer waits for the copy, or a slow disk would let the log grow without end.
const WAIT_AT_PAGES: i32 = 4 * START_AT_PAGES;

thread_local! {
    /// The log's length after this thread's last commit. SQLite's hook cannot be a closure.
    static LOG_PAGES: Cell<i32> = const { Cell::new(0) };
}

pub(crate) struct Checkpointer {
    worker: Option<(Sender<()>, JoinHandle<()>)>,
    finished: Receiver<()>,
    copying: bool,
    /// How long the log was when it last could not start over, or else zero.
    stuck_at: i32,
}

impl Checkpointer {
    pub fn start(file: &DataFile) -> Result<Self, Cause> {
        // This replaces SQLite's own automatic checkpoint.
        file.connection.wal_hook(Some(|_, pages| {
            LOG_PAGES.set(pages);
            Ok(())
        }));
        let (connection, handle) = (file::connect(&file.path, 64)?, file.handle.try_clone()?);
        let ((request, requests), (finish, finished)) = (channel(), channel());
        let thread =
            std::thread::Builder::new().name("store-checkpoint".into()).spawn(move || {
                for () in requests {
                    if let Err(error) = copy_bulk(&connection, &handle) {
                        tracing::warn!(%error, "could not copy the log into the data file");
                    }
                    let _ = finish.send(());
                }
            })?;
        Ok(Self { worker: Some((request, thread)), finished, copying: false, stuck_at: 0 })
    }

    pub fn after_commit(&mut self, writer: &Connection) {
        let pages = LOG_PAGES.take();
        if (1..self.stuck_at).contains(&pages) {
            self.stuck_at = 0;
        }
        let grown = pages - self.stuck_at;
        if !self.copying {
            let request = |(sender, _): &(Sender<()>, _)| sender.send(()).is_ok();
            self.copying = grown >= START_AT_PAGES && self.worker.as_ref().is_some_and(request);
        } else if self.bulk_is_copied(grown >= WAIT_AT_PAGES) {
            self.copy_rest(writer);
        }
    }

    /// On a full disk the log cannot grow, but writes can go on if it starts over.
    pub fn after_failure(&mut self, writer: &Connection) {
        if !self.copying || self.bulk_is_copied(true) {
            self.copy_rest(writer);
        }
    }

    fn bulk_is_copied(&self, wait: bool) -> bool {
        if wait { self.finished.recv().is_ok() } else { self.finished.try_recv().is_ok() }
    }

    fn copy_rest(&mut self, writer: &Connection) {
        self.copying = false;
        LOG_PAGES.set(0);
        let outcome = |row: &rusqlite::Row| Ok((row.get::<_, bool>(0)?, row.get(1)?));
        match writer.query_row("PRAGMA wal_checkpoint(RESTART)", [], outcome) {
            // A long read, such as a backup, still needs the log.
            Ok((busy, pages)) => self.stuck_at = if busy { pages } else { 0 },
            Err(error) => tracing::debug!(%error, "could not start the log over"),
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((request, thread)) = self.worker.take() {
            drop(request);
            let _ = thread.join();
        }
    }
}

fn copy_bulk(connection: &Connection, handle: &File) -> Result<(), Cause> {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?;
    // SQLite syncs the file only after a complete copy, which would leave that to the writer.
    Ok(handle.sync_data()?)
}
