//! Says what a publish changes, for people to read.
//!
//! Files are compared as data, so a change shows under each trigger or step that it affects,
//! whatever the layout and through any YAML alias.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;
use similar::utils::diff_slices;
use similar::{Algorithm, ChangeTag};

use crate::problem::shortened;
use crate::yaml::as_written;

/// Past this many lines, each further part that changes gets one line.
const MAX_LINES: usize = 200;
const STEP: &str = "step";
const MAX_PATH_BYTES: usize = 200;
/// A diff's work can grow with the square of its lines, so longer parts are compared in pieces.
const COMPARED_AT_ONCE: usize = 2000;

/// A trigger, a checkpoint, a step, or the rest of the file.
struct Part {
    title: String,
    /// One `path: value` for each setting.
    lines: Vec<String>,
}

impl Part {
    fn new(title: String, settings: &Value) -> Self {
        let mut lines = Vec::new();
        flatten("", settings, &mut lines);
        Self { title, lines }
    }
}

fn parts(source: &str) -> Vec<Part> {
    let Some(Value::Object(mut rest)) = as_written(source) else {
        return Vec::new();
    };
    let mut parts = Vec::new();
    for (key, kind) in [("triggers", "trigger"), ("checkpoints", "checkpoint")] {
        let listeners = rest.shift_remove(key).unwrap_or_default();
        let part = |(name, settings)| Part::new(format!("{kind} `{name}`"), settings);
        parts.extend(listeners.as_object().into_iter().flatten().map(part));
    }
    if let Some(Value::Array(steps)) = rest.shift_remove("steps") {
        for mut settings in steps {
            let name = settings.as_object_mut().and_then(|settings| settings.shift_remove("name"));
            let name = name.unwrap_or_default().to_string();
            parts.push(Part::new(format!("{STEP} `{}`", name.trim_matches('"')), &settings));
        }
    }
    parts.insert(0, Part::new("workflow".to_owned(), &Value::Object(rest)));
    parts
}

/// In quotes only where bare text would read as something else.
fn shown(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.trim() == text && serde_json::from_str::<Value>(text).is_err();
    if is_plain { text.to_owned() } else { Value::from(text).to_string() }
}

fn flatten(path: &str, value: &Value, lines: &mut Vec<String>) {
    let within = |step: &str| match format!("{path}{step}") {
        long if long.len() > MAX_PATH_BYTES => {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&long);
            format!("{}{hash:x}", shortened(&long, MAX_PATH_BYTES / 2))
        }
        short => short,
    };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (name, field) in fields {
                let dot = if path.is_empty() { "" } else { "." };
                let is_word = name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
                let step = if is_word { format!("{dot}{name}") } else { format!("[{name:?}]") };
                flatten(&within(&step), field, lines);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                // Plain items go unnumbered, so that inserting one changes one line.
                let is_nested = item.is_object() || item.is_array();
                let step = if is_nested { format!("[{position}]") } else { "[]".to_owned() };
                flatten(&within(&step), item, lines);
            }
        }
        Value::String(text) if text.contains('\n') => {
            lines.extend(text.split('\n').map(|line| format!("{path}| {line}")));
        }
        Value::String(text) => lines.push(format!("{path}: {}", shown(text))),
        other => lines.push(format!("{path}: {other}")),
    }
}

/// The lines that go and come, in order.
fn diff(was: &[String], is: &[String]) -> Vec<(ChangeTag, String)> {
    let (mut olds, mut news) = (was.chunks(COMPARED_AT_ONCE), is.chunks(COMPARED_AT_ONCE));
    let mut changed = Vec::new();
    for _ in 0..olds.len().max(news.len()) {
        let (old, new) = (olds.next().unwrap_or_default(), news.next().unwrap_or_default());
        for (tag, lines) in diff_slices(Algorithm::Myers, old, new) {
            let differing = lines.iter().filter(|_| tag != ChangeTag::Equal);
            changed.extend(differing.map(|line| (tag, line.clone())));
        }
    }
    changed
}

fn moved_steps(was: &[Part], is: &[Part]) -> Vec<String> {
    let [was, is] = [was, is].map(|parts| {
        let titles = parts.iter().map(|part| part.title.clone());
        titles.filter(|title| title.starts_with(STEP)).collect::<Vec<_>>()
    });
    let arrivals = diff(&was, &is).into_iter().filter(|(tag, _)| *tag == ChangeTag::Insert);
    let moved = arrivals.map(|(_, step)| step).filter(|step| was.contains(step));
    let describe = |step: String| match is.windows(2).find(|pair| pair[1] == step) {
        Some(pair) => format!("moves {step} to after {}", pair[0]),
        None => format!("moves {step} to the start"),
    };
    moved.map(describe).collect()
}

/// The parts that come, go and move, then each part's settings that differ. Never empty.
///
/// Both texts are those of valid workflow files.
pub fn changes(old: Option<&str>, new: &str) -> Vec<String> {
    let is = parts(new);
    let Some(old) = old else {
        return is.iter().skip(1).map(|part| format!("adds {}", part.title)).collect();
    };
    let was = parts(old);
    let moved = moved_steps(&was, &is);
    let mut was: BTreeMap<_, _> = was.into_iter().map(|it| (it.title, it.lines)).collect();
    let (mut changes, mut details) = (Vec::new(), Vec::new());
    for Part { title, lines } in &is {
        let earlier = was.remove(title);
        changes.extend(earlier.is_none().then(|| format!("adds {title}")));
        let differences = diff(&earlier.unwrap_or_default(), lines);
        let listed = differences.len().min(MAX_LINES.saturating_sub(details.len()));
        let line = |(tag, line): &(ChangeTag, String)| format!("{title}: {tag} {line}");
        details.extend(differences[..listed].iter().map(line));
        if let unlisted @ 1.. = differences.len() - listed {
            details.push(format!("{title}: more lines differ ({unlisted})"));
        }
    }
    changes.extend(was.keys().map(|title| format!("removes {title}")));
    changes.extend(moved);
    changes.extend(details);
    if changes.is_empty() {
        changes.push("changes only comments or layout".to_owned());
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(old: &str, new: &str) -> Vec<String> {
        let file = |rest| format!("name: w\ntriggers: {{in: {{webhook: {{}}}}}}\n{rest}");
        changes(Some(&file(old)), &file(new))
    }

    #[test]
    fn a_line_that_moves_shows_under_both_steps() {
        let steps = |undo: &str, alert: &str, word: &str| {
            format!("steps:\n- name: undo\n{undo}  log: a\n- name: alert\n{alert}  log: {word}")
        };
        let guard = "  if: event.broken\n";
        assert_eq!(
            between(&steps(guard, "", "b"), &steps("", guard, "c")),
            [
                "step `undo`: - if: event.broken",
                "step `alert`: - log: b",
                "step `alert`: + if: event.broken",
                "step `alert`: + log: c",
            ]
        );
    }

    #[test]
    fn steps_that_come_go_and_move_are_named() {
        let steps = |names: &str| {
            let steps = names.chars().map(|name| format!("{{name: {name}, log: x}}"));
            format!("steps: [{}]", steps.collect::<Vec<_>>().join(", "))
        };
        assert_eq!(between(&steps("abc"), &steps("bca")), ["moves step `a` to after step `c`"]);
        let replaced = ["adds step `c`", "removes step `b`", "step `c`: + log: x"];
        assert_eq!(between(&steps("ab"), &steps("ac")), replaced);
    }

    #[test]
    fn layout_hides_nothing_and_is_no_change_itself() {
        let long = "x".repeat(500);
        let steps =
            |end| format!("steps: [{{name: a, log: &text {long}{end}}}, {{name: b, log: *text}}]");
        let changes = between(&steps(1), &steps(2));
        assert_eq!(changes.len(), 4);
        assert_eq!(changes[3], format!("step `b`: + log: {long}2"));

        let body = |n| {
            format!("steps: [{{name: a, http: {{url: 'https://a.example', body: {{n: {n}}}}}}}]")
        };
        let retyped = ["step `a`: - http.body.n: 1", r#"step `a`: + http.body.n: "1""#];
        assert_eq!(between(&body("1"), &body("'1'")), retyped);
        assert_eq!(
            between(&body("1"), &(body(" 1") + " # why")),
            ["changes only comments or layout"]
        );
    }

    #[test]
    fn a_long_diff_still_names_every_part() {
        let steps = |n: usize| {
            let text: Vec<_> = (n..n + 300).map(|line| line.to_string()).collect();
            format!("steps: [{{name: a, log: \"{}\"}}, {{name: b, log: x{n}}}]", text.join("\\n"))
        };
        let changes = between(&steps(0), &steps(1000));
        let rest = ["step `a`: more lines differ (400)", "step `b`: more lines differ (2)"];
        assert_eq!(changes[MAX_LINES..], rest);
    }
}
