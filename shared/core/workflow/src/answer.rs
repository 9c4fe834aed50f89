//! Finds the items in a polled API's answer, and tells an empty list from an error.

mod size;
mod trouble;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::paging::Lead;
use crate::problem::{closest, quoted};
use crate::{ItemsPath, PollSource, Scope};

/// Lists that stand beside an API's items, also when it leaves those out for being empty.
const SIDE_LISTS: [&str; 9] = [
    "links", "_links", "warnings", "notices", "included", "facets", "fields", "columns", "filters",
];
/// How many objects down a list is looked for, when `items` finds none.
const SEARCH_DEPTH: usize = 3;
/// More than a message keeps, so that the cut cannot leave half of a secret in it.
const EXCERPT_BYTES: usize = 8 * 1024;
/// Bounds what a check stores of its pages' field names.
const MAX_FIELDS: usize = 64;
const MAX_FIELD_BYTES: usize = 64;

/// A successful answer to a request for one page.
pub struct Answer<'a> {
    pub status: u16,
    pub headers: &'a Value,
    /// JSON text.
    pub body: &'a str,
    /// Its `Link` header names a next page.
    pub has_link: bool,
    /// The first page of a check is 1.
    pub number: u64,
    /// The previous page's [`Lead::page_count`] and [`AnswerPage::fields`].
    pub earlier_count: Option<u64>,
    pub earlier_fields: &'a [String],
}

impl Answer<'_> {
    pub(crate) fn is_first(&self) -> bool {
        self.number == 1
    }

    fn fields_so_far(&self, body: &Value) -> Vec<String> {
        let own = body.as_object().into_iter().flatten().map(|(name, _)| name);
        let new = own.filter(|it| it.len() <= MAX_FIELD_BYTES && !self.earlier_fields.contains(it));
        self.earlier_fields.iter().chain(new).take(MAX_FIELDS).cloned().collect()
    }
}

#[derive(Debug, Default)]
pub struct AnswerPage {
    /// As JSON text.
    pub items: Vec<String>,
    /// What the API listed, when a filter in `items` has left only some of it or none.
    pub unfiltered: Option<Vec<String>>,
    pub lead: Lead,
    /// The names at the top of this page and of those before it.
    pub fields: Vec<String>,
}

/// The fields that a path begins with: `data` and `orders` in `$.data['orders'][*].lines`.
fn leading_fields(path: &ItemsPath) -> Vec<&str> {
    let in_name = |c: char| c.is_alphanumeric() || c == '_' || !c.is_ascii();
    let (mut fields, mut rest) = (Vec::new(), &path.source()[1..]);
    loop {
        let dotted = rest.strip_prefix('.').filter(|rest| rest.starts_with(in_name));
        let dotted = dotted.map(|at| at.split_at(at.find(|c| !in_name(c)).unwrap_or(at.len())));
        let bracketed = |(open, close, quote): (&str, &str, char)| {
            let (name, after) = rest.strip_prefix(open)?.split_once(close)?;
            (!name.contains([quote, '\\'])).then_some((name, after))
        };
        let brackets = [("['", "']", '\''), ("[\"", "\"]", '"')];
        let Some((name, after)) = dotted.or_else(|| brackets.into_iter().find_map(bracketed))
        else {
            return fields;
        };
        fields.push(name);
        rest = after;
    }
}

/// The last value that `path` reaches, and the field that it lacks, if the path ends early.
pub(crate) fn walk<'v, 'p>(mut at: &'v Value, path: &[&'p str]) -> (&'v Value, Option<&'p str>) {
    for field in path {
        match at.get(field) {
            Some(inner) => at = inner,
            None => return (at, Some(field)),
        }
    }
    (at, None)
}

/// APIs say "none" with any of null, false, zero and the empty values.
pub(crate) fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// The path of a list of objects, such as `.data.orders`.
fn any_list(value: &Value, depth: usize) -> Option<String> {
    match value {
        Value::Array(items) => items.first()?.is_object().then(String::new),
        Value::Object(fields) if depth > 0 => fields
            .iter()
            .filter(|(name, _)| !SIDE_LISTS.contains(&name.as_str()))
            .find_map(|(name, field)| Some(format!(".{name}{}", any_list(field, depth - 1)?))),
        _ => None,
    }
}

/// Absence alone is no fault, since Google's APIs leave an empty list out.
fn check_absence(body: &Value, holder: &Value, field: &str) -> Result<(), String> {
    let lists = holder.as_object().into_iter().flatten().filter(|(_, value)| value.is_array());
    let slip = closest(field, lists.map(|(name, _)| name.as_str())).map(quoted);
    match slip.or_else(|| any_list(body, SEARCH_DEPTH).map(|path| format!("`${path}`"))) {
        Some(other) => Err(format!(
            "`items` reads {}, which the answer does not have, but it has the list {other}",
            quoted(field)
        )),
        None => Ok(()),
    }
}

impl PollSource {
    /// `scope` holds `poll` and `vars`. The error says why the check fails, and may hold a secret.
    pub fn read_answer(
        &self,
        items: Option<&ItemsPath>,
        mut scope: Scope,
        answer: &Answer<'_>,
    ) -> Result<AnswerPage, String> {
        let Answer { status, headers, body: text, .. } = *answer;
        if status == 204 {
            let (lead, fields) =
                (self.lead_of_nothing(&scope, answer), answer.earlier_fields.to_vec());
            return Ok(AnswerPage { lead, fields, ..AnswerPage::default() });
        }
        // A plain list is only split, so that a large one is never a tree.
        let is_plain_list = items.is_none() && text.trim_start().starts_with('[');
        let is_read = self.next.is_some() || self.fail_when.is_some();
        size::check(text, usize::from(!is_plain_list) + usize::from(is_read))?;
        if is_read {
            let response = format!(r#"{{"status":{status},"headers":{headers},"body":{text}}}"#);
            scope.set_json("response", response.into());
        }
        let unreadable = |error| format!("the answer cannot be read: {error}");
        let body: Value = if is_plain_list {
            Value::Null
        } else {
            serde_json::from_str(text).map_err(unreadable)?
        };
        let texts = match items {
            Some(path) => path.split(&body).into_iter().map(Value::to_string).collect(),
            None if is_plain_list => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;
                items.into_iter().map(|item| item.get().to_owned()).collect()
            }
            None => vec![text.trim().to_owned()],
        };

        let list_path = items.map(leading_fields).unwrap_or_default();
        let (reached, lacking) = walk(&body, &list_path);
        let list = reached.as_array().filter(|_| lacking.is_none());
        let fault = match self.fails(&scope)? {
            Some(fails) => fails.then_some(trouble::REPORTED),
            None => trouble::find(answer, &body, items, &list_path),
        };
        if let Some(fault) = fault {
            let excerpt = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
            let excerpt = excerpt.replace(char::is_control, " ");
            return Err(format!("the answer has status {status}, but {fault}: {excerpt}"));
        }
        if let Some(field) = lacking.filter(|_| answer.is_first()) {
            check_absence(&body, reached, field)?;
        }
        let unfiltered = list.filter(|list| list.len() > texts.len());
        let unfiltered = unfiltered.map(|list| list.iter().map(Value::to_string).collect());
        let is_empty = texts.is_empty() && unfiltered.is_none();
        let list_path = (items.is_some() || is_plain_list).then_some(list_path.as_slice());
        let lead = self.lead(&scope, answer, &body, list_path, is_empty)?;
        Ok(AnswerPage { items: texts, unfiltered, lead, fields: answer.fields_so_far(&body) })
    }

    /// Absent without a `fail_when`, or if it reads a field that only some answers have.
    fn fails(&self, scope: &Scope) -> Result<Option<bool>, String> {
        match self.fail_when.as_ref().map(|condition| condition.eval_bool(scope)).transpose() {
            Err(error) if error.is_missing_field() => Ok(None),
            result => {
                result.map_err(|error| format!("`fail_when` could not be evaluated: {error}"))
            }
        }
    }
}
