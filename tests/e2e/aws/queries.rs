//! The manual's queries of the table, run as they are written, with the AWS command line.

use serde_json::{Value, json};
use tripline_tests::stack::{REGION, Stack};

use crate::rig::{Rig, SECOND, assert_has, text, time};

stack_cases![the_manuals_queries_find_a_run];

const MANUAL: &str = include_str!("../../../docs/operating.md");

/// The shell blocks of the manual's section on the table.
fn blocks() -> Vec<&'static str> {
    let section = MANUAL.split_once("## The records in DynamoDB").unwrap().1;
    section.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// Runs a block with these variables set, and gives what it prints.
async fn run(block: &str, variables: &[(&str, &str)]) -> String {
    let stack = Stack::from_env().unwrap();
    let on_loopback = format!(r#"aws() {{ command aws --endpoint-url {} "$@"; }}"#, stack.endpoint);
    let home = tempfile::tempdir().unwrap();
    let output = tokio::process::Command::new("bash")
        .args(["-euo", "pipefail", "-c", &format!("{on_loopback}\n{block}")])
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), ("AWS_DEFAULT_REGION", REGION), ("TABLE", &stack.table)])
        .envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")])
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("HOME", home.path())
        .envs(variables.iter().copied())
        .output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn the_manuals_queries_find_a_run(rig: &Rig) {
    let [by_id, long_payload, failed, by_time] = blocks()[..] else { panic!("not four blocks") };
    rig.publish("triggers: {in: {webhook: {}}}\nsteps: [{name: s, log: '{{ event.missing }}'}]")
        .await;
    let event = json!({"note": "é".repeat(3000)});
    let shown = rig.run_to("failed", "in", event.clone()).await;
    let id = text(&shown["id"]);
    // A stack that has failed runs of other cases may soon have ten later ones.
    assert!(run(failed, &[]).await.contains(&rig.name));

    let items: Value = run(by_id, &[("RUN", id)]).await.parse().unwrap();
    assert_has(&items["Items"], json!([{"run_id": {"S": id}, "status": {"S": "failed"}}]));
    assert_eq!(run(long_payload, &[("RUN", id)]).await, event.to_string());

    let at = time(&shown["created_at"]);
    for (from, to, count) in [(at - SECOND, at + SECOND, 1), (at + SECOND, at + SECOND * 2, 0)] {
        let (from, to) = (format!("{from:.0}"), format!("{to:.0}"));
        let variables = [("WORKFLOW", &*rig.name), ("TRIGGER", "in"), ("FROM", &from), ("TO", &to)];
        assert_eq!(run(by_time, &variables).await.matches(&id[12..28]).count(), count);
    }
}
