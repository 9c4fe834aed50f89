//! The Lambda function that EventBridge calls each minute: it asks for a sweep of what is due.

use lambda_runtime::{LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use tripline_engine::Engine;
use tripline_functions::{Error, ports, settings, start};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let stack = start().await;
    let engine = &Engine::new(ports(&stack)?, settings(&stack)?);
    let tick = |_: LambdaEvent<IgnoredAny>| async move {
        engine.runtime.sweeper.tick().await.map_err(Error::from)
    };
    lambda_runtime::run(service_fn(tick)).await
}
