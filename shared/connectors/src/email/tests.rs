use std::time::Duration;

use serde_json::{Value, json};
use tripline_outbound::Guard;
use tripline_ports::{Action, ActionCall, Connection, ConnectionApp, Failure, Severity};
use tripline_test_servers::mailpit::{Mailpit, PASSWORD, Security};
use tripline_workflow::{Scope, Workflow};

use super::app::SmtpApp;
use super::send::Email;

fn accept(fields: Value) -> Result<Connection, String> {
    SmtpApp(Guard::development()).accept(fields.as_object().unwrap().clone())
}

fn connection(server: &Mailpit) -> Connection {
    accept(json!({"url": server.url(), "password": PASSWORD, "from": "Shop <shop@example.com>", "ca": server.ca()})).unwrap()
}

fn render(keys: &str, event: Value) -> Result<Value, String> {
    let file = format!(
        "{{name: w, triggers: {{t: {{manual: {{}}}}}}, steps: [{{name: s, email: {{connection: c, {keys}}}}}]}}"
    );
    let workflow = Workflow::parse(&file, &crate::catalogue()).map_err(|it| it.to_string())?;
    let mut scope = Scope::new();
    scope.set("event", event);
    scope.set("vars", json!({"team": ["a@example.com", "B <b@example.com>"]}));
    workflow.steps[0]
        .call()
        .unwrap()
        .render(&scope, &Default::default(), "")
        .map_err(|it| it.to_string())
}

async fn send(connection: Connection, input: Value) -> Result<(), Failure> {
    let (connection, timeout) = (Some(connection), Duration::from_secs(60));
    let call = ActionCall {
        input,
        connection,
        timeout,
        idempotency_key: "run-1".into(),
        ..ActionCall::default()
    };
    Email(Guard::development()).call(call).await.map(drop)
}

fn plain(to: &str) -> Value {
    render(&format!("to: {to}, subject: Hi, text: Hello"), json!({})).unwrap()
}

fn latest(server: &Mailpit) -> Value {
    serde_json::from_str(&server.ask("GET", "message/latest", "")).unwrap()
}

#[tokio::test]
async fn values_stay_values_in_headers_and_in_html() {
    let server = Mailpit::start(Security::StartTls);
    let odd = "Zoë \"Z\", <eve@example.com>\r\nBcc: eve@example.com\r\n.\r\nMAIL FROM:<x>";
    let keys = r#"to: "{{ event.odd }} <{{ event.email }}>", cc: ["{{ vars.team }}", "{{ event.none }}"],
        subject: "For {{ event.odd }}", text: "{{ event.odd }}", html: "<p title='{{ event.tag }}'>{{ event.tag }}</p>""#;
    let event = json!({"odd": odd, "email": "zoe@example.com", "tag": "'><b>&", "none": null});
    send(connection(&server), render(keys, event).unwrap()).await.unwrap();

    let message = latest(&server);
    let addresses = |key: &str| {
        Vec::from_iter(message[key].as_array().unwrap().iter().map(|it| &it["Address"]))
    };
    assert_eq!(addresses("To"), ["zoe@example.com"]);
    assert_eq!(
        (addresses("Cc"), addresses("Bcc").len()),
        (vec![&json!("a@example.com"), &json!("b@example.com")], 0)
    );
    assert!(
        message["To"][0]["Name"].as_str().unwrap().starts_with("Zoë \"Z\", <eve@example.com>"),
        "{message}"
    );
    assert_eq!(message["Subject"], format!("For {}", odd.replace("\r\n", " ")));
    assert_eq!(message["Text"].as_str().unwrap().trim_end(), odd);
    let escaped = "&#39;&gt;&lt;b&gt;&amp;";
    assert_eq!(
        message["HTML"].as_str().unwrap().trim_end(),
        format!("<p title='{escaped}'>{escaped}</p>")
    );
    assert_eq!(
        (&message["MessageID"], &message["From"]["Name"]),
        (&json!("run-1@example.com"), &json!("Shop"))
    );
}

#[tokio::test]
async fn text_that_looks_encoded_or_quoted_arrives_as_it_is() {
    let server = Mailpit::start(Security::StartTls);
    let keys = r#"to: '"{{ event.name }}" <a@example.com>', subject: "{{ event.subject }}", html: "<p id={{ event.id }}>""#;
    let event =
        json!({"name": "Robert \"Bob\"", "subject": "Re: =?utf-8?q?a=0D=0Ab?= é", "id": "x on=y"});
    send(connection(&server), render(keys, event.clone()).unwrap()).await.unwrap();
    let message = latest(&server);
    assert_eq!(
        [&message["To"][0]["Name"], &message["Subject"]],
        [&event["name"], &event["subject"]]
    );
    assert_eq!(message["HTML"].as_str().unwrap().trim_end(), "<p id=x on&#61;y>");
    let mixed = render(r#"to: "a@example.com, {{ event.to }}", subject: a, text: b"#, json!({}));
    assert!(mixed.unwrap_err().contains("write a list"));
}

#[test]
fn a_value_cannot_add_a_recipient() {
    for to in [
        json!("a@example.com, b@example.com"),
        json!(["a@example.com"]),
        json!("a@example.com\nBcc: b@example.com"),
        json!("a@example.com>, <b@example.com"),
    ] {
        for written in ["{{ event.to }}", "Ana <{{ event.to }}>"] {
            let refusal =
                render(&format!("to: '{written}', subject: s, text: t"), json!({"to": to}))
                    .unwrap_err();
            assert!(refusal.contains("is not one address"), "{written} {to}: {refusal}");
        }
    }
    assert!(
        render("to: '{{ event.to }}', subject: s, text: t", json!({"to": null}))
            .unwrap_err()
            .contains("no address")
    );
    assert!(
        render("to: nobody, subject: s, text: t", json!({}))
            .unwrap_err()
            .contains("is not one address")
    );
    assert!(
        render("to: a@example.com, subject: s", json!({})).unwrap_err().contains("has no `text`")
    );
    assert_eq!(plain("'a@example.com, b@example.com'")["to"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_server_is_trusted_only_with_its_authority() {
    for security in [Security::StartTls, Security::Tls] {
        let server = Mailpit::start(security);
        let mut untrusting = connection(&server);
        untrusting.settings.remove("ca");
        let failure = send(untrusting, plain("a@example.com")).await.unwrap_err();
        assert!(
            failure.severity == Severity::Permanent && failure.message.contains("`ca`"),
            "{failure}"
        );
        let tested = SmtpApp(Guard::development()).test(&connection(&server)).await.unwrap();
        assert!(tested.starts_with("signed in to"), "{tested}");
        send(connection(&server), plain("a@example.com")).await.unwrap();
        assert_eq!(latest(&server)["Subject"], "Hi");
    }
}

#[tokio::test]
async fn a_refusal_says_whether_to_try_again() {
    let server = Mailpit::start(Security::None);
    let mut stranger = connection(&server);
    stranger.credentials.insert("password".into(), "wrong".into());
    for (connection, to, words) in
        [(stranger, "a@example.com", "sign-in"), (connection(&server), "a@example.org", "550")]
    {
        let failure = send(connection, plain(to)).await.unwrap_err();
        assert!(
            failure.severity == Severity::Permanent && failure.message.contains(words),
            "{failure}"
        );
    }
    for (code, is_unavailable) in [(451, false), (421, true)] {
        server.ask(
            "PUT",
            "chaos",
            &json!({"Recipient": {"ErrorCode": code, "Probability": 100}}).to_string(),
        );
        let failure = send(connection(&server), plain("a@example.com")).await.unwrap_err();
        assert_eq!(
            (failure.severity, failure.is_unavailable),
            (Severity::Transient, is_unavailable),
            "{failure}"
        );
    }
    assert!(server.ask("GET", "messages", "").contains(r#""total":0"#));
}

#[test]
fn a_connection_keeps_its_password_apart() {
    let connection =
        accept(json!({"url": "smtp://shop%40example.com:s3cret@Mail.Example.com"})).unwrap();
    assert_eq!(connection.address, "smtp://shop@example.com@mail.example.com:587");
    assert_eq!(
        (&connection.settings["from"], &connection.credentials["password"]),
        (&json!("shop@example.com"), &json!("s3cret"))
    );
    assert!(!Value::from(connection.settings).to_string().contains("s3cret"));
    for (fields, words) in
        [(json!({"url": "smtp://host"}), "`from`"), (json!({"url": "imap://host"}), "`url`")]
    {
        assert!(accept(fields).err().unwrap().contains(words));
    }
}
