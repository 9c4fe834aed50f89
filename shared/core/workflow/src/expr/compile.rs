//! Turns the parser's tree into ours: resolves functions and loop variables, and compiles patterns.

use std::collections::HashMap;
use std::sync::Arc;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr as Ast, IdedExpr, ListExpr, LiteralValue, MapExpr,
};
use cel::common::ast::{SelectExpr, operators as op};
use serde_json::Value;

use super::functions::FUNCTIONS;
use super::macros::MACROS;
use super::operators::Operator;
use super::pattern::{self, Pattern};
use super::tree::{Collection, Element, Loop, Tree};
use super::{Compiled, Expr, syntax};
use crate::problem::{Flaw, closest, quoted};

const TYPES: [&str; 9] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type"];
/// The memory for one file's patterns.
const MAX_PATTERN_BYTES: usize = 64 * pattern::LARGE;

/// Compiles the expressions of one file, each distinct one once.
#[derive(Default)]
pub(crate) struct Compiler {
    /// Declared inputs are checked by name, so one that a run lacks is optional and reads as null.
    pub inputs_are_declared: bool,
    compiled: HashMap<String, Expr>,
    pattern_bytes: usize,
}

impl Compiler {
    pub fn compile(&mut self, source: &str) -> Result<Expr, Flaw> {
        if let Some(expr) = self.compiled.get(source) {
            return Ok(expr.clone());
        }
        let parsed = syntax::parse(source)?;
        let tree =
            Lowering { compiler: self, source, locals: Vec::new(), depth: 0 }.lower(&parsed)?;
        let mut reads = Vec::new();
        tree.reads(&mut reads);
        let expr = Expr(Arc::new(Compiled { source: source.into(), tree, reads }));
        self.compiled.insert(source.into(), expr.clone());
        Ok(expr)
    }
}

pub(super) struct Lowering<'a> {
    compiler: &'a mut Compiler,
    source: &'a str,
    pub locals: Vec<&'a str>,
    depth: usize,
}

impl<'a> Lowering<'a> {
    pub fn lower(&mut self, parsed: &'a IdedExpr) -> Result<Tree, Flaw> {
        if self.depth > syntax::MAX_HEIGHT {
            return Err(syntax::too_tall());
        }
        self.depth += 1;
        let tree = match &parsed.expr {
            Ast::Literal(literal) => constant(literal),
            Ast::Ident(name) => Ok(self.name(name)),
            Ast::Select(select) => self.select(select),
            Ast::List(list) => self.list(list),
            Ast::Map(map) => self.map(map),
            Ast::Call(call) => self.call(call),
            Ast::Comprehension(comprehension) => self.repetition(comprehension),
            Ast::Struct(_) | Ast::Unspecified => Err(unsupported()),
        };
        self.depth -= 1;
        tree
    }

    fn boxed(&mut self, parsed: &'a IdedExpr) -> Result<Box<Tree>, Flaw> {
        self.lower(parsed).map(Box::new)
    }

    fn all(&mut self, parsed: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Tree>, Flaw> {
        let mut trees = Vec::new();
        for each in parsed {
            trees.push(self.lower(each)?);
        }
        Ok(trees)
    }

    fn name(&self, name: &str) -> Tree {
        if let Some(index) = self.locals.iter().rposition(|local| *local == name) {
            return Tree::Local(index);
        }
        let known = TYPES.into_iter().find(|known| *known == name);
        known.map_or_else(|| Tree::Variable(name.into()), Tree::Type)
    }

    fn select(&mut self, select: &'a SelectExpr) -> Result<Tree, Flaw> {
        let of = self.boxed(&select.operand)?;
        if select.test {
            return Ok(Tree::Has(of, select.field.clone()));
        }
        Ok(self.member(of, Box::new(Tree::Constant(select.field.as_str().into())), false))
    }

    fn member(&self, of: Box<Tree>, key: Box<Tree>, optional: bool) -> Tree {
        let inherited = match &*of {
            Tree::Member { optional, .. } => *optional,
            Tree::Variable(name) => name == "inputs" && self.compiler.inputs_are_declared,
            _ => false,
        };
        Tree::Member { of, key, optional: optional || inherited }
    }

    fn list(&mut self, list: &'a ListExpr) -> Result<Tree, Flaw> {
        let element =
            |(index, value)| Element { value, optional: list.optional_indices.contains(&index) };
        Ok(Tree::List(self.all(&list.elements)?.into_iter().enumerate().map(element).collect()))
    }

    fn map(&mut self, map: &'a MapExpr) -> Result<Tree, Flaw> {
        let mut entries = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err(unsupported()) };
            entries.push((
                self.lower(&entry.key)?,
                Element { value: self.lower(&entry.value)?, optional: entry.optional },
            ));
        }
        Ok(Tree::Map(entries))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Tree, Flaw> {
        if let Some(expanded) = self.expand(call) {
            return expanded;
        }
        let (name, receiver) = match call.target.as_deref() {
            Some(IdedExpr { expr: Ast::Ident(space), .. }) if self.is_namespace(space) => {
                (format!("{space}.{}", call.func_name), None)
            }
            receiver => (call.func_name.clone(), receiver),
        };
        let args = self.all(receiver.into_iter().chain(&call.args))?;
        self.apply(&name, receiver.is_some(), args)
    }

    fn is_namespace(&self, name: &str) -> bool {
        !self.locals.contains(&name)
            && FUNCTIONS
                .iter()
                .any(|known| known.name.split_once('.').is_some_and(|(space, _)| space == name))
    }

    fn apply(&mut self, name: &str, method: bool, args: Vec<Tree>) -> Result<Tree, Flaw> {
        fn exactly<const N: usize>(args: Vec<Tree>) -> Result<[Tree; N], Flaw> {
            args.try_into().map_err(|_| unsupported())
        }
        match (name, Operator::named(name)) {
            (_, Some(operator)) => {
                exactly(args).map(|terms| Tree::Binary(operator, Box::new(terms)))
            }
            (op::LOGICAL_OR | op::LOGICAL_AND, _) => exactly(args)
                .map(|terms| Tree::Logic { any: name == op::LOGICAL_OR, terms: Box::new(terms) }),
            (op::LOGICAL_NOT, _) => exactly(args).map(|[inner]| Tree::Not(Box::new(inner))),
            (op::NEGATE, _) => exactly(args).map(|[inner]| Tree::Negate(Box::new(inner))),
            (op::CONDITIONAL, _) => exactly(args).map(|parts| Tree::Conditional(Box::new(parts))),
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, _) => exactly(args)
                .map(|[of, key]| self.member(Box::new(of), Box::new(key), name != op::INDEX)),
            _ => {
                let short = name.rsplit('.').next().unwrap_or(name);
                self.function(name, method, args)
                    .map_err(|flaw| flaw.at(self.source.find(&format!("{short}(")).unwrap_or(0)))
            }
        }
    }

    fn function(&mut self, name: &str, method: bool, mut args: Vec<Tree>) -> Result<Tree, Flaw> {
        let function = FUNCTIONS
            .iter()
            .find(|known| known.name == name)
            .ok_or_else(|| unknown_function(name))?;
        if !function.accepts(method, args.len() - usize::from(method)) {
            let forms: Vec<String> = function.forms.iter().map(|form| quoted(form)).collect();
            return Err(Flaw::new(format!("`{name}` is not called this way"))
                .help(format!("write {}", forms.join(" or "))));
        }
        if let ("matches", [_, Tree::Constant(Value::String(source))]) = (name, args.as_slice()) {
            let pattern = self.pattern(source)?;
            return Ok(Tree::Matches(Box::new(args.swap_remove(0)), pattern));
        }
        Ok(Tree::Call { function, method, args })
    }

    fn pattern(&mut self, source: &str) -> Result<Pattern, Flaw> {
        if self.compiler.pattern_bytes >= MAX_PATTERN_BYTES {
            return Err(Flaw::new("the file has too many large patterns")
                .help("use fewer counted repeats such as `{1,200}`"));
        }
        let pattern = Pattern::compile(source);
        self.compiler.pattern_bytes +=
            pattern.as_ref().map_or(pattern::LARGE, |pattern| pattern.size);
        pattern.map_err(|cause| {
            Flaw::new(cause)
                .help("patterns use RE2 syntax; a raw string keeps backslashes: r'^\\d+$'")
        })
    }

    /// The parser has expanded a macro into a fold, whose step tells which macro it was.
    fn repetition(&mut self, fold: &'a ComprehensionExpr) -> Result<Tree, Flaw> {
        let range = self.boxed(&fold.iter_range)?;
        self.locals.push(&fold.iter_var);
        let each = match operation(&fold.loop_step) {
            Some((name @ (op::LOGICAL_OR | op::LOGICAL_AND), [_, test])) => {
                self.lower(test).map(|test| Loop::Test { any: name == op::LOGICAL_OR, test })
            }
            Some((op::CONDITIONAL, [test, step, _])) => match appended(step) {
                Some(value) => self.collect(Some(test), value),
                None => self.lower(test).map(Loop::ExistsOne),
            },
            _ => appended(&fold.loop_step)
                .ok_or_else(unsupported)
                .and_then(|value| self.collect(None, value)),
        };
        self.locals.pop();
        each.map(|each| Tree::Loop { range, each: Box::new(each), is_paired: false })
    }

    fn collect(&mut self, filter: Option<&'a IdedExpr>, value: &'a IdedExpr) -> Result<Loop, Flaw> {
        Ok(Loop::Collect {
            filter: self.all(filter)?.pop(),
            value: self.lower(value)?,
            into: Collection::List,
        })
    }
}

fn operation(parsed: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    match &parsed.expr {
        Ast::Call(call) => Some((&call.func_name, &call.args)),
        _ => None,
    }
}

/// The `value` of the step `result + [value]`.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    match operation(step)? {
        (op::ADD, [_, IdedExpr { expr: Ast::List(list), .. }]) => list.elements.first(),
        _ => None,
    }
}

fn constant(literal: &LiteralValue) -> Result<Tree, Flaw> {
    Ok(Tree::Constant(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(flag) => (*flag.inner()).into(),
        LiteralValue::Int(int) => (*int.inner()).into(),
        LiteralValue::UInt(int) => (*int.inner()).into(),
        LiteralValue::Double(double) => serde_json::Number::from_f64(*double.inner())
            .ok_or_else(|| Flaw::new("a number is too large"))?
            .into(),
        LiteralValue::String(text) => text.inner().into(),
        LiteralValue::Bytes(bytes) => return Ok(Tree::Bytes(bytes.inner().to_vec().into())),
    }))
}

fn unsupported() -> Flaw {
    Flaw::new("expressions cannot build messages such as `Name{field: 1}`")
        .help("write a map: `{'field': 1}`")
}

fn unknown_function(name: &str) -> Flaw {
    if let Some((_, form)) = MACROS.iter().find(|(known, _)| *known == name) {
        return Flaw::new(format!("`{name}` is not called this way"))
            .help(format!("write it like `{form}`"));
    }
    let meant = match name.to_lowercase().as_str() {
        "len" | "length" | "count" => Some("size"),
        "lower" | "tolower" | "tolowercase" => Some("lowerAscii"),
        "upper" | "toupper" | "touppercase" => Some("upperAscii"),
        "str" | "tostring" => Some("string"),
        "tofixed" | "strftime" | "sprintf" => Some("format"),
        "json.parse" => Some("json.decode"),
        "json.stringify" => Some("json.encode"),
        "math.max" | "max" => Some("math.greatest"),
        "math.min" | "min" => Some("math.least"),
        "float" | "number" => Some("double"),
        "includes" => Some("contains"),
        _ => closest(
            name,
            FUNCTIONS.iter().map(|known| known.name).chain(MACROS.map(|(name, _)| name)),
        ),
    };
    let help = match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if name == "now" => "expressions have no clock; use a time from the event".into(),
        None => "the functions are listed in docs/expressions.md".into(),
    };
    Flaw::new(format!("unknown function {}", quoted(name))).help(help)
}
