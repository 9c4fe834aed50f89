//! Budgets, with each waiter polled by hand.

use std::cell::Cell;
use std::iter::from_fn;
use std::sync::Arc;

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::join_all;
use tripline_ports::{Meter, hold_bytes};

use super::MB;
use super::budget::{Budget, Permit, SMALL_BYTES};
use super::ledger::MAX_WAITING;

/// As many permits of 1 MB as the workflow is given.
fn take_all<'b>(budget: &'b Budget, workflow: &str) -> Vec<Permit<'b>> {
    from_fn(|| budget.try_reserve(workflow, MB)).collect()
}

#[test]
fn each_workflow_leaves_room_for_the_next() {
    let budget = Budget::new(32 * MB, 0);
    let held = ["a", "b", "c", "d"].map(|workflow| take_all(&budget, workflow));
    assert_eq!(held.each_ref().map(Vec::len), [16, 8, 4, 2]);
    assert!(!budget.try_reserve("a", SMALL_BYTES).unwrap().is_for_large_work());
    drop(held);
    assert_eq!(take_all(&budget, "d").len(), 16);
}

#[test]
fn a_workflows_work_waits_in_order_and_leaves_others_places_to_wait() {
    let budget = Budget::new(4 * MB, 0);
    let (mut held, _other) = (take_all(&budget, "a"), take_all(&budget, "b"));
    let mut waiting: Vec<_> =
        (0..MAX_WAITING / 2).map(|_| Box::pin(budget.reserve("a", MB))).collect();
    assert!(waiting.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
    assert!(matches!(budget.reserve("a", MB).now_or_never(), Some(None)));
    assert!(budget.reserve("b", MB).now_or_never().is_none());

    held.clear();
    assert!((&mut waiting[1]).now_or_never().is_none());
    assert!(matches!((&mut waiting[0]).now_or_never(), Some(Some(_))));
    assert!(matches!((&mut waiting[1]).now_or_never(), Some(Some(_))));
}

#[test]
fn work_that_is_larger_than_the_budget_keeps_no_other_workflow_out() {
    let budget = Budget::new(4 * MB, 2);
    let huge = budget.try_reserve("a", 100 * MB).unwrap();
    assert!(budget.try_reserve("a", 100 * MB).is_none());
    let _another = budget.try_reserve("b", 100 * MB).unwrap();
    assert_eq!(take_all(&budget, "c").len(), 2);

    let mut third = Box::pin(budget.reserve("c", 100 * MB));
    assert!((&mut third).now_or_never().is_none());
    drop(huge);
    assert!(matches!(third.now_or_never(), Some(Some(_))));
}

#[test]
fn a_permit_is_kept_until_its_work_outgrows_it() {
    let budget = Budget::new(4 * MB, 0);
    let mut held = take_all(&budget, "a");
    let kept = budget.keep_or_reserve(held.pop(), "a", MB);
    assert!(kept.is_some() && budget.try_reserve("a", MB).is_none());
    assert!(budget.keep_or_reserve(kept, "a", 2 * MB).is_none());
    assert!(budget.try_reserve("a", MB).is_some());
}

#[test]
fn answers_that_arrive_together_all_finish_within_the_bound() {
    const PIECE: usize = 128 * 1024;
    for (workflows, answers, pieces) in [(1, 200, 8), (200, 200, 8), (5, 30, 256)] {
        let budget = Arc::new(Budget::new(16 * MB, 1));
        let (held, peak) = (Cell::new(0), Cell::new(0));
        let read = async |n: usize| {
            let account = budget.account(&(n % workflows).to_string());
            let arrive = async {
                for _ in 0..pieces {
                    hold_bytes(PIECE).await;
                    held.set(held.get() + PIECE);
                    peak.set(peak.get().max(held.get()));
                    tokio::task::yield_now().await;
                }
            };
            account.count(arrive).await;
            held.set(held.get() - pieces * PIECE);
        };
        block_on(join_all((0..answers).map(read)));
        assert!((8 * MB..=16 * MB + pieces * PIECE).contains(&peak.get()), "{}", peak.get());
    }
}

#[test]
fn an_account_that_shrinks_passes_its_overdraft_on() {
    let budget = Arc::new(Budget::new(4 * MB, 1));
    let (first, second) = (budget.account("a"), budget.account("b"));
    assert!(first.hold(30 * MB).now_or_never().is_some() && !first.has_waited());
    let mut waiting = second.hold(30 * MB);
    assert!((&mut waiting).now_or_never().is_none() && second.has_waited());
    first.shrink(3 * MB);
    assert!((&mut waiting).now_or_never().is_none());
    first.shrink(MB);
    assert!(waiting.now_or_never().is_some());
}
