//! What a poll's settings come to, and what each source's reader is given.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tripline_workflow::{NextPage, OnResume, Poll, SourceKind, Start};

use crate::{assert_contains, parse, scope, with_trigger};

const SINCE: &str = "2027-03-14T01:30:00Z";

#[track_caller]
fn poll(keys: &str) -> Poll {
    let mut workflow = parse(&with_trigger(&format!("poll: {{{keys}}}")));
    let SourceKind::Poll(poll) = workflow.triggers.swap_remove("t").unwrap().source else {
        panic!()
    };
    poll
}

#[track_caller]
fn render(keys: &str) -> Result<Value, String> {
    let mut scope = scope(Value::Null);
    scope.set("poll", json!({"since": SINCE, "now": "later", "since_unix": 7, "latest": "x'; --", "cursor": null}));
    let secrets = BTreeMap::from([("S".into(), "hush".into())]);
    poll(keys).source.render(&scope, &secrets).map_err(|error| error.to_string())
}

#[test]
fn each_source_has_its_defaults() {
    for (keys, kind, connection, start, on_resume) in [
        ("http: 'https://a.test'", "http", None, Start::Now, OnResume::Skip),
        ("feed: {url: /rss, connection: c}", "feed", Some("c"), Start::Now, OnResume::Skip),
        ("sql: {connection: c, table: t}", "sql", Some("c"), Start::Now, OnResume::CatchUp),
        ("mail: {connection: c}", "mail", Some("c"), Start::All, OnResume::CatchUp),
    ] {
        let Poll { every, schedule, lookback, source, .. } = poll(keys);
        assert_eq!((source.call.kind(), source.call.connection()), (kind, connection));
        assert_eq!((poll(keys).start, poll(keys).on_resume), (start, on_resume), "{keys}");
        assert_eq!((every.as_secs(), lookback.as_secs()), (300, 3_600));
        assert!(schedule.is_none() && source.call.timeout().is_none() && source.next.is_none());
    }
}

#[test]
fn written_settings_win() {
    let mail = poll("mail: {connection: c}, every: 1s, lookback: 0s, start: now, on_resume: skip");
    assert_eq!((mail.every.as_secs(), mail.lookback), (1, Duration::ZERO));
    assert_eq!((mail.start, mail.on_resume), (Start::Now, OnResume::Skip));
    assert!(poll("feed: 'https://a.test', schedule: {daily: '09:30'}").schedule.is_some());
    for keys in [
        "http: {url: 'https://a.test', timeout: 5m}",
        "http: 'https://a.test', timeout: 5m",
        "sql: {connection: c, table: t}, timeout: 5m",
    ] {
        assert_eq!(poll(keys).source.call.timeout(), Some(Duration::from_secs(300)), "{keys}");
    }
}

#[test]
fn the_workflow_lists_what_its_polls_and_requests_name() {
    let workflow = parse(
        "name: w\n\
         triggers:\n  \
           a: {poll: {sql: {connection: db, table: '{{ vars.table }}'}}, enrich: {e: {connection: erp, url: /e}}}\n  \
           b: {poll: {http: 'https://a.test/{{ secrets.S }}'}}\n\
         checkpoints: {c: {poll: {mail: {connection: box}}, key: event.subject}}\n\
         steps: [{name: s, http: {connection: erp, url: /s}}, {name: w, wait: {for: c, key: event.id}}]\n",
    );
    assert_eq!(
        json!(workflow.connections),
        json!({"box": ["imap"], "db": ["postgres", "mysql", "sqlserver"], "erp": ["http"]})
    );
    assert_eq!(json!([workflow.vars, workflow.secrets]), json!([["table"], ["S"]]));
    assert_eq!(workflow.triggers["a"].enrich["e"].connection(), Some("erp"));
    assert_eq!(workflow.checkpoints["c"].source.kind(), "poll");
    let SourceKind::Poll(poll) = &workflow.triggers["b"].source else { panic!() };
    assert_eq!(poll.source.call.secrets(), &workflow.secrets);
    assert_eq!(workflow.warnings, [""; 0]);
}

#[test]
fn a_request_is_a_get_with_no_body() {
    let want = json!({
        "method": "GET", "url": "https://a.test/?since=2027-03-14T01%3A30%3A00Z",
        "headers": [["x-key", "hush"]], "body": null, "sign": null, "confidential": true,
    });
    let request = "{url: 'https://a.test', headers: {X-Key: '{{ secrets.S }}'}, \
                   query: {since: '{{ poll.since }}', after: '{{ poll.cursor }}'}}";
    assert_eq!(render(&format!("http: {request}")).unwrap(), want);
    assert_eq!(render(&format!("feed: {request}")).unwrap(), want);
    assert_eq!(render("http: {url: 'https://a.test', method: POST}").unwrap()["body"], Value::Null);
}

#[test]
fn next_reads_the_response_from_either_place() {
    let mut scope = scope(Value::Null);
    scope.set("response", json!({"status": 200, "headers": {"x-next": "u"}, "body": {"next": 2}}));
    let beside =
        poll("http: 'https://a.test?p={{ poll.cursor }}', next: {cursor: response.body.next}");
    let Some(NextPage::Cursor(cursor)) = &beside.source.next else { panic!() };
    assert_eq!(cursor.eval(&scope), Ok(json!(2)));
    let inside = poll("http: {url: 'https://a.test', next: {url: \"response.headers['x-next']\"}}");
    let Some(NextPage::Url(url)) = &inside.source.next else { panic!() };
    assert_eq!(url.eval(&scope), Ok(json!("u")));
    let idle = parse(&with_trigger("poll: {http: 'https://a.test?p={{ poll.cursor }}'}"));
    assert_contains(&idle.warnings.concat(), "always null");
}

#[test]
fn tables_and_mailboxes() {
    assert_eq!(
        render(
            "sql: {connection: c, table: '{{ vars.tenant }}.orders', columns: [id, total], key: id, updated: at}"
        ),
        Ok(json!({
            "table": "acme.orders", "columns": ["id", "total"], "key": ["id"],
            "created": null, "updated": "at", "query": null,
        }))
    );
    assert_eq!(
        render("sql: {connection: c, query: select 1, key: [a, b], created: at}"),
        Ok(json!({
            "table": null, "columns": [], "key": ["a", "b"], "created": "at", "updated": null,
            "query": {"parts": ["select 1"], "params": []},
        }))
    );
    assert_eq!(
        render("sql: {connection: c, table: t, columns: '*'}").unwrap()["columns"],
        json!([])
    );
    assert_contains(
        &render("sql: {connection: c, table: '{{ null }}'}").unwrap_err(),
        "`table` must give",
    );
    assert_eq!(
        render("mail: {connection: c}"),
        Ok(json!({"folder": "INBOX", "from": null, "subject": null}))
    );
    assert_eq!(
        render(
            "mail: {connection: c, folder: In/New, filter: {from: '{{ vars.tenant }}', subject: 007}}"
        ),
        Ok(json!({"folder": "In/New", "from": "acme", "subject": "007"}))
    );
}

#[track_caller]
fn query(text: &str) -> Value {
    render(&format!("sql: {{connection: c, query: {}}}", json!(text))).unwrap()["query"].take()
}

/// `§` is a template in `written`, and a parameter in `want`.
#[track_caller]
fn check_query(written: &str, want: &str) {
    let query = query(&written.replace('§', "{{ poll.latest }}"));
    let params = vec![json!({"value": "x'; --", "time": false}); want.matches('§').count()];
    assert_eq!(query, json!({"parts": want.split('§').collect::<Vec<_>>(), "params": params}));
}

#[test]
fn a_querys_templates_are_parameters() {
    for same in [
        "§",
        "a > § and b in (§,§)",
        "a = 'it''s' and b = § and c = ''",
        "a = 'C:\\' and é = §::text",
        "\"it's\" = § and `it's` = §",
        "-- it's\n/* it's */ a = §",
        "a = '--' and b = $$it's$$ and c = $x$ $$ ' $x$ and d$e$ = any(array[§])",
    ] {
        check_query(same, same);
    }
    check_query("a > '§' and b = '§'", "a > § and b = §");
    check_query("a = N'§' or a like'§'or b in ('§','§')", "a = § or a like § or b in (§,§)");
    check_query("a = 1 -- or a = '§'\nand b = § /* § */", "a = 1 -- or a = ' '\nand b = § /*   */");
}

#[test]
fn only_a_bare_time_is_bound_as_one() {
    let query = query(
        "{{ poll.since }} '{{poll.now}}' {{ poll.since + '' }} {{ poll.since_unix }} {{ poll.cursor }}",
    );
    let want = json!([
        {"value": SINCE, "time": true}, {"value": "later", "time": true}, {"value": SINCE, "time": false},
        {"value": 7, "time": false}, {"value": null, "time": false},
    ]);
    assert_eq!(query["params"], want);
}

#[test]
fn a_fingerprint_changes_only_with_the_source() {
    let groups: &[&[&str]] = &[
        &[
            "http: 'https://a.test/{{ poll.since }}'",
            "http: {timeout: 9s, url: \"https://a.test/{{poll.since}}\"}, every: 1m, lookback: 2h, start: all",
        ],
        &["feed: 'https://a.test/{{ poll.since }}'"],
        &["http: 'https://a.test/{{ poll.now }}'"],
        &[
            "http: {url: /a, connection: c, query: {a: 1, b: 2}}",
            "http: {query: {b: 2, a: 1}, # why\n      connection: c, url: /a}",
        ],
        &["http: {url: /a, connection: d, query: {a: 1, b: 2}}"],
        &["http: {url: /a, connection: c, query: {a: 1, b: 2, timeout: 3}}"],
        &["http: 'https://a.test'"],
        &[
            "http: 'https://a.test', next: {url: response.body.n}",
            "http: {next: {url: response.body.n}, url: 'https://a.test'}",
        ],
        &[
            "sql: {connection: c, table: t, key: id}",
            "sql: {key: [id], columns: [id, a], table: t, connection: c}, timeout: 1m",
        ],
        &["sql: {connection: c, table: t, key: id, updated: at}"],
        &["mail: {connection: c}"],
        &["mail: {connection: c, filter: {from: a}}"],
    ];
    let prints = groups.iter().enumerate().flat_map(|(group, forms)| {
        forms.iter().map(move |keys| (group, poll(keys).source.fingerprint.to_owned()))
    });
    let prints: Vec<_> = prints.collect();
    for (group, print) in &prints {
        for (other_group, other) in &prints {
            assert_eq!(group == other_group, print == other, "{print}\n{other}");
        }
    }
}
