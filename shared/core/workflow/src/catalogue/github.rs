//! The events of a GitHub repository's hook.

use serde_json::{Value, json};

use super::Matching::Exact;
use super::{App, AppEvent, AppFilter};

const REPOSITORY: AppFilter =
    AppFilter::new("repository", Exact, "The repository, as owner/name.", "example/shop")
        .required();
const SENDER: AppFilter =
    AppFilter::new("sender", Exact, "The login of who did it.", "release-bot");
const BRANCH: AppFilter =
    AppFilter::new("branch", Exact, "The branch; for a pull request, its base.", "main");
const TAG: AppFilter = AppFilter::new("tag", Exact, "The tag.", "v1.2.0");
const LABEL: AppFilter = AppFilter::new("label", Exact, "The name of a label.", "bug");

/// A name, what it tells of, its own filters, and its actions, of which the sample has the first.
type Row = (&'static str, &'static str, &'static [AppFilter], &'static str);

#[rustfmt::skip]
const EVENTS: &[Row] = &[
    ("push", "Commits or a tag were pushed.", &[BRANCH, TAG], ""),
    ("create", "A branch or a tag was created.", &[BRANCH, TAG], ""),
    ("delete", "A branch or a tag was deleted.", &[BRANCH, TAG], ""),
    ("issues", "An issue changed.", &[LABEL],
     "opened assigned closed deleted demilestoned edited field_added field_removed labeled locked \
      milestoned pinned reopened transferred typed unassigned unlabeled unlocked unpinned untyped"),
    ("issue_comment", "A comment on an issue or a pull request.", &[LABEL],
     "created deleted edited pinned unpinned"),
    ("issue_dependencies", "What blocks an issue changed.", &[],
     "blocked_by_added blocked_by_removed blocking_added blocking_removed"),
    ("sub_issues", "An issue's parent or children changed.", &[],
     "sub_issue_added sub_issue_removed parent_issue_added parent_issue_removed"),
    ("pull_request", "A pull request changed.", &[BRANCH, LABEL],
     "opened assigned auto_merge_disabled auto_merge_enabled closed converted_to_draft demilestoned \
      dequeued edited enqueued labeled locked milestoned ready_for_review reopened \
      review_request_removed review_requested stacked synchronize unassigned unlabeled unlocked"),
    ("pull_request_review", "A review of a pull request.", &[BRANCH, LABEL], "submitted dismissed edited"),
    ("pull_request_review_comment", "A comment on a pull request's diff.", &[BRANCH, LABEL],
     "created deleted edited"),
    ("pull_request_review_thread", "A thread on a pull request's diff.", &[BRANCH, LABEL],
     "resolved unresolved"),
    ("merge_group", "A group in a merge queue.", &[], "checks_requested destroyed"),
    ("commit_comment", "A comment on a commit.", &[], "created"),
    ("discussion", "A discussion changed.", &[LABEL],
     "created answered category_changed closed deleted edited labeled locked pinned reopened \
      transferred unanswered unlabeled unlocked unpinned"),
    ("discussion_comment", "A comment on a discussion.", &[LABEL], "created deleted edited"),
    ("label", "A label changed.", &[LABEL], "created archived deleted edited unarchived"),
    ("milestone", "A milestone changed.", &[], "created closed deleted edited opened"),
    ("release", "A release changed.", &[TAG],
     "published created deleted edited prereleased released unpublished"),
    ("package", "A package was published or updated.", &[], "published updated"),
    ("registry_package", "The older form of `package`.", &[], "published updated"),
    ("workflow_run", "A run of GitHub Actions.", &[BRANCH], "completed in_progress requested"),
    ("workflow_job", "A job of GitHub Actions.", &[BRANCH], "completed in_progress queued waiting"),
    ("check_run", "A check of a commit.", &[BRANCH], "completed created"),
    ("check_suite", "All of one app's checks of a commit.", &[BRANCH], "completed"),
    ("status", "A commit's status changed.", &[BRANCH], ""),
    ("deployment", "A deployment was created.", &[BRANCH], "created"),
    ("deployment_status", "A deployment has a new status.", &[BRANCH], "created"),
    ("page_build", "A Pages site was built.", &[], ""),
    ("gollum", "A wiki page changed.", &[], ""),
    ("fork", "The repository was forked.", &[], ""),
    ("star", "A star was added or removed.", &[], "created deleted"),
    ("watch", "A star was added.", &[], "started"),
    ("member", "A collaborator changed.", &[], "added edited removed"),
    ("team_add", "A team was given access.", &[], ""),
    ("public", "The repository became public.", &[], ""),
    ("repository", "The repository itself changed.", &[],
     "edited archived deleted privatized publicized renamed transferred unarchived"),
    ("repository_import", "An import ended.", &[], ""),
    ("repository_ruleset", "A ruleset changed.", &[], "created deleted edited"),
    ("branch_protection_rule", "A branch protection rule changed.", &[], "created deleted edited"),
    ("branch_protection_configuration", "Branch protection was switched.", &[], "enabled disabled"),
    ("custom_property_values", "The repository's custom properties changed.", &[], "updated"),
    ("deploy_key", "A deploy key changed.", &[], "created deleted"),
    ("security_and_analysis", "A security feature was switched.", &[], ""),
    ("repository_advisory", "A security advisory.", &[], "published reported"),
    ("code_scanning_alert", "An alert from code scanning.", &[],
     "created appeared_in_branch closed_by_user fixed reopened reopened_by_user updated_assignment"),
    ("dependabot_alert", "An alert about a dependency.", &[],
     "created assignees_changed auto_dismissed auto_reopened dismissed fixed reintroduced reopened"),
    ("secret_scanning_alert", "An alert from secret scanning.", &[],
     "created assigned metadata_created metadata_removed publicly_leaked reopened resolved \
      unassigned validated"),
    ("secret_scanning_alert_location", "A known secret was found in another place.", &[], "created"),
    ("secret_scanning_scan", "A scan for secrets ended.", &[], "completed"),
];

pub(super) fn app() -> App {
    App {
        name: "github",
        title: "GitHub",
        poll_every: None,
        catches_up: false,
        takes_object: false,
        events: EVENTS.iter().map(event).collect(),
    }
}

fn event(&(name, description, own, actions): &Row) -> AppEvent {
    let actions: Vec<&str> = actions.split_whitespace().collect();
    let mut sample = subject(name);
    if let Some(action) = actions.first() {
        sample["action"] = json!(action);
    }
    sample["repository"] = json!({"name": "shop", "full_name": "example/shop"});
    sample["sender"] = json!({"login": "release-bot"});
    let filters = [&[REPOSITORY], own, &[SENDER]].concat();
    AppEvent { actions, ..AppEvent::new(name, description, &filters, sample) }
}

/// What the better-known events have besides the fields that all share.
fn subject(name: &str) -> Value {
    let commit =
        json!({"id": "5d41402abc4b2a76b9719d911017c592ae0f3c1d", "message": "Round totals"});
    let issue = json!({"number": 41, "title": "Totals are a cent off", "state": "open", "labels": [{"name": "bug"}]});
    let pull = json!({
        "number": 42, "title": "Round totals", "state": "open", "labels": [{"name": "bug"}],
        "head": {"ref": "round-totals"}, "base": {"ref": "main"},
    });
    let comment = json!({"id": 7001, "body": "This also affects refunds."});
    let result =
        json!({"id": 9001, "head_branch": "main", "status": "completed", "conclusion": "success"});
    match name {
        "push" => {
            json!({"ref": "refs/heads/main", "after": commit["id"], "commits": [commit], "head_commit": commit})
        }
        "create" | "delete" => json!({"ref": "round-totals", "ref_type": "branch"}),
        "issues" => json!({"issue": issue}),
        "issue_comment" => json!({"issue": issue, "comment": comment}),
        "pull_request" => json!({"number": 42, "pull_request": pull}),
        "pull_request_review" => json!({"pull_request": pull, "review": {"state": "approved"}}),
        "pull_request_review_comment" => json!({"pull_request": pull, "comment": comment}),
        "pull_request_review_thread" => {
            json!({"pull_request": pull, "thread": {"comments": [comment]}})
        }
        "commit_comment" => json!({"comment": comment}),
        "label" => json!({"label": {"name": "bug"}}),
        "release" => {
            json!({"release": {"tag_name": "v1.2.0", "name": "1.2.0", "prerelease": false}})
        }
        "workflow_run" | "workflow_job" | "check_suite" => json!({name: result}),
        "status" => json!({"sha": commit["id"], "context": "build", "state": "success"}),
        _ => json!({}),
    }
}
