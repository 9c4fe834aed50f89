use tripline_ports::{ActionCall, Progress};
use tripline_test_mocks::{BOT_ID, BOT_USER, SIGNING_SECRET, Slack, TEAM};

use super::receiver::Receiver;
use super::*;

async fn start(filter: Value) -> (Slack, Subscription) {
    let mock = Slack::start().await;
    mock.set_now(at(0));
    let wanted = subscription("slack", mock.token_fields(), "message", filter);
    (mock, Subscription { secret: SIGNING_SECRET.into(), ..wanted })
}

async fn post(wanted: &Subscription, channel: &str, text: &str) -> Result<Progress, Failure> {
    let call = ActionCall {
        input: json!({"channel": channel, "text": text}),
        connection: wanted.connection.clone(),
        idempotency_key: "key".into(),
        failed_executions: 0,
        pending: None,
        run: None,
        trigger: None,
        step: String::new(),
        hops: 1,
        now: at(0),
        timeout: Duration::from_secs(30),
    };
    apps().actions.iter().find(|action| action.kind() == "slack").unwrap().call(call).await
}

#[tokio::test]
async fn fires_for_the_channels_messages_but_not_for_its_own_post() {
    let (mock, mut wanted) = start(json!({"channel": "#Ops"})).await;
    mock.set_page_limit(1);
    let [general, _, ops] = ["general", "ops-old", "ops"].map(|name| mock.add_channel(name, true));
    let receiver = Receiver::subscribe(&mut wanted).await;
    let ids = json!({"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT_ID, "channel": ops});
    assert_eq!(wanted.remote, Some(ids));
    assert!(mock.set_request_url(&wanted.url).await);

    mock.say(&general, "U00000002", "elsewhere").await.unwrap();
    mock.say(&ops, "U00000002", "deployed").await.unwrap();
    let text = "a &amp; b=c+d\n100% é";
    let output = post(&wanted, "#ops", text).await.unwrap();
    assert_eq!(output, Progress::Done(json!({"channel": ops, "ts": mock.posts()[0]["ts"]})));
    assert_eq!(mock.posts()[0]["text"], text);
    let heard: Vec<_> = receiver.take().into_iter().map(|event| event["text"].clone()).collect();
    assert_eq!(heard, ["deployed"]);
}

#[tokio::test]
async fn warns_until_the_bot_is_invited_and_follows_a_new_name() {
    let (mock, mut wanted) = start(json!({"channel": "ops"})).await;
    let ops = mock.add_channel("ops", false);
    assert_eq!(subscribe(&mut wanted).await.unwrap().warnings, ["Invite the bot to #ops"]);
    mock.set_channel(&ops, "is_member", true);
    mock.set_channel(&ops, "name", "operations");
    let (subscribed, _) = working(&wanted).await;
    assert_eq!((subscribed.warnings.len(), &subscribed.remote["channel"]), (0, &json!(ops)));
    mock.set_channel(&ops, "is_archived", true);
    assert_eq!(working(&wanted).await.0.warnings, ["#operations is archived"]);
}

#[tokio::test]
async fn finds_a_private_channel_once_invited() {
    let (mock, mut wanted) = start(json!({"channel": "#hr"})).await;
    let hr = mock.add_channel("hr", false);
    mock.set_channel(&hr, "is_private", true);
    let subscribed = subscribe(&mut wanted).await.unwrap();
    assert_eq!(subscribed.warnings[0], "Invite the bot to #hr");
    assert_eq!(subscribed.remote["channel"], Value::Null);
    mock.set_channel(&hr, "is_member", true);
    assert_eq!(working(&wanted).await.0.remote["channel"], hr);
}

#[tokio::test]
async fn takes_a_channels_id() {
    let (mock, mut wanted) = start(json!({"channel": "C00000001"})).await;
    assert_eq!(subscribe(&mut wanted).await.unwrap().warnings.len(), 2);
    mock.add_channel("ops", false);
    assert_eq!(subscribe(&mut wanted).await.unwrap().warnings, ["Invite the bot to #ops"]);
    assert!(!mock.calls().contains(&"POST /api/conversations.list".into()));
}

#[tokio::test]
async fn takes_a_direct_messages_id_without_the_scope_to_look_it_up() {
    let (mock, mut wanted) = start(json!({"channel": "D00000001"})).await;
    let receiver = Receiver::subscribe(&mut wanted).await;
    assert!(mock.set_request_url(&wanted.url).await);
    assert_eq!(working(&wanted).await.0.warnings, NOTHING);
    for channel in ["D00000001", "D00000002"] {
        mock.say(channel, "U00000002", channel).await.unwrap();
    }
    let heard: Vec<_> = receiver.take().into_iter().map(|event| event["text"].clone()).collect();
    assert_eq!(heard, ["D00000001"]);
}

#[tokio::test]
async fn refuses_what_could_never_fire() {
    let (mock, mut wanted) = start(json!({"user": "@sam"})).await;
    assert_refused(subscribe(&mut wanted).await, "member id");
    wanted.filter = object(json!({"channel": "ops"}));
    mock.remove_scope("channels:read");
    assert_refused(subscribe(&mut wanted).await, "add the scope channels:read");
    assert!(unchecked(&wanted).await.contains("missing_scope"));
    wanted.connection.as_mut().unwrap().credentials.clear();
    unsubscribe(&wanted).await.unwrap();
    wanted.connection.as_mut().unwrap().credentials.insert("token".into(), "a token".into());
    assert_refused(subscribe(&mut wanted).await, "`signing_secret`");
}

#[tokio::test]
async fn a_post_fails_as_slack_says_inside_its_200() {
    let (mock, wanted) = start(json!({})).await;
    mock.add_channel("ops", false);
    assert_refused(post(&wanted, "#ops", "hi").await, "not_in_channel; invite the bot");
    assert_refused(post(&wanted, "#none", "hi").await, "channel_not_found");
    let exchange = failure(post(&wanted, "#none", "hi").await).exchange.unwrap();
    assert_eq!(exchange.request.unwrap().content.body, "channel=%23none&text=hi");
    assert!(exchange.response.unwrap().content.body.contains("channel_not_found"));
    assert_refused(post(&wanted, "#ops", " ").await, "`text`");
    assert_refused(post(&wanted, "#ops", &"é".repeat(40_001)).await, "40000 characters");
    for (error, want) in
        [("service_unavailable", true), ("ratelimited", true), ("fatal_error", false)]
    {
        mock.answer_next(200, json!({"ok": false, "error": error}));
        let failure = failure(post(&wanted, "#ops", "hi").await);
        assert_eq!((failure.severity, failure.is_unavailable), (Severity::Transient, want));
    }
    mock.answer_next(200, json!({"ok": false, "error": "token_revoked"}));
    assert!(failure(post(&wanted, "#ops", "hi").await).signed_out);
    assert!(mock.posts().is_empty());
}
