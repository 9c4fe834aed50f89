//! The `lambda` step: invokes a function and waits for its result.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_lambda::Client;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use tripline_ports::{Action, ActionCall, Answered, Content, Failure, Progress, permanent};

use super::targets::Kind;
use super::{Reach, execution_failure, flat_origin, parsed_answer, sdk_failure, sent, settings};

const FUNCTION: Kind = Kind { service: "lambda", resource_prefix: "function:" };

#[derive(Deserialize)]
pub struct Settings {
    function: String,
    payload: String,
}

pub(super) struct Invoke(pub Arc<Reach>);

#[async_trait]
impl Action for Invoke {
    fn kind(&self) -> &'static str {
        "lambda"
    }

    fn check_target(&self, target: Option<&str>) -> Result<(), String> {
        target.map_or(Ok(()), |target| self.0.targets.permit(&FUNCTION, target).map(drop))
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let Settings { function, payload } = settings(&call.input)?;
        let arn = self.0.targets.permit(&FUNCTION, &function).map_err(permanent)?;
        let context = json!({"custom": Value::from_iter(flat_origin(&call))});
        let failed = |it: Failure| it.with_request(sent("Invoke", &arn, &call.input["payload"]));
        let answer = Client::new(&self.0.config(&arn.region, call.timeout))
            .invoke()
            .function_name(function)
            .client_context(BASE64_STANDARD.encode(context.to_string()))
            .payload(payload.into_bytes().into())
            .send()
            .await
            .map_err(|error| failed(sdk_failure(&arn, &error)))?;
        let result = parsed_answer(answer.payload().map(AsRef::as_ref).unwrap_or_default()).await;
        // Lambda answers 200 for a function that failed, too.
        if answer.function_error().is_some() {
            let reasons = ["errorType", "errorMessage"].map(|field| result[field].as_str());
            let failure = execution_failure(format!("the function {arn} failed"), reasons);
            let content = Content { body: result.to_string(), ..Content::default() };
            return Err(failed(failure).with_response(Answered { status: 200, content }));
        }
        Ok(Progress::Done(result))
    }
}
