//! Which deliveries of the apps that push their events a subscription wants.

use serde_json::{Value, json};
use tripline_workflow::catalogue::Wanted;

use crate::catalogue;

fn select(app: &str, event: &str, filter: Value, types: &[&str], body: &str) -> Option<String> {
    let remote = json!({"team_id": "T1", "user_id": "UBOT", "bot_id": "B1", "channel": "C1"});
    let types: Vec<_> = types.iter().map(|name| name.to_string()).collect();
    let wanted = Wanted { event, filter: filter.as_object().unwrap(), remote: &remote };
    catalogue().push(app).unwrap().select(&wanted, &types, body).map(str::to_owned)
}

#[test]
fn only_pushed_apps_are_listed_and_each_has_a_preset() {
    let catalogue = catalogue();
    for (name, shares_address) in [("github", false), ("slack", true), ("zendesk", false)] {
        let app = catalogue.push(name).unwrap();
        assert_eq!((app.preset().name(), app.shares_address()), (name, shares_address));
    }
    assert!(catalogue.push("gmail").is_none());
}

#[test]
fn github_selects_by_event_or_action_and_keeps_the_bytes() {
    let body = r#"{ "action": "opened", "n": 12345678901234567890123 }"#;
    let pick = |event| {
        select("github", event, json!({"repository": "a/b"}), &["issues", "issues.opened"], body)
    };
    assert_eq!(pick("issues").as_deref(), Some(body));
    assert_eq!(pick("issues.opened").as_deref(), Some(body));
    assert_eq!((pick("issues.closed"), pick("push")), (None, None));
}

#[test]
fn github_filters_are_exact() {
    let pull = json!({"pull_request": {"base": {"ref": "main"}, "head": {"ref": "fix"}}});
    let issue = json!({"labels": [{"name": "bug"}, {"name": "ui"}]});
    let labeled = json!({"label": {"name": "ui"}, "issue": issue});
    let rows = [
        ("branch", "main", json!({"ref": "refs/heads/main"}), true),
        ("branch", "main", json!({"ref": "refs/heads/main-2"}), false),
        ("branch", "main", json!({"ref": "refs/heads/Main"}), false),
        ("branch", "main", json!({"ref": "refs/tags/main"}), false),
        ("branch", "a/b", json!({"ref": "a/b", "ref_type": "branch"}), true),
        ("branch", "v1", json!({"ref": "v1", "ref_type": "tag"}), false),
        ("branch", "main", pull.clone(), true),
        ("branch", "fix", pull, false),
        ("branch", "main", json!({"workflow_run": {"head_branch": "main"}}), true),
        ("branch", "main", json!({"branches": [{"name": "main"}]}), true),
        ("branch", "main", json!([]), false),
        ("tag", "v1", json!({"ref": "refs/tags/v1"}), true),
        ("tag", "v1", json!({"ref": "v1", "ref_type": "tag"}), true),
        ("tag", "v1", json!({"release": {"tag_name": "v1"}}), true),
        ("tag", "v1", json!({"ref": "refs/heads/v1"}), false),
        ("sender", "octocat", json!({"sender": {"login": "Octocat"}}), true),
        ("sender", "octo", json!({"sender": {"login": "octocat"}}), false),
        ("label", "bug", json!({"issue": issue}), true),
        ("label", "ui", labeled.clone(), true),
        ("label", "bug", labeled, false),
        ("colour", "red", json!({"colour": "red"}), false),
    ];
    for (name, value, payload, want) in rows {
        let filter = json!({"repository": "a/b", name: value});
        let got = select("github", "e", filter, &["e"], &payload.to_string());
        assert_eq!(got.is_some(), want, "{name}: {value} in {payload}");
    }
}

#[track_caller]
fn check_slack(name: &str, filter: Value, event: Value, want: bool) {
    let body = json!({"type": "event_callback", "team_id": "T1", "event": event}).to_string();
    assert_eq!(select("slack", name, filter, &[], &body), want.then(|| event.to_string()));
}

#[test]
fn slack_selects_new_posts_but_never_the_bots_own() {
    let rows = [
        (json!({"user": "U1"}), true),
        (json!({"user": "U1", "subtype": "file_share"}), true),
        (json!({"bot_id": "B2", "subtype": "bot_message"}), true),
        (json!({"bot_id": "B1", "subtype": "bot_message"}), false),
        (json!({"bot_id": "B1"}), false),
        (json!({"user": "UBOT"}), false),
        (json!({"subtype": "message_changed", "message": {"user": "UBOT"}}), false),
        (json!({"user": "U1", "subtype": "channel_join"}), false),
    ];
    for (mut event, want) in rows {
        event["type"] = "message".into();
        check_slack("message", json!({}), event.clone(), want);
        check_slack("mention", json!({}), event, false);
    }
    check_slack("mention", json!({}), json!({"type": "app_mention", "user": "U1"}), true);
    check_slack("reaction", json!({}), json!({"type": "reaction_added", "user": "UBOT"}), false);
}

#[test]
fn slack_filters_by_channel_user_and_reaction() {
    let post = |channel| json!({"type": "message", "channel": channel, "user": "U1"});
    check_slack("message", json!({"channel": "#ops"}), post("C1"), true);
    check_slack("message", json!({"channel": "#ops"}), post("C2"), false);
    check_slack("message", json!({"channel": "#ops", "user": "U2"}), post("C1"), false);
    let reaction = |name| json!({"type": "reaction_added", "reaction": name, "item": post("C1")});
    let filter = json!({"channel": "ops", "reaction": ":+1:"});
    check_slack("reaction", filter.clone(), reaction("+1"), true);
    check_slack("reaction", filter.clone(), reaction("+1::skin-tone-3"), true);
    check_slack("reaction", filter, reaction("eyes"), false);
}

#[test]
fn slack_ignores_other_workspaces_but_not_shared_channels() {
    let mut body = json!({"team_id": "T2", "event": {"type": "message", "user": "U1"}});
    assert_eq!(select("slack", "message", json!({}), &[], &body.to_string()), None);
    body["authorizations"] = json!([{"team_id": "T1"}]);
    assert!(select("slack", "message", json!({}), &[], &body.to_string()).is_some());
}

#[test]
fn zendesk_selects_by_type_and_fields() {
    let rows = [
        ("ticket.created", "ticket.created", json!({"status": "open", "group_id": 7}), true),
        ("ticket.created", "ticket.created", json!({"group_id": 77}), false),
        ("ticket.created", "ticket.created", json!({"priority": "high"}), false),
        ("ticket.created", "ticket.status_changed", json!({}), false),
        ("ticket.updated", "ticket.status_changed", json!({}), true),
        ("ticket.updated", "ticket.created", json!({}), false),
        ("article.published", "article.published", json!({"locale": "en-US"}), true),
        ("article.published", "article.published", json!({"locale": "en"}), false),
        ("article.published", "article.unpublished", json!({}), false),
    ];
    for (event, sent, filter, want) in rows {
        let body = json!({
            "type": format!("zen:event-type:{sent}"),
            "detail": {"status": "OPEN", "priority": null, "group_id": "7"},
            "event": {"locale": "en-us"},
        })
        .to_string();
        let got = select("zendesk", event, filter.clone(), &[], &body);
        assert_eq!(got, want.then_some(body), "{event} {sent} {filter}");
    }
}

#[test]
fn a_new_tickets_first_comment_is_no_update() {
    let [created, later] = ["2026-01-01T09:00:00Z", "2026-01-01T09:00:01Z"];
    for (sent, updated_at, event, want) in [
        ("comment_added", created, json!({"comment": {}}), false),
        ("priority_changed", created, json!({"previous": null, "current": "LOW"}), false),
        ("priority_changed", created, json!({"previous": "LOW", "current": "HIGH"}), true),
        ("comment_added", later, json!({"comment": {}}), true),
    ] {
        let body = json!({
            "type": format!("zen:event-type:ticket.{sent}"),
            "detail": {"created_at": created, "updated_at": updated_at},
            "event": event,
        });
        let got = select("zendesk", "ticket.updated", json!({}), &[], &body.to_string());
        assert_eq!(got.is_some(), want, "{body}");
    }
}

#[test]
fn a_delivery_waits_only_for_a_channel_that_is_unknown() {
    let filter = json!({"channel": "#hr", "user": "U1"});
    for (channel, user, want) in
        [(Value::Null, "U1", true), (Value::Null, "U2", false), (json!("C1"), "U1", false)]
    {
        let remote = json!({"team_id": "T1", "channel": channel});
        let event = json!({"type": "message", "channel": "C9", "user": user});
        let body = json!({"team_id": "T1", "event": event}).to_string();
        let wanted =
            Wanted { event: "message", filter: filter.as_object().unwrap(), remote: &remote };
        let may_select = catalogue().push("slack").unwrap().may_select_later(&wanted, &[], &body);
        assert_eq!(may_select, want, "{body}");
    }
}
