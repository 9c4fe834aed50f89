//! What a trigger wants to hear from an app or an event bus.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::binding::Binding;
use crate::template::Renderer;
use crate::{EvalError, Scope};

#[derive(Debug, Clone)]
pub struct Interest {
    pub(crate) app: String,
    pub(crate) is_polled: bool,
    pub(crate) connection: Option<String>,
    pub(crate) event: String,
    /// Its values read nothing but `vars`.
    pub(crate) filter: BTreeMap<String, Binding>,
}

impl Interest {
    /// The app's name; for an event bus, the trigger's key.
    pub fn app(&self) -> &str {
        &self.app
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
        self.is_polled
    }

    /// The filter, with the app's own arguments; for an event bus, `bus` and `pattern`. Keys are sorted
    /// at every depth, so equal filters give equal JSON. `scope` holds `vars`.
    pub fn filter(&self, scope: &Scope) -> Result<Map<String, Value>, EvalError> {
        self.render_filter(&Renderer::new(scope, &BTreeMap::new(), ""))
    }

    pub(crate) fn render_filter(&self, with: &Renderer) -> Result<Map<String, Value>, EvalError> {
        let entry = |(name, binding): (&String, &Binding)| {
            let mut value = binding.render(with)?;
            value.sort_all_objects();
            Ok((name.clone(), value))
        };
        self.filter.iter().map(entry).collect()
    }
}
