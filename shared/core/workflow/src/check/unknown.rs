//! Finds the likely cure for a key that is misspelt, misplaced or without a value.

use super::fields::Field;
use crate::Request;
use crate::catalogue::{Argument, ArgumentType, Catalogue, Operation};
use crate::problem::{Flaw, closest, quoted, suggestion};

/// Whether values of this key tend to start with `#`, which YAML takes for a comment.
pub(super) fn may_start_a_comment(catalogue: &Catalogue, key: &str) -> bool {
    let filters = catalogue.events().flat_map(|event| &event.filters);
    let mut all = catalogue.operations().flat_map(|it| &it.arguments).chain(filters);
    all.any(|argument| argument.name == key && argument.example.starts_with("\"#"))
}

pub(super) fn section_name(kind: &str) -> String {
    match kind {
        "workflow" | "trigger" | "checkpoint" | "step" | "request" | "input" | "bucket"
        | "webhook" | "poll" => kind.into(),
        Request::KIND | "polled_request" => "request".into(),
        "bus_events" => "`eventbridge` section".into(),
        "Schedule" | "ScheduleDays" => "schedule".into(),
        _ => format!("`{kind}` section"),
    }
}

pub(super) fn unknown_key(catalogue: &Catalogue, section: Field, kind: &str, key: &str) -> Flaw {
    let misplaced = |why: &str, help: &str| {
        Flaw::new(format!("`{key}` does not work on a {kind}: {why}")).help(help)
    };
    match (kind, key) {
        ("app", _) if catalogue.events().flat_map(|it| &it.filters).any(|it| it.name == key) => {
            Flaw::new(format!("`{key}` is a filter")).help("move it inside `filter`")
        }
        ("step", "agent") => misplaced("a run holds one agent", "move it to the top of the file"),
        ("checkpoint", "bucket" | "overlap" | "inputs") => {
            misplaced("it resumes runs and starts none", "move it to a trigger")
        }
        ("checkpoint", "manual") => misplaced("nothing would resume the run", "use `webhook: {}`"),
        ("trigger", "link") => {
            misplaced("it resumes a run that has sent it", "move it to `checkpoints`")
        }
        ("step", "on_failure" | "cancel_on") => {
            misplaced("it is for the whole run", "move it to the top of the file")
        }
        ("trigger", "key") => misplaced(
            "only checkpoints have one",
            "use `id` to drop repeats, or the `key` of `overlap` or `bucket`",
        ),
        _ => Flaw::new(format!("unknown key {} in the {}", quoted(key), section_name(kind)))
            .help(cure(catalogue, section, kind, key)),
    }
}

fn cure(catalogue: &Catalogue, section: Field<'_>, kind: &str, key: &str) -> String {
    let (known, has_key) = (catalogue.keys(kind), |of: &&str| catalogue.keys(of).contains(&key));
    let has_connection =
        |it: &&Operation| it.arguments.iter().any(|it| it.kind == ArgumentType::Connection);
    let connected = catalogue.operations().filter(has_connection).map(Operation::definition);
    let arguments = catalogue.operations().flat_map(|it| &it.arguments);
    let sections = arguments.filter(|it| it.kind == ArgumentType::Section);
    let written = ["poll", "app", "file", "hotkey"].into_iter().chain(connected);
    let inner = written
        .filter(|inner| section.value.get(inner).is_some())
        .chain(["webhook", "Schedule", "hmac", Request::KIND, "wait"])
        .chain(sections.map(Argument::definition))
        .filter(|inner| known.iter().any(|known| known.eq_ignore_ascii_case(inner)))
        .find(has_key);
    let is_this = |it: &Operation| it.definition() == kind;
    let outer = match kind {
        "webhook" | "manual" | "Schedule" | "poll" | "app" | "bus_events" | "file" | "hotkey" => {
            Some("trigger")
        }
        // `enrich` takes a plain request too, so it is not known what holds one.
        "request" => None,
        _ if catalogue.sources().any(is_this) => Some("poll"),
        _ => catalogue
            .actions()
            .any(|it| is_this(it) && !it.capabilities.needs_aws)
            .then_some("step"),
    };
    let meant = catalogue.operations().find(|it| it.synonyms.iter().any(|word| word == key));
    let synonym = match key {
        "if" | "filter" | "condition" if kind != "step" => "when",
        "when" | "condition" => "if",
        "on" => "triggers",
        "concurrency" if kind != "step" => "overlap",
        "batch" | "debounce" => "bucket",
        "interval" if kind == "poll" => "every",
        "retries" => "retry",
        _ => meant.map_or(key, |operation| &operation.name),
    };
    match (inner, outer.filter(has_key), closest(synonym, known.clone())) {
        (Some(inner), ..) => format!("move it inside `{}`", inner.to_lowercase()),
        (_, Some(outer), _) => format!("it is a key of the {outer}: move it out one level"),
        (.., Some(meant)) => format!("did you mean `{meant}`?"),
        _ => suggestion(key, known),
    }
}
