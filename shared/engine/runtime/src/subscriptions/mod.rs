//! What tripline asks apps and event buses to send, and what it does with it.

mod address;
mod deliver;
mod enrol;
mod lease;
mod make;
mod record;
mod remove;
mod review;
mod suspend;
mod undecided;

use std::sync::Arc;

use tripline_ports::Connectors;
use tripline_records::{Cache, Records};

use crate::connect::Connections;
use crate::intake::Intake;
use crate::log::TriggerLog;
use crate::notify::Notifier;
use crate::timers::Timers;

pub use address::HooksMoving;
pub use enrol::Enrolment;
pub use record::SubscriptionRecord;

/// Makes, changes and removes subscriptions.
#[derive(Clone)]
pub struct Subscriptions {
    pub(crate) records: Arc<Records>,
    pub(crate) connectors: Arc<Connectors>,
    pub(crate) connections: Connections,
    /// By connection.
    pub(crate) cache: Arc<Cache<Arc<Vec<SubscriptionRecord>>>>,
}

/// Takes in what apps and buses send.
#[derive(Clone)]
pub struct Deliveries {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) connections: Connections,
    pub(crate) intake: Intake,
    pub(crate) subscriptions: Subscriptions,
}

/// Checks that subscriptions still work.
#[derive(Clone)]
pub struct SubscriptionMonitor {
    pub(crate) records: Arc<Records>,
    pub(crate) log: TriggerLog,
    pub(crate) notifier: Notifier,
    pub(crate) timers: Timers,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) deliveries: Deliveries,
}
