//! One key that a workflow file may give to an action, a source or an app's event.

use std::sync::OnceLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::check::CheckHook;

#[derive(Debug, Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Argument {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ArgumentType,
    pub required: bool,
    /// For a filter, how it is compared with events.
    pub matching: Option<Matching>,
    pub description: String,
    /// A value, as YAML.
    pub example: String,
    /// The text that stands for a value that is left out or null.
    pub default: Option<String>,
    /// For a `connection`, the kinds that fit.
    pub apps: Vec<String>,
    /// For a `section`, its keys.
    #[schema(no_recursion)]
    pub arguments: Vec<Argument>,
    /// Its name in a form, if not `name` in words.
    pub label: Option<String>,
    /// In a form, the values to choose from, with their labels.
    #[schema(value_type = Option<HashMap<String, String>>)]
    pub choices: Option<IndexMap<String, String>>,
    /// In a form, the field whose choice is the key that this one's value is written under.
    pub key_from: Option<String>,
    /// What only the checker and the schema need.
    #[serde(skip_serializing)]
    pub(crate) rules: Rules,
    #[serde(skip)]
    pub(crate) check: Option<CheckHook>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ArgumentType {
    /// Text that is not empty.
    #[default]
    Text,
    /// One text, or a list of them. The connector gets a list.
    Words,
    /// Names, each with a text that may be empty.
    Map,
    /// Any value. The connector gets JSON text, by default the event's.
    Json,
    /// Like `json`, for a map.
    Object,
    /// Like `json`, but a string stays as it is.
    Message,
    /// The name of a connection. The connector gets the connection apart from the other arguments.
    Connection,
    /// A map of further arguments. The connector gets them beside the others.
    Section,
}

impl ArgumentType {
    pub(crate) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Object | Self::Message)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Matching {
    Exact,
    /// A part of the text, in any letter case.
    Part,
    /// It says what to read, and is not compared with events.
    Setting,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    /// It names what a step calls. It may then read only `vars`, so that publishing can check it.
    pub is_target: bool,
    /// A source's argument may read only `vars`, unless this lets it read `poll` too.
    pub reads_poll: bool,
    /// Changing it does not make a poll forget what it has seen.
    pub keeps_seen: bool,
    /// What to replace, in this order, in each value that a template puts into the text.
    pub escape: IndexMap<String, String>,
    pub format: Option<Format>,
    /// Another argument that cannot be written with this one, and the cure.
    pub excludes: Option<(String, String)>,
    /// It is required unless this other argument is written.
    pub required_without: Option<String>,
    /// Its JSON Schema, where a hook accepts other values than its type does.
    pub schema: Option<Value>,
    /// A section's name under the schema's `$defs`, if its own is taken.
    pub definition: Option<String>,
}

/// What text without a template must look like.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Format {
    pattern: String,
    /// `{value}` in it stands for what was written.
    pub message: String,
    pub help: String,
    /// Compiled at its first use, since most processes never check such an argument.
    #[serde(skip)]
    regex: OnceLock<Option<Regex>>,
}

impl Format {
    pub fn allows(&self, text: &str) -> bool {
        let regex = self.regex.get_or_init(|| Regex::new(&self.pattern).ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

impl Argument {
    /// Refuses what a description may not say of one operation's arguments.
    pub(super) fn check_all(arguments: &[Self]) -> Result<(), String> {
        for (at, Self { name, kind, rules, arguments: inner, .. }) in arguments.iter().enumerate() {
            let is_rival = |it: &Self| {
                it.name == *name || (it.kind == *kind && *kind == ArgumentType::Connection)
            };

            // Compiling would slow each cold start, and the tests are debug builds.
            let is_broken =
                |it: &Format| cfg!(debug_assertions) && Regex::new(&it.pattern).is_err();
            let mistakes = [
                (arguments[..at].iter().any(is_rival), "repeats a name, or is a second connection"),
                (
                    *kind != ArgumentType::Text && !rules.escape.is_empty(),
                    "has `escape`, but is no `text`",
                ),
                (
                    rules.format.as_ref().is_some_and(is_broken),
                    "has a `pattern` that does not compile",
                ),
            ];
            if let Some((_, mistake)) = mistakes.iter().find(|(is_made, _)| *is_made) {
                return Err(format!("the argument `{name}` {mistake}"));
            }
            Self::check_all(inner)?;
        }
        Ok(())
    }

    pub(crate) fn definition(&self) -> &str {
        self.rules.definition.as_ref().unwrap_or(&self.name)
    }

    /// A line of a workflow file that gives it.
    pub(crate) fn as_written(&self) -> String {
        format!("{}: {}", self.name, self.example)
    }
}
