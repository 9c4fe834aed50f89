//! The Lambda function that decides events and runs steps, from every queue but that of checks.

use tripline_functions::{Error, QueueKind, all_ports, consume};

#[tokio::main]
async fn main() -> Result<(), Error> {
    consume(async |stack| {
        let ports = all_ports(stack).await?;
        let inboxes = vec![
            (stack.queues()?, QueueKind::Ordinary),
            (stack.dead_letters()?, QueueKind::DeadLetters),
            (stack.undelivered()?, QueueKind::Undelivered),
        ];
        Ok((ports, inboxes))
    })
    .await
}
