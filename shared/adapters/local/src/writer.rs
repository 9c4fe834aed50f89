//! The thread that writes: it takes all the waiting jobs, commits them together, then answers them.
//!
//! Invariant: a job decides before it writes, so one that is turned down leaves nothing to undo. Any
//! SQL error rolls back, and fails, the whole batch.

use std::mem::take;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use tokio::sync::oneshot;
use tripline_ports::{Clock, Error};

use crate::checkpoint::Checkpointer;
use crate::file::{Cause, DataFile};
use crate::queue::{self, LaneStates, Settlement, Tails};
use crate::txn::{Sql, WriteTxn};

/// How long a settlement waits to share another write's commit, and a failed one waits to be
/// retried.
const IDLE_FLUSH: Duration = Duration::from_millis(250);

type Job = Box<dyn FnOnce(&mut WriteTxn) -> rusqlite::Result<()> + Send>;

#[derive(Default)]
struct Pending {
    jobs: Vec<Job>,
    /// The callers of `jobs`, who wait to hear whether the commit succeeded.
    callers: Vec<oneshot::Sender<Result<(), Error>>>,
    settlements: Vec<Settlement>,
    /// Something other than a job wants a commit now.
    wants_commit: bool,
    closed: bool,
}

#[derive(Default)]
struct JobQueue {
    pending: Mutex<Pending>,
    wake: Condvar,
}

/// Closes the job queue when the thread ends, even by a panic, so that no caller waits for ever.
struct CloseOnDrop(Arc<JobQueue>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        *self.0.pending.lock() = Pending { closed: true, ..Pending::default() };
    }
}

pub(crate) struct Writer {
    job_queue: Arc<JobQueue>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub fn start(
        file: DataFile,
        lanes: Arc<LaneStates>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Cause> {
        let mut tails = queue::recover(&file.connection)?;
        lanes.publish(&mut tails);
        let checkpointer = Checkpointer::start(&file)?;
        let job_queue = Arc::new(JobQueue::default());
        let committer = Committer { checkpointer, file, tails, lanes, clock, synced: true };
        let thread = std::thread::Builder::new().name("store-writer".into()).spawn({
            let guard = CloseOnDrop(job_queue.clone());
            move || committer.serve(&guard.0)
        })?;
        Ok(Self { job_queue, thread: Mutex::new(Some(thread)) })
    }

    /// Runs `work` in the next transaction, and gives its result once that is on disk.
    pub async fn commit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut WriteTxn) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let ((caller, committed), (keep, result)) = (oneshot::channel(), oneshot::channel());
        let job: Job = Box::new(move |txn| work(txn).map(|value| _ = keep.send(value)));
        self.post(true, |pending| {
            pending.jobs.push(job);
            pending.callers.push(caller);
        })?;
        committed.await.map_err(|_| crate::closed())??;
        result.await.map_err(|_| crate::closed())
    }

    /// Applies a settlement in time, without waiting for it.
    pub fn settle(&self, settlement: Settlement) -> Result<(), Error> {
        self.post(settlement.is_urgent(), |pending| pending.settlements.push(settlement))
    }

    /// Asks for a commit now, so that delayed messages that are due become ready.
    pub fn request_commit(&self) -> Result<(), Error> {
        self.post(true, |_| {})
    }

    fn post(&self, urgent: bool, add: impl FnOnce(&mut Pending)) -> Result<(), Error> {
        let mut pending = self.job_queue.pending.lock();
        if pending.closed {
            return Err(crate::closed());
        }
        add(&mut pending);
        pending.wants_commit |= urgent;
        drop(pending);
        if urgent {
            self.job_queue.wake.notify_one();
        }
        Ok(())
    }

    pub fn close(&self) {
        self.job_queue.pending.lock().closed = true;
        self.job_queue.wake.notify_one();
        if self.thread.lock().take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's writer panicked");
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}

/// The writer thread's own state. The checkpointer must drop before the file.
struct Committer {
    checkpointer: Checkpointer,
    file: DataFile,
    tails: Tails,
    lanes: Arc<LaneStates>,
    clock: Arc<dyn Clock>,
    /// Whether the connection is set to sync its commits.
    synced: bool,
}

impl Committer {
    fn serve(mut self, job_queue: &JobQueue) {
        let mut settlements = Vec::new();
        loop {
            let mut pending = job_queue.pending.lock();
            if !pending.wants_commit && !pending.closed {
                job_queue.wake.wait_for(&mut pending, IDLE_FLUSH);
            }
            pending.wants_commit = false;
            let (jobs, callers) = (take(&mut pending.jobs), take(&mut pending.callers));
            let closed = pending.closed;
            settlements.append(&mut pending.settlements);
            drop(pending);

            let result = self.commit(jobs, &settlements);
            match &result {
                Ok(()) => settlements.clear(),
                // The settlements are kept for the next try: a group would stay blocked without.
                Err(error) => self.roll_back(error, !callers.is_empty()),
            }
            for caller in callers {
                let failure = |error: &rusqlite::Error| {
                    Error::unavailable("could not write to the data file", error.to_string())
                };
                // The caller may have stopped waiting.
                let _ = caller.send(result.as_ref().copied().map_err(failure));
            }
            if closed {
                return;
            }
            self.checkpointer.after_commit(&self.file.connection);
        }
    }

    fn commit(&mut self, jobs: Vec<Job>, settlements: &[Settlement]) -> rusqlite::Result<()> {
        let now = self.clock.now();
        if jobs.is_empty() && settlements.is_empty() && !self.tails.has_due(now) {
            return Ok(());
        }
        // With no job, nobody was promised anything: losing this commit only repeats messages. The
        // next commit that syncs takes it along.
        self.set_synced(!jobs.is_empty())?;
        let mut txn =
            WriteTxn { connection: &self.file.connection, now, tails: self.tails.clone() };
        txn.run("BEGIN IMMEDIATE", [])?;
        for settlement in settlements {
            settlement.apply(&mut txn)?;
        }
        queue::promote(&mut txn)?;
        for job in jobs {
            job(&mut txn)?;
        }
        txn.run("COMMIT", [])?;
        self.tails = txn.tails;
        self.lanes.publish(&mut self.tails);
        Ok(())
    }

    fn set_synced(&mut self, synced: bool) -> rusqlite::Result<()> {
        if self.synced != synced {
            let level = if synced { "FULL" } else { "NORMAL" };
            self.file.connection.pragma_update(None, "synchronous", level)?;
            self.synced = synced;
        }
        Ok(())
    }

    fn roll_back(&mut self, error: &rusqlite::Error, reported_to_callers: bool) {
        let connection: &Connection = &self.file.connection;
        if !reported_to_callers {
            tracing::debug!(%error, "could not update the queues; trying again shortly");
        }
        // SQLite has already rolled back after some errors.
        if !connection.is_autocommit()
            && let Err(error) = connection.run("ROLLBACK", [])
        {
            tracing::error!(%error, "could not roll back a failed write");
        }
        self.checkpointer.after_failure(connection);
    }
}
