//! `json.decode`, `json.encode` and `sha256`.

use std::rc::Rc;

use serde_json::Value;
use sha2::{Digest, Sha256};
use tripline_text::json::{Error, check};

use super::Cause;
use super::meter::{Meter, OPERATION};
use super::value::{Digits, Val};

pub(super) fn decode<'a>(text: &str, meter: &Meter) -> Result<Val<'a>, Cause> {
    let values = text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    meter.charge(2 * text.len() + values * OPERATION)?;
    // The error's own text could quote the value.
    let unreadable = |error: serde_json::Error| {
        format!(
            "`json.decode` was given text that is not JSON, at line {} column {}",
            error.line(),
            error.column()
        )
    };
    match check(text.trim_start_matches('\u{feff}')) {
        Ok(text) => serde_json::from_str(&text).map(owned).map_err(unreadable),
        Err(Error::Malformed(error)) => Err(unreadable(error)),
        Err(other) => Err(format!("`json.decode` cannot read it: {other}")),
    }
}

fn owned<'a>(value: Value) -> Val<'a> {
    match value {
        Value::Null => Val::Null,
        Value::Bool(flag) => Val::Bool(flag),
        Value::Number(number) => {
            match number.as_i64().map(i128::from).or(number.as_u64().map(i128::from)) {
                Some(int) => Val::Int(int),
                None => Val::Written(Digits::Made(number.into())),
            }
        }
        Value::String(text) => Val::text(text),
        Value::Array(items) => Val::list(Vec::from_iter(items.into_iter().map(owned))),
        Value::Object(fields) => {
            Val::map(fields.into_iter().map(|(name, it)| (Rc::from(name), owned(it))).collect())
        }
    }
}

pub(super) fn encode<'a>(value: &Val<'_>, meter: &Meter) -> Result<Val<'a>, Cause> {
    let text = value.to_json(meter)?.to_string();
    meter.charge(text.len()).map(|()| Val::text(text))
}

/// In hexadecimal.
pub(super) fn sha256<'a>(bytes: &[u8], meter: &Meter) -> Result<Val<'a>, Cause> {
    meter.charge(OPERATION + 2 * bytes.len())?;
    Ok(Val::text(format!("{:x}", Sha256::digest(bytes))))
}
