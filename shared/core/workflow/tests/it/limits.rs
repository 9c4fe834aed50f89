//! Both sides of each limit, and input that must be refused rather than crash or hang.

use serde_json::{Value, json};
use tripline_workflow::{MAX_FILE_BYTES, StepKind};

use crate::{
    action, assert_contains, expr, parse, scope, try_bare_expr, try_expr, try_parse, with_step,
    with_trigger,
};

/// Half of what a worker thread has, which leaves the rest to the caller.
fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(1 << 20).spawn(test).unwrap().join().unwrap();
}

#[track_caller]
fn refused(source: &str, cause: &str) {
    assert_contains(&try_parse(source).map(drop).unwrap_err().to_string(), cause);
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn a_file_has_at_most_256_kb_1000_triggers_and_200_steps() {
    let file = |triggers: usize, steps: usize| {
        let trigger = |n| {
            format!(
                "  t{n}: {{webhook: {{}}, id: event.id{n}, when: event.name.matches('^a{n}')}}\n"
            )
        };
        let step = |n| format!("- {{name: s{n}, on: t{n}, log: '{{{{ event.id }}}}'}}\n");
        let (triggers, steps): (String, String) =
            ((0..triggers).map(trigger).collect(), (0..steps).map(step).collect());
        format!("name: w\ntriggers:\n{triggers}steps:\n{steps}")
    };
    let full = file(1_000, 200);
    let full = format!("{full}{}", "#".repeat(MAX_FILE_BYTES - full.len()));
    let workflow = parse(&full);
    assert_eq!((workflow.triggers.len(), workflow.steps.len()), (1_000, 200));
    refused(&format!("{full}#"), "256 KB");
    refused(&file(1_001, 1), "1,000 triggers");
    refused(&file(201, 201), "200 steps");
}

#[test]
fn a_file_of_mistakes_gets_a_hundred_problems() {
    let source = with_step(&format!("log: hi, on: [{}]", "nope, ".repeat(30_000)));
    assert_eq!(try_parse(&source).unwrap_err().problems.len(), 100);
}

#[test]
fn yaml_nests_64_deep() {
    on_a_small_stack(|| {
        // The file, `steps`, the step and `end` are four levels.
        let output = |depth, core: &str| {
            with_step(&format!("end: {{output: {}}}", nest("{a: ", core, "}", depth)))
        };
        let deepest = format!("'{{{{ {} }}}}'", nest("[", &nest("1 + ", "1", "", 90), "]", 32));
        let StepKind::End { output: template } =
            parse(&output(60, &deepest)).steps.remove(1).action
        else {
            panic!()
        };
        assert_contains(&template.unwrap().render_text(&scope(json!({}))).unwrap(), "[91]");
        refused(&output(61, "1"), "more than 64 deep");
        refused(&"[".repeat(200_000), "more than 64 deep");
        refused(&"- ".repeat(100_000), "more than 64 deep");
        refused(
            &format!("a: &a {}\nb: {}", nest("[", "1", "]", 40), nest("[", "*a", "]", 40)),
            "more than 64 deep",
        );
    });
}

#[test]
fn an_alias_bomb_is_refused() {
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    refused(&format!("a0: &a0 x\n{}", (0..30).map(level).collect::<String>()), "aliases expand");
    refused(
        &format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000)),
        "aliases expand",
    );
}

#[test]
fn an_expression_has_at_most_4_kb_and_nests_32_deep() {
    let long = |bytes: usize| format!("event.a == '{}'", "x".repeat(bytes - 13));
    assert!(try_bare_expr(&long(4_096)).is_ok());
    assert_contains(&try_bare_expr(&long(4_097)).unwrap_err().to_string(), "4 KB");
    assert!(try_bare_expr(&nest("(", "event.a", ")", 32)).is_ok());
    assert_contains(
        &try_bare_expr(&nest("(", "event.a", ")", 33)).unwrap_err().to_string(),
        "more than 32 deep",
    );
    let choices = (0..200).map(|n| format!("event.a == {n}")).collect::<Vec<_>>().join(" || ");
    assert_eq!(expr(&choices).eval_bool(&scope(json!({"a": 199}))), Ok(true));
}

#[test]
fn no_shape_of_expression_overflows_the_stack() {
    on_a_small_stack(|| {
        let shapes = [
            ("(", "1", ")"),
            ("[", "1", "]"),
            ("{1:", "1", "}"),
            ("dyn(", "1", ")"),
            ("event[", "1", "]"),
            ("[1].map(x,", "x", ")"),
            ("[1].all(x,true&&!(1>1+1*-", "1", "))"),
            ("(true&&true&&true&&true&&false||false||false||", "true", ")"),
            ("", "1", "+1"),
            ("", "1", "<1"),
            ("", "event", ".a"),
            ("", "event", ".?a"),
            ("", "event", "[0]"),
            ("", "''", ".trim()"),
            ("", "[1]", ".map(x,[[[[x]]]])"),
            ("", "[1]", ".map(x,[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[x]]]]]]]]]]]]]]]]]]]]]]]]]]]]]])"),
            ("", "[1]", ".filter(x,true)"),
            ("", "true", "&&true"),
            ("false?1:", "1", ""),
            ("!-", "1", ""),
            ("a.", "a{}", ""),
        ];
        let scope = scope(json!({}));
        for (open, core, close) in shapes {
            let most = 4_000 / (open.len() + close.len());
            let mut accepted = 0;
            for depth in (1..=most).filter(|depth| *depth < 140 || *depth == most) {
                let source = nest(open, core, close, depth);
                for source in [format!("({source}).size()"), source] {
                    // Refused, failed and evaluated are all fine here; an overflow would end the process.
                    accepted +=
                        usize::from(try_expr(&source).map(|expr| expr.eval(&scope)).is_ok());
                }
            }
            assert!(accepted > 10 || core == "a{}", "{open}{core}{close}");
        }
        let pattern = format!("event.a.matches('{}')", nest("(", "a", ")*", 1_000));
        assert_contains(&try_expr(&pattern).unwrap_err().to_string(), "not a usable pattern");
    });
}

#[test]
fn work_is_bounded() {
    let scope =
        scope(json!({"list": (0..10_000).collect::<Vec<_>>(), "text": "a".repeat(1 << 20)}));
    for source in [
        "event.list.all(a, event.list.all(b, true))".to_owned(),
        "event.list.exists(a, event.list.exists(b, event.nope)) || true".to_owned(),
        "event.list.map(a, -1 in event.list)".to_owned(),
        "event.list.map(a, event.text)".to_owned(),
        "event.list.map(a, event.list + event.list)".to_owned(),
        "event.list.map(a, event.text + 'a').size()".to_owned(),
        "event.list.join(event.text)".to_owned(),
        "event.text.replace('a', event.text)".to_owned(),
        "event.text.indexOf(event.text.substring(500000) + 'b')".to_owned(),
        format!("['ab']{}", ".map(x, x + x)".repeat(40)),
        format!("[1]{}", ".map(x, [x, x])".repeat(40)),
    ] {
        assert_contains(
            &expr(&source).eval(&scope).map(drop).expect_err(&source).to_string(),
            "too much work",
        );
    }
    let StepKind::Log(log) = action(&format!("log: '{}'", "{{ event.text }}".repeat(1_000))) else {
        panic!()
    };
    assert_contains(&log.render(&scope).map(drop).unwrap_err().to_string(), "too much work");
}

#[test]
fn the_largest_bucket_is_within_the_bound() {
    let item = |n: usize| json!({"id": n, "kind": "order", "text": "a".repeat(3_300)});
    let mut scope = scope(json!({}));
    scope.set("events", (0..10_000).map(item).collect::<Value>());
    let source = "events.filter(e, e.kind.upperAscii() == 'ORDER' && e.id % 2 >= 0 && !e.text.contains('b'))";
    assert_eq!(expr(source).eval_list(&scope).map(|items| items.len()), Ok(10_000));
}

#[test]
fn a_costly_jsonpath_is_refused() {
    on_a_small_stack(|| {
        let file = |path: &str| with_trigger(&format!("webhook: {{}}, items: '{path}'"));
        parse(&file(&format!("${}", nest("[?@", "", "]", 8))));
        parse(&file(&format!("$[?{}]", nest("(", "@.a", ")", 7))));
        refused(&file(&format!("${}", nest("[?@", "", "]", 9))), "more than 8 deep");
        refused(&file(&format!("$[?{}]", nest("(", "@.a", ")", 400))), "more than 8 deep");
        refused(&file(&format!("${}", ".a".repeat(600))), "1 KB");
        refused(&file("$..*..*..*"), "`..` more than 2");
        refused(&file(&format!("${}", "[0,0]".repeat(7))), "64 combinations");
        refused(&file("$[?$[*].a]"), "single value");
    });
}

#[test]
fn damaged_files_and_expressions_never_panic() {
    let file = with_step(
        "on: [t], for_each: 'event[\"é\"].map(x, x.?a[0] + \"😀\")', retry: {delay: 1h30m}, \
         http: {url: 'https://a.test/{{ item }}?{{ secrets.S }}', json: &a {b: \"{{ steps['first-step'] }}\"}, query: *a}",
    ) + "inputs: {a: {type: string}}\noverlap: {rate: 1/1m, key: [event.a]}";
    parse(&file);
    let mut random = fastrand::Rng::with_seed(3);
    let alphabet: Vec<char> = "{}[]()'\"\\:,.-?!*&#|>`\n\r\t\0 rb0é😀\u{feff}".chars().collect();
    let mut refused = 0;
    for _ in 0..3_000 {
        let mut chars: Vec<char> = file.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..chars.len());
            chars.splice(
                at..at + random.usize(..2),
                random.bool().then(|| alphabet[random.usize(..alphabet.len())]),
            );
        }
        let damaged: String = chars.into_iter().collect();
        if let Err(invalid) = try_parse(&damaged) {
            assert_contains(&invalid.render("f.yaml", &damaged), "f.yaml:");
            refused += 1;
        }
    }
    assert!((1_000..3_000).contains(&refused), "{refused}");

    let words = [
        "event.a",
        "1",
        "-9223372036854775808",
        "18446744073709551615u",
        "1e308",
        "'é😀'",
        "''",
        "b'\\xff'",
        "null",
        "[]",
        "int",
        "duration('1e99h')",
        "duration('-1e99h')",
        "timestamp('9999-12-31T23:59:59Z')",
        "timestamp('0001-01-01T00:00:00Z')",
        "'+99:99'",
    ];
    let forms = [
        "@ + #",
        "@ - #",
        "@ * #",
        "@ / #",
        "@ % #",
        "@ < #",
        "-(@)",
        "(@)[#]",
        "int(@)",
        "uint(@)",
        "string(@)",
        "timestamp(@)",
        "duration(@)",
        "math.abs(@)",
        "math.round(@)",
        "(@).getHours(#)",
        "(@).getDayOfYear()",
        "(@).getMilliseconds()",
        "(@).charAt(#)",
        "(@).substring(#)",
        "(@).lastIndexOf('', #)",
        "(@).indexOf('', #)",
        "(@).split('', #)",
        "(@).replace('', 'x', #)",
    ];
    let scope = scope(json!({"a": i64::MAX}));
    for form in forms {
        for (a, b) in words.iter().flat_map(|a| {
            words.iter().take(if form.contains('#') { 99 } else { 1 }).map(move |b| (a, b))
        }) {
            let source = form.replace('@', a).replace('#', b);
            if let Err(error) = expr(&source).eval(&scope) {
                assert_contains(&error.to_string(), &source);
            }
        }
    }
}
