//! `TEXT.format(VALUES)`, as CEL's extension for strings defines it, with `%,` for thousands.

use super::meter::{Meter, OPERATION};
use super::value::{List, MAX_DEPTH, Str, Val, descend};
use super::{Cause, digits, functions};

const USUAL_PRECISION: usize = 6;
const MOST_PRECISION: usize = 100;

pub(super) fn format<'a>(
    pattern: &str,
    values: &List<'_>,
    meter: &Meter,
) -> Result<Val<'a>, Cause> {
    meter.charge(pattern.len())?;
    let (mut out, mut rest, mut values) = (String::new(), pattern, values.iter());
    while let Some((before, clause)) = rest.split_once('%') {
        out += before;
        if let Some(after) = clause.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (is_grouped, clause) =
            clause.strip_prefix(',').map_or((false, clause), |it| (true, it));
        let (precision, clause) = match clause.strip_prefix('.') {
            Some(written) => {
                let after = written.trim_start_matches(|c: char| c.is_ascii_digit());
                let count = written[..written.len() - after.len()].parse().ok();
                let wrong =
                    || format!("`format` takes from 0 to {MOST_PRECISION} places after `%.`");
                (count.filter(|it| *it <= MOST_PRECISION).ok_or_else(wrong)?, after)
            }
            None => (USUAL_PRECISION, clause),
        };
        let verb = clause
            .chars()
            .next()
            .ok_or("`format` has a `%` at its end; write `%%` for the sign itself")?;
        let value = values.next().ok_or("`format` has more `%` clauses than values")?;
        meter.charge(4 * OPERATION + 2 * value.byte_len())?;
        let text = clause_of(verb, precision, &value, meter)?;
        out += &if is_grouped && matches!(verb, 'd' | 'f') { grouped(&text) } else { text };
        rest = &clause[verb.len_utf8()..];
    }
    Ok(Val::text(out + rest))
}

fn clause_of(
    verb: char,
    precision: usize,
    value: &Val<'_>,
    meter: &Meter,
) -> Result<String, Cause> {
    let signed = |int: &i128, digits: String| if *int < 0 { format!("-{digits}") } else { digits };
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let misfit = || format!("`%{verb}` does not work on {}", value.described());
    Ok(match (verb, value) {
        ('s', _) => text_of(value, MAX_DEPTH, meter)?,
        ('X', _) => clause_of('x', precision, value, meter)?.to_uppercase(),
        ('d', Val::Int(int)) => int.to_string(),
        ('f', Val::Int(int)) => with_zeros(int.to_string(), precision),
        ('d', Val::Written(number)) if digits::is_whole(number) => number.to_string(),
        ('f', Val::Written(number)) if digits::is_whole(number) => {
            with_zeros(number.to_string(), precision)
        }
        ('d' | 'f' | 'e', Val::Written(_)) => {
            clause_of(verb, precision, &value.clone().computable(meter)?, meter)?
        }
        ('e', Val::Int(int)) => scientific(*int as f64, precision),
        ('d' | 'f' | 'e', Val::Double(double)) if !double.is_finite() => number_text(*double),
        ('d', Val::Double(double)) => number_text(*double),
        ('f', Val::Double(double)) => format!("{double:.precision$}"),
        ('e', Val::Double(double)) => scientific(*double, precision),
        ('b', Val::Bool(flag)) => u8::from(*flag).to_string(),
        ('b', Val::Int(int)) => signed(int, format!("{:b}", int.unsigned_abs())),
        ('o', Val::Int(int)) => signed(int, format!("{:o}", int.unsigned_abs())),
        ('x', Val::Int(int)) => signed(int, format!("{:x}", int.unsigned_abs())),
        ('x', _) => hex(value.bytes().ok_or_else(misfit)?),
        ('d' | 'f' | 'e' | 'b' | 'o', _) => return Err(misfit()),
        _ => {
            return Err(format!(
                "`format` has no clause `%{verb}`; use one of s, d, f, e, x, X, o and b"
            ));
        }
    })
}

fn with_zeros(whole: String, precision: usize) -> String {
    if precision == 0 { whole } else { format!("{whole}.{}", "0".repeat(precision)) }
}

/// With a sign and two digits in the exponent, as in C.
fn scientific(double: f64, precision: usize) -> String {
    let text = format!("{double:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

fn number_text(double: f64) -> String {
    double.to_string().replace("inf", "Infinity")
}

fn grouped(number: &str) -> String {
    let start = usize::from(number.starts_with('-'));
    let end = start + number[start..].bytes().take_while(u8::is_ascii_digit).count();
    let mut out = String::new();
    for (at, c) in number.char_indices() {
        out.extend((start < at && at < end && (end - at) % 3 == 0).then_some(','));
        out.push(c);
    }
    out
}

fn text_of(value: &Val<'_>, room: usize, meter: &Meter) -> Result<String, Cause> {
    let room = descend(room, meter)?;
    let text = match value {
        Val::Absent | Val::Null => "null".into(),
        Val::Bool(flag) => flag.to_string(),
        Val::Int(int) => int.to_string(),
        Val::Double(double) => number_text(*double),
        Val::Written(number) => number.to_string(),
        Val::Text(text) => text.to_string(),
        Val::Type(name) => (*name).into(),
        Val::Library(_) => match value.bytes() {
            Some(bytes) => String::from_utf8_lossy(bytes).into(),
            None => text_of(&functions::library_text(value, meter)?, room, meter)?,
        },
        Val::List(list) => {
            let items: Result<Vec<_>, _> =
                list.iter().map(|item| text_of(&item, room, meter)).collect();
            format!("[{}]", items?.join(", "))
        }
        Val::Map(map) => {
            let mut fields = Vec::from_iter(map.iter());
            fields.sort_by(|(one, _), (other, _)| str::cmp(one, other));
            let entry = |(name, it): &(Str, Val)| {
                text_of(it, room, meter).map(|it| format!("{}: {it}", &**name))
            };
            format!("{{{}}}", fields.iter().map(entry).collect::<Result<Vec<_>, _>>()?.join(", "))
        }
    };
    meter.charge(text.len()).map(|()| text)
}
