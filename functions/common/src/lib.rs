//! What the Lambda functions share: their logs, the engine's wiring, and the HTTP and queue
//! adapters.

mod consumer;
mod gateway;

use std::sync::Arc;

pub use lambda_http::Error;
use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};
use tripline_aws::Stack;
use tripline_engine::{Ports, Settings};
use tripline_outbound::Guard;
use tripline_ports::{Connectors, SystemClock, SystemEntropy};

pub use crate::consumer::{QueueKind, consume};
pub use crate::gateway::serve;

/// One JSON object a line. Only tripline's own level can be raised: below `warn`, the runtime and
/// the SDK log whole requests, with their tokens.
fn json_logs<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let level = std::env::var("TRIPLINE_LOG").ok().and_then(|level| level.parse().ok());
    let targets = Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target("tripline", level.unwrap_or(LevelFilter::INFO));
    fmt::layer().json().flatten_event(true).with_span_list(false).with_filter(targets)
}

/// Starts a function's logs, and finds its stack.
pub async fn start() -> Stack {
    tracing_subscriber::registry().with(json_logs()).init();
    Stack::from_env().await
}

/// The ports of a function that only queues work. It links no step.
pub fn ports(stack: &Stack) -> Result<Ports, Error> {
    Ok(Ports {
        store: Arc::new(stack.store()?),
        queue: Arc::new(stack.queues()?),
        blobs: Arc::new(stack.blobs()?),
        secrets: Arc::new(stack.secrets()?),
        clock: Arc::new(SystemClock),
        entropy: Arc::new(SystemEntropy),
        connectors: Connectors::default(),
        bus: None,
        background: None,
    })
}

/// As [`ports`], with the connectors and the bus. Only the executor calls the bus, but the other
/// functions record announcements for it only if they have one too.
pub fn connected_ports(stack: &Stack) -> Result<Ports, Error> {
    let guard = Guard::allowing(&stack.allowed_addresses())
        .map_err(|error| format!("the stack's AllowedAddresses parameter is wrong: {error}"))?;
    let connectors = tripline_connectors::connectors(guard);
    Ok(Ports { connectors, bus: Some(Arc::new(stack.bus()?)), ..ports(stack)? })
}

/// With the AWS steps and triggers too. The API calls no step, but a publish checks each.
pub async fn all_ports(stack: &Stack) -> Result<Ports, Error> {
    let ports = connected_ports(stack)?;
    let aws = Connectors {
        actions: tripline_aws_steps::stack_steps(stack).await?,
        subscribers: vec![Arc::new(stack.rules()?)],
        ..Connectors::default()
    };
    Ok(Ports { connectors: ports.connectors.and(aws), ..ports })
}

pub fn settings(stack: &Stack) -> Result<Settings, Error> {
    Ok(Settings {
        public_url: stack.public_url()?,
        owner_key: None,
        catalogue: tripline_connectors::catalogue(),
        sole_process: false,
    })
}
