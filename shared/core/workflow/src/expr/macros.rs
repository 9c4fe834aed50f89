//! The macros that the parser leaves as calls: those of CEL's extensions.

use cel::common::ast::{CallExpr, Expr as Ast, IdedExpr};

use super::compile::Lowering;
use super::tree::{Collection, Loop, Tree};
use crate::problem::Flaw;

/// Every macro, with an example.
pub(super) const MACROS: [(&str, &str); 14] = [
    ("has", "has(event.field)"),
    ("all", "event.lines.all(line, line.count > 0)"),
    ("exists", "event.lines.exists(line, line.count > 0)"),
    ("exists_one", "event.lines.exists_one(line, line.count > 0)"),
    ("existsOne", "event.lines.existsOne(index, line, line.count > 0)"),
    ("map", "event.lines.map(line, line.count > 0)"),
    ("filter", "event.lines.filter(line, line.count > 0)"),
    ("transformList", "event.lines.transformList(index, line, line.sku)"),
    ("transformMap", "event.prices.transformMap(sku, price, price * 2)"),
    ("transformMapEntry", "event.lines.transformMapEntry(index, line, {line.sku: line})"),
    ("sortBy", "event.lines.sortBy(line, line.price)"),
    ("optMap", "event.?coupon.optMap(coupon, coupon.code)"),
    ("optFlatMap", "event.?coupon.optFlatMap(coupon, coupon.?code)"),
    ("bind", "cel.bind(net, event.total - event.tax, net * net)"),
];

fn word(parsed: &IdedExpr) -> Option<&str> {
    if let Ast::Ident(name) = &parsed.expr { Some(name) } else { None }
}

impl<'a> Lowering<'a> {
    /// `None` if the call is no macro, or is not written as one.
    pub(super) fn expand(&mut self, call: &'a CallExpr) -> Option<Result<Tree, Flaw>> {
        let (target, name) = (call.target.as_deref()?, &*call.func_name);
        let (first, rest) = call.args.split_first()?;
        let first = word(first)?;
        let into = match name {
            "transformList" => Some(Collection::List),
            "transformMap" => Some(Collection::Map),
            "transformMapEntry" => Some(Collection::Entries),
            _ => None,
        };
        Some(match (name, rest) {
            ("bind", [value, body]) if word(target) == Some("cel") => {
                self.bind(first, [value, body], false)
            }
            ("optMap" | "optFlatMap", [body]) => self.bind(first, [target, body], true),
            ("sortBy", [key]) => self.each(target, &[first], (None, key), |_, value| {
                Loop::Collect { filter: None, value, into: Collection::Sorted }
            }),
            ("all" | "exists", [second, test]) => {
                let any = name == "exists";
                self.each(target, &[first, word(second)?], (None, test), |_, test| Loop::Test {
                    any,
                    test,
                })
            }
            ("existsOne" | "exists_one", [second, test]) => {
                self.each(target, &[first, word(second)?], (None, test), |_, test| {
                    Loop::ExistsOne(test)
                })
            }
            (_, [second, filter @ .., value]) if filter.len() <= 1 => {
                let into = into?;
                self.each(
                    target,
                    &[first, word(second)?],
                    (filter.first(), value),
                    |filter, value| Loop::Collect { filter, value, into },
                )
            }
            _ => return None,
        })
    }

    fn under(&mut self, names: &[&'a str], body: &'a IdedExpr) -> Result<Tree, Flaw> {
        self.locals.extend(names);
        let lowered = self.lower(body);
        self.locals.truncate(self.locals.len() - names.len());
        lowered
    }

    fn bind(
        &mut self,
        name: &'a str,
        [value, body]: [&'a IdedExpr; 2],
        optional: bool,
    ) -> Result<Tree, Flaw> {
        Ok(Tree::Bind {
            parts: Box::new([self.lower(value)?, self.under(&[name], body)?]),
            optional,
        })
    }

    fn each(
        &mut self,
        range: &'a IdedExpr,
        names: &[&'a str],
        (filter, body): (Option<&'a IdedExpr>, &'a IdedExpr),
        make: impl FnOnce(Option<Tree>, Tree) -> Loop,
    ) -> Result<Tree, Flaw> {
        let range = Box::new(self.lower(range)?);
        let filter = filter.map(|filter| self.under(names, filter)).transpose()?;
        let each = Box::new(make(filter, self.under(names, body)?));
        Ok(Tree::Loop { range, each, is_paired: names.len() == 2 })
    }
}
