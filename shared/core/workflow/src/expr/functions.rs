//! The functions that expressions may call. Adding one of CEL's is one row of [`FUNCTIONS`].
//!
//! Invariant: a function pays for its work before it does it.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr as Ast, IdedExpr};
use cel::{Context, Env, ExecutionError, extensions};

use super::meter::{ELEMENT, Meter, OPERATION};
use super::pattern::Pattern;
use super::value::Val;
use super::{Cause, digits, format, json, lists, times};

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    /// How it is called, as shown to a user. `x.f(…)` is a method; `[…]` marks an optional argument.
    pub forms: &'static [&'static str],
}

macro_rules! functions {
    ($($name:literal: $($form:literal)|+,)*) => { &[$(Function { name: $name, forms: &[$($form),+] }),*] };
}

pub(super) const FUNCTIONS: &[Function] = functions! {
    "size": "size(x)" | "x.size()",
    "type": "type(x)",
    "dyn": "dyn(x)",
    "int": "int(x)",
    "uint": "uint(x)",
    "double": "double(x)",
    "string": "string(x)",
    "bool": "bool(x)",
    "bytes": "bytes(x)",
    "timestamp": "timestamp(text)",
    "duration": "duration(text)",
    "contains": "x.contains(text)",
    "startsWith": "x.startsWith(text)",
    "endsWith": "x.endsWith(text)",
    "matches": "x.matches(pattern)" | "matches(x, pattern)",
    "lowerAscii": "x.lowerAscii()",
    "upperAscii": "x.upperAscii()",
    "trim": "x.trim()",
    "charAt": "x.charAt(index)",
    "indexOf": "x.indexOf(text, [from])",
    "lastIndexOf": "x.lastIndexOf(text, [from])",
    "substring": "x.substring(start, [end])",
    "replace": "x.replace(old, new, [count])",
    "split": "x.split(separator, [count])",
    "join": "x.join([separator])",
    "format": "x.format(values)" | "x.format(pattern, [zone])",
    "reverse": "x.reverse()",
    "strings.quote": "strings.quote(text)",
    "first": "x.first()",
    "last": "x.last()",
    "slice": "x.slice(start, end)",
    "flatten": "x.flatten([depth])",
    "distinct": "x.distinct()",
    "sort": "x.sort()",
    "sum": "x.sum()",
    "lists.range": "lists.range(count)",
    "optional.of": "optional.of(x)",
    "optional.ofNonZeroValue": "optional.ofNonZeroValue(x)",
    "optional.none": "optional.none()",
    "json.decode": "json.decode(text)",
    "json.encode": "json.encode(x)",
    "sha256": "sha256(x)" | "x.sha256()",
    "hasValue": "x.hasValue()",
    "value": "x.value()",
    "or": "x.or(other)",
    "orValue": "x.orValue(default)",
    "getFullYear": "x.getFullYear([zone])",
    "getMonth": "x.getMonth([zone])",
    "getDate": "x.getDate([zone])",
    "getDayOfMonth": "x.getDayOfMonth([zone])",
    "getDayOfWeek": "x.getDayOfWeek([zone])",
    "getDayOfYear": "x.getDayOfYear([zone])",
    "getHours": "x.getHours([zone])",
    "getMinutes": "x.getMinutes([zone])",
    "getSeconds": "x.getSeconds([zone])",
    "getMilliseconds": "x.getMilliseconds([zone])",
    "math.abs": "math.abs(x)",
    "math.ceil": "math.ceil(x)",
    "math.floor": "math.floor(x)",
    "math.round": "math.round(x)",
    "math.trunc": "math.trunc(x)",
    "math.sign": "math.sign(x)",
    "math.sqrt": "math.sqrt(x)",
    "math.isNaN": "math.isNaN(x)",
    "math.isInf": "math.isInf(x)",
    "math.isFinite": "math.isFinite(x)",
    "math.bitNot": "math.bitNot(x)",
    "math.bitAnd": "math.bitAnd(x, y)",
    "math.bitOr": "math.bitOr(x, y)",
    "math.bitXor": "math.bitXor(x, y)",
    "math.bitShiftLeft": "math.bitShiftLeft(x, y)",
    "math.bitShiftRight": "math.bitShiftRight(x, y)",
    "math.greatest": "math.greatest(x, …)",
    "math.least": "math.least(x, …)",
    "base64.encode": "base64.encode(bytes)",
    "base64.decode": "base64.decode(text)",
};

/// A call into the library sets up a context and converts its arguments.
const LIBRARY_CALL: usize = 4 * OPERATION;

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::math, extensions::encoders] {
        env.add_extension(extension).expect("CEL's own extensions do not clash");
    }
    Arc::new(env)
});

impl Function {
    /// Whether a form takes this many arguments, not counting a method's receiver.
    pub fn accepts(&self, method: bool, count: usize) -> bool {
        self.forms.iter().filter(|form| form.starts_with("x.") == method).any(|form| {
            if form.contains('…') {
                return count > 0;
            }
            let most = if form.ends_with("()") { 0 } else { form.split(',').count() };
            (most - form.matches('[').count()..=most).contains(&count)
        })
    }

    /// A method's receiver is the first of `args`.
    pub fn call<'a>(
        &self,
        method: bool,
        args: &[Val<'a>],
        meter: &Meter,
    ) -> Result<Val<'a>, Cause> {
        let flag =
            |cost: usize, test: &dyn Fn() -> bool| meter.charge(cost).map(|()| Val::Bool(test()));
        match (self.name, args) {
            ("size", [Val::List(list)]) => Ok(Val::Int(list.len() as i128)),
            ("size", [Val::Map(map)]) => Ok(Val::Int(map.len() as i128)),
            ("size", [Val::Text(text)]) => {
                meter.charge(text.len()).map(|()| Val::Int(text.chars().count() as i128))
            }
            ("type", [value]) => Ok(Val::Type(value.type_name())),
            ("contains", [Val::Text(text), Val::Text(part)]) => {
                flag(text.len() + part.len(), &|| text.contains(&**part))
            }
            ("startsWith", [Val::Text(text), Val::Text(part)]) => {
                flag(part.len(), &|| text.starts_with(&**part))
            }
            ("endsWith", [Val::Text(text), Val::Text(part)]) => {
                flag(part.len(), &|| text.ends_with(&**part))
            }
            ("contains", [Val::List(_), _]) => {
                Err("`contains` works on strings; for a list write `value in list`".into())
            }
            ("matches", [text, Val::Text(source)]) => {
                let pattern = Pattern::compile(source)
                    .inspect_err(|_| drop(meter.charge(super::pattern::LARGE)))?;
                meter.charge(pattern.size)?;
                matches(text, &pattern, meter)
            }
            ("join", [Val::List(list)]) => join(list.iter(), "", meter),
            ("join", [Val::List(list), Val::Text(separator)]) => {
                join(list.iter(), separator, meter)
            }
            ("string", [Val::Written(number)]) => match digits::beyond_a_double(number) {
                Some(text) => meter.charge(text.len()).map(|()| Val::text(text)),
                None => library(self.name, method, args, meter),
            },
            ("format", [Val::Text(pattern), Val::List(values)]) => format::format(pattern, values, meter),
            ("format", [Val::Text(_), ..]) => Err(
                "`format` takes a list of values, as in `'%.2f'.format([x])`; for a time, write `timestamp(x).format(…)`".into(),
            ),
            ("format", [Val::Library(time), Val::Text(pattern)]) => times::format(time, pattern, "UTC", meter),
            ("format", [Val::Library(time), Val::Text(pattern), Val::Text(zone)]) => {
                times::format(time, pattern, zone, meter)
            }
            ("timestamp", [Val::Text(text)]) => {
                let text = times::as_utc(text).map_or_else(|| args[0].clone(), Val::text);
                let cure = "write a real date, such as 2027-03-14 or 2027-03-14T09:30:00Z";
                library(self.name, method, &[text], meter).map_err(|why| format!("{why}; {cure}"))
            }
            ("duration", [Val::Text(_)]) => library(self.name, method, args, meter).map_err(|why| {
                let cure = "`duration` takes text such as '90m' or '1h30m', with units up to `h`";
                if why.contains("Parsing Error") { cure.into() } else { why }
            }),
            ("json.decode", [Val::Text(text)]) => json::decode(text, meter),
            ("json.encode", [value]) => json::encode(value, meter),
            ("sha256", [value]) if value.bytes().is_some() => json::sha256(value.bytes().unwrap_or_default(), meter),
            ("optional.none", []) => Ok(Val::Absent),
            ("optional.ofNonZeroValue", [value]) if value.is_zero() => Ok(Val::Absent),
            ("hasValue", [value]) => Ok(Val::Bool(!matches!(value, Val::Absent))),
            ("value", [Val::Absent]) => {
                Err("`value` was called on a missing field; use `orValue`".into())
            }
            ("or" | "orValue", [Val::Absent, value] | [value, _])
            | ("dyn" | "value" | "optional.of" | "optional.ofNonZeroValue", [value])
            | ("int" | "math.ceil" | "math.floor" | "math.round" | "math.trunc", [value @ Val::Int(_)]) => {
                Ok(value.clone())
            }
            _ => lists::call(self.name, args, meter).unwrap_or_else(|| {
                meter.charge(self.surcharge(args))?;
                library(self.name, method, args, meter)
            }),
        }
    }

    /// The cost of a library function beyond a pass over its arguments.
    fn surcharge(&self, args: &[Val<'_>]) -> usize {
        let [Val::Text(text), Val::Text(part), rest @ ..] = args else { return 0 };
        let hits = || text.matches(&**part).count();
        match self.name {
            "replace" => hits().saturating_mul(rest.first().map_or(0, Val::byte_len)),
            "split" => hits().saturating_mul(OPERATION),
            // The library tries every position.
            "indexOf" | "lastIndexOf" => text.len().saturating_mul(part.len()) / 8,
            _ => 0,
        }
    }
}

pub(super) fn matches<'a>(
    text: &Val<'_>,
    pattern: &Pattern,
    meter: &Meter,
) -> Result<Val<'a>, Cause> {
    let Val::Text(text) = text else {
        return Err(format!("`matches` does not work on {}", text.described()));
    };
    // At worst, matching takes the length of the text times the size of the pattern.
    meter.charge(text.len().saturating_mul(pattern.size / 2048))?;
    Ok(Val::Bool(pattern.regex.is_match(text)))
}

fn join<'a>(
    items: impl Iterator<Item = Val<'a>>,
    separator: &str,
    meter: &Meter,
) -> Result<Val<'a>, Cause> {
    let mut joined = String::new();
    for (index, item) in items.enumerate() {
        meter.charge(ELEMENT + separator.len() + item.byte_len())?;
        joined += if index == 0 { "" } else { separator };
        match item {
            Val::Text(text) => joined += &text,
            Val::Int(_) | Val::Double(_) | Val::Written(_) | Val::Bool(_) => {
                joined += &item.to_json(meter)?.to_string()
            }
            other => {
                return Err(format!(
                    "`join` does not work on a list that holds {}",
                    other.described()
                ));
            }
        }
    }
    Ok(Val::text(joined))
}

/// A timestamp, a duration or bytes as JSON holds them: RFC 3339, seconds, base64.
pub(super) fn library_text<'a>(value: &Val<'a>, meter: &Meter) -> Result<Val<'a>, Cause> {
    let function = if value.type_name() == "bytes" { "base64.encode" } else { "string" };
    library(function, false, std::slice::from_ref(value), meter)
}

/// Has the `cel` crate apply a function or an operator to single values.
pub(super) fn library<'a>(
    name: &str,
    method: bool,
    args: &[Val<'_>],
    meter: &Meter,
) -> Result<Val<'a>, Cause> {
    meter.charge(LIBRARY_CALL + 2 * args.iter().map(Val::byte_len).sum::<usize>())?;
    let shown = name.trim_matches('_');
    let mismatch = || {
        let kinds: Vec<_> = args.iter().map(Val::described).collect();
        format!("`{shown}` does not work on {}", kinds.join(" and "))
    };
    let mut context = Context::with_env(LIBRARY.clone());
    let mut operands = Vec::new();
    for (variable, arg) in ["a", "b", "c", "d"].into_iter().zip(args) {
        context.add_variable_from_value(variable, to_library(arg).ok_or_else(mismatch)?);
        operands.push(IdedExpr { id: 0, expr: Ast::Ident(variable.into()) });
    }
    let target = method.then(|| Box::new(operands.remove(0)));
    let call = IdedExpr {
        id: 0,
        expr: Ast::Call(CallExpr { func_name: name.into(), target, args: operands }),
    };
    match context.resolve(&call) {
        Ok(value) => Ok(from_library(value)),
        Err(ExecutionError::FunctionError { message, .. }) => {
            Err(format!("`{shown}` failed: {message}"))
        }
        Err(ExecutionError::Overflow(..)) => {
            Err(format!("the result of `{shown}` is out of range"))
        }
        Err(_) => Err(mismatch()),
    }
}

fn to_library(value: &Val<'_>) -> Option<cel::Value> {
    match value {
        Val::Bool(flag) => Some(cel::Value::Bool(*flag)),
        Val::Int(int) => i64::try_from(*int)
            .map(cel::Value::Int)
            .or_else(|_| u64::try_from(*int).map(cel::Value::UInt))
            .ok(),
        Val::Double(double) => Some(cel::Value::Float(*double)),
        Val::Written(number) => Some(cel::Value::Float(digits::nearest_double(number))),
        Val::Text(text) => Some(cel::Value::from(&**text)),
        Val::Library(value) => Some((**value).clone()),
        Val::Absent | Val::Null | Val::List(_) | Val::Map(_) | Val::Type(_) => None,
    }
}

fn from_library<'a>(value: cel::Value) -> Val<'a> {
    match value {
        cel::Value::Bool(flag) => Val::Bool(flag),
        cel::Value::Int(int) => Val::Int(int.into()),
        cel::Value::UInt(int) => Val::Int(int.into()),
        cel::Value::Float(double) => Val::Double(double),
        cel::Value::String(text) => Val::text(text.as_str()),
        cel::Value::List(items) => {
            Val::list(items.iter().cloned().map(from_library).collect::<Vec<_>>())
        }
        other => Val::Library(Rc::new(other)),
    }
}
