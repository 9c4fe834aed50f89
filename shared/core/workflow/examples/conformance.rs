//! Compares expressions with cases of CEL's specification, and prints those that differ.
//!
//! It takes a JSON file that lists `{file, name, expr}`, each with `value` or `error: true`.

use std::error::Error;

use serde_json::{Value, json};
use tripline_workflow::{Scope, Workflow};

/// As a workflow gives it: refused by the checker, or evaluated in a step.
fn evaluate(expr: &str) -> Result<Value, String> {
    let steps = json!([{"name": "s", "set": null, "output": expr}]);
    let file = json!({"name": "w", "triggers": {"t": {"manual": {}}}, "steps": steps});
    // YAML has no place for a bare DEL.
    let text = file.to_string().replace('\x7f', "\\u007f");
    let workflow = Workflow::parse(&text, &tripline_connectors::catalogue());
    let step = workflow.map_err(|invalid| invalid.to_string())?.steps.remove(0);
    let output = step.output.ok_or("no output")?;
    output.eval(&Scope::new()).map_err(|error| error.to_string())
}

fn agree(got: &Value, wanted: &Value) -> bool {
    match (got, wanted) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| agree(a, b)))
        }
        _ => got == wanted,
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("name the file of cases")?;
    let cases: Vec<Value> = serde_json::from_str(&std::fs::read_to_string(path)?)?;
    let mut agreed = 0;
    for case in &cases {
        let expr = case["expr"].as_str().unwrap_or_default();
        match (evaluate(expr), case.get("value")) {
            (Err(_), None) => agreed += 1,
            (Ok(got), Some(wanted)) if agree(&got, wanted) => agreed += 1,
            (got, wanted) => {
                let wanted = wanted.map_or("an error".to_owned(), Value::to_string);
                let got = got.map_or_else(|error| error.replace('\n', " "), |it| it.to_string());
                println!("{expr:?}: expected {wanted}, got {got}");
            }
        }
    }
    println!(
        "{agreed} of {} agree ({:.1}%)",
        cases.len(),
        100.0 * f64::from(agreed) / cases.len() as f64
    );
    Ok(())
}
