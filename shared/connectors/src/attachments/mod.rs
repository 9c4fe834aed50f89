//! The `save_attachments` action. The run's agent writes to a folder, and the AWS steps to S3.
//!
//! Invariant: no event chooses the bucket or the drive, or leaves the part of the path that vars settle.

use serde_json::Value;
use tripline_workflow::EvalError;
use tripline_workflow::syntax::{
    Binding, Checker, Context, Field, Flaw, Part, Renderer, Text, into_text,
};

describe!(checks: &[("save_attachments.to", to), ("save_attachments.id", id)]);

const SCHEME: &str = "s3://";
const SEPARATORS: [char; 2] = ['/', '\\'];
/// Of one value. A whole key has 1,024.
const MAX_SEGMENT_BYTES: usize = 200;

fn to(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    let text = checker.text(field)?.trim();
    let to = Destination::new(checker.parts(field, text, context)?, checker.has_agent);
    let to = checker.accept(field, to)?;
    let target = to.target.clone();
    Some(Binding::new(move |renderer| to.render(renderer).map(Value::from)).calling(target))
}

fn id(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    let is_path = |id: &str| ["event.", "item.", "steps."].iter().any(|it| id.starts_with(it));
    if field.text().is_some_and(is_path) {
        checker.warn_at(field, "this `id` is text, not an expression; put it in `{{ }}`");
    }
    Some(Binding::text(field.name, checker.filled_text(field, context)?, true))
}

/// An `s3://` prefix, or a folder of the run's agent. A var at its start may make it either.
struct Destination {
    text: Text,
    /// As much of its start as vars settle, which is at least `s3://bucket/` or a first folder.
    target: Text,
    has_agent: bool,
}

impl Destination {
    fn new(mut text: Text, has_agent: bool) -> Result<Self, Flaw> {
        let mut settled: Vec<Part> =
            text.0.iter().take_while(|part| part.is_settled()).cloned().collect();
        let outline: String = settled
            .iter()
            .map(|part| if let Part::Literal(literal) = part { literal } else { "x" })
            .collect();
        let starts_with_value = matches!(text.0.first(), Some(Part::Hole(_)));
        let (is_url, path) =
            outline.split_once("://").map_or((false, &*outline), |(_, path)| (true, path));
        let is_closed = path.contains('/') || !is_url && has_agent && path.contains('\\');
        if !is_closed && settled.len() < text.0.len() {
            let start = if has_agent && !is_url { "first folder" } else { "bucket" };
            return Err(Flaw::new(format!("the {start} can depend only on `vars`")).help(
                "write it out or take it from `vars`, and put a `/` after it, so that publish can check it",
            ));
        }
        if !starts_with_value {
            is_folder(&outline, has_agent).map_err(|cause| {
                Flaw::new(cause).help(
                    "write it like `s3://my-bucket/mail`; or like `/srv/mail`, with `agent: NAME` at the top of the file",
                )
            })?;
        }
        if !is_closed {
            settled.push(Part::Literal("/".into()));
            text.0.clone_from(&settled);
        }
        Ok(Destination { text, target: Text(settled), has_agent })
    }

    fn render(&self, renderer: &Renderer<'_>) -> Result<String, EvalError> {
        let start = into_text(renderer.typed(&self.target)?);
        let is_folder = is_folder(&start, self.has_agent).map_err(EvalError::new)?;
        let mut to = String::new();
        for part in &self.text.0 {
            match (renderer.part(part)?, part) {
                (Value::Null, Part::Hole(expr)) => {
                    return Err(expr.error("it gives null, which cannot be part of `to`"));
                }
                (value, _) if part.is_settled() => to += &into_text(value),
                (value, _) if is_folder => to += &folder_name(&into_text(value)),
                (value, _) => to += &segment(&into_text(value)),
            }
        }
        // A var that is the whole prefix may bring its own closing slash.
        if to.ends_with("//") || is_folder && to.ends_with("\\/") {
            to.pop();
        }
        Ok(to)
    }
}

/// Whether the settled start of `to` is a usable folder, rather than a usable bucket.
fn is_folder(start: &str, has_agent: bool) -> Result<bool, &'static str> {
    let looks_remote =
        start.contains("://") || start.get(..3).is_some_and(|it| it.eq_ignore_ascii_case("s3:"));
    match start.strip_prefix(SCHEME) {
        Some(path) => check_bucket(path).map(|()| false),
        None if looks_remote => Err("`to` must start with `s3://`, or be a folder"),
        None if !has_agent => Err("saving to a folder needs an agent, and the workflow names none"),
        None if start.trim_matches(SEPARATORS).is_empty() => {
            Err("`to` must start with a folder that is written out or comes from `vars`")
        }
        None => Ok(true),
    }
}

fn check_bucket(path: &str) -> Result<(), &'static str> {
    let bucket = path.split('/').next().unwrap_or_default();
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.' || c == '-';
    match (1..=63).contains(&bucket.len()) && bucket.chars().all(allowed) {
        true => Ok(()),
        false => Err("the bucket in `to` must be up to 63 lower-case letters, digits, `.` and `-`"),
    }
}

/// One segment of a path, also when the bucket is copied to a disk.
fn segment(value: &str) -> String {
    let value = &value[..value.floor_char_boundary(MAX_SEGMENT_BYTES)];
    if value.chars().all(|c| c == '.' || c.is_whitespace()) {
        return "_".into();
    }
    value.replace(|c: char| SEPARATORS.contains(&c) || c.is_control(), "_")
}

/// A segment that Windows too takes as a plain name, since the agent's system is not known here.
fn folder_name(value: &str) -> String {
    let mut name = segment(value).replace([':', '*', '?', '"', '<', '>', '|'], "_");
    if name.ends_with(['.', ' ']) {
        name.replace_range(name.len() - 1.., "_");
    }
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    let is_port = matches!(stem.as_bytes(), [b'C', b'O', b'M', digit] | [b'L', b'P', b'T', digit] if digit.is_ascii_digit());
    if is_port || matches!(stem.as_str(), "CON" | "PRN" | "AUX" | "NUL") {
        name.insert(0, '_');
    }
    name
}
