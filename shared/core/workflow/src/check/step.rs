//! Reads steps and their actions.

use std::time::Duration;

use super::Checker;
use super::expressions::all;
use super::fields::{Field, Section};
use super::references::Place;
use crate::attachments::{Destination, SaveAttachments};
use crate::call::{Argument, Callee, SERVICES, Service};
use crate::problem::{Flaw, quoted};
use crate::{Action, Call, OnError, OnTimeout, Retry, Step, Template, Wait};

const MAX_STEPS: usize = 200;
const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 86_400);

/// The keys of the actions.
pub(crate) fn actions() -> impl Iterator<Item = &'static str> {
    ["http", "slack", "command", "save_attachments", "log", "sleep", "wait", "end"]
        .into_iter()
        .chain(SERVICES.iter().map(|service| service.kind))
}

impl Checker<'_> {
    pub(super) fn steps(&mut self, field: Field<'_>) -> Option<Vec<Step>> {
        let Some(elements) = field.elements() else {
            return self.report(
                field,
                Flaw::new("`steps` must be a list").help("start each step with `- name: …`"),
            );
        };
        if let Some(extra) = elements.get(MAX_STEPS) {
            let flaw =
                Flaw::new(format!("the workflow has more than the limit of {MAX_STEPS} steps"));
            return self
                .report(*extra, flaw.help("use `for_each`, or split it into several workflows"));
        }
        for (index, element) in elements.iter().enumerate() {
            let Some(field) = element.children().find(|field| field.name == "name") else {
                continue;
            };
            if let Some(name) = field
                .value
                .text()
                .filter(|name| *self.steps.entry((*name).into()).or_insert(index) != index)
            {
                self.report::<()>(
                    field,
                    Flaw::new(format!("two steps are named {}", quoted(name)))
                        .help("rename one of them"),
                );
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
            matches!(step.action, Action::End { .. })
                && step.on.is_empty()
                && step.condition.is_none()
        };
        if let Some([end, next]) = steps.array_windows().find(|[step, _]| always_ends(step)) {
            self.warn(format!(
                "the step `{}` never runs, because `{}` always ends the run; give that an `if`",
                next.name, end.name
            ));
        }
        let is_awaited = |name: &str| {
            steps
                .iter()
                .any(|step| matches!(&step.action, Action::Wait(wait) if wait.checkpoint == name))
        };
        let idle: Vec<String> =
            self.checkpoints.keys().filter(|name| !is_awaited(name)).cloned().collect();
        for name in idle {
            self.warn(format!("no step waits for the checkpoint {}", quoted(&name)));
        }
    }

    fn step(&mut self, field: Field<'_>, index: usize) -> Option<Step> {
        let fields = self.section(field, "step")?;
        let name =
            self.required(&fields, "name", "name: notify").and_then(|field| self.name(field));
        let on = fields.get("on").map(|field| self.on(field)).unwrap_or_default();
        let condition =
            fields.get("if").and_then(|field| self.condition(field, Place::step(index, false)));
        let for_each = fields
            .get("for_each")
            .and_then(|field| self.list_expr(field, Place::step(index, false)));
        let retry = fields.get("retry").and_then(|field| self.retry(field));
        let on_error = [("fail", OnError::Fail), ("continue", OnError::Continue)];
        let on_error = fields
            .get("on_error")
            .and_then(|field| self.choice(field, &on_error))
            .unwrap_or_default();

        let action_field = self.exactly_one(&fields, "action", &actions().collect::<Vec<_>>())?;
        let action = self.action(
            &fields,
            action_field,
            Place::step(index, fields.get("for_each").is_some()),
        );
        let is_call = !matches!(action_field.name, "log" | "sleep" | "wait" | "end");
        let timeout = fields.get("timeout").and_then(|field| match action_field.name {
            "wait" => None,
            kind if is_call && !matches!(kind, "step_functions" | "command") => {
                self.call_timeout(field, Place::step(index, false))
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
        let default = Retry::default();
        Some(Retry {
            attempts: fields
                .get("attempts")
                .and_then(|field| self.count(field, 100))
                .unwrap_or(default.attempts),
            delay: fields
                .get("delay")
                .and_then(|field| self.duration_or_zero(field))
                .unwrap_or(default.delay),
        })
    }

    fn action(&mut self, step: &Section<'_>, field: Field<'_>, place: Place) -> Option<Action> {
        if let Some(service) = SERVICES.iter().find(|service| service.kind == field.name) {
            return self.service_call(field, service, place).map(Action::Call);
        }
        match field.name {
            "http" => self
                .request(field, "http", place)
                .map(|request| Action::Call(Call(Callee::Http(Box::new(request))))),
            "slack" => self.slack(field, place).map(Action::Call),
            "command" => self.command(field, place).map(Action::Call),
            "save_attachments" => self.save_attachments(field, place).map(Action::Call),
            "log" if field.value.is_null() => self.report(
                field,
                Flaw::new("`log` has no text").help("write some, in quotes if it starts with `#`"),
            ),
            "log" => self.message(field, place).map(Action::Log),
            "sleep" => self.duration_or_zero(field).map(Action::Sleep),
            "wait" => self.wait(field, step.get("timeout"), place).map(Action::Wait),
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
                Some(Action::End { output: output.and_then(|field| self.template(field, place)) })
            }
        }
    }

    /// The step's own `timeout` can only mean the wait's.
    fn wait(
        &mut self,
        field: Field<'_>,
        step_timeout: Option<Field<'_>>,
        place: Place,
    ) -> Option<Wait> {
        let fields = self.section(field, "wait")?;
        let key = fields.get("key").and_then(|field| self.key(field, place));
        if let Some(extra) = step_timeout.filter(|_| fields.get("timeout").is_some()) {
            self.report_key::<()>(
                extra,
                Flaw::new("the step and its `wait` both have a `timeout`")
                    .help("keep the one in `wait`"),
            );
        }
        let timeout = fields
            .get("timeout")
            .or(step_timeout)
            .and_then(|field| self.duration(field))
            .unwrap_or(DEFAULT_WAIT);
        let on_timeout = [("fail", OnTimeout::Fail), ("continue", OnTimeout::Continue)];
        let on_timeout = fields
            .get("on_timeout")
            .and_then(|field| self.choice(field, &on_timeout))
            .unwrap_or_default();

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

    fn save_attachments(&mut self, field: Field<'_>, place: Place) -> Option<Call> {
        let fields = self.section(field, "save_attachments")?;
        let id = fields.get("id").and_then(|field| self.filled_text(field, place));
        let is_path =
            |id: &str| ["event.", "item.", "steps."].iter().any(|start| id.starts_with(start));
        if let Some(field) =
            fields.get("id").filter(|field| field.value.text().is_some_and(is_path))
        {
            self.warn_at(field, "this `id` is text, not an expression; put it in `{{ }}`");
        }
        let pattern = fields.get("pattern").and_then(|field| self.filled_text(field, place));
        let field = self.required(&fields, "to", "to: s3://my-bucket/mail")?;
        let text = self.text(field)?.trim();
        let to = Destination::new(self.parts(field, text, place)?, self.has_agent);
        let to = self.accept(field, to)?;
        Some(Call(Callee::SaveAttachments(Box::new(SaveAttachments { id, to, pattern }))))
    }

    fn service_call(
        &mut self,
        field: Field<'_>,
        service: &'static Service,
        place: Place,
    ) -> Option<Call> {
        let fields = self.section(field, service.kind)?;
        let mut written = Vec::new();
        for (index, (name, argument)) in service.arguments.iter().enumerate() {
            let field = match argument {
                Argument::Required => {
                    self.required(&fields, name, &format!("{name}: \"{{{{ vars.{name} }}}}\""))
                }
                _ => fields.get(name),
            };
            written.push(field.and_then(|field| {
                self.argument(field, *argument, if index == 0 { Place::TARGET } else { place })
            }));
        }
        Some(Call(Callee::Aws(service, written)))
    }

    fn argument(&mut self, field: Field<'_>, argument: Argument, place: Place) -> Option<Template> {
        self.warn_of_json_text(field, "write it as a map");
        match argument {
            Argument::Required | Argument::Optional => {
                self.filled_text(field, place).map(Template::from)
            }
            Argument::Json => self.template(field, place),
            Argument::Message => self.message(field, place),
            Argument::JsonObject => {
                Some(self.template(field, place)?).filter(Template::may_be_map).or_else(|| {
                    let flaw = Flaw::new(format!("`{}` must be a map", field.name));
                    self.report(field, flaw.help("write it like `{order: \"{{ event.id }}\"}`"))
                })
            }
        }
    }
}
