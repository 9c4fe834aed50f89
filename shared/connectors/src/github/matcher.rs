//! Which of GitHub's deliveries a subscription wants. The event is the payload, unchanged.

use serde_json::Value;
use tripline_workflow::catalogue::{Wanted, is_any_case};

/// Where the events that have no `ref` of their own name a branch.
const BRANCHES: [&str; 6] = [
    "/pull_request/base/ref",
    "/workflow_run/head_branch",
    "/workflow_job/head_branch",
    "/check_suite/head_branch",
    "/check_run/check_suite/head_branch",
    "/deployment/ref",
];

pub(super) fn select<'a>(wanted: &Wanted, types: &[String], body: &'a str) -> Option<&'a str> {
    if !types.iter().any(|name| name == wanted.event) {
        return None;
    }
    // The hook belongs to the repository, whose name in the payload changes when it is renamed.
    if wanted.filter.keys().all(|name| name == "repository") {
        return Some(body);
    }
    let payload: Value = serde_json::from_str(body).ok()?;
    let holds = |name: &str, value: &str| match name {
        "repository" => true,
        "branch" => is_branch(&payload, value),
        "tag" => is_ref(&payload, "tag", "refs/tags/", value) || is_release(&payload, value),
        "sender" => is_any_case(&payload["sender"]["login"], value),
        "label" => has_label(&payload, value),
        _ => false,
    };
    wanted.all(holds).then_some(body)
}

fn is_branch(payload: &Value, branch: &str) -> bool {
    is_ref(payload, "branch", "refs/heads/", branch)
        || BRANCHES.iter().filter_map(|path| payload.pointer(path)).any(|found| found == branch)
        || has_named(&payload["branches"], branch)
}

/// `create` and `delete` give a short name and its kind; the other events give a full name.
fn is_ref(payload: &Value, kind: &str, prefix: &str, name: &str) -> bool {
    let found = payload["ref"].as_str();
    match payload["ref_type"].as_str() {
        Some(found_kind) => found_kind == kind && found == Some(name),
        None => found.and_then(|found| found.strip_prefix(prefix)) == Some(name),
    }
}

fn is_release(payload: &Value, tag: &str) -> bool {
    payload["release"]["tag_name"] == tag
}

/// The label that was added or removed, if the event is about one; else any that the item has.
fn has_label(payload: &Value, label: &str) -> bool {
    if let Some(changed) = payload["label"]["name"].as_str() {
        return changed == label;
    }
    ["issue", "pull_request", "discussion"]
        .iter()
        .any(|item| has_named(&payload[item]["labels"], label))
}

fn has_named(list: &Value, name: &str) -> bool {
    list.as_array().is_some_and(|list| list.iter().any(|entry| entry["name"] == name))
}
