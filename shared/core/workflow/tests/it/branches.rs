//! What the checker refuses in groups, branches, scripts and links, and when a sleep ends.

use serde_json::json;
use tripline_workflow::{Scope, StepKind, Workflow};

fn parse(rest: &str) -> Result<Workflow, String> {
    let file = format!(
        "name: w\ntriggers: {{t: {{manual: {{}}}}}}\n\
         checkpoints: {{ok: {{link: {{choices: [approve, reject]}}}}, paid: {{webhook: {{}}, key: event.id}}}}\n{rest}"
    );
    Workflow::parse(&file, &tripline_connectors::checking_catalogue())
        .map_err(|invalid| invalid.render("w.yaml", &file))
}

#[test]
fn a_mistake_has_its_line_and_its_cure() {
    for (rest, line, words) in [
        (
            "steps:\n- name: p\n  parallel:\n  - {name: a, set: 1}\n  - {name: b, log: '{{ steps.a }}'}",
            8,
            "one `steps` group",
        ),
        (
            "steps:\n- name: p\n  parallel:\n  - {name: a, set: 1}\n  - {name: b, script: 'return steps.a'}",
            8,
            "another branch",
        ),
        (
            "steps:\n- {name: g, for_each: '[1]', steps: [{name: a, set: 1}]}\n- {name: b, set: '{{ steps.a }}'}",
            6,
            "`steps.g`",
        ),
        ("steps:\n- {name: g, steps: [{name: a, set: '{{ steps.g }}'}]}", 5, "only earlier steps"),
        ("steps:\n- {name: a, steps: [{name: a, set: 1}]}", 5, "rename one"),
        (
            "steps:\n- name: s\n  script: |\n    const a = 1;\n    return a +* 2;",
            8,
            "JavaScript function",
        ),
        (
            "steps:\n- {name: a, http: {url: 'https://a.test', body: '{{ links.ok.aprove }}'}}",
            5,
            "did you mean `approve`",
        ),
        ("steps:\n- {name: a, log: '{{ links.ok.approve }}'}", 5, "`email`"),
        (
            "steps:\n- {name: a, http: {url: 'https://a.test', body: '{{ size(links.ok.approve) }}'}}",
            5,
            "write it bare",
        ),
        ("steps:\n- {name: a, for_each: '[1]', wait: {for: ok}}", 5, "`workflow` for each"),
        ("steps:\n- {name: a, concurrency: 5, set: 1}", 5, "`overlap`"),
        (
            "steps:\n- {name: a, for_each: '[1]', concurrency: 60, parallel: [{name: b, set: 1}, {name: c, set: 1}]}",
            5,
            "lower a",
        ),
        ("steps:\n- {name: a, log: '{{ error.message }}'}", 5, "`on_failure`"),
        ("steps:\n- {name: a, log: '{{ result }}'}", 5, "`output`"),
        ("steps:\n- {name: a, sleep: {until: '9 am'}}", 5, "09:00"),
        ("steps:\n- {name: a, sleep: {until: '09:00', timezone: Berlin}}", 5, "Europe/Berlin"),
        ("steps:\n- {name: a, workflow: {name: '{{ event.name }}'}}", 5, "write it out"),
        ("steps:\n- {name: a, log: hi, env: {A: b}}", 5, "only with `command`"),
        ("cancel_on: {for: paid}\nsteps: [{name: a, set: 1}]", 4, "add the `key`"),
        (
            "cancel_on: {for: paid, key: event.id}\nsteps: [{name: a, wait: {for: paid, key: event.id}}]",
            4,
            "of its own",
        ),
    ] {
        let shown = parse(rest).err().unwrap_or_else(|| panic!("{rest}"));
        let flat = Vec::from_iter(shown.split_whitespace()).join(" ");
        assert!(
            flat.contains(&format!("w.yaml:{line}:")) && flat.contains(words),
            "{rest}\n{shown}"
        );
    }
}

#[test]
fn a_step_is_given_only_the_outputs_that_it_may_read() {
    let workflow = parse(
        "steps:\n- {name: first, set: 1}\n- name: p\n  parallel:\n  - {name: a, set: 1}\n  - {name: b, set: '{{ steps }}'}\n\
         - {name: last, script: 'return steps.a + event.steps'}\non_failure: [{name: undo, script: 'const {b} = steps; return b'}]",
    );
    let workflow = workflow.unwrap();
    let reads = |name| workflow.step(name).unwrap().reads.join(" ");
    assert_eq!([reads("b"), reads("last"), reads("undo")], ["first", "a", "first p a b last"]);
}

#[test]
fn a_sleep_ends_when_it_says() {
    let ends_at = |sleep: &str| {
        let workflow = parse(&format!("steps: [{{name: s, sleep: {sleep}}}]")).unwrap();
        let StepKind::Sleep(sleep) = &workflow.steps[0].action else { panic!() };
        let mut scope = Scope::new();
        scope.set("event", json!({"minutes": 90, "zone": "America/New_York"}));
        let end = sleep.ends_at(&scope, "2027-03-13T20:00:00Z".parse().unwrap());
        end.map_or_else(|error| error.to_string(), |at| at.to_string())
    };
    for (sleep, wanted) in [
        ("'{{ event.minutes }}m'", "2027-03-13T21:30:00Z"),
        ("\"{{ duration('1.5s') }}\"", "2027-03-13T20:00:01.5Z"),
        ("\"{{ duration('-1h') }}\"", "2027-03-13T20:00:00Z"),
        ("{until: '9:00', timezone: '{{ event.zone }}'}", "2027-03-14T13:00:00Z"),
        ("{until: '02:30', timezone: '{{ event.zone }}'}", "2027-03-14T07:00:00Z"),
        ("{until: '20:00'}", "2027-03-14T20:00:00Z"),
        ("{until: 2027-04-01, timezone: Europe/Berlin}", "2027-03-31T22:00:00Z"),
        ("{until: '2027-04-01T09:00:00+09:00', timezone: Europe/Berlin}", "2027-04-01T00:00:00Z"),
        ("'{{ event.minutes }}'", "is not a duration"),
        ("{until: 2047-01-01}", "the limit is 10 years"),
    ] {
        assert!(ends_at(sleep).contains(wanted), "{sleep}: {}", ends_at(sleep));
    }
}

#[test]
fn a_step_that_cannot_end_or_begin_gets_a_warning() {
    let ask = "{name: ask, http: 'https://a.test/?yes={{ links.ok.approve }}'}";
    for (rest, words) in [
        ("steps: [{name: a, wait: {for: ok}}]".to_owned(), "no step sends a link"),
        (
            format!(
                "steps: [{ask}, {{name: a, wait: {{for: ok}}}}, {{name: b, wait: {{for: ok}}}}]"
            ),
            "`b` may wait in vain",
        ),
        ("overlap: queue\nsteps: [{name: a, workflow: {name: w}}]".to_owned(), "its own workflow"),
        ("steps: [{name: a, fail: no}, {name: b, set: 1}]".to_owned(), "`b` never runs"),
    ] {
        let warnings = parse(&rest).unwrap().warnings;
        assert!(warnings.iter().any(|it| it.contains(words)), "{rest}: {warnings:?}");
    }
}
