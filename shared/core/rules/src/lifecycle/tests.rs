use super::*;
use crate::tests::at;

fn publish(record: &mut WorkflowRecord, listeners: &str, zone: &str, now: i64) -> Vec<String> {
    let file = format!("{{name: w, {listeners}, steps: [{{name: s, log: x}}]}}");
    let (workflow, before) =
        (Workflow::parse(&file, &tripline_connectors::catalogue()).unwrap(), record.clone());
    let live = Live { version: record.latest + 1, file };
    let warnings = record.go_live(&workflow, live, ("me", Some(zone)), Duration::ZERO, at(now));
    record.conclude(&before, at(now));
    warnings.unwrap()
}

#[test]
fn an_unchanged_schedule_keeps_its_epoch_and_zone() {
    let mut record = WorkflowRecord::new("w", "id".into(), at(0));
    let daily = "triggers: {t: {schedule: {daily: '09:00'}}}";
    publish(&mut record, daily, "Asia/Tokyo", 0);
    let first = record.listeners["t"].clone();
    let warnings = publish(&mut record, daily, "Europe/Oslo", 5);
    assert_eq!(record.listeners["t"], first);
    assert!(warnings[0].contains("Asia/Tokyo"));

    publish(&mut record, "triggers: {t: {schedule: {daily: '10:00'}}}", "Europe/Oslo", 9);
    assert!(record.listeners["t"].epoch > first.epoch);
    assert_eq!(record.listeners["t"].since, at(9));
}

#[test]
fn a_removed_checkpoint_listens_on_through_a_pause() {
    let mut record = WorkflowRecord::new("w", "id".into(), at(0));
    publish(&mut record, "triggers: {t: {webhook: {}}}, checkpoints: {c: {webhook: {}}}", "UTC", 0);
    publish(&mut record, "triggers: {u: {webhook: {}}}", "UTC", 1);
    assert!(record.listener("t").is_none());
    let (checkpoint, defined_by) = record.listener("c").unwrap();
    assert_eq!((checkpoint.listens(true), defined_by.version), (true, 1));
    assert_eq!(record.listeners["u"].state(true), Some(ListenerState::Paused));
}

#[test]
fn runs_are_reviewed_again_for_an_index_that_is_far_behind() {
    let first = RunReview { due: at(0), published_at: at(0) };
    let reviews = std::iter::successors(Some(first), |it| it.remainder(it.due));
    assert_eq!(Vec::from_iter(reviews.map(|it| it.due)), [at(0), at(10), at(120)]);
}
