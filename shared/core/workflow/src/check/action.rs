//! Reads a step's action, and what ties a run to a checkpoint.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Checker;
use super::fields::{Field, Section};
use super::references::{Context, StepPart};
use crate::problem::{Flaw, quoted};
use crate::sleep::{moment, zone_named};
use crate::{
    Call, CancelOn, Catalogue, ChildRun, Expr, OnError, Sleep, Step, StepKind, Template, Wait,
    each_step,
};

pub(super) const ON_ERROR: [(&str, OnError); 2] =
    [("fail", OnError::Fail), ("continue", OnError::Continue)];
const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 86_400);
const BUILT_IN: [&str; 10] =
    ["log", "sleep", "wait", "end", "set", "fail", "script", "workflow", "steps", "parallel"];

/// The keys of the actions, with those that every build can run first.
pub(crate) fn actions(catalogue: &Catalogue) -> Vec<&str> {
    let named = |needs_aws| {
        let chosen = catalogue.actions().filter(move |it| it.capabilities.needs_aws == needs_aws);
        chosen.map(|action| &*action.name)
    };
    named(false).chain(BUILT_IN).chain(named(true)).collect()
}

impl Checker<'_> {
    pub(super) fn action(
        &mut self,
        step: &Section<'_>,
        field: Field<'_>,
        has_item: bool,
    ) -> Option<StepKind> {
        let context = Context::step(has_item, StepPart::Other);
        if let Some(action) = self.catalogue.actions().find(|it| it.name == field.name) {
            let sent = Context::step(has_item, StepPart::Message);
            let earlier = std::mem::take(&mut self.secrets);
            let context = if action.capabilities.on_agent { context } else { sent };
            let mut call = self.call(field, action, context);
            self.beside(step, field.name, call.as_mut(), context);
            let (secrets, links) = (self.secrets.clone(), std::mem::take(&mut self.links));
            self.secrets.extend(earlier);
            return Some(StepKind::Call(Call { secrets, links, ..call? }));
        }
        self.beside(step, field.name, None, context);
        match field.name {
            "log" | "fail" if field.value.is_null() => self.report(
                field,
                Flaw::new(format!("`{}` has no text", field.name))
                    .help("write some, in quotes if it starts with `#`"),
            ),
            "steps" | "parallel" if field.elements().is_some_and(|it| it.is_empty()) => {
                let flaw = Flaw::new(format!("`{}` is an empty list", field.name));
                self.report(field, flaw.help("put a step in it, or remove this one"))
            }
            "log" => self.message(field, context).map(StepKind::Log),
            "fail" => self.message(field, context).map(StepKind::Fail),
            "set" => self.template(field, context).map(StepKind::Set),
            "sleep" => self.sleep(field, context).map(StepKind::Sleep),
            "wait" => self.wait(field, step.get("timeout"), has_item).map(StepKind::Wait),
            "script" => self.script(field, context).map(StepKind::Script),
            "workflow" => self.child_run(field, context).map(|it| StepKind::Workflow(it.into())),
            "steps" => self.sequence(field, has_item).map(StepKind::Group),
            "parallel" => {
                let name = step.get("name").and_then(Field::text).unwrap_or_default();
                self.branches(field, name, has_item).map(StepKind::Parallel)
            }
            _ => self.end(step, field, context),
        }
    }

    fn end(&mut self, step: &Section<'_>, field: Field<'_>, context: Context) -> Option<StepKind> {
        if let Some(for_each) = step.get("for_each") {
            let flaw = Flaw::new("`for_each` cannot work with `end`, which ends the run once");
            let help = "use `if` with `exists`: `if: event.lines.exists(l, l.void)`";
            self.report_key::<()>(for_each, flaw.help(help));
        }
        if let Some(output) = step.get("output") {
            let flaw = Flaw::new("an `end` step has no `result` for `output` to choose from");
            return self.report_key(output, flaw.help("move it inside `end`"));
        }
        let output = self.section(field, "end")?.get("output");
        Some(StepKind::End { output: output.and_then(|field| self.template(field, context)) })
    }

    fn sleep(&mut self, field: Field<'_>, context: Context) -> Option<Sleep> {
        if field.text().is_some_and(|text| text.contains("{{")) {
            return self.template(field, context).map(Sleep::Computed);
        }
        if field.children().next().is_none() {
            return self.duration_or_zero(field).map(Sleep::For);
        }
        let fields = self.section(field, "sleep")?;
        let zone =
            fields.read("timezone", |it| self.tried(it, context, |it| zone_named(it).map(drop)));
        let time = self.required(&fields, "until", "until: \"09:00\"")?;
        let is_time = |text: &str| moment(text, &TimeZone::UTC, Timestamp::UNIX_EPOCH).map(drop);
        Some(Sleep::Until { time: self.tried(time, context, is_time)?, zone })
    }

    /// Text with templates. Without any, it has to pass `check` now.
    fn tried(
        &mut self,
        field: Field<'_>,
        context: Context,
        check: fn(&str) -> Result<(), String>,
    ) -> Option<Template> {
        let text = self.filled_text(field, context)?;
        self.accept(field, text.literal().map_or(Ok(()), check).map_err(Flaw::new))?;
        Some(text.into())
    }

    fn child_run(&mut self, field: Field<'_>, context: Context) -> Option<ChildRun> {
        let fields = self.section(field, "child_run")?;
        let name = self.required(&fields, "name", "name: refunds")?;
        if name.text().is_some_and(|name| name.contains("{{")) {
            let flaw = Flaw::new("the name of the workflow to start cannot hold a template");
            return self.report(name, flaw.help("write it out; choose among several with `if`"));
        }
        let inputs = fields.read("inputs", |field| {
            let inputs = self.template(field, context)?;
            let flaw = Flaw::new("`inputs` must be a map").help("write it like `{region: eu}`");
            if inputs.may_be_map() { Some(inputs) } else { self.report(field, flaw) }
        });
        let child = ChildRun {
            trigger: fields.read("trigger", |field| self.name(field)),
            event: fields.read("event", |field| self.template(field, context)),
            inputs,
            is_awaited: fields.read("wait", |field| self.flag(field)).unwrap_or(true),
            workflow: self.name(name)?,
        };
        self.children.insert(child.workflow.clone());
        Some(child)
    }

    /// The step's own `timeout` can only mean the wait's.
    fn wait(&mut self, field: Field, step_timeout: Option<Field>, has_item: bool) -> Option<Wait> {
        let fields = self.section(field, "wait")?;
        let context = Context::step(has_item, StepPart::Other);
        let mut key = fields.read("key", |field| self.key(field, context));
        if let Some(extra) = step_timeout.filter(|_| fields.get("timeout").is_some()) {
            let flaw = Flaw::new("the step and its `wait` both have a `timeout`");
            self.report_key::<()>(extra, flaw.help("keep the one in `wait`"));
        }
        let timeout = fields.get("timeout").or(step_timeout);
        let timeout = timeout.and_then(|field| self.duration(field)).unwrap_or(DEFAULT_WAIT);
        let on_timeout =
            fields.read("on_timeout", |field| self.choice(field, &ON_ERROR)).unwrap_or_default();
        let checkpoint = self.checkpoint_for(&fields, "wait")?;
        if self.link_choices.contains_key(&checkpoint) {
            if has_item {
                let flaw = Flaw::new("a link works once for a run, so a loop cannot wait for it");
                return self.report_key(
                    field,
                    flaw.help("start a `workflow` for each item, and wait there"),
                );
            }
            key = self.own_run();
        }
        Some(Wait { checkpoint, key, timeout, on_timeout })
    }

    /// The key that a link's clicks have.
    fn own_run(&mut self) -> Option<Expr> {
        self.reads.insert(vec!["run".into(), "id".into()]);
        self.compiler.compile("run.id").ok()
    }

    pub(super) fn cancel_on(&mut self, field: Field<'_>) -> Option<CancelOn> {
        let fields = self.section(field, "cancel_on")?;
        let key = fields.read("key", |field| self.key(field, Context::trigger(true)));
        let checkpoint = self.checkpoint_for(&fields, "`cancel_on`")?;
        if self.link_choices.contains_key(&checkpoint) {
            let flaw = Flaw::new("a link cannot cancel a run");
            return self.report_key(field, flaw.help("`wait` for it in a branch, and then `end`"));
        }
        Some(CancelOn { checkpoint, key })
    }

    /// The checkpoint that `for` names, if the two agree on having a `key`.
    fn checkpoint_for(&mut self, fields: &Section<'_>, what: &str) -> Option<String> {
        let target = self.required(fields, "for", "for: approved")?;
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
            (_, Some(key)) if self.link_choices.contains_key(checkpoint) => {
                let flaw = Flaw::new(format!("{name} is a link, which belongs to one run already"));
                self.report_key(key, flaw.help("remove the `key`"))
            }
            (Some(true), None) => {
                let flaw = Flaw::new(format!(
                    "the checkpoint {name} has a `key` and this {what} has none, so they would never meet"
                ));
                self.report_key(
                    fields.field,
                    flaw.help("add the `key` that this run waits on, such as `key: event.id`"),
                )
            }
            (Some(false), Some(key)) => {
                let flaw = Flaw::new(format!(
                    "this {what} has a `key` and the checkpoint {name} has none, so they would never meet"
                ));
                self.report_key(key, flaw.help("give the checkpoint a `key`, or remove this one"))
            }
            _ => Some(checkpoint.into()),
        }
    }

    /// Looks for checkpoints that nothing uses, or that are used in two ways.
    pub(super) fn review_waits(
        &mut self,
        lists: [&[Step]; 2],
        cancel_on: Option<(Field, &CancelOn)>,
    ) {
        let mut idle = self.checkpoints.clone();
        for step in lists.into_iter().flat_map(each_step) {
            if let StepKind::Wait(wait) = &step.action {
                idle.shift_remove(&wait.checkpoint);
            }
        }
        if let Some((field, CancelOn { checkpoint, .. })) = cancel_on
            && idle.shift_remove(checkpoint).is_none()
        {
            let flaw =
                Flaw::new(format!("a step waits for `{checkpoint}`, which also cancels the run"));
            self.report_key::<()>(field, flaw.help("give each a checkpoint of its own"));
        }
        for name in idle.into_keys() {
            self.warn(format!("no step waits for the checkpoint {}", quoted(&name)));
        }
    }
}
