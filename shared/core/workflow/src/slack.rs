//! The `slack` action.
//!
//! Invariant: no value becomes a mention or a link's markup. What the file spells out can.

use serde_json::{Value, json};

use crate::EvalError;
use crate::call::required_text;
use crate::template::{Renderer, Text, into_text};

#[derive(Debug, Clone)]
pub(crate) struct SlackPost {
    pub connection: String,
    pub channel: Text,
    pub text: Text,
}

impl SlackPost {
    pub fn render(&self, renderer: &Renderer<'_>) -> Result<Value, EvalError> {
        let text = renderer.escaped(&self.text, |_, value| {
            into_text(value).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        })?;
        if text.is_empty() {
            return Err(EvalError::new("`text` must give text that is not empty"));
        }
        Ok(json!({"channel": required_text(renderer, "channel", &self.channel)?, "text": text}))
    }
}
