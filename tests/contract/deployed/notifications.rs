//! Notifications when several processes share the work, through a storm and through an outage.

use std::collections::BTreeMap;

use tripline_engine::wire::NotificationWebhook;
use tripline_ports::{Bus, unavailable};

use super::*;

const FAILING: &str = "steps: [{name: note, log: '{{ event.missing }}'}]";

/// Counts what the processes do to each record, and what they put on the bus.
#[derive(Default)]
struct Watched {
    world: Arc<World>,
    reads: Mutex<BTreeMap<Key, usize>>,
    /// A record that is only checked counts too, since DynamoDB locks it as well.
    writes: Mutex<BTreeMap<Key, usize>>,
    announced: Mutex<Vec<Value>>,
}

#[async_trait]
impl Store for Watched {
    async fn get(&self, key: &Key) -> Result<Option<Found>, Error> {
        *self.reads.lock().entry(key.clone()).or_default() += 1;
        self.world.get(key).await
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Found>>, Error> {
        self.world.get_many(keys).await
    }

    async fn query(&self, range: &Range) -> Result<Vec<Found>, Error> {
        self.world.query(range).await
    }

    async fn query_index(&self, index: Index, range: &Range) -> Result<Vec<Hit>, Error> {
        self.world.query_index(index, range).await
    }

    async fn write(&self, changes: Vec<Change>) -> Result<(), WriteError> {
        for change in &changes {
            *self.writes.lock().entry(change.key().clone()).or_default() += 1;
        }
        self.world.write(changes).await
    }
}

#[async_trait]
impl Bus for Watched {
    async fn announce(&self, _: &str, detail: String) -> Result<(), Error> {
        self.announced.lock().push(detail.parse().unwrap());
        Ok(())
    }
}

/// Processes of one stack, with a workflow whose runs fail and a webhook that gives `answer`.
async fn processes(answer: fn(usize) -> Result<Progress, Failure>) -> (Arc<Watched>, [Stack; 4]) {
    let (watched, secrets) = (Arc::new(Watched::default()), Arc::new(MemorySecrets::default()));
    let world = &watched.world;
    let stacks = [(); 4].map(|()| {
        let webhook = Arc::new(Service { world: world.clone(), kind: "http", answer });
        let ports = Ports {
            store: watched.clone(),
            queue: world.clone(),
            blobs: Arc::new(MemoryBlobs::default()),
            secrets: secrets.clone(),
            clock: world.clone(),
            entropy: Arc::new(SystemEntropy),
            connectors: Connectors { actions: vec![webhook], ..Connectors::default() },
            bus: Some(watched.clone()),
            background: None,
        };
        let settings = Settings {
            public_url: "http://127.0.0.1".into(),
            owner_key: Some("key".into()),
            catalogue: tripline_connectors::catalogue(),
            sole_process: false,
        };
        Stack { world: world.clone(), engine: Engine::new(ports, settings) }
    });
    let webhook = NotificationWebhook { url: "http://127.0.0.1/chat".into(), secret: "key".into() };
    stacks[0].engine.admin.configuration.set_notification_webhook(Some(webhook)).await.unwrap();
    stacks[0].publish(&format!("triggers: {{in: {{{HOOK}}}}}, {FAILING}")).await;
    (watched, stacks)
}

fn posted(world: &World) -> Vec<Value> {
    let calls = world.calls.lock();
    calls.iter().map(|(_, input)| input["body"].as_str().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
async fn a_storm_is_two_notifications_and_no_hot_record_and_the_bus_gets_each() {
    const FAILURES: usize = 2000;
    let (watched, stacks) = processes(|_| Ok(Progress::Done(Value::Null))).await;
    let world = &watched.world;
    for stack in stacks.iter().cycle().take(FAILURES) {
        stack.send("in", json!({})).await;
        while let Some((_, message)) = stack.next_before(world.now() + Duration::from_millis(1)) {
            assert_eq!(stack.handle(&message, 6 * MINUTE).await, Handled::Done);
        }
    }
    assert_eq!((posted(world).len(), watched.announced.lock().len()), (1, FAILURES));
    let most = |counts: &Mutex<BTreeMap<Key, usize>>| {
        let is_of_storm = |key: &Key| {
            ["storm", "untold", "notice"].iter().any(|kind| key.partition.starts_with(kind))
        };
        counts.lock().iter().filter(|(key, _)| is_of_storm(key)).map(|(_, n)| *n).max().unwrap()
    };
    assert!(most(&watched.reads) <= 10 && most(&watched.writes) <= 3);

    stacks[1].run_for(120).await;
    let counts = Value::from_iter(posted(world).iter().map(|body| body["count"].clone()));
    assert_eq!(counts, json!([null, FAILURES - 1]));
    let listed = stacks[2].engine.admin.configuration.notifications(&Paging::default()).await;
    assert_eq!((listed.unwrap().items.len(), watched.announced.lock().len()), (2, FAILURES));
    let is_left =
        |partition: &str| partition.starts_with("storm") || partition.starts_with("untold");
    assert!(!world.store.records().iter().any(|record| is_left(&record.key.partition)));
}

#[tokio::test]
async fn a_webhook_that_is_down_for_over_a_day_gets_its_notification_once_it_is_back() {
    const REFUSED: usize = 22;
    let answer = |earlier| match earlier {
        ..REFUSED => Err(unavailable("connection refused")),
        _ => Ok(Progress::Done(Value::Null)),
    };
    let (watched, [stack, ..]) = processes(answer).await;
    stack.send("in", json!({})).await;
    stack.run_for(36 * 60).await;
    let calls = watched.world.calls.lock();
    assert_eq!((calls.len(), watched.announced.lock().len()), (REFUSED + 1, 1));
    assert!(calls[REFUSED - 1].0 > calls[0].0 + 24 * 60 * MINUTE);
    assert_eq!(calls[REFUSED].1, calls[0].1);
}
