//! Reads what happens on an agent: file and hotkey triggers, and the `command` step.

use std::time::Duration;

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section};
use super::references::Place;
use crate::call::Callee;
use crate::command::Command;
use crate::problem::{Flaw, quoted};
use crate::template::Text;
use crate::{Call, Keys, Source};

const DEFAULT_SETTLE: Duration = Duration::from_secs(2);
/// After one of these, a shell takes a script.
const SCRIPT_FLAGS: [&str; 5] = ["-c", "-lc", "-ec", "/c", "-command"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "cmd", "powershell", "pwsh"];

impl Checker<'_> {
    fn listening_agent(&mut self, fields: &Section<'_>) -> Option<String> {
        self.required(fields, "agent", "agent: local").and_then(|field| self.name(field))
    }

    pub(super) fn file(&mut self, field: Field<'_>) -> Option<Source> {
        let fields = self.section(field, "file")?;
        let agent = self.listening_agent(&fields);
        let folder = self.required(&fields, "folder", "folder: /srv/inbox");
        let folder = self.setting(folder);
        let settle = fields.get("settle").and_then(|field| self.duration_or_zero(field));
        Some(Source::File {
            pattern: fields.get("pattern").and_then(|field| self.name_pattern(field)),
            recursive: fields.get("recursive").and_then(|field| self.flag(field)).unwrap_or(false),
            settle: settle.unwrap_or(DEFAULT_SETTLE),
            agent: agent?,
            folder: folder?.into(),
        })
    }

    fn name_pattern(&mut self, field: Field<'_>) -> Option<String> {
        let pattern = self.text(field)?;
        let flaw = if pattern.is_empty() {
            Flaw::new("`pattern` is empty").help("remove it to take every file")
        } else if pattern.contains("{{") {
            Flaw::new("`pattern` cannot hold a template").help("write it out, like \"*.csv\"")
        } else if pattern.contains(['/', '\\']) {
            Flaw::new("`pattern` is matched against a file's name, without its folder")
                .help("put the folder in `folder`, or use `recursive: true`")
        } else {
            return Some(pattern.into());
        };
        self.report(field, flaw)
    }

    pub(super) fn hotkey(&mut self, trigger: &str, field: Field<'_>) -> Option<Source> {
        let fields = self.section(field, "hotkey")?;
        let agent = self.listening_agent(&fields);
        let field = self.required(&fields, "keys", "keys: Ctrl+Shift+F9")?;
        let keys = Keys::parse(self.text(field)?);
        let (keys, agent) = (self.accept(field, keys)?, agent?);
        let holder = self.hotkeys.entry((agent.clone(), keys.clone())).or_insert(trigger.into());
        if holder != trigger {
            let message = format!("{} already has `{keys}` on the agent `{agent}`", quoted(holder));
            return self.report(field, Flaw::new(message).help("choose another combination"));
        }
        Some(Source::Hotkey { agent, keys })
    }

    pub(super) fn command(&mut self, field: Field<'_>, place: Place) -> Option<Call> {
        if !self.has_agent {
            let flaw = Flaw::new("`command` runs on an agent, and the workflow names none");
            self.report_key::<()>(field, flaw.help("add `agent: NAME` at the top of the file"));
        }
        let elements = field.elements().unwrap_or_default();
        let Some((first, rest)) = elements.split_first() else {
            let flaw = Flaw::new("`command` must be a list of a program and its arguments");
            let help =
                "no shell splits it into words, so write it like `[gzip, \"{{ event.path }}\"]`";
            return self.report(field, flaw.help(help));
        };
        let program = self.filled_text(*first, place);
        let arguments = all(rest.iter().map(|element| self.text_template(*element, place)));
        let (program, arguments) = (program?, arguments?);
        if !program.is_settled() {
            let flaw = Flaw::new("the program can depend only on `vars`");
            return self.report(*first, flaw.help("choose among several with `if`"));
        }
        if lets_events_write_a_script(&program, &arguments) {
            self.warn_at(field, "the shell will run a value from the event as code; pass it as an argument after the script");
        }
        let arguments = arguments.into_iter().map(Into::into).collect();
        Some(Call(Callee::Command(Command { program: program.into(), arguments })))
    }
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
