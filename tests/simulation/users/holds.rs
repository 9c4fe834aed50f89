//! What operators do about receivers: set the connection, and hold and release.

use futures::future::join_all;
use serde_json::{Map, json};
use tripline_engine::wire::ReleaseOptions;

use super::User;
use crate::ledger::Request;
use crate::scenario::{BASE_URL, CONNECTION, Receiver, pick, secs};

impl User {
    /// Its limits stay the same, so to set it again only has it tested at once.
    pub async fn connect(&self) -> Option<()> {
        let limits = self.host.world.scenario.limits;
        let fields = Map::from_iter([
            ("app".to_owned(), json!("http")),
            ("base_url".to_owned(), json!(BASE_URL)),
            ("rate".to_owned(), json!(limits.rate.map(|(count, span)| format!("{count}/{span}s")))),
            ("concurrency".to_owned(), json!(limits.concurrency)),
        ]);
        self.host
            .ask(|engine| async move {
                engine.admin.connection_admin.set(CONNECTION, fields).await.map(drop)
            })
            .await
    }

    /// Events come just as the hold does, and while it lasts.
    pub(super) async fn hold_a_while(&self) {
        let (world, flow) = (&self.host.world, self.flow());
        let of_connection = flow.receiver == Receiver::Connection && world.chance(0.5);
        let name = if of_connection { CONNECTION } else { &flow.name };
        let length = secs(world.draw(|rng| pick(rng, &[3, 30, 90])));
        let events = (0..world.draw(|rng| rng.u8(..5))).map(|_| async {
            world
                .executor
                .sleep(world.up_to(if world.chance(0.5) { secs(1) } else { length }))
                .await;
            self.bring_event().await;
        });
        let holding = async {
            self.set_held(name, true, None).await;
            world.executor.sleep(length).await;
        };
        futures::future::join(join_all(events), holding).await;
        let rate = world.draw(|rng| pick(rng, &[None, None, Some("1/2s"), Some("5/1s")]));
        self.set_held(name, false, rate).await;
    }

    /// `name` is a workflow's or the connection's.
    pub async fn set_held(&self, name: &str, is_hold: bool, rate: Option<&str>) -> Option<()> {
        let (world, name) = (&self.host.world, name.to_owned());
        world.trace(format_args!("an operator asks that {name} be held: {is_hold}, at {rate:?}"));
        let number = {
            let requests = &mut world.oracle.lock().ledger.holds.requests;
            let (name, asked_at) = (name.clone(), world.now());
            requests.push(Request {
                name,
                is_hold,
                asked_at,
                ended_at: None,
                is_acknowledged: false,
            });
            requests.len() - 1
        };
        let options = ReleaseOptions { rate: rate.map(str::to_owned) };
        let asking = self.host.ask(|engine| async move {
            let (workflows, connections) =
                (&engine.admin.workflows, &engine.admin.connection_admin);
            match (name == CONNECTION, is_hold) {
                (true, true) => connections.hold(&name).await.map(drop),
                (true, false) => connections.release(&name, &options).await.map(drop),
                (false, true) => workflows.hold(&name).await.map(drop),
                (false, false) => workflows.release(&name, &options).await.map(drop),
            }
        });
        let answer = asking.await;
        world.trace(format_args!("the operator is answered: {answer:?}"));
        let request = &mut world.oracle.lock().ledger.holds.requests[number];
        (request.ended_at, request.is_acknowledged) = (Some(world.now()), answer.is_some());
        answer
    }
}
