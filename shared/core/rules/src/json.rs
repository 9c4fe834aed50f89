//! Users' JSON inside records.
//!
//! It is kept as text, so that its bytes, its large integers and its depth survive any store.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As many values as 4 KB can hold weigh nothing, so that no short text counts as large.
const FREE_VALUES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Json {
    Inline(Arc<str>),
    Blob {
        blob: String,
        #[serde(default)]
        weight: usize,
    },
}

impl Default for Json {
    fn default() -> Self {
        Self::of(&Value::Null)
    }
}

impl Json {
    pub fn of(value: &Value) -> Self {
        Self::Inline(value.to_string().into())
    }

    /// Roughly the memory that it takes once it is loaded and parsed.
    pub fn weight(&self) -> usize {
        match self {
            Self::Inline(text) => {
                let values = text.bytes().filter(|byte| *byte == b',').count();
                text.len() + size_of::<Value>() * values.saturating_sub(FREE_VALUES)
            }
            Self::Blob { weight, .. } => *weight,
        }
    }

    pub(crate) fn is_inline(&self) -> bool {
        self.inline().is_some()
    }

    pub fn inline(&self) -> Option<&Arc<str>> {
        match self {
            Self::Inline(text) => Some(text),
            Self::Blob { .. } => None,
        }
    }
}
