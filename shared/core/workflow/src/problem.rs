//! What is wrong with a file, and how it is shown.
//!
//! Invariant: text taken from a file or an event is shortened and carries no control character.

use std::fmt;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, SourceSpan,
};
use serde::{Deserialize, Serialize};

/// How much of a long line a snippet shows on each side of the problem, in characters.
const SNIPPET_REACH: usize = 100;

/// A file that cannot be used, with its problems in the order of the text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Invalid {
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub message: String,
    /// The likely cure.
    pub help: Option<String>,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

impl Invalid {
    /// Each problem with its line of `source`, for a terminal. Uses no colour.
    pub fn render(&self, file_name: &str, source: &str) -> String {
        let source = crate::yaml::normalize(source);
        let lines: Vec<&str> = source.split('\n').collect();
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor())
            .with_wrap_lines(false);
        let mut out = String::new();
        for problem in &self.problems {
            let line = lines.get(problem.line.wrapping_sub(1));
            let mut diagnostic = MietteDiagnostic::new(printable(&problem.message));
            diagnostic.help = problem.help.as_deref().map(printable);
            let snippet = Snippet::new(line.unwrap_or(&""), problem);
            let diagnostic = diagnostic.with_label(LabeledSpan::underline(snippet.mark));
            let report = miette::Report::new(diagnostic)
                .with_source_code(NamedSource::new(printable(file_name), snippet));
            if handler.render_report(&mut out, report.as_ref()).is_err() {
                out += &printable(&problem.to_string());
            }
            out.push('\n');
        }
        out
    }
}

/// The part of one line that surrounds a problem. A file may be a single line of 256 KB.
struct Snippet {
    text: String,
    mark: SourceSpan,
    line: usize,
    column: usize,
}

impl Snippet {
    fn new(line: &str, problem: &Problem) -> Self {
        let column = problem.column.saturating_sub(1);
        let skipped = column.saturating_sub(SNIPPET_REACH);
        let mut chars =
            line.chars().skip(skipped).map(|c| if c == '\t' { ' ' } else { harmless(c) });
        let before: String = chars.by_ref().take(column - skipped).collect();
        let after: String = chars.take(SNIPPET_REACH).collect();
        let word = after
            .find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '-'))
            .unwrap_or(after.len());
        let mark = (before.len(), word).into();
        Snippet { text: before + &after + "\n", mark, line: problem.line.saturating_sub(1), column }
    }
}

impl miette::SourceCode for Snippet {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn miette::SpanContents<'a> + 'a>, miette::MietteError> {
        let whole = (0, self.text.len()).into();
        Ok(Box::new(miette::MietteSpanContents::new(
            self.text.as_bytes(),
            whole,
            self.line,
            self.column,
            1,
        )))
    }
}

/// A problem that has no place in the file yet.
#[derive(Debug, Clone)]
pub struct Flaw {
    pub message: String,
    pub help: Option<String>,
    /// A byte offset into the text that was being read.
    pub offset: usize,
}

impl Flaw {
    pub fn new(message: impl Into<String>) -> Self {
        Flaw { message: message.into(), help: None, offset: 0 }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Flaw { help: Some(help.into()), ..self }
    }

    /// Moves the flaw on by `offset` bytes.
    pub fn at(self, offset: usize) -> Self {
        Flaw { offset: self.offset + offset, ..self }
    }
}

/// The line that holds the byte at `offset`, from 1.
pub(crate) fn line_at(source: &str, offset: usize) -> usize {
    1 + source.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Places flaws whose offsets count from the start of `source`.
pub(crate) fn locate(source: &str, mut flaws: Vec<Flaw>) -> Invalid {
    flaws.sort_by_key(|flaw| flaw.offset);
    let place = |flaw: Flaw| {
        let before = &source[..source.floor_char_boundary(flaw.offset)];
        Problem {
            line: line_at(source, flaw.offset),
            column: before.rsplit('\n').next().unwrap_or_default().chars().count() + 1,
            message: printable(&flaw.message),
            help: flaw.help.as_deref().map(printable),
        }
    };
    Invalid { problems: flaws.into_iter().map(place).collect() }
}

fn harmless(c: char) -> char {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if c.is_control() || reorders_text { char::REPLACEMENT_CHARACTER } else { c }
}

fn printable(text: &str) -> String {
    text.chars().map(harmless).collect()
}

/// `text` on one line, cut to `max` characters.
pub(crate) fn shortened(text: &str, max: usize) -> String {
    let mut chars = text.chars().map(|c| if c.is_whitespace() { ' ' } else { harmless(c) });
    let mut short: String = chars.by_ref().take(max).collect();
    short.extend(chars.next().map(|_| '…'));
    short
}

/// A user's word, fit for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 80))
}

/// The known word that `word` is probably a slip for.
pub(crate) fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let reach = (word.len() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|name| name.len().abs_diff(word.len()) <= reach && name.len() <= 64)
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= reach)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// The cure for an unknown word: the nearest known one, else a list of them.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> String {
    const LISTED: usize = 20;
    if let Some(name) = closest(word, known.clone()) {
        return format!("did you mean {}?", quoted(name));
    }
    let mut known = known.into_iter();
    let mut names: Vec<String> = known.by_ref().take(LISTED).map(quoted).collect();
    names.extend(known.next().map(|_| "…".into()));
    match names.as_slice() {
        [] => "there is none to choose from".into(),
        [only] => format!("the only one is {only}"),
        _ => format!("use one of {}", names.join(", ")),
    }
}
