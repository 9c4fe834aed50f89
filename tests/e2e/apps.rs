//! Subscriptions, with GitHub as the app: how they are shared, made and removed.

use reqwest::Method;
use serde_json::{Value, json};
use tripline_test_mocks::{GitHub, TOKEN};

use crate::rig::{MINUTE, Rig, Submit, assert_cut_short, assert_has, column, text};

cases! {
    both: [the_catalogue_is_served, two_workflows_share_one_hook_until_the_last_lets_go],
    local: [
        a_refusal_leaves_no_version_and_no_hook,
        the_plan_caps_subscriptions,
        a_crash_during_a_publish_leaves_no_version_and_no_hook,
        publishes_at_the_same_moment_make_one_hook,
        hooks_follow_versions_and_switches,
        a_forged_delivery_starts_nothing_and_is_logged,
        a_checkpoint_listens_to_an_app_through_a_pause,
    ],
}

pub const REPOSITORY: &str = "Codertocat/Hello-World";
pub const CHECK: &str = "/workflows/$W/triggers/in/check";

pub fn trigger(rig: &Rig, event: &str, repository: &str) -> String {
    let filter = format!("filter: {{repository: {repository}}}");
    rig.expand(&format!("{{app: {{connection: $NAME, event: {event}, {filter}}}}}"))
}

pub fn with_triggers(triggers: &str) -> String {
    format!("triggers: {{{triggers}}}\nsteps: [{{name: note, log: '{{{{ event.issue.title }}}}'}}]")
}

/// It listens through `rig`'s connection, whoever publishes it.
pub fn on(rig: &Rig, event: &str) -> String {
    with_triggers(&format!("in: {}", trigger(rig, event, REPOSITORY)))
}

fn issue(action: &str, title: &str) -> String {
    json!({"action": action, "issue": {"title": title}, "repository": {"full_name": REPOSITORY}})
        .to_string()
}

async fn connected(rig: &Rig) -> GitHub {
    let github = GitHub::start().await;
    rig.connect_app("github", github.token_fields()).await;
    github
}

pub async fn listening(rig: &Rig) -> GitHub {
    let github = connected(rig).await;
    rig.publish(&on(rig, "issues.opened")).await;
    github
}

pub async fn open_issue(github: &GitHub, title: &str) -> Vec<u16> {
    github.send(REPOSITORY, "issues", &issue("opened", title)).await
}

pub async fn hooks_become(rig: &Rig, github: &GitHub, count: usize) {
    let look = async || Value::from(github.hooks().len());
    rig.until(&format!("{count} hooks"), look, |seen| *seen == count).await;
}

pub async fn in_use(rig: &Rig) -> Value {
    rig.get("/usage").await.ok()["subscriptions"].take()
}

async fn the_catalogue_is_served(rig: &Rig) {
    let apps = rig.list("/apps").await;
    let names = json!(["github", "slack", "zendesk", "gmail", "sheets", "salesforce"]);
    assert_eq!(column(&apps, "/name"), names);
    let event = json!({"name": "mail.received", "sample": {}});
    assert_has(&apps[3], json!({"polled_every": "10m", "events": [event]}));
    let page = rig.get("/apps?limit=2&cursor=zendesk").await.ok();
    assert_has(&page, json!({"items": [{"name": "zendesk"}, {}], "next": "sheets"}));
}

async fn two_workflows_share_one_hook_until_the_last_lets_go(rig: &Rig) {
    let (github, second) = (listening(rig).await, rig.sibling().await);
    second.publish(&on(rig, "issues.opened")).await;
    assert_has(&github.hooks().into(), json!([{"repository": REPOSITORY, "events": ["issues"]}]));
    let listens_to = format!("github issues.opened (repository: {REPOSITORY})");
    rig.trigger_becomes(json!({"state": "listening", "listens_to": listens_to})).await;

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/github/issues");
    let payload = std::fs::read_to_string(format!("{path}/opened.payload.json"));
    let payload = payload.unwrap_or_else(|_| {
        println!("there is no real payload in {path}, so a made-up one is sent");
        issue("opened", "made up")
    });
    assert_eq!(github.send(REPOSITORY, "issues", &issue("closed", "no")).await, [202]);
    assert_eq!(github.send(REPOSITORY, "issues", &payload).await, [202]);
    let payload: Value = serde_json::from_str(&payload).unwrap();
    let title = text(&payload["issue"]["title"]);
    for workflow in [rig, &second] {
        workflow.fired([title]).await;
        workflow.list_becomes("/events?workflow=$W", json!([{"payload": payload}])).await;
    }
    rig.assert_hidden(TOKEN).await;
    rig.assert_hidden(text(&github.hooks()[0]["config"]["secret"])).await;

    rig.act("/workflows/$W/pause").await.ok();
    assert_eq!(open_issue(&github, "for the second").await, [202]);
    second.fired([title, "for the second"]).await;
    second.act("/workflows/$W/pause").await.ok();
    assert_eq!(github.hooks().len(), 0);

    rig.act("/workflows/$W/resume").await.ok();
    assert_eq!(open_issue(&github, "for the first").await, [202]);
    rig.fired([title, "for the first"]).await;
    rig.delete("/workflows/$W").await.expect(204);
    assert_eq!(github.hooks().len(), 0);
}

async fn a_refusal_leaves_no_version_and_no_hook(rig: &Rig) {
    let github = connected(rig).await;
    github.hide("acme/secret");
    let [good, bad] = [REPOSITORY, "acme/secret"].map(|name| trigger(rig, "issues", name));
    let both = with_triggers(&format!("in: {good}, other: {bad}"));
    rig.publishing(&both).submit().await.problem(422, "acme/secret does not exist");
    assert!(github.calls().contains(&format!("POST /repos/{REPOSITORY}/hooks")));
    github.set_down(true);
    rig.publishing(&on(rig, "issues")).submit().await.problem(502, "503");
    github.set_down(false);
    github.pass_next(1);
    github.lose_next_answer();
    rig.publishing(&on(rig, "issues")).submit().await.problem(502, "504");
    rig.get("/workflows/$W").await.problem(404, &rig.name);
    assert_eq!((github.hooks().len(), in_use(rig).await), (0, json!(0)));

    let warnings = rig.publish(&on(rig, "issues")).await["warnings"].take();
    assert!(text(&warnings[0]).contains("--public-url"), "{warnings}");
    let hooks = github.hooks();
    github.refuse_hooks(Some("Hooks are switched off here"));
    rig.publishing(&on(rig, "push")).submit().await.problem(422, "Hooks are switched off here");
    assert_has(&rig.get("/workflows/$W").await.ok(), json!({"version": 1, "latest_version": 1}));
    assert_eq!(github.hooks(), hooks);

    rig.act("/workflows/$W/pause").await.ok();
    rig.act("/workflows/$W/resume").await.problem(422, "Hooks are switched off here");
    assert_has(&rig.get("/workflows/$W").await.ok(), json!({"paused": true}));
    assert_eq!((github.hooks().len(), in_use(rig).await), (0, json!(0)));
}

async fn the_plan_caps_subscriptions(rig: &Rig) {
    let (github, other) = (listening(rig).await, rig.sibling().await);
    rig.put("/plan", json!({"subscriptions": 1})).await.ok();
    let usage = json!({"subscriptions": 1, "subscriptions_cap": 1});
    assert_has(&rig.get("/usage").await.ok(), usage.clone());
    let calls = github.calls().len();
    other.publishing(&on(rig, "push")).submit().await.problem(409, "cap on subscriptions is 1");
    let dry_run = other.publishing(&on(rig, "push")).query(&[("dry_run", true)]);
    dry_run.submit().await.problem(409, "cap on subscriptions is 1");
    other.get("/workflows/$W").await.problem(404, &other.name);
    assert_eq!(github.calls().len(), calls);

    // Sharing one takes no more room, and nor does swapping one for another.
    other.publish(&on(rig, "issues.opened")).await;
    rig.act("/workflows/$W/pause").await.ok();
    other.publish(&on(rig, "push")).await;
    rig.act("/workflows/$W/resume").await.problem(409, "cap on subscriptions is 1");
    rig.trigger_becomes(json!({"state": "paused"})).await;
    assert_has(&github.hooks().into(), json!([{"events": ["push"]}]));
    assert_has(&rig.get("/usage").await.ok(), usage);

    let many: Vec<_> =
        (0..41).map(|n| format!("t{n}: {}", trigger(rig, "push", &format!("a/r{n}")))).collect();
    other.publishing(&with_triggers(&many.join(", "))).submit().await.problem(422, "40");
}

async fn a_crash_during_a_publish_leaves_no_version_and_no_hook(rig: &Rig) {
    let (github, local) = (connected(rig).await, rig.local());
    // GitHub has made the hook and sends its ping, but has not answered yet.
    local.relay().hold(true);
    let publishing = tokio::spawn(rig.publishing(&on(rig, "issues.opened")).send());
    local.relay().calls("/hooks/", 1).await;
    local.crash().await;
    assert_cut_short(publishing.await.unwrap());
    local.relay().hold(false);
    assert_eq!(github.hooks().len(), 1);

    local.start().await;
    rig.get("/workflows/$W").await.problem(404, &rig.name);
    rig.pass(2 * MINUTE).await;
    hooks_become(rig, &github, 0).await;
    assert_eq!(in_use(rig).await, 0);
    assert_has(&rig.publish(&on(rig, "issues.opened")).await, json!({"version": 1}));
    assert_eq!(open_issue(&github, "a").await, [202]);
    rig.fired(["a"]).await;
}

async fn publishes_at_the_same_moment_make_one_hook(rig: &Rig) {
    let (github, file) = (connected(rig).await, on(rig, "issues.opened"));
    let all = futures::future::join_all((0..6).map(|_| rig.sibling())).await;
    futures::future::join_all(all.iter().map(|each| each.publish(&file))).await;
    assert_eq!((open_issue(&github, "a").await, in_use(rig).await), (vec![202], json!(1)));
    futures::future::join_all(all.iter().map(|each| each.fired(["a"]))).await;

    // Three leave while the others leave and come back.
    let leave = async |(n, each): (usize, &Rig)| {
        each.act("/workflows/$W/pause").await.ok();
        if n % 2 == 0 {
            each.act("/workflows/$W/resume").await.ok();
        }
    };
    futures::future::join_all(all.iter().enumerate().map(leave)).await;
    assert_eq!((open_issue(&github, "b").await, in_use(rig).await), (vec![202], json!(1)));
    futures::future::join_all(all.iter().step_by(2).map(|each| each.fired(["a", "b"]))).await;
}

async fn hooks_follow_versions_and_switches(rig: &Rig) {
    let github = listening(rig).await;
    let (hooks, events) = (github.hooks(), || column(&github.hooks().into(), "/events/0"));
    rig.publish(&on(rig, "issues.opened").replace("note", "renamed")).await;
    assert_eq!(github.hooks(), hooks);
    rig.publish(&on(rig, "push")).await;
    assert_eq!(events(), json!(["push"]));
    rig.act("/workflows/$W/versions/1/publish").await.ok();
    assert_eq!(events(), json!(["issues"]));
    rig.act("/workflows/$W/triggers/in/off").await.ok();
    assert_eq!((events(), in_use(rig).await), (json!([]), json!(0)));
    rig.act("/workflows/$W/triggers/in/on").await.ok();
    assert_eq!((events(), in_use(rig).await), (json!(["issues"]), json!(1)));

    rig.act("/workflows/$W/pause").await.ok();
    rig.publish(&on(rig, "release")).await;
    assert_eq!(events(), json!([]));
    rig.act("/workflows/$W/resume").await.ok();
    assert_eq!(events(), json!(["release"]));
    let secret = github.hooks()[0]["config"]["secret"].take();
    assert!(rig.local().has_secret(text(&secret)));
    rig.publish(&with_triggers("in: {manual: {}}")).await;
    assert_eq!((events(), in_use(rig).await), (json!([]), json!(0)));
    assert!(!rig.local().has_secret(text(&secret)));
}

async fn a_forged_delivery_starts_nothing_and_is_logged(rig: &Rig) {
    let github = listening(rig).await;
    let url = github.hooks()[0]["config"]["url"].take();
    let path = text(&url).strip_prefix(&rig.public_url()).unwrap();
    assert!(path.starts_with(&rig.expand("/hooks/_$NAME/")), "{path}");
    let unsigned = |path: &str| {
        let request = rig.bare(Method::POST, path).header("X-GitHub-Event", "issues");
        request.header("Content-Type", "application/json").body(issue("opened", "forged"))
    };
    unsigned(path).submit().await.problem(401, "ignature");
    rig.logged("in", "ignature").await;
    let unknown = unsigned("/hooks/nobody/in").submit().await.expect(404);
    for path in ["/hooks/_$NAME/events", "/hooks/_$NAME/0123", "/hooks/_/x", "/hooks/_/events"] {
        assert_eq!(unsigned(path).submit().await.expect(404), unknown, "{path}");
    }
    unsigned("/hooks/$W/in").submit().await.expect(404);

    github.edit_hooks(|hook| hook["config"]["secret"] = "changed by someone".into());
    assert_eq!(open_issue(&github, "wrongly signed").await, [401]);
    assert_eq!(rig.list("/events").await, json!([]));
    assert!(text(&rig.act(CHECK).await.ok()["message"]).contains("Set the hook's secret again"));
    rig.fired(["wrongly signed"]).await;
}

async fn a_checkpoint_listens_to_an_app_through_a_pause(rig: &Rig) {
    let github = connected(rig).await;
    let source = trigger(rig, "issues.closed", REPOSITORY);
    let source = format!("{{key: event.issue.title, {}", &source[1..]);
    let wait = "steps: [{name: wait, wait: {for: closed, key: event.title}}]";
    rig.publish(&format!(
        "triggers: {{in: {{webhook: {{}}}}}}\ncheckpoints: {{closed: {source}}}\n{wait}"
    ))
    .await;
    let run = rig.run_to("waiting", "in", json!({"title": "a"})).await;
    rig.act("/workflows/$W/pause").await.ok();
    assert_eq!(github.send(REPOSITORY, "issues", &issue("closed", "a")).await, [202]);
    let done = rig.run_is("succeeded", text(&run["id"])).await;
    assert_has(&done["output"], json!({"items": [{"action": "closed"}]}));
}
