//! A trigger's `select`: the fields of an event that are kept.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::problem::{Flaw, quoted};

const MAX_SEGMENTS: usize = 64;

/// Dotted paths, merged into a tree.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Keeps all of the value, whatever `fields` holds.
    whole: bool,
    fields: IndexMap<String, Selection>,
}

impl Selection {
    pub(crate) fn add(&mut self, path: &str) -> Result<(), Flaw> {
        let malformed = |segment: &str| {
            segment.is_empty() || segment.contains(['[', ']', '*', ',']) || segment == "$"
        };
        if path.split('.').any(malformed) || path.split('.').count() > MAX_SEGMENTS {
            let help = "write a list of paths, such as `[id, lines.sku]`; a path goes through lists by itself";
            return Err(Flaw::new(format!("{} is not a dotted path", quoted(path))).help(help));
        }
        path.split('.')
            .fold(self, |tree, segment| tree.fields.entry(segment.into()).or_default())
            .whole = true;
        Ok(())
    }

    /// The selected fields of `event`, nested as they were. A missing one is left out, and a path that meets a
    /// list applies to each element.
    pub fn apply(&self, event: &Value) -> Value {
        self.keep(event).unwrap_or_else(|| Map::new().into())
    }

    /// The dotted paths, without any that lies within another.
    pub fn paths(&self) -> Vec<String> {
        let under = |(name, inner): (&String, &Selection)| match inner.whole {
            true => vec![name.clone()],
            false => inner.paths().iter().map(|rest| format!("{name}.{rest}")).collect(),
        };
        self.fields.iter().flat_map(under).collect()
    }

    fn keep(&self, value: &Value) -> Option<Value> {
        match value {
            _ if self.whole => Some(value.clone()),
            Value::Object(fields) => Some(
                fields
                    .iter()
                    .filter_map(|(name, field)| {
                        Some((name.clone(), self.fields.get(name)?.keep(field)?))
                    })
                    .collect(),
            ),
            // Null stands in for an element with no fields, so that the others keep their positions.
            Value::Array(items) => {
                Some(items.iter().map(|item| self.keep(item).unwrap_or_default()).collect())
            }
            _ => None,
        }
    }
}
