//! Lets a JSONPath filter tell long integers apart, though its library compares doubles.
//!
//! Each integer past a double's precision is swapped, in the path and in a copy of the body, for
//! a double that has the same place in their order.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::expr::MAX_EXACT_DOUBLE;

/// A quoted string, a name or a number, so that only whole tokens are taken for integers.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[\w.]+"#).expect("the pattern is valid")
});

fn long(digits: &str) -> Option<i128> {
    digits.parse().ok().filter(|int: &i128| int.unsigned_abs() > MAX_EXACT_DOUBLE as u128)
}

fn gather(value: &Value, found: &mut BTreeSet<i128>) {
    match value {
        Value::Number(number) => found.extend(long(number.as_str())),
        Value::Array(items) => items.iter().for_each(|item| gather(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| gather(field, found)),
        _ => {}
    }
}

fn swapped(value: &Value, stand_in: &impl Fn(&str) -> Option<f64>) -> Value {
    match value {
        Value::Number(number) => {
            stand_in(number.as_str()).map_or_else(|| value.clone(), Value::from)
        }
        Value::Array(items) => items.iter().map(|item| swapped(item, stand_in)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.as_str(), swapped(field, stand_in))).collect()
        }
        other => other.clone(),
    }
}

/// The path and the body to query instead, if two of their integers are one double.
pub(crate) fn kept_apart(path: &str, body: &Value) -> Option<(String, Value)> {
    let mut found = BTreeSet::from_iter(TOKEN.find_iter(path).filter_map(|it| long(it.as_str())));
    gather(body, &mut found);
    let ints = Vec::from_iter(found);
    ints.windows(2).find(|pair| pair[0] as f64 == pair[1] as f64)?;
    let mut doubles = Vec::<f64>::with_capacity(ints.len());
    for int in &ints {
        doubles.push(doubles.last().map_or(f64::MIN, |last| last.next_up()).max(*int as f64));
    }
    let stand_in = |digits: &str| Some(doubles[ints.binary_search(&long(digits)?).ok()?]);
    let literal =
        |token: &Captures| stand_in(&token[0]).map_or(token[0].into(), |it| format!("{it:e}"));
    Some((TOKEN.replace_all(path, literal).into(), swapped(body, &stand_in)))
}
