//! What a trigger wants to hear from an app or an event bus.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::call::required_text;
use crate::template::{Renderer, Text, into_text};
use crate::{App, EvalError, Scope, Template};

/// EventBridge's ceiling. An account's own quota may be lower.
const MAX_PATTERN_CHARS: usize = 4_096;

#[derive(Debug, Clone)]
pub struct Interest {
    /// `None` for an event bus.
    pub(crate) app: Option<&'static App>,
    pub(crate) connection: Option<String>,
    pub(crate) event: String,
    pub(crate) filter: BTreeMap<&'static str, Criterion>,
}

/// One value of a filter. It reads nothing but `vars`.
#[derive(Debug, Clone)]
pub(crate) enum Criterion {
    Text(Text),
    List(Vec<Text>),
    /// Its values may be empty.
    Map(Vec<(String, Text)>),
    Pattern(Template),
}

impl Interest {
    /// The app's name, or `eventbridge`.
    pub fn app(&self) -> &'static str {
        self.app.map_or("eventbridge", |app| app.name)
    }

    /// Every app has one, and an event bus has none.
    pub fn connection(&self) -> Option<&str> {
        self.connection.as_deref()
    }

    /// As written; empty for an event bus.
    pub fn event(&self) -> &str {
        &self.event
    }

    pub fn is_polled(&self) -> bool {
        self.app.is_some_and(App::is_polled)
    }

    /// The filter, with Salesforce's `object` and `fields`; for an event bus, `bus` and `pattern`. Keys are sorted
    /// at every depth, so equal filters give equal JSON. `scope` holds `vars`.
    pub fn filter(&self, scope: &Scope) -> Result<Map<String, Value>, EvalError> {
        let no_secrets = BTreeMap::new();
        let renderer = Renderer::new(scope, &no_secrets);
        let entry = |(name, criterion): (&&str, &Criterion)| {
            let mut value = criterion.render(name, &renderer)?;
            value.sort_all_objects();
            Ok(((*name).to_owned(), value))
        };
        self.filter.iter().map(entry).collect()
    }
}

impl Criterion {
    fn render(&self, name: &str, renderer: &Renderer<'_>) -> Result<Value, EvalError> {
        match self {
            Criterion::Text(text) => required_text(renderer, name, text).map(Value::from),
            Criterion::List(texts) => {
                texts.iter().map(|text| required_text(renderer, name, text)).collect()
            }
            Criterion::Map(entries) => entries
                .iter()
                .map(|(key, text)| Ok((key.as_str(), into_text(renderer.typed(text)?))))
                .collect(),
            Criterion::Pattern(template) => {
                let pattern = renderer.value(template)?;
                check_pattern_size(&pattern).map_err(EvalError::new)?;
                Ok(pattern)
            }
        }
    }
}

pub(crate) fn check_pattern_size(pattern: &Value) -> Result<(), &'static str> {
    match pattern.to_string().chars().count() <= MAX_PATTERN_CHARS {
        true => Ok(()),
        false => Err("`pattern` is longer than EventBridge's limit of 4,096 characters of JSON"),
    }
}
