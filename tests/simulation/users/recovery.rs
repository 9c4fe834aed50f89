//! What operators do to runs and events.

use tripline_engine::Actor;
use tripline_engine::wire::{Backfill, RetryOptions};

use super::User;
use crate::ledger::Entry;
use crate::scenario::{TRIGGER, secs};

impl User {
    /// The id of some run or event, mostly of one that fits.
    fn target(&self, of_runs: bool, fits: fn(&Entry) -> bool, verb: &str) -> Option<String> {
        let world = &self.host.world;
        let ledger = &world.oracle.lock().ledger;
        let (all, takes_any) =
            (if of_runs { &ledger.runs } else { &ledger.events }, world.chance(0.1));
        let all = all.iter().filter(|(_, it)| !ledger.flow(it).is_healthy());
        let ids: Vec<_> = all.filter(|(_, it)| takes_any || fits(it)).map(|it| it.0).collect();
        let id = world.draw(|rng| rng.choice(ids))?;
        world.trace(format_args!("an operator {verb} {id}"));
        Some(id.clone())
    }

    pub(super) async fn cancel(&self) {
        let Some(run) = self.target(true, |run| !run.is_over(), "cancels") else { return };
        self.host.ask(|engine| async move { engine.admin.recovery.cancel_run(&run).await }).await;
    }

    pub(super) async fn retry(&self) {
        let Some(run) = self.target(true, |run| !run.error.is_null(), "retries") else { return };
        let options =
            self.host.world.draw(|rng| RetryOptions { live: rng.bool(), force: rng.bool() });
        self.host
            .ask(|engine| async move {
                engine.admin.recovery.retry_run(&Actor::host_owner(), &run, options).await
            })
            .await;
    }

    pub(super) async fn retry_now(&self) {
        let Some(run) = self.target(true, |run| run.status == "waiting", "hurries") else { return };
        let options = RetryOptions { live: false, force: false };
        self.host
            .ask(|engine| async move {
                engine.admin.recovery.retry_run(&Actor::host_owner(), &run, options).await
            })
            .await;
    }

    pub(super) async fn replay(&self) {
        let is_unused = |entry: &Entry| entry.real_run().is_none();
        let Some(event) = self.target(false, is_unused, "replays") else { return };
        let force = self.host.world.chance(0.5);
        self.host
            .ask(|engine| async move {
                engine.admin.recovery.replay_event(&Actor::host_owner(), &event, force).await
            })
            .await;
    }

    pub(super) async fn prioritize(&self) {
        let Some(run) = self.target(true, Entry::is_queued, "prioritizes") else { return };
        self.host.world.oracle.lock().ledger.prioritized.insert(run.clone());
        self.host
            .ask(|engine| async move { engine.admin.recovery.prioritize_run(&run).await })
            .await;
    }

    pub(super) async fn backfill(&self) {
        let (world, name) = (&self.host.world, self.flow().name.clone());
        let to = world.now() - world.up_to(secs(30));
        let range = Backfill { from: to - secs(70), to, dry_run: false };
        self.host
            .ask(|engine| async move { engine.admin.manual.backfill(&name, TRIGGER, &range).await })
            .await;
    }
}
