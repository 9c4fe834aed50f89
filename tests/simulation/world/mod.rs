//! Everything around the engine: time, chance, the ports, and the faults that they suffer.

mod executions;
mod faults;
mod host;
mod lanes;
mod outages;
mod polled;
mod process;
mod queue;
mod secrets;
mod service;
mod store;

use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

pub use executions::EXECUTION_FAILED;
use fastrand::Rng;
use faults::Faults;
pub use faults::MAX_SKEW;
use futures::channel::oneshot;
pub use host::Host;
use jiff::Timestamp;
use lanes::Lanes;
pub use outages::NOT_TAKEN;
use parking_lot::Mutex;
use polled::Shelves;
pub use queue::Queues;
use secrets::Vault;
pub use service::SERVICE_FAILED;
use store::Table;

use crate::executor::Executor;
use crate::promises::Oracle;
use crate::scenario::Scenario;
use tripline_memory::MemoryBlobs;

/// What becomes of the lines that tell a seed's history.
#[derive(Default, PartialEq)]
pub enum Trace {
    #[default]
    Dropped,
    Printed,
    Kept(Vec<String>),
}

pub struct World {
    pub scenario: Arc<Scenario>,
    pub executor: Executor,
    pub faults: Faults,
    pub table: Table,
    pub blobs: Arc<MemoryBlobs>,
    pub queues: Queues,
    lanes: Lanes,
    pub shelves: Shelves,
    vault: Vault,
    pub oracle: Mutex<Oracle>,
    pub trace: Mutex<Trace>,
    /// The runs whose holders are frozen. Dropping a sender lets its holder go on.
    frozen: Mutex<Vec<(String, oneshot::Sender<()>)>>,
    large_answers: AtomicUsize,
    rng: Mutex<Rng>,
}

impl World {
    pub fn new(seed: u64, trace: Trace) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::new(seed, &mut rng);
        let faults = Faults::new(&scenario, &mut rng);
        Self::of(scenario, faults, rng, trace)
    }

    pub fn scripted(scenario: Scenario) -> Self {
        Self::of(scenario, Faults::none(), Rng::with_seed(0), Trace::Dropped)
    }

    fn of(scenario: Scenario, faults: Faults, rng: Rng, trace: Trace) -> Self {
        let (scenario, blobs) = (Arc::new(scenario), Arc::new(MemoryBlobs::default()));
        Self {
            executor: Executor::new(scenario.start),
            faults,
            table: Table::default(),
            queues: Queues::default(),
            lanes: Lanes::default(),
            shelves: Shelves::default(),
            vault: Vault::default(),
            oracle: Mutex::new(Oracle::new(scenario.clone(), blobs.clone())),
            frozen: Mutex::default(),
            large_answers: AtomicUsize::default(),
            rng: Mutex::new(rng),
            trace: Mutex::new(trace),
            scenario,
            blobs,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.executor.now()
    }

    pub fn draw<T>(&self, choose: impl FnOnce(&mut Rng) -> T) -> T {
        choose(&mut self.rng.lock())
    }

    pub fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.draw(Rng::f64) < probability
    }

    /// A time from a microsecond to `longest`.
    pub fn up_to(&self, longest: Duration) -> Duration {
        Duration::from_micros(self.draw(|rng| rng.u64(1..=longest.as_micros().max(1) as u64)))
    }

    /// Whether a fault strikes now. None does once it is calm.
    pub fn strikes(&self, probability: f64) -> bool {
        self.now() < self.scenario.calm_at && self.chance(probability)
    }

    pub fn trace(&self, what: Arguments) {
        let now = self.now();
        match &mut *self.trace.lock() {
            Trace::Dropped => {}
            Trace::Printed => println!("{now:.6} {:.2500}", what.to_string()),
            Trace::Kept(lines) => lines.push(format!("{now} {what}")),
        }
    }
}
