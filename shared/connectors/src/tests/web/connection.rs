use tripline_ports::{Connection, ConnectionApp, Grant, Severity, Tokens};

use super::*;
use crate::http::HttpApp;

fn accept(fields: Value) -> Result<Connection, String> {
    HttpApp::new(client()).accept(fields.as_object().unwrap().clone())
}

fn through(fields: Value, url: &str) -> Ask {
    Ask { connection: Some(accept(fields).unwrap()), ..ask(url) }
}

fn oauth(base: &str, tokens: &str) -> Value {
    json!({
        "base_url": base, "token_url": format!("{tokens}/token"), "client_id": "app",
        "client_secret": "hush:1", "scope": "read all",
    })
}

/// A token URL, whose refusal repeats what it was sent.
async fn issuer(accepts: fn(&Seen) -> bool) -> Server {
    let server = Server::start(move |seen| {
        let got = [seen.header("authorization"), &seen.body];
        let tokens =
            json!({"access_token": "hush-a", "refresh_token": "hush-r", "expires_in": "60"});
        let refusal = json!({"error": "invalid_client", "got": got});
        if accepts(seen) {
            reply(200, &[], &tokens.to_string())
        } else {
            reply(401, &[], &refusal.to_string())
        }
    });
    server.await
}

async fn exchange(app: &HttpApp, fields: Value, grant: Grant<'_>) -> Result<Tokens, Failure> {
    let connection = accept(fields).unwrap();
    app.oauth(&connection).unwrap().exchange(&connection, grant).await
}

#[test]
fn credentials_are_kept_apart_from_the_address() {
    let connection = accept(oauth("https://api.example.com/", "https://id.example.com")).unwrap();
    assert_eq!(connection.address, "https://api.example.com https://id.example.com/token");
    assert_eq!(json!(connection.credentials), json!({"client_secret": "hush:1"}));
    assert!(!json!(connection.settings).to_string().contains("hush"));
}

#[test]
fn a_user_name_with_no_real_password_is_a_key() {
    for (password, is_key) in [
        (json!(null), true),
        (json!(""), true),
        (json!("X"), true),
        (json!("api_token"), true),
        (json!("hush"), false),
    ] {
        let fields = json!({"base_url": "http://127.0.0.1", "username": "k", "password": password});
        let Connection { settings, credentials, .. } = accept(fields).unwrap();
        let places = [credentials, settings].map(|it| it.contains_key("username"));
        assert_eq!(places, [is_key, !is_key], "{password}");
    }
}

#[test]
fn wrong_fields_are_named_but_never_quoted() {
    let base = "https://example.com";
    for (fields, words) in [
        (json!({"token": "hush"}), "`base_url` is needed"),
        (json!({"base_url": "https://u:hush@example.com"}), "no user name"),
        (json!({"base_url": "https://example.com?key=hush"}), "no query"),
        (json!({"base_url": base, "tokn": "hush"}), "\"tokn\" is not a field"),
        (json!({"base_url": base, "tokn": null}), "\"tokn\" is not a field"),
        (json!({"base_url": base, "token": "hush\nhush"}), "line break"),
        (json!({"base_url": base, "password": "hush"}), "needs a `username`"),
        (json!({"base_url": base, "client_secret": "hush"}), "needs a `token_url`"),
        (json!({"base_url": base, "token": "hush", "username": "u"}), "one way to sign in"),
    ] {
        let message = accept(fields).err().unwrap();
        assert!(message.contains(words) && !message.contains("hush"), "{message}");
    }
}

#[tokio::test]
async fn bearer_and_basic_are_sent_and_masked_in_a_refusal() {
    for (mut fields, want) in [
        (json!({"token": "\u{feff}hush/1\r\n"}), "Bearer hush/1"),
        (json!({"username": "ann", "password": "hush"}), "Basic YW5uOmh1c2g="),
        (json!({"username": "hush", "password": ""}), "Basic aHVzaDo="),
        (json!({"username": "hush"}), "Basic aHVzaDo="),
    ] {
        let echo = |seen: &Seen| {
            reply(401, &[], &json!(seen.header("authorization")).to_string().replace('/', "\\/"))
        };
        let server = Server::start(echo).await;
        fields["base_url"] = format!("{}/v1/", server.url).into();
        let failure = read(&through(fields, "/orders?n=1")).await.unwrap_err();
        assert_eq!(server.targets(), ["/v1/orders?n=1"]);
        assert_eq!(server.seen()[0].header("authorization"), want);
        assert!(failure.message.ends_with(" [secret]\"") && !failure.signed_out, "{failure}");
    }
}

#[tokio::test]
async fn credentials_follow_a_redirect_or_link_only_within_their_origin() {
    let elsewhere = Server::always(200, &[], "[]").await;
    let away = elsewhere.url.clone();
    let home = Server::start(move |seen| match &*seen.target {
        "/old" => reply(301, &[("location", "/new")], ""),
        "/away" => reply(302, &[("location", &away)], ""),
        _ => reply(200, &[("link", &format!("<{away}>; rel=next"))], "[]"),
    })
    .await;
    let ask = |url: &str| through(json!({"base_url": home.url, "token": "hush"}), url);
    let next = read(&ask("/old")).await.unwrap().next.unwrap();
    assert_eq!(home.seen()[1].header("authorization"), "Bearer hush");
    for ask in [ask("/away"), ask(&elsewhere.url), resuming(&ask("/new"), next)] {
        assert_says(&read(&ask).await.unwrap_err(), "another origin");
    }
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn a_client_signs_in_by_basic_authentication_and_keeps_no_refresh_token() {
    let server = issuer(|seen| seen.header("authorization") == "Basic YXBwOmh1c2glM0Ex").await;
    let fields = oauth(&server.url, &server.url);
    let tokens = exchange(&HttpApp::new(client()), fields, Grant::Client).await.unwrap();
    assert_eq!(server.seen()[0].body, "grant_type=client_credentials&scope=read+all");
    assert_eq!((&*tokens.access, tokens.refresh), ("hush-a", None));
    assert_eq!(tokens.expires_in, Some(Duration::from_secs(60)));
}

#[tokio::test]
async fn a_server_that_wants_the_secret_in_the_form_is_remembered() {
    let server = issuer(|seen| seen.body.ends_with("client_id=app&client_secret=hush%3A1")).await;
    let app = HttpApp::new(client());
    for requests in [2, 3] {
        exchange(&app, oauth(&server.url, &server.url), Grant::Client).await.unwrap();
        assert_eq!(server.seen().len(), requests);
    }
}

#[tokio::test]
async fn a_public_client_gives_only_its_id() {
    let server = issuer(|seen| seen.header("authorization").is_empty()).await;
    let mut fields = oauth(&server.url, &server.url);
    fields["client_secret"].take();
    let tokens = exchange(&HttpApp::new(client()), fields, Grant::Refresh("old")).await.unwrap();
    let form = "grant_type=refresh_token&refresh_token=old&scope=read+all&client_id=app";
    assert_eq!((&*server.seen()[0].body, tokens.refresh.as_deref()), (form, Some("hush-r")));
}

#[tokio::test]
async fn a_refused_sign_in_is_tried_twice_and_quotes_no_secret() {
    let (strict, app) = (issuer(|_| false).await, HttpApp::new(client()));
    let refused = exchange(&app, oauth(&strict.url, &strict.url), Grant::Refresh("hush/r")).await;
    let failure = refused.err().unwrap();
    assert_says(&failure, "invalid_client");
    assert!(!failure.message.contains("hush"), "{failure}");
    assert_eq!((failure.severity, strict.seen().len()), (Severity::Permanent, 2));
}

#[tokio::test]
async fn a_401_asks_the_engine_for_a_new_token() {
    let api = Server::start(|seen| reply(401, &[], seen.header("authorization"))).await;
    let mut connection = accept(oauth(&api.url, &api.url)).unwrap();
    connection.credentials.insert("token".into(), "hush-a".into());
    let failure = HttpApp::new(client()).test(&connection).await.unwrap_err();
    assert_says(&failure, "401 Unauthorized: Bearer [secret]");
    assert!(failure.signed_out);
}
