//! The variables that an expression can read.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::Cause;

/// Values by variable name. Clones share the values, so a clone for each item of a delivery copies no JSON.
#[derive(Clone, Default)]
pub struct Scope {
    variables: Vec<(&'static str, Arc<Slot>)>,
}

enum Slot {
    Value(Value),
    Json { text: Arc<str>, parsed: OnceLock<serde_json::Result<Value>> },
}

impl Scope {
    pub fn new() -> Self {
        Scope::default()
    }

    pub fn set(&mut self, name: &'static str, value: Value) {
        self.put(name, Slot::Value(value));
    }

    /// Sets a variable to JSON text, which is parsed when first read, once for this scope and its clones.
    pub fn set_json(&mut self, name: &'static str, text: Arc<str>) {
        self.put(name, Slot::Json { text, parsed: OnceLock::new() });
    }

    fn put(&mut self, name: &'static str, slot: Slot) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, Arc::new(slot)));
    }

    pub(super) fn get(&self, name: &str) -> Result<&Value, Cause> {
        match self.variables.iter().find(|(known, _)| *known == name).map(|(_, slot)| &**slot) {
            None => Err(format!("`{name}` has no value here")),
            Some(Slot::Value(value)) => Ok(value),
            Some(Slot::Json { text, parsed }) => parsed
                .get_or_init(|| serde_json::from_str(text))
                .as_ref()
                .map_err(|error| format!("`{name}` is not readable as JSON: {error}")),
        }
    }
}

/// Names only: the values are users' data.
impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.iter().map(|(name, _)| name)).finish()
    }
}
