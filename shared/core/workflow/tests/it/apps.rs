//! App and EventBridge triggers, the catalogue, and the `slack` step.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tripline_workflow::{OnResume, SourceKind, Start, StepKind, Trigger};

use crate::problems::{step, trigger};
use crate::{action, assert_contains, catalogue, parse, scope, with_trigger};

#[track_caller]
fn listener(keys: &str) -> Trigger {
    parse(&with_trigger(keys)).triggers.swap_remove("t").unwrap()
}

/// As text, so that the order of keys counts.
#[track_caller]
fn filter(keys: &str) -> String {
    json!(listener(keys).interest().unwrap().filter(&scope(Value::Null)).unwrap()).to_string()
}

#[test]
fn every_event_and_filter_of_the_catalogue_can_be_written() {
    let catalogue = catalogue();
    for app in catalogue.apps() {
        for event in &app.events {
            assert!(event.sample.as_object().is_some_and(|fields| !fields.is_empty()));
            for name in event.names() {
                assert_eq!(
                    catalogue.app_of(&name).map(|found| &found.name),
                    Some(&app.name),
                    "{name}"
                );
            }
            for chosen in 0..event.filters.len().max(1) {
                let written = event.filters.iter().enumerate();
                let written: Vec<String> = written
                    .filter(|(index, filter)| filter.required || *index == chosen)
                    .map(|(_, filter)| format!("{}: {}", filter.name, filter.example))
                    .collect();
                let object = if !app.arguments.is_empty() { ", object: Lead" } else { "" };
                let (name, written) = (&*event.name, written.join(", "));
                let keys =
                    format!("app: {{connection: c, event: {name}, filter: {{{written}}}{object}}}");
                let workflow = parse(&with_trigger(&keys));
                assert_eq!(json!(workflow.connections), json!({"c": [app.name]}));
                let trigger = &workflow.triggers["t"];
                let interest = trigger.interest().unwrap();
                assert_eq!((interest.app(), interest.event()), (&*app.name, name));
                assert_eq!((trigger.source.kind(), interest.connection()), ("app", Some("c")));
                assert_eq!(interest.is_polled(), matches!(trigger.source, SourceKind::Poll(_)));
            }
        }
    }
    let issues = catalogue.app_of("issues").and_then(|app| app.event("issues.closed"));
    assert_eq!(issues.unwrap().sample["action"], "opened");
    assert!(listener("poll: {feed: 'https://a.test'}").interest().is_none());
}

#[test]
fn a_filter_is_sorted_text() {
    assert_eq!(
        filter(
            "app: {connection: c, event: push, filter: {tag: 1.10, repository: '{{ vars.tenant }}/shop'}}"
        ),
        r#"{"repository":"acme/shop","tag":"1.10"}"#
    );
    assert_eq!(
        filter(
            "app: {connection: c, event: row.added, filter: {where: {b: 007, a: ''}, spreadsheet: s}}"
        ),
        r#"{"spreadsheet":"s","where":{"a":"","b":"007"}}"#
    );
    assert_eq!(filter("app: {connection: c, event: message}"), "{}");
    let blank = listener("app: {connection: c, event: message, filter: {user: \"{{ '' }}\"}}");
    let error = blank.interest().unwrap().filter(&scope(Value::Null)).unwrap_err();
    assert_contains(&error.to_string(), "`user` must give text that is not empty");
}

#[test]
fn a_polled_app_is_a_poll() {
    let poll = |keys: &str| match listener(&format!("app: {{connection: c, {keys}}}")).source {
        SourceKind::Poll(poll) => poll,
        other => panic!("{other:?}"),
    };
    for (keys, kind, seconds, on_resume) in [
        ("event: mail.received", "gmail", 600, OnResume::Skip),
        ("event: row.added, filter: {spreadsheet: s}", "sheets", 600, OnResume::Skip),
        ("event: record.created, object: Lead", "salesforce", 300, OnResume::CatchUp),
        ("event: mail.received, every: 1s, on_resume: catch_up", "gmail", 1, OnResume::CatchUp),
    ] {
        let poll = poll(keys);
        assert_eq!((poll.source.call.kind(), poll.source.call.connection()), (kind, Some("c")));
        assert_eq!(
            (poll.every.as_secs(), poll.start, poll.on_resume),
            (seconds, Start::Now, on_resume)
        );
    }
    let leads =
        poll("event: record.updated, object: Lead, fields: [Name, Owner.Email], every: 1m").source;
    assert_eq!(
        leads.render(&scope(Value::Null), &BTreeMap::new()).unwrap(),
        json!({"event": "record.updated", "filter": {"fields": ["Name", "Owner.Email"], "object": "Lead"}})
    );
    assert_eq!(leads.fingerprint, poll("object: Lead, event: record.updated").source.fingerprint);
    assert_ne!(leads.fingerprint, poll("object: Case, event: record.updated").source.fingerprint);
}

#[test]
fn app_mistakes() {
    let app = |keys: &str, message, help| {
        trigger(&format!("app: {{connection: c, {keys}}}"), message, help);
    };
    trigger("§app: {event: message}", "no `connection`", "");
    trigger("§app: {connection: c, event: push}", "needs the filter `repository`", "example/shop");
    trigger("§app: {connection: c, event: record.created}", "no `object`", "Opportunity");
    trigger(
        "app: {connection: c, event: message}, when: §request.method == 'x'",
        "only a webhook",
        "",
    );
    app("event: §issue.opened", "no app has the event", "`issues.opened`");
    app("event: §issues.exploded", "no app has the event", "`event.action`");
    app("event: §slack.message", "no app has the event", "just `message`");
    app("event: push, filter: {§repo: a/b}", "no filter `repo`", "`repository`");
    app("event: push, §repository: a/b", "is a filter", "inside `filter`");
    app("event: push, filter: {repository: §shop}", "an owner and a name", "");
    app("event: push, filter: {repository: a/b, branch: §[a, b]}", "one value", "`when`");
    app("event: push, §filter: {repository: a/b, branch: a, tag: b}", "both", "for each");
    app("event: issues, filter: {repository: a/b, §branch: a}", "no filter `branch`", "`label`");
    app(
        "event: message, filter: {user: '{{ §event.user }}'}",
        "cannot depend on `event`",
        "`vars`",
    );
    app("event: message, filter: {user: '{{ §secrets.S }}'}", "only in an HTTP request", "");
    app("event: message, filter: {§channel: }", "no value", "`#`");
    app("event: message, §every: 1m", "Slack sends its events", "remove");
    app("event: mail.received, §object: Lead", "for Salesforce", "");
    app("event: row.added, filter: {spreadsheet: s, where: §done}", "must be a map", "");
    app("event: record.created, object: Lead, filter: {§Name: a}", "no filter", "`when`");
    app("event: record.created, object: Lead, fields: '§Id, Name'", "not an API name", "as a list");
}

#[test]
fn an_eventbridge_trigger_has_a_bus_and_a_pattern() {
    let keys = "eventbridge: {pattern: {source: ['{{ vars.tenant }}'], detail: {n: [1, null, {numeric: ['>', 5]}]}}}";
    assert_eq!(
        filter(keys),
        r#"{"bus":"default","pattern":{"detail":{"n":[1,null,{"numeric":[">",5]}]},"source":["acme"]}}"#
    );
    assert_eq!(
        filter("eventbridge: {bus: '{{ vars.tenant }}', pattern: {$or: [{a: [x]}, {b: [y]}]}}"),
        r#"{"bus":"acme","pattern":{"$or":[{"a":["x"]},{"b":["y"]}]}}"#
    );
    let trigger = listener(keys);
    let interest = trigger.interest().unwrap();
    assert_eq!((trigger.source.kind(), interest.app()), ("eventbridge", "eventbridge"));
    assert_eq!((interest.connection(), interest.is_polled()), (None, false));
    let mut large = scope(Value::Null);
    large.set("vars", json!({"tenant": "x".repeat(4_096)}));
    assert_contains(&interest.filter(&large).unwrap_err().to_string(), "4,096");
}

#[test]
fn pattern_mistakes() {
    trigger("§eventbridge: {bus: b}", "no `pattern`", "aws.s3");
    for (pattern, message, help) in [
        ("§{}", "names a field", "aws.s3"),
        ("§aws.s3", "must be a map", ""),
        ("{detail: §{}}", "names a field", ""),
        ("{source: §aws.s3}", "must be in a list", "brackets"),
        ("{source: §[]}", "matches nothing", ""),
        ("{source: {prefix: §aws}}", "operator", "[{prefix: …}]"),
        ("{source: [{§prefx: aws}]}", "unknown operator", "`prefix`"),
        ("{source: [§[a]]}", "holds values", ""),
        ("{$or: §[{a: [b]}]}", "two or more", ""),
        ("{source: ['{{ §event.a }}']}", "cannot depend on `event`", ""),
        (&format!("§{{source: [{}]}}", "x".repeat(4_096)), "4,096", "split"),
    ] {
        trigger(&format!("eventbridge: {{pattern: {pattern}}}"), message, help);
    }
}

#[test]
fn values_stay_text_in_slack() {
    let post = |text: &str, value: Value| {
        let keys = format!("slack: {{connection: c, channel: '#a', text: '{text}'}}");
        let StepKind::Call(call) = action(&keys) else { panic!() };
        assert_eq!((call.kind(), call.connection()), ("slack", Some("c")));
        call.render(&scope(json!({"v": value})), &BTreeMap::new(), "{}")
    };
    assert_eq!(
        post("<!here> {{ event.v }}", json!("<!channel> &lt;")),
        Ok(json!({"channel": "#a", "text": "<!here> &lt;!channel&gt; &amp;lt;"}))
    );
    assert_eq!(post("{{ event.v }}", json!(["<@U1>"])).unwrap()["text"], r#"["&lt;@U1&gt;"]"#);
    assert_contains(&post("{{ event.v }}", json!("")).unwrap_err().to_string(), "not empty");
    step("§slack: {connection: c, channel: a}", "no `text`", "");
    step("slack: {connection: c, channel: a, text: '{{ §secrets.S }}'}", "only in an HTTP", "");
}
