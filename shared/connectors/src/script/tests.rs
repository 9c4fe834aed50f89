use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tripline_ports::ScriptCall;

use super::engine::{check, run};

fn within(limit: Duration, source: &str, event: &str) -> Result<String, String> {
    let event: Value = serde_json::from_str(event).unwrap();
    let call = ScriptCall {
        source: source.into(),
        variables: vec![("event", Arc::new(event))],
        steps: Some(vec![("look-up".into(), Arc::new(json!({"rows": Vec::from_iter(0..100)})))]),
        chance: Some(("2027-01-04T09:00:00Z".parse().unwrap(), 7)),
        workflow: String::new(),
    };
    run(&call, limit)
}

fn given(source: &str, event: &str) -> Result<String, String> {
    within(Duration::from_secs(60), source, event)
}

#[test]
fn values_pass_through_as_they_are() {
    let event = r#"{"id":9007199254740993,"wide":-123456789012345678901234567890,"n":1.5,"__proto__":{"a":[null,"é\u0000"]}}"#;
    assert_eq!(given("return event", event).unwrap(), event);
    assert_eq!(
        given("return JSON.stringify([event.id + 1n])", event).unwrap(),
        r#""[9007199254740994]""#
    );
    assert_eq!(
        given("return steps['look-up'].rows.pop() + steps['look-up'].rows.length", "0").unwrap(),
        "198"
    );
    assert_eq!(
        given("steps['look-up'].rows = 1; return steps", "0").unwrap(),
        r#"{"look-up":{"rows":1}}"#
    );
    let search = "const part = '.[\\n'.repeat(999); return ('x'.repeat(9000) + part).indexOf(part)";
    assert_eq!(given(search, "0").unwrap(), "9000");
    assert_eq!(given("const item = 1", "0").unwrap(), "null");
    assert_eq!(
        given("return '\\ud800'", "0").map(|it| serde_json::from_str::<Value>(&it).is_ok()),
        Ok(true)
    );
}

#[test]
fn time_and_chance_come_from_the_engine() {
    let source =
        "return [new Date(), Date.now(), new Date(0), new Date() instanceof Date, Math.random()]";
    let returned = given(source, "0").unwrap();
    let times = r#"["2027-01-04T09:00:00.000Z",1799053200000,"1970-01-01T00:00:00.000Z",true,0."#;
    assert!(returned.starts_with(times), "{returned}");
    assert_eq!(given(source, "0").unwrap(), returned);
}

#[test]
fn a_failure_names_its_cause() {
    for (source, words) in [
        ("const a = 1;\nreturn event.none.deeper", "at line 2: TypeError"),
        ("throw new Error('no stock')", "no stock"),
        ("return {total: 0 / 0}", "NaN as total"),
        ("return new Map()", "the script failed: TypeError: it returned a Map"),
        ("const a = [1];\nreturn a.sort(1)", "at line 2"),
        ("throw {code: 5}", r#"{"code":5}"#),
        ("return {'$serde_json::private::Number': '1'}", "reserved"),
        ("return (async () => 1)()", "a Promise"),
        ("const a = {}; a.a = a; return a", "circular"),
        ("return (1234.5).toLocaleString('en-US')", "no locales"),
        ("let a = []; for (let n = 0; n < 100; n++) a = [a]; return a", "nested"),
        ("return 'x'.repeat(5e6)", "4 MB"),
        (
            "return [typeof fetch, typeof require, typeof std, typeof os].map(it => none[it])",
            "none is not defined",
        ),
        ("const f = () => f() + 1; return f()", "stack"),
        (
            "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length, new Uint8Array(1e6))",
            "64 MB",
        ),
        ("let all = null; for (;;) all = [all, {}, {}, {}]", "64 MB"),
    ] {
        let failure = given(source, "{}").unwrap_err();
        assert!(failure.contains(words), "{source}: {failure}");
    }
}

#[test]
fn a_script_that_never_ends_is_stopped() {
    for source in [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {}",
        "return /^(a+)+$/.test('a'.repeat(64) + '!')",
        "return Array.prototype.indexOf.call({length: 2 ** 53}, 1)",
        "const all = new Array(1e6); for (;;) try { all.reverse() } catch {}",
        "return 'a'.repeat(2e6).includes('a'.repeat(1e5) + 'b')",
        "throw {toString() { for (;;) {} }}",
    ] {
        let failure = within(Duration::from_millis(50), source, "{}").unwrap_err();
        assert!(
            failure.contains("longer than the limit") || source.starts_with("throw"),
            "{source}: {failure}"
        );
    }
}

#[test]
fn a_list_that_could_never_be_held_is_refused_at_once() {
    for call in ["reverse()", "join('')", "sort()", "slice()", "shift()", "flat()", "concat(1)"] {
        let source = format!("return new Array(2 ** 32 - 1).{call}");
        let failure = within(Duration::from_secs(60), &source, "{}").unwrap_err();
        assert!(failure.contains("64 MB"), "{source}: {failure}");
    }
}

#[test]
fn a_syntax_error_is_placed_and_nothing_is_run() {
    let source = "const a = 1;\nconst b = a +* 2;\nreturn b";
    let mistake = check(source).unwrap_err();
    assert_eq!(source[..mistake.offset].lines().count(), 2, "{}", mistake.message);
    assert!(check("for (;;) {}").is_ok() && check("}); for (;;) {} (function () {").is_ok());
    assert!(check("return (1").is_err() && check(&"(".repeat(100_000)).is_err());
}
