use tripline_ports::{Consent, Grant};
use tripline_test_mocks::{self as mocks, CLIENT_SECRET, TOKEN};

use super::*;

const CONSENT: Consent = Consent {
    redirect_uri: "https://tripline.example/oauth/callback",
    state: "a state&more",
    verifier: "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
};

/// What every app must do. `wait` is what a rate limit of 42 seconds comes to.
macro_rules! conforms {
    ($name:ident, $mock:ident, $reached:expr, $wait:expr) => {
        mod $name {
            use super::*;

            const NAME: &str = stringify!($name);

            #[tokio::test]
            async fn tells_outages_rate_limits_and_dead_tokens_apart() {
                let (mock, app) = (mocks::$mock::start().await, app(NAME));
                let connection = app.accept(mock.token_fields()).unwrap();
                assert!(app.oauth(&connection).is_none());
                assert!(connection.address.starts_with(&mock.url()));
                assert!(!json!(connection.settings).to_string().contains(TOKEN));
                assert!(app.test(&connection).await.unwrap().contains($reached));

                mock.answer_next(503, "<h1>Down</h1>".into());
                mock.answer_next(200, "<h1>Sign in to the proxy</h1>".into());
                for _ in 0..2 {
                    assert_eq!(failure(app.test(&connection).await).severity, Severity::Transient);
                }
                mock.rate_limit_next(42);
                let limited = failure(app.test(&connection).await);
                assert_eq!((limited.severity, limited.is_unavailable), (Severity::Transient, true));
                assert!(($wait).contains(&limited.retry_after.unwrap().as_secs()), "{limited:?}");
                for (status, want) in [(503, true), (502, false)] {
                    mock.answer_next(status, json!({}));
                    assert_eq!(failure(app.test(&connection).await).is_unavailable, want);
                }
                mock.expire_tokens();
                assert!(failure(app.test(&connection).await).signed_out);
            }

            #[tokio::test]
            async fn a_token_url_that_takes_no_request_is_unavailable() {
                let (mock, app) = (mocks::$mock::start().await, app(NAME));
                let connection = app.accept(mock.oauth_fields()).unwrap();
                let oauth = app.oauth(&connection).unwrap();
                for (status, error, want) in [
                    (503, "", true),
                    (400, "temporarily_unavailable", true),
                    (500, "server_error", false),
                ] {
                    mock.answer_next(status, json!({"error": error}));
                    let failure = failure(oauth.exchange(&connection, Grant::Refresh("old")).await);
                    assert_eq!(failure.severity, Severity::Transient, "{failure}");
                    assert_eq!(failure.is_unavailable, want, "{failure}");
                }
            }

            #[tokio::test]
            async fn authorises_and_refreshes() {
                let (mock, app) = (mocks::$mock::start().await, app(NAME));
                let mut connection = app.accept(mock.oauth_fields()).unwrap();
                assert!(failure(app.test(&connection).await).signed_out);
                let oauth = app.oauth(&connection).unwrap();
                let page = oauth.consent_url(&connection, CONSENT).unwrap();
                // The challenge of RFC 7636's example.
                let has_pkce = page.contains("=E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM");
                assert_eq!(has_pkce, NAME != "slack");
                assert!(!page.contains(CONSENT.verifier) && !page.contains(CLIENT_SECRET));

                if has_pkce {
                    let code = &mock.consent(&page).await.code;
                    let consent = Consent { verifier: "another verifier", ..CONSENT };
                    let grant = Grant::Code { code, consent };
                    assert_refused(oauth.exchange(&connection, grant).await, "_");
                }

                let callback = mock.consent(&page).await;
                assert_eq!(callback.state, CONSENT.state);
                let grant = Grant::Code { code: &callback.code, consent: CONSENT };
                let first = oauth.exchange(&connection, grant).await.unwrap();
                assert_eq!(first.expires_in.is_none(), NAME == "salesforce");
                assert_eq!(first.settings.contains_key("instance_url"), NAME == "salesforce");
                connection.credentials.insert("token".into(), first.access.into());
                app.test(&connection).await.unwrap();

                mock.expire_tokens();
                let refresh = first.refresh.unwrap();
                mock.answer_next(502, "<h1>Down</h1>".into());
                let outage = failure(oauth.exchange(&connection, Grant::Refresh(&refresh)).await);
                assert_eq!(outage.severity, Severity::Transient);
                let second = oauth.exchange(&connection, Grant::Refresh(&refresh)).await.unwrap();
                connection.credentials.insert("token".into(), second.access.into());
                app.test(&connection).await.unwrap();

                mock.revoke();
                let refresh = second.refresh.unwrap_or(refresh);
                assert_refused(oauth.exchange(&connection, Grant::Refresh(&refresh)).await, "_");
                connection.credentials.insert("client_secret".into(), "wrong".into());
                assert_refused(oauth.exchange(&connection, grant).await, "client");
            }
        }
    };
}

conforms!(github, GitHub, "octocat", 1..=42);
conforms!(slack, Slack, "Acme", 42..=42);
conforms!(zendesk, Zendesk, "admin", 42..=42);
conforms!(gmail, Gmail, "inbox@example.com", 60..=60);
conforms!(sheets, Sheets, "spreadsheets", 60..=60);
conforms!(salesforce, Salesforce, "127.0.0.1", 900..=900);

#[test]
fn knows_where_each_app_is() {
    let rows = [
        ("github", json!({}), "https://api.github.com", "https://github.com/login/oauth/authorize"),
        (
            "github",
            json!({"base_url": "https://git.example/api/v3/"}),
            "https://git.example/api/v3",
            "https://git.example/login/oauth/authorize",
        ),
        ("slack", json!({}), "https://slack.com/api", "https://slack.com/oauth/v2/authorize"),
        (
            "zendesk",
            json!({"subdomain": "Acme"}),
            "https://acme.zendesk.com/api/v2",
            "https://acme.zendesk.com/oauth/authorizations/new",
        ),
        (
            "sheets",
            json!({}),
            "https://sheets.googleapis.com",
            "https://accounts.google.com/o/oauth2/v2/auth",
        ),
        (
            "salesforce",
            json!({}),
            "https://login.salesforce.com",
            "https://login.salesforce.com/services/oauth2/authorize",
        ),
    ];
    for (name, fields, address, page) in rows {
        let (app, mut fields) = (app(name), object(fields));
        fields.extend(object(json!({"client_id": "id", "client_secret": "secret"})));
        let connection = app.accept(fields).unwrap();
        let url = app.oauth(&connection).unwrap().consent_url(&connection, CONSENT).unwrap();
        assert_eq!((connection.address.as_str(), url.split('?').next().unwrap()), (address, page));
    }
}

#[test]
fn refuses_bad_fields_without_quoting_a_credential() {
    let rows = [
        ("github", json!({"tokn": "hunter2"}), "use token"),
        ("github", json!({"token": "hunter2\nmore"}), "line break"),
        ("github", json!({"signing_secret": "hunter2"}), "not a field"),
        ("gmail", json!({"refresh_token": "hunter2"}), "needs a `client_id`"),
        ("slack", json!({"base_url": "https://slack.example/?key=hunter2"}), "no query"),
        ("zendesk", json!({"token": "hunter2"}), "`subdomain`"),
        ("zendesk", json!({"subdomain": "acme.zendesk.com"}), "`subdomain`"),
        (
            "zendesk",
            json!({"subdomain": "a", "email": "a@b.example", "client_id": "c"}),
            "not both",
        ),
        ("salesforce", json!({"token": "hunter2"}), "`base_url`"),
    ];
    for (name, fields, part) in rows {
        let error = app(name).accept(object(fields)).err().unwrap();
        assert!(error.contains(part) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn takes_a_token_as_a_file_holds_it_and_masks_its_echo() {
    let (mock, app) = (mocks::GitHub::start().await, app("github"));
    let mut fields = mock.token_fields();
    fields.insert("token".into(), format!("\u{feff}{TOKEN} \r\n").into());
    let connection = app.accept(fields).unwrap();
    app.test(&connection).await.unwrap();
    mock.answer_next(400, json!({"message": format!("what is {TOKEN}?")}));
    assert_eq!(
        failure(app.test(&connection).await).message,
        "GitHub answered 400: what is [secret]?"
    );
}

#[tokio::test]
async fn the_guard_holds_and_lapses_nothing() {
    let mock = mocks::GitHub::start().await;
    let wanted = subscription("github", mock.token_fields(), "push", json!({"repository": "a/b"}));
    let guarded = crate::connectors(Guard::default()).subscribers;
    let guarded = guarded.iter().find(|each| each.kind() == "github").unwrap();
    assert_refused(guarded.subscribe(&wanted).await, "127.0.0.1");
    assert_eq!(failure(guarded.check(&wanted).await).severity, Severity::Transient);
    assert_eq!(mock.calls(), NOTHING);
}

#[tokio::test]
async fn another_apps_connection_is_not_used() {
    let mock = mocks::GitHub::start().await;
    let wanted = subscription("github", mock.token_fields(), "message", json!({}));
    assert_refused(subscriber("slack").subscribe(&wanted).await, "needs a slack connection");
    assert_eq!(mock.calls(), NOTHING);
}
