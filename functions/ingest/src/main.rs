//! The Lambda function behind `/hooks`: it checks a delivery and queues it.

use std::sync::Arc;

use tripline_engine::Engine;
use tripline_functions::{Error, ports, serve, settings, start};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let stack = start().await;
    let engine = Engine::new(ports(&stack)?, settings(&stack)?);
    serve(tripline_web::hooks(Arc::new(engine))).await
}
