//! Tests of the public API: a file goes in; a model, a rendered call or problems come out.

mod agents;
mod answers;
mod apps;
mod branches;
mod catalogue;
mod expressions;
mod file;
mod fuzz;
mod library;
mod limits;
mod polls;
mod problems;
mod rendering;
mod stored;
mod values;
mod webhooks;

use serde_json::{Value, json};
use tripline_connectors::catalogue;
use tripline_workflow::{Expr, Invalid, Scope, StepKind, Workflow};

fn try_parse(source: &str) -> Result<Workflow, Invalid> {
    Workflow::parse(source, &catalogue())
}

#[track_caller]
fn parse(source: &str) -> Workflow {
    try_parse(source).unwrap_or_else(|invalid| panic!("{}", invalid.render("test.yaml", source)))
}

/// A file whose one trigger `t` has these keys, written in flow style.
fn with_trigger(keys: &str) -> String {
    format!("name: w\ntriggers:\n  t: {{{keys}}}\nsteps: [{{name: s, log: hi}}]\n")
}

/// A file whose second step `s` has these keys, written in flow style.
fn with_step(keys: &str) -> String {
    format!(
        "name: w\ntriggers: {{t: {{webhook: {{}}}}}}\n\
         checkpoints: {{keyed: {{webhook: {{}}, key: event.id}}, plain: {{webhook: {{}}}}}}\n\
         steps:\n- {{name: first-step, log: hi}}\n- {{name: s, {keys}}}\n- {{name: last, log: bye}}\n"
    )
}

#[track_caller]
fn action(keys: &str) -> StepKind {
    parse(&with_step(keys)).steps.remove(1).action
}

/// Compiles an expression as a step's `if`. The `dyn` keeps a constant from being tried at check.
fn try_expr(source: &str) -> Result<Expr, Invalid> {
    try_bare_expr(&format!("dyn({source}\n)"))
}

fn try_bare_expr(source: &str) -> Result<Expr, Invalid> {
    let file = with_step(&format!("log: hi, if: {}", json!(source)));
    try_parse(&file).map(|mut workflow| workflow.steps.remove(1).condition.unwrap())
}

#[track_caller]
fn expr(source: &str) -> Expr {
    try_expr(source).unwrap_or_else(|invalid| panic!("{source}: {invalid}"))
}

fn scope(event: Value) -> Scope {
    let mut scope = Scope::new();
    scope.set("event", event);
    scope.set(
        "vars",
        json!({"api": "https://api.example.com/v1", "queue": "arn:q", "tenant": "acme"}),
    );
    scope
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}
