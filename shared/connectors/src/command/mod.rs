//! The `command` action. The run's agent does the work.
//!
//! Invariant: no event chooses the program, or changes the number of its arguments.

use serde_json::{Value, json};
use tripline_workflow::EvalError;
use tripline_workflow::syntax::{
    Binding, Checker, Context, Field, Flaw, Part, Renderer, Text, all, into_text,
};

describe!(checks: &[("command", check), ("command.env", environment)]);

/// After one of these, a shell takes a script.
const SCRIPT_FLAGS: [&str; 5] = ["-c", "-lc", "-ec", "/c", "-command"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "cmd", "powershell", "pwsh"];

fn check(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    if !checker.has_agent {
        let flaw = Flaw::new("`command` runs on an agent, and the workflow names none");
        checker.report_key::<()>(field, flaw.help("add `agent: NAME` at the top of the file"));
    }
    let elements = field.elements().unwrap_or_default();
    let Some((first, rest)) = elements.split_first() else {
        let flaw = Flaw::new("`command` must be a list of a program and its arguments");
        let help = "no shell splits it into words, so write it like `[gzip, \"{{ event.path }}\"]`";
        return checker.report(field, flaw.help(help));
    };
    let program = checker.filled_text(*first, context);
    let arguments = all(rest.iter().map(|element| checker.text_template(*element, context)));
    let (program, arguments) = (program?, arguments?);
    if !program.is_settled() {
        let flaw = Flaw::new("the program can depend only on `vars`");
        return checker.report(*first, flaw.help("choose among several with `if`"));
    }
    if lets_events_write_a_script(&program, &arguments) {
        checker.warn_at(field, "the shell will run a value from the event as code; pass it as an argument after the script");
    }
    let words = [vec![program.clone()], arguments].concat();
    Some(Binding::new(move |renderer| render(&words, renderer)).calling(program))
}

/// Gives each variable as pieces. A secret is only named, since the task is stored until it is done.
fn environment(checker: &mut Checker, field: Field, context: Context) -> Option<Binding> {
    if field.text().is_some() || field.elements().is_some() {
        return checker
            .report(field, Flaw::new("`env` must be a map").help("write it like `{REGION: eu}`"));
    }
    let variable = |entry: Field| {
        let name = entry.name;
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            let flaw =
                Flaw::new("a variable's name is letters, digits and `_`, and starts with no digit");
            return checker.report_key(entry, flaw.help("rename it"));
        }
        if name.to_ascii_uppercase().starts_with("TRIPLINE_") {
            let flaw = Flaw::new("names that start with `TRIPLINE_` are tripline's own");
            return checker.report_key(entry, flaw.help("rename it"));
        }
        Some((name.to_owned(), checker.text_template(entry, context.with_secrets())?))
    };
    let variables = all(field.children().map(variable))?;
    Some(Binding::new(move |renderer| {
        let pieces = |name: &str, text: &Text| -> Result<Value, EvalError> {
            let wrong = |cause| EvalError::new(format!("the command's variable {name} {cause}"));
            let piece = |part: &Part| match part {
                Part::Secret(secret) => Ok(json!({"secret": secret})),
                _ => Ok(json!({"text": one_word(renderer.part(part)?, false).map_err(wrong)?})),
            };
            text.0.iter().map(piece).collect()
        };
        variables.iter().map(|(name, text)| Ok((name.as_str(), pieces(name, text)?))).collect()
    }))
}

fn lets_events_write_a_script(program: &Text, arguments: &[Text]) -> bool {
    let lower = |text: &Text| text.literal().unwrap_or_default().to_ascii_lowercase();
    let path = lower(program);
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".exe");
    SHELLS.contains(&name)
        && arguments.array_windows().any(|[flag, script]| {
            SCRIPT_FLAGS.contains(&lower(flag).as_str()) && !script.is_settled()
        })
}

fn render(words: &[Text], renderer: &Renderer<'_>) -> Result<Value, EvalError> {
    let mut argv = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let word = one_word(renderer.typed(word)?, index == 0).map_err(|cause| {
            EvalError::new(match index {
                0 => format!("the command's program {cause}"),
                _ => format!("the command's argument {index} {cause}"),
            })
        })?;
        argv.push(word);
    }
    Ok(json!({"argv": argv}))
}

fn one_word(value: Value, is_program: bool) -> Result<String, &'static str> {
    match Some(value).filter(|value| !value.is_null()).map(into_text) {
        None => Err("is null"),
        Some(word) if word.is_empty() && is_program => Err("is empty"),
        Some(word) if word.contains('\0') => {
            Err("holds a NUL character, which no program can take")
        }
        Some(word) => Ok(word),
    }
}
