//! Makes the runtime's objects, and joins them up.

use std::sync::Arc;

use tripline_ports::{Background, Bus, Connectors};
use tripline_records::Records;

use crate::Shutdown;
use crate::admit::{Admitter, Batches, Buckets, Direct, Places};
use crate::agents::{AgentGateway, Tasks};
use crate::announce::Announcer;
use crate::attachments::Attachments;
use crate::call::Caller;
use crate::connect::Connections;
use crate::gates::Gates;
use crate::intake::Intake;
use crate::lifecycle::{AgentPool, Lifecycle};
use crate::links::Links;
use crate::log::TriggerLog;
use crate::mailbox::Mailboxes;
use crate::memory::Memory;
use crate::notify::Notifier;
use crate::poll::Poller;
use crate::run::Runner;
use crate::schedule::Scheduler;
use crate::stats::Statistics;
use crate::subscriptions::{Deliveries, SubscriptionMonitor, Subscriptions};
use crate::timers::Timers;
use crate::webhooks::Webhooks;
use crate::worker::{Sweeper, Worker};
use crate::workflows::{Tombstones, WorkflowChanges};

/// Makes an object from clones of the named variables and, after a `;`, state of its own.
#[macro_export]
macro_rules! wire {
    ($object:ident: $($shared:ident),* $(; $($own:ident = $value:expr),*)?) => {
        $object { $($shared: $shared.clone(),)* $($($own: $value,)*)? }
    };
}

/// The objects that hosts and administration call.
pub struct Runtime {
    pub records: Arc<Records>,
    pub connectors: Arc<Connectors>,
    pub shutdown: Shutdown,
    pub log: TriggerLog,
    pub timers: Timers,
    pub stats: Statistics,
    pub gates: Gates,
    pub connections: Connections,
    pub lifecycle: Lifecycle,
    pub intake: Intake,
    pub direct: Direct,
    pub links: Links,
    pub agents: AgentGateway,
    pub subscriptions: Subscriptions,
    pub monitor: SubscriptionMonitor,
    pub webhooks: Webhooks,
    pub changes: WorkflowChanges,
    pub tombstones: Tombstones,
    pub worker: Worker,
    pub sweeper: Sweeper,
}

impl Runtime {
    /// Each object is given those that it calls, so none can call one that is made after it.
    pub fn new(
        records: Records,
        connectors: Connectors,
        bus: Option<Arc<dyn Bus>>,
        background: Option<Arc<dyn Background>>,
    ) -> Self {
        let (records, connectors) = (Arc::new(records), Arc::new(connectors));
        let (shutdown, memory) = (Shutdown::default(), Arc::new(Memory::default()));
        let log = wire!(TriggerLog: records; refusals = Arc::default());
        let notifier = wire!(Notifier: records, bus; windows = Arc::default());
        let timers = wire!(Timers: records);
        let stats = wire!(Statistics: records, log, notifier; tallies = Arc::default());
        let gates =
            wire!(Gates: records, notifier; cache = Arc::default(), traffic = Arc::default());
        let connections = wire!(Connections: records, connectors, notifier, gates; cache = Arc::default(),
            large_settings = Arc::default());
        let caller = wire!(Caller: records, connectors, connections);
        let announcer = wire!(Announcer: records, connectors, bus, notifier);
        let attachments = wire!(Attachments: records);
        let mailboxes = wire!(Mailboxes: records, stats);
        let pool = wire!(AgentPool: records);
        let lifecycle = wire!(Lifecycle: records, notifier, stats, gates, mailboxes, pool);
        let intake = wire!(Intake: records, mailboxes; unanswered = Arc::default(),
            usual_wait = Arc::default());
        let links = wire!(Links: records, intake);
        let tasks = wire!(Tasks: records);
        let agents = wire!(AgentGateway: records, log, lifecycle, intake, tasks);
        let runner = wire!(Runner: records, connectors, shutdown, caller, gates, attachments, mailboxes,
            lifecycle, pool, intake, links, tasks, memory);
        let buckets = wire!(Buckets: records, lifecycle);
        let admitter = wire!(Admitter: records, memory, notifier, stats, caller, mailboxes, lifecycle,
            buckets; floods = Arc::default());
        let batches = wire!(Batches: records, mailboxes, lifecycle, intake, runner, admitter);
        let places = background.map(|background| Places::new(records.clone(), background));
        let direct =
            wire!(Direct: lifecycle, intake, admitter, places; runner = Arc::new(runner.clone()));
        let scheduler = wire!(Scheduler: records, log, lifecycle, runner, admitter);
        let poller = wire!(Poller: records, connectors, shutdown, log, notifier, connections,
            caller, attachments, intake, memory);
        let subscriptions = wire!(Subscriptions: records, connectors, connections; cache =
            Arc::default());
        let deliveries = wire!(Deliveries: records, log, connections, intake, subscriptions);
        let monitor = wire!(SubscriptionMonitor: records, log, notifier, timers, subscriptions,
            deliveries);
        let webhooks = wire!(Webhooks: records, log, intake, direct, deliveries);
        let changes = wire!(WorkflowChanges: records, log, notifier, timers, subscriptions);
        let tombstones = wire!(Tombstones: records, stats);
        let sweeper = wire!(Sweeper: records; has_ticked = Arc::default());
        let worker = wire!(Worker: records, stats, gates, announcer, mailboxes, lifecycle, runner, buckets,
            batches, scheduler, poller, deliveries, monitor, changes, tombstones, sweeper, memory);
        wire!(Runtime: records, connectors, shutdown, log, timers, stats, gates, connections, lifecycle,
            intake, direct, links, agents, subscriptions, monitor, webhooks, changes, tombstones, worker, sweeper)
    }
}
