//! What holds for the subscriptions of several apps.

use tripline_test_mocks::{GitHub, TOKEN, Zendesk};

use super::*;

/// A copy of the server has the same id, secret and `remote`, and another URL.
async fn a_copy_leaves_the_hook_alone_until_it_moves_it(
    mut original: Subscription,
    hooks: impl Fn() -> Vec<Value>,
) {
    subscribe(&mut original).await.unwrap();
    let before = hooks();
    let mut copy = Subscription { url: "https://copy.example/hook".into(), ..original.clone() };
    assert!(matches!(check(&copy).await, Ok(Health::Elsewhere(url)) if url == original.url));
    unsubscribe(&copy).await.unwrap();
    let mut own = copy.clone();
    subscribe(&mut own).await.unwrap();
    assert_eq!((hooks().len(), &hooks()[0]), (2, &before[0]));
    unsubscribe(&own).await.unwrap();
    assert_eq!(hooks(), before);

    copy.former_url = Some(original.url.clone());
    subscribe(&mut copy).await.unwrap();
    working(&copy).await;
    assert!(matches!(check(&original).await, Ok(Health::Elsewhere(url)) if url == copy.url));
    unsubscribe(&original).await.unwrap();
    assert_eq!((hooks().len(), &hooks()[0]["id"]), (1, &before[0]["id"]));
}

#[tokio::test]
async fn a_github_hook_at_another_url_is_not_touched() {
    let mock = GitHub::start().await;
    let wanted = subscription("github", mock.token_fields(), "push", json!({"repository": "a/b"}));
    a_copy_leaves_the_hook_alone_until_it_moves_it(wanted, || mock.hooks()).await;
}

#[tokio::test]
async fn a_zendesk_webhook_at_another_url_is_not_touched() {
    let mock = Zendesk::start().await;
    let wanted = subscription("zendesk", mock.token_fields(), "ticket.created", json!({}));
    a_copy_leaves_the_hook_alone_until_it_moves_it(wanted, || mock.webhooks()).await;
}

#[tokio::test]
async fn running_out_of_time_refuses_a_hook_but_not_a_polled_app() {
    // It takes connections, and never answers.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = format!("http://{}", silent.local_addr().unwrap());
    let hurried = |name, event, filter| {
        let fields = object(json!({"base_url": base_url, "token": TOKEN}));
        Subscription {
            timeout: Duration::from_millis(20),
            ..subscription(name, fields, event, filter)
        }
    };
    subscribe(&mut hurried("sheets", "row.added", json!({"spreadsheet": "book"}))).await.unwrap();
    let hook = subscribe(&mut hurried("github", "push", json!({"repository": "a/b"}))).await;
    assert_eq!(failure(hook).severity, Severity::Transient);
}
