//! What release 0.1.0 remembered still counts. Its records are put in place of this release's.

use serde_json::{Value, json};
use tripline_rules::digest;

use super::{numbered, on_request};
use crate::rig::{Rig, Source, column};

cases! {
    both: [],
    local: [
        names_made_from_rounded_numbers_still_count,
        an_item_with_half_an_emoji_still_counts,
        names_made_from_a_masked_word_still_count,
        a_value_that_was_seen_is_known_until_it_changes,
        an_item_that_was_filtered_is_looked_at_again,
        so_is_one_that_changed_before_the_first_check,
        entries_that_only_an_enclosure_tells_apart_do_not_fire,
        entries_and_their_parts_are_known_by_their_former_names,
        a_workflow_that_was_left_suspended_catches_up,
    ],
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

/// The name of an item with this id and this `modified`, both as keys.
fn name(id: &str, modified: &str) -> String {
    digest(&[id, modified])
}

async fn names_made_from_rounded_numbers_still_count(first: &Rig) {
    let (long, longer) = (r#"{"id": 89490200001234567890}"#, r#"{"id": 89490200001234567891}"#);
    let sums = r#"{"sum": 1.50, "n": 1e2}, {"sum": 1432.053157142143151}"#;
    let by_default = vec![
        name("8.949020000123457e+19", ""),
        name(&digest(&[r#"{"n":100.0,"sum":1.5}"#]), ""),
        name(&digest(&[r#"{"sum":1432.0531571421432}"#]), ""),
    ];
    // An `id` that gave such a number failed, which left the item known by its content.
    let by_expression = vec![digest(&[r#"{"id":8.949020000123457e+19}"#]), name("1.5", "")];
    for (keys, items, names) in [
        ("", format!("[{long}, {sums}]"), by_default),
        ("id: event.id", format!(r#"[{long}, {{"id": 1.50}}]"#), by_expression),
    ] {
        let (rig, source) = (first.sibling().await, Source::start().await);
        rig.poll(&format!("{}, {keys}", on_request(&source, ""))).await;
        rig.remember_as_released(&names).await;
        source.set(parsed(&items));
        assert_eq!([rig.check().await, rig.check().await], ["No new data"; 2], "{keys}");
        source.add(parsed(&format!("[{longer}]")));
        assert_eq!(rig.check().await, "1 new", "{keys}");
    }
}

async fn an_item_with_half_an_emoji_still_counts(rig: &Rig) {
    let source =
        Source::answering(|_, items| json!(items).to_string().replace("HALF", r"\ud83d")).await;
    rig.poll(&on_request(&source, "")).await;
    rig.remember_as_released(&[name(&digest(&["null"]), "")]).await;
    source.set(json!([{"note": "a HALF"}]));
    assert_eq!([rig.check().await, rig.check().await], ["No new data"; 2]);
    source.add(json!([{"note": "b HALF"}]));
    assert_eq!(rig.check().await, "1 new");
}

async fn names_made_from_a_masked_word_still_count(rig: &Rig) {
    let source = Source::start().await;
    rig.connect(
        json!({"app": "http", "base_url": source.url, "username": "u", "password": "admin"}),
    )
    .await;
    rig.poll("poll: {http: {connection: $NAME, url: /}, every: 30d}").await;
    let content = digest(&[r#"{"is_[secret]":true}"#]);
    rig.remember_as_released(&[name("[secret]@example.com", ""), name(&content, "")]).await;
    source.set(json!([{"id": "admin@example.com"}, {"is_admin": true}]));
    assert_eq!([rig.check().await, rig.check().await], ["No new data"; 2]);
}

async fn a_value_that_was_seen_is_known_until_it_changes(rig: &Rig) {
    let source = Source::start().await;
    rig.poll(&format!("{}, modified: event.v", on_request(&source, ""))).await;
    let mut lines = Vec::new();
    for (turn, value) in ["open", "closed", "closed", "open", "closed"].into_iter().enumerate() {
        // The first two have their claims, which this release makes as that one did.
        if turn == 2 {
            rig.fired([1, 1]).await;
            rig.remember_as_released(&[name("1", "open"), name("1", "closed")]).await;
        }
        source.set(json!([{"id": 1, "v": value}]));
        lines.push(rig.check().await);
    }
    assert_eq!(lines[2..], ["No new data", "1 new", "1 new"]);
    rig.fired([1; 4]).await;
}

async fn an_item_that_was_filtered_is_looked_at_again(rig: &Rig) {
    let source = Source::start().await;
    source.set(json!([{"id": 1, "paid": true}, {"id": 2, "paid": false}]));
    rig.poll(&format!("{}, when: event.paid", on_request(&source, "start: all"))).await;
    rig.fired([1]).await;
    rig.remember_as_released(&[name("1", ""), name("2", "")]).await;
    for (paid, line) in [(false, "No new data"), (true, "1 new")] {
        source.set(json!([{"id": 1, "paid": paid}, {"id": 2, "paid": paid}]));
        assert_eq!(rig.check().await, line);
    }
    rig.fired([1, 2]).await;
}

async fn so_is_one_that_changed_before_the_first_check(rig: &Rig) {
    let source = Source::start().await;
    let items = |sum| json!([{"id": 1, "sum": 9}, {"id": 2, "sum": sum}, {"id": 3, "sum": 3}]);
    let file = |when| format!("{}, when: event.sum > {when}", on_request(&source, "start: all"));
    source.set(items(1));
    rig.poll(&file(5)).await;
    rig.fired([1]).await;
    // The third item passes from now on, but it has not changed.
    rig.poll(&file(2)).await;
    rig.remember_as_released(&["1", "2", "3"].map(|id| name(id, ""))).await;
    source.set(items(9));
    assert_eq!([rig.check().await, rig.check().await], ["1 new", "No new data"]);
    rig.fired([1, 2]).await;
}

async fn entries_that_only_an_enclosure_tells_apart_do_not_fire(rig: &Rig) {
    let source = Source::answering(|_, files| {
        let item = |file| format!("<item><enclosure url='http://x.test/{file}'/></item>");
        let items: String = files.iter().map(item).collect();
        format!("<rss version='2.0'><channel>{items}</channel></rss>")
    })
    .await;
    rig.poll(&format!("poll: {{feed: '{}'}}", source.url)).await;
    // The id that the release gave to an entry with no link, title, date or text.
    rig.remember_as_released(&[name("8855508aade16ec573d21e6a485dfd0a", "")]).await;
    source.set(json!([1, 2]));
    assert_eq!([rig.check().await, rig.check().await], ["No new data"; 2]);
    source.add(json!([3]));
    assert_eq!(rig.check().await, "1 new");
}

async fn entries_and_their_parts_are_known_by_their_former_names(first: &Rig) {
    let content = concat!(
        r#"{"content":null,"id":"a","link":null,"published":null,"summary":null,"title":"A","#,
        r#""updated":null}"#
    );
    for (keys, former) in [
        ("", name("a", "")),
        ("items: $.title", name(r#"["a",0]"#, "")),
        ("id: event.missing", digest(&[content])),
    ] {
        let source = Source::answering(|_, items| {
            let items = items
                .iter()
                .map(|_| "<item><guid isPermaLink='false'>a</guid><title>A</title></item>");
            format!("<rss version='2.0'><channel>{}</channel></rss>", items.collect::<String>())
        })
        .await;
        let rig = first.sibling().await;
        rig.poll(&format!("poll: {{feed: '{}'}}, {keys}", source.url)).await;
        rig.remember_as_released(&[former]).await;
        source.set(json!(["one entry"]));
        assert_eq!([rig.check().await, rig.check().await], ["No new data"; 2], "{keys}");
    }
}

async fn a_workflow_that_was_left_suspended_catches_up(rig: &Rig) {
    let source = Source::start().await;
    rig.poll(&on_request(&source, "")).await;
    rig.act("/workflows/$W/pause").await.ok();
    // That release suspended a workflow by pausing it with a reason.
    let suspend = "UPDATE records SET body = json_remove(json_set(body, '$.suspended', 'gone'), \
                   '$.listeners.in.breaks') WHERE partition = 'workflow'";
    rig.local().rewrite(suspend).await;
    assert_eq!(column(&rig.list("/triggers").await, "/state"), json!(["suspended"]));
    source.set(numbered(1..=2));
    rig.act("/workflows/$W/resume").await.ok();
    rig.fired(1..=2).await;
}
