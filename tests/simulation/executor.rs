//! Runs tasks on one thread, in virtual time.
//!
//! Invariant: time moves only when no task can, and tasks wake in a fixed order.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;

pub struct Executor {
    state: Mutex<State>,
    ready: Arc<Mutex<VecDeque<usize>>>,
}

#[derive(Default)]
struct State {
    now: Timestamp,
    alarms: BTreeMap<(Timestamp, u64), Waker>,
    alarms_set: u64,
    spawned: Vec<BoxFuture<'static, ()>>,
}

struct TaskWaker {
    task: usize,
    ready: Arc<Mutex<VecDeque<usize>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.ready.lock().push_back(self.task);
    }
}

impl Executor {
    pub fn new(now: Timestamp) -> Self {
        Self { state: Mutex::new(State { now, ..State::default() }), ready: Arc::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.state.lock().now
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.state.lock().spawned.push(Box::pin(task));
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }

    pub async fn sleep_until(&self, time: Timestamp) {
        let mut is_set = false;
        poll_fn(|context| {
            let mut state = self.state.lock();
            if time <= state.now {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut is_set, true) {
                state.alarms_set += 1;
                let order = (time, state.alarms_set);
                state.alarms.insert(order, context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    /// Runs until `main` ends, then drops every other task. Returns false if it has not after
    /// `max_polls`, so that a livelock fails instead of hanging.
    pub fn run(&self, main: impl Future<Output = ()> + Send + 'static, max_polls: usize) -> bool {
        self.state.lock().spawned.insert(0, Box::pin(main));
        let mut tasks = Vec::new();
        for _ in 0..max_polls {
            for future in std::mem::take(&mut self.state.lock().spawned) {
                let waker = TaskWaker { task: tasks.len(), ready: self.ready.clone() };
                let waker = Waker::from(Arc::new(waker));
                waker.wake_by_ref();
                tasks.push(Some((future, waker)));
            }
            if tasks[0].is_none() {
                return true;
            }
            let next = self.ready.lock().pop_front();
            let Some(next) = next else {
                let mut state = self.state.lock();
                let Some(((time, _), waker)) = state.alarms.pop_first() else { return false };
                state.now = time;
                waker.wake();
                continue;
            };
            if let Some((future, waker)) = &mut tasks[next]
                && future.as_mut().poll(&mut Context::from_waker(waker)).is_ready()
            {
                tasks[next] = None;
            }
        }
        false
    }
}
