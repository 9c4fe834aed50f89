//! Reads steps and their actions.

use std::time::Duration;

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section};
use super::references::Context;
use crate::problem::{Flaw, quoted};
use crate::{Catalogue, OnError, Retry, Step, StepKind, Wait};

const ON_ERROR: [(&str, OnError); 2] = [("fail", OnError::Fail), ("continue", OnError::Continue)];
const MAX_STEPS: usize = 200;
const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 86_400);

/// The keys of the actions, with those that every build can run first.
pub(crate) fn actions(catalogue: &Catalogue) -> Vec<&str> {
    let named = |needs_aws| {
        let chosen = catalogue.actions().filter(move |it| it.capabilities.needs_aws == needs_aws);
        chosen.map(|action| &*action.name)
    };
    named(false).chain(["log", "sleep", "wait", "end"]).chain(named(true)).collect()
}

impl Checker<'_> {
    pub(super) fn steps(&mut self, field: Field<'_>) -> Option<Vec<Step>> {
        let Some(elements) = field.elements() else {
            let flaw = Flaw::new("`steps` must be a list");
            return self.report(field, flaw.help("start each step with `- name: …`"));
        };
        if let Some(extra) = elements.get(MAX_STEPS) {
            let flaw =
                Flaw::new(format!("the workflow has more than the limit of {MAX_STEPS} steps"));
            return self
                .report(*extra, flaw.help("use `for_each`, or split it into several workflows"));
        }
        for (index, element) in elements.iter().enumerate() {
            if let Some(field) = element.children().find(|field| field.name == "name")
                && let Some(name) = field.text()
                && *self.steps.entry(name.into()).or_insert(index) != index
            {
                let flaw = Flaw::new(format!("two steps are named {}", quoted(name)));
                self.report::<()>(field, flaw.help("rename one of them"));
            }
        }
        let steps = all(elements
            .iter()
            .enumerate()
            .map(|(index, element)| self.step(Field { name: "step", ..*element }, index)))?;
        self.review_steps(&steps);
        Some(steps)
    }

    fn review_steps(&mut self, steps: &[Step]) {
        if steps.is_empty() {
            self.warn("the workflow has no steps, so its runs do nothing".into());
        }
        let always_ends = |step: &Step| {
            matches!(step.action, StepKind::End { .. })
                && step.on.is_empty()
                && step.condition.is_none()
        };
        if let Some([end, next]) = steps.array_windows().find(|[step, _]| always_ends(step)) {
            self.warn(format!(
                "the step `{}` never runs, because `{}` always ends the run; give that an `if`",
                next.name, end.name
            ));
        }
        let mut idle = self.checkpoints.clone();
        for step in steps {
            if let StepKind::Wait(wait) = &step.action {
                idle.shift_remove(&wait.checkpoint);
            }
        }
        for name in idle.into_keys() {
            self.warn(format!("no step waits for the checkpoint {}", quoted(&name)));
        }
    }

    fn step(&mut self, field: Field<'_>, index: usize) -> Option<Step> {
        let fields = self.section(field, "step")?;
        let name =
            self.required(&fields, "name", "name: notify").and_then(|field| self.name(field));
        let on = fields.get("on").map(|field| self.on(field)).unwrap_or_default();
        let once = Context::step(index, false);
        let condition = fields.read("if", |field| self.condition(field, once));
        let for_each = fields.read("for_each", |field| self.list_expr(field, once));
        let retry = fields.read("retry", |field| self.retry(field));

        let on_error =
            fields.read("on_error", |field| self.choice(field, &ON_ERROR)).unwrap_or_default();

        let action_field = self.exactly_one(&fields, "action", &actions(self.catalogue))?;
        let per_item = Context::step(index, fields.get("for_each").is_some());
        let action = self.action(&fields, action_field, per_item);
        let called = self.catalogue.actions().find(|it| it.name == action_field.name);
        let is_call = called.is_some();
        let timeout = fields.read("timeout", |field| match action_field.name {
            "wait" => None,
            _ if called.is_some_and(|it| !it.capabilities.long_running) => {
                self.call_timeout(field, once)
            }
            _ => self.duration(field),
        });
        let idle =
            [fields.get("retry"), fields.get("timeout").filter(|_| action_field.name != "wait")];
        for field in idle.into_iter().flatten().filter(|_| !is_call) {
            self.warn_at(
                field,
                &format!("`{}` has no effect on a `{}` step", field.name, action_field.name),
            );
        }
        Some(Step {
            name: name?,
            on,
            condition,
            for_each,
            retry,
            timeout: timeout.filter(|_| is_call),
            on_error,
            action: action?,
        })
    }

    fn on(&mut self, field: Field<'_>) -> Vec<String> {
        let mut names = Vec::new();
        for (element, name) in self.words(field) {
            if self.checkpoints.contains_key(name) {
                let flaw =
                    Flaw::new(format!("{} is a checkpoint, and `on` names triggers", quoted(name)));
                self.report::<()>(element, flaw.help("put the step after the `wait` for it"));
            } else if !self.triggers.contains(name) {
                let flaw = Flaw::new(format!("no trigger is named {}", quoted(name)));
                self.report::<()>(element, flaw.help(self.cure(name, &self.triggers)));
            }
            names.push(name.into());
        }
        names
    }

    fn retry(&mut self, field: Field<'_>) -> Option<Retry> {
        let fields = self.section(field, "retry")?;
        let attempts = fields.read("attempts", |field| self.count(field, 100));
        let delay = fields.read("delay", |field| self.duration_or_zero(field));
        let max_delay = fields.read("max_delay", |field| self.duration(field));
        let patience = fields.read("for", |field| self.duration_or_zero(field));
        let usual = Retry::default();
        let (delay, patience) = (delay.unwrap_or(usual.delay), patience.unwrap_or(usual.patience));
        Some(Retry { attempts, delay, max_delay, patience })
    }

    fn action(
        &mut self,
        step: &Section<'_>,
        field: Field<'_>,
        context: Context,
    ) -> Option<StepKind> {
        if let Some(action) = self.catalogue.actions().find(|it| it.name == field.name) {
            return self.call(field, action, context).map(StepKind::Call);
        }
        match field.name {
            "log" if field.value.is_null() => self.report(
                field,
                Flaw::new("`log` has no text").help("write some, in quotes if it starts with `#`"),
            ),
            "log" => self.message(field, context).map(StepKind::Log),
            "sleep" => self.duration_or_zero(field).map(StepKind::Sleep),
            "wait" => self.wait(field, step.get("timeout"), context).map(StepKind::Wait),
            _ => {
                if let Some(for_each) = step.get("for_each") {
                    let flaw =
                        Flaw::new("`for_each` cannot work with `end`, which ends the run once");
                    self.report_key::<()>(
                        for_each,
                        flaw.help("use `if` with `exists`: `if: event.lines.exists(l, l.void)`"),
                    );
                }
                let output = self.section(field, "end")?.get("output");
                Some(StepKind::End {
                    output: output.and_then(|field| self.template(field, context)),
                })
            }
        }
    }

    /// The step's own `timeout` can only mean the wait's.
    fn wait(
        &mut self,
        field: Field<'_>,
        step_timeout: Option<Field<'_>>,
        context: Context,
    ) -> Option<Wait> {
        let fields = self.section(field, "wait")?;
        let key = fields.read("key", |field| self.key(field, context));
        if let Some(extra) = step_timeout.filter(|_| fields.get("timeout").is_some()) {
            let flaw = Flaw::new("the step and its `wait` both have a `timeout`");
            self.report_key::<()>(extra, flaw.help("keep the one in `wait`"));
        }
        let timeout = fields.get("timeout").or(step_timeout);
        let timeout = timeout.and_then(|field| self.duration(field)).unwrap_or(DEFAULT_WAIT);

        let on_timeout =
            fields.read("on_timeout", |field| self.choice(field, &ON_ERROR)).unwrap_or_default();

        let target = self.required(&fields, "for", "for: approved")?;
        let checkpoint = self.text(target)?;
        let name = quoted(checkpoint);
        match (self.checkpoints.get(checkpoint), fields.get("key")) {
            (None, _) => {
                let help = match self.checkpoints.is_empty() || self.triggers.contains(checkpoint) {
                    true => "define it under `checkpoints`, written like a trigger".into(),
                    false => self.cure(checkpoint, self.checkpoints.keys()),
                };
                self.report(target, Flaw::new(format!("no checkpoint is named {name}")).help(help))
            }
            (Some(true), None) => {
                let flaw = Flaw::new(format!(
                    "the checkpoint {name} has a `key` and this wait has none, so they would never meet"
                ));
                self.report_key(
                    field,
                    flaw.help("add the `key` that this run waits on, such as `key: event.id`"),
                )
            }
            (Some(false), Some(key)) => {
                let flaw = Flaw::new(format!(
                    "this wait has a `key` and the checkpoint {name} has none, so they would never meet"
                ));
                self.report_key(key, flaw.help("give the checkpoint a `key`, or remove this one"))
            }
            _ => Some(Wait { checkpoint: checkpoint.into(), key, timeout, on_timeout }),
        }
    }
}
