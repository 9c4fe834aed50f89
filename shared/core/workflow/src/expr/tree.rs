//! The compiled form of an expression.

use serde_json::Value;

use super::functions::Function;
use super::operators::Operator;
use super::pattern::Pattern;

#[derive(Debug)]
pub(super) enum Tree {
    Constant(Value),
    Bytes(cel::Value),
    Type(&'static str),
    /// A variable of the scope.
    Variable(String),
    /// The variable of an enclosing loop, counted from the outermost.
    Local(usize),
    /// `of.key` or `of[key]`. If `optional`, what is missing is no error.
    Member {
        of: Box<Tree>,
        key: Box<Tree>,
        optional: bool,
    },
    Has(Box<Tree>, String),
    List(Vec<Element>),
    Map(Vec<(Tree, Element)>),
    Not(Box<Tree>),
    Negate(Box<Tree>),
    Binary(&'static Operator, Box<[Tree; 2]>),
    /// `||` if `any`, else `&&`.
    Logic {
        any: bool,
        terms: Box<[Tree; 2]>,
    },
    Conditional(Box<[Tree; 3]>),
    Call {
        function: &'static Function,
        method: bool,
        args: Vec<Tree>,
    },
    /// `matches` with a pattern that is written out.
    Matches(Box<Tree>, Pattern),
    /// With `is_paired`, each element binds its index or key, and then its value.
    Loop {
        range: Box<Tree>,
        each: Box<Loop>,
        is_paired: bool,
    },
    /// Binds the first as a variable of the second. If `optional`, an absent value stays absent.
    Bind {
        parts: Box<[Tree; 2]>,
        optional: bool,
    },
}

/// A value in a list or map that is written out. An optional one (`?`) is left out when absent.
#[derive(Debug)]
pub(super) struct Element {
    pub value: Tree,
    pub optional: bool,
}

/// What a macro does with each element.
#[derive(Debug)]
pub(super) enum Loop {
    /// `exists` if `any`, else `all`.
    Test {
        any: bool,
        test: Tree,
    },
    ExistsOne(Tree),
    Collect {
        filter: Option<Tree>,
        value: Tree,
        into: Collection,
    },
}

/// What a loop makes of the values that it computes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Collection {
    List,
    /// Each under its element's key.
    Map,
    /// One map of all that are computed.
    Entries,
    /// The elements themselves, in the order of those values.
    Sorted,
}

impl Tree {
    /// The variable and field names, if the tree is nothing but those.
    pub fn exact_path(&self) -> Option<Vec<&str>> {
        match self {
            Tree::Variable(name) => Some(vec![name]),
            Tree::Member { of, key, .. } => {
                let Tree::Constant(Value::String(name)) = &**key else { return None };
                let mut path = of.exact_path()?;
                path.push(name);
                Some(path)
            }
            _ => None,
        }
    }

    /// Adds the paths of the scope that the tree reads.
    pub fn reads(&self, paths: &mut Vec<Vec<String>>) {
        let exact = match self {
            Tree::Has(of, name) => of.exact_path().map(|path| [path, vec![name]].concat()),
            // Reading the whole query would have its credentials stored.
            Tree::Binary(operator, terms) if operator.is_in() => match &**terms {
                [Tree::Constant(Value::String(name)), of] => of
                    .exact_path()
                    .filter(|path| path == &["request", "query"])
                    .map(|path| [path, vec![name]].concat()),
                _ => None,
            },
            _ => self.exact_path(),
        };
        match exact {
            Some(path) => paths.push(path.into_iter().map(String::from).collect()),
            None => self.children().into_iter().for_each(|child| child.reads(paths)),
        }
    }

    /// Whether it is made of literals and operators alone.
    pub fn is_constant(&self) -> bool {
        !matches!(
            self,
            Tree::Variable(_) | Tree::Loop { .. } | Tree::Call { .. } | Tree::Matches(..)
        ) && self.children().into_iter().all(Tree::is_constant)
    }

    fn children(&self) -> Vec<&Tree> {
        match self {
            Tree::Constant(_)
            | Tree::Bytes(_)
            | Tree::Type(_)
            | Tree::Variable(_)
            | Tree::Local(_) => vec![],
            Tree::Member { of, key, .. } => vec![of, key],
            Tree::Has(inner, _)
            | Tree::Not(inner)
            | Tree::Negate(inner)
            | Tree::Matches(inner, _) => vec![inner],
            Tree::List(elements) => elements.iter().map(|element| &element.value).collect(),
            Tree::Map(entries) => {
                entries.iter().flat_map(|(key, element)| [key, &element.value]).collect()
            }
            Tree::Binary(_, terms) | Tree::Logic { terms, .. } => terms.iter().collect(),
            Tree::Conditional(parts) => parts.iter().collect(),
            Tree::Call { args, .. } => args.iter().collect(),
            Tree::Bind { parts, .. } => parts.iter().collect(),
            Tree::Loop { range, each, .. } => match &**each {
                Loop::Test { test, .. } | Loop::ExistsOne(test) => vec![range, test],
                Loop::Collect { filter, value, .. } => {
                    [&**range].into_iter().chain(filter).chain([value]).collect()
                }
            },
        }
    }
}
