//! A few counts for each batch, in CloudWatch's embedded metric format.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jiff::Timestamp;
use serde_json::{Value, json};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

const SWEEP_LINES: &str = "tripline::sweep";

#[derive(Clone, Copy, Debug)]
pub enum Metric {
    MessagesHandled,
    MessagesFailed,
    RunsFinished,
    RunsFailed,
    Sweeps,
}

const ALL: [Metric; 5] = [
    Metric::MessagesHandled,
    Metric::MessagesFailed,
    Metric::RunsFinished,
    Metric::RunsFailed,
    Metric::Sweeps,
];

#[derive(Clone, Default)]
pub struct Metrics(Arc<[AtomicU64; ALL.len()]>);

impl Metrics {
    pub fn count(&self, metric: Metric) {
        self.0[metric as usize].fetch_add(1, Relaxed);
    }

    /// Counts runs and sweeps by the line that the engine logs for each, whatever the log level.
    pub fn line_counter<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let targets = [("tripline::run", Level::INFO), (SWEEP_LINES, Level::DEBUG)];
        LineCounter(self.clone()).with_filter(Targets::new().with_targets(targets))
    }

    /// The counts since the last call. The stack is the only dimension, since each value is billed.
    pub fn take(&self, stack: &str, now: Timestamp) -> Value {
        let names = ALL.map(|metric| json!({"Name": format!("{metric:?}"), "Unit": "Count"}));
        let directive =
            json!({"Namespace": "tripline", "Dimensions": [["Stack"]], "Metrics": names});
        let mut line = json!({
            "_aws": {"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive]},
            "Stack": stack,
        });
        for metric in ALL {
            line[format!("{metric:?}")] = self.0[metric as usize].swap(0, Relaxed).into();
        }
        line
    }
}

struct LineCounter(Metrics);

impl<S: Subscriber> Layer<S> for LineCounter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == SWEEP_LINES {
            return self.0.count(Metric::Sweeps);
        }
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "status" {
                self.0.count(Metric::RunsFinished);
                if format!("{value:?}").trim_matches('"') == "failed" {
                    self.0.count(Metric::RunsFailed);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn a_line_holds_the_counts_since_the_last() {
        let metrics = Metrics::default();
        let subscriber = tracing_subscriber::registry().with(metrics.line_counter());
        tracing::subscriber::with_default(subscriber, || {
            tracing::info!(target: "tripline::run", status = "succeeded");
            tracing::info!(target: "tripline::run", status = "failed");
            tracing::info!(target: "tripline::run", status = %"failed");
            tracing::info!(target: "tripline::event", status = "failed");
            tracing::debug!(target: "tripline::sweep", shard = 0);
        });
        metrics.count(Metric::MessagesHandled);
        let counts = || {
            let line = metrics.take("prod", Timestamp::UNIX_EPOCH);
            let declared = line["_aws"]["CloudWatchMetrics"][0]["Metrics"].as_array().unwrap();
            Vec::from_iter(declared.iter().map(|it| line[it["Name"].as_str().unwrap()].clone()))
        };
        assert_eq!(counts(), [1, 0, 3, 2, 1]);
        assert_eq!(counts(), [0; 5]);
    }
}
