//! Accepts HTTP connections, up to a limit, and closes those that keep the server waiting.
//!
//! Invariant: requests never occupy every connection. So one can always be closed to make room,
//! and `/healthz` is always answered.

mod connection;
mod peer;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use connection::Service;
use peer::{Awaiting, Peer};

/// Connections past the limit wait in the kernel, in order.
const BACKLOG: u32 = 4096;
/// A client that has been quiet for less may only be a round trip away.
const LEAST_QUIET: Duration = Duration::from_millis(250);
const LOOK_AGAIN: Duration = Duration::from_millis(20);
const WARN_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// For all of a request's headers, and for each next piece of its body.
    pub stalled: Duration,
    /// Between requests, and for each next piece of an answer to be taken.
    pub idle: Duration,
}

impl Limits {
    pub fn new(connections: usize) -> Self {
        // Load balancers commonly keep a connection for a minute, and fail if it is closed first.
        Self { connections, stalled: Duration::from_secs(30), idle: Duration::from_secs(65) }
    }
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows it would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Runs until `stopping` changes and the requests in hand are answered.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    limits: Limits,
    mut stopping: watch::Receiver<bool>,
) {
    let service = Arc::new(Service::new(routes, limits.connections, stopping.clone()));
    let mut open =
        Open { service, limits, tasks: JoinSet::new(), peers: HashMap::new(), warned_at: None };
    tokio::select! {
        _ = stopping.changed() => {}
        () = open.accept(listener) => {}
    }
    while open.tasks.join_next().await.is_some() {}
}

/// The connections that are open, each with a task. Aborting the task closes it.
struct Open {
    service: Arc<Service>,
    limits: Limits,
    tasks: JoinSet<()>,
    peers: HashMap<Id, (Arc<Peer>, AbortHandle)>,
    warned_at: Option<Instant>,
}

impl Open {
    async fn accept(&mut self, listener: TcpListener) {
        let mut rounds = interval(self.limits.stalled / 30);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => self.take(stream).await,
                    Err(error) => {
                        self.warn(&format!("could not accept a connection: {error}"));
                        sleep(LOOK_AGAIN).await;
                    }
                },
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                () = self.service.place_wanted.notified() => {
                    self.warn("requests are at their limit; more are asked to come back");
                    self.close_quietest(|awaiting| awaiting == Awaiting::Body);
                }
                _ = rounds.tick() => self.close_overdue(),
            }
        }
    }

    async fn take(&mut self, stream: TcpStream) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget(ended);
        }
        while self.tasks.len() >= self.limits.connections {
            self.warn("connections are at their limit; the longest idle are being closed");
            let is_closing = self.close_quietest(|_| true);
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
                () = sleep(LOOK_AGAIN), if !is_closing => {}
            }
        }
        let peer = Arc::new(Peer::new());
        let task = self.tasks.spawn(self.service.clone().serve(stream, peer.clone()));
        self.peers.insert(task.id(), (peer, task));
        self.service.open.store(self.tasks.len(), Relaxed);
    }

    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        self.peers.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        self.service.open.store(self.tasks.len(), Relaxed);
    }

    /// Closes the connection that has kept the server waiting longest. Says whether there was one.
    fn close_quietest(&mut self, may_close: impl Fn(Awaiting) -> bool) -> bool {
        let waits = self.peers.iter().filter_map(|(id, (peer, _))| Some((*id, peer.waiting()?)));
        let longest = waits.filter(|(_, (what, _))| may_close(*what)).min_by_key(|(_, it)| it.1);
        let longest = longest.filter(|(_, (_, since))| since.elapsed() >= LEAST_QUIET);
        let closed = longest.and_then(|(id, _)| self.peers.remove(&id));
        closed.inspect(|(_, task)| task.abort()).is_some()
    }

    fn close_overdue(&self) {
        let Limits { stalled, idle, .. } = self.limits;
        for (peer, task) in self.peers.values() {
            if let Some((awaiting, since)) = peer.waiting()
                && since.elapsed() > if awaiting == Awaiting::Request { idle } else { stalled }
            {
                task.abort();
            }
        }
    }

    fn warn(&mut self, message: &str) {
        if self.warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(connections = self.limits.connections, "{message}");
        }
    }
}
