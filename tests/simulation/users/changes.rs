//! What operators change while work is under way: versions, switches, vars and secrets.

use futures::future::join_all;
use serde_json::json;
use tripline_engine::wire::{PlanView, PublishOptions};

use super::User;
use crate::ledger::Rotation;
use crate::promises::SECRET_PREFIX;
use crate::scenario::{CHILD, SECRET, TRIGGER, VAR, child_file, secs};
use crate::world::Host;

impl User {
    pub(super) async fn pause_a_while(&self) {
        let world = &self.host.world;
        let by_switch = world.chance(0.3);
        self.set_listening(false, by_switch).await;
        world.executor.sleep(world.up_to(secs(25))).await;
        self.set_listening(true, by_switch).await;
    }

    /// Pauses or resumes the workflow, or else uses its trigger's switch.
    pub async fn set_listening(&self, listens: bool, by_switch: bool) -> Option<()> {
        let name = self.flow().name.clone();
        let changing = self.host.ask(|engine| async move {
            if by_switch {
                engine.admin.triggers.set_active(&name, TRIGGER, listens).await.map(drop)
            } else {
                engine.admin.workflows.set_paused(&name, !listens).await.map(drop)
            }
        });
        changing.await
    }

    /// The source breaks, items come, and the trigger is switched off and on in the hope of a cure.
    pub(super) async fn toggle_failing_poll(&self, every: u64) {
        let world = &self.host.world;
        let failing_for = secs(every) + world.up_to(secs(60));
        let mended_at = world.now() + failing_for + world.up_to(secs(30));
        world.shelves.break_until(&self.flow().name, mended_at);
        self.stock();
        world.executor.sleep(failing_for).await;
        self.pause_a_while().await;
    }

    pub async fn publish(&self, edition: usize) -> Option<()> {
        self.publish_file(self.flow().name.clone(), self.flow().file(edition)).await
    }

    pub async fn publish_child(&self) -> Option<()> {
        self.publish_file(CHILD.to_owned(), child_file()).await
    }

    async fn publish_file(&self, name: String, file: String) -> Option<()> {
        let publishing = self.host.ask(|engine| async move {
            let actor = engine.admin.access.authenticate(Host::OWNER_KEY).await?;
            engine
                .admin
                .workflows
                .publish(&actor, &name, Some(&file), &PublishOptions::default())
                .await
                .map(drop)
        });
        self.note_publish(publishing).await
    }

    async fn note_publish(&self, publishing: impl Future<Output = Option<()>>) -> Option<()> {
        let world = &self.host.world;
        let asked_at = world.now();
        let answer = publishing.await;
        let answered_at = world.now();
        world.oracle.lock().ledger.publishes.push(asked_at..answered_at);
        answer
    }

    async fn roll_back(&self) -> Option<()> {
        let (world, name) = (&self.host.world, self.flow().name.clone());
        let versions = world.oracle.lock().ledger.listening[&name].versions;
        let version = world.draw(|rng| rng.u32(1..=versions));
        let rolling_back = self.host.ask(|engine| async move {
            let actor = engine.admin.access.authenticate(Host::OWNER_KEY).await?;
            engine
                .admin
                .workflows
                .make_live(&actor, &name, version, &PublishOptions::default())
                .await
                .map(drop)
        });
        self.note_publish(rolling_back).await
    }

    /// As after an incident, a new version often meets a burst and then retries of older runs.
    pub(super) async fn change_version(&self) {
        let world = &self.host.world;
        if world.chance(0.3) {
            self.roll_back().await;
        } else {
            self.publish(world.draw(|rng| rng.usize(..self.flow().editions.len()))).await;
        }
        if world.chance(0.5) {
            world.executor.sleep(world.up_to(secs(20))).await;
            join_all((0..world.draw(|rng| rng.u8(..4))).map(|_| self.bring_event())).await;
            for _ in 0..world.draw(|rng| rng.u8(1..3)) {
                self.retry().await;
            }
        }
    }

    /// Gives the var a list that shares elements with its other lists, at other positions.
    pub async fn edit_var(&self) -> Option<()> {
        let world = &self.host.world;
        let mut list = Vec::from_iter(0..5);
        world.draw(|rng| {
            rng.shuffle(&mut list);
            list.truncate(rng.usize(1..5));
        });
        world.trace(format_args!("an operator sets the var to {list:?}"));
        world.oracle.lock().ledger.lists.push(list.clone());
        self.host
            .ask(|engine| async move { engine.admin.configuration.set_var(VAR, json!(list)).await })
            .await
    }

    pub(super) async fn edit_var_in_mid_run(&self) {
        self.bring_event().await;
        self.host.world.executor.sleep(self.host.world.up_to(secs(4))).await;
        self.edit_var().await;
    }

    pub async fn rotate(&self) -> Option<()> {
        let world = &self.host.world;
        let number = world.oracle.lock().ledger.rotations.len();
        let (value, asked_at) = (format!("{SECRET_PREFIX}{number:04}"), world.now());
        world.trace(format_args!("an operator sets the secret to {value}"));
        let rotation =
            Rotation { value: value.clone(), asked_at, ended_at: None, is_acknowledged: false };
        world.oracle.lock().ledger.rotations.push(rotation);
        let answer = self
            .host
            .ask(
                |engine| async move { engine.admin.configuration.set_secret(SECRET, &value).await },
            )
            .await;
        let rotation = &mut world.oracle.lock().ledger.rotations[number];
        (rotation.ended_at, rotation.is_acknowledged) = (Some(world.now()), answer.is_some());
        answer
    }

    pub(super) async fn rotate_between_events(&self) {
        self.rotate().await;
        self.bring_event().await;
    }

    pub async fn set_plan(&self) -> Option<()> {
        let runs_per_month = self.host.world.scenario.runs_per_month;
        let plan = PlanView { runs_per_month, ..PlanView::default() };
        self.host
            .ask(|engine| async move { engine.admin.configuration.set_plan(plan).await.map(drop) })
            .await
    }
}
