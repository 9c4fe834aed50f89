//! The model that a valid file gives.

use std::time::Duration;

use serde_json::{Value, json};
use tripline_workflow::*;

use crate::{action, assert_contains, parse, scope, try_parse, with_step, with_trigger};

const ORDERS: &str = r#"name: orders
inputs:
  region: {type: string, required: true}
  copies: {type: integer, default: 1}
  note:
triggers:
  new-order:
    webhook: {provider: github, secret: HOOK, types: [push]}
    id: [event.kind, event.ref]   # two fields
    when: event.total > 100
    inputs: {region: no}
  nightly:
    schedule:
      weekly: {on: [mon, thu], at: 09:30}
    inputs: {region: eu}
  by-hand:
    manual:
checkpoints:
  approved: {webhook: {}, key: event.orderNo}
steps:
  - name: ask
    on: [new-order]
    http:
      url: "{{ vars.erp }}/orders/{{ event.orderNo }}/review"
      headers: {Authorization: "Bearer {{ secrets.ERP }}"}
      sign: SIGNING
  - name: approval
    wait: {for: approved, key: event.orderNo}
  - name: report
    if: run.others == 0
    log: |
      {{ steps.approval.items }} {{ inputs.note }}
"#;

const DAY: Duration = Duration::from_secs(86_400);

#[track_caller]
fn trigger(keys: &str) -> Trigger {
    parse(&with_trigger(keys)).triggers["t"].clone()
}

#[test]
fn applies_the_defaults() {
    let workflow = parse(ORDERS);
    let kinds: Vec<_> = workflow
        .listeners()
        .map(|(name, trigger)| format!("{name}:{}", trigger.source.kind()))
        .collect();
    assert_eq!(
        kinds,
        ["new-order:webhook", "nightly:schedule", "by-hand:manual", "approved:webhook"]
    );
    assert_eq!(
        (workflow.announce, workflow.overlap.is_none(), workflow.warnings.len()),
        (Announce::Failed, true, 0)
    );

    let webhook = |name| match &workflow.listener(name).unwrap().source {
        SourceKind::Webhook(webhook) => (webhook.provider.clone(), webhook.respond),
        other => panic!("{other:?}"),
    };
    assert_eq!(webhook("new-order"), (Provider::Preset("github".into()), Respond::Accepted));
    assert_eq!(webhook("approved"), (Provider::Token, Respond::Decision));

    let trigger = &workflow.triggers["new-order"];
    assert_eq!((trigger.enabled, trigger.max_payload, trigger.remember), (true, 4 << 20, 30 * DAY));
    let StepKind::Wait(wait) = &workflow.steps[1].action else { panic!() };
    assert_eq!((wait.timeout, wait.on_timeout), (30 * DAY, OnError::Fail));
    assert_eq!((workflow.steps[0].retry, workflow.steps[0].on_error), (None, OnError::Fail));

    let retried = parse(&with_step("http: 'https://a.test', retry: {attempts: 3}")).steps[1].retry;
    assert_eq!(
        retried,
        Some(Retry { attempts: Some(3), delay: Duration::from_secs(1), ..Retry::default() })
    );
    let StepKind::Wait(wait) = action("wait: {for: plain}, timeout: 2d") else { panic!() };
    assert_eq!(wait.timeout, 2 * DAY);
}

#[test]
fn words_stay_words() {
    let workflow = parse(ORDERS);
    let SourceKind::Schedule(spec) = &workflow.triggers["nightly"].source else { panic!() };
    assert_eq!(json!(spec), json!({"weekly": {"on": ["mon", "thu"], "at": "09:30"}}));
    let inputs = trigger("manual: {}, inputs: {a: no, b: on, c: 007, d: 1.5, e: '1', f: true, g: ~, h: !!str 2, i: 18446744073709551615}").inputs;
    let want = json!({"a": "no", "b": "on", "c": "007", "d": 1.5, "e": "1", "f": true, "g": null, "h": "2", "i": u64::MAX});
    assert_eq!(Value::from(inputs), want);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("{:?}", parse(ORDERS));
    for saved in [
        format!("\u{feff}{ORDERS}"),
        ORDERS.replace('\n', "\r\n"),
        format!("---\n{ORDERS}...\n"),
        format!("# é\n---\n{ORDERS}---\n"),
    ] {
        assert_eq!(format!("{:?}", parse(&saved)), clean);
    }
}

#[test]
fn json_is_a_workflow_file() {
    let source = "{\n\t\"name\":\"w\",\n\t\"description\": \"\\ud83d\\ude00 \\/\",\n\t\"triggers\": {\"t\": {\"manual\": {}}},\n\t\"steps\": []\n}";
    assert_eq!(parse(source).description.as_deref(), Some("😀 /"));
}

#[test]
fn anchors_and_merges_repeat_a_trigger() {
    let workflow = parse(
        "name: w\nsteps: []\ntriggers:\n  a: &base {webhook: {}, title: A, id: event.id}\n  b: {<<: *base, title: B}\n  c: *base",
    );
    let seen: Vec<_> =
        workflow.triggers.values().map(|t| (t.title.as_deref().unwrap(), t.id.is_some())).collect();
    assert_eq!(seen, [("A", true), ("B", true), ("A", true)]);
}

#[test]
fn expressions_may_be_written_as_yaml_values() {
    let scope = scope(json!({"kind": "a", "ref": 7}));
    for id in [
        "[event.kind, event.ref]",
        "['event.kind', \"event.ref\"]",
        "'[event.kind, event.ref]'",
        "'{{ [event.kind, event.ref] }}'",
    ] {
        assert_eq!(
            trigger(&format!("webhook: {{}}, id: {id}")).id.unwrap().eval_key(&scope).unwrap(),
            r#"["a","7"]"#,
            "{id}"
        );
    }
    assert_eq!(trigger("webhook: {}, when: true").when.unwrap().eval_bool(&scope), Ok(true));
    let step = parse(&with_step("for_each: ['eu', 2, event.kind, {at: \"x\"}], log: '{{ item }}'"))
        .steps
        .remove(1);
    assert_eq!(step.for_each.unwrap().eval(&scope), Ok(json!(["eu", 2, "a", {"at": "x"}])));
}

#[test]
fn knows_what_the_file_reads() {
    let workflow = parse(ORDERS);
    assert_eq!(
        json!([workflow.vars, workflow.secrets]),
        json!([["erp"], ["ERP", "HOOK", "SIGNING"]])
    );
    let StepKind::Call(call) = &workflow.steps[0].action else { panic!() };
    assert_eq!(json!(call.secrets()), json!(["ERP", "SIGNING"]));
    for (path, want) in [
        (&["run", "others"][..], true),
        (&["run"], true),
        (&["run", "id"], false),
        (&["steps", "approval", "items", "x"], true),
        (&["event", "total"], false),
        (&["events"], false),
    ] {
        assert_eq!(workflow.steps_read(path), want, "{path:?}");
    }
    assert!(
        parse(&with_step("log: '{{ [run].map(r, r.others) }}'")).steps_read(&["run", "others"])
    );
    assert!(!parse(&with_step("log: '{{ [event].map(run, run.others) }}'")).steps_read(&["run"]));
}

#[test]
fn knows_what_a_trigger_reads_of_the_request() {
    for (keys, want) in [
        ("id: event.id", json!([])),
        ("id: request.body.id, modified: request.body.at", json!([["body", "at"], ["body", "id"]])),
        (
            "bucket: {wait: 1m, key: request.query.b}, overlap: {key: request.query.o}",
            json!([["query", "b"], ["query", "o"]]),
        ),
        (
            "when: \"request.headers['x-a'] == request.method\"",
            json!([["headers", "x-a"], ["method"]]),
        ),
        (
            "when: 'request.body.list[0].x == request.body.map[event.k].y'",
            json!([["body", "list"], ["body", "map"]]),
        ),
        ("when: 'has(request.body.a.b) && size(request.body.a) > 0'", json!([["body", "a"]])),
        ("when: 'size(request) > size(request.query)'", json!([[]])),
        ("enrich: {user: 'https://a.test/{{ request.query.?u }}'}", json!([["query", "u"]])),
    ] {
        assert_eq!(json!(trigger(&format!("webhook: {{}}, {keys}")).request_reads), want, "{keys}");
    }
}

#[test]
fn the_workflows_overlap_key_is_read_where_it_applies() {
    let workflow = parse(
        "name: w\nsteps: []\noverlap: {key: request.body.shop}\n\
         checkpoints: {c: {webhook: {}, key: request.body.id}}\n\
         triggers: {shared: {webhook: {}}, own: {webhook: {}, overlap: skip}}",
    );
    let reads: Vec<_> = workflow.listeners().map(|(_, trigger)| &trigger.request_reads).collect();
    assert_eq!(json!(reads), json!([[["body", "shop"]], [], [["body", "id"]]]));
}

#[test]
fn a_rate_alone_sets_no_limit() {
    for (written, policy, limit) in [
        ("latest", Policy::Latest, Some(1)),
        ("{key: event.id}", Policy::Queue, Some(1)),
        ("{rate: 10/1m}", Policy::Queue, None),
        ("{rate: 10/1m, policy: skip}", Policy::Skip, None),
        ("{rate: 10/1m, limit: 1000}", Policy::Queue, Some(1000)),
        ("{rate: 10/1m, policy: cancel}", Policy::Cancel, Some(1)),
    ] {
        let overlap = trigger(&format!("webhook: {{}}, overlap: {written}")).overlap.unwrap();
        assert_eq!((overlap.policy, overlap.limit), (policy, limit), "{written}");
    }
}

#[test]
fn resolves_inputs() {
    let workflow = parse(ORDERS);
    let resolve = |trigger: &str, supplied: Value| {
        workflow
            .resolve_inputs(&workflow.triggers[trigger], supplied.as_object().unwrap())
            .map(Value::from)
    };
    assert_eq!(resolve("nightly", json!({})), Ok(json!({"region": "eu", "copies": 1})));
    assert_eq!(
        resolve("nightly", json!({"region": "us", "copies": 2.0})),
        Ok(json!({"region": "us", "copies": 2}))
    );
    assert_eq!(
        resolve("nightly", json!({"region": null, "note": [1]})),
        Ok(json!({"region": "eu", "copies": 1, "note": [1]}))
    );
    assert_contains(&resolve("by-hand", json!({})).unwrap_err(), "`region` is required; supply it");
    assert_contains(
        &resolve("nightly", json!({"copies": 1.5})).unwrap_err(),
        "`copies` is a decimal; make it an integer",
    );
    assert_contains(
        &resolve("nightly", json!({"regoin": "us"})).unwrap_err(),
        "no input `regoin`; did you mean `region`?",
    );

    let open = parse(&with_trigger("manual: {}, inputs: {a: 1, b: 1}"));
    let resolved =
        open.resolve_inputs(&open.triggers["t"], json!({"b": 2, "c": 3}).as_object().unwrap());
    assert_eq!(resolved.map(Value::from), Ok(json!({"a": 1, "b": 2, "c": 3})));
}

#[test]
fn an_optional_input_that_is_left_out_reads_as_null() {
    let StepKind::Log(log) = &parse(ORDERS).steps[2].action else { panic!() };
    let mut scope = Scope::new();
    scope.set("inputs", json!({}));
    scope.set("steps", json!({"approval": {"items": []}}));
    assert_eq!(log.render_text(&scope).unwrap(), "[] null\n");
}

#[test]
fn warns_of_what_is_probably_not_meant() {
    for (source, want) in [
        (with_trigger("webhook: {}, id: \"'same'\""), "line 3: `id` is the same for every event"),
        (
            with_trigger("manual: {}, bucket: {wait: 1m}"),
            "`bucket` has no effect on a manual trigger",
        ),
        (with_trigger("webhook: {}, bucket: {wait: 1m, quiet: 1m}"), "`quiet` has no effect"),
        (
            with_trigger("webhook: {respond: result}, bucket: {wait: 1m}"),
            "no output to answer with",
        ),
        (
            with_trigger("webhook: {}, id: event.user.id, enrich: {user: 'https://a.test'}"),
            "before `enrich`",
        ),
        (
            with_trigger("webhook: {}, enrich: {user: {url: 'https://a.test', json: {}}}"),
            "GET with a body",
        ),
        (with_trigger("webhook: {}, select: [event.id]"), "start inside the event"),
        (with_trigger("webhook: {}, inputs: {a: '{{ event.id }}'}"), "passed on as text"),
        (with_step("end: {}"), "`last` never runs"),
        (with_step("wait: {for: plain}"), "no step waits for the checkpoint `keyed`"),
        (with_step("log: hi, retry: {}"), "`retry` has no effect on a `log` step"),
        (with_step("sqs: {queue: q, body: '{\"a\": \"{{ event.a }}\"}'}"), "looks like JSON"),
        ("name: w\ntriggers: {}\nsteps: []".into(), "no trigger"),
    ] {
        assert_contains(&parse(&source).warnings.join("\n"), want);
    }
}

#[test]
fn every_reference_in_the_schema_resolves() {
    let schema = crate::catalogue().schema().clone();
    let text = schema.to_string();
    let pointers: Vec<&str> =
        text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(pointers.contains(&"/$defs/Schedule"));
    for pointer in pointers {
        assert!(schema.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn the_model_can_cross_threads() {
    fn shareable<T: Send + Sync + std::fmt::Debug + Clone>(value: T) -> String {
        format!("{value:?}")
    }
    assert_contains(&shareable(parse(ORDERS)), "event.total > 100");
    assert_eq!(shareable(scope(json!("private"))), r#"{"event", "vars"}"#);
}

#[test]
fn the_manuals_whole_files_are_valid() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../docs/workflow-file.md"
    ))
    .unwrap();
    let blocks = manual.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let files: Vec<&str> = blocks.filter(|block| block.starts_with("name:")).collect();
    assert!(!files.is_empty());
    for file in files {
        assert_eq!(parse(file).warnings, [""; 0]);
    }
}

#[test]
fn what_was_pasted_into_a_file_is_named_as_the_cause() {
    let help = |source: &str| try_parse(source).unwrap_err().problems.remove(0).help.unwrap();
    assert!(help("name:\u{a0}w\nsteps: []\n").starts_with("line 1 has a no-break space"));
    assert!(help("// mine\n{\"name\": \"w\"}\n").starts_with("line 1 starts with `//`"));
}
