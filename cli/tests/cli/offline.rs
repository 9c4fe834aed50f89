//! The commands that need no server, and exit codes.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::user::{Outcome, User};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn init_writes_the_first_example_and_overwrites_nothing() {
    let user = User::new();
    user.run("init").says("tripline dev hello.yaml");
    assert_eq!(user.read("hello.yaml"), user.read(&format!("{PROJECT}/examples/hello.yaml")));
    user.write("hello.yaml", "mine");
    user.run("init").fails(1, "exists already");
    assert_eq!(user.read("hello.yaml"), "mine");
    user.run("init flows").says("flows/hello.yaml");
    user.run("check flows").says("flows/hello.yaml: ok");
    user.run("init flows/other.yml");
    user.run("test flows").says("ok    flows/other.test.yaml: a greeting is logged");
}

#[test]
fn the_tests_of_the_examples_pass() {
    let outcome = User::new().run(&format!("test '{PROJECT}/examples'"));
    for name in ["paid-invoice", "order-lines", "abandoned-cart", "business-report"] {
        assert!(outcome.stdout.contains(&format!("{name}.test.yaml")), "{name}");
    }
    outcome.says("ok  ");
}

#[test]
fn a_case_that_fails_shows_what_it_expected_and_what_it_got() {
    let user = User::new();
    user.write(
        "w.yaml",
        "name: w\nagent: office\ntriggers: {in: {poll: {http: 'https://a.test'}, id: event.id}}\nsteps:\n\
         - {name: book, http: 'https://a.test', output: result.body.ok}\n- {name: nap, sleep: 45d}\n\
         - {name: print, command: [lp], stdin: '{{ steps.book }}'}",
    );
    let run = |case: &str| {
        user.write(
            "w.test.yaml",
            &format!(
                "workflow: w.yaml\ncases: [{{name: c, events: [{{body: {{id: 1}}}}], {case}}}]"
            ),
        );
        user.run("test .")
    };
    let mocks = "mocks: {book: [{status: 500}, {body: {ok: true}}], print: {code: 0}}";
    let expect = "{outcomes: [started], output: {code: 0}, calls: {book: 2}, sent: {print: [{stdin: 'true'}]}}";
    run(&format!("{mocks}, expect: {expect}")).says("ok  ");
    for (case, words) in [
        (
            format!("{mocks}, expect: {{calls: {{book: 1}}}}"),
            "calls.book\n        expected: 1\n        got:      2",
        ),
        (format!("{mocks}, for: 1d, expect: {{status: succeeded}}"), r#"got:      "waiting""#),
        (format!("{mocks}, expect: {{calls: {{bok: 0}}}}"), "got:      nothing"),
        (format!("{mocks}, expect: {{}}"), "checks nothing"),
        ("expect: {status: failed}".into(), "`book` made a call, and `mocks` has none"),
        ("mocks: {nap: {}}, expect: {runs: 1}".into(), "no step that calls"),
    ] {
        let outcome = run(&case);
        assert!(outcome.stdout.contains(words), "{case}: {}", outcome.stdout);
        outcome.fails(1, "1 of 1 case failed");
    }
    run("expct: {}").fails(1, "unknown field `expct`");
    user.run("check .").says("w.yaml: ok");
}

#[test]
fn every_example_passes_without_a_warning() {
    let outcome =
        User::new().run(&format!("check '{PROJECT}/examples'")).says("newsletter.yaml: ok");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn check_reports_every_bad_file_with_its_place_and_cure() {
    let user = User::new();
    user.run("init flows");
    user.write(
        "flows/typo.yaml",
        &user.read("flows/hello.yaml").replace("webhook: {}", "webhok: {}"),
    );
    user.write(
        "flows/twin.yml",
        &format!("\u{feff}{}", user.read("flows/hello.yaml").replace('\n', "\r\n")),
    );
    user.run("check flows/twin.yml").says("ok");
    user.run("check flows")
        .fails(1, "flows/typo.yaml:7:5")
        .fails(1, "`webhook`")
        .fails(1, "flows/hello.yaml and flows/twin.yml are both named `hello`")
        .fails(1, "2 of 3 files");
    user.run("check nowhere").fails(1, "nowhere");
}

#[test]
fn schedule_next_lists_times_in_utc_or_in_words() {
    let user = User::new();
    let next = |spec: &str| format!("schedule next '{spec}' --from 2027-03-27T12:00:00Z --count 2");
    let gap = next("{cron: \"30 2 * * *\", timezone: Europe/Berlin}");
    assert_eq!(user.json(&gap), json!(["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]));
    user.run(&gap).says("Europe/Berlin").says("Sun 2027-03-28 03:00:00 CEST");
    assert_eq!(
        user.json(&next("every: 35m")),
        json!(["2027-03-27T12:00:00Z", "2027-03-27T12:35:00Z"])
    );
    assert_eq!(user.json(&next("{once: 2020-01-01 00:00, timezone: UTC}")), json!([]));
    let zoneless = user.run(&next("weekly: {on: mon, at: 09:30}")).says("2027-03-29T07:30:00Z");
    assert!(zoneless.stderr.contains("Europe/Berlin"), "{zoneless:?}");

    for (days, first) in [("1-5", "04"), ("0", "03"), ("7", "03"), ("SUN", "03")] {
        let spec = format!("{{cron: \"0 9 * * {days}\", timezone: UTC}}");
        let times = user.json(&format!("schedule next '{spec}' --from 2027-01-01T12:00:00Z"));
        assert_eq!(times[0], format!("2027-01-{first}T09:00:00Z"), "{days}");
    }

    user.run(&next("{cron: \"0 0 30 2 *\", timezone: UTC}")).fails(1, "never");
    user.run(&next("{daily: \"09:30\", timezone: Mars/Base}")).fails(1, "Mars/Base");
    user.run(&next("{dayly: \"09:30\"}")).fails(1, "dayly");
    user.run(&next("{")).fails(1, "cannot be read");
}

#[test]
fn schedule_next_agrees_with_the_reference_cases() {
    let Ok(cases) = std::fs::read(format!("{PROJECT}/../shared/data/schedules.json")) else {
        return println!("skipped: there is no schedules.json beside the project");
    };
    let user = User::new();
    for case in serde_json::from_slice::<Vec<Value>>(&cases).unwrap() {
        let count = case["next"].as_array().unwrap().len().max(1);
        let command =
            format!("schedule next '{}' --from {} --count {count}", case["schedule"], case["from"]);
        assert_eq!(user.json(&command), case["next"], "{}", case["name"]);
    }
}

#[test]
fn wrong_usage_exits_with_two() {
    let user = User::new();
    for arguments in [
        "",
        "frobnicate",
        "check",
        "publish --prune",
        "retry",
        "cancel --dry-run",
        "replay --force",
        "cancel run_1 --dry-run",
        "retry run_1 --workflow w",
        "replay evt_1 --outcome dead",
        "runs --status faild",
        "runs --limit 0",
        "events --since soon",
        "run w --input region",
        "rollback w latest",
        "secret set KEY --stdin",
        "completions dos",
    ] {
        assert_eq!(user.run(arguments).code, Some(2), "{arguments}");
    }
}

#[test]
fn a_missing_server_is_a_failure_with_a_cure() {
    let user = User::new();
    user.run("runs").fails(1, "tripline dev");
    let with =
        |variables: &str| Outcome::of(&mut user.shell(&format!("{variables} tripline runs")), "");
    with("TRIPLINE_KEY=k").fails(1, "TRIPLINE_URL");
    with("TRIPLINE_URL=nonsense TRIPLINE_KEY=k").fails(1, "must be a URL");
    drop(user.dev(""));
    user.run("runs").fails(1, "is the server running?");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let user = User::new();
    assert!(user.json("schema")["properties"]["triggers"].is_object());
    user.run("completions zsh").says("#compdef tripline");
    for line in
        ["tripline schema", "tripline completions bash", "tripline schedule next 'every: 1s'"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = user.shell(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}

#[test]
fn the_manual_names_every_command() {
    let user = User::new();
    let (manual, help) = (user.read(&format!("{PROJECT}/docs/cli.md")), user.run("--help").stdout);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"publish"), "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert!(manual.contains(&format!("`{command}")), "docs/cli.md lacks `{command}`");
    }
}
