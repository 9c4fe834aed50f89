//! Feeds the engine from queues and their dead-letter queues, a batch an invocation.

mod batch;
mod event;
mod metrics;

use jiff::{SignedDuration, Timestamp};
use lambda_runtime::{LambdaEvent, service_fn};
use tracing_subscriber::prelude::*;
use tripline_aws::{SqsQueues, Stack};
use tripline_engine::{Engine, Ports, is_last_try};
use tripline_ports::Lane;

use self::batch::Batch;
use self::event::{SqsAnswer, SqsEvent, SqsRecord};
use self::metrics::Metrics;
use crate::{Error, json_logs, settings};

/// The end of an invocation is kept back from the engine, to release messages, write statistics and
/// answer.
const TIME_RESERVE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy)]
enum QueueKind {
    Ordinary,
    DeadLetters,
    Undelivered,
}

struct Consumer {
    engine: Engine,
    queues: SqsQueues,
    dead_letters: SqsQueues,
    undelivered: Option<SqsQueues>,
    metrics: Metrics,
    stack_name: String,
}

impl Consumer {
    async fn invoke(&self, event: LambdaEvent<SqsEvent>) -> Result<SqsAnswer, Error> {
        let deadline = Timestamp::try_from(event.context.deadline())? - TIME_RESERVE;
        let records = &event.payload.records;
        // A batch comes from one queue.
        let Some(first) = records.first() else { return Ok(SqsAnswer::default()) };
        let source = &first.source;
        let inboxes = [
            (Some(&self.queues), QueueKind::Ordinary),
            (Some(&self.dead_letters), QueueKind::DeadLetters),
            (self.undelivered.as_ref(), QueueKind::Undelivered),
        ];
        let (inbox, lane, kind) = inboxes
            .into_iter()
            .find_map(|(inbox, kind)| Some((inbox?, inbox?.lane_of(source)?, kind)))
            .ok_or_else(|| format!("{source} is not one of this function's queues"))?;
        let handle = async |record: &SqsRecord| {
            // An ordered message has its last try in its own queue, so that none overtakes it.
            let is_last = lane == Lane::Ordered && is_last_try(record.receives());
            let (engine, deadline) = (&self.engine, Some(deadline));
            let handled = match kind {
                QueueKind::Ordinary if !is_last => {
                    engine.runtime.worker.handle(&record.body, deadline).await
                }
                QueueKind::Undelivered => {
                    engine.runtime.worker.handle(&record.as_bus_event()?, deadline).await
                }
                _ => engine.runtime.worker.handle_dead_letter(&record.body, deadline).await,
            };
            handled.map_err(|error| error.to_string())
        };
        let batch = Batch { inbox, lane, deadline, metrics: &self.metrics };
        let unfinished = batch.consume(records, &handle).await;
        // An error from here would bring back the finished messages too.
        if let Err(error) = self.engine.runtime.stats.flush().await {
            tracing::warn!(%error, "could not write statistics");
        }
        // CloudWatch reads this line only if no logger wraps it.
        println!("{}", self.metrics.take(&self.stack_name, Timestamp::now()));
        Ok(SqsAnswer::keeping(unfinished))
    }
}

/// What a function that consumes queues is made of.
pub struct Wiring {
    pub ports: Ports,
    pub queues: SqsQueues,
    pub dead_letters: SqsQueues,
    /// The events that EventBridge could not hand over.
    pub undelivered: Option<SqsQueues>,
}

/// The `main` of a function that consumes queues.
pub async fn consume(wire: impl AsyncFnOnce(&Stack) -> Result<Wiring, Error>) -> Result<(), Error> {
    let metrics = Metrics::default();
    tracing_subscriber::registry().with(json_logs()).with(metrics.run_counter()).init();
    let stack = Stack::from_env().await;
    let Wiring { ports, queues, dead_letters, undelivered } = wire(&stack).await?;
    let engine = Engine::new(ports, settings(&stack)?);
    let consumer =
        Consumer { engine, queues, dead_letters, undelivered, metrics, stack_name: stack.name()? };
    lambda_runtime::run(service_fn(|event| consumer.invoke(event))).await
}
