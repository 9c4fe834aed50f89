//! CEL expressions.
//!
//! The `cel` crate parses them and supplies the functions on single values. Its interpreter has no cost limit,
//! copies what it loops over and orders maps at random, so the tree is walked here, over borrowed JSON.
//!
//! Invariant: evaluation is deterministic, and bounded in time, memory and stack.

mod compile;
mod digits;
mod eval;
mod format;
mod functions;
mod json;
mod key;
mod lists;
mod macros;
mod meter;
mod operators;
mod pattern;
mod scope;
mod syntax;
mod times;
mod tree;
mod value;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use compile::Compiler;
pub use key::rounded_keys;
pub(crate) use meter::Meter;
pub use scope::Scope;
pub(crate) use syntax::{closing_braces, without_strings};
use tree::Tree;
pub(crate) use value::MAX_EXACT_DOUBLE;
use value::Val;

use crate::Link;
use crate::problem::shortened;

/// Why a value could not be computed, as a clause.
type Cause = String;

/// An expression, a template or a request that has no value in this scope.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{sentence}")]
pub struct EvalError {
    sentence: String,
    is_missing_field: bool,
}

impl EvalError {
    pub fn new(sentence: impl Into<String>) -> Self {
        EvalError { sentence: sentence.into(), is_missing_field: false }
    }

    /// Whether all that went wrong is that a map lacks a key that was read.
    pub fn is_missing_field(&self) -> bool {
        self.is_missing_field
    }
}

/// The value of an expression that reads no variable.
pub fn constant(source: &str) -> Result<Value, EvalError> {
    let expr = Compiler::default().compile(source).map_err(|flaw| EvalError::new(flaw.message))?;
    expr.eval(&Scope::new())
}

/// A compiled expression. Cloning it is cheap.
#[derive(Clone)]
pub struct Expr(Arc<Compiled>);

struct Compiled {
    source: String,
    tree: Tree,
    reads: Vec<Vec<String>>,
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Expr").field(&self.source()).finish()
    }
}

impl Expr {
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The paths that it reads, each from its variable's name to its first computed or numeric index.
    pub fn reads(&self) -> &[Vec<String>] {
        &self.0.reads
    }

    pub fn eval(&self, scope: &Scope) -> Result<Value, EvalError> {
        self.eval_metered(scope, &Meter::new())
    }

    pub fn eval_bool(&self, scope: &Scope) -> Result<bool, EvalError> {
        self.run(scope, &Meter::new(), |value, _| value.truth())
    }

    pub fn eval_list(&self, scope: &Scope) -> Result<Vec<Value>, EvalError> {
        self.run(scope, &Meter::new(), |value, meter| match value {
            Val::List(list) => list.iter().map(|item| item.to_json(meter)).collect(),
            other => Err(format!("it gives {}, not a list", other.described())),
        })
    }

    /// The value as an id or a key: `1`, `1.0` and `"1"` are one key, and null or nothing is an error.
    pub fn eval_key(&self, scope: &Scope) -> Result<String, EvalError> {
        self.run(scope, &Meter::new(), |value, meter| key::canonical(value.to_json(meter)?))
    }

    pub(crate) fn eval_metered(&self, scope: &Scope, meter: &Meter) -> Result<Value, EvalError> {
        self.run(scope, meter, |value, meter| value.to_json(meter))
    }

    fn run<T>(
        &self,
        scope: &Scope,
        meter: &Meter,
        finish: impl FnOnce(Val<'_>, &Meter) -> Result<T, Cause>,
    ) -> Result<T, EvalError> {
        finish(eval::evaluate(self, scope, meter)?, meter).map_err(|cause| self.error(&cause))
    }

    pub fn error(&self, cause: &str) -> EvalError {
        EvalError::new(format!(
            "cannot evaluate `{}`: {}",
            shortened(self.source(), 160),
            shortened(cause, 240)
        ))
    }

    /// Whether its value is settled by the file and the stack's vars, so that no event can steer it.
    pub(crate) fn reads_only_vars(&self) -> bool {
        self.reads().iter().all(|path| path[0] == "vars")
    }

    /// The secret's name, if the expression is nothing but `secrets.NAME`.
    pub(crate) fn bare_secret(&self) -> Option<&str> {
        match self.0.tree.exact_path()?.as_slice() {
            ["secrets", name] => Some(name),
            _ => None,
        }
    }

    /// The link, if the expression is nothing but `links.CHECKPOINT.CHOICE`.
    pub(crate) fn bare_link(&self) -> Option<Link> {
        match self.0.tree.exact_path()?.as_slice() {
            ["links", checkpoint, choice] => {
                Some(Link { checkpoint: (*checkpoint).into(), choice: (*choice).into() })
            }
            _ => None,
        }
    }

    /// Whether it is nothing but this variable and these fields.
    pub fn is_path(&self, path: &[&str]) -> bool {
        self.0.tree.exact_path().is_some_and(|own| own == path)
    }

    /// Whether it reads nothing and is quick to evaluate.
    pub(crate) fn is_constant(&self) -> bool {
        self.0.tree.is_constant()
    }

    /// Whether it is a single word, such as text that lacks its quotes.
    pub(crate) fn is_word(&self) -> bool {
        matches!(self.0.tree, Tree::Variable(_))
    }
}
