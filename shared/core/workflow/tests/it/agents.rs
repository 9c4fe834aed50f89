//! File and hotkey triggers, commands, and folders to save to.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tripline_workflow::{Call, SourceKind, StepKind};

use crate::problems::{check, step, trigger};
use crate::{assert_contains, parse, scope, with_step, with_trigger};

#[track_caller]
fn source(keys: &str) -> SourceKind {
    parse(&with_trigger(keys)).triggers.swap_remove("t").unwrap().source
}

fn on_agent(keys: &str) -> String {
    with_step(keys) + "agent: pc\n"
}

#[track_caller]
fn call(keys: &str) -> Call {
    let mut workflow = parse(&on_agent(keys));
    assert_eq!(workflow.agent.as_deref(), Some("pc"));
    let StepKind::Call(call) = workflow.steps.remove(1).action else { panic!() };
    call
}

fn render(call: &Call, var: &str, value: Value) -> Result<Value, String> {
    let mut scope = scope(json!({"v": value}));
    scope.set("vars", json!({"v": var}));
    call.render(&scope, &BTreeMap::new(), "{\"a\": 1}").map_err(|error| error.to_string())
}

#[test]
fn a_file_trigger_has_defaults() {
    let read = |keys: &str| {
        let source = source(&format!("file: {{agent: pc, {keys}}}"));
        assert_eq!((source.kind(), source.agent()), ("file", Some("pc")));
        let SourceKind::File { folder, pattern, recursive, settle, .. } = source else { panic!() };
        let folder = folder.render_text(&scope(Value::Null)).unwrap();
        json!([folder, pattern, recursive, settle.as_secs()])
    };
    assert_eq!(read("folder: '/in/{{ vars.tenant }}'"), json!(["/in/acme", null, false, 2]));
    assert_eq!(
        read(r"folder: 'C:\in', pattern: '*.csv', recursive: true, settle: 0s"),
        json!([r"C:\in", "*.csv", true, 0])
    );
    trigger("§file: {folder: /in}", "no `agent`", "agent: local");
    trigger("file: {agent: pc, folder: '/{{ §event.a }}'}", "cannot depend on `event`", "`vars`");
    trigger("file: {agent: pc, folder: /in, pattern: '§**/*.csv'}", "file's name", "`recursive");
}

#[test]
fn a_combination_has_one_form() {
    for (written, code, shown) in [
        ("f9 + SHIFT+control", "Ctrl+Shift+F9", "Ctrl+Shift+F9"),
        ("cmd+alt+a", "Alt+Win+KeyA", "Alt+Win+A"),
        ("Alt+KeyF", "Alt+KeyF", "Alt+F"),
        ("Ctrl+1", "Ctrl+Digit1", "Ctrl+1"),
        ("Ctrl+/", "Ctrl+Slash", "Ctrl+Slash"),
        ("Win+up", "Win+ArrowUp", "Win+Up"),
        ("Shift+numpad5", "Shift+Numpad5", "Shift+Numpad5"),
        ("F24", "F24", "F24"),
        ("pause", "Pause", "Pause"),
        ("Print Screen", "PrintScreen", "PrintScreen"),
    ] {
        let source = source(&format!("hotkey: {{agent: pc, keys: '{written}'}}"));
        assert_eq!((source.kind(), source.agent()), ("hotkey", Some("pc")));
        let SourceKind::Hotkey { keys, .. } = source else { panic!() };
        assert_eq!([keys.code(), keys.to_string()], [code, shown]);
    }
}

#[test]
fn hotkey_mistakes() {
    for (keys, message, help) in [
        ("f", "needs Ctrl, Alt, Shift or Win", "`Ctrl+Alt+F`"),
        ("Space", "needs Ctrl", ""),
        ("Ctrl+Shift", "only modifiers", ""),
        ("Ctrl+A+B", "two keys", ""),
        ("Ctrl++", "a key is missing", "`Equal`"),
        ("Crtl+A", "unknown key `Crtl`", "`Ctrl`"),
        ("Ctrl-A", "unknown key", "`+`"),
        ("F25", "unknown key", "F24"),
        ("Ctrl+é", "unknown key", "A to Z"),
    ] {
        trigger(&format!("hotkey: {{agent: pc, keys: '§{keys}'}}"), message, help);
    }
    let file = "name: w\nsteps: []\ntriggers: {a: {hotkey: {agent: pc, keys: Ctrl+Alt+K}}}\n\
                checkpoints: {b: {hotkey: {agent: pc, keys: §alt+k+CTRL}}}";
    check(file, "`a` already has `Ctrl+Alt+K` on the agent `pc`", "another");
    parse(&file.replace("pc, keys: §", "mac, keys: "));
}

#[test]
fn each_value_is_one_argument() {
    let command = call(
        "command: ['{{ vars.v }}', '{{ event.v }}', 'x={{ event.v }}', 1.10, ''], timeout: 2h",
    );
    assert_eq!(command.kind(), "command");
    assert_eq!(
        render(&command, "my tool", json!("a b; 'c'")),
        Ok(
            json!({"argv": ["my tool", "a b; 'c'", "x=a b; 'c'", "1.10", ""], "stdin": "{\"a\": 1}", "env": null})
        )
    );
    assert_eq!(render(&command, "t", json!([1, 2])).unwrap()["argv"][1], "[1,2]");
    for (program, value, cause) in [
        ("t", Value::Null, "argument 1 is null"),
        ("t", json!("a\0"), "NUL"),
        ("", json!("a"), "program is empty"),
    ] {
        assert_contains(&render(&command, program, value).unwrap_err(), cause);
    }
}

#[test]
fn command_mistakes() {
    step("§command: [ls]", "names none", "`agent: NAME`");
    for (keys, message, help) in [
        ("command: §ls -l", "must be a list", "no shell"),
        ("command: §[]", "must be a list", ""),
        ("command: [ls, §[a]]", "must be text", ""),
        ("command: ['§/bin/{{ event.v }}']", "only on `vars`", "`if`"),
        ("command: [ls, '{{ §secrets.S }}']", "only in an HTTP request", ""),
        ("command: [ls], §agent: pc", "does not work on a step", "top of the file"),
    ] {
        check(&on_agent(keys), message, help);
    }
    let warns = |keys| parse(&on_agent(keys)).warnings.iter().any(|it| it.contains("as code"));
    assert!(warns("command: [/bin/sh, -c, 'cat {{ event.v }}']"));
    assert!(!warns("command: [sh, -c, 'cat \"$1\"', sh, '{{ event.v }}']"));
}

#[test]
fn a_value_is_one_name_in_a_folder() {
    let save = |to: &str| call(&format!("save_attachments: {{to: '{to}'}}"));
    for (to, var, value, want) in [
        ("/srv/mail", "", "", "/srv/mail"),
        ("/srv/{{ event.v }}/x", "", "../../etc", "/srv/.._.._etc/x"),
        (r"C:\mail\{{ event.v }}", "", r"D:\a?. ", r"C:\mail\D__a_._"),
        (r"\\nas\mail\{{ event.v }}", "", "..", r"\\nas\mail\_"),
        (r"{{ vars.v }}\{{ event.v }}", r"C:\in", "com1.txt", r"C:\in\_com1.txt"),
        ("{{ vars.v }}", r"C:\in\", "", r"C:\in\"),
        ("{{ vars.v }}/{{ event.v }}", "/in", "a:b", "/in/a_b"),
        ("{{ vars.v }}/{{ event.v }}", "s3://b", "a:b", "s3://b/a:b"),
    ] {
        assert_eq!(render(&save(to), var, json!(value)).unwrap()["to"], want);
    }
    let by_tenant = save("/srv/{{ vars.tenant }}/{{ event.v }}");
    assert_eq!(by_tenant.target().unwrap().render_text(&scope(json!({}))).unwrap(), "/srv/acme/");
    let from_var = "{{ vars.v }}/{{ event.v }}";
    assert_contains(&render(&save(from_var), "", json!("etc")).unwrap_err(), "start with a folder");
    let StepKind::Call(agentless) =
        crate::action(&format!("save_attachments: {{to: '{from_var}'}}"))
    else {
        panic!()
    };
    assert_contains(&render(&agentless, "/in", json!("a")).unwrap_err(), "needs an agent");
    for (to, message) in [
        ("{{ event.v }}/a", "only on `vars`"),
        ("C:{{ event.v }}", "only on `vars`"),
        (r"\\{{ event.v }}\share", "start with a folder"),
        ("s3:/bucket/a", "must start with `s3://`"),
        ("", "start with a folder"),
    ] {
        let place = if to.is_empty() { "§''".into() } else { format!("'§{to}'") };
        check(&on_agent(&format!("save_attachments: {{to: {place}}}")), message, "");
    }
}
