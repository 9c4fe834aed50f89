//! The Lambda function that decides events and runs steps, from the work and ordered queues.

use tripline_functions::{Error, Wiring, all_ports, consume};

#[tokio::main]
async fn main() -> Result<(), Error> {
    consume(async |stack| {
        let ports = all_ports(stack).await?;
        let (queues, dead_letters) = (stack.queues()?, stack.dead_letters()?);
        Ok(Wiring { ports, queues, dead_letters, undelivered: Some(stack.undelivered()?) })
    })
    .await
}
