use super::*;
use crate::tests::{at, run_id};
use crate::until;

fn gate() -> Gate {
    Gate::new(Subject::connection("erp"))
}

fn verdict(gate: &Gate, run: &str, second: i64) -> Verdict {
    let applicant = Applicant {
        run: &run_id(run),
        order: run,
        keeps_order: false,
        is_hurried: false,
        was_woken: false,
    };
    gate.verdict(&applicant, at(second))
}

fn pass(gate: &Gate, id: &str, second: i64, lapses: i64) -> Pass {
    let mut pass = Pass::new(id.to_owned(), gate.limits, Duration::ZERO, at(second));
    pass.ends_by = at(lapses);
    pass
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Fine,
    Unavailable,
    Error,
}

/// Makes the run's call if the gate allows it, and says whether it did.
fn call(gate: &mut Gate, run: &str, second: i64, answer: Answer) -> bool {
    let (id, now) = (run_id(run), at(second));
    let is_probe = match verdict(gate, run, second) {
        Verdict::Wait(_) => return false,
        Verdict::Take => gate.take(&id, &pass(gate, run, second, second + 30), now),
        Verdict::Go => false,
    };
    let failure = (answer != Answer::Fine).then_some(FailedCall {
        cause: "no",
        is_unavailable: answer == Answer::Unavailable,
        retry_after: None,
        max_delay: None,
    });
    gate.note(&CallReport { run: &id, began_at: now, is_probe, failure }, now);
    gate.reschedule(now);
    true
}

fn stopped() -> Gate {
    let mut gate = gate();
    for run in ["a", "b", "c"] {
        assert!(call(&mut gate, run, 0, Answer::Unavailable));
    }
    gate
}

/// One round over a waitlist, from which it takes those that are let go.
fn round(gate: &mut Gate, waitlist: &mut Vec<String>, second: i64) -> usize {
    let Wanted::Oldest(most) = gate.wanted() else { panic!("it is down") };
    let ids: Vec<_> = waitlist.iter().take(most).map(|order| run_id(order)).collect();
    let listed: Vec<_> = waitlist.iter().map(String::as_str).zip(&ids).collect();
    let count = gate.let_go(&listed, at(second));
    gate.reschedule(at(second));
    waitlist.drain(..count).count()
}

fn waitlist(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:05}")).collect()
}

#[test]
fn one_bad_event_stops_only_its_own_calls() {
    let mut gate = gate();
    assert!(call(&mut gate, "bad", 0, Answer::Unavailable));
    assert_eq!(verdict(&gate, "bad", 1), Verdict::Wait(Closure::Down));
    assert!(call(&mut gate, "good", 1, Answer::Fine));
    assert!(call(&mut gate, "bad", 2, Answer::Unavailable));
    assert!(gate.breaker.is_healthy(), "it has failed where another run did not");
}

#[test]
fn a_receiver_that_is_down_is_tested_more_and_more_rarely_but_each_minute() {
    let mut gate = stopped();
    let calls = (0..300).filter(|second| call(&mut gate, "d", *second, Answer::Unavailable));
    assert_eq!(calls.collect::<Vec<_>>(), [2, 4, 8, 16, 32, 64, 124, 184, 244]);
}

#[test]
fn one_call_at_a_time_tests_it() {
    let mut gate = stopped();
    assert!(gate.take(&run_id("d"), &pass(&gate, "d", 2, 300), at(2)));
    assert_eq!(verdict(&gate, "e", 299), Verdict::Wait(Closure::Down));
    assert_eq!(verdict(&gate, "e", 300), Verdict::Take);
}

#[test]
fn other_failures_stop_it_once_they_have_hit_five_runs_and_lasted() {
    let mut gate = gate();
    assert!((0..100).all(|second| call(&mut gate, "a", second, Answer::Error)));
    assert!(call(&mut gate, "fine", 100, Answer::Fine));
    assert!(waitlist(50).iter().all(|run| call(&mut gate, run, 101, Answer::Error)));
    assert!(call(&mut gate, "late", 104, Answer::Error));
    assert_eq!(verdict(&gate, "next", 104), Verdict::Wait(Closure::Down));
}

#[test]
fn an_answer_to_a_call_from_before_the_stop_does_not_end_it() {
    let mut gate = stopped();
    let report = CallReport { run: &run_id("d"), began_at: at(0), is_probe: false, failure: None };
    gate.note(&report, at(1));
    assert!(gate.breaker.stops_all());
}

#[test]
fn calls_rise_gradually_and_new_runs_queue_behind_the_old() {
    let (mut gate, mut waiting) = (stopped(), waitlist(30));
    assert!(call(&mut gate, "d", 2, Answer::Fine));
    assert_eq!(round(&mut gate, &mut waiting, 2), 1);
    assert_eq!(verdict(&gate, "00000", 2), Verdict::Go);
    assert_eq!(verdict(&gate, "new", 2), Verdict::Wait(Closure::Returning));
    assert!(!gate.has_returned());
    let rounds: Vec<_> = (3..8).map(|second| round(&mut gate, &mut waiting, second)).collect();
    assert_eq!(rounds, [2, 3, 5, 8, 11]);
    assert!(gate.has_returned() && verdict(&gate, "new", 8) == Verdict::Go);
}

#[test]
fn an_empty_waitlist_is_looked_at_again_until_nobody_can_still_be_joining() {
    let mut gate = gate();
    gate.note_join(at(0));
    gate.reschedule(at(0));
    let mut looks = Vec::new();
    while let Some(due) = gate.due {
        looks.push(until(due, at(0)).as_secs() as i64);
        round(&mut gate, &mut Vec::new(), looks[looks.len() - 1]);
    }
    assert_eq!(looks[9..], [9, 10, 20, 40, 80, 160, 320, 640, 1280]);
    assert!(gate.expires.is_some());
}

#[test]
fn reserved_passes_count_and_lapse() {
    let (mut gate, mut waiting) = (gate(), waitlist(5));
    gate.limits = Limits::new(None, Some(2));
    assert_eq!(round(&mut gate, &mut waiting, 0), 2);
    assert_eq!(verdict(&gate, "new", 0), Verdict::Wait(Closure::Limited));
    assert_eq!(verdict(&gate, "00001", 0), Verdict::Take);
    gate.take(&run_id("00001"), &pass(&gate, "a", 0, 100), at(0));
    assert_eq!((round(&mut gate, &mut waiting, 29), gate.due), (0, Some(at(30))));
    assert_eq!(round(&mut gate, &mut waiting, 30), 1);
}

#[test]
fn a_call_that_cannot_wait_in_line_gets_the_next_pass() {
    let (mut gate, mut waiting) = (gate(), waitlist(5));
    gate.limits = Limits::new(None, Some(1));
    let [first, poll] = ["first", "poll"].map(|id| pass(&gate, id, 0, 50));
    assert_eq!(gate.take_aside(&first, at(0)), Ok(()));
    assert_eq!(gate.take_aside(&poll, at(0)), Err(at(50)));
    gate.give_back(&first);
    assert_eq!(round(&mut gate, &mut waiting, 0), 0);
    assert_eq!(gate.take_aside(&poll, at(0)), Ok(()));
}

#[test]
fn a_holder_that_lost_its_lease_gives_back_only_its_own_pass() {
    let mut gate = gate();
    gate.limits = Limits::new(None, Some(1));
    let (old, new) = (pass(&gate, "old", 0, 30), pass(&gate, "new", 40, 70));
    gate.take(&run_id("a"), &old, at(0));
    gate.take(&run_id("a"), &new, at(40));
    gate.give_back(&old);
    assert_eq!(verdict(&gate, "b", 41), Verdict::Wait(Closure::Limited));
}

#[test]
fn a_pass_that_came_too_late_is_replaced_by_one_that_counts_for_longer() {
    let mut gate = gate();
    gate.limits = Limits::new("1/10s".parse().ok(), None);
    let late = pass(&gate, "late", 0, 30);
    gate.take(&run_id("a"), &late, at(0));
    assert!(late.allows_start(at(1)) && !late.allows_start(at(2)));
    let second = pass(&gate, "second", 2, 32).replacing(&late, at(2));
    gate.withdraw(&late);
    assert_eq!(gate.take_aside(&second, at(2)), Ok(()));
    assert!(second.allows_start(at(6)) && !second.allows_start(at(7)));
    assert_eq!(gate.take_aside(&pass(&gate, "next", 7, 37), at(7)), Err(at(16)));

    // Once it no longer counts, it must not take another's start with it.
    assert_eq!(gate.take_aside(&pass(&gate, "next", 17, 47), at(17)), Ok(()));
    gate.withdraw(&second);
    assert_eq!(gate.take_aside(&pass(&gate, "last", 17, 47), at(17)), Err(at(28)));
}

#[test]
fn overlapping_holds_count_once() {
    let (mut one, mut other) = (gate(), gate());
    one.holds.hold(at(10));
    one.release(None, at(25));
    round(&mut one, &mut Vec::new(), 30);
    other.holds.hold(at(20));
    let held = |from| Holds::time_held([&one.holds, &other.holds], at(from), at(50)).as_secs();
    assert_eq!([held(0), held(15), held(40)], [40, 35, 10]);
}

#[test]
fn the_waiting_runs_take_turns_at_the_tests_and_a_new_one_gets_an_early_turn() {
    let (mut gate, mut waiting) = (stopped(), waitlist(5));
    let mut probe = |waiting: &[String], is_taken: bool| {
        let Wanted::Probe(ranges) = gate.wanted() else { panic!("it is up") };
        let first = |range: &ProbeRange| {
            let mut later = waiting.iter().filter(|order| Some(*order) > range.after.as_ref());
            if range.is_newest_first { later.next_back() } else { later.next() }
        };
        let order = ranges.iter().find_map(first).unwrap();
        assert_eq!(gate.let_go(&[(order, &run_id(order))], at(100)), 1);
        if is_taken {
            gate.note_probe(order);
        }
        order.parse::<u32>().unwrap()
    };
    assert_eq!([(); 5].map(|()| probe(&waiting, true)), [4, 0, 1, 2, 3]);
    waiting.push("00009".into());
    assert_eq!([false, true, true, true].map(|is_taken| probe(&waiting, is_taken)), [9, 9, 4, 9]);
}

#[test]
fn an_outage_is_told_of_after_five_seconds_though_no_call_is_made() {
    let mut gate = stopped();
    assert_eq!(gate.due, Some(at(5)));
    assert!(gate.breaker.tell_of_outage(at(4)).is_none());
    assert!(gate.breaker.tell_of_outage(at(5)).is_some());
    gate.reschedule(at(5));
    assert_eq!(gate.due, None);
}

#[test]
fn a_release_keeps_its_pace_for_older_runs_that_call_later() {
    let mut gate = gate();
    gate.holds.hold(at(0));
    gate.release("1/1s".parse().ok(), at(10));
    round(&mut gate, &mut Vec::new(), 60);
    let owes = |second| {
        let (run, order) = (&run_id("r"), &crate::stamp(at(second)));
        gate.owes_pace(&Applicant {
            run,
            order,
            keeps_order: false,
            is_hurried: false,
            was_woken: false,
        })
    };
    assert_eq!((gate.holds.pace(), owes(9), owes(11)), (None, true, false));
}

#[test]
fn a_run_that_has_just_tested_the_receiver_leaves_the_next_test_to_those_that_wait() {
    let mut gate = stopped();
    gate.note_join(at(1));
    assert_eq!(verdict(&gate, "a", 2), Verdict::Wait(Closure::Down));
    let run = &run_id("d");
    let woken =
        Applicant { run, order: "d", keeps_order: false, is_hurried: false, was_woken: true };
    assert_eq!(gate.verdict(&woken, at(2)), Verdict::Take);
}

#[test]
fn a_run_that_cannot_call_passes_on_its_turn() {
    let (mut limited, mut waiting) = (gate(), waitlist(3));
    limited.limits = Limits::new(None, Some(1));
    assert_eq!(round(&mut limited, &mut waiting, 0), 1);
    limited.forgo(&run_id("00000"));
    assert_eq!(round(&mut limited, &mut waiting, 0), 1);

    let (mut down, run) = (stopped(), run_id("d"));
    assert_eq!(down.let_go(&[("d", &run)], at(2)), 1);
    down.forgo(&run);
    down.reschedule(at(2));
    assert_eq!(down.due, Some(at(2)));
}

#[test]
fn an_outage_that_meets_a_release_wakes_each_of_its_runs_once() {
    let (mut gate, waiting) = (stopped(), waitlist(2500));
    gate.holds.hold(at(0));
    gate.release(None, at(1));
    let (ids, mut woken) = (Vec::from_iter(waiting.iter().map(|it| run_id(it))), Vec::new());
    while let Wanted::After(order, most) = gate.wanted() {
        let later = waiting.iter().map(String::as_str).zip(&ids).filter(|(it, _)| **it > *order);
        woken.push(gate.let_go(&Vec::from_iter(later.take(most)), at(1)));
    }
    assert_eq!(woken, [1000, 1000, 500]);
}

#[test]
fn an_outage_lasts_until_the_answer_and_not_through_the_return() {
    let mut gate = stopped();
    assert!(gate.breaker.tell_of_outage(at(5)).is_some());
    assert!(call(&mut gate, "d", 10, Answer::Fine));
    assert_eq!(gate.breaker.tell_of_end(), Some((at(0), Duration::from_secs(10))));
}
