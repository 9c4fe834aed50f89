//! Checks or runs one script, within its limits.

use std::time::{Duration, Instant};

use rquickjs::context::EvalOptions;
use rquickjs::context::intrinsic::{
    Date, Eval, Json, MapSet, Promise, Proxy, RegExp, RegExpCompiler, TypedArrays,
};
use rquickjs::{Coerced, Context, Ctx, Exception, Function, Runtime, Value};
use tripline_ports::ScriptCall;
use tripline_workflow::{ScriptMistake, format_duration};

use super::values;

const MEMORY_BYTES: usize = 64 << 20;
/// Well within the stack of any thread that calls.
const STACK_BYTES: usize = 768 << 10;
const CHECK_TIME: Duration = Duration::from_secs(1);
/// Its name in a stack, which has the helpers' frames too.
const FILE: &str = "<step>";

type Language = (Date, Eval, RegExpCompiler, RegExp, Json, Proxy, MapSet, TypedArrays, Promise);

/// Gives the clock and the random numbers to the engine's ports.
const CHANCE: &str = "(now, seed) => {
    const Real = Date;
    globalThis.Date = new Proxy(Real, {
        construct: (_, given, kind) => Reflect.construct(Real, given.length ? given : [now], kind),
        apply: () => new Real(now).toString(),
    });
    Real.now = () => now;
    let [a, b] = seed;
    Math.random = () => {
        a = (a + 0x9e3779b9) | 0;
        b = Math.imul(b ^ (b >>> 15) ^ a, 0x85ebca6b);
        b = Math.imul(b ^ (b >>> 13), 0xc2b2ae35);
        return ((b ^ (b >>> 16)) >>> 0) / 2 ** 32;
    };
}";

/// QuickJS has these, but ignores the locale and the options, which would be a wrong result.
const NO_LOCALES: &str = "for (const kind of [Number, BigInt, Date])
    for (const name of ['toLocaleString', 'toLocaleDateString', 'toLocaleTimeString'])
        kind.prototype[name] = () => {
            throw new TypeError(`a script has no locales for ${name}; use format in a template`);
        };";

/// QuickJS never looks at the clock within these functions. A list with holes takes no memory, however
/// long. A search can take the product of its two lengths, so a large one is first made by a regular
/// expression, which is slower and can be stopped.
const BOUNDS: &str = r"check => {
    const lists = Array.prototype, apply = Reflect.apply;
    for (const name of 'concat copyWithin flat flatMap join reverse shift slice sort splice unshift'.split(' ')) {
        const own = lists[name];
        lists[name] = function () {
            if (this.length > 1e4) check(Number(this.length));
            return apply(own, this, arguments);
        };
    }
    const texts = String.prototype, replace = texts.replace;
    for (const name of 'includes indexOf lastIndexOf replace replaceAll split'.split(' ')) {
        const own = texts[name];
        texts[name] = function (part) {
            if (typeof part == 'string' && this.length * part.length > 1e7) {
                check(0);
                const pattern = RegExp(apply(replace, part, [/\W/g, '\\$&']), 'g');
                while (pattern.test(this));
            }
            return apply(own, this, arguments);
        };
    }
}";
/// Each element takes 16 bytes.
const MOST_ELEMENTS: f64 = (MEMORY_BYTES / 16) as f64;

pub(super) fn too_slow(limit: Duration) -> String {
    format!("the script ran for longer than the limit of {}", format_duration(limit))
}

/// When a script has to stop.
#[derive(Clone, Copy)]
struct Deadline(Instant);

impl Deadline {
    fn has_passed(self) -> bool {
        Instant::now() > self.0
    }
}

fn start(limit: Duration) -> rquickjs::Result<(Context, Deadline)> {
    let (runtime, deadline) = (Runtime::new()?, Deadline(Instant::now() + limit));
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_interrupt_handler(Some(Box::new(move || deadline.has_passed())));
    Ok((Context::custom::<Language>(&runtime)?, deadline))
}

/// The script begins on the second line.
fn compile<'js>(ctx: &Ctx<'js>, before: &str, source: &str) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.filename = Some(FILE.to_owned());
    ctx.eval_with_options(format!("{before}(function () {{\n{source}\n}})"), options)
}

/// What was thrown, and the line and column of the script at which.
fn describe(thrown: Value<'_>) -> (String, Option<(usize, usize)>) {
    let stack = thrown.as_exception().and_then(|error| error.stack());
    let place = stack.and_then(|stack| {
        let (_, rest) = stack.split_once(&format!("{FILE}:"))?;
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit()).map(str::parse::<usize>);
        Some((numbers.next()?.ok()?.saturating_sub(1), numbers.next()?.unwrap_or(1)))
    });
    let mut text =
        thrown.get::<Coerced<String>>().map_or_else(|_| "an error".to_owned(), |it| it.0);
    if text == "[object Object]"
        && let Ok(Some(json)) = thrown.ctx().json_stringify(&thrown)
    {
        text = json.to_string().unwrap_or(text);
    }
    (text, place)
}

pub fn check(source: &str) -> Result<(), ScriptMistake> {
    let unchecked =
        |error: rquickjs::Error| ScriptMistake { message: error.to_string(), offset: 0 };
    start(CHECK_TIME).map_err(unchecked)?.0.with(|ctx| {
        // All of it is compiled first, and none of it run.
        let thrown = match compile(&ctx, "throw 0;", source) {
            Err(rquickjs::Error::Exception) => ctx.catch(),
            other => return other.map(drop).map_err(unchecked),
        };
        if thrown.is_int() {
            return Ok(());
        }
        let (text, place) = describe(thrown);
        let (line, column) = place.unwrap_or((1, 1));
        let before: usize =
            source.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let offset =
            (before + column.saturating_sub(1)).min(source.trim_end().len().saturating_sub(1));
        Err(ScriptMistake { message: text.trim_start_matches("SyntaxError: ").to_owned(), offset })
    })
}

pub(super) fn run(call: &ScriptCall, limit: Duration) -> Result<String, String> {
    let (context, deadline) = start(limit).map_err(|error| error.to_string())?;
    let text = context.with(|ctx| {
        perform(&ctx, call, deadline).map_err(|error| {
            let out_of_memory = || "the script needed more than the limit of 64 MB".to_owned();
            let thrown = match error {
                _ if deadline.has_passed() => return too_slow(limit),
                rquickjs::Error::Exception => ctx.catch(),
                rquickjs::Error::Allocation => return out_of_memory(),
                other => return format!("the script failed: {other}"),
            };
            // With no room even for an error, null is thrown.
            match describe(thrown) {
                (text, _) if text == "null" => out_of_memory() + ", or it threw null",
                (text, _) if text.ends_with("out of memory") => out_of_memory(),
                (text, Some((line, _))) => format!("the script failed at line {line}: {text}"),
                (text, None) => format!("the script failed: {text}"),
            }
        })
    })?;
    if deadline.has_passed() { Err(too_slow(limit)) } else { values::checked(&text) }
}

fn perform(ctx: &Ctx<'_>, call: &ScriptCall, deadline: Deadline) -> rquickjs::Result<String> {
    let check = Function::new(ctx.clone(), move |ctx: Ctx<'_>, length: f64| {
        match length > MOST_ELEMENTS || deadline.has_passed() {
            true => Err(Exception::throw_internal(&ctx, "out of memory")),
            false => Ok(()),
        }
    })?;
    ctx.eval::<Function, _>(BOUNDS)?.call::<_, ()>((check,))?;
    let writer = values::writer(ctx)?;
    values::define_variables(ctx, call)?;
    if let Some((now, seed)) = call.chance {
        let seed = vec![(seed >> 32) as i32, seed as i32];
        ctx.eval::<Function, _>(CHANCE)?.call::<_, ()>((now.as_millisecond() as f64, seed))?;
    }
    if call.source.contains("toLocale") {
        ctx.eval::<Value, _>(NO_LOCALES)?;
    }
    let returned: Value = compile(ctx, "", &call.source)?.get::<Function>()?.call(())?;
    Ok(writer.call::<_, Option<String>>((returned,))?.unwrap_or_else(|| "null".to_owned()))
}
