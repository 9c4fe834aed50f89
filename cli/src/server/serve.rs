//! `tripline serve`: the server for a machine of its own.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tripline_outbound::Guard;
use tripline_workflow::Workflow;

use super::Server;
use super::settings::{SharedArgs, publish_options};
use super::signals::StopSignals;

#[derive(Debug, clap::Args)]
pub struct ServeArgs {
    #[command(flatten)]
    shared: SharedArgs,
    /// The address to listen on, with or without a port: 0.0.0.0, [::]:8080
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = bind)]
    bind: (IpAddr, Option<u16>),
    /// A loopback or private host, address or range that steps may reach; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_address: Vec<String>,
}

/// Runs until Ctrl-C or SIGTERM.
pub async fn serve(args: ServeArgs) -> anyhow::Result<()> {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    let logs = tracing_subscriber::fmt().json().flatten_event(true);
    logs.with_env_filter(filter.from_env_lossy()).try_init().map_err(|error| anyhow!(error))?;

    let guard = Guard::allowing(&args.allow_address)?;
    let sources = checked_sources(args.shared.files()?)?;
    let (ip, port) = args.bind;
    let bind = SocketAddr::new(ip, port.unwrap_or(args.shared.port));
    let mut signals = StopSignals::listen()?;
    let server = args.shared.launch(bind, guard, false).await?;
    let ready = publish(&server, &sources).await.and_then(|()| server.announce());
    if ready.is_ok() {
        tracing::info!(url = server.url(), data = %server.data.display(), "ready");
        signals.next().await;
        tracing::info!("stopping");
    }
    signals.stop(server).await;
    ready
}

struct Source {
    path: PathBuf,
    name: String,
    text: String,
}

/// Reads every file before anything starts, so that a bad one changes nothing.
fn checked_sources(files: Vec<PathBuf>) -> anyhow::Result<Vec<Source>> {
    let mut sources: Vec<Source> = Vec::new();
    for path in files {
        let (text, shown) = (crate::files::read_source(&path)?, path.display().to_string());
        let name = Workflow::parse(&text, &tripline_connectors::checking_catalogue())
            .map_err(|it| anyhow!(it.render(&shown, &text)))?
            .name;
        let is_new = sources.iter().all(|other| other.name != name);
        ensure!(is_new, "{shown} is not the only file of the workflow `{name}`; rename one");
        sources.push(Source { path, name, text });
    }
    Ok(sources)
}

async fn publish(server: &Server, sources: &[Source]) -> anyhow::Result<()> {
    let options = publish_options();
    for Source { path, name, text } in sources {
        let published = server.engine.admin.workflows.publish_as_host(name, text, &options).await;
        let published =
            published.with_context(|| format!("could not publish {}", path.display()))?;
        tracing::info!(workflow = name, version = published.version, "published");
        for warning in &published.warnings {
            tracing::warn!(workflow = name, "{warning}");
        }
        for (trigger, _) in published.hooks.iter().filter(|(_, hook)| hook.token.is_some()) {
            tracing::warn!(
                workflow = name,
                trigger,
                "tokens are not logged; get one with `tripline trigger token {name} {trigger}`"
            );
        }
    }
    Ok(())
}

fn bind(text: &str) -> Result<(IpAddr, Option<u16>), &'static str> {
    let with_port = text.parse().map(|address: SocketAddr| (address.ip(), Some(address.port())));
    with_port
        .or_else(|_| text.parse().map(|ip| (ip, None)))
        .map_err(|_| "write an IP address, with or without a port: 0.0.0.0 or 0.0.0.0:7070")
}
