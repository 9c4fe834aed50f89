//! Runs one case: plays its events, and gathers what came of them.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tripline_engine::wire::RunView;
use tripline_engine::{Click, LinkState, StagedEvent};
use tripline_ports::Clock;
use tripline_rules::{EventId, after};
use tripline_workflow::{SourceKind, Workflow, constant, suggestion};

use super::compare::compare;
use super::file::{Case, Event};
use super::stage::{PUBLIC_URL, Stage};
use crate::commands::ValidFile;

/// A case with no `for` is given up after this.
const LONGEST: Duration = Duration::from_secs(3660 * 86_400);
/// So that two events have an order, as real ones do.
const BETWEEN_EVENTS: Duration = Duration::from_millis(1);
const EXPECTATIONS: [&str; 9] =
    ["outcomes", "status", "output", "error", "steps", "runs", "calls", "sent", "at_once"];

/// What became of one of the case's events.
enum Played {
    Item(EventId),
    Click(&'static str),
}

/// Gives the case's problems, of which a case that passes has none.
pub fn run(case: &Case, files: &[ValidFile]) -> Result<Vec<String>> {
    ensure!(!case.expect.is_empty(), "`expect` is empty, so the case checks nothing");
    ensure!(
        !case.events.is_empty() || case.length.is_some(),
        "the case has neither `events` nor `for`, so nothing happens in it"
    );
    if let Some(key) = case.expect.keys().find(|key| !EXPECTATIONS.contains(&key.as_str())) {
        bail!("`expect` has no key `{key}`; {}", suggestion(key, EXPECTATIONS));
    }
    let (mut stage, workflow) = (Stage::set_up(case, files)?, &files[0].workflow);
    let (began_at, mut played) = (stage.time.now(), Vec::new());
    let (end, mut at) = (after(began_at, case.length.unwrap_or(LONGEST)), began_at);
    for (index, event) in case.events.iter().enumerate() {
        at = after(at, event.after.unwrap_or_default());
        ensure!(at <= end, "events[{index}] comes after the end of the case's `for`");
        stage.run_until(after(at, BETWEEN_EVENTS * index as u32))?;
        played.extend(stage.play(workflow, event).with_context(|| format!("events[{index}]"))?);
    }
    match case.length {
        Some(_) => stage.run_until(after(end, BETWEEN_EVENTS * case.events.len() as u32))?,
        None => stage.run_to_rest(end)?,
    }

    let unmocked = stage.mocks.unmocked.lock().clone();
    let mut problems = Vec::from_iter(
        unmocked.iter().map(|step| format!("`{step}` made a call, and `mocks` has none for it")),
    );
    let got = stage.gather(workflow, &played)?;
    let mut expected = case.expect.clone();
    // A number stands for that many runs, of any kind.
    if let Some(count) = expected.get("runs").and_then(Value::as_u64) {
        compare(
            "runs",
            &count.into(),
            Some(&got["runs"].as_array().map_or(0, Vec::len).into()),
            &mut problems,
        );
        expected.shift_remove("runs");
    }
    compare("", &expected.into(), Some(&got), &mut problems);
    if let Some(error) = got["error"].as_str().filter(|_| !problems.is_empty()) {
        problems.push(format!("the run's error: {error}"));
    }
    Ok(problems)
}

impl Stage {
    fn play(&mut self, workflow: &Workflow, event: &Event) -> Result<Vec<Played>> {
        let trigger = match &event.trigger {
            Some(name) => name,
            None => workflow.pick_trigger(None).map_err(|why| anyhow!(why))?.0,
        };
        ensure!(
            event.body.is_none() || event.computed.is_none(),
            "it has both `body` and `computed`"
        );
        let body = event.computed.as_deref().map(constant).transpose()?.or(event.body.clone());
        if let Some(SourceKind::Link { choices }) = workflow.listener(trigger).map(|it| &it.source)
        {
            let choice = body
                .as_ref()
                .and_then(|it| it["choice"].as_str())
                .filter(|it| choices.iter().any(|own| own == it));
            let choice = choice.with_context(|| {
                format!("a click's `body` is {{choice: …}}, with one of: {}", choices.join(", "))
            })?;
            return Ok(vec![Played::Click(self.click(&workflow.name, trigger, choice)?)]);
        }
        let Event { headers, query, kind, inputs, .. } = event;
        let staged = StagedEvent {
            trigger,
            body,
            headers,
            query,
            kind: kind.as_deref(),
            inputs: inputs.as_ref(),
        };
        let engine = self.engine.clone();
        let ids = self.wait(engine.admin.rehearsal.deliver(&workflow.name, staged))?;
        Ok(ids.into_iter().map(Played::Item).collect())
    }

    /// Follows the last such link that a step has sent.
    fn click(&mut self, workflow: &str, checkpoint: &str, choice: &str) -> Result<&'static str> {
        let start = format!("{PUBLIC_URL}/hooks/{workflow}/{checkpoint}/{choice}/");
        let mut sent =
            Vec::from_iter(self.mocks.calls.lock().values().flat_map(|it| &it.sent).cloned());
        sent.sort_by_cached_key(|it| it["at"].to_string());
        let sent = Value::from(sent).to_string();
        let (_, rest) = sent.rsplit_once(&start).with_context(|| {
            format!("no step has sent the link `{checkpoint}.{choice}` by then")
        })?;
        let token = rest
            .split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
            .next()
            .unwrap_or_default();
        let engine = self.engine.clone();
        Ok(
            match self.wait(engine.runtime.links.answer(&Click {
                workflow,
                checkpoint,
                choice,
                token,
            }))? {
                LinkState::Taken => "resumed",
                LinkState::Used(_) => "used",
                _ => "expired",
            },
        )
    }

    /// All that a case can expect, under the same keys.
    fn gather(&mut self, workflow: &Workflow, played: &[Played]) -> Result<Value> {
        let (engine, mut outcomes) = (self.engine.clone(), Vec::new());
        for played in played {
            outcomes.push(match played {
                Played::Click(outcome) => outcome,
                Played::Item(id) => self.wait(engine.admin.rehearsal.outcome_of(id))?,
            });
        }
        let runs = self.wait(engine.admin.rehearsal.runs_of(&workflow.name))?;
        let runs = Vec::from_iter(runs.into_iter().map(described));
        let mut got = runs.first().cloned().unwrap_or_else(|| json!({}));
        let calls = self.mocks.calls.lock();
        let each = |of: fn(&super::mocks::Calls) -> Value| {
            Value::from_iter(calls.iter().map(|(step, it)| (step.clone(), of(it))))
        };
        (got["outcomes"], got["runs"]) = (outcomes.into(), runs.into());
        (got["calls"], got["sent"]) =
            (each(|it| it.sent.len().into()), each(|it| it.sent.clone().into()));
        got["at_once"] = each(|it| it.most_at_once.into());
        Ok(got)
    }
}

fn described(run: RunView) -> Value {
    let step = |it: tripline_engine::wire::StepView| {
        (
            it.name,
            json!({"status": it.status, "attempts": it.attempts, "output": it.output, "error": it.error}),
        )
    };
    json!({
        "trigger": run.trigger,
        "at": format!("{:.0}", run.created_at),
        "status": run.status,
        "output": run.output,
        "error": run.error.map(|error| error.message),
        "steps": Value::from_iter(run.steps.into_iter().map(step)),
    })
}
