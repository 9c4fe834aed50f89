//! What expressions give, and how they fail.

use serde_json::{Value, json};
use tripline_workflow::Scope;

use crate::{assert_contains, expr, scope};

fn sample() -> Scope {
    scope(json!({
        "n": 3, "price": 2.5, "big": u64::MAX, "odd": 9_007_199_254_740_993_u64, "low": i64::MIN, "none": null,
        "name": "Zoë Ray", "at": "2027-03-14T02:30:00Z", "tags": ["b", "a"], "pattern": "^Zo",
        "lines": [{"sku": "x", "count": 2}, {"sku": "y", "count": 0}], "z-field": {"z": 1, "a": 2},
    }))
}

#[track_caller]
fn check(source: &str, want: Value) {
    assert_eq!(expr(source).eval(&sample()), Ok(want), "{source}");
}

#[track_caller]
fn check_error(source: &str, cause: &str) {
    let error = expr(source).eval(&sample()).expect_err(source).to_string();
    assert_contains(&error, source);
    assert_contains(&error, cause);
}

#[test]
fn integers_are_exact_and_mix_with_decimals() {
    check("event.n + 1", json!(4));
    check("event.n - 5", json!(-2));
    check("event.n + 1u", json!(4));
    check("event.n * event.price", json!(7.5));
    check("event.price - 1", json!(1.5));
    check("[7 / 2, 7 / 2.0, 7 % 2, -7 / 2]", json!([3, 3.5, 1, -3]));
    check(
        "[event.n == 3.0, event.n > 2.5, event.price < 3, 3u == 3, 3.0 in [event.n]]",
        json!([true; 5].to_vec()),
    );
    check("[event.big, event.big - 1, event.low]", json!([u64::MAX, u64::MAX - 1, i64::MIN]));
    check(
        "[event.big > -1, event.big == 18446744073709551615u, event.big < 1e20]",
        json!([true; 3].to_vec()),
    );
    check(
        "[event.odd == 9007199254740992, event.odd == 9007199254740992.0]",
        json!([false, false]),
    );
    check("event.big == 18446744073709551615 // a comment", json!(true));
    check("event.low == -9223372036854775808", json!(true));
    check("event.odd > 9007199254740992.0", json!(true));
    check(
        "[string(event.big), int('12'), int(2.9), double(event.n)]",
        json!([u64::MAX.to_string(), 12, 2, 3.0]),
    );
    check_error("event.big + 1", "does not fit in 64 bits");
    check_error("event.big * event.big", "does not fit in 64 bits");
    check_error("event.low - 1", "does not fit in 64 bits");
    check_error("event.n / 0", "divides by zero");
    check_error("event.price % 0.0", "divides by zero");
    check_error("1e308 * 10", "not finite");
}

#[test]
fn logic_outweighs_errors_as_cel_does() {
    check("event.nope || true", json!(true));
    check("event.nope && false", json!(false));
    check("false && event.nope", json!(false));
    check("event.n > 1 ? 'many' : event.nope", json!("many"));
    check("[0, 1].exists(x, 1 / x == 1)", json!(true));
    check("[0, 2].all(x, 1 / x == 1)", json!(false));
    check("!has(event.nope) && !(event.n < 0)", json!(true));
    check("event.n == '3'", json!(false));
    check_error("event.nope || false", "`event` has no field `nope`");
    check_error("[0, 1].all(x, 1 / x == 1)", "divides by zero");
    check_error("event.n && true", "true or false is needed, not a number");
    check_error("event.name > 3", "`>` does not work on a string and a number; convert");
}

#[test]
fn missing_fields_are_errors_unless_optional() {
    check(
        "[has(event.n), has(event.none), has(event.nope), has(event.none.x)]",
        json!([true, true, false, false]),
    );
    check("['z-field' in event, 'nope' in event]", json!([true, false]));
    check(
        "[event.?nope.deep.orValue(1), event.?n.orValue(1), event.tags[?5].orValue('')]",
        json!([1, 3, ""]),
    );
    check("[event.?nope, event.?nope.hasValue(), event.?n == 3]", json!([null, false, true]));
    check("[{?'a': event.?nope, ?'b': event.?n}, [?event.?nope]]", json!([{"b": 3}, []]));
    check_error("event.none.x", "`event.none` is null, so it has no field `x`");
    check_error("event.tags[2]", "has no element 2; its size is 2");
    check_error("event.tags[-1]", "has no element -1");
    check_error("run.id", "`run` has no value here");
}

#[test]
fn macros_and_maps_keep_their_order() {
    check("event.lines.map(l, l.sku)", json!(["x", "y"]));
    check("event.lines.map(l, l.count > 0, l.sku)", json!(["x"]));
    check("event.lines.filter(l, l.count == 0)", json!([{"sku": "y", "count": 0}]));
    check(
        "[[1, 2].exists_one(x, x > 1), [2, 2].exists_one(x, x > 1), [].all(x, false)]",
        json!([true, false, true]),
    );
    check("[1, 2].map(x, [10].map(y, x + y) + [3].map(x, x))", json!([[11, 3], [12, 3]]));
    check("event.tags.map(event, event + '!')", json!(["b!", "a!"]));
    check("event['z-field'].map(k, k) + {'y': 1, 'b': 2}.map(k, k)", json!(["z", "a", "y", "b"]));
    check("event['z-field'] == {'a': 2.0, 'z': 1}", json!(true));
    check("{3: 'three'}[event.n]", json!("three"));
    check_error("{'a': 1, 'a': 2}", "the key `a` twice");
    check_error("event.n.map(x, x)", "not a number");
}

#[test]
fn every_function_works() {
    check(
        "[size(event.name), event.tags.size(), size(event['z-field']), size(b'ab')]",
        json!([7, 2, 2, 2]),
    );
    check(
        "[type(1) == int, type('') == string, type(event.none) == null_type]",
        json!([true; 3].to_vec()),
    );
    check(
        "[uint('7'), bool('true'), string(1.5), string(bytes('é'))]",
        json!([7, true, "1.5", "é"]),
    );
    check(
        "[event.name.contains('ë'), event.name.startsWith('Z'), event.name.endsWith('Z')]",
        json!([true, true, false]),
    );
    check(
        r"[event.name.matches(event.pattern), matches('a1', r'^[\w-]\d\b'), '٣'.matches(r'\d')]",
        json!([true, true, false]),
    );
    check(
        "['aB'.lowerAscii(), 'aB'.upperAscii(), ' a '.trim(), 'abc'.charAt(1)]",
        json!(["ab", "AB", "a", "b"]),
    );
    check(
        "['aba'.indexOf('a', 1), 'aba'.lastIndexOf('b'), 'abc'.substring(1), 'abc'.substring(0, 1)]",
        json!([2, 1, "bc", "a"]),
    );
    check(
        "['a-b-c'.replace('-', '+'), 'a-b-c'.replace('-', '', 1), 'a,b'.split(',')]",
        json!(["a+b+c", "ab-c", ["a", "b"]]),
    );
    check("[event.tags.join(), [1, 'a'].join(', ')]", json!(["ba", "1, a"]));
    check("[event.?n.value(), event.?nope.or(event.?n)]", json!([3, 3]));
    check(
        "[math.abs(-2), math.ceil(1.2), math.floor(1.8), math.round(1.5), math.round(2)]",
        json!([2, 2.0, 1.0, 2.0, 2]),
    );
    check(
        "[base64.encode(b'hi'), string(base64.decode('aGk=')), b'hi']",
        json!(["aGk=", "hi", "aGk="]),
    );
    check(
        "[timestamp(event.at) + duration('90m'), duration('90m')]",
        json!(["2027-03-14T04:00:00Z", "5400s"]),
    );
    check(
        "timestamp(event.at) - timestamp('2027-03-14T03:00:00+01:00') > duration('29m')",
        json!(true),
    );
    check("timestamp(event.at) == timestamp('2027-03-14T03:30:00+01:00')", json!(true));
    check(
        "[timestamp(event.at)].map(t, [t.getFullYear(), t.getMonth(), t.getDate(), t.getDayOfMonth(), t.getDayOfWeek(), \
         t.getDayOfYear(), t.getHours('Europe/Berlin'), t.getMinutes(), t.getSeconds(), t.getMilliseconds()])[0]",
        json!([2027, 2, 14, 13, 0, 72, 3, 30, 0, 0]),
    );
    check_error("timestamp(event.name)", "`timestamp` failed");
    check_error("event.n.trim()", "`trim` does not work on a number");
    check_error("event.tags.contains('a')", "`value in list`");
    check_error("event.name.matches('(' + event.name)", "not a usable pattern");
}

#[test]
fn typed_evaluations_name_what_they_got() {
    assert_eq!(expr("event.n > 2").eval_bool(&sample()), Ok(true));
    assert_eq!(expr("event.tags").eval_list(&sample()), Ok(vec![json!("b"), json!("a")]));
    assert_contains(
        &expr("event.name").eval_bool(&sample()).unwrap_err().to_string(),
        "not a string",
    );
    assert_contains(
        &expr("event.none").eval_list(&sample()).unwrap_err().to_string(),
        "null, not a list",
    );
}

fn key(id: &str) -> Option<String> {
    let mut scope = Scope::new();
    scope.set_json("event", format!(r#"{{"id": {id}}}"#).into());
    expr("event.id").eval_key(&scope).ok()
}

#[test]
fn keys_are_canonical() {
    for (id, want) in [
        ("1", "1"),
        ("1.0", "1"),
        ("1e0", "1"),
        ("\"1\"", "1"),
        ("-0.0", "0"),
        ("1.5", "1.5"),
        ("true", "true"),
        ("9007199254740993", "9007199254740993"),
        ("18446744073709551615", "18446744073709551615"),
        ("18446744073709551616", "18446744073709551616"),
        ("\"{A-17}\"", "{A-17}"),
        (r#"[1, "a", ""]"#, r#"["1","a",""]"#),
        (r#"{"b": 1.0, "a": [2]}"#, r#"{"a":["2"],"b":"1"}"#),
    ] {
        assert_eq!(key(id).as_deref(), Some(want), "{id}");
    }
    for id in ["null", "\"\"", "[]", "{}", "[1, null]", r#"{"a": null}"#, "1.8446744073709552e19"] {
        assert_eq!(key(id), None, "{id}");
    }
    let distinct = [
        r#"["ab","c"]"#,
        r#"["a","bc"]"#,
        r#"["a\",\"bc"]"#,
        r#""[\"a\",\"bc\"]""#,
        r#"[["a","bc"]]"#,
        r#""abc""#,
    ];
    let keys: std::collections::BTreeSet<String> =
        distinct.iter().map(|id| key(id).unwrap()).collect();
    assert_eq!(keys.len(), distinct.len());
}

#[test]
fn json_text_is_parsed_only_when_read() {
    let mut scope = sample();
    scope.set_json("events", "not JSON".into());
    assert_eq!(expr("event.n > 0 || size(events) > 0").eval(&scope), Ok(json!(true)));
    assert_contains(
        &expr("size(events)").eval(&scope).unwrap_err().to_string(),
        "not readable as JSON",
    );

    let mut clone = scope.clone();
    clone.set("event", json!({"n": 9}));
    assert_eq!([&scope, &clone].map(|scope| expr("event.n").eval(scope).unwrap()), [3, 9]);
}

#[test]
fn errors_are_short_and_harmless() {
    let scope = scope(json!({"key": format!("\u{1b}[2J\n{}", "k".repeat(10_000))}));
    for source in
        [format!("event[event.key] == '{}'", "x".repeat(3_000)), "duration(event.key)".into()]
    {
        let error = expr(&source).eval(&scope).unwrap_err().to_string();
        assert!(error.chars().count() < 500 && !error.contains(char::is_control), "{error:?}");
    }
}

/// Within one numeric type, where this crate means to be plain CEL, the `cel` crate's interpreter is the oracle.
#[test]
fn agrees_with_the_cel_interpreter() {
    fn generate(random: &mut fastrand::Rng, kind: char, depth: u8) -> String {
        let forms: &[&str] = match (kind, depth) {
            ('I', 0) => &["0", "1", "2", "-3", "7"],
            ('B', 0) => &["true", "false"],
            ('L', 0) => &["[0]", "[1, 2]", "[2, 0, 1]"],
            ('I', _) => &[
                "(I + I)",
                "I - I",
                "I * I",
                "(I / I)",
                "I % I",
                "(B ? I : I)",
                "size(L)",
                "L[I]",
                "-(I)",
            ],
            ('B', _) => &[
                "I < I",
                "I >= I",
                "(I == I)",
                "(L != L)",
                "(B && B)",
                "B || B",
                "!(B)",
                "(I in L)",
                "L.all(x, 2 / x > I)",
                "L.exists(x, 2 / x == I)",
                "L.exists_one(x, x < I)",
            ],
            _ => &[
                "[I, I]",
                "(L + L)",
                "L.map(x, x * I)",
                "L.filter(x, x > I)",
                "L.map(x, x != I, x + I)",
            ],
        };
        let form = forms[random.usize(..forms.len())];
        let mut expand = |c| match c {
            'I' | 'B' | 'L' => {
                let depth = random.u8(..depth);
                generate(random, c, depth)
            }
            _ => c.to_string(),
        };
        form.chars().map(&mut expand).collect()
    }
    let mut random = fastrand::Rng::with_seed(1);
    let context = cel::Context::default();
    let parser = || cel::parser::PrattParser::new();
    let mut values = 0;
    for round in 0..1_500 {
        let source = generate(&mut random, ['I', 'B', 'L'][round % 3], 4);
        let theirs = context.resolve(&parser().parse(&source).unwrap()).ok();
        let ours = expr(&source).eval(&Scope::new()).ok();
        let ours = ours
            .map(|value| context.resolve(&parser().parse(&value.to_string()).unwrap()).unwrap());
        assert_eq!(ours, theirs, "{source}");
        values += usize::from(ours.is_some());
    }
    assert!(values > 750, "only {values} expressions had a value");
}

#[test]
fn a_missing_field_is_told_from_other_failures() {
    let scope = scope(json!({"page": {}, "none": null, "list": [], "zero": 0}));
    for (source, is_missing) in [
        ("event.next", true),
        ("event.paging.next", true),
        ("string(event.page['next']) + 'x'", true),
        ("event.a || event.b", true),
        ("event.a || 1 / event.zero > 0", false),
        ("(event.a || true) ? 1 / event.zero : 0", false),
        ("event.none.next", false),
        ("event.list[0]", false),
        ("inputs.next", false),
    ] {
        let error = expr(source).eval(&scope).unwrap_err();
        assert_eq!(error.is_missing_field(), is_missing, "{error}");
    }
}
