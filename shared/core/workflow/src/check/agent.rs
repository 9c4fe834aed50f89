//! Reads the triggers that listen on an agent: file and hotkey.

use std::time::Duration;

use super::Checker;
use super::fields::{Field, Section};
use crate::problem::{Flaw, quoted};
use crate::{KeyCombo, SourceKind};

const DEFAULT_SETTLE: Duration = Duration::from_secs(2);

impl Checker<'_> {
    fn listening_agent(&mut self, fields: &Section<'_>) -> Option<String> {
        self.required(fields, "agent", "agent: local").and_then(|field| self.name(field))
    }

    pub(super) fn file(&mut self, field: Field<'_>) -> Option<SourceKind> {
        let fields = self.section(field, "file")?;
        let agent = self.listening_agent(&fields);
        let folder = self.required(&fields, "folder", "folder: /srv/inbox");
        let folder = self.setting(folder);
        let settle = fields.read("settle", |field| self.duration_or_zero(field));
        Some(SourceKind::File {
            pattern: fields.read("pattern", |field| self.name_pattern(field)),
            recursive: fields.read("recursive", |field| self.flag(field)).unwrap_or(false),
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

    pub(super) fn hotkey(&mut self, trigger: &str, field: Field<'_>) -> Option<SourceKind> {
        let fields = self.section(field, "hotkey")?;
        let agent = self.listening_agent(&fields);
        let field = self.required(&fields, "keys", "keys: Ctrl+Shift+F9")?;
        let keys = KeyCombo::parse(self.text(field)?);
        let (keys, agent) = (self.accept(field, keys)?, agent?);
        let holder = self.hotkeys.entry((agent.clone(), keys.clone())).or_insert(trigger.into());
        if holder != trigger {
            let message = format!("{} already has `{keys}` on the agent `{agent}`", quoted(holder));
            return self.report(field, Flaw::new(message).help("choose another combination"));
        }
        Some(SourceKind::Hotkey { agent, keys })
    }
}
