//! Walks a compiled expression, paying the meter at each node.

use std::rc::Rc;

use indexmap::IndexMap;

use super::meter::{Meter, OPERATION};
use super::operators::integer;
use super::tree::{Element, Loop, Tree};
use super::value::Val;
use super::{Cause, EvalError, Expr, Scope, functions, lists};
use crate::problem::quoted;

pub(super) fn evaluate<'a>(
    expr: &'a Expr,
    scope: &'a Scope,
    meter: &'a Meter,
) -> Result<Val<'a>, EvalError> {
    let mut walk = Walk { scope, meter, locals: Vec::new(), lacks_key: false };
    let value = walk.eval(&expr.0.tree);
    value.map_err(|cause| EvalError { is_missing_field: walk.lacks_key, ..expr.error(&cause) })
}

struct Walk<'a> {
    scope: &'a Scope,
    meter: &'a Meter,
    locals: Vec<Val<'a>>,
    /// Whether the error that is being passed up is a key that a map lacks.
    lacks_key: bool,
}

impl<'a> Walk<'a> {
    // Each arm is a call, which keeps this recursive frame small in a debug build.
    fn eval(&mut self, tree: &'a Tree) -> Result<Val<'a>, Cause> {
        self.meter.charge(OPERATION)?;
        match tree {
            Tree::Constant(value) => Ok(value.into()),
            Tree::Bytes(bytes) => Ok(Val::Library(Rc::new(bytes.clone()))),
            Tree::Type(name) => Ok(Val::Type(name)),
            Tree::Variable(name) => self.scope.get(name),
            Tree::Local(index) => Ok(self.locals[*index].clone()),
            Tree::Member { of, key, optional } => self.member(of, key, *optional),
            Tree::Has(of, name) => self
                .eval(of)
                .map(|of| Val::Bool(matches!(of, Val::Map(map) if map.get(name).is_some()))),
            Tree::List(elements) => self.list(elements),
            Tree::Map(entries) => self.map(entries),
            Tree::Not(inner) => self.test(inner).map(|flag| Val::Bool(!flag)),
            Tree::Negate(inner) => {
                self.eval(inner).and_then(|it| negate(it.computable(self.meter)?))
            }
            Tree::Binary(operator, terms) => self
                .pair(&terms[0], &terms[1])
                .and_then(|(left, right)| operator.apply(left, right, self.meter)),
            Tree::Logic { any, terms } => self.decide(*any, terms.iter(), Self::test),
            Tree::Conditional(parts) => {
                self.test(&parts[0]).and_then(|flag| self.eval(&parts[if flag { 1 } else { 2 }]))
            }
            Tree::Call { function, method, args } => {
                self.all(args).and_then(|args| function.call(*method, &args, self.meter))
            }
            Tree::Matches(text, pattern) => {
                self.eval(text).and_then(|text| functions::matches(&text, pattern, self.meter))
            }
            Tree::Loop { range, each, is_paired } => {
                self.eval(range).and_then(|range| self.repeat(&range, each, *is_paired))
            }
            Tree::Bind { parts, optional } => self.bind(parts, *optional),
        }
    }

    fn test(&mut self, tree: &'a Tree) -> Result<bool, Cause> {
        self.eval(tree)?.truth()
    }

    fn pair(&mut self, left: &'a Tree, right: &'a Tree) -> Result<(Val<'a>, Val<'a>), Cause> {
        Ok((self.eval(left)?, self.eval(right)?))
    }

    fn all(&mut self, trees: &'a [Tree]) -> Result<Vec<Val<'a>>, Cause> {
        let mut values = Vec::with_capacity(trees.len());
        for tree in trees {
            values.push(self.eval(tree)?);
        }
        Ok(values)
    }

    fn member(&mut self, of: &'a Tree, key: &'a Tree, optional: bool) -> Result<Val<'a>, Cause> {
        if let (Tree::Variable(name), Tree::Constant(serde_json::Value::String(field))) = (of, key)
            && let Some(value) = self.scope.small_field(name, field)
        {
            // It is charged alike, so that a payload's size cannot decide whether a limit is met.
            self.meter.charge(OPERATION)?;
            self.eval(key)?.field_name(self.meter)?;
            return Ok(value.into());
        }
        let (holder, key) = self.pair(of, key)?;
        match look_up(&holder, &key, self.meter)? {
            Some(value) => Ok(value),
            None if optional => Ok(Val::Absent),
            None => {
                self.lacks_key = matches!(holder, Val::Map(_));
                Err(missing(of, &holder, &key))
            }
        }
    }

    fn element(&mut self, element: &'a Element) -> Result<Option<Val<'a>>, Cause> {
        Ok(Some(self.eval(&element.value)?)
            .filter(|value| !(element.optional && matches!(value, Val::Absent))))
    }

    fn list(&mut self, elements: &'a [Element]) -> Result<Val<'a>, Cause> {
        let mut items = Vec::with_capacity(elements.len());
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(Val::list(items))
    }

    fn map(&mut self, entries: &'a [(Tree, Element)]) -> Result<Val<'a>, Cause> {
        let mut fields = IndexMap::with_capacity(entries.len());
        for (key, element) in entries {
            let name = self.eval(key)?.field_name(self.meter)?;
            let Some(value) = self.element(element)? else { continue };
            if fields.insert(Rc::from(&*name), value).is_some() {
                return Err(format!("a map has the key {} twice", quoted(&name)));
            }
        }
        Ok(Val::map(fields))
    }

    /// CEL's `||` (`any`) and `&&`: a term that settles the answer outweighs an error in another.
    fn decide<T>(
        &mut self,
        any: bool,
        terms: impl Iterator<Item = T>,
        test: impl Fn(&mut Self, T) -> Result<bool, Cause>,
    ) -> Result<Val<'a>, Cause> {
        let mut failure = None;
        let mut all_lack_keys = true;
        for term in terms {
            match test(self, term) {
                Ok(flag) if flag == any => return Ok(Val::Bool(any)),
                Ok(_) => {}
                Err(cause) if self.meter.is_spent() => return Err(cause),
                Err(cause) => {
                    all_lack_keys &= std::mem::take(&mut self.lacks_key);
                    failure = failure.or(Some(cause));
                }
            }
        }
        self.lacks_key = failure.is_some() && all_lack_keys;
        failure.map_or(Ok(Val::Bool(!any)), Err)
    }

    fn with(&mut self, (first, second): &Locals<'a>, tree: &'a Tree) -> Result<Val<'a>, Cause> {
        let before = self.locals.len();
        self.locals.extend([first].into_iter().chain(second).cloned());
        let result = self.eval(tree);
        self.locals.truncate(before);
        result
    }

    fn bind(&mut self, [value, body]: &'a [Tree; 2], optional: bool) -> Result<Val<'a>, Cause> {
        match self.eval(value)? {
            Val::Absent if optional => Ok(Val::Absent),
            value => self.with(&(value, None), body),
        }
    }

    fn repeat(
        &mut self,
        range: &Val<'a>,
        each: &'a Loop,
        is_paired: bool,
    ) -> Result<Val<'a>, Cause> {
        let items: Box<dyn Iterator<Item = Locals<'a>>> = match range {
            Val::List(list) if is_paired => {
                Box::new((0..).map(Val::Int).zip(list.iter().map(Some)))
            }
            Val::List(list) => Box::new(list.iter().map(|item| (item, None))),
            Val::Map(map) => {
                Box::new(map.iter().map(|(name, it)| (Val::Text(name), is_paired.then_some(it))))
            }
            other => {
                return Err(format!(
                    "a list or a map is needed to loop over, not {}",
                    other.described()
                ));
            }
        };
        match each {
            Loop::Test { any, test } => {
                self.decide(*any, items, |walk, item| walk.with(&item, test)?.truth())
            }
            Loop::ExistsOne(test) => {
                let mut count = 0;
                for item in items {
                    count += usize::from(self.with(&item, test)?.truth()?);
                }
                Ok(Val::Bool(count == 1))
            }
            Loop::Collect { filter, value, into } => {
                let mut kept = Vec::new();
                for item in items {
                    if filter.as_ref().map_or(Ok(true), |test| self.with(&item, test)?.truth())? {
                        kept.push((self.with(&item, value)?, item.0));
                    }
                }
                lists::collect(kept, *into, self.meter)
            }
        }
    }
}

/// The one or two variables of a macro.
type Locals<'a> = (Val<'a>, Option<Val<'a>>);

fn negate(value: Val<'_>) -> Result<Val<'_>, Cause> {
    match value {
        Val::Int(int) => integer(int.checked_neg()),
        Val::Double(double) => Ok(Val::Double(-double)),
        other => Err(format!("`-` does not work on {}", other.described())),
    }
}

fn look_up<'a>(holder: &Val<'a>, key: &Val<'a>, meter: &Meter) -> Result<Option<Val<'a>>, Cause> {
    Ok(match (holder, key) {
        (Val::Map(map), key) => map.get(&key.field_name(meter)?),
        (Val::List(list), Val::Int(index)) => {
            usize::try_from(*index).ok().and_then(|index| list.get(index))
        }
        (Val::List(_), Val::Written(_)) => look_up(holder, &key.clone().computable(meter)?, meter)?,
        (Val::List(list), Val::Double(index)) if index.fract() == 0.0 && *index >= 0.0 => {
            list.get(*index as usize)
        }
        _ => None,
    })
}

fn missing(of: &Tree, holder: &Val<'_>, key: &Val<'_>) -> Cause {
    let subject =
        of.exact_path().map_or_else(|| "the value".into(), |path| quoted(&path.join(".")));
    match (holder, key) {
        (Val::Map(_), Val::Text(name)) => format!("{subject} has no field {}", quoted(name)),
        (Val::Map(_), _) => format!("{subject} has no such key"),
        (Val::List(list), Val::Int(index)) => {
            format!("{subject} has no element {index}; its size is {}", list.len())
        }
        (_, Val::Text(name)) => {
            format!("{subject} is {}, so it has no field {}", holder.described(), quoted(name))
        }
        _ => format!("{subject} is {}, so {} cannot index it", holder.described(), key.described()),
    }
}
