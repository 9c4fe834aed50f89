//! Names polled items by what they hold, for triggers that give no `id`.
//!
//! Invariant: two spellings of one number give one name, and two numbers never do.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Number, Value, json};

use crate::digest;

fn change_numbers(value: &mut Value, change: fn(&Number) -> Option<Number>) {
    match value {
        Value::Number(number) => *number = change(number).unwrap_or_else(|| number.clone()),
        Value::Array(items) => items.iter_mut().for_each(|item| change_numbers(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|it| change_numbers(it, change)),
        _ => {}
    }
}

/// The nearest double, unless it is an integer of 64 bits.
fn rounded(number: &Number) -> Option<Number> {
    let is_integer = (number.is_i64() || number.is_u64()) && number.as_str() != "-0";
    Number::from_f64(number.as_str().parse().ok().filter(|_| !is_integer)?)
}

/// `1.50` as `1.5`, where that loses no digit.
fn shortest(number: &Number) -> Option<Number> {
    let digits = |number: &Number| {
        let mantissa = number.as_str().split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let is_whole = !number.as_str().contains(['.', 'e', 'E']);
    rounded(number).filter(|short| !is_whole && digits(short) == digits(number))
}

/// The value as release 0.1.0 read it. Its seen sets hold names that were made from that.
pub fn with_doubles(mut value: Value) -> Value {
    change_numbers(&mut value, rounded);
    value
}

/// `1` and `"1"` are one id.
pub(super) fn key(value: &Value) -> String {
    if let Some(text) = value.as_str() {
        return text.to_owned();
    }
    let mut value = value.clone();
    change_numbers(&mut value, shortest);
    value.to_string()
}

/// The same whichever order the source gives the fields in.
pub fn hash(payload: &str) -> String {
    let Ok(mut value) = serde_json::from_str::<Value>(payload) else { return digest(&[payload]) };
    value.sort_all_objects();
    change_numbers(&mut value, shortest);
    digest(&[&value.to_string()])
}

pub(super) fn id_field(payload: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Fields {
        id: Value,
    }
    // A derived struct would also accept a list.
    let fields: Fields = serde_json::from_str(payload).ok().filter(|_| payload.starts_with('{'))?;
    Some(fields.id).filter(|id| !id.is_null() && id != "")
}

/// The ids of what `items` found in one entry, row or mail. They do not depend on position, as one
/// that is put in front would be taken for the one that was there.
pub fn part_ids(parent: &Value, parts: &[String]) -> Vec<Value> {
    let mut copies = BTreeMap::<String, u32>::new();
    let id = |part: &String| {
        let own = match id_field(part) {
            Some(id) => json!({"id": key(&id)}),
            None => json!({"content": hash(part)}),
        };
        match *copies.entry(own.to_string()).and_modify(|copy| *copy += 1).or_default() {
            0 => json!([parent, own]),
            copy => json!([parent, own, copy]),
        }
    };
    parts.iter().map(id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_differ_exactly_when_their_values_do() {
        for (one, other, are_same) in [
            (r#"{"a": 1.50, "b": 1e2}"#, r#"{"b":100.0,"a":1.5}"#, true),
            ("[89490200001234567890]", "[89490200001234567891]", false),
            ("[0.1]", "[0.10000000000000001]", false),
            ("[1e999]", "[2e999]", false),
            (r#""a \ud83d""#, r#""b \ud83d""#, false),
        ] {
            assert_eq!(hash(one) == hash(other), are_same, "{one} and {other}");
        }
    }

    #[test]
    fn a_part_keeps_its_id_when_another_is_put_in_front() {
        let ids = |parts: &[&str]| {
            part_ids(&json!(7), &parts.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>())
        };
        let before = ids(&[r#"{"id":0,"n":1}"#, "5"]);
        let after = ids(&["4", r#"{"id":0,"n":2}"#, "5", "5"]);
        assert_eq!(before, after[1..3]);
        assert!(!before.contains(&after[0]) && !before.contains(&after[3]));
    }
}
