//! Reads a trigger's `filter`.

use serde_json::{Map, Value};
use tripline_ports::{Failure, permanent};

use crate::common::app::json::scalar;

pub(crate) type Filter = Map<String, Value>;

pub(crate) fn optional(filter: &Filter, name: &str) -> Result<Option<String>, Failure> {
    let given = filter.get(name).filter(|value| !value.is_null());
    let not_text = || permanent(format!("the filter's `{name}` must be text"));
    given.map(|value| scalar(value).ok_or_else(not_text)).transpose()
}

pub(crate) fn required(filter: &Filter, name: &str) -> Result<String, Failure> {
    optional(filter, name)?.ok_or_else(|| permanent(format!("the filter needs `{name}`")))
}
