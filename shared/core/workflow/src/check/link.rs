//! Reads a checkpoint whose events are clicks on a run's own links.

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section};
use crate::problem::{Flaw, quoted};
use crate::{Expr, SourceKind};

const MAX_CHOICES: usize = 20;

impl Checker<'_> {
    /// Notes the choices as they are written, so that a mistake in one is reported only once.
    pub(super) fn declare_link(&mut self, checkpoint: Field<'_>) {
        let Some(link) = checkpoint.children().find(|field| field.name == "link") else { return };
        let choices = link.children().filter(|field| field.name == "choices");
        let choices = choices.flat_map(|field| field.elements().unwrap_or_else(|| vec![field]));
        let choices = choices.filter_map(Field::text).map(String::from).collect();
        self.link_choices.insert(checkpoint.name.into(), choices);
    }

    pub(super) fn link(&mut self, field: Field<'_>) -> Option<SourceKind> {
        let fields = self.section(field, "link")?;
        let field = self.required(&fields, "choices", "choices: [approve, reject]")?;
        let written = self.words(field);
        if let Some((extra, _)) = written.get(MAX_CHOICES) {
            return self
                .report(*extra, Flaw::new(format!("a link has at most {MAX_CHOICES} choices")));
        }
        let choice = |(position, (element, word)): (usize, &(Field<'_>, &str))| {
            if written[..position].iter().any(|(_, earlier)| earlier == word) {
                let flaw = Flaw::new(format!("the choice {} is listed twice", quoted(word)));
                return self.report(*element, flaw.help("remove one"));
            }
            self.name(*element)
        };
        all(written.iter().enumerate().map(choice)).map(|choices| SourceKind::Link { choices })
    }

    /// A click is known by its run, which the engine puts in its `request`.
    pub(super) fn link_key(&mut self, checkpoint: &Section<'_>) -> Option<Expr> {
        let settled = [
            "key",
            "id",
            "modified",
            "remember",
            "items",
            "when",
            "select",
            "enrich",
            "max_payload",
        ];
        for field in checkpoint.each(&settled) {
            let flaw = Flaw::new(format!("`{}` does not work with `link`", field.name));
            self.report_key::<()>(field, flaw.help("remove it: a link resumes its own run, once"));
        }
        self.compiler.compile("request.run").ok()
    }
}
