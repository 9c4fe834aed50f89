//! What senders and operators do, all through the engine's public API.

mod changes;
mod holds;
mod recovery;
mod senders;

use std::sync::Arc;

use crate::scenario::{CHECKPOINT, Edition, Flow, Receiver, Source, TRIGGER};
use crate::world::Host;

/// Someone who works with one of the scenario's workflows.
#[derive(Clone)]
pub struct User {
    pub host: Arc<Host>,
    pub flow: usize,
}

impl User {
    pub fn flow(&self) -> &Flow {
        &self.host.world.scenario.flows[self.flow]
    }

    fn live(&self) -> Edition {
        *self.host.world.oracle.lock().ledger.listening[&self.flow().name].live()
    }

    /// Does one thing, picked at random.
    pub async fn act(self) {
        let (world, flow, source) = (&self.host.world, self.flow(), self.live().source);
        match (world.draw(|rng| rng.u8(..44)), source) {
            (0..=1, _) => self.run_by_hand().await,
            (2..=3, _) => self.cancel().await,
            (4..=6, _) => self.retry().await,
            (7..=9, _) => self.replay().await,
            (10..=11, _) => self.prioritize().await,
            (12..=14, _) => self.change_version().await,
            (15, _) => self.pause_a_while().await,
            (16..=21, _) if flow.has_checkpoint() => drop(self.send(CHECKPOINT).await),
            (22..=24, _) if flow.reads_var() => self.edit_var_in_mid_run().await,
            (25..=26, _) if flow.uses_secret => self.rotate_between_events().await,
            (27, _) if flow.polls() => self.stock(),
            (28..=29, Source::Schedule { .. }) => self.backfill().await,
            (28..=32, Source::Poll { .. }) if flow.revises => self.revise_again_and_again().await,
            (33..=35, Source::Poll { .. }) | (33..=34, Source::Schedule { .. }) => {
                self.pause_a_while().await;
            }
            (36, Source::Poll { every, .. }) => self.toggle_failing_poll(every).await,
            (38..=40, _) if world.scenario.has_holds => self.hold_a_while().await,
            (41..=42, _) => self.retry_now().await,
            (43, _) if flow.receiver == Receiver::Connection => drop(self.connect().await),
            _ => self.bring_event().await,
        }
    }

    /// Gives the live trigger something new. A schedule needs no help.
    async fn bring_event(&self) {
        match self.live().source {
            Source::Webhook => drop(self.send(TRIGGER).await),
            Source::Poll { .. } => self.stock(),
            Source::Schedule { .. } => {}
        }
    }
}
