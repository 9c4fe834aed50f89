//! Reads JSON Feed. A field of the wrong type costs only that field.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::entry::{Enclosure, Entry};
use crate::common::dates;

#[derive(Deserialize)]
struct Feed<'a> {
    version: String,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Numbered<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

pub(super) fn entries(text: &str) -> Result<Vec<Entry>, String> {
    let refuse = |why| format!("JSON that is not a JSON Feed ({why}); poll an API with `http`");
    let text = tripline_text::json::salvage(text).map_err(|error| refuse(error.to_string()))?;
    // The parser's own message may quote a value of any length.
    let feed: Feed = serde_json::from_str(&text)
        .map_err(|error| refuse(format!("see line {}, column {}", error.line(), error.column())))?;
    if !feed.version.contains("jsonfeed.org/version/") {
        return Err(refuse("its `version` is unknown".into()));
    }
    let read = |raw: &&RawValue| {
        let item = serde_json::from_str(raw.get()).ok().filter(Value::is_object)?;
        let mut entry = entry(&item);
        // An id is its own text, and parsing would respell `1e3`.
        if item["id"].is_number()
            && let Ok(Numbered { id }) = serde_json::from_str(raw.get())
        {
            entry.id = id.get().into();
        }
        Some(entry)
    };
    Ok(feed.items.iter().filter_map(read).collect())
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| (!value.is_null()).then(|| value.to_string()))
}

fn entry(item: &Value) -> Entry {
    let date = |name| item[name].as_str().and_then(dates::parse);
    let mut entry = Entry {
        id: text(&item["id"]).unwrap_or_default(),
        title: text(&item["title"]),
        link: text(&item["url"]).or_else(|| text(&item["external_url"])),
        published: date("date_published"),
        updated: date("date_modified"),
        summary: text(&item["summary"]),
        content: text(&item["content_html"]).or_else(|| text(&item["content_text"])),
        ..Entry::default()
    };
    for file in item["attachments"].as_array().into_iter().flatten() {
        let (content_type, size) = (text(&file["mime_type"]), file["size_in_bytes"].as_u64());
        entry.enclose(text(&file["url"]).map(|url| Enclosure { url, content_type, size }));
    }
    entry
}
