//! A record as a DynamoDB item: its body's fields are plain attributes, beside the adapter's own.

use std::collections::HashMap;
use std::str::FromStr;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;
use serde_json::{Map, Value};
use tripline_ports::{Error, FORMAT, Found, Hit, Index, Key, Record, Revision};

use super::texts;

pub(super) type Item = HashMap<String, AttributeValue>;

pub(super) const PARTITION: &str = "pk";
const SORT: &str = "sk";
pub(super) const REVISION: &str = "revision";
pub(super) const FORMAT_VERSION: &str = "format";
const TTL: &str = "ttl";
const TEXTS: &str = "texts";

/// The names of the partition and sort attributes of an index, or of the table.
pub(super) fn key_names(index: Option<Index>) -> (String, String) {
    match index.map(Index::name) {
        Some(index) => (format!("{index}_{PARTITION}"), format!("{index}_{SORT}")),
        None => (PARTITION.to_owned(), SORT.to_owned()),
    }
}

fn is_reserved(name: &str) -> bool {
    [PARTITION, SORT, REVISION, FORMAT_VERSION, TTL, TEXTS].contains(&name)
        || name.ends_with("_pk")
        || name.ends_with("_sk")
}

pub(super) fn text(value: &str) -> AttributeValue {
    AttributeValue::S(value.to_owned())
}

pub(super) fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

fn place(index: Option<Index>, key: &Key) -> [(String, AttributeValue); 2] {
    let (partition, sort) = key_names(index);
    [(partition, text(&key.partition)), (sort, text(&key.sort))]
}

/// `serde_dynamo` would store a number that keeps its digits as a map.
fn attribute(value: Value) -> AttributeValue {
    match value {
        Value::Null => AttributeValue::Null(true),
        Value::Bool(flag) => AttributeValue::Bool(flag),
        Value::Number(digits) => number(digits),
        Value::String(text) => AttributeValue::S(text),
        Value::Array(items) => AttributeValue::L(items.into_iter().map(attribute).collect()),
        Value::Object(fields) => AttributeValue::M(attributes(fields)),
    }
}

fn attributes(fields: Map<String, Value>) -> Item {
    fields.into_iter().map(|(name, value)| (name, attribute(value))).collect()
}

pub(super) fn from_key(key: &Key) -> Item {
    place(None, key).into()
}

pub(super) fn from_record(record: &Record) -> Result<Item, Error> {
    let not_an_object = || Error::Refused("a record's body must be a JSON object".into());
    let body: Map<String, Value> =
        serde_json::from_str(&record.body).map_err(|_| not_an_object())?;
    if let Some(name) = body.keys().find(|name| is_reserved(name)) {
        return Err(Error::Refused(format!("a record may not have a field named `{name}`")));
    }
    let mut item = attributes(body);
    item.extend(place(None, &record.key));
    item.extend(record.places.iter().flat_map(|(index, key)| place(Some(*index), key)));
    item.insert(REVISION.into(), number(record.revision.0));
    item.insert(FORMAT_VERSION.into(), number(record.format));
    if !record.texts.is_empty() {
        item.insert(TEXTS.into(), texts::attribute(&record.texts)?);
    }
    item.extend(record.expires.map(|at| (TTL.into(), number(at.as_second()))));
    Ok(item)
}

pub(super) fn found(mut item: Item) -> Result<Found, Error> {
    let format = read_number(&item, FORMAT_VERSION)?;
    if format > FORMAT {
        return Err(Error::newer_format(format));
    }
    let key = key(&item)?;
    let revision = revision(&item)?;
    let expires = item
        .contains_key(TTL)
        .then(|| Timestamp::from_second(read_number(&item, TTL)?).map_err(|_| malformed(TTL)));
    let expires = expires.transpose()?;
    let texts = item.remove(TEXTS).map(|it| texts::read(it).ok_or_else(|| malformed(TEXTS)));
    let texts = texts.transpose()?.unwrap_or_default();
    item.retain(|name, _| !is_reserved(name));
    let body: Value = serde_dynamo::from_item(item).map_err(|_| {
        Error::Refused(format!("the item {}/{} is not JSON", key.partition, key.sort))
    })?;
    Ok(Found { key, revision, expires, body: body.to_string(), texts })
}

pub(super) fn hit(index: Index, entry: &Item) -> Result<Hit, Error> {
    let (_, sort) = key_names(Some(index));
    Ok(Hit { sort: read_text(entry, &sort)?.to_owned(), key: key(entry)? })
}

pub(super) fn revision(item: &Item) -> Result<Revision, Error> {
    read_number(item, REVISION).map(Revision)
}

fn key(item: &Item) -> Result<Key, Error> {
    Ok(Key::new(read_text(item, PARTITION)?, read_text(item, SORT)?))
}

pub(super) fn read_text<'a>(item: &'a Item, name: &str) -> Result<&'a str, Error> {
    let value = item.get(name).and_then(|value| value.as_s().ok());
    value.map(String::as_str).ok_or_else(|| malformed(name))
}

fn read_number<T: FromStr>(item: &Item, name: &str) -> Result<T, Error> {
    item.get(name).and_then(|value| value.as_n().ok()?.parse().ok()).ok_or_else(|| malformed(name))
}

fn malformed(name: &str) -> Error {
    Error::Refused(format!("an item has no valid `{name}`, so tripline did not write it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(body: &str) -> Record {
        Record {
            expires: Timestamp::from_second(1_800_000_000).ok(),
            places: vec![(Index::Due, Key::new("due#3", "2027"))],
            ..Record::new(Key::new("run#1", "run"), Revision(u64::MAX), body.into())
        }
    }

    #[test]
    fn a_record_reads_plainly() {
        let item = from_record(&record(r#"{"status":"queued","version":2}"#)).unwrap();
        let want = [
            ("pk", text("run#1")),
            ("sk", text("run")),
            ("due_pk", text("due#3")),
            ("due_sk", text("2027")),
            ("revision", number(u64::MAX)),
            ("format", number(1)),
            ("ttl", number(1_800_000_000)),
            ("status", text("queued")),
            ("version", number(2)),
        ];
        assert_eq!(item, want.map(|(name, value)| (name.to_owned(), value)).into());
    }

    #[test]
    fn a_body_cannot_overwrite_the_adapters_attributes() {
        for body in [r#"{"ttl":1}"#, r#"{"time_pk":"x"}"#, "[]"] {
            assert!(matches!(from_record(&record(body)), Err(Error::Refused(_))), "{body}");
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut item = from_record(&record("{}")).unwrap();
        item.insert(FORMAT_VERSION.into(), number(FORMAT + 1));
        assert!(found(item).unwrap_err().to_string().contains("upgrade tripline"));
    }
}
