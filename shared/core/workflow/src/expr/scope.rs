//! The variables that an expression can read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use serde_json::value::RawValue;

use super::value::Val;
use super::{Cause, EvalError};

/// The sizes of JSON of which small fields are parsed alone. Less is parsed whole as quickly, and more
/// could take much memory twice.
const READ_IN_PARTS: RangeInclusive<usize> = 2048..=256 * 1024;
const LONGEST_SMALL_FIELD: usize = 4096;

/// Values by variable name. Clones share the values, so a clone for each item of a delivery copies no JSON.
#[derive(Clone, Default)]
pub struct Scope {
    variables: Vec<(&'static str, Arc<Slot>)>,
}

enum Slot {
    Value(Arc<Value>),
    /// A map whose values other scopes have too.
    Fields(Vec<(String, Arc<Value>)>),
    Json {
        text: Arc<str>,
        parsed: OnceLock<serde_json::Result<Arc<Value>>>,
        small_fields: OnceLock<SmallFields>,
    },
}

type SmallFields = BTreeMap<String, (Box<RawValue>, OnceLock<Option<Value>>)>;

fn small_fields_of(json: &str) -> SmallFields {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    let small = fields.into_iter().filter(|(_, raw)| raw.get().len() <= LONGEST_SMALL_FIELD);
    small.map(|(name, raw)| (name, (raw.to_owned(), OnceLock::new()))).collect()
}

impl Scope {
    pub fn new() -> Self {
        Scope::default()
    }

    pub fn set(&mut self, name: &'static str, value: Value) {
        self.put(name, Slot::Value(value.into()));
    }

    /// Sets a variable to a map, and copies none of its values.
    pub fn set_fields(&mut self, name: &'static str, fields: Vec<(String, Arc<Value>)>) {
        self.put(name, Slot::Fields(fields));
    }

    /// What [`Self::set_fields`] was given.
    pub fn fields(&self, name: &str) -> &[(String, Arc<Value>)] {
        if let Some(Slot::Fields(fields)) = self.slot(name) { fields } else { &[] }
    }

    /// Any other variable.
    pub fn shared(&self, name: &str) -> Result<Arc<Value>, EvalError> {
        self.whole(name).cloned().map_err(EvalError::new)
    }

    /// Sets a variable to JSON text, which is parsed when first read, once for this scope and its clones.
    pub fn set_json(&mut self, name: &'static str, text: Arc<str>) {
        self.put(name, Slot::Json { text, parsed: OnceLock::new(), small_fields: OnceLock::new() });
    }

    fn put(&mut self, name: &'static str, slot: Slot) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, Arc::new(slot)));
    }

    fn slot(&self, name: &str) -> Option<&Slot> {
        self.variables.iter().find(|(known, _)| *known == name).map(|(_, slot)| &**slot)
    }

    /// A field of a variable, if it is there and that spares parsing the whole.
    pub(super) fn small_field(&self, name: &str, field: &str) -> Option<&Value> {
        let Slot::Json { text, parsed, small_fields } = self.slot(name)? else {
            return self.fields(name).iter().find(|(known, _)| known == field).map(|(_, it)| &**it);
        };
        if parsed.get().is_some() || !READ_IN_PARTS.contains(&text.len()) {
            return None;
        }
        let (raw, value) = small_fields.get_or_init(|| small_fields_of(text)).get(field)?;
        value.get_or_init(|| serde_json::from_str(raw.get()).ok()).as_ref()
    }

    pub(super) fn get(&self, name: &str) -> Result<Val<'_>, Cause> {
        let Some(Slot::Fields(fields)) = self.slot(name) else {
            return self.whole(name).map(|value| Val::from(&**value));
        };
        Ok(Val::map(
            fields.iter().map(|(name, it)| (Rc::from(&**name), Val::from(&**it))).collect(),
        ))
    }

    fn whole(&self, name: &str) -> Result<&Arc<Value>, Cause> {
        match self.slot(name) {
            None | Some(Slot::Fields(_)) => Err(format!("`{name}` has no value here")),
            Some(Slot::Value(value)) => Ok(value),
            Some(Slot::Json { text, parsed, .. }) => parsed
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_is_read_alone_is_as_in_the_whole() {
        let long = "x".repeat(LONGEST_SMALL_FIELD);
        let text = format!(
            r#" {{"a": 1, "long": "{long}", "\u0062": {{"c": [19.90]}}, "a": 2, "z": "", "z": "{long}"}}"#
        );
        let mut scope = Scope::new();
        scope.set_json("event", text.into());
        let alone = ["a", "b", "long", "z", "none"].map(|it| scope.small_field("event", it));
        let whole = scope.whole("event").unwrap();
        assert_eq!(alone, [Some(&whole["a"]), Some(&whole["b"]), None, None, None]);
        assert_eq!((&whole["a"], whole["b"].to_string()), (&2.into(), r#"{"c":[19.90]}"#.into()));
    }
}
