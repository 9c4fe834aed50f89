//! The commands that list, pause and delete workflows.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use tripline_engine::wire::{VersionView, WorkflowView};

use crate::client::Client;
use crate::output::{Format, fields, plain, time};
use crate::values::Window;

#[derive(Debug, clap::Args)]
pub struct List {
    /// Show only this workflow
    #[arg(conflicts_with = "Window")]
    workflow: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl List {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        if let Some(name) = &self.workflow {
            return format.show(&client.get(&["workflows", name]).await?, describe);
        }
        let page = client.list(&["workflows"], &(), self.window.all()).await?;
        let heads = ["WORKFLOW", "STATE", "VERSION", "DRAFT", "NEXT", "DESCRIPTION"];
        format.list(&page, "workflows", heads, |it: &WorkflowView| {
            let (version, description) = (plain(&it.version), plain(&it.description));
            [it.name.clone(), state(it).into(), version, draft(it), time(it.next_at), description]
        })
    }
}

fn state(workflow: &WorkflowView) -> &'static str {
    match workflow {
        WorkflowView { paused: true, held: true, .. } => "paused and held",
        WorkflowView { held: true, .. } => "held",
        WorkflowView { paused: true, .. } => "paused",
        WorkflowView { release_rate: Some(_), .. } => "being released",
        WorkflowView { version: None, .. } => "unpublished",
        _ => "live",
    }
}

fn draft(workflow: &WorkflowView) -> String {
    if workflow.draft_changed { "changed".into() } else { String::new() }
}

fn describe(workflow: &WorkflowView) -> String {
    fields(&[
        ("Workflow", workflow.name.clone()),
        ("Description", plain(&workflow.description)),
        ("State", state(workflow).into()),
        ("Release rate", plain(&workflow.release_rate)),
        ("Live version", plain(&workflow.version)),
        ("Latest version", plain(&workflow.latest_version)),
        ("Draft", draft(workflow)),
        ("Next fire", time(workflow.next_at)),
        ("Created", time(workflow.created_at)),
        ("Updated", time(workflow.updated_at)),
    ])
}

#[derive(Debug, clap::Args)]
pub struct Versions {
    workflow: String,
    /// Print the file of this version: a number, or `draft`
    #[arg(value_name = "VERSION", conflicts_with = "Window")]
    which: Option<String>,
    #[command(flatten)]
    window: Window,
}

impl Versions {
    pub async fn execute(self, format: Format) -> Result<()> {
        let (client, name) = (Client::connect()?, self.workflow.as_str());
        let path = match self.which.as_deref() {
            Some("draft") => vec!["workflows", name, "draft"],
            Some(number) => vec!["workflows", name, "versions", number],
            None => {
                let path = ["workflows", name, "versions"];
                let page = client.list(&path, &(), self.window.recent()).await?;
                let heads = ["VERSION", "STATE", "PUBLISHED", "BY"];
                return format.list(&page, "versions", heads, |it: &VersionView| {
                    let state = if it.live { "live" } else { "" }.into();
                    [plain(&it.version), state, time(it.published_at), it.published_by.clone()]
                });
            }
        };
        let source = client.text(client.request(Method::GET, &path)?).await?;
        let text = source.lines().collect::<Vec<_>>().join("\n");
        format.show(&json!({"source": source}), |_| text)
    }
}

/// `action` is `pause` or `resume`.
pub async fn switch(name: &str, action: &str, format: Format) -> Result<()> {
    let workflow: WorkflowView = Client::connect()?.act(&["workflows", name, action]).await?;
    format.show(&workflow, |it| format!("{} is {}.", it.name, state(it)))
}
