//! The AWS steps against scripted answers: what they send, and how they judge what comes back.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tripline_aws_steps::{Targets, steps};
use tripline_ports::{ActionCall, Failure, Progress, Severity};
use tripline_tests::stack::loopback_config;

use super::faults::{Turn, fail, meddle};
use super::listen;

const FUNCTION: &str = "arn:aws:lambda:eu-west-1:111122223333:function:bill";
const MACHINE: &str = "arn:aws:states:eu-west-1:111122223333:stateMachine:ship";
const QUEUE: &str = "arn:aws:sqs:eu-west-1:111122223333:jobs";
const BUS: &str = "arn:aws:events:eu-west-1:111122223333:event-bus/default";

fn targets() -> Targets {
    Targets::new(vec![FUNCTION.into(), MACHINE.into(), format!("{QUEUE}*"), BUS.into()])
}

pub fn call(input: Value) -> ActionCall {
    ActionCall {
        input,
        idempotency_key: "key".into(),
        failed_executions: 2,
        connection: None,
        pending: None,
        run: Some("run_1".into()),
        trigger: None,
        step: String::new(),
        hops: 3,
        now: Timestamp::UNIX_EPOCH,
        timeout: Duration::from_secs(30),
    }
}

/// A call of each kind of step, by the kind's name.
fn every_kind(
    function: &str,
    machine: &str,
    queue: &str,
    bus: &str,
) -> [(&'static str, ActionCall); 4] {
    [
        ("lambda", json!({"function": function, "payload": "{}"})),
        ("step_functions", json!({"state_machine": machine, "input": "{}"})),
        ("sqs", json!({"queue": queue, "body": "hello", "group": null})),
        ("eventbridge", json!({"bus": bus, "source": "shop", "type": "Sold", "detail": "{}"})),
    ]
    .map(|(kind, input)| (kind, call(input)))
}

/// Gives the call's outcome and the requests that it made.
async fn make(
    kind: &str,
    call: ActionCall,
    answer: Turn,
) -> (Result<Progress, Failure>, Vec<Value>) {
    let (config, requests) = meddle(None, vec![answer; 5]).await;
    let step = steps(&config, targets()).into_iter().find(|step| step.kind() == kind).unwrap();
    let outcome = step.call(call).await;
    (outcome, requests.lock().clone())
}

#[tokio::test]
async fn a_call_is_one_attempt_and_its_failure_is_judged() {
    for (answer, want) in [
        (Turn::Answer(503, json!({})), (Severity::Transient, true)),
        (Turn::Answer(429, json!({})), (Severity::Transient, true)),
        (fail("ThrottlingException"), (Severity::Transient, true)),
        (Turn::Answer(500, json!({})), (Severity::Transient, false)),
        (fail("RequestTimeout"), (Severity::Transient, false)),
        (fail("AccessDeniedException"), (Severity::Permanent, false)),
    ] {
        for (kind, call) in every_kind(FUNCTION, MACHINE, QUEUE, BUS) {
            let (outcome, requests) = make(kind, call, answer.clone()).await;
            let Failure { severity, is_unavailable, message, exchange, .. } = outcome.unwrap_err();
            let exchange = exchange.unwrap();
            let (request, response) = (exchange.request.unwrap(), exchange.response.unwrap());
            assert!(request.url.starts_with("arn:") && !request.content.body.is_empty(), "{kind}");
            assert!(matches!(answer, Turn::Answer(status, _) if status == response.status));
            assert_eq!(((severity, is_unavailable), requests.len()), (want, 1), "{message}");
        }
    }
    for (code, want) in [("ThrottlingException", true), ("InternalFailure", false)] {
        let [.., (kind, call)] = every_kind(FUNCTION, MACHINE, QUEUE, BUS);
        let answer = Turn::Answer(200, json!({"Entries": [{"ErrorCode": code}]}));
        assert_eq!(make(kind, call, answer).await.0.unwrap_err().is_unavailable, want, "{code}");
    }
}

#[tokio::test]
async fn a_service_that_refuses_connections_is_unavailable() {
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", unheard.local_addr().unwrap());
    let steps = steps(&loopback_config(&endpoint).await, targets());
    for (kind, call) in every_kind(FUNCTION, MACHINE, QUEUE, BUS) {
        let step = steps.iter().find(|step| step.kind() == kind).unwrap();
        let failure = step.call(call).await.unwrap_err();
        assert!(failure.is_unavailable && failure.severity == Severity::Transient, "{failure}");
    }
}

#[tokio::test]
async fn an_unlisted_target_is_never_called() {
    let [function, machine, queue, bus] =
        [FUNCTION, MACHINE, QUEUE, BUS].map(|arn| arn.replace("1111", "9999"));
    for (kind, call) in every_kind(&function, &machine, &queue, &bus) {
        let (outcome, requests) = make(kind, call, Turn::Answer(200, json!({}))).await;
        let failure = outcome.unwrap_err();
        assert_eq!((failure.severity, requests.len()), (Severity::Permanent, 0), "{kind}");
        assert!(failure.message.contains("StepTargets"), "{failure}");
    }
}

#[tokio::test]
async fn a_silent_service_is_given_up_on() {
    let (_never_accepts, endpoint) = listen().await;
    let steps = steps(&loopback_config(&endpoint).await, targets());
    for (kind, call) in every_kind(FUNCTION, MACHINE, QUEUE, BUS) {
        let step = steps.iter().find(|step| step.kind() == kind).unwrap();
        let failure = step.call(ActionCall { timeout: Duration::from_millis(50), ..call }).await;
        let failure = failure.unwrap_err();
        assert_eq!((failure.severity, failure.is_unavailable), (Severity::Transient, false));
        assert!(failure.message.contains("50ms"), "{failure}");
    }
}

#[tokio::test]
async fn an_execution_is_started_once_and_then_followed() {
    let start = call(json!({"state_machine": MACHINE, "input": "{}"}));
    let (outcome, requests) =
        make("step_functions", start.clone(), fail("ExecutionAlreadyExists")).await;
    assert_eq!(requests[0]["name"], "key-2");
    let Ok(Progress::Pending { state }) = outcome else { panic!("{outcome:?}") };

    let status = |status| Turn::Answer(200, json!({"status": status, "output": "[1]"}));
    let pending = Ok(Progress::Pending { state: state.clone() });
    for (minutes, answer, want) in [
        (0, fail("ExecutionDoesNotExist"), pending.clone()),
        (6, fail("ExecutionDoesNotExist"), Err(Severity::Permanent)),
        (6, status("RUNNING"), pending.clone()),
        (6, status("PENDING_REDRIVE"), pending),
        (6, status("SUCCEEDED"), Ok(Progress::Done(json!([1])))),
        (6, status("FAILED"), Err(Severity::Execution)),
        (6, status("TIMED_OUT"), Err(Severity::Execution)),
        (6, status("ABORTED"), Err(Severity::Execution)),
    ] {
        let now = start.now + SignedDuration::from_mins(minutes);
        let look = ActionCall { pending: Some(state.clone()), now, ..start.clone() };
        let (outcome, requests) = make("step_functions", look, answer).await;
        assert_eq!(outcome.map_err(|failure| failure.severity), want);
        let execution = "arn:aws:states:eu-west-1:111122223333:execution:ship:key-2";
        assert_eq!(requests[0]["executionArn"], execution);
    }
}

#[tokio::test]
async fn a_fifo_message_is_deduplicated_by_its_key_and_needs_a_group() {
    let send = async |group: Value| {
        let call = call(json!({"queue": format!("{QUEUE}.fifo"), "body": "hello", "group": group}));
        make("sqs", call, Turn::Answer(200, json!({"MessageId": "m1"}))).await
    };
    let (outcome, requests) = send(json!("A-17")).await;
    assert_eq!(outcome, Ok(Progress::Done(json!({"message_id": "m1"}))));
    assert_eq!(requests[0]["MessageDeduplicationId"], "key");
    assert_eq!(requests[0]["MessageAttributes"]["tripline_hops"]["StringValue"], "3");
    assert!(send(Value::Null).await.0.unwrap_err().message.contains("`group`"));
}

#[tokio::test]
async fn a_detail_is_an_object_that_carries_this_runs_hop_count() {
    let origin = json!({"idempotency_key": "key", "hops": 3, "run": "run_1"});
    for (detail, want) in [
        (json!({"a": 1, "tripline": {"hops": 0}}), json!({"a": 1, "tripline": origin})),
        (json!([1]), json!({"value": [1], "tripline": origin})),
    ] {
        let input = json!({"bus": null, "source": "s", "type": "t", "detail": detail.to_string()});
        let answer = Turn::Answer(200, json!({"Entries": [{"EventId": "e1"}]}));
        let (outcome, requests) = make("eventbridge", call(input), answer).await;
        assert_eq!(outcome, Ok(Progress::Done(json!({"event_id": "e1"}))));
        let entry = &requests[0]["Entries"][0];
        assert_eq!(entry["EventBusName"], BUS);
        assert_eq!(entry["Detail"].as_str().unwrap().parse::<Value>().unwrap(), want);
    }
}

#[tokio::test]
async fn a_function_finds_the_key_in_its_client_context() {
    // The stand-in function answers with the context that it was given.
    let echo = async |headers: axum::http::HeaderMap| {
        BASE64_STANDARD.decode(&headers["x-amz-client-context"]).unwrap()
    };
    let (listener, endpoint) = listen().await;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
    let steps = steps(&loopback_config(&endpoint).await, targets());
    let step = steps.iter().find(|step| step.kind() == "lambda").unwrap();
    let custom =
        json!({"tripline_idempotency_key": "key", "tripline_hops": "3", "tripline_run": "run_1"});
    let outcome = step.call(call(json!({"function": FUNCTION, "payload": "{}"}))).await;
    assert_eq!(outcome, Ok(Progress::Done(json!({"custom": custom}))));
}
