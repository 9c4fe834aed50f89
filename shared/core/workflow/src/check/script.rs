//! Reads a `script`, and finds what it may read from the words in it.

use std::sync::LazyLock;

use regex::Regex;

use super::Checker;
use super::fields::Field;
use super::references::{Context, Stage};
use crate::Script;
use crate::problem::Flaw;

/// Finds a script's first syntax error.
pub type ScriptCheck = fn(&str) -> Result<(), ScriptMistake>;

pub struct ScriptMistake {
    pub message: String,
    /// In bytes, from the start of the script.
    pub offset: usize,
}

const VARIABLES: [&str; 10] =
    ["event", "events", "steps", "inputs", "vars", "trigger", "run", "item", "error", "request"];

/// A word, and the field that follows it if that is written out.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z0-9_$]+)(?:\??\.([A-Za-z0-9_$]+)|\[['"]([a-z0-9_-]+)['"]\])?"#)
        .expect("it is a pattern")
});

impl Checker<'_> {
    pub(super) fn script(&mut self, field: Field<'_>, context: Context) -> Option<Script> {
        let source = self.text(field)?;
        if let Some(Err(mistake)) = self.catalogue.script_check.map(|check| check(source)) {
            let help = match source.contains("{{") {
                true => "a script has no templates: write `event.id`, without `{{ }}`",
                false => {
                    "it is the body of a JavaScript function, such as `return event.total * 2`"
                }
            };
            let flaw = Flaw::new(format!("the script is not valid: {}", mistake.message));
            return self.report(field, flaw.help(help).at(mistake.offset));
        }
        let (mut script, mut returns) =
            (Script { source: source.into(), variables: Vec::new(), may_vary: false }, false);
        for found in WORD.captures_iter(source) {
            let (word, member) = (&found[1], found.get(2).or(found.get(3)));
            returns |= word == "return";
            script.may_vary |= matches!(word, "Date" | "Math" | "random");
            let is_known = match word {
                "item" => matches!(context.stage, Stage::Step { has_item: true, .. }),
                "error" => self.is_in_handler,
                _ => true,
            };
            let Some(variable) = VARIABLES.into_iter().find(|it| is_known && *it == word) else {
                continue;
            };
            if !script.variables.contains(&variable) {
                script.variables.push(variable);
            }
            let step =
                member.filter(|it| variable == "steps" && self.steps.contains_key(it.as_str()));
            if let Some(step) = step
                && let Some((message, help)) = self.why_unreadable(step.as_str())
            {
                return self.report(field, Flaw::new(message).help(help).at(step.start()));
            }
            self.note_script_read(
                variable,
                step.or(member.filter(|_| variable != "steps")).map(|it| it.as_str()),
            );
        }
        if !returns {
            self.warn_at(field, "the script has no `return`, so its output is null");
        }
        Some(script)
    }

    fn note_script_read(&mut self, variable: &str, member: Option<&str>) {
        let member = match variable {
            "steps" => {
                self.note_step_read(member);
                member
            }
            "vars" => {
                self.reads_any_var |= member.is_none();
                self.vars.extend(member.map(String::from));
                None
            }
            // To read all of the query would have its credentials stored.
            "request" => Some("headers"),
            "run" => member.or(Some("id")),
            _ => None,
        };
        self.reads.insert([variable].into_iter().chain(member).map(String::from).collect());
    }
}
