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

use crate::batch::{Batch, Sql};
use crate::checkpoint::Checkpointer;
use crate::file::{Cause, DataFile};
use crate::queue::{self, Ends, Settlement, Signals};

/// How long an acknowledgement waits for a commit to ride on, and a failed one for another try.
const IDLE_FLUSH: Duration = Duration::from_millis(250);

trait Job: Send {
    fn apply(&mut self, batch: &mut Batch) -> rusqlite::Result<()>;

    fn answer(self: Box<Self>, committed: Result<(), Error>);
}

struct Call<F, T> {
    work: F,
    result: Option<T>,
    reply: oneshot::Sender<Result<T, Error>>,
}

impl<F, T> Job for Call<F, T>
where
    F: FnMut(&mut Batch) -> rusqlite::Result<T> + Send,
    T: Send,
{
    fn apply(&mut self, batch: &mut Batch) -> rusqlite::Result<()> {
        self.result = Some((self.work)(batch)?);
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<(), Error>) {
        let Self { result, reply, .. } = *self;
        // The caller may have stopped waiting.
        let _ = reply.send(committed.and_then(|()| result.ok_or_else(crate::closed)));
    }
}

#[derive(Default)]
struct Pending {
    jobs: Vec<Box<dyn Job>>,
    settlements: Vec<Settlement>,
    /// Something other than a job wants a commit now.
    nudged: bool,
    closed: bool,
}

#[derive(Default)]
struct Mailbox {
    pending: Mutex<Pending>,
    wake: Condvar,
}

/// Closes the mailbox when the thread ends, even by a panic, so that no caller waits for ever.
struct Attended(Arc<Mailbox>);

impl Drop for Attended {
    fn drop(&mut self) {
        *self.0.pending.lock() = Pending { closed: true, ..Pending::default() };
    }
}

pub(crate) struct Writer {
    mailbox: Arc<Mailbox>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub fn start(
        file: DataFile,
        signals: Arc<Signals>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Cause> {
        let ends = queue::recover(&file.connection)?;
        signals.publish(&ends);
        let checkpointer = Checkpointer::start(&file)?;
        let mailbox = Arc::new(Mailbox::default());
        let committer = Committer { checkpointer, file, ends, signals, clock, synced: true };
        let thread = std::thread::Builder::new().name("store-writer".into()).spawn({
            let attended = Attended(mailbox.clone());
            move || committer.serve(&attended.0)
        })?;
        Ok(Self { mailbox, thread: Mutex::new(Some(thread)) })
    }

    /// Runs `work` in the next transaction, and gives its result once that is on disk.
    pub async fn commit<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Batch) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let job = Box::new(Call { work, result: None, reply });
        self.post(true, |pending| pending.jobs.push(job))?;
        answer.await.map_err(|_| crate::closed())?
    }

    /// Applies a settlement in time, without waiting for it.
    pub fn settle(&self, settlement: Settlement) -> Result<(), Error> {
        self.post(settlement.is_urgent(), |pending| pending.settlements.push(settlement))
    }

    /// Asks for a commit now, so that delayed messages that are due become ready.
    pub fn nudge(&self) -> Result<(), Error> {
        self.post(true, |_| {})
    }

    fn post(&self, urgent: bool, add: impl FnOnce(&mut Pending)) -> Result<(), Error> {
        let mut pending = self.mailbox.pending.lock();
        if pending.closed {
            return Err(crate::closed());
        }
        add(&mut pending);
        pending.nudged |= urgent;
        drop(pending);
        if urgent {
            self.mailbox.wake.notify_one();
        }
        Ok(())
    }

    pub fn close(&self) {
        self.mailbox.pending.lock().closed = true;
        self.mailbox.wake.notify_one();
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
    ends: Ends,
    signals: Arc<Signals>,
    clock: Arc<dyn Clock>,
    /// Whether the connection is set to sync its commits.
    synced: bool,
}

impl Committer {
    fn serve(mut self, mailbox: &Mailbox) {
        let mut settlements = Vec::new();
        loop {
            let mut pending = mailbox.pending.lock();
            if !pending.nudged && !pending.closed {
                mailbox.wake.wait_for(&mut pending, IDLE_FLUSH);
            }
            pending.nudged = false;
            let (mut jobs, closed) = (take(&mut pending.jobs), pending.closed);
            settlements.append(&mut pending.settlements);
            drop(pending);

            let result = self.commit(&mut jobs, &settlements);
            match &result {
                Ok(()) => settlements.clear(),
                // The settlements are kept for the next try: a group would stay blocked without.
                Err(error) => self.roll_back(error, !jobs.is_empty()),
            }
            for job in jobs {
                let failure = |error: &rusqlite::Error| {
                    Error::unavailable("could not write to the data file", error.to_string())
                };
                job.answer(result.as_ref().copied().map_err(failure));
            }
            if closed {
                return;
            }
            self.checkpointer.after_commit(&self.file.connection);
        }
    }

    fn commit(
        &mut self,
        jobs: &mut [Box<dyn Job>],
        settlements: &[Settlement],
    ) -> rusqlite::Result<()> {
        let now = self.clock.now();
        if jobs.is_empty() && settlements.is_empty() && !self.ends.has_due(now) {
            return Ok(());
        }
        // With no job, nobody was promised anything: losing this commit only repeats messages. The
        // next commit that syncs takes it along.
        self.set_synced(!jobs.is_empty())?;
        let mut batch = Batch { connection: &self.file.connection, now, ends: self.ends };
        batch.run("BEGIN IMMEDIATE", [])?;
        for settlement in settlements {
            settlement.apply(&mut batch)?;
        }
        queue::promote(&mut batch)?;
        for job in jobs {
            job.apply(&mut batch)?;
        }
        batch.run("COMMIT", [])?;
        self.ends = batch.ends;
        self.signals.publish(&self.ends);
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
