//! The engine that every host runs, put together from its three layers.

use std::sync::Arc;

use tripline_admin::Admin;
pub use tripline_admin::{
    Bulk, MAX_ANSWER_BYTES, OpenAudit, Rehearsal, SESSION_LIFE, StagedEvent, answer_bytes, new_key,
    simulate, wire,
};
use tripline_ports::{Background, Blobs, Bus, Clock, Connectors, Entropy, Queue, Secrets, Store};
use tripline_records::Records;
pub use tripline_records::{Error, Handled, LONGEST_CALL, Settings};
pub use tripline_rules::Actor;
use tripline_runtime::Runtime;
pub use tripline_runtime::agents::is_agent_key;
pub use tripline_runtime::intake::{HookAnswer, HookRequest, unknown_hook};
pub use tripline_runtime::links::{Click, LinkState};
pub use tripline_runtime::worker::is_last_try;
use tripline_workflow::Catalogue;

pub struct Ports {
    pub store: Arc<dyn Store>,
    pub queue: Arc<dyn Queue>,
    pub blobs: Arc<dyn Blobs>,
    pub secrets: Arc<dyn Secrets>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
    pub connectors: Connectors,
    pub bus: Option<Arc<dyn Bus>>,
    /// With it, an event may be decided within its request.
    pub background: Option<Arc<dyn Background>>,
}

pub struct Engine {
    pub runtime: Runtime,
    pub admin: Admin,
}

impl Engine {
    pub fn new(ports: Ports, settings: Settings) -> Self {
        let Ports { store, queue, blobs, secrets, clock, entropy, connectors, bus, background } =
            ports;
        let records = Records::new(store, queue, blobs, secrets, clock, entropy, settings);
        let runtime = Runtime::new(records, connectors, bus, background);
        Self { admin: Admin::new(&runtime), runtime }
    }

    pub fn public_url(&self) -> &str {
        self.runtime.records.public_url()
    }

    pub fn catalogue(&self) -> &Catalogue {
        self.runtime.records.catalogue()
    }
}
