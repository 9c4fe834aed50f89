//! `eventbridge` triggers: one rule for each subscription, which sends its events to the work queue.
//!
//! Invariant: rules are made only on the buses that the operator lists, and removed from any bus.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::error::BuildError;
use aws_sdk_eventbridge::types::{DeadLetterConfig, InputTransformer, RuleState, Target};
use serde_json::{Value, json};
use tripline_ports::{Failure, Health, Severity, Subscribed, Subscriber, Subscription};

use crate::sdk::{OperationError, ProvideErrorMetadata, SdkError, SdkFault, describe};

const TARGET_ID: &str = "tripline";
/// What stands for the event in a target's input template.
const THE_EVENT: &str = "<aws.events.event.json>";
const NOT_FOUND: Option<&str> = Some("ResourceNotFoundException");
const MAX_RULE_NAME_CHARS: usize = 64;
const MAX_BUS_NAME_CHARS: usize = 256;

pub struct RuleSettings {
    pub stack: String,
    /// The names of the buses that triggers may listen to.
    pub buses: Vec<String>,
    pub queue_arn: String,
    /// Where EventBridge puts an event that it could not deliver.
    pub undelivered_arn: String,
}

pub struct BusRules {
    client: Client,
    settings: RuleSettings,
}

struct Rule<'a> {
    bus: &'a str,
    name: String,
}

impl RuleSettings {
    /// The template's policies rely on this form of name. No stack's name has a dot.
    fn rule<'a>(&self, subscription: &'a Subscription) -> Result<Rule<'a>, String> {
        let name = format!("tripline.{}.{}", self.stack, subscription.id);
        if name.len() > MAX_RULE_NAME_CHARS {
            let most = MAX_RULE_NAME_CHARS.saturating_sub(name.len() - self.stack.len());
            return Err(format!(
                "`eventbridge` triggers need a stack whose name has at most {most} characters"
            ));
        }
        let bus = subscription.filter.get("bus").and_then(Value::as_str).unwrap_or("default");
        Ok(Rule { bus: self.bus_name(bus)?, name })
    }

    /// A rule can send only to a queue in its own region, so the bus is in the queue's.
    fn bus_name<'a>(&self, bus: &'a str) -> Result<&'a str, String> {
        let place = self.queue_arn.rsplit_once(':').unwrap_or_default().0;
        let own_arn = place.replacen(":sqs:", ":events:", 1) + ":event-bus/";
        let name = bus.strip_prefix(&own_arn).unwrap_or(bus);
        let is_valid = (1..=MAX_BUS_NAME_CHARS).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
        is_valid.then_some(name).ok_or_else(|| {
            format!(
                "`{:.300}` is not a bus of the stack's own account and region; give `bus` a name, \
                 or an ARN that starts {own_arn}",
                bus.escape_debug().to_string()
            )
        })
    }

    fn listed_rule<'a>(&self, subscription: &'a Subscription) -> Result<Rule<'a>, String> {
        let rule = self.rule(subscription)?;
        if self.buses.iter().any(|listed| listed == rule.bus) {
            return Ok(rule);
        }
        Err(format!(
            "the bus `{}` is not among those that triggers may listen to; ask the operator to add \
             it to the stack's TriggerBuses parameter",
            rule.bus
        ))
    }

    fn target(&self, subscription: &Subscription) -> Result<Target, BuildError> {
        let transformer =
            InputTransformer::builder().input_template(message(&subscription.id, THE_EVENT));
        Target::builder()
            .id(TARGET_ID)
            .arn(&self.queue_arn)
            .input_transformer(transformer.build()?)
            .dead_letter_config(DeadLetterConfig::builder().arn(&self.undelivered_arn).build())
            .build()
    }
}

/// The engine's message. Rules outlive upgrades, so the format stays the one that they were made in.
fn message(id: &str, event: &str) -> String {
    format!(r#"{{"format":1,"message":{{"bus_event":{{"subscription":"{id}","event":{event}}}}}}}"#)
}

/// The message that a rule would have sent, for an event that EventBridge could not hand over.
pub fn undelivered_message(rule_arn: &str, event: &str) -> String {
    message(rule_arn.rsplit('.').next().unwrap_or_default(), event)
}

fn pattern(subscription: &Subscription) -> &Value {
    subscription.filter.get("pattern").unwrap_or(&Value::Null)
}

impl Rule<'_> {
    fn subscribed(&self) -> Subscribed {
        Subscribed { remote: json!({"bus": self.bus, "rule": self.name}), ..Subscribed::default() }
    }

    fn lapsed(&self, how: &str) -> Health {
        Health::Lapsed(format!("the rule {} on the bus `{}` {how}", self.name, self.bus))
    }
}

impl BusRules {
    pub fn new(config: &SdkConfig, settings: RuleSettings) -> Self {
        Self { client: Client::new(config), settings }
    }

    /// Both calls replace what is there, so a repeat mends a rule that was left half made.
    async fn put(&self, subscription: &Subscription) -> Result<Subscribed, Failure> {
        let rule = self.settings.listed_rule(subscription).map_err(refusal)?;
        let target = self.settings.target(subscription).map_err(refusal)?;
        let request = self.client.put_rule().event_bus_name(rule.bus).name(&rule.name);
        let request = request
            .description(format!("Kept by the tripline stack {}", self.settings.stack))
            .event_pattern(pattern(subscription).to_string())
            .state(RuleState::Enabled);
        request.send().await.map_err(|error| failure(&error))?;
        let request = self.client.put_targets().event_bus_name(rule.bus).rule(&rule.name);
        let answer = request.targets(target).send().await.map_err(|error| failure(&error))?;
        match answer.failed_entries().first() {
            Some(entry) => Err(entry_failure(entry.error_code(), entry.error_message())),
            None => Ok(rule.subscribed()),
        }
    }

    async fn remove(&self, subscription: &Subscription) -> Result<(), Failure> {
        // No rule was ever made with a name or a bus that is refused here.
        let Ok(rule) = self.settings.rule(subscription) else { return Ok(()) };
        let request = self.client.remove_targets().event_bus_name(rule.bus).rule(&rule.name);
        let Some(answer) = if_found(request.ids(TARGET_ID).send().await)? else { return Ok(()) };
        let mut failed = answer.failed_entries().iter();
        if let Some(entry) = failed.find(|entry| entry.error_code() != NOT_FOUND) {
            return Err(entry_failure(entry.error_code(), entry.error_message()));
        }
        let request = self.client.delete_rule().event_bus_name(rule.bus).name(&rule.name);
        if_found(request.send().await).map(drop)
    }

    async fn inspect(&self, subscription: &Subscription) -> Result<Health, Failure> {
        let rule = match self.settings.listed_rule(subscription) {
            Ok(rule) => rule,
            // A suspended workflow keeps its rules, but none may stay on a bus that was taken away.
            Err(why) => return self.remove(subscription).await.map(|()| Health::Lapsed(why)),
        };
        let request = self.client.describe_rule().event_bus_name(rule.bus).name(&rule.name);
        let Some(found) = if_found(request.send().await)? else {
            return Ok(rule.lapsed("was deleted"));
        };
        if found.state == Some(RuleState::Disabled) {
            return Ok(rule.lapsed("was disabled"));
        }
        let found_pattern = found.event_pattern().and_then(|text| text.parse::<Value>().ok());
        if found_pattern.as_ref() != Some(pattern(subscription)) {
            return Ok(rule.lapsed("was given another pattern"));
        }
        // A rule has five targets at most, so they are one page.
        let request = self.client.list_targets_by_rule().event_bus_name(rule.bus).rule(&rule.name);
        let targets = if_found(request.send().await)?.and_then(|answer| answer.targets);
        let wanted = message(&subscription.id, THE_EVENT);
        let delivers = |target: &Target| {
            target.arn == self.settings.queue_arn
                && target.input_transformer().is_some_and(|it| it.input_template == wanted)
        };
        if !targets.iter().flatten().any(delivers) {
            return Ok(rule.lapsed("no longer has tripline's queue as its target"));
        }
        Ok(Health::working(rule.subscribed()))
    }
}

#[async_trait]
impl Subscriber for BusRules {
    fn kind(&self) -> &'static str {
        "eventbridge"
    }

    async fn subscribe(&self, subscription: &Subscription) -> Result<Subscribed, Failure> {
        in_time(subscription.timeout, self.put(subscription)).await
    }

    async fn unsubscribe(&self, subscription: &Subscription) -> Result<(), Failure> {
        in_time(subscription.timeout, self.remove(subscription)).await
    }

    async fn check(&self, subscription: &Subscription) -> Result<Health, Failure> {
        in_time(subscription.timeout, self.inspect(subscription)).await
    }
}

async fn in_time<T>(
    timeout: Duration,
    calls: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(timeout, calls).await.unwrap_or_else(|_| {
        let message = format!("EventBridge did not answer within {timeout:?}");
        Err(Failure::new(Severity::Transient, message))
    })
}

fn if_found<T, E: OperationError>(answer: Result<T, SdkError<E>>) -> Result<Option<T>, Failure> {
    match answer {
        Ok(answer) => Ok(Some(answer)),
        Err(error) if error.code() == NOT_FOUND => Ok(None),
        Err(error) => Err(failure(&error)),
    }
}

fn refusal(why: impl ToString) -> Failure {
    Failure::new(Severity::Permanent, why.to_string())
}

fn failure<E: OperationError>(error: &SdkError<E>) -> Failure {
    Failure::new(SdkFault::of(error).severity(), describe(error))
}

/// A target can fail inside an answer that succeeded.
fn entry_failure(code: Option<&str>, message: Option<&str>) -> Failure {
    let (code, message) = (code.unwrap_or_default(), message.unwrap_or_default());
    Failure::new(SdkFault::of_entry(code).severity(), format!("{code}: {message}"))
}
