//! Reads lists of steps, and what a step has besides its action.

use super::Checker;
use super::action::{ON_ERROR, actions};
use super::expressions::all;
use super::fields::{Field, Section};
use super::references::{Context, Standing, StepPart};
use crate::problem::{Flaw, quoted};
use crate::{OnError, Retry, Step, StepKind};

const MAX_STEPS: usize = 200;
/// Of the branches and items of one run that may be under way together.
pub(crate) const MAX_AT_ONCE: u32 = 100;
/// Each step of each item that is under way is in the run's record.
const MAX_RECORDS: usize = 1000;

/// How many actions of a step may be under way together.
fn width(step: &Step) -> usize {
    let each = match &step.action {
        StepKind::Group(steps) => steps.iter().map(width).max().unwrap_or(1),
        StepKind::Parallel(branches) => branches.iter().map(width).sum(),
        _ => 1,
    };
    step.concurrency.saturating_mul(each)
}

fn records(step: &Step) -> usize {
    step.concurrency * (1 + step.inner().unwrap_or_default().iter().map(records).sum::<usize>())
}

impl Checker<'_> {
    /// The workflow's `steps`, and those of its `on_failure`.
    pub(super) fn all_steps(
        &mut self,
        steps: Field<'_>,
        on_failure: Option<Field<'_>>,
    ) -> Option<(Vec<Step>, Vec<Step>)> {
        let mut count = 0;
        for list in [Some(steps), on_failure].into_iter().flatten() {
            self.declare_steps(list, &mut count)?;
        }
        let steps = self.sequence(steps, false);
        if steps.as_ref().is_some_and(Vec::is_empty) {
            self.warn("the workflow has no steps, so its runs do nothing".into());
        }
        self.is_in_handler = true;
        steps.zip(on_failure.map_or(Some(Vec::new()), |field| self.sequence(field, false)))
    }

    fn declare_steps(&mut self, list: Field<'_>, count: &mut usize) -> Option<()> {
        for element in list.elements().unwrap_or_default() {
            *count += 1;
            if *count > MAX_STEPS {
                let flaw =
                    Flaw::new(format!("the workflow has more than the limit of {MAX_STEPS} steps"));
                return self.report(
                    element,
                    flaw.help("use `for_each`, or split it into several workflows"),
                );
            }
            if let Some(field) = element.children().find(|field| field.name == "name")
                && let Some(name) = field.text()
                && self.steps.insert(name.into(), Standing::Unfinished).is_some()
            {
                let flaw = Flaw::new(format!("two steps are named {}", quoted(name)));
                self.report::<()>(field, flaw.help("rename one of them"));
            }
            for inner in element.children().filter(|it| matches!(it.name, "steps" | "parallel")) {
                self.declare_steps(inner, count)?;
            }
        }
        Some(())
    }

    fn listed<'n>(&mut self, field: Field<'n>) -> Option<Vec<Field<'n>>> {
        field.elements().or_else(|| {
            let flaw = Flaw::new(format!("`{}` must be a list", field.name));
            self.report(field, flaw.help("start each step with `- name: …`"))
        })
    }

    /// Steps that run in order. `has_item` says whether a loop holds them.
    pub(super) fn sequence(&mut self, field: Field<'_>, has_item: bool) -> Option<Vec<Step>> {
        let steps = all(self.listed(field)?.into_iter().map(|it| self.step(it, has_item)))?;
        let always_ends = |step: &Step| {
            (matches!(step.action, StepKind::End { .. })
                || (matches!(step.action, StepKind::Fail(_))
                    && step.for_each.is_none()
                    && step.on_error != OnError::Continue))
                && step.on.is_empty()
                && step.condition.is_none()
        };
        if let Some([end, next]) = steps.array_windows().find(|[step, _]| always_ends(step)) {
            self.warn(format!(
                "the step `{}` never runs, because `{}` always ends the run; give that an `if`",
                next.name, end.name
            ));
        }
        Some(steps)
    }

    /// The branches of the step `name`, of which none can read another.
    pub(super) fn branches(
        &mut self,
        field: Field,
        name: &str,
        has_item: bool,
    ) -> Option<Vec<Step>> {
        let (mut branches, mut beside) = (Vec::new(), Vec::new());
        for element in self.listed(field)? {
            let before = self.standings();
            branches.push(self.step(element, has_item));
            beside.extend(self.hide_since(&before, Standing::Beside(name.into())));
        }
        beside.into_iter().for_each(|position| self.steps[position] = Standing::Finished);
        all(branches.into_iter())
    }

    /// Whether each step has finished.
    fn standings(&self) -> Vec<bool> {
        self.steps.values().map(|it| *it == Standing::Finished).collect()
    }

    /// Gives another standing to the steps that have finished since `before`, and returns their positions.
    fn hide_since(&mut self, before: &[bool], standing: Standing) -> Vec<usize> {
        let now = self.standings();
        let changed = Vec::from_iter((0..now.len()).filter(|at| now[*at] && !before[*at]));
        changed.iter().for_each(|position| self.steps[*position] = standing.clone());
        changed
    }

    fn step(&mut self, field: Field<'_>, has_item: bool) -> Option<Step> {
        let field = Field { name: "step", ..field };
        let written = field.children().find(|it| it.name == "name").and_then(Field::text);
        let (outer_reads, before) = (std::mem::take(&mut self.steps_read), self.standings());
        let step = self.section(field, "step").and_then(|it| self.step_keys(&it, has_item));
        let reads = std::mem::replace(&mut self.steps_read, outer_reads).into_iter().collect();
        if let Some(name) = written {
            if field.value.get("for_each").is_some() {
                self.hide_since(&before, Standing::Within(name.into()));
            }
            self.steps.insert(name.into(), Standing::Finished);
        }
        let step = Step { reads, ..step? };
        let too_many = if width(&step) > MAX_AT_ONCE as usize {
            format!(
                "{} branches and items under way at once; the limit is {MAX_AT_ONCE}",
                width(&step)
            )
        } else if records(&step) > MAX_RECORDS {
            format!("{} steps of items under way at once; the limit is 1,000", records(&step))
        } else {
            return Some(step);
        };
        let flaw = Flaw::new(format!("the step `{}` could have {too_many}", step.name));
        self.report_key(field, flaw.help("lower a `concurrency`"))
    }

    fn step_keys(&mut self, fields: &Section<'_>, is_in_loop: bool) -> Option<Step> {
        let name = self.required(fields, "name", "name: notify").and_then(|field| self.name(field));
        let on = fields.get("on").map(|field| self.on(field)).unwrap_or_default();
        let once = Context::step(is_in_loop, StepPart::Other);
        let condition = fields.read("if", |field| self.condition(field, once));
        let for_each = fields.read("for_each", |field| self.list_expr(field, once));
        let concurrency = fields.read("concurrency", |field| self.concurrency(fields, field));
        let retry = fields.read("retry", |field| self.retry(field));
        let on_error =
            fields.read("on_error", |field| self.choice(field, &ON_ERROR)).unwrap_or_default();

        let action_field = self.exactly_one(fields, "action", &actions(self.catalogue))?;
        let has_item = is_in_loop || fields.get("for_each").is_some();
        let action = self.action(fields, action_field, has_item);
        let output =
            fields.read("output", |it| self.expr(it, Context::step(has_item, StepPart::Output)));
        let called = self.catalogue.actions().find(|it| it.name == action_field.name);
        let is_tried = called.is_some() || action_field.name == "workflow";
        let timeout = fields.read("timeout", |field| match action_field.name {
            "wait" => None,
            _ if called.is_some_and(|it| !it.capabilities.long_running) => {
                self.call_timeout(field, once)
            }
            _ => self.duration(field),
        });
        let idle =
            [fields.get("retry"), fields.get("timeout").filter(|_| action_field.name != "wait")];
        for field in idle.into_iter().flatten().filter(|_| !is_tried) {
            self.warn_at(
                field,
                &format!("`{}` has no effect on a `{}` step", field.name, action_field.name),
            );
        }
        let step = Step {
            name: name?,
            on,
            condition,
            for_each,
            concurrency: concurrency.unwrap_or(1) as usize,
            output,
            reads: Vec::new(),
            retry,
            timeout: timeout.filter(|_| is_tried),
            on_error,
            action: action?,
        };
        if step.name == "on_failure" && step.inner().is_some() {
            let flaw = Flaw::new("`on_failure` cannot be the name of a group");
            let help =
                "for steps that run after a failure, write `on_failure:` at the top of the file";
            return self.report_key(action_field, flaw.help(help));
        }
        if step.concurrency > 1 && step.uses_agent() {
            self.warn_at(
                action_field,
                "an agent does one task at a time, whatever `concurrency` is",
            );
        }
        Some(step)
    }

    fn concurrency(&mut self, step: &Section<'_>, field: Field<'_>) -> Option<u32> {
        if step.get("for_each").is_none() {
            let flaw =
                Flaw::new("`concurrency` is for the items of a `for_each`, and this step has none");
            let help =
                "to limit runs, use `overlap`; to limit calls, give the connection a `concurrency`";
            return self.report_key(field, flaw.help(help));
        }
        self.count(field, MAX_AT_ONCE)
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
}
