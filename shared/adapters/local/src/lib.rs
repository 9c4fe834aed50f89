//! The store, queues, blobs and secrets of `tripline dev` and `tripline serve`, in one SQLite file.
//!
//! Invariant: a write is answered only after a commit that reached the disk. One thread makes every
//! commit, and puts into each all the writes that are waiting.

mod blobs;
mod checkpoint;
mod file;
mod place;
mod queue;
mod readers;
mod secrets;
mod store;
#[cfg(test)]
mod tests;
mod texts;
mod txn;
mod writer;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use tripline_ports::{Clock, Error};

pub use file::{OpenError, make_private};

/// Few enough that the writes sharing a commit with a purge hardly notice it.
const PURGED_AT_ONCE: usize = 100;

/// Implements `Store`, `Queue`, `Inbox`, `Blobs` and `Secrets`.
pub struct Local {
    readers: Arc<readers::Readers>,
    writer: writer::Writer,
    lanes: Arc<queue::LaneStates>,
    clock: Arc<dyn Clock>,
}

impl Local {
    /// Opens the data in `folder`, creating both if need be, and keeps other processes out of it.
    pub fn open(folder: &Path, clock: Arc<dyn Clock>) -> Result<Self, OpenError> {
        let file = file::DataFile::open(folder)?;
        let path = file.path.clone();
        let lanes = Arc::new(queue::LaneStates::default());
        let writer = writer::Writer::start(file, lanes.clone(), clock.clone())
            .map_err(|source| OpenError::unusable(&path, source))?;
        let readers = Arc::new(readers::Readers::new(path));
        Ok(Self { readers, writer, lanes, clock })
    }

    /// Deletes expired records and old transit blobs, and says how many.
    pub async fn purge(&self, now: Timestamp) -> Result<usize, Error> {
        let mut total = 0;
        loop {
            let purged = self.writer.commit(move |txn| {
                Ok(store::purge(txn, now, PURGED_AT_ONCE)? + blobs::purge(txn, now)?)
            });
            match purged.await? {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }

    /// Commits what is waiting and lets go of the folder, as dropping does. Later calls fail.
    pub fn close(&self) {
        self.readers.close();
        self.writer.close();
    }
}

fn closed() -> Error {
    Error::unavailable("could not reach the data file", "it has been closed")
}
