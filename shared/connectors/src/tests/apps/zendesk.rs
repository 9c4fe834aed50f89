use http::StatusCode;
use tripline_test_mocks::{ADMIN_EMAIL, Zendesk};

use super::receiver::Receiver;
use super::*;

async fn start(event: &str, filter: Value) -> (Zendesk, Subscription) {
    let mock = Zendesk::start().await;
    mock.set_now(at(0));
    let mut fields = mock.token_fields();
    fields.insert("email".into(), ADMIN_EMAIL.into());
    let wanted = subscription("zendesk", fields, event, filter);
    (mock, wanted)
}

#[tokio::test]
async fn makes_a_webhook_whose_deliveries_verify_with_zendesks_secret() {
    let (mock, mut wanted) = start("ticket.updated", json!({"status": "solved"})).await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    let ticket = |status| json!({"id": "42", "status": status});
    assert!(mock.send("ticket.created", ticket("SOLVED"), json!({})).await.is_empty());
    for status in ["OPEN", "SOLVED"] {
        assert_eq!(mock.send("ticket.status_changed", ticket(status), json!({})).await, [200]);
    }
    let heard: Vec<_> = receiver.take().into_iter().map(|event| event["detail"].clone()).collect();
    assert_eq!(heard, [ticket("SOLVED")]);

    mock.edit_webhooks(|webhook| webhook["secret"] = "a reset secret".into());
    assert_eq!(working(&wanted).await.0.secret.unwrap(), "a reset secret");
    unsubscribe(&wanted).await.unwrap();
    assert!(mock.webhooks().is_empty());
}

#[tokio::test]
async fn finds_what_an_interrupted_call_left_on_a_later_page() {
    let (mock, mut wanted) = start("article.published", json!({})).await;
    mock.set_page_limit(1);
    for id in ["first", "second"] {
        let url = format!("https://tripline.example/hooks/{id}");
        subscribe(&mut Subscription { id: id.into(), url, ..wanted.clone() }).await.unwrap();
    }
    let others = mock.webhooks();
    mock.pass_next(2);
    mock.lose_next_answer();
    assert_eq!(failure(subscribe(&mut wanted).await).severity, Severity::Transient);
    assert_eq!(mock.webhooks().len(), 3);
    subscribe(&mut wanted).await.unwrap();
    assert_eq!((mock.webhooks().len(), &mock.webhooks()[2]["secret"]), (3, &json!(wanted.secret)));
    wanted.remote = None;
    unsubscribe(&wanted).await.unwrap();
    assert_eq!(mock.webhooks(), others);
}

#[tokio::test]
async fn f31_an_outage_lapses_nothing_and_a_404_does() {
    let (mock, mut wanted) = start("ticket.created", json!({})).await;
    subscribe(&mut wanted).await.unwrap();
    mock.set_down(true);
    assert_eq!(failure(check(&wanted).await).severity, Severity::Transient);
    assert_eq!(failure(unsubscribe(&wanted).await).severity, Severity::Transient);
    mock.set_down(false);
    mock.edit_webhooks(|webhook| webhook["status"] = "inactive".into());
    assert_eq!(lapse(&wanted).await, "Zendesk's webhook was deactivated");
    subscribe(&mut wanted).await.unwrap();
    working(&wanted).await;
    mock.delete_webhooks();
    assert_eq!(lapse(&wanted).await, "Zendesk's webhook was deleted");
    unsubscribe(&wanted).await.unwrap();
}

#[tokio::test]
async fn a_refusal_has_zendesks_own_words() {
    let (mock, mut wanted) = start("ticket.created", json!({})).await;
    mock.refuse_webhooks(Some("Trial accounts are limited to 10 webhooks"));
    assert_refused(subscribe(&mut wanted).await, "400: Trial accounts are limited to 10 webhooks");
    mock.expire_tokens();
    assert!(failure(app("zendesk").test(&wanted.connection.unwrap()).await).signed_out);
}

/// Checks as the engine does. Gives the tickets that were fetched, whether more may be waiting,
/// and what was said.
async fn catch_up(wanted: &mut Subscription) -> (Vec<String>, bool, Vec<String>) {
    let Health::Working { subscribed, done, catch_up } = check(wanted).await.unwrap() else {
        panic!("it does not work")
    };
    wanted.remote = Some(subscribed.remote);
    let ticket = |missed: &tripline_ports::Missed| {
        let event: Value = serde_json::from_str(&missed.body).unwrap();
        assert_eq!(event["id"], missed.id);
        event["detail"]["id"].as_str().unwrap().to_owned()
    };
    let said = [done, subscribed.warnings].concat();
    (catch_up.missed.iter().map(ticket).collect(), catch_up.has_more, said)
}

#[tokio::test]
async fn fetches_each_failed_delivery_once_and_in_order() {
    let (mock, mut wanted) = start("ticket.created", json!({})).await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    mock.create_ticket("taken").await;
    receiver.fail_with(Some(StatusCode::BAD_GATEWAY));
    // More in one second than a check fetches.
    let ids: Vec<_> = (0..130).map(|id| id.to_string()).collect();
    for id in &ids {
        mock.create_ticket(id).await;
    }
    wanted.now = at(60);
    let mut fetched = Vec::new();
    loop {
        let (more, has_more, _) = catch_up(&mut wanted).await;
        fetched.extend(more);
        if !has_more {
            break;
        }
    }
    assert_eq!(fetched, ids);

    // One that shows in the log late is found, and subscribing again forgets nothing.
    mock.set_now(at(55));
    mock.create_ticket("late").await;
    assert_eq!(catch_up(&mut wanted).await.0, ["late"]);
    subscribe(&mut wanted).await.unwrap();
    assert_eq!(catch_up(&mut wanted).await, (vec![], false, vec![]));
}

#[tokio::test]
async fn a_log_that_fails_loses_nothing_and_an_entry_with_no_event_blocks_nothing() {
    let (mock, mut wanted) = start("ticket.created", json!({})).await;
    Receiver::subscribe(&mut wanted).await.fail_with(Some(StatusCode::BAD_GATEWAY));
    mock.create_ticket("gone").await;
    mock.forget_payloads();
    for id in ["a", "b"] {
        mock.create_ticket(id).await;
    }
    wanted.now = at(60);
    mock.pass_next(2);
    mock.rate_limit_next(5);
    let (fetched, has_more, said) = catch_up(&mut wanted).await;
    assert!(fetched.is_empty() && !has_more && said[0].contains("cannot be fetched"), "{said:?}");

    mock.pass_next(5);
    mock.rate_limit_next(5);
    let (fetched, has_more, said) = catch_up(&mut wanted).await;
    assert!(fetched == ["a"] && has_more && said[1].contains("holds no event"), "{said:?}");
    assert_eq!(catch_up(&mut wanted).await.0, ["b"]);
}
