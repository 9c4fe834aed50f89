use http::StatusCode;
use tripline_test_mocks::GitHub;

use super::receiver::Receiver;
use super::*;

const REPOSITORY: &str = "acme/shop";

async fn start(event: &str) -> (GitHub, Subscription) {
    let mock = GitHub::start().await;
    mock.set_now(at(0));
    let filter = json!({"repository": REPOSITORY});
    let wanted = subscription("github", mock.token_fields(), event, filter);
    (mock, wanted)
}

async fn push(mock: &GitHub, number: u32) -> Vec<u16> {
    mock.send(REPOSITORY, "push", &json!(number).to_string()).await
}

#[tokio::test]
async fn makes_a_hook_whose_deliveries_verify_and_removes_it() {
    let (mock, mut wanted) = start("issues.opened").await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    assert_eq!(mock.hooks()[0]["events"], json!(["issues"]));
    for action in ["closed", "opened"] {
        let body = json!({"action": action}).to_string();
        assert_eq!(mock.send(REPOSITORY, "issues", &body).await, [200]);
    }
    assert_eq!(receiver.take(), [json!({"action": "opened"})]);
    assert_eq!(working(&wanted).await.1, NOTHING);
    unsubscribe(&wanted).await.unwrap();
    assert!(mock.hooks().is_empty());
}

#[tokio::test]
async fn finds_what_an_interrupted_call_left_on_a_later_page() {
    let (mock, mut wanted) = start("push").await;
    mock.set_page_limit(2);
    for number in 0..4 {
        mock.add_hook(REPOSITORY, "push", &format!("https://ci.example/{number}"));
    }
    let others = mock.hooks();
    mock.pass_next(2);
    mock.lose_next_answer();
    assert_eq!(failure(subscribe(&mut wanted).await).severity, Severity::Transient);
    assert_eq!(mock.hooks().len(), 5);

    wanted.secret = "a newer secret".into();
    subscribe(&mut wanted).await.unwrap();
    assert_eq!(mock.hooks().len(), 5);
    assert_eq!(mock.hooks()[4]["config"]["secret"], "a newer secret");

    wanted.remote = None;
    working(&wanted).await;
    unsubscribe(&wanted).await.unwrap();
    unsubscribe(&wanted).await.unwrap();
    assert_eq!(mock.hooks(), others);
}

#[tokio::test]
async fn a_refusal_has_githubs_own_words() {
    let (mock, mut wanted) = start("push").await;
    for number in 0..20 {
        mock.add_hook(REPOSITORY, "push", &format!("https://ci.example/{number}"));
    }
    assert_refused(subscribe(&mut wanted).await, "cannot have more than 20 hooks");
    mock.hide(REPOSITORY);
    assert_refused(subscribe(&mut wanted).await, "Not Found; acme/shop does not exist, or");
    unsubscribe(&wanted).await.unwrap();
}

#[tokio::test]
async fn a_repository_is_only_a_name() {
    let (mock, mut wanted) = start("push").await;
    for given in ["shop", "acme/..", "acme/shop/issues", "acme/shop?x=1", "/"] {
        wanted.filter.insert("repository".into(), given.into());
        assert_refused(subscribe(&mut wanted).await, "must be owner/name");
        unsubscribe(&wanted).await.unwrap();
    }
    assert_eq!(mock.calls(), NOTHING);
}

#[tokio::test]
async fn f31_an_outage_lapses_nothing_and_a_404_does() {
    let (mock, mut wanted) = start("push").await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    mock.answer_next(503, "<h1>Down</h1>".into());
    mock.answer_next(403, "<h1>Blocked by a firewall</h1>".into());
    mock.answer_next(403, json!({"message": "You have exceeded a secondary rate limit."}));
    for _ in 0..3 {
        assert_eq!(failure(check(&wanted).await).severity, Severity::Transient);
    }
    mock.delete_hooks();
    assert_eq!(lapse(&wanted).await, "GitHub's hook on acme/shop was deleted");
    unsubscribe(&wanted).await.unwrap();

    subscribe(&mut wanted).await.unwrap();
    push(&mock, 1).await;
    assert_eq!(receiver.take(), [1]);
}

#[tokio::test]
async fn a_hook_that_was_edited_lapses_until_it_is_subscribed_again() {
    let (mock, mut wanted) = start("push").await;
    subscribe(&mut wanted).await.unwrap();
    let edits =
        [("active", json!(false), "switched off"), ("events", json!(["star"]), "no longer sends")];
    for (field, value, reason) in edits {
        mock.edit_hooks(|hook| hook[field] = value.clone());
        assert!(lapse(&wanted).await.contains(reason));
        subscribe(&mut wanted).await.unwrap();
        working(&wanted).await;
    }
}

#[tokio::test]
async fn a_refused_check_is_no_lapse() {
    let (mock, mut wanted) = start("push").await;
    subscribe(&mut wanted).await.unwrap();
    mock.forbid(Some("Resource protected by organization SAML enforcement."));
    assert_refused(check(&wanted).await, "SAML");
    mock.forbid(None);
    mock.hide(REPOSITORY);
    assert_refused(check(&wanted).await, "may not manage");
    mock.expire_tokens();
    assert!(failure(check(&wanted).await).signed_out);
}

#[tokio::test]
async fn asks_once_for_each_recent_delivery_that_failed_here() {
    let (mock, mut wanted) = start("push").await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    mock.set_page_limit(2);
    receiver.fail_with(Some(StatusCode::BAD_GATEWAY));
    push(&mock, 0).await;
    wanted.now = at(4 * 24 * 60);
    mock.set_now(wanted.now);
    push(&mock, 1).await;
    push(&mock, 2).await;
    assert_eq!(working(&wanted).await.1, ["Asked GitHub again for failed deliveries: 2"]);
    receiver.fail_with(Some(StatusCode::PAYLOAD_TOO_LARGE));
    push(&mock, 3).await;
    receiver.fail_with(None);
    push(&mock, 4).await;

    assert_eq!(working(&wanted).await.1, ["Asked GitHub again for failed deliveries: 2"]);
    assert_eq!(working(&wanted).await.1, NOTHING);
    assert_eq!(receiver.take(), [4, 1, 2]);
}

#[tokio::test]
async fn a_check_reads_only_the_deliveries_since_the_last_one() {
    let (mock, mut wanted) = start("push").await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    mock.set_page_limit(1);
    for number in 0..5 {
        push(&mock, number).await;
    }
    wanted.now = at(30);
    wanted.remote = Some(working(&wanted).await.0.remote);
    mock.set_now(at(29));
    receiver.fail_with(Some(StatusCode::BAD_GATEWAY));
    push(&mock, 5).await;
    receiver.fail_with(None);
    let calls = mock.calls().len();
    wanted.now = at(45);
    assert_eq!(working(&wanted).await.1, ["Asked GitHub again for failed deliveries: 1"]);
    assert_eq!(receiver.take(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(mock.calls()[calls..].iter().filter(|call| call.contains("deliveries?")).count(), 2);
}

#[tokio::test]
async fn repairs_a_secret_that_someone_changed() {
    let (mock, mut wanted) = start("push").await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    mock.edit_hooks(|hook| hook["config"]["secret"] = "another".into());
    assert_eq!(push(&mock, 1).await, [401]);
    working(&wanted).await;
    assert_eq!(receiver.take(), [1]);
}
