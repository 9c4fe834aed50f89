//! The commands against `tripline dev`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::user::{Outcome, User};

fn workflow(name: &str, trigger: &str, step: &str) -> String {
    format!("name: {name}\ntriggers:\n  go: {{{trigger}}}\nsteps:\n  - {{name: only, {step}}}\n")
}

fn names(user: &User) -> Vec<Value> {
    user.json("workflows")["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone())
        .collect()
}

fn id(answer: &Value) -> &str {
    answer["run"].as_str().unwrap()
}

#[test]
fn the_first_run_is_the_printed_curl_line_and_an_edit_goes_live() {
    let user = User::new();
    user.run("init");
    let server = user.dev("hello.yaml");
    let curl = server.prints("curl ");
    Outcome::of(&mut user.shell(&curl), "").says("\"events\":[\"evt_");
    server.prints("succeeded");
    user.run("runs").says("hello").says("succeeded");
    let mode = user.path(".tripline/client.json").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    user.write("hello.yaml", &user.read("hello.yaml").replace("Received", "Got"));
    server.prints("version 2");
    Outcome::of(&mut user.shell(&curl), "").says("evt_");
    user.until("runs --json", "Got {}");
    user.run("versions hello").says("live");
    user.run("versions hello 1").says("Received");
    user.run("rollback hello 1").says("version 1 is live");
    user.run("run hello --wait").says("Received {}");
}

#[test]
fn the_examples_publish_as_their_comments_say() {
    let user = User::new();
    let _server = user.dev("");
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
    for file in std::fs::read_dir(folder).unwrap() {
        let file = file.unwrap().path();
        if file.to_string_lossy().ends_with(".test.yaml") {
            continue;
        }
        let text = std::fs::read_to_string(&file).unwrap();
        for command in text.lines().filter_map(|line| line.strip_prefix("#   tripline ")) {
            let is_asked = command.starts_with("secret") || command.ends_with("=-");
            let input = if is_asked { "hush\n" } else { "" };
            user.run_with_input(command, input).says("Set the");
        }
        let published = user.run(&format!("publish '{}' --dry-run", file.display()));
        if text.contains("It needs the deployed stack") {
            published.fails(1, "deployed stack");
        } else {
            published.says("would publish version 1");
        }
    }
}

#[test]
fn publish_checks_every_file_first_and_prunes_only_for_real() {
    let user = User::new();
    let _server = user.dev("");
    user.write("flows/a.yaml", &workflow("a", "webhook: {}", "log: one"));
    user.write(
        "flows/b.yaml",
        &workflow("b", "schedule: {daily: '09:30'}", "log: '{{ vars.word }}'"),
    );
    user.run("publish flows").fails(1, "flows/b.yaml").fails(1, "word");
    assert!(names(&user).is_empty());

    user.run("var set word hello").says("\"hello\"");
    let first = user.run("publish flows").says("a: version 1 is live").says("token");
    assert!(first.stderr.contains("Europe/Berlin"), "{first:?}");
    user.run("triggers").says("a/go").says("09:30:00 CE");
    assert_eq!(user.json("publish flows/a.yaml")["changes"], json!([]));

    std::fs::remove_file(user.path("flows/b.yaml")).unwrap();
    user.write("flows/a.yaml", &workflow("a", "webhook: {}", "log: two"));
    user.run("publish flows --dry-run --prune")
        .says("a: would publish version 2")
        .says("log: two")
        .says("b: would delete");
    user.write("empty/notes.txt", "");
    user.run("publish empty --prune").fails(1, "no .yaml");
    assert_eq!(
        (names(&user), &user.json("workflows a")["version"]),
        (vec![json!("a"), json!("b")], &json!(1))
    );
    user.run("publish flows --prune").says("b: deleted");
    assert_eq!(names(&user), ["a"]);
    user.run("delete a").says("Deleted");
    user.run("workflows").says("No workflows");
}

#[test]
fn run_wait_shows_the_end_and_exits_by_it() {
    let user = User::new();
    let step = "end: {output: '{{ [event.n * 2, inputs] }}'}";
    user.write("w.yaml", &workflow("w", "manual: {}, when: event.n != 0", step));
    let _server = user.dev("w.yaml");
    let run = user.json("run w --wait --event '{\"n\": 21}' --input zip=007 --input copies=2");
    assert_eq!(run["output"], json!([42, {"zip": "007", "copies": 2}]));
    user.run_with_input("run w --wait --event -", "\u{feff}{\"n\": 2}\r\n").says("[4,{}]");
    user.run("run w --wait --event '{\"n\": \"x\"}'").fails(1, "finished as failed");
    user.run("run w --event '{\"n\": 0}'").fails(1, "no run was started");
    user.run("run w --event '{oops'").fails(1, "must be JSON");
    user.run("run nobody").fails(1, "nobody");

    user.write("event.json", "{\"n\": 1}");
    let keyed = "run w --event @event.json --idempotency-key k";
    assert_eq!(id(&user.json(keyed)), id(&user.json(keyed)));
    user.write("draft.yaml", &workflow("w", "manual: {}", "log: from the draft"));
    user.run("draft draft.yaml").says("saved");
    user.run("run w --draft --wait").says("from the draft");
    user.run("versions w draft").says("from the draft");
}

#[test]
fn an_operator_steers_queues_runs_and_events() {
    let user = User::new();
    let file = workflow("w", "webhook: {}, when: vars.open", "sleep: 1h") + "overlap: queue\n";
    user.write("w.yaml", &file);
    let _server = user.dev("");
    user.run("var set open true");
    user.run("publish w.yaml").says("live");
    let runs = [(); 4].map(|()| id(&user.json("run w")).to_owned());
    user.run(&format!("queue w --front {}", runs[3])).says("front");
    user.run(&format!("queue --remove {}", runs[2])).says("cancelled");
    user.run(&format!("queue w --remove {}", runs[0])).fails(1, "not queued");
    assert_eq!(user.json("queue w")["items"][0]["id"], runs[3]);
    user.run("cancel ..").fails(1, "not a name");
    user.run("cancel -w w --status queued --dry-run").says("2 runs matched: 2 would be cancelled");
    user.run("cancel --status queued").says("2 cancelled");
    user.run(&format!("retry {}", runs[1])).says("queued");
    user.run("retry --all --since 1h --rate 100/1s").says("4 runs matched: 2 retried, 2 skipped");

    let page = user.json("runs --limit 3");
    let rest = user.json(&format!("runs --cursor {}", page["next"]));
    assert_eq!((&rest["items"][0]["id"], &rest["next"]), (&json!(runs[0]), &Value::Null));

    user.run("var set open false");
    let refused = [(); 2].map(|()| user.run("run w --json").fails(1, "no run").stdout);
    let event = serde_json::from_str::<Value>(&refused[0]).unwrap()["events"][0].clone();
    user.run(&format!("events {event}")).says("filtered");
    user.run("var set open true");
    user.run(&format!("replay {event}")).says("run_");
    user.run("replay --outcome filtered").says("1 event matched: 1 replayed");
    user.until("events --outcome filtered", "No events");
}

#[test]
fn an_operator_switches_triggers_and_changes_settings() {
    let user = User::new();
    user.write("w.yaml", &workflow("w", "webhook: {}", "log: '{{ event.missing }}'"));
    user.write("s.yaml", &workflow("s", "schedule: {monthly: {on: 1, at: '00:00'}}", "log: tick"));
    let _server = user.dev("w.yaml s.yaml");
    user.run("pause w").says("w is paused");
    user.run("triggers --state paused").says("w/go");
    user.run("resume w").says("w is live");
    user.run("trigger off w go").says("w/go is off");
    user.run("trigger on w go").says("w/go is listening");
    assert_eq!(user.run("trigger token w go").says("").stdout.split_whitespace().count(), 1);
    user.run("trigger backfill s go --from 2020-01-01 --to 2020-03-01").says("them: 3 started");
    user.run("retry -w ww --status failed").fails(1, "no workflow `ww`; did you mean `w`?");
    user.run("trigger log s go").says("Backfilled");

    user.run_with_input("secret set KEY", "hush\n").says("KEY");
    assert!(!user.run("secret list").says("KEY").stdout.contains("hush"));
    user.run("secret set KEY").fails(1, "empty");
    user.run("secret delete KEY").says("Deleted");
    user.run("var set n -1").says("-1");
    assert_eq!(user.json("var list")["items"], json!([{"name": "n", "value": -1}]));
    user.run("var delete n").says("Deleted");

    user.run("run w --wait").fails(1, "failed");
    user.run("notifications").says("run_failed");
    let failed = user.json("runs --status failed")["items"][0]["id"].take();
    user.run(&format!("show {failed} --attempts")).says("#1  ").says("missing");
    user.run("notifications webhook https://example.invalid/n --secret hush").says("now go");
    user.run("notifications webhook --remove").says("no webhook");
    user.run("plan set --runs-per-month 50").says("50");
    user.until("usage", "4 of 50 runs");
    user.run("plan set --runs-per-month unlimited").says("unlimited");
}

#[test]
fn text_from_an_event_cannot_steer_the_terminal() {
    let user = User::new();
    user.write("w.yaml", &workflow("w", "manual: {}", "log: '{{ event.text }}'"));
    let _server = user.dev("w.yaml");
    user.write("event.json", &json!({"text": "\u{1b}[2J\r\u{9b}1m\u{202e}end"}).to_string());
    let run = user.json("run w --wait --event @event.json");
    assert_eq!(run["output"], "\u{1b}[2J\r\u{9b}1m\u{202e}end");
    for arguments in [
        format!("show {}", run["id"]),
        format!("events {}", run["events"][0]),
        "runs --json".into(),
    ] {
        let shown = user.run(&arguments).says(r"\u009b1m\u202eend").stdout;
        assert!(shown.chars().all(|c| c == '\n' || !c.is_control()), "{shown:?}");
    }
}

#[test]
fn the_environment_wins_over_the_client_file() {
    let (user, other) = (User::new(), User::new());
    other.run("init");
    let _servers = (user.dev(""), other.dev("hello.yaml"));
    let client: Value = serde_json::from_str(&other.read(".tripline/client.json")).unwrap();
    let list = |key: &Value| {
        let line = format!("TRIPLINE_URL={}/ TRIPLINE_KEY={key} tripline workflows", client["url"]);
        Outcome::of(&mut user.shell(&line), "")
    };
    list(&client["key"]).says("hello");
    list(&json!("wrong")).fails(1, "key");
}

#[test]
fn after_kill_9_the_key_is_the_same_and_a_leased_run_finishes() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let step = format!("http: 'http://{}/'", listener.local_addr().unwrap());
    let (arrive, arrivals) = mpsc::channel();
    std::thread::spawn(move || listener.incoming().try_for_each(|it| arrive.send(it.unwrap())));
    let next_call = || {
        let mut stream = arrivals.recv_timeout(Duration::from_secs(25)).unwrap();
        let mut request = String::new();
        while !request.ends_with("{}") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            request.push(byte[0].into());
        }
        (
            stream,
            request.lines().find(|line| line.starts_with("idempotency-key")).unwrap().to_owned(),
        )
    };
    let user = User::new();
    let key = || {
        serde_json::from_str::<Value>(&user.read(".tripline/client.json")).unwrap()["key"].take()
    };
    user.write("w.yaml", &workflow("w", "manual: {}", &step));
    let server = user.dev("w.yaml");
    let (first_key, started) = (key(), user.json("run w"));
    let (_unanswered, first_call) = next_call();
    drop(server);

    let _server = user.dev("w.yaml");
    assert_eq!(key(), first_key);
    let (mut stream, second_call) = next_call();
    assert_eq!(second_call, first_call);
    stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    user.until(&format!("show {}", id(&started)), "succeeded");
    assert_eq!(user.json("runs")["items"].as_array().unwrap().len(), 1);
}

#[test]
fn an_operator_holds_and_releases_calls() {
    let user = User::new();
    user.write("w.yaml", &workflow("w", "manual: {}", "log: hello"));
    let _server = user.dev("w.yaml");
    user.run("hold w").says("w is held");
    user.run("workflows").says("held");
    user.run("release w --rate 5").fails(1, "is not a rate");
    user.run("release w --rate 5/1s").says("w is not held");
    user.run("connection set erp --app http base_url=http://127.0.0.1:9 rate=10/s").says("10/1s");
    user.run("receivers").says("No receivers in trouble");
    user.run("hold --connection erp").says("erp is held");
    user.run("receivers").says("held");
    user.run("hold w --connection erp").fails(2, "cannot be used with");
}
