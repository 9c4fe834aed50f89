//! Finds text in a payload, in any of the forms in which a person may have seen it.

use serde_json::Value;

#[derive(Clone)]
pub(super) struct Needle(String);

/// In lower case, with one space for each run of white space.
fn folded(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl Needle {
    pub(super) fn new(text: &str) -> Self {
        // White space alone must not come to match everything.
        Self(Some(folded(text)).filter(|it| !it.is_empty()).unwrap_or_else(|| text.to_owned()))
    }

    /// As it was sent, as compact or indented JSON, or inside a string with its escapes spelled out.
    pub(super) fn is_in(&self, payload: &str) -> bool {
        if payload.to_lowercase().contains(&self.0) {
            return true;
        }
        let may_differ =
            payload.contains('\\') || self.0.contains([' ', ':', ',', '{', '}', '[', ']']);
        let Some(Ok(value)) = may_differ.then(|| serde_json::from_str::<Value>(payload)) else {
            return false;
        };
        let has_it = |text: &str| folded(text).contains(&self.0);
        self.is_in_a_string(&value)
            || has_it(payload)
            || has_it(&value.to_string())
            || has_it(&format!("{value:#}"))
    }

    fn is_in_a_string(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => folded(text).contains(&self.0),
            Value::Array(items) => items.iter().any(|item| self.is_in_a_string(item)),
            Value::Object(fields) => fields.values().any(|field| self.is_in_a_string(field)),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_as_it_is_shown() {
        let payload =
            r#"{"customer":"Ann Lee","note":"say \"hi\"\nto Zo\u00eb", "dir" : "C:\\in"}"#;
        for (text, want) in [
            (r#""customer": "Ann"#, true),
            ("\"Ann Lee\",\n  \"note\": ", true),
            (r#""dir":"C"#, true),
            ("ann lee ", true),
            (r#"say "hi" to zoë"#, true),
            (r"C:\in", true),
            (r"C:\\in", true),
            ("AnnLee", false),
            ("cust omer", false),
            ("\t", false),
        ] {
            assert_eq!(Needle::new(text).is_in(payload), want, "{text}");
        }
    }
}
