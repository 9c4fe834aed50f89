//! The commands that send files to the server or change which version is live.
//!
//! Invariant: `publish` changes nothing until every file has passed, here and on the server.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use tripline_engine::wire::{Drafted, Page, Paging, Published, WorkflowView};

use super::authoring::{ValidFile, all_or_report};
use crate::client::Client;
use crate::output::{Format, one_line, warn};
use crate::values::shell_zone;

const YAML: &str = "application/yaml";

#[derive(Debug, clap::Args)]
pub struct Publish {
    /// Workflow files, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Show the changes, but make none
    #[arg(long)]
    dry_run: bool,
    /// Also delete the server's workflows that no file names
    #[arg(long)]
    prune: bool,
}

impl Publish {
    pub async fn execute(self, format: Format) -> Result<()> {
        let files = ValidFile::read_all(&self.paths)?;
        let client = Client::connect()?;
        // This also finds a wrong address or key once, and not for each file.
        let wanted = Paging { limit: (!self.prune).then_some(1), cursor: None };
        let existing: Page<WorkflowView> = client.list(&["workflows"], &(), wanted).await?;
        let mut previews = Vec::new();
        for file in &files {
            previews.push(publish(&client, file, true).await);
        }
        for (file, preview) in files.iter().zip(all_or_report(previews)?) {
            let published =
                if self.dry_run { preview } else { publish(&client, file, false).await? };
            report(&published, self.dry_run, format)?;
        }
        if self.prune {
            let kept: HashSet<_> = files.iter().map(|file| &file.workflow.name).collect();
            for workflow in existing.items.iter().filter(|it| !kept.contains(&it.name)) {
                self.remove(&client, &workflow.name, format).await?;
            }
        }
        Ok(())
    }

    async fn remove(&self, client: &Client, name: &str, format: Format) -> Result<()> {
        if !self.dry_run {
            let deleted = client.delete(&["workflows", name]).await;
            deleted.with_context(|| format!("could not delete {name}"))?;
        }
        let verb = if self.dry_run { "would delete it" } else { "deleted" };
        let answer = json!({"workflow": name, "deleted": true});
        format.show(&answer, |_| format!("{name}: {verb}, as no file names it"))
    }
}

async fn publish(client: &Client, file: &ValidFile, dry_run: bool) -> Result<Published> {
    let request = publishing(client, &["workflows", &file.workflow.name, "publish"], dry_run)?;
    let request = request.header(CONTENT_TYPE, YAML).body(file.source.clone());
    client.send(request).await.with_context(|| file.file.clone())
}

fn publishing(client: &Client, path: &[&str], dry_run: bool) -> Result<RequestBuilder> {
    let request = client.request(Method::POST, path)?.query(&[("dry_run", dry_run)]);
    Ok(request.header("Tripline-Timezone", shell_zone().unwrap_or_default()))
}

fn report(published: &Published, dry_run: bool, format: Format) -> Result<()> {
    let Published { workflow, version, changes, warnings, hooks, .. } = published;
    let mut lines = vec![match (changes.is_empty(), dry_run) {
        (true, _) => format!("{workflow}: unchanged, version {version} is live"),
        (false, true) => format!("{workflow}: would publish version {version}"),
        (false, false) => format!("{workflow}: version {version} is live"),
    }];
    lines.extend(changes.iter().map(|change| format!("  {}", one_line(change))));
    for (name, hook) in hooks.iter().filter(|_| !dry_run) {
        lines.push(format!("  {name}: POST {}", hook.url));
        lines.extend(hook.token.iter().map(|token| format!("    token, shown only now: {token}")));
    }
    format.show(published, |_| lines.join("\n"))?;
    warn(workflow, warnings);
    Ok(())
}

pub async fn draft(path: &Path, format: Format) -> Result<()> {
    let ValidFile { source, workflow, .. } = ValidFile::read(path)?;
    let (client, name) = (Client::connect()?, workflow.name);
    let request = client.request(Method::PUT, &["workflows", &name, "draft"])?;
    let drafted: Drafted = client.send(request.header(CONTENT_TYPE, YAML).body(source)).await?;
    format.show(&drafted, |_| {
        format!("{name}: the draft is saved; try it with `tripline run {name} --draft --wait`")
    })?;
    warn(&name, &drafted.warnings);
    Ok(())
}

#[derive(Debug, clap::Args)]
pub struct Rollback {
    workflow: String,
    /// The version's number, from `tripline versions`
    #[arg(id = "number", value_name = "VERSION")]
    version: u32,
    /// Show the changes, but make none
    #[arg(long)]
    dry_run: bool,
}

impl Rollback {
    pub async fn execute(self, format: Format) -> Result<()> {
        let client = Client::connect()?;
        let path = ["workflows", &self.workflow, "versions", &self.version.to_string(), "publish"];
        let published = client.send(publishing(&client, &path, self.dry_run)?).await?;
        report(&published, self.dry_run, format)
    }
}
