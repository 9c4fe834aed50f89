//! CEL's binary operators, with integers and decimals mixing freely.

use std::cmp::Ordering;

use super::meter::{ELEMENT, Meter};
use super::value::Val;
use super::{Cause, functions};

#[derive(Debug)]
pub(super) struct Operator {
    /// As the parser names it.
    name: &'static str,
    kind: Kind,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    /// What it does to two integers, and to two doubles.
    Arithmetic(fn(i128, i128) -> Option<i128>, fn(f64, f64) -> f64),
    /// What it gives for equal values.
    Equality(bool),
    Order(fn(Ordering) -> bool),
    In,
}

static OPERATORS: [Operator; 12] = [
    Operator { name: "_+_", kind: Kind::Arithmetic(i128::checked_add, |a, b| a + b) },
    Operator { name: "_-_", kind: Kind::Arithmetic(i128::checked_sub, |a, b| a - b) },
    Operator { name: "_*_", kind: Kind::Arithmetic(i128::checked_mul, |a, b| a * b) },
    Operator { name: "_/_", kind: Kind::Arithmetic(i128::checked_div, |a, b| a / b) },
    Operator { name: "_%_", kind: Kind::Arithmetic(i128::checked_rem, |a, b| a % b) },
    Operator { name: "_==_", kind: Kind::Equality(true) },
    Operator { name: "_!=_", kind: Kind::Equality(false) },
    Operator { name: "_<_", kind: Kind::Order(Ordering::is_lt) },
    Operator { name: "_<=_", kind: Kind::Order(Ordering::is_le) },
    Operator { name: "_>_", kind: Kind::Order(Ordering::is_gt) },
    Operator { name: "_>=_", kind: Kind::Order(Ordering::is_ge) },
    Operator { name: "@in", kind: Kind::In },
];

impl Operator {
    pub fn is_in(&self) -> bool {
        matches!(self.kind, Kind::In)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        OPERATORS.iter().find(|operator| operator.name == name)
    }

    pub fn apply<'a>(
        &self,
        left: Val<'a>,
        right: Val<'a>,
        meter: &Meter,
    ) -> Result<Val<'a>, Cause> {
        let verdict = match (self.kind, &right) {
            (Kind::Arithmetic(on_ints, on_doubles), _) => {
                return self.arithmetic(left, right, on_ints, on_doubles, meter);
            }
            (Kind::Equality(if_equal), _) => Some(left.equals(&right, meter)? == if_equal),
            (Kind::Order(test), _) => left.order(&right, meter)?.map(test),
            (Kind::In, Val::Map(map)) => Some(map.get(&left.field_name(meter)?).is_some()),
            (Kind::In, Val::List(list)) => {
                let mut verdicts = list.iter().map(|item| item.equals(&left, meter));
                Some(verdicts.find(|equal| *equal != Ok(false)).unwrap_or(Ok(false))?)
            }
            (Kind::In, _) => None,
        };
        verdict.map(Val::Bool).ok_or_else(|| self.mismatch(&left, &right))
    }

    fn arithmetic<'a>(
        &self,
        left: Val<'a>,
        right: Val<'a>,
        on_ints: fn(i128, i128) -> Option<i128>,
        on_doubles: fn(f64, f64) -> f64,
        meter: &Meter,
    ) -> Result<Val<'a>, Cause> {
        let divides = matches!(self.name, "_/_" | "_%_");
        let (left, right) = (left.computable(meter)?, right.computable(meter)?);
        match (&left, &right) {
            (Val::Int(_) | Val::Double(_), Val::Int(0) | Val::Double(0.0)) if divides => {
                Err("it divides by zero".into())
            }
            (Val::Int(a), Val::Int(b)) => integer(on_ints(*a, *b)),
            (Val::Int(a), Val::Double(b)) => Ok(Val::Double(on_doubles(*a as f64, *b))),
            (Val::Double(a), Val::Int(b)) => Ok(Val::Double(on_doubles(*a, *b as f64))),
            (Val::Double(a), Val::Double(b)) => Ok(Val::Double(on_doubles(*a, *b))),
            (Val::Text(a), Val::Text(b)) if self.name == "_+_" => {
                meter.charge(a.len() + b.len())?;
                Ok(Val::text([&**a, &**b].concat()))
            }
            (Val::List(a), Val::List(b)) if self.name == "_+_" => {
                meter.charge((a.len() + b.len()) * ELEMENT)?;
                Ok(Val::list(a.iter().chain(b.iter()).collect::<Vec<_>>()))
            }
            (Val::Library(_), Val::Library(_)) => {
                functions::library(self.name, false, &[left.clone(), right.clone()], meter)
            }
            _ => Err(self.mismatch(&left, &right)),
        }
    }

    fn mismatch(&self, left: &Val<'_>, right: &Val<'_>) -> Cause {
        let cure = match (left, right) {
            (Val::Text(_), Val::Int(_) | Val::Double(_) | Val::Written(_))
            | (Val::Int(_) | Val::Double(_) | Val::Written(_), Val::Text(_)) => {
                "; convert one with double() or string()"
            }
            _ => "",
        };
        let symbol = self.name.trim_matches(['_', '@']);
        format!("`{symbol}` does not work on {} and {}{cure}", left.described(), right.described())
    }
}

/// The result of integer arithmetic, if JSON can hold it exactly.
pub(super) fn integer<'a>(result: Option<i128>) -> Result<Val<'a>, Cause> {
    let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
    result
        .filter(|int| range.contains(int))
        .map(Val::Int)
        .ok_or_else(|| "an integer does not fit in 64 bits".into())
}
