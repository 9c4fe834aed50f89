//! Changes of access where several processes share a store, as deployed functions do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tripline_engine::wire::{CheckStatus, NewMember, Role, TriggerState};
use tripline_engine::{Actor, Engine, Ports, Settings};
use tripline_memory::{MemoryBlobs, MemorySecrets, MemoryStore};
use tripline_outbound::Guard;
use tripline_ports::{Clock, Error, Outgoing, Queue, SystemEntropy};
use tripline_test_mocks::{CLIENT_ID, CLIENT_SECRET, Identity};

use crate::rig::MINUTE;

/// A clock that only sleeping moves, and a queue that can be where a process dies.
#[derive(Default)]
struct World {
    slept: Mutex<Duration>,
    sent: Mutex<Vec<Outgoing>>,
    is_fatal: AtomicBool,
}

#[async_trait]
impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + *self.slept.lock()
    }

    async fn sleep(&self, duration: Duration) {
        *self.slept.lock() += duration;
    }
}

#[async_trait]
impl Queue for World {
    async fn send(&self, messages: Vec<Outgoing>) -> Result<(), Error> {
        self.sent.lock().extend(messages);
        if self.is_fatal.swap(false, Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}

fn engines(world: &Arc<World>) -> [Engine; 2] {
    let secrets = Arc::new(MemorySecrets::default());
    let (store, blobs) = (Arc::new(MemoryStore::default()), Arc::new(MemoryBlobs::default()));
    [(); 2].map(|()| {
        let ports = Ports {
            store: store.clone(),
            queue: world.clone(),
            blobs: blobs.clone(),
            secrets: secrets.clone(),
            clock: world.clone(),
            entropy: Arc::new(SystemEntropy),
            connectors: tripline_connectors::connectors(Guard::development()),
            bus: None,
            background: None,
        };
        let public_url = "https://tripline.test".into();
        Engine::new(
            ports,
            Settings {
                public_url,
                owner_key: None,
                catalogue: tripline_connectors::catalogue(),
                sole_process: false,
            },
        )
    })
}

/// Two processes, and the key of `ana`, who has published a webhook through the second.
async fn two_processes(world: &Arc<World>) -> ([Engine; 2], String) {
    let engines = engines(world);
    let new = NewMember { name: "ana".into(), role: Role::Developer };
    let key = engines[0].admin.members.add_member(&Actor::host_owner(), new).await.unwrap().key;
    let file = "{name: w, triggers: {in: {webhook: {}}}, steps: [{name: note, log: x}]}";
    let ana = engines[1].admin.access.authenticate(&key).await.unwrap();
    engines[1].admin.workflows.publish(&ana, "w", Some(file), &Default::default()).await.unwrap();
    (engines, key)
}

async fn state(engine: &Engine) -> TriggerState {
    engine.admin.triggers.list(&Default::default(), &Default::default()).await.unwrap().items[0]
        .state
}

#[tokio::test]
async fn a_revoked_key_is_dead_in_a_process_that_has_just_accepted_it() {
    let ([first, second], key) = two_processes(&Arc::default()).await;
    let (ana, session) = second.admin.access.open_session(&key).await.unwrap();
    first.admin.members.revoke_key(&ana, ana.key.as_deref().unwrap()).await.unwrap();
    assert!(second.admin.access.authenticate(&key).await.is_err());
    assert!(second.admin.access.resume_session(&session).await.is_err());
    assert_eq!(state(&second).await, TriggerState::Listening);
}

#[tokio::test]
async fn a_removal_that_dies_halfway_still_stops_the_triggers() {
    let world = Arc::new(World::default());
    let ([first, second], _) = two_processes(&world).await;
    world.is_fatal.store(true, Ordering::Relaxed);
    assert!(
        first.admin.members.remove_member(&Actor::host_owner(), "ana").now_or_never().is_none()
    );
    assert_eq!(state(&second).await, TriggerState::Listening);

    world.sleep(MINUTE).await;
    let wake_up = world.sent.lock().pop().unwrap();
    second.runtime.worker.handle(&wake_up.body, None).await.unwrap();
    assert_eq!(state(&second).await, TriggerState::Stopped);
}

#[tokio::test]
async fn a_token_that_another_process_renewed_earlier_is_renewed_in_its_turn() {
    let (world, provider) = (Arc::new(World::default()), Identity::start().await);
    let [first, second] = engines(&world).map(|engine| engine.admin.connection_admin);
    let fields = json!({
        "app": "http", "base_url": provider.url(), "token_url": provider.url() + "/token",
        "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET,
        "refresh_token": provider.issue_refresh_token(),
    });
    first.set("api", fields.as_object().unwrap().clone()).await.unwrap();
    // Each finds in its cache a token that the other has replaced since.
    for process in [&first, &second, &first, &second] {
        provider.expire_tokens();
        world.sleep(Duration::from_millis(10)).await;
        let checked = process.test("api").await.unwrap();
        assert!(matches!(checked.status, CheckStatus::Ok), "{}", checked.message);
    }
}
