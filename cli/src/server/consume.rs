//! Feeds the engine from one lane of the queues, as Lambda's event source mapping does.
//!
//! Invariant: one group's messages are handled one after another, and once one is released for
//! later, so is the rest of its group.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tripline_engine::{Engine, Error, Handled, is_last_try};
use tripline_local::Local;
use tripline_ports::{Inbox, Lane, Received, into_groups};

const BATCH: usize = 32;
/// Short, because a sleep does not count the time that a laptop is suspended.
const RECEIVE_WAIT: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// How many messages, or groups, of a lane are handled at once. One tenant gets half at most.
///
/// The work and time lanes make 256 calls at most between them, which leaves each with slots for
/// what calls nobody. With a call in each slot of the others, that is within the usual limit of
/// 1,024 open files.
fn slots(lane: Lane) -> usize {
    match lane {
        Lane::Work | Lane::Time => 512,
        Lane::Calls => 384,
        Lane::Ordered | Lane::Checks => 128,
    }
}

pub trait Handler: Send + Sync + 'static {
    fn handle(&self, message: &Received) -> impl Future<Output = Result<Handled, Error>> + Send;
}

impl Handler for Engine {
    async fn handle(&self, message: &Received) -> Result<Handled, Error> {
        if is_last_try(message.receives) {
            // Boxed, so that the rare path does not double the size of every task.
            return Box::pin(self.runtime.worker.handle_dead_letter(&message.body, None)).await;
        }
        self.runtime.worker.handle(&message.body, None).await
    }
}

/// Runs until `stopping` changes and the messages in hand are settled.
pub async fn run(
    inbox: Arc<Local>,
    lane: Lane,
    handler: Arc<impl Handler>,
    mut stopping: watch::Receiver<bool>,
) {
    let consumer = Arc::new(Consumer { inbox, lane, handler, stopping: stopping.clone() });
    let mut tasks = JoinSet::new();
    let feed = async {
        loop {
            while tasks.try_join_next().is_some() {}
            for group in into_groups(consumer.receive().await, |message| &message.group) {
                let consumer = consumer.clone();
                tasks.spawn(async move { consumer.work_through(group).await });
            }
            // Receiving does not wait while there is a backlog, and a stop must still be noticed.
            tokio::task::coop::consume_budget().await;
        }
    };
    tokio::select! {
        _ = stopping.changed() => {}
        _ = feed => {}
    }
    tasks.join_all().await;
}

fn back_off(receives: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2_u32.saturating_pow(receives.saturating_sub(1))).min(SLOWEST_RETRY)
}

struct Consumer<H> {
    inbox: Arc<Local>,
    lane: Lane,
    handler: Arc<H>,
    stopping: watch::Receiver<bool>,
}

impl<H: Handler> Consumer<H> {
    async fn receive(&self) -> Vec<Received> {
        match self.inbox.receive(self.lane, slots(self.lane), BATCH, RECEIVE_WAIT).await {
            Ok(messages) => messages,
            Err(error) => {
                tracing::error!(%error, "could not receive messages");
                tokio::time::sleep(RECEIVE_WAIT).await;
                Vec::new()
            }
        }
    }

    async fn work_through(&self, group: Vec<Received>) {
        let mut retry_after = None;
        for message in group {
            if retry_after.is_none() {
                let stopping = *self.stopping.borrow();
                retry_after =
                    if stopping { Some(Duration::ZERO) } else { self.attempt(&message).await };
            }
            let settled = match retry_after {
                None => self.inbox.delete(self.lane, &message.handle).await,
                Some(after) => self.inbox.release(self.lane, &message.handle, after).await,
            };
            if let Err(error) = settled {
                tracing::error!(%error, "could not settle a message");
            }
        }
    }

    /// Says when to try again, unless the message is done with.
    async fn attempt(&self, message: &Received) -> Option<Duration> {
        let receives = message.receives;
        match AssertUnwindSafe(self.handler.handle(message)).catch_unwind().await {
            Ok(Ok(Handled::Done)) => return None,
            Ok(Ok(Handled::Later(after))) => return Some(after),
            Ok(Err(error)) => tracing::error!(%error, receives, "a message will be tried again"),
            Err(_) => {
                tracing::error!(receives, "a handler panicked; its message will be tried again")
            }
        }
        Some(back_off(receives))
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;
    use tripline_ports::{Outgoing, Queue, Route, SystemClock};

    use super::*;

    /// Reports each message that does not hang, and on its first receipt does what its body says.
    struct Scripted(mpsc::UnboundedSender<String>);

    impl Handler for Scripted {
        async fn handle(&self, message: &Received) -> Result<Handled, Error> {
            if message.body != "hang" {
                self.0.send(message.body.clone()).unwrap();
            }
            match (message.body.as_str(), message.receives) {
                ("hang", _) => std::future::pending().await,
                ("panic", 1) => panic!("as scripted"),
                ("fail", 1) => Err(Error::Contended),
                ("later", 1) => Ok(Handled::Later(Duration::from_millis(1))),
                _ => Ok(Handled::Done),
            }
        }
    }

    /// Sends `bodies`, in one group or in none, and expects the handler to see `want`.
    async fn check(lane: Lane, bodies: &[&str], want: &[&str]) {
        let folder = tempfile::tempdir().unwrap();
        let local = Arc::new(Local::open(folder.path(), Arc::new(SystemClock)).unwrap());
        let route = match lane {
            Lane::Ordered => Route::Ordered { group: "g".into(), dedupe: "d".into() },
            lane => Route::at_once(lane),
        };
        let outgoing = |body: &&str| {
            let tenant = if *body == "hang" { "noisy" } else { "quiet" }.to_owned();
            Outgoing { route: route.clone(), tenant, body: body.to_string() }
        };
        local.send(bodies.iter().map(outgoing).collect()).await.unwrap();
        let ((report, mut reports), (_stop, stopping)) =
            (mpsc::unbounded_channel(), watch::channel(false));
        tokio::spawn(run(local, lane, Arc::new(Scripted(report)), stopping));
        for body in want {
            let seen = tokio::time::timeout(Duration::from_secs(30), reports.recv()).await;
            assert_eq!(seen.unwrap().as_deref(), Some(*body), "{bodies:?}");
        }
    }

    #[tokio::test]
    async fn a_group_waits_behind_a_message_that_is_put_off() {
        for trouble in ["later", "fail", "panic"] {
            check(Lane::Ordered, &["a", trouble, "b"], &["a", trouble, trouble, "b"]).await;
        }
    }

    #[tokio::test]
    async fn slow_and_panicking_work_holds_up_no_other() {
        let bodies = [&["hang"; 2000][..], &["panic", "a"]].concat();
        check(Lane::Work, &bodies, &["panic", "a", "panic"]).await;
    }

    #[test]
    fn the_back_off_doubles_up_to_a_bound() {
        assert_eq!(
            [1, 2, 3, 8, u32::MAX].map(|it| back_off(it).as_millis()),
            [250, 500, 1000, 30_000, 30_000]
        );
    }
}
