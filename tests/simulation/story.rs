//! The course of one seed: a storm of work and faults, a calm, and the end of retention.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all, join4};

use crate::promises::{Promise, Verdict, Violation, progress};
use crate::scenario::{CHECKPOINT, KEYS, Receiver, pick, secs};
use crate::users::User;
use crate::world::{Host, Trace, World};

/// Far more than one run takes.
const PATIENCE_MINUTES: u32 = 240;
/// Far more than any seed needs.
const MAX_POLLS: usize = 3_000_000;

pub struct Report {
    pub violations: Vec<Violation>,
    pub trace: Trace,
}

pub fn simulate(world: World) -> Report {
    let world = Arc::new(world);
    world.trace(format_args!("{:?}", world.scenario));
    world.trace(format_args!("{:?}", world.faults));
    let host = Host::new(world.clone());
    let telling = async move {
        if let Err(message) = story(&host).await {
            host.world.oracle.lock().report(Promise::Progress, host.world.now(), message);
        }
    };
    let has_ended = world.executor.run(telling, MAX_POLLS);
    let mut oracle = world.oracle.lock();
    if !has_ended {
        oracle.report(Promise::Progress, world.now(), "it goes round in circles".to_owned());
    }
    Report { violations: take(&mut oracle.violations), trace: take(&mut world.trace.lock()) }
}

async fn story(host: &Arc<Host>) -> Verdict {
    let world = &host.world;
    let flows = 0..world.scenario.flows.len();
    let users: Vec<_> = flows.map(|flow| User { host: host.clone(), flow }).collect();
    let ticking = async {
        while world.now() < world.scenario.calm_at {
            host.minute().await;
        }
    };
    join(storm(host, &users), ticking).await.0?;

    // A release at a rate is left to end by itself.
    let held = world.oracle.lock().ledger.holds.held.clone();
    for name in &held {
        insist(|| users[0].set_held(name, false, None)).await?;
    }
    for user in &users {
        for by_switch in [false, true] {
            insist(|| user.set_listening(true, by_switch)).await?;
        }
    }
    let resumed_at = world.now();
    wait_until(host, || progress::polls_have_recovered(world, resumed_at)).await?;
    wait_until(host, || {
        (!world.queues.hold_events()).then_some(()).ok_or("events stay queued".to_owned())
    })
    .await?;
    for _ in 0..3 {
        host.minute().await;
    }
    world.oracle.lock().rested(world.now());

    for user in &users {
        insist(|| user.set_listening(false, false)).await?;
    }
    // Lets the runs with a long timeout go on.
    for user in users.iter().filter(|user| user.flow().has_checkpoint()) {
        for key in KEYS {
            insist(|| user.send_sound(CHECKPOINT, key, (1, ""))).await?;
        }
    }
    let finished = drain(host).await;
    world.oracle.lock().ended(world.now());
    finished?;

    world.executor.sleep(secs(33 * 86_400)).await;
    wait_until(host, || {
        world.table.delete_expired(world.now());
        progress::history_is_gone(world)
    })
    .await
}

/// Users act in bursts, which is when races happen.
async fn storm(host: &Arc<Host>, users: &[User]) -> Verdict {
    let world = &host.world;
    users.iter().filter(|user| user.flow().polls()).for_each(User::stock);
    insist(|| users[0].set_plan()).await?;
    if users.iter().any(|user| user.flow().receiver == Receiver::Connection) {
        insist(|| users[0].connect()).await?;
    }
    for user in users {
        if user.flow().starts_child() {
            insist(|| user.publish_child()).await?;
        }
        if user.flow().reads_var() {
            insist(|| user.edit_var()).await?;
        }
        if user.flow().uses_secret {
            insist(|| user.rotate()).await?;
        }
        insist(|| user.publish(0)).await?;
    }
    if let Some(large) = world.scenario.large {
        insist(|| users[0].send_large(large)).await?;
    }
    let left = world.scenario.calm_at.duration_since(world.now()).try_into().unwrap_or_default();
    let (healthy, users): (Vec<_>, Vec<_>) = users.iter().partition(|it| it.flow().is_healthy());
    let crowd = join(
        join_all(healthy.iter().map(|user| user.trickle())),
        join_all(users.iter().filter(|_| world.scenario.is_crowded()).map(|user| user.flood())),
    );
    let mut actions = Vec::new();
    for _ in 0..world.draw(|rng| rng.u8(3..8)) {
        let at = world.now() + world.up_to(left);
        let spread = Duration::from_millis(world.draw(|rng| pick(rng, &[20, 1000, 10_000])));
        let user = users[world.draw(|rng| rng.usize(..users.len()))];
        for _ in 0..world.draw(|rng| rng.u8(1..10)) {
            let (at, user) = (at + world.up_to(spread), user.clone());
            actions.push(async move {
                world.executor.sleep_until(at).await;
                user.act().await;
            });
        }
    }
    let outage = async {
        world.executor.sleep(world.up_to(left / 2)).await;
        if world.faults.outage && world.strikes(1.0) {
            host.outage(secs(260));
        }
    };
    let revisers = users.iter().copied().filter(|user| user.flow().revises);
    let revisions = join_all(revisers.map(User::revise_again_and_again));
    join4(join_all(actions), revisions, crowd, outage).await;
    Ok(())
}

async fn insist<F: Future<Output = Option<()>>>(request: impl Fn() -> F) -> Verdict {
    for _ in 0..200 {
        if request().await.is_some() {
            return Ok(());
        }
    }
    Err("a sound request is refused again and again".to_owned())
}

/// Waits for all work to finish. A queue of long runs may take many hours, but must keep moving.
async fn drain(host: &Arc<Host>) -> Verdict {
    let over = || host.world.oracle.lock().ledger.runs.values().filter(|it| it.is_over()).count();
    loop {
        let before = over();
        let finished = wait_until(host, || progress::all_is_finished(&host.world)).await;
        if finished.is_ok() || over() <= before {
            return finished;
        }
    }
}

async fn wait_until(host: &Arc<Host>, is_so: impl Fn() -> Verdict) -> Verdict {
    for _ in 0..PATIENCE_MINUTES {
        if is_so().is_ok() {
            break;
        }
        host.minute().await;
    }
    is_so()
}
