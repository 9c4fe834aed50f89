use std::collections::BTreeSet;

use serde_json::json;
use tripline_workflow::{Scope, Workflow};

use super::*;
use crate::screening::Splitter;
use crate::tests::at;
use crate::{Hints, Origin};

const REMEMBER: Duration = Duration::from_secs(100);

fn with_intake<T>(work: impl FnOnce(Splitter) -> T) -> T {
    let file =
        "{name: w, triggers: {t: {poll: {feed: 'https://a.test'}}}, steps: [{name: s, log: x}]}";
    let workflow = Workflow::parse(file, &tripline_connectors::catalogue()).unwrap();
    let origin: Origin = serde_json::from_value(json!({
        "workflow": "w", "trigger": "t", "version": 1, "started_by": {"kind": "poll", "name": "t"},
        "created_at": at(0), "workflow_id": "w", "file": "f",
    }))
    .unwrap();
    let (origin, trigger) = (&origin, &workflow.triggers["t"]);
    work(Splitter { origin, trigger, scope: Scope::new(), delivery: "", delivery_id: None })
}

fn identity(value: &str) -> Identity {
    let modified = (!value.is_empty()).then(|| value.into());
    let hints = Hints { modified, ..Hints::default() };
    with_intake(|intake| intake.identify_polled(r#"{"id":1}"#.into(), hints))
}

fn lookup(check: u64) -> SeenLookup {
    SeenLookup { started_at: at(0), forgets_before: at(-100), remember: REMEMBER, check }
}

/// Each listing has one id, with the values between its spaces. `released` are those that release
/// 0.1.0 saw. After a listing that ends in `!`, the check stops between queueing and marking.
/// Expects the values that fire, each with a claim of its own.
#[track_caller]
fn check(released: &[&str], listings: &[&str], want: &str) {
    let old =
        serde_json::from_value::<SeenRecord>(json!({"listed_at": at(0), "keep_until": at(999)}));
    let old = old.unwrap();
    let mut store: BTreeMap<_, _> =
        released.iter().map(|it| (identity(it).literal_name, old.clone())).collect();
    let (mut fired, mut claims) =
        (Vec::new(), released.iter().map(|it| (*it, 0)).collect::<BTreeSet<_>>());
    for (number, listing) in (0..).zip(listings) {
        let (lookup, id_record) = (lookup(number), identity("any").id_record.unwrap());
        let (mut marks, mut listed) = (Vec::new(), BTreeSet::new());
        for value in listing.trim_end_matches('!').split(' ') {
            let (item, record) = (identity(value), store.get(&id_record));
            listed.insert(item.name.clone());
            let former = store.get(&item.literal_name).filter(|_| item.literal_name != item.name);
            let unknown = || lookup.unknown(&item, record, store.get(&item.name), former);
            let round = match lookup.known(&item, record).unwrap_or_else(unknown) {
                SeenState::New { round, .. } => {
                    assert!(claims.insert((value, round)), "{value} would be a duplicate");
                    fired.push(value);
                    round
                }
                SeenState::Known { memory, is_due: true } => memory.round,
                _ => continue,
            };
            let memory = SeenValue { screening: Screening::Passed, round, time: item.time };
            marks.push(Mark { name: item.name, id_record: item.id_record, memory });
        }
        let mut write = |marks| {
            let earlier = (id_record.as_str(), store.get(&id_record).cloned());
            store.extend(lookup.records_of_id(earlier, marks, |it| listed.contains(it)).concat());
        };
        if marks.iter().any(|mark| mark.replaces_in().is_some()) {
            write(Vec::new());
        }
        if !listing.ends_with('!') {
            write(marks);
        }
    }
    assert_eq!(fired.join(" "), want);
}

#[test]
fn a_value_is_new_unless_the_previous_listing_held_it() {
    check(&[], &["open", "open", "shut", "open", "shut", "open"], "open shut open shut open");
    check(&[], &["5", "4", "5", "4"], "5 4 5 4");
    check(&[], &["a", "a b", "a b", "b", "b a"], "a b a");
}

#[test]
fn a_value_that_was_queued_but_never_marked_can_come_back() {
    check(&[], &["open!", "shut", "open"], "open shut open");
    check(&[], &["open", "shut!", "open", "shut"], "open shut open shut");
    check(&[], &["open", "shut!", "held", "shut"], "open shut held shut");
}

#[test]
fn an_item_that_was_queued_as_filtered_but_never_marked_can_still_pass() {
    let queued = |screening| {
        let memory = SeenValue { screening, ..SeenValue::default() };
        with_intake(|intake| intake.polled("basis", &identity("open"), &memory, ""))
    };
    let filtered = || queued(Screening::Filtered("pending".into()));
    let passed = queued(Screening::Passed);
    assert_eq!(filtered().receipt, filtered().receipt);
    assert_ne!(filtered().receipt, passed.receipt);
    assert_eq!(filtered().claim, passed.claim);
}

#[test]
fn an_older_time_that_was_seen_is_a_stale_read() {
    for [a, b, c] in [
        ["2027-01-01T10:00:00Z", "2027-01-01T13:00:00+02:00", "2027-01-01T12:00:00Z"],
        ["2027-01-01T10:00", "2027-01-01T11:00", "2027-01-02"],
        ["1800000000", "1800000001", "1800000002000"],
    ] {
        check(&[], &[a, b, a, b, c, a], &[a, b, c].join(" "));
        check(&[], &[b, a, b, a, b], &[b, a].join(" "));
        check(&[], &[c, a, a, b, c, b, a, c], &[c, a, b].join(" "));
        check(&[a, b], &[b, a, b, c], c);
    }
}

#[test]
fn one_instant_is_one_value_however_it_is_written() {
    let [a, b] = ["2027-01-01T10:00:00.000Z", "2027-01-01T11:00:00Z"];
    let [same, zoned] = ["2027-01-01T10:00:00Z", "2027-01-01T12:00:00+02:00"];
    check(&[], &[a, same, zoned, b, same, zoned], &[a, b].join(" "));
    check(&[a], &[a, same, b, zoned], b);
    check(&[], &[a, "2027-01-01T10:00:00.001Z"], &format!("{a} 2027-01-01T10:00:00.001Z"));
    check(&[], &[b, "never", b], &format!("{b} never {b}"));
}

#[test]
fn a_long_history_of_one_id_fires_once() {
    let all = (0..200).map(|n| format!("v{n}")).collect::<Vec<_>>().join(" ");
    check(&[], &[&all, &all, &all], &all);
}

#[test]
fn what_the_earlier_release_saw_is_known_until_it_changes() {
    check(&["open", "shut"], &["shut", "shut", "open", "shut"], "open shut");
    check(&["a", "b"], &["a b", "a b c"], "c");
}

#[test]
fn an_id_is_forgotten_only_once_the_source_has_stopped_listing_it() {
    let seen = lookup(0).record(Screening::Passed);
    let is_due = |now, listed_at: i64| {
        let lookup =
            SeenLookup { started_at: at(now), forgets_before: at(listed_at - 100), ..lookup(1) };
        let known = lookup.known(&identity(""), Some(&seen))?;
        Some(matches!(known, SeenState::Known { is_due: true, .. }))
    };
    assert_eq!(
        [is_due(40, 0), is_due(9000, 40), is_due(9001, 9000)],
        [Some(false), Some(true), None]
    );
}

#[test]
fn a_shorter_remember_forgets_no_id_that_may_still_be_listed() {
    let record = lookup(0).record(Screening::Passed);
    let is_known = |last_listing: i64| {
        let shorter = SeenLookup {
            started_at: at(last_listing + 1),
            forgets_before: at(last_listing - 10),
            remember: Duration::from_secs(10),
            check: 1,
        };
        shorter.known(&identity(""), Some(&record)).is_some()
    };
    // It was not due a refresh until 50.
    assert!(is_known(49));
    assert!(!is_known(101));
}
