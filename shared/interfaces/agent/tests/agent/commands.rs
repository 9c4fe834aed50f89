use serde_json::json;
use tripline_agent::Allowed;
use tripline_protocol::{PART_BYTES, TaskVerdict, Work};

use crate::rig::{Rig, become_agent, until};
use crate::server::KEY;

const MINUTE: u64 = 60_000;

fn command(argv: &[&str], stdin: &str) -> Work {
    Work::Command {
        argv: argv.iter().map(|&word| word.into()).collect(),
        stdin: stdin.into(),
        env: None,
    }
}

fn script(text: &str) -> Work {
    command(&["sh", "-c", text], "")
}

fn printed(stdout: &str) -> TaskVerdict {
    TaskVerdict::Done(json!({"code": 0, "stdout": stdout, "stderr": ""}))
}

fn failed(reason: &str) -> TaskVerdict {
    TaskVerdict::Failed(reason.into())
}

/// Orders a script that starts a process deaf to SIGTERM, and returns a check that this has ended.
async fn start_family(rig: &Rig, timeout_ms: u64) -> impl Fn() -> bool + use<> {
    let text = r#"(trap '' TERM; exec sleep 200) & echo $! >> "$0"; wait"#;
    rig.order("family", &command(&["sh", "-c", text, &rig.text("pid")], ""), timeout_ms);
    until("the script", || rig.read("pid").ends_with('\n')).await;
    let stat = format!("/proc/{}/stat", rig.read("pid").trim());
    move || !std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"))
}

#[tokio::test]
async fn a_command_gets_its_arguments_and_input_as_they_are() {
    let rig = Rig::new().await;
    let large = "x".repeat(PART_BYTES + 1);
    rig.order("words", &command(&["printf", "%s|", "a b", "$(id); *", "'\"", ""], ""), MINUTE);
    rig.order("input", &command(&["cat"], r#"{"name":"報告"}"#), MINUTE);
    rig.order("parts", &command(&["wc", "-c"], &large), MINUTE);
    rig.order("unread", &command(&["true"], &large), MINUTE);
    rig.order("background", &script("sleep 3 & echo left"), 2000);
    let _agent = rig.start();
    assert_eq!(rig.verdict("words").await, printed("a b|$(id); *|'\"||"));
    assert_eq!(rig.verdict("input").await, printed(r#"{"name":"報告"}"#));
    assert_eq!(rig.verdict("parts").await, printed(&format!("{}\n", large.len())));
    assert_eq!(rig.verdict("unread").await, printed(""));
    assert_eq!(rig.verdict("background").await, printed("left\n"));
}

#[tokio::test]
async fn a_command_knows_its_run_but_not_the_agents_key() {
    become_agent().await;
    let rig = Rig::new().await;
    rig.order("key1-attempt2", &command(&["env"], ""), MINUTE);
    let _agent = rig.start_process();
    let TaskVerdict::Done(output) = rig.verdict("key1-attempt2").await else { panic!("not done") };
    let variables = output["stdout"].as_str().unwrap();
    let ours: Vec<_> = variables.lines().filter(|line| line.starts_with("TRIPLINE_")).collect();
    assert_eq!(ours, ["TRIPLINE_IDEMPOTENCY_KEY=key1", "TRIPLINE_RUN=run_1"]);
    assert!(variables.contains("AGENT_UNDER_TEST=") && !variables.contains(KEY));
}

#[tokio::test]
async fn a_failure_gives_the_code_and_the_end_of_stderr() {
    let rig = Rig::new().await;
    rig.order("code", &script("echo no paper >&2; exit 3"), MINUTE);
    rig.order("long", &script("seq 100000 >&2; exit 1"), MINUTE);
    rig.order("signal", &script("kill -9 $$"), MINUTE);
    let _agent = rig.start();
    assert_eq!(rig.verdict("code").await, failed("`sh` exited with code 3: no paper"));
    let TaskVerdict::Failed(reason) = rig.verdict("long").await else { panic!("not failed") };
    assert!(reason.ends_with("99999\n100000") && reason.len() < 1100, "{reason}");
    assert_eq!(rig.verdict("signal").await, failed("`sh` was ended by signal: 9 (SIGKILL)"));
}

#[tokio::test]
async fn output_is_bounded_and_says_what_it_lacks() {
    let rig = Rig::new().await;
    let flood = "head -c 5000000 /dev/zero";
    rig.order("flood", &script(&format!("{flood}; {flood} >&2")), MINUTE);
    let _agent = rig.start();
    let TaskVerdict::Done(output) = rig.verdict("flood").await else { panic!("not done") };
    assert!(output.to_string().len() < 1_000_000);
    assert!(output["stdout"].as_str().unwrap().ends_with("[4868928 more bytes left out]"));
    assert!(output["stderr"].as_str().unwrap().starts_with("[4967232 earlier bytes left out]"));
}

#[tokio::test]
async fn only_allowed_programs_run() {
    let mut rig = Rig::new().await;
    rig.settings.programs = Allowed::Only(vec!["echo".into(), rig.path("absent")]);
    let _agent = rig.start();
    for (argv, words) in [
        (vec!["touch", &rig.text("touched")], "`touch` is not allowed on this agent"),
        (vec![&rig.text("echo")], "is not allowed on this agent"),
        (vec![&rig.text("absent")], "No such file"),
        (vec!["echo", "a\0b"], "nul byte"),
        (vec![], "names no program"),
    ] {
        let id = format!("t{}", words.len());
        rig.order(&id, &command(&argv, ""), MINUTE);
        let verdict = rig.verdict(&id).await;
        assert!(
            matches!(&verdict, TaskVerdict::Refused(why) if why.contains(words)),
            "{verdict:?}"
        );
    }
    assert!(!rig.path("touched").exists());
    rig.order("allowed", &command(&["echo", "hi"], ""), MINUTE);
    assert_eq!(rig.verdict("allowed").await, printed("hi\n"));
}

#[tokio::test]
async fn a_timeout_stops_the_whole_group() {
    let rig = Rig::new().await;
    let _agent = rig.start();
    let has_ended = start_family(&rig, 2000).await;
    assert_eq!(rig.verdict("family").await, failed("`sh` timed out after 2s"));
    until("the grandchild's end", has_ended).await;
}

#[tokio::test]
async fn a_cancel_stops_the_whole_group_before_the_next_task() {
    let rig = Rig::new().await;
    let _agent = rig.start();
    let has_ended = start_family(&rig, 5 * MINUTE).await;
    rig.settled().await;
    assert_eq!(rig.world.lock().presence.task.as_deref(), Some("family"));
    assert!(!has_ended());
    rig.order("next", &script("echo next"), MINUTE);
    rig.world.lock().tasks.pop_front();
    assert_eq!(rig.verdict("next").await, printed("next\n"));
    let reason = "`sh` was stopped because the server withdrew the task";
    assert_eq!(rig.world.lock().verdicts["family"], failed(reason));
    until("the grandchild's end", has_ended).await;
}

#[tokio::test]
async fn shutting_down_lets_the_command_clean_up_and_says_so() {
    let rig = Rig::new().await;
    let text = r#"trap 'echo tidied >&2; exit' TERM; sleep 200 & echo up > "$0"; wait"#;
    rig.order("t", &command(&["sh", "-c", text, &rig.text("log")], ""), 5 * MINUTE);
    let agent = rig.start();
    until("the script", || rig.read("log") == "up\n").await;
    agent.stop().await;
    let reason = "`sh` was stopped because the agent was shut down: tidied";
    assert_eq!(rig.world.lock().verdicts["t"], failed(reason));
}

#[tokio::test]
async fn a_killed_agent_takes_its_command_along_and_never_starts_it_again() {
    become_agent().await;
    let rig = Rig::new().await;
    let mut agent = rig.start_process();
    let has_ended = start_family(&rig, 5 * MINUTE).await;
    rig.settled().await;
    agent.kill().await.unwrap();
    until("the grandchild's end", has_ended).await;

    let _agent = rig.start();
    let verdict = rig.verdict("family").await;
    assert!(
        matches!(&verdict, TaskVerdict::Failed(why) if why.contains("was killed")),
        "{verdict:?}"
    );
    assert_eq!(rig.read("pid").lines().count(), 1);
}

#[tokio::test]
async fn a_verdict_outlasts_an_outage_and_a_kill_and_a_repeated_order_runs_nothing() {
    become_agent().await;
    let rig = Rig::new().await;
    let work = command(&["tee", "-a", &rig.text("log")], "once");
    rig.order("t", &work, MINUTE);
    rig.world.lock().down = Some("/input");
    let mut agent = rig.start_process();
    rig.refusals(1).await;
    rig.world.lock().down = None;
    rig.world.lock().lose_answers = true;
    rig.verdict("t").await;
    agent.kill().await.unwrap();

    rig.world.lock().lose_answers = false;
    rig.world.lock().verdicts.clear();
    let _agent = rig.start();
    assert_eq!(rig.verdict("t").await, printed("once"));
    rig.order("t", &work, MINUTE);
    assert_eq!(rig.verdict("t").await, printed("once"));
    assert_eq!(rig.read("log"), "once");
}
