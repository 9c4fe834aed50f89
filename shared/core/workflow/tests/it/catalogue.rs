//! A description with a mistake is refused, and the error names the mistake.

use tripline_workflow::Catalogue;
use tripline_workflow::catalogue::{Description, Hooks};
use tripline_workflow::syntax::CheckHook;

use crate::assert_contains;

#[test]
fn mistakes_in_a_description() {
    let app = |keys: &str| {
        format!(
            "{{connections: [{{name: a, title: A, fields: [], sign_ins: {{}}}}], app: {{{keys}}}}}"
        )
    };
    for (yaml, want) in [
        ("[a]".into(), "must be a YAML map"),
        ("actions: [{name: a, argumnets: []}]".into(), "unknown field `argumnets`"),
        ("actions: [{name: a, arguments: [{name: b, type: txt}]}]".into(), "unknown variant `txt`"),
        ("actions: [{name: log}]".into(), "the key `log` is taken"),
        ("actions: [{name: slack}]".into(), "the key `slack` is taken"),
        ("actions: [{name: mail}]".into(), "another `mail`; set `definition`"),
        (
            "connections: [{name: imap, title: A, fields: [], sign_ins: {}}]".into(),
            "`imap` is described twice",
        ),
        ("connections: [{name: a, title: A, fields: [tokn], sign_ins: {}}]".into(), "tokn"),
        ("app: {poll: {}}".into(), "needs a kind of connection"),
        (app(""), "either `push` or `poll`"),
        (app("push: {preset: github}"), "the hook `select`"),
        (app("poll: {events: []}"), "unknown field `events`"),
        (
            app("poll: {}, events: [{name: push, description: a, filters: [], sample: {}}]"),
            "`push` is described twice",
        ),
    ] {
        let yaml: String = yaml;
        let added = Description::read(&yaml, Hooks::default()).and_then(|read| {
            Catalogue::new([tripline_connectors::descriptions(), vec![read]].concat())
        });
        assert_contains(&added.map(drop).unwrap_err(), want);
    }
    let checks: &[(_, CheckHook)] = &[("a.c", |_, _, _| None)];
    let read = Description::read("actions: [{name: a}]", Hooks { checks, ..Hooks::default() });
    assert_eq!(read.unwrap_err(), "`a.c` is not described");
}
