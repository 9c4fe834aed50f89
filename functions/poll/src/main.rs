//! The Lambda function that checks polled sources, from the checks queue, and queues what is new.

use tripline_functions::{Error, QueueKind, connected_ports, consume};

#[tokio::main]
async fn main() -> Result<(), Error> {
    consume(async |stack| {
        let ports = connected_ports(stack)?;
        let (checks, dead) = (stack.queues()?, stack.dead_checks()?);
        Ok((ports, vec![(checks, QueueKind::Ordinary), (dead, QueueKind::DeadLetters)]))
    })
    .await
}
