//! A connector that the product has never heard of, defined wholly in this file.

use std::sync::Arc;

use async_trait::async_trait;
use hmac::{Hmac, Mac};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tripline::server::Extras;
use tripline_ports::{
    Action, ActionCall, Ask, Connection, ConnectionApp, Connectors, Contents, Failure, Health,
    Listing, Polled, Progress, Source, Subscribed, Subscriber, Subscription,
};
use tripline_workflow::catalogue::{Description, Hooks, Wanted};
use tripline_workflow::{Catalogue, Workflow};

use crate::rig::{Rig, Submit, assert_has, column, text};

cases! {
    both: [],
    local: [the_api_shows_and_checks_it, its_source_and_step_run, its_pushed_events_start_runs, its_credentials_are_masked_unasked],
}

const PAGER: &str = r#"
connections:
  - name: pager
    title: Pager
    fields: [username, {name: hook_key, label: Hook key, secret: true}]
    sign_ins: {Key: [username, hook_key]}
actions:
  - name: page
    description: Pages someone.
    arguments:
      - &connection {name: connection, type: connection, apps: [pager], required: true, example: pager}
      - {name: note, required: true, example: Wake up, rules: {escape: {"*": "\\*"}}}
      - {name: urgency, default: low, description: How loud.}
sources:
  - name: alerts
    title: Open alerts
    poll: {every: 7m, start: all}
    arguments: [*connection, {name: teams, type: words, required: true, example: "[ops]"}]
app:
  push: {preset: github, shared_secret: hook_key}
  events:
    - name: alert.raised
      description: An alert was raised.
      filters: [{name: team, matching: exact, example: ops}]
      sample: {id: 1, team: ops}
"#;

fn select<'a>(wanted: &Wanted, _types: &[String], body: &'a str) -> Option<&'a str> {
    let event: Value = serde_json::from_str(body).ok()?;
    wanted.all(|name, value| event[name] == value).then_some(body)
}

fn description() -> Arc<Description> {
    Description::read(PAGER, Hooks { select: Some(select), ..Hooks::default() }).unwrap()
}

struct Pager;

fn user(connection: &Option<Connection>) -> &str {
    text(&connection.as_ref().unwrap().settings["username"])
}

#[async_trait]
impl ConnectionApp for Pager {
    fn name(&self) -> &'static str {
        "pager"
    }

    fn accept(&self, mut settings: Map<String, Value>) -> Result<Connection, String> {
        let credentials = settings.remove_entry("hook_key").into_iter().collect();
        Ok(Connection { app: "pager".into(), address: "pager".into(), settings, credentials })
    }

    async fn test(&self, connection: &Connection) -> Result<String, Failure> {
        Ok(format!("reached {}", text(&connection.settings["username"])))
    }
}

#[async_trait]
impl Action for Pager {
    fn kind(&self) -> &'static str {
        "page"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        Ok(Progress::Done(json!({"by": user(&call.connection), "sent": call.input})))
    }
}

#[async_trait]
impl Source for Pager {
    fn kind(&self) -> &'static str {
        "alerts"
    }

    async fn read(&self, ask: &Ask) -> Result<Listing, Failure> {
        let alert = |team| json!({"id": team, "owner": user(&ask.connection)}).to_string();
        let teams = ask.input["teams"].as_array().unwrap().iter();
        let items = teams.map(|team| Polled { json: alert(team), ..Polled::default() }).collect();
        Ok(Listing { contents: Contents::Items(items), next: None, memo: None })
    }
}

#[async_trait]
impl Subscriber for Pager {
    fn kind(&self) -> &'static str {
        "pager"
    }

    async fn subscribe(&self, _: &Subscription) -> Result<Subscribed, Failure> {
        Ok(Subscribed::default())
    }

    async fn unsubscribe(&self, _: &Subscription) -> Result<(), Failure> {
        Ok(())
    }

    async fn check(&self, _: &Subscription) -> Result<Health, Failure> {
        Ok(Health::working(Subscribed::default()))
    }
}

async fn register_and_connect(rig: &Rig) {
    let pager = Arc::new(Pager);
    let connectors = Connectors {
        scripts: None,
        actions: vec![pager.clone()],
        sources: vec![pager.clone()],
        apps: vec![pager.clone()],
        subscribers: vec![pager],
    };
    rig.local().stop().await;
    let descriptions = vec![description()];
    rig.local().start_extended(Extras { descriptions, connectors, ..Extras::default() }).await;
    rig.put(
        "/connections/duty",
        json!({"app": "pager", "username": "ann", "hook_key": "dummy-key"}),
    )
    .await
    .ok();
}

const FILE: &str = "
    triggers: {in: {poll: {alerts: {connection: duty, teams: 'a*b'}}}}
    steps: [{name: tell, page: {connection: duty, note: '*{{ event.id }}* of {{ event.owner }}'}}]";

#[test]
fn the_checker_and_the_schema_know_it() {
    let all = [tripline_connectors::descriptions(), vec![description()]].concat();
    let (catalogue, file) = (Catalogue::new(all).unwrap(), format!("    name: w{FILE}"));
    assert_eq!(
        json!(Workflow::parse(&file, &catalogue).unwrap().connections),
        json!({"duty": ["pager"]})
    );
    let problem = |file: &str, catalogue: &Catalogue| {
        Workflow::parse(file, catalogue).unwrap_err().problems.remove(0).to_string()
    };
    assert!(problem(&file, &tripline_connectors::catalogue()).contains("unknown key `alerts`"));
    assert_eq!(
        problem(&file.replace("note:", "not:"), &catalogue),
        "line 3, column 51: unknown key `not` in the `page` section (did you mean `note`?)"
    );
    assert!(
        problem(&file.replace("a*b", "{{ event.a }}"), &catalogue)
            .contains("cannot depend on `event`")
    );

    let defined = &catalogue.schema()["$defs"];
    assert_eq!(
        defined["step"]["properties"]["page"],
        json!({"$ref": "#/$defs/page", "description": "Pages someone."})
    );
    assert_has(
        &defined["page"],
        json!({"required": ["connection", "note"], "properties": {"urgency": {"description": "How loud."}}}),
    );
    let poll = &defined["poll"]["properties"];
    assert_eq!(poll["alerts"]["$ref"], "#/$defs/alerts");
    assert!(text(&poll["every"]["description"]).contains("7m for alerts"));
    assert!(
        defined["app"]["properties"]["event"]["enum"]
            .as_array()
            .unwrap()
            .contains(&json!("alert.raised"))
    );
}

async fn the_api_shows_and_checks_it(rig: &Rig) {
    register_and_connect(rig).await;
    let last = |list: &Value| list.as_array().unwrap().last().unwrap().clone();
    let events = json!([{"name": "alert.raised", "filters": [{"name": "team"}]}]);
    assert_has(&last(&rig.list("/apps").await), json!({"title": "Pager", "events": events}));
    let described = rig.get("/connectors").await.ok();
    let fields =
        json!([{"label": "User name", "secret": false}, {"label": "Hook key", "secret": true}]);
    assert_has(&last(&described["connections"]), json!({"name": "pager", "fields": fields}));
    assert_eq!(
        column(&last(&described["actions"])["arguments"], "/name"),
        json!(["connection", "note", "urgency"])
    );
    assert_has(&last(&described["sources"]), json!({"name": "alerts", "title": "Open alerts"}));

    let outline = rig.api(Method::POST, "/outline").body(rig.file(FILE)).submit().await.ok();
    assert_has(&outline, json!({"errors": [], "steps": [{"action": "page", "subject": "duty"}]}));
    assert!(rig.act("/connections/duty/test").await.text.contains("reached ann"));
}

async fn its_source_and_step_run(rig: &Rig) {
    register_and_connect(rig).await;
    rig.publish(FILE).await;
    let sent = json!({"note": "*a\\*b* of ann", "urgency": "low"});
    assert_eq!(rig.runs_are("succeeded", 1).await[0]["output"], json!({"by": "ann", "sent": sent}));
}

async fn its_pushed_events_start_runs(rig: &Rig) {
    register_and_connect(rig).await;
    rig.publish(&Rig::poll_file(
        "app: {connection: duty, event: alert.raised, filter: {team: ops}}",
    ))
    .await;
    for (id, team, key, status) in
        [(1, "ops", "wrong", 401), (2, "dev", "dummy-key", 202), (3, "ops", "dummy-key", 202)]
    {
        let body = json!({"id": id.to_string(), "team": team}).to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(&body);
        let signature = data_encoding::HEXLOWER.encode(&mac.finalize().into_bytes());
        let request = rig
            .bare(Method::POST, "/hooks/_duty/events")
            .header("content-type", "application/json");
        request
            .header("x-hub-signature-256", format!("sha256={signature}"))
            .body(body)
            .submit()
            .await
            .expect(status);
    }
    rig.fired([3]).await;
}

/// The connector repeats its user's name, which here is also its key.
async fn its_credentials_are_masked_unasked(rig: &Rig) {
    register_and_connect(rig).await;
    let fields = json!({"app": "pager", "username": "dummy-key", "hook_key": "dummy-key"});
    rig.put("/connections/duty", fields).await.ok();
    let tested = rig.act("/connections/duty/test").await.ok();
    assert_eq!(tested["message"], "reached [secret]");
    rig.publish(FILE).await;
    rig.runs_are("succeeded", 1).await;
    assert_eq!(rig.list("/events").await[0]["payload"], json!({"id": "a*b", "owner": "[secret]"}));
}

#[test]
fn a_template_may_give_several_words() {
    let all = [tripline_connectors::descriptions(), vec![description()]].concat();
    let file = format!("    name: w{}", FILE.replace("'a*b'", "[ops, '{{ vars.teams }}']"));
    let workflow = Workflow::parse(&file, &Catalogue::new(all).unwrap()).unwrap();
    let tripline_workflow::SourceKind::Poll(poll) = &workflow.triggers["in"].source else {
        panic!()
    };
    let mut scope = tripline_workflow::Scope::new();
    scope.set("vars", json!({"teams": ["a", "b"]}));
    let input = poll.source.render(&scope, &Default::default()).unwrap();
    assert_eq!(input["teams"], json!(["ops", "a", "b"]));
}

#[test]
fn a_mistake_in_its_description_is_named() {
    for (right, wrong, says) in [
        ("title: Pager", "title: Pager: x", "line 4: this is not valid YAML"),
        ("default: low", "default: 5", "actions[0].arguments[2].default: invalid type"),
        ("Key: [username", "Key: [user", "the connection `pager` has no field `user`"),
        ("name: urgency", "name: note", "`note` repeats a name"),
        ("name: note,", "name: note, type: words,", "`note` has `escape`, but is no `text`"),
        ("default: low", "rules: {format: {pattern: (, message: m, help: h}}", "does not compile"),
    ] {
        let hooks = Hooks { select: Some(select), ..Hooks::default() };
        let error = Description::read(&PAGER.replace(right, wrong), hooks).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}
