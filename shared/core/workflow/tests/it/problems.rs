//! What a mistake in a file is told: its place, its cause and its cure.

use tripline_workflow::Problem;

use crate::{assert_contains, try_parse, with_step, with_trigger};

/// `§` marks where the file's one problem is.
#[track_caller]
pub fn check(marked: &str, message: &str, help: &str) {
    let before = marked.split('§').next().unwrap();
    let place =
        (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().chars().count() + 1);
    let source = marked.replace('§', "");
    let invalid = try_parse(&source).expect_err(marked);
    let [problem] = invalid.problems.as_slice() else { panic!("{marked}\n{invalid}") };
    assert_contains(&problem.message, message);
    assert_contains(problem.help.as_deref().unwrap_or_default(), help);
    assert_eq!((problem.line, problem.column), place, "{marked}\n{invalid}");
}

#[track_caller]
pub fn trigger(keys: &str, message: &str, help: &str) {
    let file = with_trigger(keys);
    check(&if keys.contains('§') { file } else { file.replace("  t:", "  §t:") }, message, help);
}

#[track_caller]
pub fn step(keys: &str, message: &str, help: &str) {
    check(&with_step(keys), message, help);
}

/// A file with `lines` added to its trigger, in block style.
fn block(lines: &str) -> String {
    format!("name: w\nsteps: []\ntriggers:\n  t:\n    webhook:\n    {lines}\n")
}

#[test]
fn yaml_mistakes() {
    check("§", "the file is empty", "tripline init");
    check("§# nothing\n", "the file is empty", "");
    check("§- a\n", "must be a map", "name: …");
    check(
        "name: w\ntriggers: {}\nsteps: []\n---\n§name: x\n",
        "more than one YAML document",
        "one workflow in each",
    );
    check(
        "name: w\ntriggers: {}\n§name: x\nsteps: []\n",
        "`name` is written twice",
        "remove or rename",
    );
    check(&block("when: §!event.done"), "as a tag", "quotes");
    check(&block("when: event.a ? true §: false"), "not valid YAML", "put quotes around");
    check(&block("title: {§{ event.id }}"), "map used as a key", "\"{{ event.id }}\"");
    check(&block("title: &a [§*a]"), "inside the value", "");
    check(&block("<<: §3"), "merges only maps", "");
    check(&block("§when:"), "`when` has no value", "remove the key");
    check("name: w\ntriggers:\n\t§t: {}", "not valid YAML", "spaces");
}

#[test]
fn workflow_mistakes() {
    let rest = "triggers: {t: {manual: {}}}\nsteps: []\n";
    check(&format!("§{rest}"), "the workflow has no `name`", "name: orders");
    check(&format!("name: §My Orders\n{rest}"), "not a valid name", "`my-orders`");
    check(&format!("name: §{}\n{rest}", "a".repeat(65)), "not a valid name", "up to 64");
    check("name: w\ntriggers: {}\n§stpes: []", "unknown key `stpes`", "did you mean `steps`?");
    check("name: w\nsteps: []\ntriggers:\n  §- webhook: {}", "must be a map", "no `-`");
    check("name: w\nsteps: []\ntriggers: {§New: {manual: {}}}", "not a valid name", "`new`");
    check(&format!("name: w\n{rest}announce: §al"), "cannot be `al`", "did you mean `all`?");
    check(&format!("name: w\n{rest}agent: §My PC"), "not a valid name", "`my-pc`");
    check(
        &format!("name: w\n{rest}checkpoints: {{§t: {{webhook: {{}}}}}}"),
        "both a trigger and a checkpoint",
        "rename",
    );
    for key in ["bucket", "overlap", "inputs", "manual"] {
        check(
            &format!("name: w\n{rest}checkpoints: {{c: {{webhook: {{}}, §{key}: {{}}}}}}"),
            "does not work on a checkpoint",
            "",
        );
    }
    check(
        &format!("name: w\n{rest}checkpoints: {{c: {{webhook: {{respond: §result}}}}}}"),
        "no result",
        "decision",
    );
}

#[test]
fn input_mistakes() {
    let file = |inputs: &str, keys: &str| format!("{}inputs: {{{inputs}}}", with_trigger(keys));
    check(&file("a: {type: §strng}", "manual: {}"), "cannot be `strng`", "`string`");
    check(
        &file("a: {type: number, default: §x}", "manual: {}"),
        "`a` is a string; make it a number",
        "",
    );
    check(&file("a: {required: §yes}", "manual: {}"), "true or false", "are words");
    check(&file("§'a b': {}", "manual: {}"), "not a valid name", "");
    check(&file("a: {type: list}", "manual: {}, inputs: {a: §1}"), "make it a list", "");
    check(&file("region: {}", "manual: {}, inputs: {§regoin: 1}"), "no input `regoin`", "`region`");
    check(
        &file("region: {}", "webhook: {}, when: inputs.§regoin == 1"),
        "no input `regoin`",
        "`region`",
    );
    check(
        &file("a: {required: true}", "webhook: {}").replace("  t:", "  §t:"),
        "required input `a`",
        "`default`",
    );
    assert!(try_parse(&file("a: {required: true}", "webhook: {}, enabled: false")).is_ok());
}

#[test]
fn trigger_mistakes() {
    trigger("title: x", "has no source", "`webhook`");
    trigger("webhook: {}, §manual: {}", "cannot be combined", "one source");
    trigger("§webhok: {}", "unknown key `webhok`", "did you mean `webhook`?");
    trigger("§cron: '* * * * *'", "unknown key `cron`", "inside `schedule`");
    trigger("webhook: {§when: 'true'}", "unknown key `when`", "move it out");
    trigger("webhook: {}, §if: 'true'", "unknown key `if`", "did you mean `when`?");
    trigger("webhook: {}, §key: event.id", "only checkpoints", "`id`");
    trigger("webhook: {provider: §githb, secret: S}", "unknown provider", "`github`");
    trigger("§webhook: {provider: github}", "no `secret`", "secret: ");
    trigger("webhook: {secret: '§{{ secrets.S }}'}", "name of a secret", "just NAME");
    trigger("webhook: {provider: none, §secret: S}", "would not be used", "");
    trigger("webhook: {§types: [push]}", "needs a provider", "`when`");
    trigger("webhook: {}, max_payload: §5MB", "from 1B to 4MB", "");
    trigger("webhook: {}, max_payload: §big", "not a size", "");
    trigger("webhook: {}, remember: §30", "not a duration", "");
    trigger("webhook: {}, expect: §0s", "longer than zero", "");
    trigger("webhook: {}, items: §orders", "not a JSONPath", "`$.orders`");
    trigger("webhook: {}, select: [a, §b..c]", "not a dotted path", "");
    trigger("webhook: {}, select: '§a, b'", "not a dotted path", "[id, lines.sku]");
    trigger("webhook: {}, select: §[]", "empty list", "");
}

#[test]
fn schedule_mistakes() {
    trigger("schedule: {daily: 09:30, §timezon: UTC}", "unknown key `timezon`", "`timezone`");
    trigger("schedule: {daily: 09:30, timezone: §Mars/Base}", "Mars/Base", "");
    trigger("schedule: {cron: '§61 * * * *'}", "61", "");
    trigger("schedule: {every: §5}", "5", "");
    trigger("schedule: {§weekly: {on: mon}}", "no `at`", "09:30");
    trigger("schedule: {daily: 09:30, interval: §two}", "`interval` cannot be read", "");
    trigger("schedule: §daily", "must be a map", "cron: …");
    trigger("schedule: {every: 5m}, when: §request.method == 'GET'", "only a webhook", "");
}

#[test]
fn flow_mistakes() {
    trigger("webhook: {}, §bucket: {size: 5}", "never close", "wait: 2h");
    trigger("webhook: {}, bucket: {size: §0, wait: 1h}", "from 1 to 10000", "");
    trigger("webhook: {}, bucket: {size: §10001, wait: 1h}", "from 1 to 10000", "");
    trigger("webhook: {}, overlap: §qeue", "cannot be `qeue`", "`queue`");
    trigger("webhook: {}, overlap: {limit: §1001}", "from 1 to 1000", "");
    trigger("webhook: {}, overlap: {rate: §10}", "not a rate", "");
    trigger("webhook: {}, overlap: {policy: skip, §max_wait: 1h}", "no run waits", "queue");
    trigger("webhook: {}, overlap: {key: §orders}", "unknown name `orders`", "\"'orders'\"");
}

#[test]
fn expression_mistakes() {
    check(&block("when: event.stage == §Hire"), "unknown name `Hire`", "put it in quotes: 'Hire'");
    check(
        &block("when: \"event.é == 1\"").replace('é', "§é"),
        "stray character",
        "event['the name']",
    );
    check(&block("when: 'event.a == ''é Hire'' || event.b == §Hire'"), "unknown name `Hire`", "");
    check(
        &block("when: >\n      event.a > 1 &&\n      §evnt.b"),
        "unknown name `evnt`",
        "did you mean `event`?",
    );
    check(&block("when: event.a §= 1"), "not valid", "`==`");
    check(&block("when: event.a §and event.b"), "not valid", "`&&`");
    check(&block("when: event.a >§"), "not valid", "");
    check(&block("when: event.a == §'x"), "unfinished string", "close the quotes");
    check(&block("when: event.a == §True"), "unknown name", "`true`");
    check(&block("when: §yes"), "unknown name `yes`", "");
    check(&block("when: §5"), "true or false is needed", "");
    check(&block("when: §[event.a, event.b]"), "one condition", "`&&`");
    check(&block("id: order-§{{ event.id }}"), "an expression already", "leave out the braces");
    check(&block("id: §$.id"), "stray character", "`event.id`");
    check(&block("id: event.§in"), "not valid", "event['the name']");
    check(&block("id: event.lines[§*].sku"), "not valid", "`map`");
    check(&block(r"when: event.a.matches(§'\d')"), "not valid", "raw string");
}

#[test]
fn function_and_reference_mistakes() {
    check(&block("when: event.a.§startswith('x')"), "unknown function", "`startsWith`");
    check(&block("when: §len(event.a) > 1"), "unknown function `len`", "`size`");
    check(&block("when: §contains(event.a, 'x')"), "not called this way", "`x.contains(text)`");
    check(&block("when: event.a.§exists(x > 1)"), "not called this way", "exists(line, ");
    check(&block("when: event.a.§matches('(')"), "unclosed group", "RE2");
    check(&block("when: §run.others == 0"), "only in steps", "`event`");
    check(&block("when: trigger.§nmae == 'x'"), "no field `nmae`", "`name`");
    check(&block("when: request.§header.a == 'x'"), "no field `header`", "`headers`");
    check(&block("when: request.headers['§X-Id'] == 'x'"), "lower case", "request.headers['x-id']");
    check(
        &block("when: request.headers.§x-event-id == 'x'"),
        "subtraction",
        "request.headers['x-event-id']",
    );
    check(&block("when: §vars[event.a] == 1"), "followed by a name", "vars.NAME");
    check(&block("when: event.n-1 > §limit"), "unknown name `limit`", "");
    check(&block("when: event.host == 'a.b-c' || §other"), "unknown name `other`", "");
    check(&block("id: §secrets.KEY"), "only in an HTTP request", "");
}

#[test]
fn step_mistakes() {
    check(&with_step("on: t").replace("{name: s", "§{name: s"), "has no action", "`http`");
    check(
        &with_step("log: hi").replace("name: last", "name: §s"),
        "two steps are named `s`",
        "rename",
    );
    step("log: hi, §sleep: 1s", "cannot be combined", "one action");
    step("log: hi, on: [t, §tt]", "no trigger is named `tt`", "did you mean `t`?");
    step("log: hi, on: §keyed", "is a checkpoint", "");
    step("log: 'a §{{ event.id'", "never closed", "`}}`");
    step("log: 'a {{ §item.id }}'", "only in the action of a step with `for_each`", "");
    step("log: hi, for_each: events, if: §item.ok", "only in the action", "filter");
    step("log: hi, for_each: §5", "not a list", "");
    step("log: '{{ run.id }} {{ run.§ids }}'", "no field `ids`", "`id`");
    step("log: '{{ §request.body }}'", "only in a trigger's", "`event`");
    step("log: '{{ steps.§last }}'", "has not run yet", "earlier");
    step("log: '{{ steps.§s }}'", "has not run yet", "earlier");
    step("log: \"{{ steps['§frist-step'] }}\"", "no step is named", "`first-step`");
    step("log: '{{ steps.§first-step.body }}'", "subtraction", "steps['first-step']");
    step("end: {}, §for_each: events", "cannot work with `end`", "");
    step("end: {output: {§'{{ event.a }}': 1}}", "key cannot hold a template", "");
    step("wait: {for: §plian}", "no checkpoint is named", "`plain`");
    step("wait: {for: §t}", "no checkpoint is named", "under `checkpoints`");
    step("§wait: {for: keyed}", "never meet", "add the `key`");
    step("wait: {for: plain, §key: event.id}", "never meet", "give the checkpoint");
    step("wait: {for: plain, timeout: 1h}, §timeout: 2h", "both have", "");
    step("http: 'https://a.test', retry: {attempts: §0}", "from 1 to 100", "");
    step("lambda: {function: f}, timeout: §6m", "at most 5m", "");
    step("lambda: {function: '{{ §event.f }}'}", "cannot depend on `event`", "`vars`");
    step("lambda: {function: f, payload: '{{ §secrets.S }}'}", "only in an HTTP request", "");
    step("§sqs: {body: x}", "no `queue`", "vars.queue");
    step("eventbridge: {source: s, type: t, detail: §[1]}", "must be a map", "");
    assert!(try_parse(&with_step("step_functions: {state_machine: m}, timeout: 2d")).is_ok());
}

#[test]
fn request_mistakes() {
    let http = |keys: &str, message, help| {
        step(&format!("http: {{url: 'https://a.test', {keys}}}"), message, help)
    };
    step("http: {url: §a.test/x}", "must start with `http://`", "");
    step("http: {url: '§ftp://a.test'}", "must start with `http://`", "");
    step("http: {url: '§https://a.test:99999'}", "not valid", "");
    step("http: {url: '§{{ event.base }}/x'}", "would be percent-encoded", "vars.api");
    http("method: §PSOT", "unknown method", "`POST`");
    http("timeout: §301s", "at most 5m", "");
    http("json: {}, §form: {}", "cannot be combined", "one body");
    http("query: §a=1", "must be a map", "");
    http("headers: {§'a b': x}", "not a header name", "");
    http("headers: {A: x, §a: y}", "written twice", "");
    http("headers: {§Content-Length: 1}", "follows from the body", "");
    http("headers: {a: \"§x\\ny\"}", "line break", "");
    http("json: '{{ §secrets.S + event.a }}'", "larger expression", "bare");
    http("json: '{{ §secrets }}'", "larger expression", "bare");
    http("json: '{{ §secrets[event.a] }}'", "larger expression", "bare");
}

#[test]
fn secrets_go_only_to_settled_hosts() {
    let file = |url: &str| {
        with_step(&format!("http: {{url: '{url}', headers: {{a: '{{{{ secrets.S }}}}'}}}}"))
    };
    for url in [
        "{{ event.url }}",
        "{{ inputs.url }}",
        "{{ event.a ? vars.a : vars.b }}",
        "https://{{ event.host }}/x",
        "https://{{ event.tenant }}.a.test/x",
        "https://a.test{{ event.path }}",
        "https://a.test:{{ event.port }}/",
        "https:///{{ event.host }}",
        "https://user@{{ event.host }}",
        "{{ vars.api }}{{ event.path }}",
        "{{ vars.scheme }}://{{ event.host }}/",
    ] {
        check(&file(&format!("§{url}")), "the secret `S` would go to a host", "`vars`");
    }
    step("http: '§https://{{ event.host }}/{{ secrets.S }}'", "would go to a host", "");
    step(
        "http: {url: '§https://a.test', headers: {Host: '{{ event.h }}', a: '{{ secrets.S }}'}}",
        "would go to a host",
        "",
    );
    for url in [
        "https://a.test/{{ event.a }}",
        "https://a.test?{{ event.a }}",
        "{{ vars.api }}/{{ event.a }}",
        "{{ secrets.URL }}",
        "https://{{ vars.t }}.a.test",
    ] {
        assert!(try_parse(&file(url)).is_ok(), "{url}");
    }
    assert!(try_parse(&with_step("http: {url: '{{ event.callback }}', sign: S}")).is_ok());
}

#[test]
fn reports_every_problem_in_order() {
    let source = "name: W\nsteps:\n- {name: a, log: '{{ x.y }} {{ z.y }}', on: nope}\n- {name: b}\ntriggers:\n  t: {webhook: {}, wen: x, remember: 1}\n";
    let lines: Vec<usize> =
        try_parse(source).unwrap_err().problems.iter().map(|problem| problem.line).collect();
    assert_eq!(lines, [1, 3, 3, 3, 4, 6, 6]);
}

#[test]
fn renders_a_snippet() {
    let source = format!("\u{feff}{}", block("when: event.stage == Hire").replace('\n', "\r\n"));
    let rendered = try_parse(&source).unwrap_err().render("hire.yaml", &source);
    let want = "  × unknown name `Hire`
   ╭─[hire.yaml:6:26]
 6 │     when: event.stage == Hire
   ·                          ────
   ╰────
  help: if it is text, put it in quotes: 'Hire'; if it is a field, write `event.Hire`
";
    assert_eq!(rendered.trim_end(), want.trim_end());
}

#[test]
fn a_snippet_is_short_and_harmless() {
    let source = format!(
        "{{name: w, description: '{}', \"\\e[2J\\u202e\": 1}} # \u{9b}\u{202e}",
        "é".repeat(50_000)
    );
    let mut invalid = try_parse(&source).unwrap_err();
    // As from a server that checked another text.
    invalid.problems.push(Problem {
        line: 0,
        column: usize::MAX,
        message: "\u{1b}[1mx".into(),
        help: None,
    });
    let rendered = invalid.render("a\u{1b}.yaml", &source);
    assert!(
        rendered.len() < 2_000 && !rendered.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
        "{rendered:?}"
    );
}

#[track_caller]
fn poll(keys: &str, message: &str, help: &str) {
    let keys = keys.replace("URL", "'https://a.test'");
    let mark = if keys.contains('§') { "" } else { "§" };
    trigger(&format!("{mark}poll: {{{keys}}}"), message, help);
}

#[test]
fn poll_mistakes() {
    poll("every: 1m", "the poll has no source", "`feed`");
    poll("http: URL, §feed: URL", "cannot be combined", "a trigger of its own");
    poll("§rss: URL", "unknown key `rss` in the poll", "`feed`");
    poll("http: URL, every: 1m, §schedule: {every: 1m}", "cannot be combined", "when to check");
    poll("http: URL, every: §999ms", "at least 1s", "");
    poll("http: URL, on_resume: §catchup", "cannot be", "`catch_up`");
    poll("http: URL, timeout: §6m", "at most 5m", "one page");
    poll("http: {url: URL, timeout: 1s}, §timeout: 1s", "both have a `timeout`", "");
    poll("http: URL, §id: event.id", "unknown key", "key of the trigger");
    poll("http: {url: URL, §every: 1m}", "unknown key", "key of the poll");
    poll("mail: {connection: c}, §folder: x", "unknown key", "inside `mail`");
    poll("mail: {connection: c, §from: x}", "unknown key", "inside `filter`");
    poll("§mail: {}", "has no `connection`", "");
    trigger("poll: {feed: 'https://a.test'}, §every: 1m", "unknown key", "inside `poll`");

    poll("http: URL, §next: {cursor: response.body.n}", "never reads `poll.cursor`", "query:");
    poll("http: URL, §next: {cursor: poll.cursor + 1}", "never reads `poll.cursor`", "");
    poll("http: URL, §next: {}", "has no `cursor`", "`url: ");
    poll("http: URL, next: {url: response.body, §cursor: '1'}", "cannot be combined", "");
    poll("feed: URL, §next: {url: response.body}", "works with `http`", "");

    poll("http: URL, next: {url: response.§next}", "has no field", "`body`");
    poll(
        "http: URL, next: {url: response.headers.§Link}",
        "lower case",
        "response.headers['link']",
    );
    poll("http: URL, next: {url: §secrets.S}", "only in an HTTP request", "");
    poll("http: 'https://a.test/{{ poll.§sinse }}'", "has no field", "`since`");
    poll("http: 'https://a.test/{{ §event.id }}'", "not known while a poll", "`poll` and `vars`");
    poll("http: 'https://a.test/{{ §response.body }}'", "only in a poll's `next`", "");
    poll("http: '§https://{{ poll.latest }}/{{ secrets.S }}'", "would go to a host", "");
    trigger("poll: {feed: 'https://a.test'}, id: §poll.now", "only in a poll's request", "");
    trigger("poll: {feed: 'https://a.test'}, id: §request.body", "only a webhook", "");
}

#[test]
fn sql_mistakes() {
    let sql = |keys: &str, message: &str, help: &str| {
        poll(&format!("sql: {{connection: c, {keys}}}"), message, help);
    };
    poll("§sql: {connection: c}", "has no `table`", "`query: ");
    sql("table: t, §query: q", "cannot be combined", "");
    sql("query: q, §columns: [a]", "cannot be combined", "`select`");
    sql("table: t, columns: '§a, b'", "a comma", "[id, total]");
    sql("table: 't_{{ §poll.now }}'", "cannot depend on `poll`", "`vars`");
    sql("query: 'a = {{ §secrets.S }}'", "only in an HTTP request", "");
    for (query, message, help) in [
        ("a = {{ 1 }} and b like '%{{ §vars.v }}'", "quoted string", "'%' + vars.word"),
        ("b like '{{ §vars.v }}%'", "quoted string", ""),
        ("b = '''{{ §vars.v }}'", "quoted string", ""),
        ("b = '{{ §vars.v }}'''", "quoted string", ""),
        ("b = '{{ §vars.v }}{{ vars.w }}'", "quoted string", ""),
        ("b = $${{ §vars.v }}$$", "quoted string", ""),
        ("from `{{ §vars.v }}`", "part of a name", "`table`"),
        ("from t_{{ §vars.v }}", "part of a name", "`table`"),
        ("t > TIMESTAMP '{{ §poll.since }}'", "only a constant", "cast({{ … }} as timestamp)"),
    ] {
        sql(&format!("query: \"{query}\""), message, help);
    }
}

#[test]
fn connection_mistakes() {
    let url = |url: &str, message: &str, help: &str| {
        step(&format!("http: {{connection: c, url: '§{url}'}}"), message, help);
    };
    url("{{ event.url }}", "cannot choose the host", "/orders/");
    url("https://{{ event.host }}/a", "cannot choose the host", "");
    url("{{ vars.api }}{{ event.path }}", "cannot choose the host", "");
    url("//a.test/a", "would name a host", "");
    url("/\\a.test/a", "would name a host", "");
    url("ftp://a.test", "must start with", "");
    step("http: {url: §/a}", "needs a `connection`", "base URL");
    step("http: {connection: §ERP, url: /a}", "not a valid name", "`erp`");
    step("http: {connection: c, url: /a, §headers: {Host: '{{ event.h }}'}}", "`host` header", "");
    poll("mail: {connection: '§imap://u:hush@a.test'}", "not a template or an address", "");
    trigger(
        "poll: {mail: {connection: c}}, enrich: {e: {connection: §c, url: /a}}",
        "must be `http` here, but `imap` elsewhere",
        "one for each",
    );
}

#[test]
fn attachment_mistakes() {
    step("§save_attachments: {}", "has no `to`", "s3://");
    for (to, message) in [
        ("/srv/mail", "needs an agent, and the workflow names none"),
        ("https://a.test/x", "must start with `s3://`"),
        ("s3://", "the bucket"),
        ("s3://My_Bucket/x", "lower-case"),
        ("s3://{{ event.b }}/x", "only on `vars`"),
        ("s3://b{{ event.b }}", "only on `vars`"),
        ("{{ event.to }}", "only on `vars`"),
        ("{{ vars.scheme }}://{{ event.b }}", "only on `vars`"),
    ] {
        step(&format!("save_attachments: {{to: '§{to}'}}"), message, "");
    }
}
