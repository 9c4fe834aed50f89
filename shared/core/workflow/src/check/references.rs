//! Checks that what an expression reads exists where the expression is written.

use std::collections::BTreeSet;

use super::Checker;
use super::fields::is_setting_name;
use crate::Expr;
use crate::expr::without_strings;
use crate::problem::{Flaw, closest, quoted, suggestion};

const VARIABLES: [&str; 15] = [
    "event", "events", "request", "inputs", "trigger", "run", "steps", "vars", "item", "secrets",
    "poll", "response", "result", "error", "links",
];
const ERROR_FIELDS: [&str; 4] = ["step", "message", "status", "body"];
const TRIGGER_FIELDS: [&str; 3] = ["name", "title", "kind"];
const RUN_FIELDS: [&str; 5] = ["id", "workflow", "version", "started_by", "others"];
const REQUEST_FIELDS: [&str; 5] = ["headers", "query", "method", "body", "text"];
const POLL_FIELDS: [&str; 5] = ["since", "now", "since_unix", "latest", "cursor"];
const RESPONSE_FIELDS: [&str; 3] = ["status", "headers", "body"];

/// Where an expression is written, which decides what it may read.
#[derive(Clone, Copy)]
pub struct Context {
    pub(super) stage: Stage,
    pub(super) takes_secrets: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// Before there is a run.
    Trigger {
        has_request: bool,
    },
    Step {
        has_item: bool,
        part: StepPart,
    },
    /// What an action calls, which must be known at publish.
    Target,
    /// Before there is an event. Only `next` and `fail_when` have a response.
    Poll {
        has_response: bool,
    },
    /// A name or a filter in a polled source, which is the same at every check.
    Setting,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StepPart {
    /// What it sends to another service, and no record keeps.
    Message,
    /// Its `output`.
    Output,
    Other,
}

/// How a step stands to the one that is being checked.
#[derive(Clone, PartialEq)]
pub(super) enum Standing {
    /// It comes later, or holds that one.
    Unfinished,
    Finished,
    /// It is in another branch of this `parallel`.
    Beside(String),
    /// It ran for each item of this loop.
    Within(String),
}

impl Context {
    pub(super) const TARGET: Context = Context { stage: Stage::Target, takes_secrets: false };
    pub(super) const POLL: Context =
        Context { stage: Stage::Poll { has_response: false }, takes_secrets: false };
    pub(super) const NEXT_PAGE: Context =
        Context { stage: Stage::Poll { has_response: true }, takes_secrets: false };
    pub(super) const SETTING: Context = Context { stage: Stage::Setting, takes_secrets: false };

    pub(super) fn trigger(has_request: bool) -> Self {
        Context { stage: Stage::Trigger { has_request }, takes_secrets: false }
    }

    pub(super) fn step(has_item: bool, part: StepPart) -> Self {
        Context { stage: Stage::Step { has_item, part }, takes_secrets: false }
    }

    /// For a value that goes only where the file says, and that no record keeps.
    pub fn with_secrets(self) -> Self {
        Context { takes_secrets: true, ..self }
    }
}

impl Checker<'_> {
    /// Notes what `expr` reads, and gives a flaw for each reference to nothing.
    pub(super) fn references(&mut self, expr: &Expr, context: Context) -> Vec<Flaw> {
        let mut flaws = Vec::new();
        let mut seen = BTreeSet::new();
        for path in expr.reads().iter().filter(|path| seen.insert(*path)) {
            let words: Vec<&str> = path.iter().map(String::as_str).collect();
            match (self.reference(expr, &words, context), words.as_slice()) {
                (Err(flaw), _) => flaws.push(flaw),
                (Ok(()), ["vars", name, ..]) => drop(self.vars.insert((*name).into())),
                (Ok(()), ["secrets", name, ..]) => drop(self.secrets.insert((*name).into())),
                (Ok(()), ["links", ..]) => self.links.extend(expr.bare_link()),
                (Ok(()), ["steps", rest @ ..]) => self.note_step_read(rest.first().copied()),
                (Ok(()), _) => {}
            }
            self.reads.insert(path.clone());
        }
        // `steps.a-b` reads as a subtraction, whose flaws would only mislead.
        match flaws.first().and_then(|_| hyphenated_field(expr.source())) {
            Some(flaw) => vec![flaw],
            None => flaws,
        }
    }

    fn reference(&self, expr: &Expr, path: &[&str], context: Context) -> Result<(), Flaw> {
        let variable = path[0];
        let start = || find_word(expr.source(), variable, path.get(1).copied());
        let here = |message: String, help: &str| Err(Flaw::new(message).help(help).at(start()));
        let unknown = |field: &str, message: String, help: String| {
            let start = start();
            let after = start + variable.len();
            let within = expr.source().get(after..).and_then(|rest| rest.find(field));
            let at = within.map_or(start, |at| after + at);
            Err(Flaw::new(message).help(help).at(at))
        };
        let one_of = |field: &str, known: &[&str]| match known.contains(&field) {
            true => Ok(()),
            false => unknown(
                field,
                format!("`{variable}` has no field {}", quoted(field)),
                suggestion(field, known.iter().copied()),
            ),
        };
        let lower_case_header = |name: &str| {
            if !name.contains(|c: char| c.is_ascii_uppercase()) {
                return Ok(());
            }
            let mended = format!("{variable}.headers['{}']", name.to_ascii_lowercase());
            let message = format!("the names in `{variable}.headers` are in lower case");
            unknown(name, message, format!("write {}", quoted(&mended)))
        };
        match (path, context.stage) {
            _ if !VARIABLES.contains(&variable) => {
                here(format!("unknown name {}", quoted(variable)), &unknown_name_cure(expr, path))
            }
            (["secrets", ..], _) if !context.takes_secrets => here(
                "a secret can be used only in an HTTP request, or in a command's `env`".into(),
                "for a setting that is not secret, use `vars`",
            ),
            (["secrets", ..], _) if expr.bare_secret().is_none() => here(
                "a secret cannot be part of a larger expression".into(),
                "write it bare, with any text around it: `Bearer {{ secrets.TOKEN }}`",
            ),
            (["vars"], _) => here(
                "`vars` must be followed by a name".into(),
                "write `vars.NAME`, so that publish can check it",
            ),
            (["vars" | "secrets", name, ..], _) if !is_setting_name(name) => unknown(
                name,
                format!("{} is not a valid name", quoted(name)),
                "use letters, digits, `_`, `-` and `.`".into(),
            ),
            (["vars" | "secrets", ..], _) => Ok(()),
            (_, Stage::Target) => here(
                format!("what an action calls cannot depend on `{variable}`"),
                "write its ARN or use `vars`, so that publish can check it; choose among several with `if`",
            ),
            (_, Stage::Setting) => here(
                format!("a source's names and filters cannot depend on `{variable}`"),
                "write it out, or use `vars`",
            ),
            (["poll"], Stage::Poll { .. }) | (["response"], Stage::Poll { has_response: true }) => {
                Ok(())
            }
            (["poll", field, ..], Stage::Poll { .. }) => one_of(field, &POLL_FIELDS),
            (["response", "headers", name, ..], Stage::Poll { has_response: true }) => {
                lower_case_header(name)
            }
            (["response", field, ..], Stage::Poll { has_response: true }) => {
                one_of(field, &RESPONSE_FIELDS)
            }
            (["response", ..], _) => here(
                "`response` is known only in a poll's `next` and `fail_when`".into(),
                "an item of a poll is `event`, and the answer to a step is `steps.NAME`",
            ),
            (["poll", ..], _) => here(
                "`poll` is known only in a poll's request, query, `next` and `fail_when`".into(),
                "use `event`",
            ),
            (_, Stage::Poll { .. }) => here(
                format!("`{variable}` is not known while a poll reads its source"),
                "there are `poll` and `vars`, and in `next` and `fail_when` also `response`",
            ),
            (["events" | "run" | "steps" | "item" | "links", ..], Stage::Trigger { .. }) => here(
                format!("`{variable}` is known only in steps"),
                "before a run starts there are `event`, `request`, `trigger`, `inputs` and `vars`",
            ),
            (["result", ..], Stage::Step { part: StepPart::Output, .. }) => Ok(()),
            (["result", ..], _) => here(
                "`result` is known only in a step's `output`".into(),
                "an earlier step's output is `steps.NAME`, and a field of the event `event.result`",
            ),
            (["error", ..], _) if !self.is_in_handler => here(
                "`error` is known only in the steps of `on_failure`".into(),
                "after a step with `on_error: continue`, read `steps.NAME.error`",
            ),
            (["error", field, ..], _) => one_of(field, &ERROR_FIELDS),
            (["links", name, ..], _) if !self.link_choices.contains_key(*name) => unknown(
                name,
                format!("no checkpoint named {} has `link` as its source", quoted(name)),
                match self.link_choices.is_empty() {
                    true => {
                        "add one, such as `decision: {link: {choices: [approve, reject]}}`".into()
                    }
                    false => self.cure(name, self.link_choices.keys()),
                },
            ),
            (["links", name, choice, ..], _)
                if !self.link_choices[*name].iter().any(|it| it == choice) =>
            {
                let message = format!("the link {} has no choice {}", quoted(name), quoted(choice));
                unknown(choice, message, self.cure(choice, &self.link_choices[*name]))
            }
            (["links", ..], _) if expr.bare_link().is_none() => here(
                "a link cannot be part of a larger expression".into(),
                "write it bare, with any text around it: `Yes: {{ links.NAME.CHOICE }}`",
            ),
            (["links", ..], Stage::Step { part: StepPart::Message, .. }) => Ok(()),
            (["links", ..], _) => here(
                "a link cannot be used here, where the run's record would keep it".into(),
                "send it with a step such as `email`, `slack` or `http`",
            ),
            (["item", ..], Stage::Step { has_item: false, .. }) => here(
                "`item` is known only in the action of a step with `for_each`".into(),
                "use `event`; to leave items out, filter the list: `for_each: event.lines.filter(l, l.count > 0)`",
            ),
            (["request", ..], Stage::Trigger { has_request: false }) => {
                here("only a webhook has a `request`".into(), "use `event`")
            }
            (["request", "body", ..], Stage::Step { .. }) => here(
                "`request.body` is known only in a trigger's expressions".into(),
                "use `event`",
            ),
            (["request", "headers", name, ..], _) => lower_case_header(name),
            (["request", field, ..], _) => one_of(field, &REQUEST_FIELDS),
            (["trigger", field, ..], _) => one_of(field, &TRIGGER_FIELDS),
            (["run", field, ..], _) => one_of(field, &RUN_FIELDS),
            (["inputs", name, ..], _)
                if !self.inputs.is_empty() && !self.inputs.contains_key(*name) =>
            {
                unknown(
                    name,
                    format!("the workflow declares no input {}", quoted(name)),
                    self.cure(name, self.inputs.keys()),
                )
            }
            (["steps", name, ..], _) => match self.why_unreadable(name) {
                Some((message, help)) => unknown(name, message, help),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Why the step that is being checked cannot read this one's output, and the cure.
    pub(super) fn why_unreadable(&self, step: &str) -> Option<(String, String)> {
        let name = quoted(step);
        Some(match self.steps.get(step) {
            Some(Standing::Finished) => return None,
            Some(Standing::Unfinished) => (
                format!("the step {name} has not run yet"),
                "a step can read only earlier steps".into(),
            ),
            Some(Standing::Beside(parallel)) => (
                format!(
                    "the step {name} is in another branch of `{parallel}`, and may not have run"
                ),
                format!("put the two in one `steps` group, or read it after `{parallel}`"),
            ),
            Some(Standing::Within(looped)) => (
                format!(
                    "the step {name} runs for each item of `{looped}`, so it has no one output"
                ),
                format!("read the list `steps.{looped}`; an `output` there chooses what it keeps"),
            ),
            None => (format!("no step is named {name}"), self.cure(step, self.finished_steps())),
        })
    }

    fn finished_steps(&self) -> impl Iterator<Item = &String> + Clone {
        self.steps.iter().filter(|(_, it)| **it == Standing::Finished).map(|(name, _)| name)
    }

    /// Without a name, it may read any step that has finished.
    pub(super) fn note_step_read(&mut self, step: Option<&str>) {
        let all = || self.finished_steps().cloned().collect();
        let read: Vec<_> = step.map_or_else(all, |step| vec![step.to_owned()]);
        self.steps_read.extend(read);
    }
}

fn unknown_name_cure(expr: &Expr, path: &[&str]) -> String {
    let word = crate::problem::shortened(path[0], 64);
    match (path[0], closest(path[0], VARIABLES)) {
        ("True" | "False" | "TRUE" | "FALSE", _) => format!("write `{}`", word.to_lowercase()),
        ("None" | "nil" | "undefined", _) => "write `null`".into(),
        ("uint", _) => "every integer has the type `int`".into(),
        (_, Some(variable)) if path.len() > 1 => format!("did you mean `{variable}`?"),
        _ if path.len() > 1 => format!("a field of the event is written `event.{word}`"),
        (_, Some(variable)) => {
            format!("did you mean `{variable}`? If it is text, put it in quotes: '{word}'")
        }
        // YAML would take off a single pair of quotes.
        _ if expr.is_word() => format!(
            "a field of the event is written `event.{word}`, and text goes in quotes: \"'{word}'\""
        ),
        _ => format!(
            "if it is text, put it in quotes: '{word}'; if it is a field, write `event.{word}`"
        ),
    }
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Where `word` stands as a name of its own, preferably with `field` right after it.
fn find_word(source: &str, word: &str, field: Option<&str>) -> usize {
    let code = without_strings(source);
    let mut places = code.match_indices(word).map(|(at, _)| at).filter(|at| {
        !code[..*at].ends_with(|c| in_word(c) || c == '.')
            && !code[at + word.len()..].starts_with(in_word)
    });
    let has_field = |at: &usize| {
        let rest = source[at + word.len()..].trim_start_matches(['.', '?', '[', '\'', '"']);
        field
            .and_then(|field| rest.strip_prefix(field))
            .is_some_and(|rest| !rest.starts_with(in_word))
    };
    places.clone().find(has_field).or_else(|| places.next()).unwrap_or(0)
}

/// The first field such as `.a-b` that is unlikely to be a subtraction, with how to write it.
fn hyphenated_field(source: &str) -> Option<Flaw> {
    let code = without_strings(source);
    code.match_indices('.').find_map(|(dot, _)| {
        let (before, rest) = (&code[..dot], &code[dot + 1..]);
        let field = &rest[..rest.find(|c| !in_word(c) && c != '-').unwrap_or(rest.len())];
        let (_, tail) = field.split_once('-').filter(|_| field.starts_with(char::is_alphabetic))?;
        let owner = before.rsplit(|c| !in_word(c) && c != '.').next().unwrap_or_default();
        let is_operand = !tail.starts_with(char::is_alphabetic)
            || rest[field.len()..].starts_with('.') && VARIABLES.contains(&tail);
        (!is_operand || matches!(owner, "steps" | "secrets")).then(|| {
            let flaw = Flaw::new(format!("the `-` in {} reads as a subtraction", quoted(field)));
            flaw.help(format!("write {}", quoted(&format!("{owner}['{field}']")))).at(dot + 1)
        })
    })
}
