//! Durations, rates, sizes, `items` and `select`.

use std::time::Duration;

use serde_json::{Value, json};
use tripline_workflow::{Rate, Trigger, format_duration, parse_duration};

use crate::{expr, parse, scope, with_trigger};

#[track_caller]
fn trigger(keys: &str) -> Trigger {
    parse(&with_trigger(&format!("webhook: {{}}, {keys}"))).triggers["t"].clone()
}

#[test]
fn durations_read_and_print() {
    for (text, millis) in [
        ("500ms", 500),
        ("0s", 0),
        ("5m", 300_000),
        ("1h30m", 5_400_000),
        ("2d1s5ms", 172_801_005),
        ("3653d", 315_619_200_000),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        assert_eq!(format_duration(Duration::from_millis(millis)), text);
    }
    assert_eq!(parse_duration(" 1h 90m "), Ok(Duration::from_secs(9_000)));
    for text in [
        "",
        "30",
        "s",
        "-1s",
        "1.5h",
        "1w",
        "5M",
        "1s1m",
        "1s1s",
        "3654d",
        "99999999999999999999999d",
        "٣s",
    ] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn rates_and_sizes_read() {
    for (text, count, seconds) in [("10/1m", 10, 60), ("10000 / 2h", 10_000, 7_200), ("5/s", 5, 1)]
    {
        assert_eq!(text.parse(), Ok(Rate { count, per: Duration::from_secs(seconds) }));
    }
    for text in ["10", "0/1m", "10001/1m", "-1/1m", "1/0s", "1/", "/1m"] {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
    for (text, bytes) in [("512B", 512), ("2000", 2_000), ("100KB", 102_400), ("4 mb", 4_194_304)] {
        assert_eq!(trigger(&format!("max_payload: {text}")).max_payload, bytes);
    }
}

#[test]
fn only_a_singular_path_unwraps_a_list() {
    let body = json!({"rows": [[1, 2]], "a*,b": [3], "one": {"id": 4}, "none": null, "empty": [], "min": 3});
    for (path, want) in [
        ("$.rows", json!([[1, 2]])),
        ("$.rows[*]", json!([[1, 2]])),
        ("$.rows[0:1]", json!([[1, 2]])),
        ("$.rows[-1]", json!([1, 2])),
        ("$[ 'a*,b' ]", json!([3])),
        ("$..rows", json!([[[1, 2]]])),
        ("$['rows','nope']", json!([[[1, 2]]])),
        ("$.one", json!([{"id": 4}])),
        ("$[?@.id > $.min]", json!([{"id": 4}])),
        ("$.none", json!([])),
        ("$.empty", json!([])),
        ("$.nope", json!([])),
    ] {
        assert_eq!(
            json!(trigger(&format!("items: \"{path}\"")).items.unwrap().split(&body)),
            want,
            "{path}"
        );
    }
    assert_eq!(json!(trigger("items: $").items.unwrap().split(&json!([1, 2]))), json!([1, 2]));
}

#[test]
fn select_keeps_the_named_fields() {
    let event = json!({"id": 1, "none": null, "user": {"name": "a", "card": 2}, "lines": [{"sku": "x", "n": 1}, 5]});
    let select = |paths: &str, event: &Value| {
        trigger(&format!("select: {paths}")).select.unwrap().apply(event)
    };
    assert_eq!(select("id", &event), json!({"id": 1}));
    assert_eq!(
        select("[user.name, none, nope.x, id.x]", &event),
        json!({"none": null, "user": {"name": "a"}})
    );
    assert_eq!(select("[user.name, user]", &event), json!({"user": event["user"]}));
    assert_eq!(select("[user, user.name]", &event), json!({"user": event["user"]}));
    assert_eq!(select("[lines.sku]", &event), json!({"lines": [{"sku": "x"}, null]}));
    assert_eq!(select("[id]", &json!("text")), json!({}));
}

#[test]
fn a_number_keeps_its_digits_until_arithmetic_is_done() {
    let event = r#"{"wei": 25000000000000000001, "next": 25000000000000000002, "whole": 1.0,
        "debt": -25000000000000000001, "rate": 1432.053157142143151, "price": 19.90, "huge": 1e999}"#;
    let scope = scope(serde_json::from_str(event).unwrap());
    for (source, want) in [
        ("[event.wei, {'a': event.rate}]", r#"[25000000000000000001,{"a":1432.053157142143151}]"#),
        ("event.price", "19.90"),
        (
            "string(event.wei) + ' ' + string(event.rate)",
            r#""25000000000000000001 1432.053157142143151""#,
        ),
        ("[event.wei == event.next, event.wei < event.next, event.debt < -1]", "[false,true,true]"),
        (
            "[event.price == 19.9, event.whole == 1, event.wei > 1e19, event.huge > 1]",
            "[true,true,true,true]",
        ),
        (
            "[event.wei / 1e18, -event.price, int(event.price), [7, 8][event.whole]]",
            "[25.0,-19.9,19,8]",
        ),
    ] {
        assert_eq!(expr(source).eval(&scope).unwrap().to_string(), want, "{source}");
    }
    for (source, want) in [
        ("event.wei", "25000000000000000001"),
        ("event.rate", "1432.053157142143151"),
        ("event.price", "19.9"),
        ("event.whole", "1"),
    ] {
        assert_eq!(expr(source).eval_key(&scope).unwrap(), want);
    }
    assert!(expr("event.wei * 1").eval_key(&scope).is_err());
}

#[test]
fn a_filter_in_items_compares_long_integers_exactly() {
    let ids: [u64; 3] = [1234567890123456789, 1234567890123456790, 7];
    let body = json!({"mine": ids[1], "a/b": ids.map(|id| json!({"id": id}))});
    for (test, want) in [
        ("== 1234567890123456789", &ids[..1]),
        ("!= 1234567890123456789", &ids[1..]),
        ("> 1234567890123456789", &ids[1..2]),
        ("== $.mine", &ids[1..2]),
        ("== 1234567890123456788", &[]),
    ] {
        let items = trigger(&format!(r#"items: "$['a/b'][?@.id {test}].id""#)).items.unwrap();
        assert_eq!(json!(items.split(&body)), json!(want), "{test}");
    }
}
