//! Bounds the sockets that are open at once, shares them among hosts, and keeps some for reuse.
//!
//! Invariant: idle connections never keep a call waiting, and no host can take every socket.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::connection::Connection;

/// Half of the open files that a Lambda function has.
const DEFAULT_SOCKETS: usize = 512;
const MAX_IDLE: usize = 256;
/// Under the minute after which load balancers commonly drop an idle connection.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// A host may have this many times the sockets that are left free, so three quarters if it is alone.
const SHARE: usize = 3;

#[derive(Debug)]
pub(crate) struct Pool {
    limit: usize,
    /// A permit lasts until its socket has really closed, which is a little after it is let go.
    files: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// How many slots each origin has.
    busy: HashMap<String, usize>,
    all_busy: usize,
    waiting: VecDeque<(String, oneshot::Sender<Slot>)>,
    /// Oldest first.
    idle: VecDeque<Idle>,
    is_expiring: bool,
}

#[derive(Debug)]
struct Idle {
    origin: String,
    connection: Connection,
    until: Instant,
}

/// One call's right to a socket.
#[derive(Debug)]
pub(crate) struct Slot {
    pool: Arc<Pool>,
    origin: String,
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(DEFAULT_SOCKETS)
    }
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, files: Arc::new(Semaphore::new(limit)), state: Mutex::default() }
    }

    /// Waits for a slot, behind earlier calls to the same origin.
    pub async fn slot(self: &Arc<Self>, origin: String) -> Slot {
        let (give, given) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.take(&origin, self.limit) {
                return Slot { pool: self.clone(), origin };
            }
            state.waiting.push_back((origin, give));
        }
        given.await.expect("a waiter is dropped only when it has gone or has been given its slot")
    }

    /// Closes the connections whose time has come, and says when the next one's does.
    pub fn expire_at(&self, now: Instant) -> Option<Instant> {
        let mut state = self.state.lock();
        state.idle.retain(|idle| now < idle.until);
        state.is_expiring = !state.idle.is_empty();
        state.idle.front().map(|idle| idle.until)
    }

    /// Closes idle connections as their time comes, for as long as there are any.
    async fn expire(pool: Weak<Self>) {
        while let Some(next) = pool.upgrade().and_then(|pool| pool.expire_at(Instant::now())) {
            sleep_until(next).await;
        }
    }
}

impl State {
    fn take(&mut self, origin: &str, limit: usize) -> bool {
        let own = self.busy.get(origin).copied().unwrap_or(0);
        let fits = own < SHARE * (limit - self.all_busy);
        if fits {
            self.busy.insert(origin.to_owned(), own + 1);
            self.all_busy += 1;
        }
        fits
    }

    fn give_back(&mut self, origin: &str) {
        self.all_busy -= 1;
        match self.busy.get_mut(origin) {
            Some(own @ 2..) => *own -= 1,
            _ => drop(self.busy.remove(origin)),
        }
    }

    fn keep_idle(&mut self, most: usize) {
        self.idle.drain(..self.idle.len().saturating_sub(most));
    }
}

impl Slot {
    /// The origin's connection that was last used, if one is idle.
    pub fn reuse(&self) -> Option<Connection> {
        let idle = &mut self.pool.state.lock().idle;
        let found = idle.remove(idle.iter().rposition(|idle| idle.origin == self.origin)?)?;
        // A Lambda function's timers do not run between its invocations.
        (Instant::now() < found.until).then_some(found.connection)
    }

    /// Makes room for a new socket, which must be closed before the permit is dropped.
    pub async fn open_file(&self) -> OwnedSemaphorePermit {
        {
            let mut state = self.pool.state.lock();
            let free = self.pool.limit - state.all_busy;
            state.keep_idle(free);
        }
        self.pool.files.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Ends the call, and keeps its connection for another.
    pub fn keep(self, connection: Connection) {
        let (origin, until) = (self.origin.clone(), Instant::now() + IDLE_TIMEOUT);
        let mut state = self.pool.state.lock();
        state.idle.push_back(Idle { origin, connection, until });
        state.keep_idle(MAX_IDLE);
        if !std::mem::replace(&mut state.is_expiring, true) {
            tokio::spawn(Pool::expire(Arc::downgrade(&self.pool)));
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut served = Vec::new();
        let mut state = self.pool.state.lock();
        state.give_back(&self.origin);
        for (origin, give) in std::mem::take(&mut state.waiting) {
            if give.is_closed() {
                continue;
            }
            if state.take(&origin, self.pool.limit) {
                served.push((origin, give));
            } else {
                state.waiting.push_back((origin, give));
            }
        }
        drop(state);
        for (origin, give) in served {
            // If its waiter has just gone, the slot is dropped and passes on again.
            let _ = give.send(Slot { pool: self.pool.clone(), origin });
        }
    }
}
