//! Feeds the engine from queues and their dead-letter queues, a batch an invocation.

mod batch;
mod event;
mod metrics;

use jiff::{SignedDuration, Timestamp};
use lambda_runtime::{LambdaEvent, service_fn};
use serde_json::Value;
use tracing_subscriber::prelude::*;
use tripline_aws::{SqsQueues, Stack};
use tripline_engine::{Engine, Ports, is_last_try};
use tripline_ports::Lane;

use self::batch::Batch;
use self::event::{SqsEvent, SqsRecord, answer_keeping};
use self::metrics::Metrics;
use crate::{Error, json_logs, settings};

/// The end of an invocation is kept back from the engine, to release messages, write statistics and
/// answer.
const TIME_RESERVE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy)]
pub enum QueueKind {
    Ordinary,
    DeadLetters,
    /// The events that EventBridge could not hand over.
    Undelivered,
}

/// The queues that a function consumes.
type Inboxes = Vec<(SqsQueues, QueueKind)>;

struct Consumer {
    engine: Engine,
    inboxes: Inboxes,
    metrics: Metrics,
    stack_name: String,
}

impl Consumer {
    async fn invoke(&self, event: LambdaEvent<SqsEvent>) -> Result<Value, Error> {
        let deadline = Timestamp::try_from(event.context.deadline())? - TIME_RESERVE;
        let records = event.payload.records;
        // A batch comes from one queue.
        let Some(first) = records.first() else { return Ok(answer_keeping(&[])) };
        let source = &first.source;
        let (inbox, lane, kind) = self
            .inboxes
            .iter()
            .find_map(|(inbox, kind)| Some((inbox, inbox.lane_of(source)?, *kind)))
            .ok_or_else(|| format!("{source} is not one of this function's queues"))?;
        let handle = async |record: &SqsRecord| {
            // An ordered message has its last try in its own queue, so that none overtakes it.
            let is_last = lane == Lane::Ordered && is_last_try(record.receives());
            let (worker, deadline) = (&self.engine.runtime.worker, Some(deadline));
            let handled = match kind {
                QueueKind::Ordinary if !is_last => worker.handle(&record.body, deadline).await,
                QueueKind::Undelivered => worker.handle(&record.as_bus_event()?, deadline).await,
                _ => worker.handle_dead_letter(&record.body, deadline).await,
            };
            handled.map_err(|error| error.to_string())
        };
        let receive = async |max| {
            // An invocation that takes more messages may last for minutes.
            self.flush_statistics().await;
            let received = inbox.receive(lane, max).await;
            let received =
                received.inspect_err(|error| tracing::warn!(%error, "took no more messages"));
            received.unwrap_or_default().into_iter().map(SqsRecord::from).collect()
        };
        let slots = match (kind, lane) {
            // A check may hold pages of many megabytes.
            (QueueKind::Ordinary, Lane::Checks) => 8,
            (QueueKind::Ordinary, _) => 100,
            _ => 0,
        };
        let batch = Batch { inbox, lane, slots, deadline, metrics: &self.metrics };
        let unfinished = batch.consume(records, &handle, &receive).await;
        self.flush_statistics().await;
        // CloudWatch reads this line only if no logger wraps it.
        println!("{}", self.metrics.take(&self.stack_name, Timestamp::now()));
        Ok(answer_keeping(&unfinished))
    }

    /// A failure is only logged: failing the invocation would bring back finished messages too.
    async fn flush_statistics(&self) {
        if let Err(error) = self.engine.runtime.stats.flush().await {
            tracing::warn!(%error, "could not write statistics");
        }
    }
}

/// The `main` of a function that consumes queues.
pub async fn consume(
    wire: impl AsyncFnOnce(&Stack) -> Result<(Ports, Inboxes), Error>,
) -> Result<(), Error> {
    let metrics = Metrics::default();
    tracing_subscriber::registry().with(json_logs()).with(metrics.line_counter()).init();
    let stack = Stack::from_env().await;
    let (ports, inboxes) = wire(&stack).await?;
    let engine = Engine::new(ports, settings(&stack)?);
    let consumer = Consumer { engine, inboxes, metrics, stack_name: stack.name()? };
    lambda_runtime::run(service_fn(|event| consumer.invoke(event))).await
}
