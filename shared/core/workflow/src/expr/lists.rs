//! The functions on lists, and what loops make of their values.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;

use super::Cause;
use super::meter::{ELEMENT, Meter, OPERATION};
use super::operators::Operator;
use super::tree::Collection;
use super::value::{List, MAX_DEPTH, Val, descend};
use crate::problem::quoted;

type Given<'a> = Result<Val<'a>, Cause>;

/// `None` if no function of that name takes these.
pub(super) fn call<'a>(name: &str, args: &[Val<'a>], meter: &Meter) -> Option<Given<'a>> {
    let (list, rest) = match (name, args) {
        ("lists.range", [Val::Int(count)]) => return Some(range(*count, meter)),
        (
            "math.greatest" | "math.least",
            [_, _, ..] | [Val::Int(_) | Val::Double(_) | Val::Written(_)],
        ) => {
            return Some(extreme(name, args.iter().cloned(), meter));
        }
        (_, [Val::List(list), rest @ ..]) => (list, rest),
        _ => return None,
    };
    let each = || meter.charge(list.len() * ELEMENT).map(|()| list.iter());
    Some(match (name, rest) {
        ("first", []) => Ok(list.get(0).unwrap_or(Val::Absent)),
        ("last", []) => Ok(list.get(list.len().wrapping_sub(1)).unwrap_or(Val::Absent)),
        ("math.greatest" | "math.least", []) => {
            each().and_then(|items| extreme(name, items, meter))
        }
        ("sum", []) => each().and_then(|items| sum(items, meter)),
        ("reverse", []) => each()
            .map(|items| Val::list(Vec::from_iter(items).into_iter().rev().collect::<Vec<_>>())),
        ("sort", []) => {
            each().and_then(|items| sorted(items.map(|it| (it.clone(), it)).collect(), meter))
        }
        ("distinct", []) => each().and_then(|items| distinct(items, meter)),
        ("flatten", []) => flatten(list, 1, meter),
        ("flatten", [Val::Int(depth)]) => flatten(list, *depth, meter),
        ("slice", [Val::Int(start), Val::Int(end)]) => slice(list, *start, *end, meter),
        _ => return None,
    })
}

fn range<'a>(count: i128, meter: &Meter) -> Given<'a> {
    let length =
        usize::try_from(count).map_err(|_| "`lists.range` needs a count that is not negative")?;
    meter.charge(length.saturating_mul(OPERATION))?;
    Ok(Val::list(Vec::from_iter((0..count).map(Val::Int))))
}

fn slice<'a>(list: &List<'a>, start: i128, end: i128, meter: &Meter) -> Given<'a> {
    if start < 0 || end < start || end > list.len() as i128 {
        return Err(format!("`slice` cannot take {start} to {end} of a list of {}", list.len()));
    }
    meter.charge((end - start) as usize * ELEMENT)?;
    Ok(Val::list(Vec::from_iter((start..end).filter_map(|index| list.get(index as usize)))))
}

fn flatten<'a>(list: &List<'a>, depth: i128, meter: &Meter) -> Given<'a> {
    fn add<'a>(
        to: &mut Vec<Val<'a>>,
        list: &List<'a>,
        depth: i128,
        room: usize,
        meter: &Meter,
    ) -> Result<(), Cause> {
        for item in list.iter() {
            let room = descend(room, meter)?;
            match item {
                Val::List(inner) if depth > 0 => add(to, &inner, depth - 1, room, meter)?,
                item => to.push(item),
            }
        }
        Ok(())
    }
    if depth < 0 {
        return Err("`flatten` needs a depth that is not negative".into());
    }
    let mut flat = Vec::new();
    add(&mut flat, list, depth, MAX_DEPTH, meter).map(|()| Val::list(flat))
}

fn distinct<'a>(items: impl Iterator<Item = Val<'a>>, meter: &Meter) -> Given<'a> {
    let (mut kept, mut others, mut seen) = (Vec::new(), Vec::<Val>::new(), HashSet::new());
    for item in items {
        // The usual kinds are found by hash, so that a long list takes no time that grows faster.
        let whole = match &item {
            Val::Int(int) => Some(*int),
            Val::Double(double) => {
                (double.fract() == 0.0 && double.abs() < 1e30).then_some(*double as i128)
            }
            Val::Written(number) => number.as_i128().or_else(|| {
                number
                    .as_f64()
                    .filter(|it| it.fract() == 0.0 && it.abs() < 1e30)
                    .map(|it| it as i128)
            }),
            _ => None,
        };
        let is_new = match (&item, whole) {
            (Val::Text(text), _) => {
                meter.charge(text.len()).map(|()| seen.insert(Err(text.to_string())))?
            }
            (_, Some(whole)) => seen.insert(Ok(whole)),
            _ => {
                let mut verdicts = others.iter().map(|other| other.equals(&item, meter));
                let is_known = verdicts.find(|equal| *equal != Ok(false)).unwrap_or(Ok(false))?;
                others.extend((!is_known).then(|| item.clone()));
                !is_known
            }
        };
        kept.extend(is_new.then_some(item));
    }
    Ok(Val::list(kept))
}

fn is_number(value: &Val) -> bool {
    matches!(value, Val::Int(_) | Val::Double(_) | Val::Written(_))
}

fn sum<'a>(mut items: impl Iterator<Item = Val<'a>>, meter: &Meter) -> Given<'a> {
    let plus = Operator::named("_+_").ok_or("there is no `+`")?;
    let first = items.next().unwrap_or(Val::Int(0));
    if !is_number(&first) && first.type_name() != "duration" {
        return Err(format!("`sum` does not work on a list that holds {}", first.described()));
    }
    items.try_fold(first, |total, item| plus.apply(total, item, meter))
}

fn order(one: &Val, other: &Val, meter: &Meter) -> Result<Ordering, Cause> {
    meter.charge(ELEMENT)?;
    let unordered = || format!("{} and {} have no order", one.described(), other.described());
    one.order(other, meter)?.ok_or_else(unordered)
}

fn extreme<'a>(name: &str, items: impl Iterator<Item = Val<'a>>, meter: &Meter) -> Given<'a> {
    let wanted = if name == "math.least" { Ordering::Less } else { Ordering::Greater };
    let mut best = None;
    for item in items {
        if !is_number(&item) {
            return Err(format!("`{name}` does not work on {}", item.described()));
        }
        if best.as_ref().map_or(Ok(wanted), |best| order(&item, best, meter))? == wanted {
            best = Some(item);
        }
    }
    best.ok_or_else(|| format!("`{name}` needs at least one number"))
}

/// Sorts by the first of each pair, and gives the second. It merges by hand because a comparison
/// can fail, and the standard sorts may panic if the order then changes under them.
fn sorted<'a>(pairs: Vec<(Val<'a>, Val<'a>)>, meter: &Meter) -> Given<'a> {
    fn sort<'a>(
        mut pairs: Vec<(Val<'a>, Val<'a>)>,
        meter: &Meter,
    ) -> Result<Vec<(Val<'a>, Val<'a>)>, Cause> {
        if pairs.len() < 2 {
            return Ok(pairs);
        }
        let mut merged = Vec::with_capacity(pairs.len());
        let mut later = sort(pairs.split_off(pairs.len() / 2), meter)?.into_iter().peekable();
        for pair in sort(pairs, meter)? {
            while later
                .peek()
                .map_or(Ok(false), |next| order(&next.0, &pair.0, meter).map(Ordering::is_lt))?
            {
                merged.extend(later.next());
            }
            merged.push(pair);
        }
        merged.extend(later);
        Ok(merged)
    }
    Ok(Val::list(Vec::from_iter(sort(pairs, meter)?.into_iter().map(|(_, item)| item))))
}

/// Each pair is what a loop computed, and the first variable of that round.
pub(super) fn collect<'a>(
    pairs: Vec<(Val<'a>, Val<'a>)>,
    into: Collection,
    meter: &Meter,
) -> Given<'a> {
    let mut fields = IndexMap::new();
    let mut insert = |name: &str, value| {
        meter.charge(ELEMENT + name.len())?;
        let earlier = fields.insert(Rc::from(name), value);
        earlier.map_or(Ok(()), |_| Err(format!("a map has the key {} twice", quoted(name))))
    };
    match into {
        Collection::List => {
            return Ok(Val::list(Vec::from_iter(pairs.into_iter().map(|(it, _)| it))));
        }
        Collection::Sorted => return sorted(pairs, meter),
        Collection::Map => {
            pairs.into_iter().try_for_each(|(value, key)| insert(&key.field_name(meter)?, value))?
        }
        Collection::Entries => {
            for (value, _) in pairs {
                let Val::Map(map) = value else {
                    return Err(format!(
                        "`transformMapEntry` needs a map, not {}",
                        value.described()
                    ));
                };
                map.iter().try_for_each(|(name, value)| insert(&name, value))?;
            }
        }
    }
    Ok(Val::map(fields))
}
