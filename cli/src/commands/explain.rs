//! The commands that say why an event did or did not start a run.

use anyhow::Result;
use tripline_engine::wire::{self, Clue, Explanation, FoundBy, Stage, WhyQuery};

use crate::client::Client;
use crate::output::{Format, note, one_line, plain, time};
use crate::values::Window;

/// The width of a stage's name and verdict, under which its details line up.
const MARGIN: usize = 27;

pub async fn explain(id: &str, format: Format) -> Result<()> {
    format.show(&Client::connect()?.get(&["events", id, "explain"]).await?, in_full)
}

fn heading(Explanation { event, version, .. }: &Explanation) -> String {
    let (workflow, trigger, at) = (&event.workflow, &event.trigger, time(event.received_at));
    format!(
        "{}  {workflow}/{trigger}, version {version}  {at}  {}",
        event.id,
        plain(&event.outcome)
    )
}

fn next_step(explanation: &Explanation) -> impl Iterator<Item = String> {
    let advice = explanation.advice.iter().map(|advice| format!("  Next: {advice}"));
    advice.chain(explanation.command.iter().map(|command| format!("    {command}")))
}

fn details(stage: &Stage) -> Vec<String> {
    let gave = stage.result.as_ref().map(|result| format!(" gave {result}")).unwrap_or_default();
    let mut lines: Vec<_> = stage.expression.iter().map(|it| format!("`{it}`{gave}")).collect();
    lines.extend(stage.reads.iter().map(|read| match &read.value {
        Some(value) => format!("{} = {value}", read.path),
        None => format!("{}: {}", read.path, plain(&read.note)),
    }));
    lines.extend(stage.caveat.iter().map(|caveat| format!("Note: {caveat}")));
    lines
}

fn joined(lines: Vec<String>) -> String {
    lines.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n")
}

fn in_full(explanation: &Explanation) -> String {
    let mut lines = vec![heading(explanation), format!("  {}", explanation.summary)];
    lines.extend(next_step(explanation).chain([String::new()]));
    for stage in &explanation.stages {
        let (name, verdict) = (plain(&stage.name), plain(&stage.verdict).replace('_', " "));
        lines.push(format!("{:MARGIN$}{}", format!("  {name:12}{verdict}"), stage.summary));
        lines.extend(details(stage).iter().map(|detail| format!("{:MARGIN$}{detail}", "")));
    }
    joined(lines)
}

/// With the fields that were read where it stopped, but not the other stages.
fn in_brief(explanation: &Explanation) -> String {
    let mut lines = vec![heading(explanation), format!("  {}", explanation.summary)];
    let stopped = explanation.stages.iter().filter(|it| it.verdict == wire::StageVerdict::Stopped);
    lines.extend(stopped.flat_map(details).map(|detail| format!("    {detail}")));
    lines.extend(next_step(explanation));
    joined(lines)
}

fn clue(Clue { workflow, trigger, at, message, advice, .. }: &Clue) -> String {
    let trigger = trigger.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    let when = at.map_or("now".to_owned(), time);
    let mut lines = vec![format!("  {when}  {workflow}{trigger}: {message}")];
    lines.extend(advice.iter().map(|advice| format!("    {advice}")));
    joined(lines)
}

fn answer(why: &wire::Why) -> String {
    let mut parts = vec![one_line(&why.summary)];
    parts.extend(why.items.iter().map(in_brief));
    if !why.clues.is_empty() {
        let clues: Vec<_> = why.clues.iter().map(clue).collect();
        let what = if why.found_by == FoundBy::Nothing { "it" } else { "another delivery" };
        parts.push(format!("What may have kept {what} away:\n{}", clues.join("\n")));
    } else if why.found_by == FoundBy::Nothing {
        let advice = "Nothing is paused and no refusal is logged: look at the sender's own log.";
        parts.push(advice.to_owned());
    }
    parts.join("\n\n")
}

#[derive(Debug, clap::Args)]
pub struct Why {
    /// The value of a trigger's `id`, such as A-17, or text in a payload
    id: String,
    /// Only this workflow's events
    #[arg(long, short, value_name = "NAME")]
    workflow: Option<String>,
    /// Only this trigger's
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl Why {
    pub async fn execute(self, format: Format) -> Result<()> {
        let Self { id, workflow, trigger, window } = self;
        let query = WhyQuery { id, workflow, trigger };
        let why: wire::Why = Client::connect()?.page(&["why"], &query, &window.all()).await?;
        format.show(&why, answer)?;
        if let Some(next) = why.next.filter(|_| !format.json) {
            note(&format!("There may be more: go further back with --cursor {next}"));
        }
        Ok(())
    }
}
