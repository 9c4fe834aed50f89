use tripline_workflow::{SourceKind, Workflow};

use super::*;
use crate::tests::at;
use crate::{Live, Times, WorkflowRecord};

const REMEMBER: Duration = Duration::from_secs(100);

/// A workflow with one poll, which is published at the time 1.
struct Case {
    poll: Poll,
    record: WorkflowRecord,
    state: PollState,
}

impl Case {
    fn new(options: &str) -> Self {
        let file = format!(
            "{{name: w, triggers: {{t: {{poll: {{feed: 'https://a.test', lookback: 5s, {options}}}}}}}, \
             steps: [{{name: s, log: x}}]}}"
        );
        let workflow = Workflow::parse(&file, &tripline_connectors::catalogue()).unwrap();
        let SourceKind::Poll(poll) = workflow.triggers["t"].source.clone() else { unreachable!() };
        let record = WorkflowRecord::new("w", "id".into(), at(0));
        let mut case = Self { poll, record, state: PollState::default() };
        case.change(1, |record| {
            let live = Live { version: 1, file };
            record.go_live(&workflow, live, ("me", None), Duration::ZERO, at(1)).unwrap();
        });
        case
    }

    fn change(&mut self, now: i64, edit: impl FnOnce(&mut WorkflowRecord)) {
        let before = self.record.clone();
        edit(&mut self.record);
        self.record.conclude(&before, at(now));
    }

    fn pause(&mut self, from: i64, to: i64) {
        self.change(from, |record| (record.paused, record.suspended) = (true, None));
        self.change(to, |record| record.paused = false);
    }

    fn change_source(&mut self, now: i64, basis: &str) {
        self.change(now, |record| {
            record.listeners.get_mut("t").unwrap().basis = Some(basis.into())
        });
    }

    fn begin(&self, now: i64) -> Check {
        self.state.begin(&self.record.listeners["t"], &self.poll, REMEMBER, at(now))
    }

    fn check(&mut self, now: i64) -> Check {
        let check = self.begin(now);
        self.state.complete(&self.record.listeners["t"], &check);
        check
    }

    fn fail(&mut self) {
        self.state.fail(&self.record.listeners["t"], "down");
    }

    /// What a check at 999 does with an item that has no time, and with ones made at these times.
    #[track_caller]
    fn expect(&mut self, undated: Handling, dated: &[(i64, Handling)]) {
        let check = self.check(999);
        let handling = |created| check.handling(|| Times { created, changed: None }, at(999));
        assert_eq!(handling(None), undated);
        for (time, want) in dated {
            assert_eq!(handling(Some(at(*time))), *want, "at {time}");
        }
        assert_eq!(self.check(1000).handling(Times::default, at(1000)), Handling::Fire);
    }
}

#[test]
fn start_and_on_resume_decide_where_a_check_begins() {
    let outline = |check: Check| (check.is_baseline, check.since);
    for (options, first, is_noting) in [
        ("start: now, on_resume: skip", (true, Some(at(-4))), true),
        ("start: all, on_resume: catch_up", (false, None), false),
    ] {
        let mut case = Case::new(options);
        assert_eq!(outline(case.check(1)), first);
        case.fail();
        assert_eq!(outline(case.check(60)), (false, Some(at(-4))));
        case.pause(300, 400);
        assert_eq!(outline(case.check(500)), (is_noting, Some(at(55))));
        case.change(600, |record| record.listeners.get_mut("t").unwrap().basis = None);
        assert_eq!(case.check(600).is_baseline, first.0);
    }
}

#[test]
fn a_late_first_check_fires_for_what_is_dated_after_the_publish() {
    let mut case = Case::new("");
    case.fail();
    case.pause(100, 200);
    case.expect(
        Handling::Note,
        &[(-9, Handling::Note), (50, Handling::Fire), (150, Handling::Note)],
    );
}

#[test]
fn a_source_that_never_worked_leaves_what_came_since_the_first_publish_to_the_next() {
    let mut case = Case::new("");
    case.fail();
    case.change_source(100, "wrong again");
    case.change_source(200, "right");
    let dated = [(-9, Handling::Note), (50, Handling::Keep), (250, Handling::Fire)];
    case.expect(Handling::Note, &dated);
}

#[test]
fn a_source_that_is_changed_in_a_pause_catches_up_from_the_change() {
    let mut case = Case::new("on_resume: catch_up");
    case.check(10);
    case.change(100, |record| record.paused = true);
    case.change_source(200, "another");
    case.change(300, |record| record.paused = false);
    let dated = [(5, Handling::Note), (150, Handling::Keep), (250, Handling::Fire)];
    case.expect(Handling::Note, &dated);
}

#[test]
fn start_all_does_not_fire_for_a_pause_before_its_first_check() {
    let mut case = Case::new("start: all");
    case.pause(100, 200);
    case.expect(
        Handling::Keep,
        &[(-9, Handling::Fire), (150, Handling::Note), (250, Handling::Fire)],
    );
}

#[test]
fn a_pause_skips_nothing_from_before_it() {
    let mut case = Case::new("");
    case.check(10);
    case.pause(100, 200);
    case.expect(Handling::Note, &[(50, Handling::Fire), (150, Handling::Note)]);

    let mut case = Case::new("");
    case.check(10);
    for from in [100, 300, 500] {
        case.fail();
        case.pause(from, from + 100);
    }
    let dated =
        [(50, Handling::Fire), (150, Handling::Keep), (250, Handling::Fire), (550, Handling::Note)];
    case.expect(Handling::Keep, &dated);

    let mut case = Case::new("");
    case.check(10);
    case.pause(100, 200);
    case.pause(201, 300);
    case.expect(Handling::Keep, &[(50, Handling::Keep), (250, Handling::Note)]);
}

#[test]
fn a_suspension_or_a_stop_is_caught_up_on() {
    let suspend = |record: &mut WorkflowRecord| {
        (record.paused, record.suspended) = (true, Some("no such label".into()));
    };
    let resume = |record: &mut WorkflowRecord| (record.paused, record.suspended) = (false, None);
    for is_of_earlier_release in [false, true] {
        let mut case = Case::new("");
        case.check(10);
        case.change(100, suspend);
        if is_of_earlier_release {
            let listener = case.record.listeners.get_mut("t").unwrap();
            (listener.resumed_at, listener.breaks) = (at(100), Default::default());
        }
        let epoch = case.record.epoch;
        case.change(200, resume);
        assert!(case.record.epoch > epoch);
        case.expect(Handling::Fire, &[]);
    }

    let mut case = Case::new("");
    case.check(10);
    case.change(50, |record| record.listeners.get_mut("t").unwrap().stopped = Some("left".into()));
    case.pause(100, 200);
    case.change(300, |record| record.listeners.get_mut("t").unwrap().stopped = None);
    case.expect(
        Handling::Keep,
        &[(70, Handling::Fire), (150, Handling::Note), (250, Handling::Fire)],
    );
}

#[test]
fn a_check_that_is_cut_short_moves_no_cursor() {
    let mut case = Case::new("");
    case.check(10);
    let mut check = case.begin(100);
    check.cut_short("`next` is misspelt");
    case.state.complete(&case.record.listeners["t"], &check);
    assert_eq!(case.state.problem(), Some("No new data, but `next` is misspelt"));
    assert_eq!(case.begin(200).since, Some(at(5)));
}

#[test]
fn a_failing_source_is_asked_less_and_less_often() {
    let (mut case, gap) = (Case::new("start: all"), Duration::from_secs(300));
    let check = case.begin(1);
    let waits = [None, None, None, Some(Duration::from_secs(4000))].map(|asked| {
        case.fail();
        case.state.backoff(&check, gap, asked).as_secs()
    });
    assert_eq!(waits, [300, 600, 900, 4000]);
}

#[test]
fn a_check_that_the_earlier_release_left_under_way_goes_on() {
    let stored = serde_json::json!({
        "started_at": at(0), "since": at(-5), "is_baseline": false, "in_full": true,
        "earlier_latest": null, "earlier_memo": null, "forgets_before": at(-100), "pages": 2,
        "turn": null, "is_read": true, "is_unchanged": false, "latest": "7", "memo": null,
        "parts": [], "staged_bytes": 900, "staged_items": 3, "taken": 3,
    });
    let check: Check = serde_json::from_value(stored).unwrap();
    assert_eq!(
        (check.handling(Times::default, at(1)), &*check.summary()),
        (Handling::Fire, "3 new")
    );

    let staged = r#"{"item": {"id": "evt_0123456789012345678901234567890123", "receipt": "r",
        "payload": "{}", "size": 2}, "seen": "name", "age": 1.50}"#;
    let mut new: crate::PolledItem = serde_json::from_str(staged).unwrap();
    assert_eq!((&*new.mark.name, &new.mark.id_record), ("name", &None));
    new.mark.memory.round = 2;
    let again: crate::PolledItem =
        serde_json::from_str(&serde_json::to_string(&new).unwrap()).unwrap();
    assert_eq!(again.mark.memory, new.mark.memory);
}
