//! Takes JSON into a script, and out of it.
//!
//! Invariant: no integer loses a digit. One that a double cannot hold is a `BigInt`.

use std::sync::Arc;

use rquickjs::object::Property;
use rquickjs::{Array, Ctx, Function, IntoJs, Object, Result, Value};
use serde_json::Value as Json;
use tripline_ports::ScriptCall;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
/// A list or a map with more elements is converted only when it is read. A loop's script would
/// otherwise pay for the whole list with each item.
const EAGER_ELEMENTS: usize = 32;
/// A step's `output` may keep a small part of this much.
const MAX_RESULT_BYTES: usize = 4 << 20;

const DEFINE_LAZILY: &str = "(holder, key, load) => {
    const set = value => void Object.defineProperty(holder, key, {value, writable: true});
    Object.defineProperty(holder, key, {
        get() { set(load()); return holder[key] }, set, enumerable: true, configurable: true,
    });
}";

/// Left to itself, `stringify` would quietly make null or `{}` of these.
const WRITER: &str = "BigInt.prototype.toJSON = function () { return JSON.rawJSON(String(this)) };
value => JSON.stringify(value, (key, it) => {
    if (typeof it == 'number' ? !isFinite(it) : it instanceof Map || it instanceof Set || it instanceof Promise)
        throw new TypeError(`it returned ${typeof it == 'number' ? it : 'a ' + it.constructor.name}${key && ` as ${key}`}, which JSON cannot hold`);
    return it;
})";

/// The function that makes JSON text of what a script returns.
pub(super) fn writer<'js>(ctx: &Ctx<'js>) -> Result<Function<'js>> {
    ctx.eval(WRITER)
}

/// What the writer gave, if every later step can read it.
pub(super) fn checked(text: &str) -> std::result::Result<String, String> {
    if text.len() > MAX_RESULT_BYTES {
        return Err("the script returned more than the limit of 4 MB".to_owned());
    }
    let checked = tripline_text::json::check(text).map(String::from);
    checked.map_err(|why| format!("what the script returned cannot be kept: {why}"))
}

pub(super) fn define_variables(ctx: &Ctx<'_>, call: &ScriptCall) -> Result<()> {
    let mut converter = Converter { ctx: ctx.clone(), define_lazily: None };
    for (name, value) in &call.variables {
        converter.define(
            &ctx.globals(),
            name,
            value,
            Some(Source { root: value.clone(), path: Vec::new() }),
        )?;
    }
    let Some(outputs) = &call.steps else { return Ok(()) };
    let steps = Object::new(ctx.clone())?;
    for (name, value) in outputs {
        converter.define(
            &steps,
            name,
            value,
            Some(Source { root: value.clone(), path: Vec::new() }),
        )?;
    }
    ctx.globals().set("steps", steps)
}

/// Where a value can be found again: by the keys of maps, from one that is shared.
#[derive(Clone)]
struct Source {
    root: Arc<Json>,
    path: Vec<String>,
}

struct Converter<'js> {
    ctx: Ctx<'js>,
    define_lazily: Option<Function<'js>>,
}

impl<'js> Converter<'js> {
    /// It defines the field rather than assigning it, so that `__proto__` is a key like any other.
    fn define(
        &mut self,
        holder: &Object<'js>,
        key: &str,
        value: &Json,
        source: Option<Source>,
    ) -> Result<()> {
        let size = value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len()));
        let Some(source) = source.clone().filter(|_| size > Some(EAGER_ELEMENTS)) else {
            let value = self.convert(value, source)?;
            return holder.prop(key, Property::from(value).writable().enumerable().configurable());
        };
        let load = Function::new(self.ctx.clone(), move |ctx: Ctx<'js>| {
            let value = source.path.iter().fold(&*source.root, |value, key| &value[key]);
            Converter { ctx, define_lazily: None }.convert(value, Some(source.clone()))
        })?;
        let define = self.define_lazily.take().map_or_else(|| self.ctx.eval(DEFINE_LAZILY), Ok)?;
        self.define_lazily.insert(define).call((holder.clone(), key, load))
    }

    fn convert(&mut self, value: &Json, source: Option<Source>) -> Result<Value<'js>> {
        let ctx = self.ctx.clone();
        match value {
            Json::Null => Ok(Value::new_null(ctx)),
            Json::Bool(flag) => flag.into_js(&ctx),
            Json::String(text) => text.as_str().into_js(&ctx),
            Json::Number(number) => {
                let is_safe =
                    number.as_i64().is_some_and(|int| int.unsigned_abs() <= MAX_SAFE_INTEGER);
                match number.as_str() {
                    digits if is_safe || digits.contains(['.', 'e', 'E']) => {
                        Ok(Value::new_number(ctx, digits.parse().unwrap_or(f64::NAN)))
                    }
                    digits => ctx.globals().get::<_, Function>("BigInt")?.call((digits,)),
                }
            }
            Json::Array(items) => {
                let array = Array::new(ctx)?;
                for (index, item) in items.iter().enumerate() {
                    array.set(index, self.convert(item, None)?)?;
                }
                Ok(array.into_value())
            }
            Json::Object(fields) => {
                let object = Object::new(ctx)?;
                for (key, field) in fields {
                    let mut source =
                        source.as_ref().filter(|_| field.is_array() || field.is_object()).cloned();
                    source.iter_mut().for_each(|source| source.path.push(key.clone()));
                    self.define(&object, key, field, source)?;
                }
                Ok(object.into_value())
            }
        }
    }
}
