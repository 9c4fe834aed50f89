//! Damaged files and values are refused with a problem that can be shown, or else can be used.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tripline_test_fuzz::fuzz_text;
use tripline_workflow::{Rate, Scope, SourceKind, StepKind, format_duration, parse_duration};

use crate::{scope, try_parse, with_step, with_trigger};

const FILES: [&str; 3] = [
    r#"name: orders
description: |
  Two lines,
  "quoted".
inputs: {region: {type: string, default: eu}}
overlap: {policy: queue, key: event.name, limit: 2, rate: 10/1m, max_wait: 1h}
triggers:
  new-order: &order
    webhook: {provider: github, secret: HOOK, types: [push]}
    items: $.lines[?@.count > 0]
    id: event.sku # a comment
    when: event.count > 100
    select: [sku, count]
    bucket: {size: 10, wait: 5m, quiet: 30s}
  again: *order
  nightly:
    schedule: {daily: "02:30", timezone: Europe/Berlin}
checkpoints:
  approved: {webhook: {}, key: event.n}
steps:
  - name: ask
    on: [new-order]
    retry: {attempts: 3, delay: 2s}
    http:
      url: "{{ vars.api }}/orders/{{ event.name }}"
      headers: {Authorization: "Bearer {{ secrets.KEY }}"}
      json: {text: '{{ event.n }} left', all: ["{{ event }}", 1.5, null]}
  - name: approval
    wait: {for: approved, key: event.n, timeout: 2d}
"#,
    "name: polls
agent: desk
triggers:
  api: {poll: {every: 1m, http: {url: 'https://example.com/a?c={{ poll.cursor }}'}, next: {cursor: response.body.next}}}
  rows: {poll: {sql: {connection: db, table: shop.orders, key: id, updated: at}}}
  inbox: {poll: {mail: {connection: box, filter: {from: a@example.com}}}}
  pushed: {app: {connection: hub, event: push, filter: {repository: a/b}}}
  bus: {eventbridge: {pattern: {source: [aws.s3]}}}
  files: {file: {agent: desk, folder: /in, pattern: '*.pdf', settle: 2s}}
steps:
- {name: each, for_each: event.tags, command: [echo, '{{ item }}']}
- {name: queue, sqs: {queue: '{{ vars.queue }}', body: '{{ steps.each }}'}}
- {name: save, save_attachments: {to: 's3://bucket/{{ event.name }}'}}
",
    r#"{"name": "j", "triggers": {"t": {"manual": {}}}, "steps": [{"name": "s", "log": "\u00e9"}]}"#,
];

fn event() -> Value {
    json!({
        "n": 3, "price": 2.5, "big": u64::MAX, "low": i64::MIN, "name": "Zoë Ray", "tags": ["b", "a"],
        "at": "2027-03-14T02:30:00Z", "lines": [{"sku": "x", "count": 2}, {"sku": "y", "count": 0}],
    })
}

/// Checks a file, and then either shows its problems or uses all that can be used with no engine.
fn is_usable(source: &str) -> bool {
    let workflow = match try_parse(source) {
        Ok(workflow) => workflow,
        Err(invalid) => {
            assert!(!invalid.problems.is_empty());
            assert!(invalid.problems.iter().all(|it| it.line > 0 && !it.message.is_empty()));
            assert!(!invalid.render("fuzz.yaml", source).is_empty());
            return false;
        }
    };
    let mut scope: Scope = scope(event());
    scope.set("poll", json!({"latest": 7, "since": "2027-03-14T02:30:00Z", "cursor": null}));
    let secrets = BTreeMap::from([("KEY".to_owned(), "hidden".to_owned())]);
    for (_, trigger) in workflow.listeners() {
        let _ = trigger.items.as_ref().map(|path| path.split(&event()).len());
        let _ = trigger.select.as_ref().map(|selection| selection.apply(&event()));
        match &trigger.source {
            SourceKind::Poll(poll) => drop(poll.source.render(&scope, &secrets)),
            SourceKind::Hotkey { keys, .. } => assert!(!keys.code().is_empty()),
            _ => {}
        }
    }
    for step in &workflow.steps {
        let _ = step.condition.as_ref().map(|condition| condition.eval(&scope));
        match &step.action {
            StepKind::Log(template) => drop(template.render(&scope)),
            StepKind::Call(call) => drop(call.render(&scope, &secrets, "{}")),
            _ => {}
        }
    }
    true
}

/// Fuzzes the text at the `§` of a file that is otherwise sound.
fn fuzz_within(name: &str, file: &str, samples: &[&str]) {
    fuzz_text(name, samples, 300, |text| is_usable(&file.replace('§', &json!(text).to_string())));
}

#[test]
fn files() {
    fuzz_text("workflow files", &FILES, 300, is_usable);
}

#[test]
fn expressions() {
    let samples = [
        "event.n * event.price - 1u > event.big % 7 || event.low / -1 == 0x10",
        "event.lines.filter(l, l.count > 0).map(l, l.sku + 'é\\n')[0] in ['x', r\"y\"]",
        "has(event.name) ? event.name.matches('^Z.*[a-z]$') : size(event['tags']) == 2",
        "timestamp(event.at) + duration('90m') > timestamp('2027-01-01T00:00:00+01:00')",
        "{'a': [int('12'), double(event.n), string(1e3)]}.a.exists(x, x != null) // why",
        "event.name.substring(1, 3).startsWith('o') && !event.name.split(' ')[1].contains('a')",
    ];
    fuzz_within("expressions", &with_step("log: hi, if: §"), &samples);
}

#[test]
fn templates() {
    let texts = ["a {{ event.name }} b {{ {'k': '}}'}.k }}", "{{ event.lines }}", "{{ '{{' }} é"];
    fuzz_within("templates", &with_step("log: §"), &texts);
    let urls =
        ["{{ vars.api }}/a/{{ event.name }}?q={{ event.n }}", "https://example.com:8443/%20"];
    fuzz_within("templates in addresses", &with_step("http: {url: §}"), &urls);
}

#[test]
fn sql() {
    let samples = [
        "select * from t where a > {{ poll.latest }} and b = 'it''s' -- it's\norder by \"a\"",
        "select $x$ ' $x$, `b`, [c] from t /* c */ where at > '{{ poll.since }}' and d = N'é\\'",
    ];
    fuzz_within("SQL", &with_trigger("poll: {sql: {connection: c, query: §}}"), &samples);
}

#[test]
fn paths() {
    let samples =
        ["$.lines[?@.count > 0 && match(@.sku, 'x')]", "$..tags[0, -1]", "$['lines'][1:]"];
    fuzz_within("items", &with_trigger("webhook: {}, items: §"), &samples);
}

#[test]
fn hotkeys() {
    let samples = ["Ctrl+Shift+F9", "alt + win + k", "Pause"];
    fuzz_within("hotkeys", &with_trigger("hotkey: {agent: a, keys: §}"), &samples);
}

#[test]
fn units() {
    fuzz_within("sizes", &with_trigger("webhook: {}, max_payload: §"), &["100KB", "4 mb", "512B"]);
    fuzz_text("durations", &["1h30m", "500ms", "2d 3s"], 5000, |text| {
        let read_back = |it: &_| assert_eq!(parse_duration(&format_duration(*it)), Ok(*it));
        parse_duration(text).inspect(read_back).is_ok()
    });
    fuzz_text("rates", &["10/1m", "3 / s"], 5000, |text| {
        text.parse().inspect(|it: &Rate| assert_eq!(it.to_string().parse(), Ok(*it))).is_ok()
    });
}
