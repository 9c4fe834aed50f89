//! A checked argument, which gives its value when a step runs or a poll reads.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::template::{Renderer, Text, into_text};
use crate::{EvalError, Template};

type Render = dyn Fn(&Renderer<'_>) -> Result<Value, EvalError> + Send + Sync;

#[derive(Clone)]
pub struct Binding {
    render: Arc<Render>,
    /// What it makes a step call. It reads nothing but `vars`, so that publishing can check it.
    pub(crate) target: Option<Template>,
}

impl Binding {
    pub fn new(
        render: impl Fn(&Renderer<'_>) -> Result<Value, EvalError> + Send + Sync + 'static,
    ) -> Self {
        Binding { render: Arc::new(render), target: None }
    }

    /// Gives text that is not empty, or null if `may_be_null`. `key` names it in the error.
    pub fn text(key: &str, text: Text, may_be_null: bool) -> Self {
        let key = key.to_owned();
        Self::new(move |renderer| match renderer.typed(&text)? {
            Value::Null if may_be_null => Ok(Value::Null),
            value => filled(&key, value),
        })
    }

    pub fn list(items: Vec<Binding>) -> Self {
        Self::new(move |renderer| items.iter().map(|item| item.render(renderer)).collect())
    }

    pub fn calling(self, target: Text) -> Self {
        Binding { target: Some(target.into()), ..self }
    }

    /// Its target is the first of its entries'.
    pub(crate) fn map(entries: Vec<(String, Binding)>) -> Self {
        let target = entries.iter().find_map(|(_, entry)| entry.target.clone());
        let map = Self::new(move |renderer| {
            entries.iter().map(|(key, entry)| Ok((key.as_str(), entry.render(renderer)?))).collect()
        });
        Binding { target, ..map }
    }

    /// Adds entries to the map that it gives.
    pub(crate) fn with(self, entries: Vec<(String, Binding)>) -> Self {
        let Binding { render, target } = self;
        let both = Self::new(move |renderer| {
            let mut map = render(renderer)?;
            for (key, entry) in &entries {
                map[key] = entry.render(renderer)?;
            }
            Ok(map)
        });
        Binding { target, ..both }
    }

    pub(crate) fn render(&self, renderer: &Renderer<'_>) -> Result<Value, EvalError> {
        (self.render)(renderer)
    }
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Binding")
    }
}

/// The value as text, which must not be null or empty.
pub(crate) fn filled(key: &str, value: Value) -> Result<Value, EvalError> {
    match value.is_null() || value == "" {
        true => Err(EvalError::new(format!("`{key}` must give text that is not empty"))),
        false => Ok(into_text(value).into()),
    }
}
