//! The `command` action.
//!
//! Invariant: no event chooses the program, or changes the number of its arguments.

use serde_json::{Value, json};

use crate::template::{Renderer, into_text};
use crate::{EvalError, Template};

#[derive(Debug, Clone)]
pub(crate) struct Command {
    pub program: Template,
    pub arguments: Vec<Template>,
}

impl Command {
    pub fn render(&self, renderer: &Renderer<'_>, stdin: &str) -> Result<Value, EvalError> {
        let mut argv = Vec::new();
        for (index, word) in std::iter::once(&self.program).chain(&self.arguments).enumerate() {
            let word = one_word(renderer.value(word)?, index == 0).map_err(|cause| {
                EvalError::new(match index {
                    0 => format!("the command's program {cause}"),
                    _ => format!("the command's argument {index} {cause}"),
                })
            })?;
            argv.push(word);
        }
        Ok(json!({"argv": argv, "stdin": stdin}))
    }
}

fn one_word(value: Value, is_program: bool) -> Result<String, &'static str> {
    match Some(value).filter(|value| !value.is_null()).map(into_text) {
        None => Err("is null"),
        Some(word) if word.is_empty() && is_program => Err("is empty"),
        Some(word) if word.contains('\0') => {
            Err("holds a NUL character, which no program can take")
        }
        Some(word) => Ok(word),
    }
}
