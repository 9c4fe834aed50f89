//! Reads a checkpoint whose events are clicks on a run's own links.

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section};
use crate::problem::{Flaw, quoted};
use crate::{Expr, SourceKind, Step, StepKind, each_step};

const MAX_CHOICES: usize = 20;

/// The steps that no `if` or `on` can skip.
fn certain(steps: &[Step]) -> Vec<&Step> {
    let steps = steps.iter().filter(|step| step.condition.is_none() && step.on.is_empty());
    steps.flat_map(|step| step.inner().map_or(vec![step], certain)).collect()
}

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

    /// Warns of a wait that no click can end.
    pub(super) fn review_links(&mut self, lists: [&[Step]; 2]) {
        let steps = || lists.into_iter().flat_map(each_step);
        for name in Vec::from_iter(self.link_choices.keys().cloned()) {
            let waits =
                |step: &&Step| matches!(&step.action, StepKind::Wait(it) if it.checkpoint == name);
            let mut sent = steps().filter_map(Step::call).flat_map(|call| call.links());
            if steps().any(|it| waits(&it)) && !sent.any(|link| link.checkpoint == name) {
                self.warn(format!(
                    "no step sends a link of `{name}`, so nobody can answer its `wait`"
                ));
            }
            if let Some(second) = certain(lists[0]).into_iter().filter(waits).nth(1) {
                self.warn(format!(
                    "`{name}` is answered once, so `{}` may wait in vain; give it a checkpoint of its own",
                    second.name
                ));
            }
        }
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
