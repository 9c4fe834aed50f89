//! The rules of `eventbridge` triggers: on the local stack's EventBridge, and against scripted
//! answers for what it never gives.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_eventbridge::Client;
use serde_json::{Value, json};
use tripline_aws::{BusRules, RuleSettings};
use tripline_ports::{Health, Severity, Subscriber, Subscription};
use tripline_tests::stack::{Stack, unique_name};

use super::faults::{Turn, fail, meddle};

const PLACE: &str = "us-east-1:000000000000";
const ID: &str = "abcdefghij0123456789";
const RULE: &str = "tripline.prod.abcdefghij0123456789";

fn rules(config: &SdkConfig, stack: &str, bus: &str) -> BusRules {
    let settings = RuleSettings {
        stack: stack.into(),
        buses: vec![bus.into()],
        queue_arn: format!("arn:aws:sqs:{PLACE}:work"),
        undelivered_arn: format!("arn:aws:sqs:{PLACE}:undelivered"),
    };
    BusRules::new(config, settings)
}

fn on(bus: &str) -> Subscription {
    let filter = json!({"bus": bus, "pattern": {"source": ["shop"]}});
    let filter = filter.as_object().unwrap().clone();
    Subscription {
        id: ID.into(),
        filter,
        timeout: Duration::from_secs(10),
        ..Subscription::default()
    }
}

fn ok(answer: Value) -> Turn {
    Turn::Answer(200, answer)
}

async fn lapse(rules: &BusRules, subscription: &Subscription) -> Option<String> {
    match rules.check(subscription).await.unwrap() {
        Health::Working { .. } => None,
        Health::Lapsed(why) | Health::Elsewhere(why) => Some(why),
    }
}

#[tokio::test]
async fn a_check_notices_each_kind_of_damage_and_subscribing_mends_it() {
    let Some(stack) = Stack::from_env() else { return eprintln!("skipped: no local stack") };
    let (config, bus) = (stack.aws_config().await, unique_name("contract"));
    let admin = Client::new(&config);
    admin.create_event_bus().name(&bus).send().await.unwrap();
    let (kept, subscription) = (rules(&config, "prod", &bus), on(&bus));
    let mend = async || {
        kept.subscribe(&subscription).await.unwrap();
        assert_eq!(lapse(&kept, &subscription).await, None);
    };
    let notices = async |words: &str| {
        let why = lapse(&kept, &subscription).await.expect(words);
        assert!(why.contains(words) && why.contains(RULE), "{why}");
    };
    notices("deleted").await;
    mend().await;
    admin.disable_rule().event_bus_name(&bus).name(RULE).send().await.unwrap();
    notices("disabled").await;
    mend().await;
    admin.remove_targets().event_bus_name(&bus).rule(RULE).ids("tripline").send().await.unwrap();
    notices("target").await;
    mend().await;
    let edit = admin.put_rule().event_bus_name(&bus).name(RULE);
    edit.event_pattern(r#"{"source": ["other"]}"#).send().await.unwrap();
    notices("pattern").await;
    mend().await;

    let unlisted = rules(&config, "prod", "another");
    assert!(lapse(&unlisted, &subscription).await.unwrap().contains("TriggerBuses"));
    notices("deleted").await;
    mend().await;
    for _ in 0..2 {
        unlisted.unsubscribe(&subscription).await.unwrap();
        notices("deleted").await;
    }
}

#[tokio::test]
async fn a_target_wraps_the_whole_event_in_a_message() {
    let (config, requests) = meddle(None, vec![ok(json!({})); 2]).await;
    let by_arn = on(&format!("arn:aws:events:{PLACE}:event-bus/aws.partner/shop.example/1"));
    rules(&config, "prod", "aws.partner/shop.example/1").subscribe(&by_arn).await.unwrap();
    let request = requests.lock().pop().unwrap();
    assert_eq!([&request["EventBusName"], &request["Rule"]], ["aws.partner/shop.example/1", RULE]);
    let target = &request["Targets"][0];
    assert_eq!(target["DeadLetterConfig"]["Arn"], format!("arn:aws:sqs:{PLACE}:undelivered"));
    let template = target["InputTransformer"]["InputTemplate"].as_str().unwrap();
    let message: Value = template.replace("<aws.events.event.json>", "{}").parse().unwrap();
    let wanted = json!({"format": 1, "message": {"bus_event": {"subscription": ID, "event": {}}}});
    assert_eq!(message, wanted);
}

#[tokio::test]
async fn what_is_refused_makes_no_call_and_leaves_nothing_to_remove() {
    let (config, requests) = meddle(None, Vec::new()).await;
    let foreign = "arn:aws:events:us-east-1:111122223333:event-bus/default";
    for (stack, bus, words) in
        [(&*"s".repeat(35), "default", "at most 34 characters"), ("prod", foreign, "own account")]
    {
        let rules = rules(&config, stack, "default");
        let failure = rules.subscribe(&on(bus)).await.err().unwrap();
        assert!(failure.severity == Severity::Permanent && failure.message.contains(words));
        rules.unsubscribe(&on(bus)).await.unwrap();
    }
    assert!(requests.lock().is_empty());
}

#[tokio::test]
async fn a_failure_inside_a_200_is_a_failure() {
    let failed = |code| ok(json!({"FailedEntryCount": 1, "FailedEntries": [{"ErrorCode": code}]}));
    let turns = vec![ok(json!({})), failed("ConcurrentModificationException"), failed("Denied")];
    let rules = rules(&meddle(None, turns).await.0, "prod", "default");
    assert_eq!(rules.subscribe(&on("default")).await.err().unwrap().severity, Severity::Transient);
    assert_eq!(rules.unsubscribe(&on("default")).await.unwrap_err().severity, Severity::Permanent);
}

#[tokio::test]
async fn a_service_that_is_down_is_no_lapse_and_a_missing_rule_is_removed() {
    let down =
        rules(&meddle(None, vec![Turn::Answer(503, json!({})); 9]).await.0, "prod", "default");
    assert_eq!(down.check(&on("default")).await.err().unwrap().severity, Severity::Transient);
    let (config, _) = meddle(None, vec![fail("ResourceNotFoundException")]).await;
    rules(&config, "prod", "default").unsubscribe(&on("default")).await.unwrap();
}
