//! Declared inputs, and the values that a run gets for them.

use serde_json::{Map, Value};

use crate::problem::{quoted, suggestion};
use crate::{Trigger, Workflow};

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Input {
    /// The declared `type`; `None` takes any value.
    pub kind: Option<InputType>,
    pub required: bool,
    pub default: Option<Value>,
    pub description: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InputType {
    String,
    Number,
    Integer,
    Boolean,
    List,
    Object,
}

impl InputType {
    /// The words of `type`.
    pub(crate) const WORDS: [(&str, InputType); 8] = [
        ("string", InputType::String),
        ("number", InputType::Number),
        ("integer", InputType::Integer),
        ("boolean", InputType::Boolean),
        ("list", InputType::List),
        ("array", InputType::List),
        ("object", InputType::Object),
        ("map", InputType::Object),
    ];

    fn wanted(self) -> &'static str {
        match self {
            InputType::String => "a string, such as \"eu\"",
            InputType::Number => "a number, such as 2.5",
            InputType::Integer => "an integer, such as 3",
            InputType::Boolean => "a boolean, true or false",
            InputType::List => "a list, such as [1, 2]",
            InputType::Object => "an object, such as {\"id\": 1}",
        }
    }
}

impl Input {
    /// `value` as the run will see it, if it has the declared type.
    pub(crate) fn accept(&self, name: &str, value: &Value) -> Result<Value, String> {
        let Some(kind) = self.kind else { return Ok(value.clone()) };
        let found = match (kind, value) {
            (InputType::Integer, Value::Number(number)) if number.is_f64() => match number.as_f64()
            {
                Some(whole)
                    if whole.fract() == 0.0 && whole.abs() <= crate::expr::MAX_EXACT_DOUBLE =>
                {
                    return Ok(Value::from(whole as i64));
                }
                _ => "a decimal",
            },
            (InputType::String, Value::String(_))
            | (InputType::Number | InputType::Integer, Value::Number(_))
            | (InputType::Boolean, Value::Bool(_))
            | (InputType::List, Value::Array(_))
            | (InputType::Object, Value::Object(_)) => return Ok(value.clone()),
            (_, Value::Null) => "null",
            (_, Value::Bool(_)) => "a boolean",
            (_, Value::Number(_)) => "a number",
            (_, Value::String(_)) => "a string",
            (_, Value::Array(_)) => "a list",
            (_, Value::Object(_)) => "an object",
        };
        Err(format!("the input {} is {found}; make it {}", quoted(name), kind.wanted()))
    }
}

impl Workflow {
    /// A run's inputs: the defaults, then the trigger's fixed inputs, then those supplied.
    pub fn resolve_inputs(
        &self,
        trigger: &Trigger,
        supplied: &Map<String, Value>,
    ) -> Result<Map<String, Value>, String> {
        let (declared, fixed) = (&self.inputs, &trigger.inputs);
        if declared.is_empty() {
            let all = fixed.iter().chain(supplied);
            return Ok(all.map(|(name, value)| (name.clone(), value.clone())).collect());
        }
        if let Some(name) = supplied.keys().find(|name| !declared.contains_key(*name)) {
            let cure = suggestion(name, declared.keys().map(String::as_str));
            return Err(format!("the workflow declares no input {}; {cure}", quoted(name)));
        }
        let mut resolved = Map::new();
        let mut errors = Vec::new();
        for (name, input) in declared {
            let given = [supplied.get(name), fixed.get(name), input.default.as_ref()];
            let given = given.into_iter().flatten().find(|value| !value.is_null());
            match given.map(|value| input.accept(name, value)) {
                Some(Ok(value)) => drop(resolved.insert(name.clone(), value)),
                Some(Err(error)) => errors.push(error),
                None if input.required => {
                    errors.push(format!("the input `{name}` is required; supply it in `inputs`"))
                }
                None => {}
            }
        }
        if errors.is_empty() { Ok(resolved) } else { Err(errors.join("; ")) }
    }
}
