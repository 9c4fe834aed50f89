//! Reads a few fields of a JSON object without building the rest.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::value::RawValue;

/// Anything but an object has no fields.
pub(crate) struct Fields<'a> {
    json: &'a str,
    members: OnceCell<HashMap<String, &'a RawValue>>,
}

impl<'a> Fields<'a> {
    pub(crate) fn of(json: &'a str) -> Self {
        Self { json, members: OnceCell::new() }
    }

    pub(crate) fn whole(&self) -> &'a str {
        self.json
    }

    /// The JSON at a path of names joined by dots.
    pub(crate) fn json(&self, path: &str) -> Option<&'a str> {
        match path.split_once('.') {
            Some((name, rest)) => Self::of(self.member(name)?).json(rest),
            None => self.member(path),
        }
    }

    /// The JSON under one name, which may hold dots.
    pub(crate) fn member(&self, name: &str) -> Option<&'a str> {
        let members =
            self.members.get_or_init(|| serde_json::from_str(self.json).unwrap_or_default());
        members.get(name).map(|member| member.get())
    }

    /// A string that is not empty, or a number as it was written.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        let json = self.json(path)?;
        if json.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            return Some(json.to_owned());
        }
        serde_json::from_str(json).ok().filter(|text: &String| !text.is_empty())
    }

    pub(crate) fn is(&self, path: &str, text: &str) -> bool {
        self.text(path).is_some_and(|found| found == text)
    }

    pub(crate) fn list(&self, path: &str) -> impl Iterator<Item = Fields<'a>> + use<'a> {
        let items =
            self.json(path).and_then(|json| serde_json::from_str::<Vec<&RawValue>>(json).ok());
        items.into_iter().flatten().map(|item| Self::of(item.get()))
    }
}
