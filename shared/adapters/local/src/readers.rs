//! Connections for reading. They see the last commit, and never wait for the next.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;
use tripline_ports::Error;

use crate::file;

const DOING: &str = "could not read the data file";
/// Each commit empties a reader's cache, so a large one would be wasted.
const CACHE_KIB: i64 = 512;
/// Reading this many rows costs less than handing the job to another thread.
const SMALL_READ_ROWS: usize = 64;
const LARGE_READS_AT_ONCE: usize = 4;

pub(crate) struct Readers {
    path: PathBuf,
    /// `None` once closed.
    idle: Mutex<Option<Vec<Connection>>>,
    large_reads: Arc<Semaphore>,
}

impl Readers {
    pub fn new(path: PathBuf) -> Self {
        let large_reads = Arc::new(Semaphore::new(LARGE_READS_AT_ONCE));
        Self { path, idle: Mutex::new(Some(Vec::new())), large_reads }
    }

    /// Reads on the caller's thread.
    pub fn read_now<T>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let failed = |error| Error::unavailable(DOING, error);
        let idle = self.idle.lock().as_mut().ok_or_else(crate::closed)?.pop();
        let connection = idle.map_or_else(|| file::connect(&self.path, CACHE_KIB), Ok);
        let connection = connection.map_err(failed)?;
        let result = read(&connection).map_err(failed)?;
        if let Some(idle) = self.idle.lock().as_mut() {
            idle.push(connection);
        }
        Ok(result)
    }

    /// Reads up to `rows` rows: a few on the caller's thread, more on one that may block.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        rows: usize,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        if rows <= SMALL_READ_ROWS {
            // A task that only reads would otherwise never let another run.
            tokio::task::coop::consume_budget().await;
            return self.read_now(read);
        }
        let (readers, permit) = (self.clone(), self.large_reads.clone().acquire_owned().await);
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            readers.read_now(read)
        });
        task.await.map_err(|error| Error::unavailable(DOING, error))?
    }

    pub fn close(&self) {
        self.idle.lock().take();
    }
}
