//! Those who bring events: webhooks' senders, the users of a polled system, and runs by hand.

use futures::future::join_all;
use http::{HeaderMap, Method};
use serde_json::json;
use tripline_engine::HookRequest;
use tripline_engine::wire::RunRequest;

use super::User;
use crate::ledger::{Item, Sent, Way};
use crate::scenario::{
    CHECKPOINT, KEYS, LOOKBACK, Large, MAX_PAYLOAD, Source, TRIGGER, pick, secs,
};
use crate::world::{Host, MAX_SKEW};

const FLOOD: usize = 30;
const STATES: [&str; 2] = ["open", "closed"];

impl User {
    /// An item with a random key and size. It has no serial until it is noted.
    fn item(&self, id: String, alias: String) -> Item {
        let world = &self.host.world;
        world.draw(|rng| {
            // Large enough for a blob, or too large altogether.
            let size =
                if rng.u8(..60) == 0 { pick(rng, &[33_000, 33_000, MAX_PAYLOAD + 1]) } else { 0 };
            Item {
                id,
                alias,
                key: pick(rng, &[KEYS[0], KEYS[0], KEYS[1], KEYS[2]]).to_owned(),
                state: STATES[0].to_owned(),
                updated_at: world.now(),
                ok: (rng.u8(..12) > 0).then(|| rng.u8(..6) > 0),
                padding: "x".repeat(size),
                ..Item::default()
            }
        })
    }

    /// Gives an item its serial, and notes that it is being sent.
    fn note(&self, trigger: &'static str, way: Way, item: Item) -> Item {
        let world = &self.host.world;
        let all = &mut world.oracle.lock().ledger.sent;
        let item = Item { serial: all.len() as u64 + 1, ..item };
        let (workflow, at) = (self.flow().name.clone(), world.now());
        let sent = Sent { workflow, trigger, item: item.clone(), way, at, acknowledged_at: None };
        all.insert(item.serial, sent);
        item
    }

    fn acknowledged(&self, serials: impl IntoIterator<Item = u64>) {
        let world = &self.host.world;
        let sent = &mut world.oracle.lock().ledger.sent;
        for serial in serials {
            sent.entry(serial).and_modify(|sent| sent.acknowledged_at = Some(world.now()));
        }
    }

    /// Sends a delivery, often with ids that were sent before.
    pub(super) async fn send(&self, trigger: &'static str) -> Option<()> {
        let world = &self.host.world;
        let delivery = world.draw(|rng| rng.u8(..14));
        let most = world.draw(|rng| pick(rng, &[1, 1, 1, 2, 2, 2, 3, 3, 4, 12]));
        let item = |n| self.item(format!("{delivery}-{n}"), format!("~{}-{n}", delivery / 2));
        let items = (0..if self.flow().items { most } else { 1 }).map(item).collect();
        self.deliver(trigger, &delivery.to_string(), items).await
    }

    /// Sends items that share a key and pass every stage, under ids that no other sender uses.
    pub async fn send_sound(
        &self,
        trigger: &'static str,
        key: &str,
        (count, padding): (usize, &str),
    ) -> Option<()> {
        let delivery = format!("{key}{count}");
        let item = |n| {
            let item = self.item(format!("{delivery}-{n}"), format!("~{delivery}-{n}"));
            Item { key: key.to_owned(), ok: Some(true), padding: padding.to_owned(), ..item }
        };
        self.deliver(trigger, &delivery, (0..count).map(item).collect()).await
    }

    /// Sends one sound event, under an id of its own.
    async fn send_new(&self) {
        let id = self.host.world.draw(|rng| rng.u64(..)).to_string();
        let item = Item {
            ok: Some(true),
            padding: String::new(),
            ..self.item(id.clone(), format!("~{id}"))
        };
        self.deliver(TRIGGER, &id, vec![item]).await;
    }

    /// More events at once than the lanes have room for.
    pub async fn flood(&self) {
        let world = &self.host.world;
        world.executor.sleep(world.up_to(secs(20))).await;
        join_all((0..FLOOD).map(|_| self.send_new())).await;
    }

    /// An event every few seconds, until it is calm.
    pub async fn trickle(&self) {
        let world = &self.host.world;
        while self.live().source == Source::Webhook && world.now() < world.scenario.calm_at {
            self.send_new().await;
            world.executor.sleep(world.up_to(secs(6))).await;
        }
    }

    pub async fn send_large(&self, large: Large) -> Option<()> {
        // Just within what stays in a record, of the characters that grow most when escaped.
        let padding = match large {
            Large::Record => "\u{1}".repeat(80) + &"\"".repeat(15_800),
            _ => String::new(),
        };
        self.send_sound(TRIGGER, KEYS[0], (1, &padding)).await?;
        if large == Large::Delivery {
            self.send_sound(CHECKPOINT, KEYS[0], (30, &"x".repeat(40_000))).await?;
        }
        Some(())
    }

    async fn deliver(&self, trigger: &'static str, delivery: &str, items: Vec<Item>) -> Option<()> {
        let flow = self.flow();
        let items: Vec<_> =
            items.into_iter().map(|item| self.note(trigger, Way::Delivered, item)).collect();
        let body = if flow.items { json!({"list": items}) } else { json!(items[0]) };
        let mut headers = HeaderMap::new();
        headers.insert("content-type", "application/json".parse().unwrap());
        if flow.sends_key {
            headers.insert("idempotency-key", delivery.parse().unwrap());
        }
        let (name, body) = (flow.name.clone(), body.to_string().into());
        let sending = self.host.ask(|engine| async move {
            let (workflow, method, headers) = (name.as_str(), &Method::POST, &headers);
            engine
                .runtime
                .webhooks
                .receive(HookRequest { workflow, trigger, method, headers, query: "", body })
                .await
        });
        sending.await?;
        self.acknowledged(items.iter().map(|item| item.serial));
        Some(())
    }

    /// Puts items where the poll finds them. They share one time, which may be well in the past.
    pub fn stock(&self) {
        let world = &self.host.world;
        let lateness = world.chance(0.4).then(|| world.up_to(LOOKBACK - MAX_SKEW));
        let dated = world.now() - lateness.unwrap_or_default();
        for _ in 0..world.draw(|rng| pick(rng, &[1, 1, 1, 2, 3, 7])) {
            let id = world.draw(|rng| rng.u64(..));
            let item = self.item(id.to_string(), format!("~{id}"));
            self.shelve(dated, Item { updated_at: dated, ..item });
        }
    }

    fn shelve(&self, dated: jiff::Timestamp, item: Item) {
        let (world, item) = (&self.host.world, self.note(TRIGGER, Way::Polled { dated }, item));
        let Item { serial, id, state, .. } = &item;
        world.trace(format_args!("item {serial} appears as {id}, {state}, dated {dated}"));
        world.shelves.put(&self.flow().name, dated, item);
    }

    /// Changes one polled item a few times. Some changes leave what `modified` reads as it was.
    pub async fn revise_again_and_again(&self) {
        let (world, name) = (&self.host.world, &self.flow().name);
        let Some(id) = world.draw(|rng| rng.choice(world.shelves.ids(name))) else { return };
        for _ in 0..world.draw(|rng| rng.u8(2..6)) {
            let old = world.shelves.current(name, &id);
            let mut new = Item { key: old.key, ..self.item(old.id, old.alias) };
            if world.chance(0.2) {
                (new.state, new.updated_at) = (old.state, old.updated_at);
            } else {
                new.state = STATES[usize::from(old.state == STATES[0])].to_owned();
            }
            self.shelve(world.now(), new);
            let Source::Poll { every, .. } = self.live().source else { return };
            world.executor.sleep(world.up_to(secs(3 * every))).await;
        }
    }

    pub(super) async fn run_by_hand(&self) {
        let item = self.note(TRIGGER, Way::ByHand, self.item(String::new(), String::new()));
        let (name, draft) = (self.flow().name.clone(), self.host.world.chance(0.3));
        let request = RunRequest { event: Some(json!(item)), draft, ..RunRequest::default() };
        let starting = self.host.ask(|engine| async move {
            let actor = engine.admin.access.authenticate(Host::OWNER_KEY).await?;
            engine.admin.manual.start_run(&actor, &name, request, None).await
        });
        if starting.await.is_some() {
            self.acknowledged([item.serial]);
        }
    }
}
