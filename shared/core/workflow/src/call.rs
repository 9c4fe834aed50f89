//! The actions that go out through a connector, and the JSON that each connector is given.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Map, Value};

use crate::attachments::SaveAttachments;
use crate::command::Command;
use crate::slack::SlackPost;
use crate::template::{Renderer, Text, into_text};
use crate::{EvalError, Request, Scope, Template};

/// An action on an AWS service. Adding one is a row of [`SERVICES`] and its entry in the schema.
#[derive(Debug)]
pub(crate) struct Service {
    pub kind: &'static str,
    /// The first is the target.
    pub arguments: &'static [(&'static str, Argument)],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Argument {
    /// Text that must be written, and must not be empty.
    Required,
    /// Text, or null.
    Optional,
    /// JSON text. This and those below default to the event.
    Json,
    JsonObject,
    /// A string as it is, anything else as JSON.
    Message,
}

pub(crate) const SERVICES: &[Service] = &[
    Service {
        kind: "lambda",
        arguments: &[("function", Argument::Required), ("payload", Argument::Json)],
    },
    Service {
        kind: "step_functions",
        arguments: &[("state_machine", Argument::Required), ("input", Argument::Json)],
    },
    Service {
        kind: "sqs",
        arguments: &[
            ("queue", Argument::Required),
            ("body", Argument::Message),
            ("group", Argument::Optional),
        ],
    },
    Service {
        kind: "eventbridge",
        arguments: &[
            ("bus", Argument::Optional),
            ("source", Argument::Required),
            ("type", Argument::Required),
            ("detail", Argument::JsonObject),
        ],
    },
];

/// An action that goes out through a connector.
#[derive(Debug, Clone)]
pub struct Call(pub(crate) Callee);

#[derive(Debug, Clone)]
pub(crate) enum Callee {
    Http(Box<Request>),
    /// With what is written for each of the service's arguments.
    Aws(&'static Service, Vec<Option<Template>>),
    SaveAttachments(Box<SaveAttachments>),
    Slack(SlackPost),
    Command(Command),
}

impl Call {
    /// The action's key in the file, which names its connector.
    pub fn kind(&self) -> &'static str {
        match &self.0 {
            Callee::Http(_) => "http",
            Callee::Aws(service, _) => service.kind,
            Callee::SaveAttachments(_) => "save_attachments",
            Callee::Slack(_) => "slack",
            Callee::Command(_) => "command",
        }
    }

    /// The secrets that rendering needs. Only `http` can have any.
    pub fn secrets(&self) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        match &self.0 {
            Callee::Http(request) => request.secrets(),
            _ => &NONE,
        }
    }

    /// A request's own `timeout`, if it is written.
    pub fn timeout(&self) -> Option<Duration> {
        match &self.0 {
            Callee::Http(request) => request.timeout(),
            _ => None,
        }
    }

    /// The connection that a request or a Slack post goes through.
    pub fn connection(&self) -> Option<&str> {
        match &self.0 {
            Callee::Http(request) => request.connection(),
            Callee::Slack(post) => Some(&post.connection),
            _ => None,
        }
    }

    /// The function, state machine, queue, bus or program, or the start of a prefix or folder. It reads nothing but `vars`.
    pub fn target(&self) -> Option<&Template> {
        match &self.0 {
            Callee::Http(_) | Callee::Slack(_) => None,
            Callee::Command(command) => Some(&command.program),
            Callee::Aws(_, written) => written.first()?.as_ref(),
            Callee::SaveAttachments(save) => Some(&save.to.target),
        }
    }

    /// The connector's input. `default_body` is JSON text, and is sent unchanged where no body is written.
    pub fn render(
        &self,
        scope: &Scope,
        secrets: &BTreeMap<String, String>,
        default_body: &str,
    ) -> Result<Value, EvalError> {
        let renderer = Renderer::new(scope, secrets);
        let (service, written) = match &self.0 {
            Callee::Http(request) => {
                return request.render_with(&renderer, "POST", Some(default_body));
            }
            Callee::Aws(service, written) => (service, written),
            Callee::SaveAttachments(save) => return save.render(&renderer),
            Callee::Slack(post) => return post.render(&renderer),
            Callee::Command(command) => return command.render(&renderer, default_body),
        };
        let mut input = Map::new();
        for ((name, argument), template) in service.arguments.iter().zip(written) {
            let value = template.as_ref().map(|template| renderer.value(template)).transpose()?;
            let text = argument.named_text(name, value, default_body)?;
            input.insert((*name).into(), text.into());
        }
        Ok(input.into())
    }
}

/// What the key `name` gives: text that is not empty.
pub(crate) fn required_text(
    renderer: &Renderer<'_>,
    name: &str,
    text: &Text,
) -> Result<String, EvalError> {
    let value = renderer.typed(text)?;
    Argument::Required.named_text(name, Some(value), "").map(Option::unwrap_or_default)
}

/// Like [`required_text`], for a key that may be left out or give null.
pub(crate) fn optional_text(
    renderer: &Renderer<'_>,
    name: &str,
    text: Option<&Text>,
) -> Result<Option<String>, EvalError> {
    let value = text.map(|text| renderer.typed(text)).transpose()?;
    Argument::Optional.named_text(name, value, "")
}

impl Argument {
    fn named_text(
        self,
        name: &str,
        value: Option<Value>,
        default_body: &str,
    ) -> Result<Option<String>, EvalError> {
        self.text(value, default_body)
            .map_err(|needed| EvalError::new(format!("`{name}` must give {needed}")))
    }

    /// The error is what the value should have been.
    fn text(
        self,
        value: Option<Value>,
        default_body: &str,
    ) -> Result<Option<String>, &'static str> {
        match (self, value) {
            (Argument::Optional, None | Some(Value::Null)) => Ok(None),
            (Argument::Required | Argument::Optional, value) => {
                let text = value
                    .filter(|value| !value.is_null())
                    .map(into_text)
                    .filter(|text| !text.is_empty());
                text.map(Some).ok_or("text that is not empty")
            }
            (_, None) => Ok(Some(default_body.into())),
            (Argument::JsonObject, Some(value)) if !value.is_object() => Err("a map"),
            (Argument::Json | Argument::JsonObject, Some(value)) => Ok(Some(value.to_string())),
            (Argument::Message, Some(value)) => Ok(Some(into_text(value))),
        }
    }
}
