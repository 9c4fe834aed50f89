use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tripline_test_servers::dovecot::OTHER_USERS;

use super::*;
use crate::mail::sign_in::check_plain;

async fn test(fields: Value) -> Result<String, Failure> {
    ImapApp::new(Guard::development()).test(&accept(fields).unwrap()).await
}

#[test]
fn the_password_is_taken_out_of_the_url() {
    let connection =
        accept(json!({"url": "imaps://ann%40x.test:hush%2F@Mail.Example.com"})).unwrap();
    assert_eq!(connection.address, "imaps://ann@x.test@mail.example.com:993");
    let settings = json!({"url": "imaps://mail.example.com:993", "username": "ann@x.test"});
    assert_eq!(json!(connection.settings), settings);
    assert_eq!(json!(connection.credentials), json!({"password": "hush/"}));
}

#[test]
fn wrong_fields_are_named_but_never_quoted() {
    for (fields, words) in [
        (json!({"url": "https://ann:hush@example.com"}), "must look like imaps://"),
        (json!({"url": "imaps://ann:hush/x@example.com"}), "as `password`"),
        (json!({"url": "imaps://ann:hush%0D%0A@example.com"}), "must look like"),
        (json!({"url": "imaps://example.com", "password": "hush"}), "a user is needed"),
        (json!({"url": "imaps://ann:hush@example.com", "token": "hush"}), "one way"),
        (json!({"url": "imaps://ann:hush@example.com", "tls": false}), "always uses TLS"),
        (json!({"url": "imaps://ann:hush@example.com", "ca": "hush"}), "`ca` must be"),
    ] {
        let message = accept(fields).err().unwrap();
        assert!(message.contains(words) && !message.contains("hush"), "{message}");
    }
}

#[test]
fn signing_in_unencrypted_must_be_asked_for() {
    let url = "imap://ann:hush@example.com";
    let [usual, plain] =
        [json!({"url": url}), json!({"url": url, "tls": false})].map(|f| accept(f).unwrap());
    assert_says(&check_plain(&usual, "example.com", false).unwrap_err(), "does not offer STARTTLS");
    assert_eq!(check_plain(&plain, "example.com", false), Ok(()));
    assert_ne!(usual.address, plain.address);
}

#[tokio::test]
async fn passwords_and_tokens() {
    let server = Dovecot::start();
    server.deliver(mail("a"));
    let url = format!("imap://127.0.0.1:{}", server.port);
    let reached = test(json!({"url": url, "username": USER, "token": PASSWORD})).await;
    assert_eq!(reached.unwrap(), "signed in to 127.0.0.1; INBOX has 1 unread");
    for (user, password) in OTHER_USERS {
        test(json!({"url": url, "username": user, "password": password})).await.unwrap();
    }
    for way in ["password", "token"] {
        let failure =
            test(json!({"url": url, "username": USER, way: "hush-no"})).await.unwrap_err();
        assert_eq!(failure.severity, Severity::Permanent);
        assert_says(&failure, "refused the sign-in");
    }
    assert_says(&test(json!({"url": url, "username": USER})).await.unwrap_err(), "no `password`");
}

#[tokio::test]
async fn a_refused_access_token_asks_the_engine_for_a_new_one() {
    let server = Dovecot::start();
    let url = format!("imap://127.0.0.1:{}", server.port);
    let fields = json!({"url": url, "username": USER, "token_url": "http://127.0.0.1:1", "client_id": "app"});
    let (app, mut connection) = (ImapApp::new(Guard::development()), accept(fields).unwrap());
    connection.credentials.insert("token".into(), PASSWORD.into());
    app.test(&connection).await.unwrap();
    connection.credentials.insert("token".into(), "hush-revoked".into());
    let failure = app.test(&connection).await.unwrap_err();
    assert_says(&failure, "refused the sign-in");
    assert!(failure.signed_out);
}

#[tokio::test]
async fn the_backoff_that_exchange_suggests_is_passed_on() {
    for (throttled, start) in [("T2", "T2 NO"), ("T3", "T3 BAD"), ("T3", "* BAD"), ("T3", "* BYE")]
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("imap://ann:hush@{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (commands, mut answers) = listener.accept().await.unwrap().0.into_split();
            answers.write_all(b"* OK ready\r\n").await.unwrap();
            let mut commands = BufReader::new(commands).lines();
            while let Ok(Some(command)) = commands.next_line().await {
                let words = "Request is throttled. Suggested Backoff Time: 299910 milliseconds";
                let answer = match command.split(' ').next().unwrap() {
                    tag if tag == throttled => format!("{start} {words}\r\n"),
                    tag => format!("{tag} OK done\r\n"),
                };
                answers.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        let failure = test(json!({"url": url})).await.unwrap_err();
        let wait = Some(Duration::from_millis(299_910));
        assert_eq!((failure.severity, failure.retry_after), (Severity::Transient, wait), "{start}");
    }
}

#[tokio::test]
async fn tls_and_starttls_verify_the_certificate() {
    let server = Dovecot::start_with_tls();
    for (scheme, port) in [("imaps", server.tls_port), ("imap", server.port)] {
        let fields = |host: &str, ca: Option<String>| {
            let url = format!("{scheme}://{host}:{port}");
            json!({"url": url, "username": USER, "password": PASSWORD, "ca": ca})
        };
        test(fields("localhost", Some(server.ca()))).await.unwrap();
        for (wrong, cure) in [
            (fields("localhost", None), "give its certificate as `ca`"),
            (fields("127.0.0.1", Some(server.ca())), "a name that the certificate has"),
        ] {
            let failure = test(wrong).await.unwrap_err();
            assert_says(&failure, "invalid peer certificate");
            assert_says(&failure, cure);
        }
    }
}

#[tokio::test]
async fn a_server_that_is_not_imap_or_is_busy_says_so() {
    for (greeting, words) in [
        ("220 mail.example.com ESMTP\r\n", "not IMAP"),
        ("* BYE Too many connections\r\n", "Too many connections"),
        ("", "closed the connection"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("imap://ann:hush@{}", listener.local_addr().unwrap());
        tokio::spawn(
            async move { listener.accept().await?.0.write_all(greeting.as_bytes()).await },
        );
        assert_says(&test(json!({"url": url})).await.unwrap_err(), words);
    }
}
