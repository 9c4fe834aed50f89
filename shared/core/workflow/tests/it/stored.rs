//! The texts that stored hashes are made from. If one changed, an upgrade would make a poll forget
//! what it has seen, or a trigger subscribe a second time.

use serde_json::{Value, json};
use tripline_workflow::SourceKind;

use crate::{parse, scope, with_trigger};

/// A trigger, its poll's fingerprint, and the parts of its subscription's id.
const TRIGGERS: &[(&str, &str, &str)] = &[
    (
        "poll: {http: 'https://a.test/{{poll.since}}', every: 1m}",
        r#"{"http":{"url":"https://a.test/{{poll.since}}"}}"#,
        "",
    ),
    (
        r#"poll: {http: {url: /a, connection: c, query: {b: "{{ poll.cursor }}", a: 1}, timeout: 9s, fail_when: response.body.bad}, next: {cursor: response.body.n}}"#,
        r#"{"http":{"connection":"c","next":{"cursor":"response.body.n"},"query":{"a":1,"b":"{{poll.cursor}}"},"url":"/a"}}"#,
        "",
    ),
    (
        "poll: {http: {next: {url: response.body.n}, url: 'https://a.test', json: {key: a, columns: b}, method: POST}}",
        r#"{"http":{"json":{"columns":"b","key":"a"},"method":"POST","next":{"url":"response.body.n"},"url":"https://a.test"}}"#,
        "",
    ),
    (
        "poll: {feed: {url: 'https://a.test/rss', headers: {x-key: '{{ secrets.S }}'}}, start: all}",
        r#"{"feed":{"headers":{"x-key":"{{secrets.S}}"},"url":"https://a.test/rss"}}"#,
        "",
    ),
    (
        "poll: {sql: {table: t, connection: c, key: id, columns: [id, a], updated: at}}",
        r#"{"sql":{"connection":"c","key":["id"],"table":"t","updated":"at"}}"#,
        "",
    ),
    (
        r#"poll: {sql: {connection: c, key: [a, b], created: at, query: "select * from t where at > {{poll.since}}\n"}}"#,
        r#"{"sql":{"connection":"c","created":"at","key":["a","b"],"query":"select * from t where at > {{poll.since}}"}}"#,
        "",
    ),
    ("poll: {mail: {connection: c}}", r#"{"mail":{"connection":"c"}}"#, ""),
    (
        "poll: {mail: {connection: c, folder: '{{ vars.tenant }}', filter: {subject: 007, from: a}}}",
        r#"{"mail":{"connection":"c","filter":{"from":"a","subject":"007"},"folder":"{{vars.tenant}}"}}"#,
        "",
    ),
    (
        "app: {connection: c, event: mail.received, filter: {to: a, from: b, label: L}, every: 1m, timeout: 5s}",
        r#"{"app":{"connection":"c","event":"mail.received","filter":{"from":"b","label":"L","to":"a"}}}"#,
        r#"["gmail","c","mail.received",{"from":"b","label":"L","to":"a"}]"#,
    ),
    (
        "app: {connection: c, event: row.added, filter: {where: {b: 1.10, a: ''}, key: Order, spreadsheet: s}}",
        r#"{"app":{"connection":"c","event":"row.added","filter":{"key":"Order","spreadsheet":"s","where":{"a":"","b":1.10}}}}"#,
        r#"["sheets","c","row.added",{"key":"Order","spreadsheet":"s","where":{"a":"","b":"1.10"}}]"#,
    ),
    (
        "app: {connection: c, event: record.updated, object: Lead, fields: Name, on_resume: skip}",
        r#"{"app":{"connection":"c","event":"record.updated","object":"Lead"}}"#,
        r#"["salesforce","c","record.updated",{"fields":["Name"],"object":"Lead"}]"#,
    ),
    (
        "app: {connection: c, event: record.created, fields: [Name, Owner.Email], object: '{{ vars.tenant }}'}",
        r#"{"app":{"connection":"c","event":"record.created","object":"{{vars.tenant}}"}}"#,
        r#"["salesforce","c","record.created",{"fields":["Name","Owner.Email"],"object":"acme"}]"#,
    ),
    (
        "app: {connection: c, event: issues.opened, filter: {sender: s, repository: a/b, label: 7}}",
        "",
        r#"["github","c","issues.opened",{"label":"7","repository":"a/b","sender":"s"}]"#,
    ),
    (
        "app: {connection: c, event: reaction, filter: {reaction: eyes, channel: '#a'}}",
        "",
        r##"["slack","c","reaction",{"channel":"#a","reaction":"eyes"}]"##,
    ),
    ("app: {connection: c, event: ticket.updated}", "", r#"["zendesk","c","ticket.updated",{}]"#),
    (
        "eventbridge: {pattern: {source: [aws.s3], detail: {z: [1], a: [{prefix: '{{ vars.tenant }}'}]}}}",
        "",
        r#"["eventbridge",null,"",{"bus":"default","pattern":{"detail":{"a":[{"prefix":"acme"}],"z":[1]},"source":["aws.s3"]}}]"#,
    ),
    (
        "eventbridge: {bus: '{{ vars.tenant }}', pattern: {source: [a]}}",
        "",
        r#"["eventbridge",null,"",{"bus":"acme","pattern":{"source":["a"]}}]"#,
    ),
];

#[test]
fn fingerprints_and_subscriptions_never_change() {
    for (keys, polled, subscribed) in TRIGGERS {
        let trigger = &parse(&with_trigger(keys)).triggers["t"];
        let fingerprint = match &trigger.source {
            SourceKind::Poll(poll) => &poll.source.fingerprint,
            _ => "",
        };
        let subscription = trigger.interest().map_or_else(String::new, |interest| {
            let filter = interest.filter(&scope(Value::Null)).unwrap();
            json!([interest.app(), interest.connection(), interest.event(), filter]).to_string()
        });
        assert_eq!((fingerprint, &*subscription), (*polled, *subscribed), "{keys}");
    }
}
