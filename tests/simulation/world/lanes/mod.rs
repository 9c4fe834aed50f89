//! The lanes' limited capacity. A message that is ready waits here until a consumer has room for it.

mod fair_queue;
mod local;
mod mapping;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tripline_ports::Lane;

use super::Host;
use super::host::Node;

#[derive(Default)]
pub struct Lanes {
    local: [Mutex<local::Slots>; Lane::ALL.len()],
    mappings: [Mutex<mapping::Mapping>; Lane::ALL.len()],
}

/// A consumer's room for a message, or for the first few of a group. Dropping it frees that.
pub struct Place {
    pub node: Node,
    /// On AWS, when its invocation ends.
    pub ends_at: Option<Timestamp>,
    /// How many more messages it is good for.
    pub messages: usize,
    _claim: Box<dyn Send + Sync>,
}

impl Place {
    /// One that takes nothing from a lane, as for a dead letter.
    pub fn apart(node: Node, ends_at: Timestamp) -> Self {
        Self { node, ends_at: Some(ends_at), messages: 1, _claim: Box::new(()) }
    }
}

impl Host {
    /// Gives nothing if a consumer has received the message only to put it back.
    pub(super) async fn place(
        self: &Arc<Self>,
        lane: Lane,
        tenant: &str,
        messages: usize,
    ) -> Option<Place> {
        match self.world.scenario.processes {
            1 => Some(self.local_place(lane, tenant, messages).await),
            _ => self.place_in_invocation(lane, tenant, messages).await,
        }
    }
}
