//! `save_attachments` against a stand-in for an S3 bucket in another region, which the emulator
//! does not have.

use std::sync::Arc;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tripline_aws_steps::{Targets, steps};
use tripline_ports::{Failure, Progress, Severity};
use tripline_tests::stack::loopback_config;

use super::listen;
use super::steps::call;

const REGION: &str = "eu-north-1";

/// Gives the outcome, and the path, type and disposition of each object that the bucket took.
async fn save(to: &str, files: Value) -> (Result<Progress, Failure>, Vec<[String; 3]>) {
    let taken = Arc::new(Mutex::new(Vec::new()));
    let seen = taken.clone();
    let bucket = move |method: Method, uri: Uri, headers: HeaderMap, _: bytes::Bytes| async move {
        let header = |name: &str| headers[name].to_str().unwrap().to_owned();
        let mut answer = HeaderMap::new();
        if method == Method::HEAD {
            answer.insert("x-amz-bucket-region", REGION.parse().unwrap());
        }
        if !header("authorization").contains(REGION) {
            let error = "<Error><Code>PermanentRedirect</Code></Error>";
            return (StatusCode::MOVED_PERMANENTLY, answer, error);
        }
        if uri.path().ends_with("/busy") {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                answer,
                "<Error><Code>SlowDown</Code></Error>",
            );
        }
        seen.lock().push([
            uri.path().into(),
            header("content-type"),
            header("content-disposition"),
        ]);
        (StatusCode::OK, answer, "")
    };
    let (listener, endpoint) = listen().await;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(bucket)).into_future());
    let targets = Targets::new(vec!["arn:aws:s3:::archive/mail/*".into()]);
    let steps = steps(&loopback_config(&endpoint).await, targets);
    let step = steps.iter().find(|step| step.kind() == "save_attachments").unwrap();
    let outcome = step.call(call(json!({"to": to, "files": files}))).await;
    (outcome, taken.lock().clone())
}

fn file(name: &str, content_type: Value, base64: &str) -> Value {
    json!({"name": name, "content_type": content_type, "base64": base64})
}

#[tokio::test]
async fn files_reach_a_bucket_in_another_region_whatever_type_they_claim() {
    let files = json!([
        file("a", "text/html".into(), "YWJj"),
        file("b", Value::Null, ""),
        file("c", "a/b\r\nc: d".into(), "YQ=="),
    ]);
    let (outcome, taken) = save("s3://archive/mail/", files).await;
    let saved = [("a", 3), ("b", 0), ("c", 1)].map(|(name, size)| {
        json!({"name": name, "path": format!("s3://archive/mail/{name}"), "size": size})
    });
    assert_eq!(outcome, Ok(Progress::Done(json!({"files": saved}))));
    let wanted = [
        ["/archive/mail/a", "text/html", "attachment"],
        ["/archive/mail/b", "application/octet-stream", "attachment"],
        ["/archive/mail/c", "application/octet-stream", "attachment"],
    ];
    assert_eq!(taken, wanted);
}

#[tokio::test]
async fn a_call_that_is_refused_saves_none_of_its_files() {
    for (to, base64, words) in [
        ("s3://archive/mailbag", "YQ==", "arn:aws:s3:::archive/mailbag/* is not among"),
        ("s3://archive", "YQ==", "StepTargets"),
        ("s3://archive/mail", "not base64", "content of b is not base64"),
    ] {
        let files = json!([file("a", Value::Null, "YQ=="), file("b", Value::Null, base64)]);
        let (outcome, taken) = save(to, files).await;
        let failure = outcome.unwrap_err();
        assert_eq!((failure.severity, taken.len()), (Severity::Permanent, 0));
        assert!(failure.message.contains(words), "{failure}");
    }
}

#[tokio::test]
async fn a_bucket_is_unavailable_only_while_nothing_has_been_saved() {
    for (names, want) in [(["busy", "a"], true), (["a", "busy"], false)] {
        let files = names.map(|name| file(name, Value::Null, "YQ=="));
        let failure = save("s3://archive/mail", json!(files)).await.0.unwrap_err();
        assert_eq!((failure.severity, failure.is_unavailable), (Severity::Transient, want));
    }
}
