//! What a poll does about the time in which it did not check.

use serde_json::json;

use super::{numbered, on_request};
use crate::rig::{HOUR, Rig, SECOND, Source, Trouble, in_pages, text};

cases! {
    both: [
        switching_a_failing_poll_off_and_on_loses_nothing,
        a_pause_skips_nothing_that_is_dated_before_it,
        mending_a_failing_polls_address_keeps_what_came_meanwhile,
    ],
    local: [
        start_all_does_not_fire_for_a_pause_before_its_first_check,
        what_comes_while_a_resumed_poll_waits_out_a_rate_limit_is_kept,
        a_late_first_check_fires_for_what_is_dated_after_the_publish,
    ],
}

/// Adds an item that is made now, clear of what comes before and after by any skew of the clocks.
async fn add_dated(rig: &Rig, source: &Source, id: &str) {
    rig.pass(2 * SECOND).await;
    source.add(json!([{"id": id, "created_at": rig.now()}]));
    rig.pass(2 * SECOND).await;
}

async fn switching_a_failing_poll_off_and_on_loses_nothing(rig: &Rig) {
    let source = Source::start().await;
    source.set(numbered(1..=3));
    rig.poll(&on_request(&source, "")).await;
    source.trouble(&[Trouble::Status(500)]);
    rig.check_fails("500").await;
    source.add(json!([{"id": "undated"}]));
    add_dated(rig, &source, "while on").await;
    rig.act("/workflows/$W/triggers/in/off").await.ok();
    add_dated(rig, &source, "while off").await;
    rig.act("/workflows/$W/triggers/in/on").await.ok();
    rig.logged("in", "1 new (1 kept as paused; 1 existing, noted)").await;
    rig.fired(["while on"]).await;

    let kept = json!([{"source_id": "undated"}]);
    let kept = rig.list_becomes("/events?workflow=$W&outcome=paused", kept).await;
    rig.act(&format!("/events/{}/replay", text(&kept[0]["id"]))).await;
    rig.fired(["while on", "undated"]).await;
    assert_eq!(rig.check().await, "No new data");
}

async fn a_pause_skips_nothing_that_is_dated_before_it(rig: &Rig) {
    let source = Source::start().await;
    rig.poll(&on_request(&source, "")).await;
    add_dated(rig, &source, "before").await;
    rig.act("/workflows/$W/pause").await.ok();
    add_dated(rig, &source, "during").await;
    rig.act("/workflows/$W/resume").await.ok();
    assert_eq!(rig.checks(2).await[1], "1 new (1 existing, noted)");
    rig.fired(["before"]).await;
}

async fn mending_a_failing_polls_address_keeps_what_came_meanwhile(rig: &Rig) {
    let (old, moved) = (Source::start().await, Source::start().await);
    add_dated(rig, &moved, "existing").await;
    rig.poll(&on_request(&old, "")).await;
    old.trouble(&[Trouble::Status(410)]);
    rig.check_fails("410").await;
    add_dated(rig, &moved, "meanwhile").await;
    rig.publish(&Rig::poll_file(&on_request(&moved, ""))).await;
    rig.logged("in", "No new data (1 kept as paused; 1 existing, noted)").await;

    let kept = json!([{"source_id": "meanwhile"}]);
    let kept = rig.list_becomes("/events?workflow=$W&outcome=paused", kept).await;
    rig.act(&format!("/events/{}/replay", text(&kept[0]["id"]))).await.expect(202);
    rig.fired(["meanwhile"]).await;
}

async fn start_all_does_not_fire_for_a_pause_before_its_first_check(rig: &Rig) {
    let source = Source::start().await;
    add_dated(rig, &source, "existing").await;
    source.trouble(&[Trouble::Status(500)]);
    rig.poll(&on_request(&source, "start: all")).await;
    rig.act("/workflows/$W/pause").await.ok();
    source.add(json!([{"id": "undated"}]));
    add_dated(rig, &source, "during").await;
    rig.act("/workflows/$W/resume").await.ok();
    assert_eq!(rig.checks(2).await[1], "1 new (1 kept as paused; 1 existing, noted)");
    rig.fired(["existing"]).await;
}

async fn what_comes_while_a_resumed_poll_waits_out_a_rate_limit_is_kept(rig: &Rig) {
    let source = Source::answering(in_pages(2)).await;
    source.set(numbered(1..=3));
    rig.poll(&on_request(&source, "")).await;
    rig.act("/workflows/$W/pause").await.ok();
    source.trouble(&[Trouble::None, Trouble::Limited(3600)]);
    rig.act("/workflows/$W/resume").await.ok();
    assert!(rig.checks(2).await[1].contains("429"));
    source.set(json!([{"id": 1}, {"id": 2}, {"id": 3}, {"id": "undated"}]));
    rig.pass(HOUR).await;
    rig.list_becomes("/events?workflow=$W&outcome=paused", json!([{"source_id": "undated"}])).await;
}

async fn a_late_first_check_fires_for_what_is_dated_after_the_publish(rig: &Rig) {
    let source = Source::start().await;
    add_dated(rig, &source, "existing").await;
    source.trouble(&[Trouble::Limited(3600)]);
    rig.poll(&on_request(&source, "")).await;
    add_dated(rig, &source, "new").await;
    assert_eq!(rig.check().await, "1 new (1 existing, noted)");
    rig.fired(["new"]).await;
}
