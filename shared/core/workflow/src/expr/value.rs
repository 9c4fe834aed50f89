//! The values of an evaluation: JSON borrowed from the scope, or something made from it.
//!
//! Invariant: cloning a value copies no text and no elements.

use std::cmp::Ordering;
use std::ops::Deref;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Number, Value};

use super::meter::{ELEMENT, Meter};
use super::{Cause, digits, functions};

/// Up to here a double holds every integer.
pub(crate) const MAX_EXACT_DOUBLE: f64 = 9_007_199_254_740_991.0;
/// Room for an event nested 64 deep inside other values, short of what a JSON parser refuses to read back.
pub(super) const MAX_DEPTH: usize = 96;

#[derive(Debug, Clone)]
pub(super) enum Val<'a> {
    /// What `.?` gives for a missing field. Apart from `orValue` and its kin, it behaves as null.
    Absent,
    Null,
    Bool(bool),
    /// CEL's `int` and `uint` as one type, from `i64::MIN` to `u64::MAX`.
    Int(i128),
    Double(f64),
    /// Any other number, as it was sent. It keeps every digit until it is [computed with](Self::computable).
    Written(Digits<'a>),
    Text(Str<'a>),
    List(List<'a>),
    Map(Map<'a>),
    Type(&'static str),
    /// Bytes, a timestamp or a duration.
    Library(Rc<cel::Value>),
}

#[derive(Debug, Clone)]
pub(super) enum Str<'a> {
    Borrowed(&'a str),
    Made(Rc<str>),
}

#[derive(Debug, Clone)]
pub(super) enum Digits<'a> {
    Borrowed(&'a Number),
    Made(Rc<Number>),
}

impl Deref for Digits<'_> {
    type Target = Number;

    fn deref(&self) -> &Number {
        match self {
            Digits::Borrowed(number) => number,
            Digits::Made(number) => number,
        }
    }
}

#[derive(Debug, Clone)]
pub(super) enum List<'a> {
    Borrowed(&'a [Value]),
    Made(Rc<[Val<'a>]>),
}

#[derive(Debug, Clone)]
pub(super) enum Map<'a> {
    Borrowed(&'a serde_json::Map<String, Value>),
    Made(Rc<IndexMap<Rc<str>, Val<'a>>>),
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Str::Borrowed(text) => text,
            Str::Made(text) => text,
        }
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            List::Borrowed(items) => items.len(),
            List::Made(items) => items.len(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Val<'a>> {
        match self {
            List::Borrowed(items) => items.get(index).map(Val::from),
            List::Made(items) => items.get(index).cloned(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Val<'a>> {
        (0..).map_while(|index| self.get(index))
    }
}

impl<'a> Map<'a> {
    pub fn len(&self) -> usize {
        match self {
            Map::Borrowed(fields) => fields.len(),
            Map::Made(fields) => fields.len(),
        }
    }

    pub fn get(&self, name: &str) -> Option<Val<'a>> {
        match self {
            Map::Borrowed(fields) => fields.get(name).map(Val::from),
            Map::Made(fields) => fields.get(name).cloned(),
        }
    }

    /// In the order written.
    pub fn iter(&self) -> Box<dyn Iterator<Item = (Str<'a>, Val<'a>)> + '_> {
        match self {
            Map::Borrowed(fields) => {
                Box::new(fields.iter().map(|(name, field)| (Str::Borrowed(name), field.into())))
            }
            Map::Made(fields) => Box::new(
                fields.iter().map(|(name, field)| (Str::Made(name.clone()), field.clone())),
            ),
        }
    }
}

impl<'a> From<&'a Value> for Val<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Val::Null,
            Value::Bool(flag) => Val::Bool(*flag),
            Value::Number(number) => {
                let int =
                    number.as_i64().map(i128::from).or_else(|| number.as_u64().map(i128::from));
                int.map_or(Val::Written(Digits::Borrowed(number)), Val::Int)
            }
            Value::String(text) => Val::Text(Str::Borrowed(text)),
            Value::Array(items) => Val::List(List::Borrowed(items)),
            Value::Object(fields) => Val::Map(Map::Borrowed(fields)),
        }
    }
}

impl<'a> Val<'a> {
    pub fn text(text: impl Into<Rc<str>>) -> Self {
        Val::Text(Str::Made(text.into()))
    }

    pub fn list(items: impl Into<Rc<[Val<'a>]>>) -> Self {
        Val::List(List::Made(items.into()))
    }

    pub fn map(fields: IndexMap<Rc<str>, Val<'a>>) -> Self {
        Val::Map(Map::Made(Rc::new(fields)))
    }

    /// The value with a written number as its nearest double.
    pub fn computable(self, meter: &Meter) -> Result<Self, Cause> {
        let Val::Written(number) = self else { return Ok(self) };
        meter.charge(number.as_str().len()).map(|()| Val::Double(digits::nearest_double(&number)))
    }

    /// The digits of an integer of any size.
    fn whole_digits(&self) -> Option<String> {
        match self {
            Val::Int(int) => Some(int.to_string()),
            Val::Written(number) if digits::is_whole(number) => Some(number.to_string()),
            _ => None,
        }
    }

    /// The name that `type` gives.
    pub fn type_name(&self) -> &'static str {
        match self {
            Val::Absent | Val::Null => "null_type",
            Val::Bool(_) => "bool",
            Val::Int(_) => "int",
            Val::Double(_) | Val::Written(_) => "double",
            Val::Text(_) => "string",
            Val::List(_) => "list",
            Val::Map(_) => "map",
            Val::Type(_) => "type",
            Val::Library(value) => match **value {
                cel::Value::Timestamp(_) => "timestamp",
                cel::Value::Duration(_) => "duration",
                _ => "bytes",
            },
        }
    }

    /// Its kind, for a message. Values themselves stay out of messages.
    pub fn described(&self) -> String {
        match self.type_name() {
            "null_type" => "null".into(),
            "bytes" => "bytes".into(),
            "bool" => "a boolean".into(),
            "int" | "double" => "a number".into(),
            name => format!("a {name}"),
        }
    }

    pub fn truth(&self) -> Result<bool, Cause> {
        match self {
            Val::Bool(flag) => Ok(*flag),
            other => Err(format!("true or false is needed, not {}", other.described())),
        }
    }

    /// The value as the name of a map's field. Maps are JSON objects, so `1` and `'1'` name the same field.
    pub fn field_name(&self, meter: &Meter) -> Result<Str<'a>, Cause> {
        match self {
            Val::Text(text) => meter.charge(text.len()).map(|()| text.clone()),
            Val::Int(number) => Ok(Str::Made(number.to_string().into())),
            Val::Written(number) if digits::is_whole(number) => {
                meter.charge(self.byte_len()).map(|()| Str::Made(number.as_str().into()))
            }
            Val::Bool(flag) => Ok(Str::Made(flag.to_string().into())),
            other => Err(format!("{} cannot be the key of a map", other.described())),
        }
    }

    pub fn to_json(&self, meter: &Meter) -> Result<Value, Cause> {
        self.to_json_within(MAX_DEPTH, meter)
    }

    fn to_json_within(&self, room: usize, meter: &Meter) -> Result<Value, Cause> {
        let room = descend(room, meter)?;
        Ok(match self {
            Val::Absent | Val::Null => Value::Null,
            Val::Bool(flag) => Value::Bool(*flag),
            Val::Int(number) => {
                Number::from_i128(*number).ok_or("an integer does not fit in 64 bits")?.into()
            }
            Val::Double(number) => {
                Number::from_f64(*number).ok_or("it gives a number that is not finite")?.into()
            }
            Val::Written(number) => {
                meter.charge(self.byte_len()).map(|()| Number::clone(number).into())?
            }
            Val::Text(text) => meter.charge(text.len()).map(|()| Value::from(&**text))?,
            Val::Type(name) => Value::from(*name),
            Val::Library(_) => functions::library_text(self, meter)?.to_json_within(1, meter)?,
            Val::List(list) => {
                let mut items = Vec::with_capacity(list.len());
                for item in list.iter() {
                    items.push(item.to_json_within(room, meter)?);
                }
                items.into()
            }
            Val::Map(map) => {
                let mut fields = serde_json::Map::with_capacity(map.len());
                for (name, field) in map.iter() {
                    meter.charge(name.len())?;
                    fields.insert(name.to_string(), field.to_json_within(room, meter)?);
                }
                fields.into()
            }
        })
    }

    pub fn equals(&self, other: &Val<'_>, meter: &Meter) -> Result<bool, Cause> {
        self.equals_within(other, MAX_DEPTH, meter)
    }

    fn equals_within(&self, other: &Val<'_>, room: usize, meter: &Meter) -> Result<bool, Cause> {
        let room = descend(room, meter)?;
        match (self, other) {
            (Val::Absent | Val::Null, Val::Absent | Val::Null) => Ok(true),
            (Val::Type(a), Val::Type(b)) => Ok(a == b),
            (Val::List(a), Val::List(b)) if a.len() == b.len() => {
                for (a, b) in a.iter().zip(b.iter()) {
                    if !a.equals_within(&b, room, meter)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            (Val::Map(a), Val::Map(b)) if a.len() == b.len() => {
                for (name, a) in a.iter() {
                    meter.charge(name.len())?;
                    if !b.get(&name).map_or(Ok(false), |b| a.equals_within(&b, room, meter))? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            _ => Ok(self.order(other, meter)? == Some(Ordering::Equal)),
        }
    }

    /// `None` when the two have no order.
    pub fn order(&self, other: &Val<'_>, meter: &Meter) -> Result<Option<Ordering>, Cause> {
        Ok(match (self, other) {
            (Val::Bool(a), Val::Bool(b)) => Some(a.cmp(b)),
            (Val::Int(a), Val::Int(b)) => Some(a.cmp(b)),
            (Val::Double(a), Val::Double(b)) => a.partial_cmp(b),
            (Val::Int(a), Val::Double(b)) => order_exactly(*a, *b),
            (Val::Double(a), Val::Int(b)) => order_exactly(*b, *a).map(Ordering::reverse),
            (Val::Written(_), _) | (_, Val::Written(_)) => {
                let (a, b) = (self.clone().computable(meter)?, other.clone().computable(meter)?);
                match self.whole_digits().zip(other.whole_digits()) {
                    Some((a, b)) => Some(digits::order_whole(&a, &b)),
                    None => a.order(&b, meter)?,
                }
            }
            (Val::Text(a), Val::Text(b)) => {
                meter.charge(a.len().min(b.len())).map(|()| Some(str::cmp(a, b)))?
            }
            (Val::Library(a), Val::Library(b)) => match (&**a, &**b) {
                (cel::Value::Bytes(a), cel::Value::Bytes(b)) => {
                    meter.charge(a.len().min(b.len())).map(|()| Some(a.cmp(b)))?
                }
                (a, b) => a.partial_cmp(b),
            },
            _ => None,
        })
    }

    /// Those of a string, or of bytes.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Val::Text(text) => Some(text.as_bytes()),
            Val::Library(value) => {
                if let cel::Value::Bytes(bytes) = &**value {
                    Some(bytes)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    /// Whether it is the zero, or the empty value, of its type.
    pub fn is_zero(&self) -> bool {
        match self {
            Val::Absent | Val::Null | Val::Bool(false) | Val::Int(0) | Val::Double(0.0) => true,
            Val::Written(number) => digits::nearest_double(number) == 0.0,
            Val::List(list) => list.len() == 0,
            Val::Map(map) => map.len() == 0,
            _ => self.bytes().is_some_and(<[u8]>::is_empty),
        }
    }

    /// The bytes of a string, of bytes or of a written number; nothing for other values.
    pub fn byte_len(&self) -> usize {
        match self {
            Val::Written(number) => number.as_str().len(),
            _ => self.bytes().map_or(0, <[u8]>::len),
        }
    }
}

pub(super) fn descend(room: usize, meter: &Meter) -> Result<usize, Cause> {
    meter.charge(ELEMENT)?;
    room.checked_sub(1).ok_or_else(|| format!("a value is nested more than {MAX_DEPTH} deep"))
}

/// Rounding the integer can only make a false tie, and a double that ties is whole.
fn order_exactly(int: i128, double: f64) -> Option<Ordering> {
    Some((int as f64).partial_cmp(&double)?.then_with(|| int.cmp(&(double as i128))))
}
