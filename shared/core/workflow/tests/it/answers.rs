//! What a poll makes of one answer of an API: its items, its errors and its next page.

use serde_json::{Value, json};
use tripline_workflow::{Answer, AnswerPage, Next, SourceKind};

use crate::{assert_contains, parse, scope, try_parse, with_trigger};

const COUNTED: &str = "poll.cursor == null ? 2 : poll.cursor + 1";

#[track_caller]
fn read(keys: &str, items: &str, body: Value) -> Result<AnswerPage, String> {
    read_after(&[], keys, items, (json!({}), body))
}

/// Reads a page with its headers, as the one that follows these.
#[track_caller]
fn read_after(
    earlier: &[AnswerPage],
    keys: &str,
    items: &str,
    (headers, body): (Value, Value),
) -> Result<AnswerPage, String> {
    let items = if items.is_empty() { String::new() } else { format!(", items: {}", json!(items)) };
    let request = "http: 'https://a.test/?page={{ poll.cursor }}'";
    let workflow = parse(&with_trigger(&format!("poll: {{{request}, {keys}}}{items}")));
    let trigger = &workflow.triggers["t"];
    let SourceKind::Poll(poll) = &trigger.source else { panic!() };
    let mut scope = scope(Value::Null);
    let number = earlier.len() as u64 + 1;
    scope.set("poll", json!({"cursor": (number > 1).then_some(number)}));
    let answer = Answer {
        status: 200,
        headers: &headers,
        body: &body.to_string(),
        has_link: false,
        number,
        earlier_count: earlier.last().and_then(|page| page.lead.page_count),
        earlier_fields: earlier.last().map_or(&[], |page| &page.fields),
    };
    poll.source.read_answer(trigger.items.as_ref(), scope, &answer)
}

#[track_caller]
fn paged(cursor: &str, body: Value) -> AnswerPage {
    read(&format!("next: {{cursor: {}}}", json!(cursor)), "$.data", body).unwrap()
}

#[test]
fn an_error_in_a_200_is_no_empty_list() {
    for (items, body, fails) in [
        ("$.data.orders[*]", json!({"data": null, "errors": [{"message": "no"}]}), true),
        ("$.data.orders", json!({"data": {"orders": null}, "errors": ["no"]}), true),
        ("$['the list']", json!({"ok": false}), true),
        ("$..id", json!({"error": {"code": 7}}), true),
        ("", json!({"ok": false, "error": "invalid_auth"}), true),
        ("$.data", json!({"data": [], "errors": ["no"]}), true),
        ("$.data", json!({"ok": false, "error": "ratelimited", "data": []}), true),
        ("$.data", json!({"success": false, "message": "bad token"}), true),
        ("", json!({"success": false, "message": "bad token"}), true),
        ("$.data", json!({"status": "error", "data": {}}), true),
        ("$[*]", json!({"error": "no"}), true),
        ("$.result", json!({"status": "0", "message": "NOTOK", "result": "Invalid"}), true),
        ("$.result", json!({"status": "0", "message": "No records found", "result": []}), false),
        ("$.data", json!({"data": [], "errors": [], "error": null}), false),
        ("$.data", json!({"data": [], "error": {"code": "ok", "message": ""}}), false),
        ("$.data", json!({"data": [1], "errors": ["of another field"]}), false),
        ("$.status", json!({"status": "failed"}), false),
        ("", json!({"id": 1, "status": "failed"}), false),
        ("$.data[?@.paid]", json!({"data": [{}], "error": "x"}), false),
        ("$.data", json!({"ok": true, "error": null, "errors": []}), false),
        ("$.data", json!({}), false),
        ("", json!([{"error": "an item's own"}]), false),
    ] {
        let error = read("", items, body.clone()).err();
        assert_eq!(error.is_some_and(|it| it.contains("reports an error")), fails, "{body}");
    }
}

#[test]
fn items_that_miss_the_list_say_where_it_is() {
    for (body, words) in [
        (json!({"results": [{"id": 1}]}), "`$.results`"),
        (json!({"data": {"orders": [{"id": 1}]}}), "`$.data.orders`"),
        (json!({"order": []}), "`order`"),
        (json!([{"id": 1}]), "`$`"),
    ] {
        assert_contains(&read("", "$.orders", body).unwrap_err(), words);
    }
    let left_out = json!({"links": [{"rel": "self"}], "schemas": ["urn:x"], "total": 0});
    assert!(read("", "$.orders", left_out).unwrap().items.is_empty());
}

#[test]
fn a_cursor_is_a_guess_unless_the_answer_speaks_for_it() {
    let (told, guess) = (|| Some(Next::Cursor(json!(2))), || Some(Next::Guess(json!(2))));
    let until_last = "response.body.page < response.body.pages ? response.body.page + 1 : null";
    let last_id = "response.body.data[size(response.body.data) - 1].id";
    for (cursor, body, want) in [
        (COUNTED, json!({"data": [1]}), guess()),
        (COUNTED, json!({"data": [], "meta": {"hasMore": true}}), told()),
        (COUNTED, json!({"data": [1], "has_more": false}), None),
        ("response.body.page + 1", json!({"data": [], "page": 1}), guess()),
        ("size(response.body.data) > 0 ? 1 + 1 : null", json!({"data": [1]}), guess()),
        (until_last, json!({"data": [], "page": 1, "pages": 3}), told()),
        ("response.body.next", json!({"data": [], "next": 2}), told()),
        ("response.body.after", json!({"data": [1], "after": 2, "end_of_stream": true}), None),
        ("response.body.paging.next", json!({"data": [1], "paging": null}), None),
        (last_id, json!({"data": [{"id": 2}]}), told()),
        (last_id, json!({"data": []}), None),
    ] {
        assert_eq!(paged(cursor, body.clone()).lead.next, want, "{cursor} of {body}");
    }
}

#[test]
fn pages_that_are_told_of_but_cannot_be_reached_are_named() {
    for (cursor, body, words) in [
        ("response.body.nxet", json!({"next": "b"}), Some("`nxet`")),
        ("response.body.?nxet", json!({"next": "b"}), Some("`next`")),
        ("response.body.cursor", json!({"meta": {"next_cursor": "b"}}), Some("`next_cursor`")),
        ("response.body.cursor", json!({"has_more": true}), Some("`has_more`")),
        ("response.body.nextPageToken", json!({"nextSyncToken": "s"}), None),
        ("response.body.next", json!({"prev": "a"}), None),
        ("response.body.old ? null : response.body.next", json!({"old": true, "next": 2}), None),
    ] {
        let unread = paged(cursor, body).lead.unread;
        assert_eq!(unread.is_some(), words.is_some(), "{cursor}: {unread:?}");
        assert_contains(&unread.unwrap_or_default(), words.unwrap_or_default());
    }
    assert!(paged("response.body.nxet", json!({"next": null})).lead.warning.is_some());
    let more = json!({"data": [1], "has_more": true});
    assert_contains(&read("", "$.data", more.clone()).unwrap().lead.warning.unwrap(), "`has_more`");
    let first_only = read("next: {url: false}", "$.data", more).unwrap().lead;
    assert_eq!((first_only.next, first_only.unread, first_only.warning), (None, None, None));
}

#[test]
fn fail_when_replaces_the_default() {
    let fails = |condition: &str, body| read(&format!("fail_when: {condition}"), "", body).is_err();
    assert!(fails("response.body.state == 'down'", json!({"state": "down"})));
    assert!(!fails("response.body.state == 'down'", json!({"state": "up", "error": "old"})));
    assert!(!fails("response.body.state == 'down'", json!({"id": 1})));
    assert!(fails("response.body.state == 'down'", json!({"ok": false})));
    assert!(!fails("false", json!({"ok": false})));

    for (keys, words) in [
        ("feed: 'https://a.test', fail_when: response.status > 200", "works with `http`"),
        ("http: 'https://a.test', fail_when: event.error", "`event` is not known"),
    ] {
        let invalid = try_parse(&with_trigger(&format!("poll: {{{keys}}}"))).unwrap_err();
        assert_contains(&invalid.to_string(), words);
    }
    let fingerprint = |keys: &str| {
        let workflow = parse(&with_trigger(&format!("poll: {{{keys}}}")));
        let SourceKind::Poll(poll) = &workflow.triggers["t"].source else { panic!() };
        poll.source.fingerprint.to_owned()
    };
    let plain = fingerprint("http: 'https://a.test'");
    assert_eq!(fingerprint("http: 'https://a.test', fail_when: false"), plain);
    assert_eq!(fingerprint("http: {url: 'https://a.test', fail_when: false}"), plain);
}

#[test]
fn a_sentence_is_no_list() {
    let limit = "Max rate limit reached";
    for (items, body, fails) in [
        ("$.data", json!({"data": limit}), true),
        ("$.orders", json!({"orders": limit}), true),
        ("$.page[*]", json!({"page": limit}), true),
        ("$.result", json!({"result": "0x10d4f"}), false),
        ("$.status", json!({"status": "All systems go"}), false),
    ] {
        assert_eq!(
            read("", items, body.clone()).is_err_and(|it| it.contains(limit)),
            fails,
            "{body}"
        );
    }
    assert!(read("fail_when: false", "$.data", json!({"data": limit})).is_ok());
}

#[test]
fn a_later_page_that_is_like_no_other_fails() {
    let (listed, later) = (json!({"data": [1], "region": "eu"}), json!({"message": "try later"}));
    for (items, first, second, fails) in [
        ("$.data", &listed, &later, true),
        ("", &json!([1]), &later, true),
        ("$[*]", &json!([1]), &later, true),
        ("$.data", &listed, &json!({}), false),
        ("$.data", &listed, &json!({"region": "eu"}), false),
        ("$.data", &listed, &json!({"kind": "list", "nextSyncToken": "s"}), false),
        ("$.*", &json!({"a": {"id": 1}}), &json!({"b": {"id": 2}}), false),
        ("", &json!([1]), &json!([]), false),
    ] {
        let first = read("", items, first.clone()).unwrap();
        let error = read_after(&[first], "", items, (json!({}), second.clone())).err();
        assert_eq!(error.is_some(), fails, "{items} of {second}: {error:?}");
    }
}

#[test]
fn a_page_count_says_which_pages_exist() {
    let (keys, empty) = (format!("next: {{cursor: '{COUNTED}'}}"), json!({"data": []}));
    for (name, headers, body) in [
        ("total_pages", json!({}), json!({"data": [1], "page": 1, "total_pages": 3})),
        ("pageCount", json!({}), json!({"data": [1], "meta": {"page": 0, "pageCount": 3}})),
        ("x-total-pages", json!({"x-total-pages": "3"}), json!({"data": [1]})),
        ("x-wp-totalpages", json!({"x-wp-totalpages": "3"}), json!({"data": [1]})),
    ] {
        let mut pages = Vec::new();
        let later = (json!({}), empty.clone());
        for page in [(headers.clone(), body.clone()), later.clone(), later] {
            pages.push(read_after(&pages, &keys, "$.data", page).unwrap());
        }
        let nexts: Vec<_> = pages.into_iter().map(|page| page.lead.next).collect();
        assert_eq!(nexts, [Some(Next::Cursor(json!(2))), Some(Next::Cursor(json!(3))), None]);
        let unpaged = read_after(&[], "", "$.data", (headers, body)).unwrap();
        assert_contains(&unpaged.lead.warning.unwrap(), name);
    }
    let warning = |items, body| read("", items, body).unwrap().lead.warning;
    assert_eq!(warning("$.data", json!({"data": [1], "total_pages": 1})), None);
    assert_eq!(warning("$.data", json!({"data": [1], "page": 3, "total_pages": 3})), None);
    assert_eq!(warning("", json!({"title": "A book", "pages": 300})), None);
    let told = paged("response.body.next", json!({"data": [1], "next": 2, "total_pages": 1}));
    assert_eq!(told.lead.next, Some(Next::Cursor(json!(2))));
}
