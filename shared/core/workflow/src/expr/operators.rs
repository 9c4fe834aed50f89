//! CEL's binary operators, with integers and decimals mixing freely.

use std::cmp::Ordering;

use super::meter::{ELEMENT, Meter};
use super::value::Val;
use super::{Cause, functions};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

/// By the parser's names.
const OPERATORS: [(&str, Operator); 12] = [
    ("_+_", Operator::Add),
    ("_-_", Operator::Subtract),
    ("_*_", Operator::Multiply),
    ("_/_", Operator::Divide),
    ("_%_", Operator::Remainder),
    ("_==_", Operator::Equal),
    ("_!=_", Operator::NotEqual),
    ("_<_", Operator::Less),
    ("_<=_", Operator::LessOrEqual),
    ("_>_", Operator::Greater),
    ("_>=_", Operator::GreaterOrEqual),
    ("@in", Operator::In),
];

impl Operator {
    pub fn named(name: &str) -> Option<Self> {
        OPERATORS.iter().find(|(known, _)| *known == name).map(|(_, operator)| *operator)
    }

    fn name(self) -> &'static str {
        OPERATORS.iter().find(|(_, operator)| *operator == self).map_or("", |(name, _)| name)
    }

    pub fn apply<'a>(self, left: Val<'a>, right: Val<'a>, meter: &Meter) -> Result<Val<'a>, Cause> {
        let ordered = |test: fn(Ordering) -> bool| match left.order(&right, meter)? {
            Some(order) => Ok(test(order)),
            None => Err(self.mismatch(&left, &right)),
        };
        let verdict = match self {
            Operator::Equal => left.equals(&right, meter),
            Operator::NotEqual => left.equals(&right, meter).map(|equal| !equal),
            Operator::Less => ordered(Ordering::is_lt),
            Operator::LessOrEqual => ordered(Ordering::is_le),
            Operator::Greater => ordered(Ordering::is_gt),
            Operator::GreaterOrEqual => ordered(Ordering::is_ge),
            Operator::In => match &right {
                Val::Map(map) => Ok(map.get(&left.field_name(meter)?).is_some()),
                Val::List(list) => list
                    .iter()
                    .map(|item| item.equals(&left, meter))
                    .find(|equal| *equal != Ok(false))
                    .unwrap_or(Ok(false)),
                _ => Err(self.mismatch(&left, &right)),
            },
            Operator::Add => {
                return self.arithmetic(left, right, i128::checked_add, |a, b| a + b, meter);
            }
            Operator::Subtract => {
                return self.arithmetic(left, right, i128::checked_sub, |a, b| a - b, meter);
            }
            Operator::Multiply => {
                return self.arithmetic(left, right, i128::checked_mul, |a, b| a * b, meter);
            }
            Operator::Divide => {
                return self.arithmetic(left, right, i128::checked_div, |a, b| a / b, meter);
            }
            Operator::Remainder => {
                return self.arithmetic(left, right, i128::checked_rem, |a, b| a % b, meter);
            }
        };
        verdict.map(Val::Bool)
    }

    fn arithmetic<'a>(
        self,
        left: Val<'a>,
        right: Val<'a>,
        on_ints: fn(i128, i128) -> Option<i128>,
        on_doubles: fn(f64, f64) -> f64,
        meter: &Meter,
    ) -> Result<Val<'a>, Cause> {
        let divides = matches!(self, Operator::Divide | Operator::Remainder);
        let (left, right) = (left.computable(meter)?, right.computable(meter)?);
        match (&left, &right) {
            (Val::Int(_) | Val::Double(_), Val::Int(0) | Val::Double(0.0)) if divides => {
                Err("it divides by zero".into())
            }
            (Val::Int(a), Val::Int(b)) => integer(on_ints(*a, *b)),
            (Val::Int(a), Val::Double(b)) => Ok(Val::Double(on_doubles(*a as f64, *b))),
            (Val::Double(a), Val::Int(b)) => Ok(Val::Double(on_doubles(*a, *b as f64))),
            (Val::Double(a), Val::Double(b)) => Ok(Val::Double(on_doubles(*a, *b))),
            (Val::Text(a), Val::Text(b)) if self == Operator::Add => {
                meter.charge(a.len() + b.len())?;
                Ok(Val::text([&**a, &**b].concat()))
            }
            (Val::List(a), Val::List(b)) if self == Operator::Add => {
                meter.charge((a.len() + b.len()) * ELEMENT)?;
                Ok(Val::list(a.iter().chain(b.iter()).collect::<Vec<_>>()))
            }
            (Val::Library(_), Val::Library(_)) => {
                functions::library(self.name(), false, &[left.clone(), right.clone()], meter)
            }
            _ => Err(self.mismatch(&left, &right)),
        }
    }

    fn mismatch(self, left: &Val<'_>, right: &Val<'_>) -> Cause {
        let cure = match (left, right) {
            (Val::Text(_), Val::Int(_) | Val::Double(_) | Val::Written(_))
            | (Val::Int(_) | Val::Double(_) | Val::Written(_), Val::Text(_)) => {
                "; convert one with double() or string()"
            }
            _ => "",
        };
        let symbol = self.name().trim_matches(['_', '@']);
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
