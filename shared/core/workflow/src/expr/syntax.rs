//! Parses CEL, after making sure from its tokens that the parser's recursion will be shallow.

use cel::common::ast::IdedExpr;
use cel::parser::pratt_parser::{Lexer, Token, TokenKind};
use cel::parser::{ParseError, PrattParser};

use crate::problem::{Flaw, shortened};

const MAX_BYTES: usize = 4096;
const MAX_NESTING: usize = 32;
/// A chain such as `a + b + …` or `a.b.…` makes a tall tree without any bracket.
pub(super) const MAX_HEIGHT: usize = 128;

pub(super) fn parse(source: &str) -> Result<IdedExpr, Flaw> {
    if source.trim().is_empty() {
        return Err(Flaw::new("the expression is empty").help("write one such as `event.id`"));
    }
    if source.len() > MAX_BYTES {
        return Err(
            Flaw::new("the expression is longer than 4 KB").help("split it over several steps")
        );
    }
    check_shape(source)?;
    let source = &with_wide_integers(source);
    let parser = PrattParser::new()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(true)
        .error_recovery_limit(1);
    // An error with no position only says that the parser gave up.
    parser
        .parse(source)
        .map_err(|failure| syntax_flaw(source, failure.errors.iter().find(|error| error.pos.0 > 0)))
}

/// Adds the `u` that CEL wants on an integer above `i64::MAX`, so that any JSON integer can be written.
fn with_wide_integers(source: &str) -> String {
    let mut widened = String::new();
    for token in tokens(source) {
        let text = source.get(token.start..token.end).unwrap_or_default();
        let is_wide = token.kind == TokenKind::TokInt
            && text.parse::<u64>().is_ok_and(|int| int > i64::MAX as u64);
        widened.extend([text, if is_wide { "u" } else { "" }]);
    }
    widened
}

/// Where the `}}` is that ends the expression at the start of `text`.
pub(crate) fn closing_braces(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let balanced = tokens(text).find(|token| {
        match token.kind {
            TokenKind::TokLeftBrace => depth += 1,
            TokenKind::TokRightBrace if depth == 0 => return true,
            TokenKind::TokRightBrace => depth -= 1,
            _ => {}
        }
        false
    });
    // In a broken expression take the first, so that the parser can say what is wrong.
    balanced
        .map(|token| token.start)
        .filter(|at| text[*at..].starts_with("}}"))
        .or_else(|| text.find("}}"))
}

/// The source with blanks in place of its strings, for finding a name in it.
pub(crate) fn without_strings(source: &str) -> String {
    let shown = |token: Token| match token.kind {
        TokenKind::TokString | TokenKind::TokBytes => " ".repeat(token.end - token.start),
        _ => source.get(token.start..token.end).unwrap_or_default().into(),
    };
    tokens(source).map(shown).collect()
}

pub(super) fn too_tall() -> Flaw {
    Flaw::new(format!("the expression chains or nests more than {MAX_HEIGHT} operations"))
        .help("split it over several steps")
}

/// The tokens, up to and including the first that is broken.
fn tokens(source: &str) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(source);
    let mut broken = false;
    std::iter::from_fn(move || {
        let token = Some(lexer.lex()).filter(|token| !broken && token.kind != TokenKind::TokEnd)?;
        broken = token.kind == TokenKind::TokError;
        Some(token)
    })
}

/// Estimates the height of the tree between one pair of brackets.
#[derive(Default)]
struct Level {
    conditionals: usize,
    /// Since the last `,`, `&&` or `||`, whose operands sit side by side.
    operators: usize,
    operand: usize,
    tallest_operand: usize,
    height: usize,
}

fn check_shape(source: &str) -> Result<(), Flaw> {
    use TokenKind::*;
    let mut outer = Vec::new();
    let mut level = Level::default();
    for token in tokens(source) {
        match token.kind {
            TokError => {
                let help = match source[source.floor_char_boundary(token.start)..].chars().next() {
                    Some('$') => "write the expression bare, starting from a variable: `event.id`",
                    Some('&' | '|') => "join conditions with `&&` or `||`",
                    Some('\'' | '"') => "close the quotes",
                    _ => {
                        "text goes in straight quotes, and a field with an unusual name is written `event['the name']`"
                    }
                };
                return Err(Flaw::new(
                    "the expression has a stray character or an unfinished string",
                )
                .help(help)
                .at(token.start));
            }
            TokLeftParen | TokLeftBracket | TokLeftBrace => {
                if outer.len() == MAX_NESTING {
                    let flaw =
                        Flaw::new(format!("the expression is nested more than {MAX_NESTING} deep"));
                    return Err(flaw.help("split it over several steps").at(token.start));
                }
                outer.push(std::mem::take(&mut level));
            }
            TokRightParen | TokRightBracket | TokRightBrace => {
                if let Some(enclosing) = outer.pop() {
                    level = Level { operand: enclosing.operand.max(level.height) + 1, ..enclosing };
                }
            }
            TokDot => level.operand += 1,
            TokQuestion => level.conditionals += 1,
            TokComma => level = Level { height: level.height, ..Level::default() },
            TokLogicalAnd | TokLogicalOr => {
                level = Level {
                    height: level.height,
                    conditionals: level.conditionals,
                    ..Level::default()
                };
            }
            TokPlus | TokMinus | TokAsterisk | TokSlash | TokPercent | TokExclamation
            | TokEqualEqual | TokExclamationEqual | TokLess | TokLessEqual | TokGreater
            | TokGreaterEqual | TokIn => {
                level.operators += 1;
                level.operand = 0;
            }
            _ => {}
        }
        level.tallest_operand = level.tallest_operand.max(level.operand);
        level.height =
            level.height.max(level.conditionals + level.operators + level.tallest_operand);
        if level.height
            + outer.iter().map(|level| level.conditionals + level.operators).sum::<usize>()
            > MAX_HEIGHT
        {
            return Err(too_tall());
        }
    }
    Ok(())
}

fn syntax_flaw(source: &str, error: Option<&ParseError>) -> Flaw {
    if let Some(at) = without_strings(source).find("{{") {
        let flaw = Flaw::new("this is an expression already, so it cannot hold `{{ }}`");
        return flaw.help("leave out the braces, and join text with `+`").at(at);
    }
    let (cause, (line, column)) =
        error.map_or(("it cannot be parsed", (1, 1)), |error| (&error.msg, error.pos));
    let count = |position: isize| usize::try_from(position - 1).unwrap_or(0);
    let offset =
        source.split_inclusive('\n').take(count(line)).map(str::len).sum::<usize>() + count(column);
    let words: Vec<&str> =
        tokens(source).filter_map(|token| source.get(token.start..token.end)).collect();
    let help = if words.iter().any(|word| ["and", "or", "not", "AND", "OR", "NOT"].contains(word)) {
        "write `&&` for and, `||` for or, and `!` for not"
    } else if words.contains(&"=") {
        "compare with `==`"
    } else if source.contains("[*]") {
        "take a field of each element with `map`: `event.lines.map(line, line.sku)`"
    } else if cause.contains("unescape") {
        "double the backslash, or write a raw string: r'\\d+'"
    } else if cause.contains("identifier after") {
        "a field with an unusual name is written `event['the name']`"
    } else if cause.contains("has()") {
        "write `has(event.field)`, or `'the-field' in event`"
    } else {
        "expressions are CEL, such as `event.total > 100 && event.stage == 'Hire'`"
    };
    let cause = shortened(cause.trim_start_matches("Syntax error: "), 160)
        .replace("mismatched input", "found")
        .replace(" expecting ", " in place of ")
        .replace("'<EOF>'", "<EOF>")
        .replace("<EOF>", "the end");
    Flaw::new(format!("the expression is not valid: {cause}"))
        .help(help)
        .at(offset.min(source.len()))
}
