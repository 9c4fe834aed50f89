//! Makes the objects of administration, and joins them up.

use std::sync::Arc;

use tripline_runtime::{Runtime, wire};

use crate::audit::Audit;
use crate::configuration::Configuration;
use crate::connections::ConnectionAdmin;
use crate::history::History;
use crate::insight::Insight;
use crate::manual::Manual;
use crate::receivers::Receivers;
use crate::recovery::Recovery;
use crate::rehearsal::Rehearsal;
use crate::roster::Roster;
use crate::team::{Access, Members};
use crate::triggers::Triggers;
use crate::workflows::{Needs, Workflows};

/// What the API calls.
pub struct Admin {
    pub audit: Audit,
    pub access: Access,
    pub members: Members,
    pub configuration: Configuration,
    pub connection_admin: ConnectionAdmin,
    pub receivers: Receivers,
    pub roster: Roster,
    pub history: History,
    pub workflows: Workflows,
    pub triggers: Triggers,
    pub manual: Manual,
    pub recovery: Recovery,
    pub insight: Insight,
    pub rehearsal: Rehearsal,
}

impl Admin {
    /// Each object is given those that it calls, so none can call one that is made after it.
    pub fn new(runtime: &Runtime) -> Self {
        let Runtime { records, connectors, log, timers, stats, gates, connections, .. } = runtime;
        let Runtime {
            lifecycle, intake, direct, subscriptions, monitor, changes, tombstones, ..
        } = runtime;
        let audit = wire!(Audit: records);
        let access = wire!(Access: records, connections, changes; team = Arc::default());
        let history = wire!(History: records, gates, tombstones);
        let receivers = wire!(Receivers: records, gates);
        let configuration = wire!(Configuration: records, timers, stats, subscriptions, access);
        let needs = wire!(Needs: records, connectors, connections, configuration);
        let triggers = wire!(Triggers: records, log, timers, stats, connections, subscriptions,
            monitor, changes, access, history; queued = Arc::default());
        Self {
            members: wire!(Members: records, changes, access),
            connection_admin: wire!(ConnectionAdmin: records, connectors, timers, connections,
                subscriptions, access, receivers),
            roster: wire!(Roster: records),
            manual: wire!(Manual: records, log, intake, direct, access, needs),
            recovery: wire!(Recovery: records, stats, lifecycle, intake, direct, access, history),
            insight: wire!(Insight: records, stats, direct, access, history, triggers),
            workflows: wire!(Workflows: records, log, timers, subscriptions, changes, tombstones,
                audit, access, needs, triggers, receivers),
            rehearsal: wire!(Rehearsal: records, timers, intake, history, configuration),
            configuration,
            receivers,
            audit,
            access,
            history,
            triggers,
        }
    }
}
