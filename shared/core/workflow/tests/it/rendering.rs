//! What templates and calls render to, and that no value escapes its place.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tripline_workflow::StepKind;

use crate::{action, assert_contains, parse, scope, with_trigger};

const DEFAULT_BODY: &str = "{ \"b\":1.50,  \"a\":\"\\u00e9\" }\n";

fn secrets() -> BTreeMap<String, String> {
    [("S", "hush/&+"), ("URL", "https://hooks.test/hush?x=1\n"), ("BROKEN", "hush\n")]
        .map(|(k, v)| (k.into(), v.into()))
        .into()
}

/// Renders a step for the event `{"v": value}`.
#[track_caller]
fn render(keys: &str, value: Value) -> Result<Value, String> {
    let StepKind::Call(call) = action(keys) else { panic!("{keys}") };
    call.render(&scope(json!({"v": value})), &secrets(), DEFAULT_BODY)
        .map_err(|error| error.to_string())
}

#[track_caller]
fn http(keys: &str, value: Value) -> Value {
    render(&format!("http: {{url: 'https://a.test', {keys}}}"), value).unwrap()
}

fn url(template: &str, value: Value) -> Result<String, String> {
    render(&format!("http: '{template}'"), value)
        .map(|request| request["url"].as_str().unwrap().into())
}

#[test]
fn one_template_keeps_its_type() {
    let event = json!({"n": u64::MAX, "list": [1, "a"], "text": "{{ vars.api }}", "none": null});
    for (written, want) in [
        ("'{{ event.n }}'", json!(u64::MAX)),
        ("'{{event.list}}'", json!([1, "a"])),
        ("' {{ event.n }}'", json!(" 18446744073709551615")),
        ("'{{ event.list }}{{ event.none }}'", json!("[1,\"a\"]null")),
        ("'{{ event.text }}!'", json!("{{ vars.api }}!")),
        ("\"{{ {'a': {'b': '}}'}} }}\"", json!({"a": {"b": "}}"}})),
        ("\"{{ '{{' }} a }}\"", json!("{{ a }}")),
        ("'{ {{ 1 }}}'", json!("{ 1}")),
        (
            "{a: [1, no, null, ''], b: {c: '{{ event.none }}'}}",
            json!({"a": [1, "no", null, ""], "b": {"c": null}}),
        ),
    ] {
        let StepKind::End { output } = action(&format!("end: {{output: {written}}}")) else {
            panic!()
        };
        assert_eq!(output.unwrap().render(&scope(event.clone())), Ok(want), "{written}");
    }
}

#[test]
fn http_posts_the_event_unchanged_by_default() {
    let want = json!({
        "method": "POST", "url": "https://a.test/", "headers": [["content-type", "application/json"]],
        "body": DEFAULT_BODY, "sign": null, "confidential": false,
    });
    assert_eq!(http("", json!(1)), want);
    assert_eq!(http("method: put", json!(1))["body"], DEFAULT_BODY);
    assert_eq!(
        http("headers: {Content-Type: a/b}", json!(1))["headers"],
        json!([["content-type", "a/b"]])
    );
    let delete = http("method: '{{ event.v }}'", json!("delete"));
    assert_eq!(
        json!([delete["method"], delete["headers"], delete["body"]]),
        json!(["DELETE", [], null])
    );
    assert_contains(
        &render("http: {url: 'https://a.test', method: '{{ event.v }}'}", json!("GET /x"))
            .unwrap_err(),
        "`method`",
    );
}

#[test]
fn a_lookup_is_a_get_without_a_body() {
    let workflow = parse(&with_trigger(
        "webhook: {}, enrich: {user: {url: '{{ vars.api }}/u/{{ event.id }}', timeout: 5s}}",
    ));
    let request = &workflow.triggers["t"].enrich["user"];
    let want = json!({
        "method": "GET", "url": "https://api.example.com/v1/u/7", "headers": [], "body": null, "sign": null, "confidential": false,
    });
    assert_eq!(request.render(&scope(json!({"id": 7})), &secrets(), ""), Ok(want));
    assert_eq!(request.timeout(), Some(std::time::Duration::from_secs(5)));
}

#[test]
fn values_stay_in_their_place_in_a_url() {
    for (template, value, want) in [
        (
            "https://a.test/{{ event.v }}/x",
            json!("../a b?c#d%2F\\é"),
            "https://a.test/..%2Fa%20b%3Fc%23d%252F%5C%C3%A9/x",
        ),
        (
            "https://a.test/?q={{ event.v }}&r=1",
            json!("a&b=c+"),
            "https://a.test/?q=a%26b%3Dc%2B&r=1",
        ),
        ("https://a.test/?q={{ event.v }}", json!(null), "https://a.test/?q="),
        ("https://a.test/?q=/{{ event.v }}", json!(".."), "https://a.test/?q=/.."),
        ("https://a.test/{{ event.v }}", json!("%2e%2e"), "https://a.test/%252e%252e"),
        ("https://a.test/{{ event.v }}.json", json!(".."), "https://a.test/...json"),
        ("{{ vars.api }}/o/{{ event.v }}", json!(7), "https://api.example.com/v1/o/7"),
        (
            "https://{{ vars.tenant }}.a.test/{{ vars.queue }}",
            json!(0),
            "https://acme.a.test/arn%3Aq",
        ),
        ("{{ event.v }}", json!("http://b.test/a?b=c"), "http://b.test/a?b=c"),
        ("{{ secrets.URL }}", json!(0), "https://hooks.test/hush?x=1"),
        ("https://a.test/bot{{ secrets.S }}", json!(0), "https://a.test/bothush%2F%26%2B"),
    ] {
        assert_eq!(url(template, value).as_deref(), Ok(want), "{template}");
    }
    for (template, value, cause) in [
        ("https://a.test/a/{{ event.v }}/hush", json!(".."), "another resource"),
        ("https://a.test/a/{{ event.v }}?hush", json!("."), "another resource"),
        ("https://a.test/a/{{ event.v }}", json!(""), "another resource"),
        ("https://a.test/a/{{ event.v }}{{ event.v }}/", json!("."), "another resource"),
        ("https://a.test/a/%2E{{ event.v }}", json!("."), "another resource"),
        ("https://a.test/a/{{ event.v }}", json!(null), "null"),
        ("https://{{ event.v }}.a.test/hush", json!("b.test/"), "not valid"),
        ("https://{{ event.v }}/hush", json!("user@b.test"), "not valid"),
        ("{{ event.v }}", json!("file:///hush"), "must start with"),
        ("{{ event.v }}", json!(7), "a URL is a string"),
        ("{{ secrets.S }}", json!(0), "must start with"),
        ("{{ secrets.UNSET }}", json!(0), "`UNSET` is not set"),
    ] {
        let error = url(template, value).expect_err(template);
        assert_contains(&error, cause);
        assert!(!error.contains("hush") && !error.contains(".test"), "{error}");
    }
}

#[test]
fn queries_and_forms_leave_out_nulls_and_repeat_lists() {
    let keys = "http: {url: 'https://a.test/?a=1#top', query: {'b c': '{{ event.v }}', version: 1.10, none: null}}";
    assert_eq!(
        render(keys, json!(["x y", null, 2])).unwrap()["url"],
        "https://a.test/?a=1&b%20c=x%20y&b%20c=2&version=1.10#top"
    );
    assert_eq!(http("query: {a: '{{ event.v }}'}", json!(null))["url"], "https://a.test/");
    let form = http("form: '{{ event.v }}'", json!({"a&": "=", "b": {"c": 1}}));
    assert_eq!(form["body"], "a%26=%3D&b=%7B%22c%22%3A1%7D");
    assert_eq!(form["headers"], json!([["content-type", "application/x-www-form-urlencoded"]]));
    assert_contains(
        &render("http: {url: 'https://a.test', form: '{{ event.v }}'}", json!(1)).unwrap_err(),
        "must give a map",
    );
}

#[test]
fn a_value_is_one_header() {
    let headers = http(
        "method: GET, headers: {X-A: '{{ event.v }}', X-B: 1.10, X-C: 'n={{ event.v }}'}",
        json!(null),
    );
    assert_eq!(headers["headers"], json!([["x-b", "1.10"], ["x-c", "n=null"]]));
    for (template, value) in
        [("event.v", "hush\r\nb: c"), ("event.v", "hush\0"), ("secrets.BROKEN", "")]
    {
        let error = render(
            &format!("http: {{url: 'https://a.test', headers: {{a: '{{{{ {template} }}}}'}}}}"),
            json!(value),
        );
        assert_eq!(
            error.unwrap_err(),
            "the value of the header `a` has a line break or a control character"
        );
    }
}

#[test]
fn a_text_body_is_escaped_for_its_content_type() {
    for (kind, body, want) in [
        (
            "application/json",
            r#"{"a\"": "<{{ event.v }}>", "b": {{ event.v }} }"#,
            r#"{"a\"": "<\"&<\n>", "b": "\"&<\n" }"#,
        ),
        ("application/soap+xml; charset=utf-8", "<a>{{ event.v }}</a>", "<a>&quot;&amp;&lt;\n</a>"),
        ("application/x-www-form-urlencoded", "a={{ event.v }}", "a=%22%26%3C%0A"),
        ("text/csv", "a,{{ event.v }}", "a,\"&<\n"),
        ("application/json", "{{ event.v }}", "\"&<\n"),
    ] {
        assert_eq!(
            http(&format!("headers: {{content-type: '{kind}'}}, body: '{body}'"), json!("\"&<\n"))
                ["body"],
            want
        );
    }
}

#[test]
fn any_text_arrives_as_it_was() {
    let StepKind::Call(call) = action(
        "http: {url: 'https://a.test/p/x{{ event.v }}/q', query: {k: '{{ event.v }}'}, json: {k: '={{ event.v }}'}}",
    ) else {
        panic!()
    };
    let alphabet: Vec<char> = "./\\?#&=%+ @:\"'{}\n\t\0e2é😀".chars().collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..1_000 {
        let text: String =
            (0..random.usize(..8)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        let request = call.render(&scope(json!({"v": text})), &secrets(), "").unwrap();
        let url = url::Url::parse(request["url"].as_str().unwrap()).unwrap();
        let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8().unwrap();
        assert_eq!(
            url.path_segments().unwrap().map(decode).collect::<Vec<_>>(),
            ["p", &format!("x{text}"), "q"]
        );
        assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("k".into(), text.as_str().into())]);
        let body: Value = serde_json::from_str(request["body"].as_str().unwrap()).unwrap();
        assert_eq!(body, json!({"k": format!("={text}")}));
    }
}

#[test]
fn a_secret_makes_a_request_confidential() {
    let request = http("json: {token: '{{ secrets.S }}'}", json!(0));
    assert_eq!(
        json!([request["body"], request["sign"], request["confidential"]]),
        json!([r#"{"token":"hush/&+"}"#, null, true])
    );
    let request = http("sign: S", json!(0));
    assert_eq!(json!([request["sign"], request["confidential"]]), json!(["hush/&+", true]));
}

#[test]
fn aws_calls_render_their_connectors_input() {
    for (keys, want) in [
        ("lambda: {function: f}", json!({"function": "f", "payload": DEFAULT_BODY})),
        (
            "lambda: {function: f, payload: '{{ event.v }}'}",
            json!({"function": "f", "payload": "\"x\""}),
        ),
        (
            "step_functions: {state_machine: m, input: {a: 1}}",
            json!({"state_machine": "m", "input": "{\"a\":1}"}),
        ),
        (
            "sqs: {queue: '{{ vars.queue }}'}",
            json!({"queue": "arn:q", "body": DEFAULT_BODY, "group": null}),
        ),
        (
            "sqs: {queue: q, body: '{{ event.v }}', group: '{{ 7 }}'}",
            json!({"queue": "q", "body": "x", "group": "7"}),
        ),
        (
            "sqs: {queue: q, body: [1], group: '{{ event.?g }}'}",
            json!({"queue": "q", "body": "[1]", "group": null}),
        ),
        (
            "eventbridge: {source: s, type: '{{ event.v }}'}",
            json!({"bus": null, "source": "s", "type": "x", "detail": DEFAULT_BODY}),
        ),
        (
            "eventbridge: {bus: b, source: s, type: t, detail: {}}",
            json!({"bus": "b", "source": "s", "type": "t", "detail": "{}"}),
        ),
    ] {
        assert_eq!(render(keys, json!("x")), Ok(want), "{keys}");
    }
    assert_contains(
        &render("eventbridge: {source: s, type: t, detail: '{{ event.v }}'}", json!(1))
            .unwrap_err(),
        "`detail` must give a map",
    );
    assert_contains(
        &render("eventbridge: {source: s, type: '{{ event.v }}'}", json!(null)).unwrap_err(),
        "`type` must give text",
    );
}

#[test]
fn a_calls_target_needs_only_vars() {
    for (keys, kind, want) in [
        ("sqs: {queue: '{{ vars.queue }}.fifo'}", "sqs", Some("arn:q.fifo")),
        ("eventbridge: {source: s, type: t}", "eventbridge", None),
        ("http: 'https://a.test'", "http", None),
    ] {
        let StepKind::Call(call) = action(keys) else { panic!() };
        let target = call.target().map(|target| target.render_text(&scope(json!(null))).unwrap());
        assert_eq!((call.kind(), target.as_deref()), (kind, want));
    }
}

#[test]
fn a_connection_takes_a_path_or_a_url() {
    let url = |keys: &str, value: Value| {
        render(&format!("http: {{connection: erp, {keys}}}"), value)
            .map(|mut call| call["url"].take())
    };
    for (keys, want) in [
        ("url: /orders", "/orders"),
        ("url: 'orders/{{ event.v }}'", "/orders/%2F%2Fb.test%2F%3F"),
        ("url: '/{{ event.v }}?a=1', query: {b: é}", "/%2F%2Fb.test%2F%3F?a=1&b=%C3%A9"),
        ("url: '/go?to=https://b.test'", "/go?to=https://b.test"),
        ("url: \"{{ '/' + vars.tenant }}/a\"", "/acme/a"),
        ("url: '{{ vars.api }}/a'", "https://api.example.com/v1/a"),
        ("url: 'https://a.test/a'", "https://a.test/a"),
    ] {
        assert_eq!(url(keys, json!("//b.test/?")), Ok(json!(want)), "{keys}");
    }
    for value in ["", ".."] {
        assert_contains(&url("url: '/{{ event.v }}/b.test'", json!(value)).unwrap_err(), "segment");
    }
    assert_contains(
        &url("url: \"{{ '//' + vars.tenant }}\"", json!(0)).unwrap_err(),
        "name a host",
    );
    assert_contains(
        &render("http: \"{{ event.v }}\"", json!("/a")).unwrap_err(),
        "must start with",
    );
    let StepKind::Call(call) = action("http: {connection: erp, url: /}") else { panic!() };
    assert_eq!(call.connection(), Some("erp"));
}

#[test]
fn attachments_stay_under_their_target() {
    let long = "é".repeat(150);
    for (to, value, target, want) in [
        ("s3://b", "", "s3://b/", "s3://b/"),
        ("s3://b/in", "", "s3://b/in", "s3://b/in"),
        ("s3://{{ vars.tenant }}", "", "s3://acme/", "s3://acme/"),
        (
            "{{ 's3://b/' + vars.tenant }}/{{ event.v }}",
            "a@b.c",
            "s3://b/acme/",
            "s3://b/acme/a@b.c",
        ),
        (
            "s3://b/in-{{ event.v }}/{{ vars.tenant }}",
            "../a\\b\n",
            "s3://b/in-",
            "s3://b/in-.._a_b_/acme",
        ),
        ("s3://b/{{ event.v }}/x", "..", "s3://b/", "s3://b/_/x"),
        ("s3://b/{{ event.v }}/x", "", "s3://b/", "s3://b/_/x"),
        ("s3://b/{{ event.v }}", &long, "s3://b/", &format!("s3://b/{}", &long[..200])),
    ] {
        let keys = format!("save_attachments: {{to: {}}}", json!(to));
        assert_eq!(
            render(&keys, json!(value)),
            Ok(json!({"id": null, "to": want, "pattern": null}))
        );
        let StepKind::Call(call) = action(&keys) else { panic!() };
        assert_eq!(call.kind(), "save_attachments");
        assert_eq!(call.target().unwrap().render_text(&scope(json!({}))).unwrap(), target);
    }
    assert_eq!(
        render(
            "save_attachments: {id: '{{ event.v }}', to: 's3://b/p', pattern: '*.pdf'}",
            json!(7)
        ),
        Ok(json!({"id": "7", "to": "s3://b/p", "pattern": "*.pdf"}))
    );
    for (to, value, cause) in [
        ("s3://b/{{ event.v }}", Value::Null, "gives null"),
        ("{{ vars.api }}/a", json!(0), "must start with `s3://`"),
        ("s3://{{ vars.queue }}/a", json!(0), "the bucket"),
        ("{{ 's3:/' }}/{{ event.v }}", json!("b"), "the bucket"),
    ] {
        let keys = format!("save_attachments: {{to: {}}}", json!(to));
        assert_contains(&render(&keys, value).unwrap_err(), cause);
    }
}
