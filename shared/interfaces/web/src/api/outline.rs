//! The route that checks a workflow file without saving it, and gives its shape.

use axum::Json;
use serde::Serialize;
use tripline_workflow::{Expr, Step, StepKind, Trigger, Workflow};
use utoipa::ToSchema;

use super::{Routes, Shared, routes_of};
use crate::extract::Text;
use crate::options::Query;
use crate::problem::Mistake;

pub(super) fn routes() -> Routes {
    routes_of![outline]
}

/// A file's mistakes or, if it has none, its shape.
#[derive(Default, Serialize, ToSchema)]
struct Outline {
    errors: Vec<Mistake>,
    warnings: Vec<String>,
    name: Option<String>,
    /// The triggers, then the checkpoints, as written.
    triggers: Vec<TriggerOutline>,
    steps: Vec<StepOutline>,
    on_failure: Vec<StepOutline>,
}

#[derive(Serialize, ToSchema)]
struct TriggerOutline {
    name: String,
    title: Option<String>,
    /// Its source's key in the file.
    kind: &'static str,
    checkpoint: bool,
    enabled: bool,
    when: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct StepOutline {
    name: String,
    /// Its action's key in the file.
    action: String,
    /// The triggers that it runs for; empty means all.
    on: Vec<String>,
    /// Its `if`.
    condition: Option<String>,
    for_each: Option<String>,
    /// The checkpoint of a `wait`, the length of a `sleep`, the workflow that it starts, or the connection of a call.
    subject: Option<String>,
    /// The names of the steps inside it.
    inner: Vec<String>,
}

impl Outline {
    fn of(workflow: &Workflow) -> Self {
        let written = |expression: &Option<Expr>| expression.as_ref().map(|it| it.source().into());
        let trigger = |(name, trigger): (&String, &Trigger)| TriggerOutline {
            name: name.clone(),
            title: trigger.title.clone(),
            kind: trigger.source.kind(),
            checkpoint: workflow.checkpoints.contains_key(name),
            enabled: trigger.enabled,
            when: written(&trigger.when),
        };
        let step = |step: &Step| StepOutline {
            name: step.name.clone(),
            action: step.action.kind().into(),
            on: step.on.clone(),
            condition: written(&step.condition),
            for_each: written(&step.for_each),
            subject: match &step.action {
                StepKind::Wait(wait) => Some(wait.checkpoint.clone()),
                StepKind::Sleep(length) => Some(length.written()),
                StepKind::Call(call) => call.connection().map(str::to_owned),
                StepKind::Workflow(child) => Some(child.workflow.clone()),
                _ => None,
            },
            inner: tripline_workflow::each_step(step.inner().unwrap_or_default())
                .map(|it| it.name.clone())
                .collect(),
        };
        Self {
            errors: Vec::new(),
            warnings: workflow.warnings.clone(),
            name: Some(workflow.name.clone()),
            triggers: workflow.listeners().map(trigger).collect(),
            steps: workflow.steps.iter().map(step).collect(),
            on_failure: workflow.on_failure.iter().map(step).collect(),
        }
    }
}

/// Check a file without saving it
#[utoipa::path(post, path = "/v1/outline", tag = "workflows",
    request_body(content = String, content_type = "application/yaml"),
    responses((status = 200, body = Outline, description = "Its mistakes, or its triggers and steps")))]
async fn outline(engine: Shared, _: Query, Text(source): Text) -> Json<Outline> {
    Json(match Workflow::parse(&source, engine.catalogue()) {
        Ok(workflow) => Outline::of(&workflow),
        Err(invalid) => Outline { errors: Mistake::all_of(&invalid), ..Outline::default() },
    })
}
