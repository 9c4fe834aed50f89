//! Holds what a case got against what it expects.

use serde_json::Value;

const SHOWN_CHARS: usize = 600;

fn shown(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((at, _)) => format!("{}…", &text[..at]),
        None => text,
    }
}

fn are_equal(expected: &Value, got: &Value) -> bool {
    match (expected, got) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        _ => expected == got,
    }
}

/// Adds a sentence for each difference. A map may have more keys than are expected, and
/// `{contains: TEXT}` stands for any text with that in it.
pub fn compare(path: &str, expected: &Value, got: Option<&Value>, differences: &mut Vec<String>) {
    let part =
        expected.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("contains")?.as_str());
    let agrees = match (expected, got, part) {
        (_, Some(Value::String(text)), Some(part)) => text.contains(part),
        (Value::Object(expected), Some(Value::Object(got)), _) => {
            for (key, expected) in expected {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                compare(&path, expected, got.get(key), differences);
            }
            true
        }
        (Value::Array(expected), Some(Value::Array(got)), _) if expected.len() == got.len() => {
            for (index, (expected, got)) in expected.iter().zip(got).enumerate() {
                compare(&format!("{path}[{index}]"), expected, Some(got), differences);
            }
            true
        }
        (_, got, _) => got.is_some_and(|got| are_equal(expected, got)),
    };
    if !agrees {
        let got = match (expected, got) {
            (Value::Array(_), Some(got @ Value::Array(all))) => {
                format!("{} of them: {}", all.len(), shown(got))
            }
            (_, got) => got.map_or("nothing".to_owned(), shown),
        };
        differences.push(format!("{path}\n  expected: {}\n  got:      {got}", shown(expected)));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(expected: Value, got: Value) -> Vec<String> {
        let mut differences = Vec::new();
        compare("", &expected, Some(&got), &mut differences);
        differences.iter().filter_map(|it| it.lines().next()).map(String::from).collect()
    }

    #[test]
    fn only_what_is_expected_is_compared_and_all_of_that() {
        let got = json!({"a": 1, "b": [{"c": "one two"}, 2.0], "id": 9007199254740993u64});
        assert!(paths(json!({"b": [{"c": {"contains": "two"}}, 2]}), got.clone()).is_empty());
        let wrong = json!({"a": "1", "b": [{"c": {"contains": "three"}}, 2], "none": null, "id": 9007199254740992u64});
        assert_eq!(paths(wrong, got.clone()), ["a", "b[0].c", "none", "id"]);
        assert_eq!(paths(json!({"b": [{}]}), got), ["b"]);
    }
}
