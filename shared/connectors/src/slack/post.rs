//! The `slack` step: takes `{channel, text}`, already escaped, and gives `{channel, ts}`.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tripline_ports::{Action, ActionCall, Failure, Progress, permanent};

use super::Slack;
use crate::common::app::adapter::Adapter;
use crate::common::app::api::Body;
use crate::common::app::json::scalar;

/// Slack would cut a longer text, and still say that all went well.
const MAX_TEXT_CHARS: usize = 40_000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Input {
    channel: Value,
    text: Value,
}

#[async_trait]
impl Action for Adapter<Slack> {
    fn kind(&self) -> &'static str {
        "slack"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let input = Input::deserialize(&call.input).unwrap_or_default();
        let field = |name, value| {
            let given = scalar(value).filter(|given| !given.trim().is_empty());
            given.ok_or_else(|| permanent(format!("`{name}` must be text that is not empty")))
        };
        let (channel, text) = (field("channel", &input.channel)?, field("text", &input.text)?);
        if text.chars().count() > MAX_TEXT_CHARS {
            let message = format!("`text` is over Slack's limit of {MAX_TEXT_CHARS} characters");
            return Err(permanent(message));
        }
        let api = self.open(call.connection.as_ref(), call.now, call.timeout)?;
        let form = [("channel", channel.trim()), ("text", &text)];
        let posted = api.post_for_step(&["chat.postMessage"], Body::Form(&form)).await?;
        Ok(Progress::Done(json!({"channel": posted["channel"], "ts": posted["ts"]})))
    }
}
