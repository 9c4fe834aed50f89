//! Runs the real engine in virtual time, under faults, and checks its promises as it goes.
//!
//! Invariant: a seed decides everything, so it replays the same history. See `docs/simulation.md`.

mod executor;
mod ledger;
#[allow(dead_code, reason = "the simulation has a secret store of its own, which lags")]
mod promises;
mod scenario;
mod stories;
mod story;
mod users;
mod world;

use std::env;
use std::num::NonZero;
use std::ops::Range;
use std::panic::catch_unwind;
use std::thread;

use parking_lot::Mutex;
use story::simulate;
use world::{Trace, World};

/// The search stops once this many seeds have failed.
const ENOUGH_FAILURES: usize = 10;

/// `TRIPLINE_SEEDS` is one seed, or a range such as `0..20000`.
fn seeds() -> Range<u64> {
    let Ok(text) = env::var("TRIPLINE_SEEDS") else { return 0..200 };
    let number = |text: &str| text.parse().expect("TRIPLINE_SEEDS must read `17` or `0..200`");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

/// The first thing that goes wrong with this seed.
fn failure(seed: u64) -> Option<String> {
    let trace = if seeds().nth(1).is_none() { Trace::Printed } else { Trace::Dropped };
    match catch_unwind(|| simulate(World::new(seed, trace))) {
        Ok(report) => report.violations.first().map(ToString::to_string),
        Err(_) => Some("it panicked".to_owned()),
    }
}

#[test]
fn promises_hold() {
    assert!(!seeds().is_empty(), "TRIPLINE_SEEDS names no seed");
    let (untried, failures) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let next = || untried.lock().next().filter(|_| failures.lock().len() < ENOUGH_FAILURES);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    if let Some(what) = failure(seed) {
                        println!("seed {seed}: {what}");
                        failures.lock().push(seed);
                    }
                }
            });
        }
    });
    if let Some(seed) = failures.into_inner().into_iter().min() {
        panic!("replay it: TRIPLINE_SEEDS={seed} cargo test -p tripline-simulation promises_hold");
    }
}

/// Many runs with seven branches each wait at one slow rate, on a slow store.
#[test]
fn branches_do_not_crowd_a_gate_until_no_call_begins() {
    assert_eq!(failure(3161), None);
}

#[test]
fn a_holder_that_waited_long_for_a_secret_makes_no_late_call() {
    let worlds = (0..).map(|seed| World::new(seed, Trace::Dropped));
    let reads_secrets = |world: &World| {
        world.scenario.processes > 1 && world.scenario.flows.iter().all(|flow| flow.uses_secret)
    };
    for mut world in worlds.filter(reads_secrets).take(12) {
        world.faults.hanging_secret = 0.5;
        let first = simulate(world).violations.first().map(ToString::to_string);
        assert_eq!(first, None);
    }
}

#[test]
fn one_seed_gives_one_trace() {
    let trace = |seed| simulate(World::new(seed, Trace::Kept(Vec::new()))).trace;
    let mut previous = Trace::Kept(Vec::new());
    for seed in seeds().take(20) {
        let first = trace(seed);
        assert!(first == trace(seed), "seed {seed} gave two traces");
        assert!(first != previous, "seed {seed} has no trace of its own");
        previous = first;
    }
}
