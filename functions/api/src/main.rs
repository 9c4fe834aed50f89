//! The Lambda function behind every address but `/hooks`: the API and the console.

use std::sync::Arc;

use tripline_engine::{Engine, Settings};
use tripline_functions::{Error, all_ports, serve, settings, start};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let stack = start().await;
    let settings = Settings {
        owner_key: Some(stack.owner_key().await?),
        catalogue: tripline_connectors::checking_catalogue(),
        ..settings(&stack)?
    };
    let engine = Engine::new(all_ports(&stack).await?, settings);
    serve(tripline_web::api(Arc::new(engine)).merge(tripline_console::routes())).await
}
