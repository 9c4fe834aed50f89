//! The slots of a local server's lanes, handed out by the real adapter's own rotation.

#[allow(dead_code, reason = "the simulation keeps no rows")]
#[path = "../../../../shared/adapters/local/src/queue/rotation.rs"]
mod rotation;
#[allow(dead_code, reason = "the simulation keeps no rows")]
#[path = "../../../../shared/adapters/local/src/queue/share.rs"]
mod share;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::channel::oneshot;
use rotation::Rotation;
use share::Share;
use tripline_ports::Lane;

use super::Place;
use crate::world::{Host, World};

const GROUP_BATCH: usize = 32;

#[derive(Default)]
pub struct Slots {
    rotation: Rotation,
    waiting: BTreeMap<i64, oneshot::Sender<()>>,
    serial: i64,
}

struct Slot {
    world: Arc<World>,
    share: Share,
    id: i64,
}

impl World {
    fn change_slots<T>(&self, lane: Lane, change: impl FnOnce(&mut Slots) -> T) -> T {
        // As `tripline serve` has them, unless the seed has picked fewer.
        let count = self.scenario.capacity.slots.unwrap_or(match lane {
            Lane::Work | Lane::Time => 512,
            Lane::Calls => 384,
            Lane::Ordered | Lane::Checks => 128,
        });
        let mut slots = self.lanes.local[lane as usize].lock();
        let result = change(&mut slots);
        let Slots { rotation, waiting, .. } = &mut *slots;
        let mut hand_out = |ids, most| {
            let taken = waiting.extract_if(ids, |_, _| true).take(most);
            Ok(Vec::from_iter(taken.map(|(id, sender)| {
                sender.send(()).unwrap_or_default();
                id
            })))
        };
        while rotation.take_turn(count, 1, &mut hand_out).expect("no read fails") {}
        result
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.world
            .change_slots(self.share.lane(), |slots| slots.rotation.settle(self.share, self.id));
    }
}

impl Host {
    pub(super) async fn local_place(&self, lane: Lane, tenant: &str, messages: usize) -> Place {
        let (share, (sender, turn)) = (Share::new(lane, tenant), oneshot::channel());
        let id = self.world.change_slots(lane, |slots| {
            slots.serial += 1;
            let id = share.id(slots.serial);
            slots.waiting.insert(id, sender);
            slots.rotation.add(share, id);
            id
        });
        turn.await.expect("a turn");
        let _claim = Box::new(Slot { world: self.world.clone(), share, id });
        Place {
            node: self.node().await,
            ends_at: None,
            messages: messages.min(GROUP_BATCH),
            _claim,
        }
    }
}
