//! One engine process as its ports see it: its clock, and what can befall any call that it makes.

use std::future::pending;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{AbortHandle, abortable};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tripline_ports::{Background, BackgroundTask, Blobs, Clock, Entropy, Error};

use super::World;
use crate::scenario::{pick, secs};

pub struct Process {
    pub world: Arc<World>,
    pub id: u32,
    skew: SignedDuration,
    life: Mutex<Life>,
}

#[derive(Default)]
struct Life {
    tasks: Vec<AbortHandle>,
    stalled_until: Timestamp,
    /// The latest stretch of stalls and slow calls.
    held_up: Range<Timestamp>,
    /// Set once it has crashed.
    replaced_at: Option<Timestamp>,
}

impl Process {
    pub fn new(world: Arc<World>, id: u32) -> Self {
        let most = world.faults.skew.as_micros() as i64;
        let skew = SignedDuration::from_micros(world.draw(|rng| rng.i64(-most..=most)));
        world.trace(format_args!("p{id} starts, its clock off by {skew:#}"));
        Self { world, id, skew, life: Mutex::default() }
    }

    /// The task ends when the process does.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (task, handle) = abortable(task);
        self.life.lock().tasks.push(handle);
        self.world.executor.spawn(async move { task.await.unwrap_or_default() });
    }

    pub fn crash(&self, down_for: Duration) {
        self.world.trace(format_args!("p{} crashes", self.id));
        self.world.oracle.lock().crashed(self.id);
        let mut life = self.life.lock();
        life.replaced_at = Some((self.world.now() + down_for).min(self.world.scenario.calm_at));
        life.tasks.drain(..).for_each(|task| task.abort());
    }

    pub fn replaced_at(&self) -> Option<Timestamp> {
        self.life.lock().replaced_at
    }

    pub fn is_running(&self) -> bool {
        let life = self.life.lock();
        life.replaced_at.is_none() && life.stalled_until <= self.world.now()
    }

    /// Returns when the process next runs, which after a crash is never.
    pub async fn resume(&self) {
        loop {
            if self.replaced_at().is_some() {
                pending::<()>().await;
            }
            let until = self.life.lock().stalled_until;
            if until <= self.world.now() {
                return;
            }
            self.world.executor.sleep_until(until).await;
        }
    }

    /// How long a decision can take, from a cached read to its effect, unless something holds it up.
    fn longest_decision(&self) -> Duration {
        secs(2) + self.world.faults.latency * 60
    }

    /// Whatever the process now acts on was still true at this time, or later.
    pub fn informed_at(&self) -> Timestamp {
        let (now, longest) = (self.world.now(), self.longest_decision());
        let held_up = self.life.lock().held_up.clone();
        (if now < held_up.end + longest { held_up.start } else { now }) - longest
    }

    pub(super) fn hold_up(&self, length: Duration) {
        let start = self.informed_at() + self.longest_decision();
        let held_up = &mut self.life.lock().held_up;
        *held_up = start..held_up.end.max(self.world.now() + length);
    }

    /// One way of a call's journey, during which the process may crash or stall.
    async fn travel(&self) {
        let (world, faults) = (&self.world, &self.world.faults);
        self.resume().await;
        if world.strikes(faults.crash) {
            self.crash(world.up_to(secs(5)));
        } else if world.strikes(faults.stall) {
            // From less than a lease to more than a message's visibility timeout.
            let stall = secs(world.draw(|rng| pick(rng, &[5, 45, 45, 100, 400])));
            world.trace(format_args!("p{} stalls for {stall:?}", self.id));
            let until = (world.now() + stall).min(world.scenario.calm_at);
            self.hold_up(until.duration_since(world.now()).unsigned_abs());
            self.life.lock().stalled_until = until;
        }
        let is_slow = world.strikes(faults.slow_call);
        let takes = world.up_to(if is_slow { secs(3) } else { faults.latency });
        if is_slow {
            self.hold_up(takes);
        }
        self.sleep(takes).await;
    }

    /// A call to a port. It may fail before `effect` happens, or after.
    pub async fn request<T, E: From<Error>>(
        &self,
        effect: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let fail = |cause: &'static str| {
            self.world.trace(format_args!("p{} {cause}", self.id));
            Err(Error::unavailable("a simulated port failed", cause).into())
        };
        self.travel().await;
        if self.world.strikes(self.world.faults.port_error) {
            return fail("loses a request");
        }
        let result = effect.await;
        self.travel().await;
        if self.world.strikes(self.world.faults.lost_reply) {
            fail("loses a reply")
        } else {
            result
        }
    }
}

#[async_trait]
impl Clock for Process {
    fn now(&self) -> Timestamp {
        self.world.now() + self.skew
    }

    async fn sleep(&self, duration: Duration) {
        self.world.executor.sleep(duration).await;
        self.resume().await;
    }
}

impl Background for Process {
    fn spawn(&self, task: BackgroundTask) {
        if self.replaced_at().is_none() {
            self.spawn(task);
        }
    }
}

impl Entropy for Process {
    fn draw(&self) -> u64 {
        self.world.draw(|rng| rng.u64(..))
    }
}

#[async_trait]
impl Blobs for Process {
    async fn put(&self, name: &str, content: Bytes) -> Result<(), Error> {
        self.request(self.world.blobs.put(name, content)).await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Error> {
        self.request(self.world.blobs.get(name)).await
    }

    async fn delete_under(&self, prefix: &str) -> Result<(), Error> {
        self.request(self.world.blobs.delete_under(prefix)).await
    }
}
