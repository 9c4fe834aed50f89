//! Writes the SOQL for a trigger, and turns its records into events.
//!
//! Invariant: all that a user puts into a query is names, and each is checked to be only a name.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tripline_ports::{Failure, Polled, permanent};

use crate::common::app::filter::{self, Filter};
use crate::common::app::json::text;

const CREATED: &str = "CreatedDate";
/// Unlike `LastModifiedDate`, it also moves when an automation changes the record.
const MODIFIED: &str = "SystemModstamp";
const EDITED: &str = "LastModifiedDate";
const AUTHORS: [&str; 2] = ["CreatedById", "LastModifiedById"];

/// The triggers and flows that run as a record is saved may stamp it this much later.
const CREATION: SignedDuration = SignedDuration::from_secs(3);

pub(super) struct Wanted {
    pub object: String,
    pub is_update: bool,
    given: Vec<String>,
    /// The system fields that the object is known not to have.
    pub lacks: Vec<String>,
}

impl Wanted {
    pub fn read(event: &str, filter: &Filter) -> Result<Self, Failure> {
        let is_update = event == "record.updated";
        let object = filter::required(filter, "object")?.trim().to_owned();
        if !is_name(&object) {
            return Err(permanent(format!("{object:?} is not an object's API name, such as Lead")));
        }
        let given: Vec<_> = match filter.get("fields").unwrap_or(&Value::Null) {
            Value::Null => Vec::new(),
            Value::String(names) => names.split(',').map(str::trim).collect(),
            Value::Array(names) => names.iter().map(|name| text(name).trim()).collect(),
            _ => return Err(permanent("`fields` must be a list of names")),
        };
        if let Some(field) = given.iter().find(|field| !field.split('.').all(is_name)) {
            let message = format!("{field:?} is not a field's API name, such as Owner.Email");
            return Err(permanent(message));
        }
        let given = given.into_iter().map(str::to_owned).collect();
        Ok(Self { object, is_update, given, lacks: Vec::new() })
    }

    fn has(&self, field: &str) -> bool {
        !self.lacks.iter().any(|lacking| lacking == field)
    }

    /// Takes note of a refusal that is about a field which the query can do without.
    pub fn learn(&mut self, refusal: &str) -> bool {
        let is_named = |field: &&str| refusal.contains(&format!("No such column '{field}'"));
        let field = [MODIFIED].into_iter().chain(AUTHORS).filter(|it| self.has(it)).find(is_named);
        self.lacks.extend(field.map(str::to_owned));
        field.is_some()
    }

    /// The field whose time makes a record new.
    fn stamp(&self) -> &'static str {
        match (self.is_update, self.has(MODIFIED)) {
            (false, _) => CREATED,
            (true, true) => MODIFIED,
            (true, false) => EDITED,
        }
    }

    /// Whether imported records can be found. They may keep the `CreatedDate` of another system.
    pub fn finds_imports(&self) -> bool {
        !self.is_update && self.has(MODIFIED)
    }

    /// A record whose id is above `old_id` is new, whatever its `CreatedDate`.
    pub fn soql(&self, since: Option<Timestamp>, old_id: Option<&str>) -> String {
        let (object, stamp) = (&self.object, self.stamp());
        let authors = AUTHORS.into_iter().filter(|_| self.is_update);
        let system = ["Id", CREATED, MODIFIED, stamp].into_iter().chain(authors);
        let fields = system.filter(|it| self.has(it)).chain(self.given.iter().map(String::as_str));
        // Salesforce refuses a field that is named twice, in any letter case.
        let mut seen = HashSet::new();
        let fields: Vec<_> = fields.filter(|field| seen.insert(field.to_lowercase())).collect();
        let condition = match (since, old_id.filter(|_| self.finds_imports())) {
            (None, _) => String::new(),
            (Some(since), None) => format!(" WHERE {stamp} >= {since:.0}"),
            (Some(since), Some(id)) => {
                format!(
                    " WHERE {stamp} >= {since:.0} OR (Id > '{id}' AND {MODIFIED} >= {since:.0})"
                )
            }
        };
        format!("SELECT {} FROM {object}{condition} ORDER BY {stamp}, Id", fields.join(", "))
    }

    /// `authors_since` is when the trigger began to compare a record's two authors.
    pub fn item(&self, mut record: Value, authors_since: Timestamp) -> Option<Polled> {
        let time = |field| text(&record[field]).parse::<Timestamp>().ok();
        let (date, stamp) = (time(self.stamp()), record[self.stamp()].clone());
        if self.is_update
            && let Some((created, changed)) = time(CREATED).zip(date)
        {
            let [creator, editor] = AUTHORS.map(|field| record[field].as_str());
            let is_anothers =
                creator.zip(editor).is_some_and(|(creator, editor)| creator != editor)
                    && changed.as_second() >= authors_since.as_second();
            if changed.duration_since(created) <= CREATION && !is_anothers {
                return None;
            }
        }
        drop_attributes(&mut record);
        for field in AUTHORS {
            if !self.given.iter().any(|given| given.eq_ignore_ascii_case(field)) {
                record.as_object_mut()?.shift_remove(field);
            }
        }
        Some(Polled {
            json: record.to_string(),
            id: Some(record["Id"].clone()),
            modified: self.is_update.then(|| date.map_or(stamp, |date| json!(date))),
            date,
            ..Polled::default()
        })
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn drop_attributes(record: &mut Value) {
    if let Value::Object(fields) = record {
        fields.shift_remove("attributes");
        fields.values_mut().for_each(drop_attributes);
    }
}
